"""The sizes past which a log is refused, whether it holds or only claims them. See docs/logs.md."""

from exid_rules.core.errors import ExidError

MOST_BYTES = 2_000_000_000
MOST_VALUES = 250_000_000
MOST_COLUMNS = 200_100
MOST_WORKBOOK_BYTES = 500_000_000
MOST_WORKBOOK_CELLS = 10_000_000


def check_size(name: object, size: int, most: int, unit: str) -> None:
    if size > most:
        raise ExidError(f"{name}: it holds, or claims to hold, over the limit of {most:,} {unit}")
