"""Real values in otherwise new rows, in each column whose values point to one row or subject."""

from collections.abc import Sequence

import numpy as np

from ..._table.table import Field, Part
from .matches import FEWEST_HITS, Match, Real
from .membership import NONE, Membership

# A column is near-unique if it has this many distinct values for each row or subject that has one.
MOSTLY_DISTINCT = 0.5
# Numbers that fill this share of their grid are easy to guess, as serial numbers and whole hours are.
_DENSE = 0.1
_MOST_PATTERNS = 3  # in which codes such as C00042 are written, if only their digits tell them apart
# Numbers are tested only if they are hit this many times as often as guessing on their grid would hit them.
_BEYOND_GUESSING = 2.0
# Each test takes a share of alpha, so of the screened columns only the most often hit are tested.
_MOST_TESTED = 5


def match_values(fields: Sequence[Field], real: Real, exact: np.ndarray) -> list[Match]:
    """Match the cells of each field verbatim. Which fields are worth a test is decided without the split.

    `exact` marks the synthetic rows that equal a real row, whose numbers are already counted.
    """
    identifying: list[Match] = []
    screened: list[Match] = []
    for field in fields:
        if match := _match_field(field, real, exact):
            (screened if _is_screened(field) else identifying).append(match)
    return identifying + sorted(screened, key=lambda match: -match.lone)[:_MOST_TESTED]


def _holds_numbers(field: Field) -> bool:
    return field.column.kind in ("number", "date")


def _is_screened(field: Field) -> bool:
    """Say whether only its values can show that a field identifies rows. Texts were picked by their type."""
    return _holds_numbers(field) or field.role == "lone"


def _match_field(field: Field, real: Real, exact: np.ndarray) -> Match | None:
    parts = [part for part in field.parts if part is not None]
    if len(parts) < len(field.parts):
        return None
    values, cells = np.concatenate([part.values for part in parts[:-1]]), parts[-1].values
    if _holds_numbers(field) and field.role == "compared":
        cells = np.where(exact, np.nan, cells)
    distinct, codes = np.unique(np.r_[values, cells], return_inverse=True)
    is_real = (np.bincount(codes[: len(values)], minlength=len(distinct)) > 0) & ~np.isnan(distinct)
    known = distinct[is_real]
    points, hits = np.split(np.where(is_real, is_real.cumsum() - 1, NONE)[codes], [len(values)])
    distinct_hits = np.setdiff1d(hits, [NONE])
    if _is_screened(field) and len(distinct_hits) < FEWEST_HITS:
        return None

    groups = real.any_groups
    held = points if groups is None else np.unique(np.c_[points, groups], axis=0)[:, 0]
    holders = np.bincount(held[held != NONE], minlength=len(known) + 1)
    # The commonest value may be a placeholder, such as 0.
    if _is_screened(field) and len(known) < MOSTLY_DISTINCT * (holders.sum() - holders.max()):
        return None
    filled = _filled_share(field, parts[:-1])
    if filled >= _DENSE or len(distinct_hits) < _BEYOND_GUESSING * filled * len(np.unique(cells)):
        return None

    # Generators clip numbers to the real range, which puts many rows on one real value.
    lone = int((holders[distinct_hits if _holds_numbers(field) else hits] == 1).sum())
    natural = max(2 * int((holders == 2).sum()), round(filled * len(held))), len(held)
    membership = Membership(points, real.training, real.groups)
    return Match("value", membership, hits, lone, natural, (field.column.name,))


def _filled_share(field: Field, parts: Sequence[Part]) -> float:
    """Return the share of their grid that the real values fill, or 0 if they are not numbers or codes.

    That is how often a guess would hit one. It equals the share of neighbours that are one step apart.
    """
    if field.column.kind in ("vector", "image"):
        return 0.0
    numbers = []
    for part in parts:
        if part.text is None or _holds_numbers(field):
            numbers.append(part.values)
        elif part.text.drop_nulls().str.replace_all(r"\d+", "0").n_unique() > _MOST_PATTERNS:
            return 0.0
        else:
            numbers.append(part.text.str.replace_all(r"\D", "").cast(float, strict=False).to_numpy())
    distinct = np.unique(np.concatenate(numbers))
    with np.errstate(over="ignore"):
        # Steps that differ only by round-off must count as equal.
        steps = np.log(np.diff(distinct[np.isfinite(distinct)])).round(6)
    return float(np.unique(steps, return_counts=True)[1].max(initial=1) - 1) / max(len(steps), 1)
