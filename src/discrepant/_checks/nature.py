"""Groups that are unlike by nature, as species are. What one of them alone has is then no sign of a fault.

That holds only for what nature can bring about: other categories, and numbers of a like order of size.
Blanks, words, spellings, repeated keys, wrong dates, sentinels and a hundredfold are breaks in any group.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from .._notes import Note
from .._report.text import listed
from .._table.table import Column, Field
from .._table.tally import Tally
from .base import Finding, Record
from .kinds.stuck import sentinels
from .profile import Profile
from .typical import rows_up_to

# Many groups are unlike in a column if no majority lies within the first of these distances of one group.
# Two are unlike if they lie the second apart in another column. Both distances are net of sampling noise.
_MANY_UNLIKE, _TWO_UNLIKE = 0.25, 0.5
_ORDER_OF_SIZE = 10
_USUAL = np.array([0.1, 0.9])
_TIED = 0.1  # Unless most groups have this share of their rows on one value, a pile on one value is a fault.
_FAULTY = 0.2  # of a finding's rows. Fewer may be the tail of a natural difference.
_QUANTILES = np.linspace(0, 1, 33)
_BUCKETS = 256  # into which categories are folded
_MEAN_KOLMOGOROV = 0.87


def _may_differ_by_nature(field: Field) -> bool:
    return field.role == "compared" and field.column.kind in ("number", "category", "boolean")


def _quantiles(tally: Tally, shares: np.ndarray) -> np.ndarray:
    below = tally.counts.cumsum()
    return tally.values[below.searchsorted(shares * (below[-1] - 1), "right")]


def _disagreement(column: Column, profiles: Sequence[Profile]) -> float:
    """Return the least distance, beyond noise, within which most groups lie of one of them."""
    tallies = [profile.values for profile in profiles if len(profile.values.values)]
    if len(tallies) < 2:
        return 0.0
    sizes = np.array([[tally.counts.sum()] for tally in tallies])
    variance = 1 / sizes + 1 / sizes.T
    if column.kind == "number":
        limits = _quantiles(
            Tally.of(np.concatenate([_quantiles(tally, _QUANTILES) for tally in tallies])), _QUANTILES
        )
        shares = rows_up_to(tallies, limits) / sizes
        distances = np.abs(shares[:, None] - shares).max(axis=2) - _MEAN_KOLMOGOROV * np.sqrt(variance)
    else:
        shares = [np.bincount(t.values.astype(int) % _BUCKETS, t.counts, _BUCKETS) for t in tallies] / sizes
        noise = np.sqrt((shares[:, None] + shares) * variance[..., None] / np.pi)
        distances = (np.abs(shares[:, None] - shares) - noise).sum(axis=2) / 2
    np.fill_diagonal(distances, 0)
    return float(np.sort(distances, axis=1)[:, len(tallies) // 2].min())


def _could_be_natural(column: Column, finding: Finding, here: Profile, others: Sequence[Profile]) -> bool:
    """Say whether the rows of a finding, which lie `here`, could be ordinary in a group of another kind."""
    if finding.marks.facet != "value" or finding.kind == "duplicates":
        return False
    if finding.untested and finding.share < 0.5:  # A few absurd values say nothing of their group's kind.
        return False
    if column.kind != "number":
        return True
    marked = here.values.where(finding.marks.holds(here.values.values))
    tallies = [other.values for other in others if len(other.values.values)]
    if not len(marked.values) or not tallies:
        return False
    low, high = np.sort([_quantiles(tally, _USUAL) for tally in tallies], axis=0)[len(tallies) // 2]
    reach = np.where(np.isin(marked.values, sentinels(column)), 1, _ORDER_OF_SIZE)
    least, greatest = np.minimum(low / reach, low * reach), np.maximum(high / reach, high * reach)
    faulty, many = (marked.values < least) | (marked.values > greatest), _FAULTY * marked.counts.sum()
    if np.median([tally.counts.max() / tally.counts.sum() for tally in tallies]) < _TIED:
        faulty |= (marked.counts >= max(many, 2)) | (finding.marks.among is not None)
    return bool(marked.counts[faulty].sum() < many)


def unlike_note(names: Sequence[str], n_groups: int) -> Note:
    """Say why these columns are no break. Two groups cannot settle that, which the note's kind records."""
    if n_groups > 2:
        return Note(
            f"Most groups are unlike each other in {listed(names)}, so values that set one of them apart "
            "there are a difference and no break."
        )
    return Note(
        f"The values of {listed(names)} set the two groups apart. As they differ widely in other columns "
        "too, that is shown as a difference, though two groups cannot rule out a fault.",
        "unsettled",
    )


def mark_natural(
    fields: Sequence[Field],
    by_column: Mapping[str, Sequence[Sequence[Record]]],
    checked: Sequence[int],
    profiles_of: Callable[[Field], list[Profile]],
) -> None:
    """Mark the findings that only show the groups to be unlike. `by_column` has each checked group's records.

    Many groups are unlike in a column if no majority agrees in it. Two groups have no majority, so they are
    unlike if they also lie far apart in another column, where nothing is plainly a fault.
    """
    named = {
        field.column.name: field for field in fields if _may_differ_by_nature(field) and all(field.parts)
    }
    natural: dict[str, list[tuple[Record, int]]] = defaultdict(list)
    faulty = set()
    for name, field in named.items():
        profiles = None
        for y, records in zip(checked, by_column[name], strict=True):
            for record, f, finding in ((r, *numbered) for r in records for numbered in enumerate(r.findings)):
                if not finding.sample and len(checked) > 1:
                    continue  # Rows of the other groups are no break of this one.
                profiles, here = profiles or profiles_of(field), y if finding.sample else 0
                if _could_be_natural(
                    field.column, finding, profiles[here], profiles[:here] + profiles[here + 1 :]
                ):
                    natural[name].append((record, f))
                else:
                    faulty.add(name)

    @cache
    def disagreement(name: str) -> float:
        return _disagreement(named[name].column, profiles_of(named[name]))

    for name, places in natural.items():
        if len(named[name].parts) > 2:
            unlike = disagreement(name) >= _MANY_UNLIKE
        else:
            unlike = any(disagreement(c) >= _TWO_UNLIKE for c in named if c != name and c not in faulty)
        for record, f in places if unlike else ():
            record.findings[f] = replace(record.findings[f], natural=True)
