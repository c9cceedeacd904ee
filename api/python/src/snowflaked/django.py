"""A Django model field that is filled with an ID.

class Order(models.Model):
    id = SnowflakeField(primary_key=True)
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from django.db import models

from . import next_key

if TYPE_CHECKING:
    _BigIntegerField = models.BigIntegerField[int | str, int]
else:
    _BigIntegerField = models.BigIntegerField


class SnowflakeField(_BigIntegerField):
    """A BIGINT that gets an ID from snowflaked.default() when the object is made, unless it is given one."""

    def __init__(self, *args: Any, **options: Any) -> None:  # noqa: ANN401 (Django takes options of many types)
        super().__init__(*args, **{"default": next_key, "editable": False, **options})

    def deconstruct(self) -> tuple[str, str, Sequence[Any], dict[str, Any]]:
        name, path, args, options = super().deconstruct()
        if self.default is next_key:
            del options["default"]
        if options.pop("editable", True):
            options["editable"] = True
        return name, path, args, options
