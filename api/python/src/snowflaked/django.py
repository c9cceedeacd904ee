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
    """A unique BIGINT that gets an ID from snowflaked.default() when the object is made, unless it is given one."""

    def __init__(self, *args: Any, **options: Any) -> None:  # noqa: ANN401 (Django takes options of many types)
        # A migration gives all old rows one value of the default. Unique makes that an error.
        super().__init__(*args, **{"default": next_key, "editable": False, "unique": True, **options})

    def deconstruct(self) -> tuple[str, str, Sequence[Any], dict[str, Any]]:
        name, path, args, options = super().deconstruct()
        if self.default is next_key:
            del options["default"]
        if options.pop("editable", True):
            options["editable"] = True
        if not options.pop("unique", False):
            options["unique"] = False
        return name, path, args, options
