"""Times batch inserts into PostgreSQL with the adapters' keys, beside keys that cost nothing.

It needs a running daemon, Django, SQLAlchemy, psycopg, and the PG* variables of a database where it may make tables.
"""

import itertools
import os
import statistics
import time
from collections.abc import Callable

import django
import sqlalchemy
from django.conf import settings
from django.db import connection, models
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

import snowflaked
from snowflaked.django import SnowflakeField
from snowflaked.sqlalchemy import SnowflakeKey

BATCH, BATCHES, ROUNDS = 1000, 5, 61

settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}})
django.setup()
engine = sqlalchemy.create_engine("postgresql+psycopg://")
free_keys = itertools.count(snowflaked.next_key())


def free_key() -> int:
    return next(free_keys)


class DjangoDrawn(models.Model):
    id = SnowflakeField(primary_key=True)
    item: "models.TextField[str, str]" = models.TextField()

    class Meta:
        app_label = "bench"


class DjangoFree(models.Model):
    id: "models.BigIntegerField[int, int]" = models.BigIntegerField(primary_key=True, default=free_key)
    item: "models.TextField[str, str]" = models.TextField()

    class Meta:
        app_label = "bench"


class Base(DeclarativeBase):
    item: Mapped[str]


class AlchemyDrawn(Base):
    __tablename__ = "bench_drawn"
    id: Mapped[SnowflakeKey]


class AlchemyFree(Base):
    __tablename__ = "bench_free"
    id: Mapped[int] = mapped_column(sqlalchemy.BigInteger, primary_key=True, autoincrement=False, default=free_key)


def bulk_create(model: type[models.Model]) -> None:
    model._default_manager.bulk_create([model(item="tea") for _ in range(BATCH)])


def add_all(model: type[Base]) -> None:
    with Session(engine) as session, session.begin():
        session.add_all([model(item="tea") for _ in range(BATCH)])


def rate(insert: Callable[[], None]) -> float:
    began = time.perf_counter()
    for _ in range(BATCHES):
        insert()
    return BATCH * BATCHES / (time.perf_counter() - began)


def compare(name: str, drawn: Callable[[], None], free: Callable[[], None]) -> None:
    # Who goes first alternates, so that the garbage collector's rhythm favours neither.
    rounds = [(rate(drawn), rate(free)) if n % 2 else (rate(free), rate(drawn))[::-1] for n in range(ROUNDS)]
    ours, theirs = (statistics.median(rates) for rates in zip(*rounds, strict=True))
    print(f"{name}: {ours:,.0f} rows a second, against {theirs:,.0f}; ratio {statistics.median(a / b for a, b in rounds):.2f}")


with connection.schema_editor() as editor:
    editor.create_model(DjangoDrawn)
    editor.create_model(DjangoFree)
Base.metadata.create_all(engine)
try:
    compare("Django bulk_create", lambda: bulk_create(DjangoDrawn), lambda: bulk_create(DjangoFree))
    compare("SQLAlchemy add_all", lambda: add_all(AlchemyDrawn), lambda: add_all(AlchemyFree))
finally:
    Base.metadata.drop_all(engine)
    with connection.schema_editor() as editor:
        editor.delete_model(DjangoDrawn)
        editor.delete_model(DjangoFree)
