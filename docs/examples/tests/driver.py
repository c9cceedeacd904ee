"""Runs the Python examples for the tests: each line of input is a request, and gets one line of output."""

import os
import sys
from collections.abc import Callable
from datetime import datetime
from zoneinfo import ZoneInfo

import django
import snowflaked
import sqlalchemy
from django.db import connection
from sqlalchemy.orm import Session

import sqlalchemy_models

ids = snowflaked.Client(
    address=os.getenv("TEST_ADDRESS"),
    user=os.getenv("TEST_USER"),
    password=os.getenv("TEST_PASSWORD"),
    tls_ca=os.getenv("TEST_CA"),
)
snowflaked.set_default(ids)

os.environ["DJANGO_SETTINGS_MODULE"] = "django_settings"
django.setup()

import django_models  # a model needs the settings

engine = sqlalchemy.create_engine("postgresql+psycopg://")


def django_table(_: str) -> str:
    with connection.schema_editor() as editor:
        editor.create_model(django_models.Order)
    return django_models.Order._meta.db_table


def django_orders(item: str) -> str:
    order = django_models.Order
    rows = [order._default_manager.create(item=item), *order._default_manager.bulk_create([order(item=item), order(item=item)])]
    return " ".join(str(row.pk) for row in rows)


def sqlalchemy_table(_: str) -> str:
    sqlalchemy_models.Base.metadata.create_all(engine)
    return sqlalchemy_models.Order.__tablename__


def sqlalchemy_orders(item: str) -> str:
    rows = [sqlalchemy_models.Order(item=item) for _ in range(3)]
    with Session(engine) as session:
        session.add_all(rows)
        session.commit()
        return " ".join(str(row.id) for row in rows)


REQUESTS: dict[str, Callable[[str], object]] = {
    "id": lambda _: ids.next_id(),
    "incr": ids.incr,
    "unique": ids.next_unique,
    "number": lambda time: ids.next_daily("orders", ZoneInfo("Europe/Berlin"), at=datetime.fromisoformat(time)),
    "django-table": django_table,
    "django": django_orders,
    "sqlalchemy-table": sqlalchemy_table,
    "sqlalchemy": sqlalchemy_orders,
}

for line in sys.stdin:
    request, _, argument = line.strip().partition(" ")
    try:
        print(REQUESTS[request](argument), flush=True)
    except snowflaked.Error as error:
        print(f"error: {error}", flush=True)
