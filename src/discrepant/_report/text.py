"""Formatting numbers and users' text for reports and messages."""

import math
import re
from collections.abc import Sequence

# Python calls these unprintable, but Persian, Indic scripts and emoji are spelt with them.
_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"


def safe(text: object, limit: int | None = None) -> str:
    """Return text on one line, with control characters shown as escapes so that they cannot act."""
    line = str(text)
    if not line.isprintable():
        line = "".join(map(_visible, line))
    return line if limit is None or len(line) <= limit else line[: limit - 1] + "…"


def _visible(character: str) -> str:
    if character.isprintable() or character in _JOINERS:
        return character
    return " " if character.isspace() else ascii(character)[1:-1]


def without_secrets(text: str) -> str:
    """Return an address with no user, password or query string, or other text with no such password."""
    text = re.sub(r"(?is)\b((?:ssl)?password|pwd)\s*=.*", r"\1=***", text)
    # A password may hold any character, so everything goes up to the last @.
    text = re.sub(r"(?is)\b(?!abfss?:)([a-z][a-z0-9+]+:/+)(?:[^/@:]*:.*|[^/]*)@", r"\1", text)
    # In a store, a ? that no setting follows is a wildcard.
    return re.sub(r"(?is)\b(?:(https?:/[^?\s]*)\?|([a-z][a-z0-9+]+:/[^?\s]*)\?[^/]*=).*", r"\1\2", text)


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def number(value: float | None, digits: int = 3) -> str:
    if value is None or not math.isfinite(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.{digits}g}"


def p_value(pvalue: float, n_resamples: int | None = None) -> str:
    text = f"p = {pvalue:.3g}"
    if n_resamples is not None and pvalue <= 1 / (1 + n_resamples):
        text += f" (the floor: {n_resamples:,} resamples cannot give less)"
    return text


def first_rows(rows: Sequence[int], total: int, most: int = 6) -> str:
    """List the first few row numbers, with dots if there are more among `total`."""
    first = rows[:most]
    return ", ".join(map(str, first)) + (", ..." if total > len(first) else "")


def quoted(text: object, limit: int = 60) -> str:
    """Quote users' text for a message: short, on one line, and free of control characters."""
    text = str(text)
    return repr(text if len(text) <= limit else text[: limit - 1] + "…")


def listed(names: Sequence[object], limit: int = 8, *, quote: bool = True, total: int | None = None) -> str:
    """Return "'a', 'b' and 3 more". Give `total` if `names` holds only the first few of a longer list."""
    shown = names[:limit]
    left_out = (len(names) if total is None else total) - len(shown)
    text = ", ".join(map(quoted if quote else str, shown))
    return f"{text} and {left_out:,} more" if left_out > 0 else text
