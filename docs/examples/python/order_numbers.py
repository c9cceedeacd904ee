"""Order numbers that start again each day, such as 20270101-000123."""

from datetime import datetime
from zoneinfo import ZoneInfo

from snowflaked import draw

# Named here, because hosts in different zones would disagree on the day.
SHOP_ZONE = ZoneInfo("Europe/Berlin")


def order_number(placed: datetime) -> str:
    """Call it with datetime.now(UTC)."""
    day = placed.astimezone(SHOP_ZONE).strftime("%Y%m%d")
    # Each day has a counter of its own. One that expires at midnight would give some number twice.
    return f"{day}-{draw('INCR', f'orders:{day}'):06}"
