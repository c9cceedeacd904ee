"""SQLAlchemy columns that get an ID from snowflaked.default() when the row is inserted, unless it has one.

class Order(Base):
    id: Mapped[SnowflakeKey]

In a Table, write Column("id", BigInteger, primary_key=True, default=snowflaked.next_key).
"""

from typing import Annotated

from sqlalchemy import BigInteger
from sqlalchemy.orm import mapped_column

from . import next_key

SnowflakeKey = Annotated[int, mapped_column(BigInteger, primary_key=True, autoincrement=False, insert_default=next_key)]
"""The primary key."""

SnowflakeId = Annotated[int, mapped_column(BigInteger, insert_default=next_key)]
"""Any other column."""
