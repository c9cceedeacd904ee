"""A Snowflake ID as the primary key in SQLAlchemy. It is drawn when the session flushes."""

from snowflaked.sqlalchemy import SnowflakeKey
from sqlalchemy.orm import DeclarativeBase, Mapped


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"

    id: Mapped[SnowflakeKey]
    item: Mapped[str]
