"""A Snowflake ID as the primary key in Django. It works with bulk_create too."""

from django.db import models
from snowflaked.django import SnowflakeField


class Order(models.Model):
    id = SnowflakeField(primary_key=True)
    item = models.TextField()

    class Meta:
        app_label = "shop"  # not needed in an app's own models.py
