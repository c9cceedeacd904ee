"""A Snowflake ID as the primary key in SQLAlchemy. It is drawn when the session flushes."""

from sqlalchemy import BigInteger
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from snowflaked import next_id


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"

    id: Mapped[int] = mapped_column(BigInteger, primary_key=True, autoincrement=False, default=next_id)
    item: Mapped[str]
