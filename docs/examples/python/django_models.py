"""A Snowflake ID as the primary key in Django. It works with bulk_create too."""

from django.db import models

from snowflaked import next_id


class Order(models.Model):
    id = models.BigIntegerField(primary_key=True, default=next_id, editable=False)
    item = models.TextField()

    class Meta:
        app_label = "shop"  # not needed in an app's own models.py
