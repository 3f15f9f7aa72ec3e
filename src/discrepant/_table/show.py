"""Values and shares as a user would write them."""

import math
from collections.abc import Callable
from datetime import datetime, timedelta

from .items.known import ItemColumn
from .table import Column

_ROUND_OFF = 1e-12
DAY = 86400
_DATE_RANGE = -62135596800, 253402300799  # the years 1 to 9999, in seconds from 1970
_WHOLE_DIGITS = 15  # all that a float64 is sure to hold


def show(column: Column, value: float, digits: int = 6) -> str:
    """Format one coded value of a column."""
    if math.isnan(value):
        return "missing"
    if isinstance(column, ItemColumn):
        return column.show(value)
    if column.kind == "category":
        return column.levels[int(value)] if value < len(column.levels) else "(other)"
    if column.kind == "boolean":
        return "true" if value else "false"
    if column.origin and math.isfinite(value) and column.kind == "number":
        return str(column.origin + round(value))
    if column.kind == "date" and _DATE_RANGE[0] <= column.origin + value < _DATE_RANGE[1] + 1:
        whole = math.floor(value)
        text = str(datetime(1970, 1, 1) + timedelta(seconds=column.origin + whole))
        if column.origin and value > whole:  # Only times finer than a microsecond have an origin.
            return text + f"{min(value - whole, 0.999999999):.9f}"[1:]
        return text.removesuffix(" 00:00:00")
    if 10 ** min(digits, _WHOLE_DIGITS) <= abs(value) + 0.5 < 10**_WHOLE_DIGITS:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"


def change(a: float, b: float, text: Callable[[float, int], str], digits: int = 3, most: int = 12) -> str:
    """Return "a -> b", with the fewest digits that show the two values apart."""
    enough = next((count for count in range(digits, most) if text(a, count) != text(b, count)), digits)
    return f"{text(a, enough)} -> {text(b, enough)}"


def percent(share: float, decimals: int = 0) -> str:
    """Format a share with enough decimals that only 0 shows as 0%, and only 1 as 100%."""
    if not _ROUND_OFF < share < 1 - _ROUND_OFF:  # A sum of shares can land on either side of 1.
        return f"{share:z.0%}"
    while 100 * min(share, 1 - share) < 10.0**-decimals:
        decimals += 1
    return f"{share:.{decimals}%}"


def share_change(a: float, b: float) -> str:
    return change(a, b, percent, 0, 3)
