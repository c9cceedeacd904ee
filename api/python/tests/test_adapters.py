"""The adapters on the fake, as an application's own tests would use them."""

import unittest

import django
import sqlalchemy
from django.conf import settings
from django.db import IntegrityError, connection, models
from django.db.migrations.writer import MigrationWriter
from sqlalchemy.orm import DeclarativeBase, Mapped, Session

import snowflaked
from snowflaked.django import SnowflakeField
from snowflaked.fake import Fake
from snowflaked.sqlalchemy import SnowflakeId, SnowflakeKey

settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}})
django.setup()


class Order(models.Model):
    id = SnowflakeField(primary_key=True)
    reference = SnowflakeField()

    class Meta:
        app_label = "shop"


class Base(DeclarativeBase):
    pass


class Parcel(Base):
    __tablename__ = "parcels"
    id: Mapped[SnowflakeKey]
    reference: Mapped[SnowflakeId]


class AdapterTest(unittest.TestCase):
    def setUp(self):
        self.fake = self.enterContext(Fake())

    def check(self, rows):
        """Three rows, of which one was given the key 7."""
        self.assertEqual(rows[0].id, 7)
        drawn = {row.id for row in rows[1:]} | {row.reference for row in rows}
        self.assertEqual(len(drawn), 5)
        self.assertGreater(min(drawn), 2**60)

    def test_django_fills_any_column_keeps_a_given_id_and_reads_without_drawing(self):
        with connection.schema_editor() as editor:
            editor.create_model(Order)
        Order.objects.bulk_create([Order(), Order(id=7)])
        Order.objects.create()
        added = SnowflakeField()
        added.set_attributes_from_name("added")
        with self.assertRaises(IntegrityError), connection.schema_editor() as editor:
            editor.add_field(Order, added)  # it would give all three rows one ID
        self.fake.refuse("NOSLOT")
        self.check(list(Order.objects.order_by("id")))
        self.assertRaises(snowflaked.Refusal, Order)

    def test_a_migration_names_only_what_differs_from_the_defaults(self):
        for options in "primary_key=True", "editable=True", "unique=False", "default=0":
            code = f"snowflaked.django.SnowflakeField({options})"
            self.assertEqual(MigrationWriter.serialize(eval(code)), (code, {"import snowflaked.django"}))

    def test_sqlalchemy_fills_any_column_and_keeps_a_given_id(self):
        engine = sqlalchemy.create_engine("sqlite://")
        self.addCleanup(engine.dispose)
        Base.metadata.create_all(engine)
        with Session(engine) as session:
            session.add_all([Parcel(), Parcel(id=7)])
            session.execute(sqlalchemy.insert(Parcel), [{}])
            self.check(session.scalars(sqlalchemy.select(Parcel).order_by(Parcel.id)).all())

    def test_the_previous_default_returns_after_the_fake(self):
        with Fake() as inner:
            self.assertIs(snowflaked.default(), inner)
        self.assertIs(snowflaked.default(), self.fake)
