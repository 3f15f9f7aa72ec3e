"""The ways in which a synthetic row can repeat a real one.

Equal real rows count as one *point*. Each way gives every synthetic row the point that it repeats, or NONE.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from ..._engine.median import row_hashes
from ..._engine.workers import Threads
from ..._table.copies import Copies
from ..._table.table import ITEM_KINDS, Column
from .membership import NONE, Membership
from .nearest import Nearest, Neighbours, NeighbourSearch

Kind = Literal["exact", "near", "partial", "noisy", "value", "similar"]

# A match is near if the nearest real row is this many times closer than the second. Any fitted generator
# leans a little toward its training rows, but that hardly shows among such close matches.
CLOSER = 3
# With fewer columns, too little of a row remains once one is left out.
_FEWEST_TO_TRIM = 4
# Real rows that lie close still share many cells. Noise in every column leaves less than this share equal.
_FEW_EQUAL = 0.25
# Fewer matches than this could neither be flagged nor dilute the evidence of others.
FEWEST_HITS = 5
# So many training rows are used to measure how often real rows lie close to each other.
_NATURAL_ROWS = 2000


class Real(NamedTuple):
    """What is known of each real row. The training rows come first.

    Attributes:
        groups: Those that the user named.
        subjects: Those that a column plainly names, if the user named none.
    """

    training: np.ndarray
    groups: np.ndarray | None
    subjects: np.ndarray | None

    @property
    def any_groups(self) -> np.ndarray | None:
        return self.subjects if self.groups is None else self.groups


@dataclass(frozen=True)
class Match:
    """One way of matching.

    Attributes:
        hits: Each synthetic row's point, or NONE.
        lone: How many synthetic rows match, in this way or more closely, a real row that has no twin.
        natural: The same for some training rows among the other real rows, and how many were tried.
        columns: For "value" and "similar", the column. Otherwise those whose disguise was undone first.
    """

    kind: Kind
    membership: Membership
    hits: np.ndarray
    lone: int
    natural: tuple[int, int]
    columns: tuple[str, ...] = ()


class RowMatches(NamedTuple):
    matches: list[Match]  # the exact ones first
    nearest: Nearest  # each synthetic row's nearest point
    rows: np.ndarray  # each point's first real row
    copies: Copies  # in the training rows, the holdout and the generator


def _points(copies: Copies, n_real: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's point or NONE, and each point's first row."""
    # Shuffled, or else ties in the search would go to the training rows.
    rows = rng.permutation(np.unique(copies.first[:n_real]))
    point = np.full(len(copies.first), NONE)
    point[rows] = np.arange(len(rows))
    return point[copies.first], rows


def _plain(columns: Sequence[Column], values: np.ndarray) -> np.ndarray:
    """Prepare rows for hashing: equal cells get equal bits, and items get codes that survive float32."""
    plain = np.where(np.isnan(values), np.nan, values + 0.0)
    for c, column in enumerate(columns):
        if column.kind in ITEM_KINDS:
            plain[:, c] = np.unique(plain[:, c], return_inverse=True)[1]
    return plain


def _tiers(exact: np.ndarray, closest: Neighbours, trims: bool) -> dict[Kind, np.ndarray]:
    """Give each row its closest kind of match only, so that common exact matches do not hide near ones."""
    near = (exact == NONE) & (CLOSER * closest.whole.ratio < 1)
    tiers: dict[Kind, np.ndarray] = {"exact": exact, "near": np.where(near, closest.whole.point, NONE)}
    if trims:
        partial = (exact == NONE) & ~near & (CLOSER * closest.trimmed.ratio < 1)
        tiers["partial"] = np.where(partial, closest.trimmed.point, NONE)
    return tiers


def match_rows(
    columns: Sequence[Column],
    values: np.ndarray,
    real: Real,
    rng: np.random.Generator,
    threads: Threads,
    changed: Sequence[str] = (),
) -> RowMatches:
    """`values` holds the real rows and then the synthetic ones."""
    n_real = len(real.training)
    copies = Copies.of(_plain(columns, values), np.r_[~real.training, np.full(len(values) - n_real, 2)])
    point, rows = _points(copies, n_real, rng)
    membership, exact = Membership(point[:n_real], real.training, real.groups), point[n_real:]
    if len(rows) < 2:
        nearest = Nearest(np.zeros(len(exact), np.int64), np.ones(len(exact)))
        return RowMatches([Match("exact", membership, exact, 0, (0, 1))], nearest, rows, copies)
    search, trims = NeighbourSearch(columns, values[rows], rng), len(columns) >= _FEWEST_TO_TRIM
    tried = rng.permutation(membership.training_points)[:_NATURAL_ROWS]
    barred = np.r_[np.full(len(exact), NONE), tried]
    found = search(np.r_[values[n_real:], values[rows[tried]]], threads, barred)
    closest, among_real = found.part(slice(len(exact))), found.part(slice(len(exact), None))
    natural = _tiers(np.where(membership.counts[tried] > 1, tried, NONE), among_real, trims)
    matches, lone, natural_lone = [], 0, 0
    for kind, hits in _tiers(exact, closest, trims).items():
        lone += int((membership.counts[hits] == 1).sum())
        # A training row counts toward its own point, so an exact match with one other row has a count of 2.
        natural_lone += int((membership.counts[natural[kind]] == (2 if kind == "exact" else 1)).sum())
        matches.append(Match(kind, membership, hits, lone, (natural_lone, len(tried)), tuple(changed)))

    point, ratio = closest.whole
    if trims:
        partial = matches[-1].hits != NONE
        point[partial], ratio[partial] = closest.trimmed.point[partial], closest.trimmed.ratio[partial]
    matches += _noisy(matches[1], values[n_real:], values[rows])
    nearest = Nearest(np.where(exact == NONE, point, exact), np.where(exact == NONE, ratio, 0))
    return RowMatches(matches, nearest, rows, copies)


def _noisy(near: Match, synthetic: np.ndarray, points: np.ndarray) -> list[Match]:
    """Return the near matches that have few equal cells, which real rows that lie close would dilute.

    They are tested only if they are some but not all of the near matches, a choice that ignores the split.
    """
    few_equal = (synthetic == points[near.hits]).mean(axis=1) < _FEW_EQUAL
    hits = np.where(few_equal, near.hits, NONE)
    n_noisy, n_near = (hits != NONE).sum(), (near.hits != NONE).sum()
    if FEWEST_HITS <= n_noisy <= n_near - FEWEST_HITS:
        return [replace(near, kind="noisy", hits=hits)]
    return []


def match_items(
    columns: Sequence[Column], values: np.ndarray, real: Real, rng: np.random.Generator, threads: Threads
) -> list[Match]:
    """Search each column of texts, vectors or images alone, since an edited copy may be in a new row."""
    matches = []
    for c, column in enumerate(columns):
        if column.kind in ITEM_KINDS and len(columns) > 1:
            near = match_rows([column], values[:, [c]], real, rng, threads).matches[1:]
            matches += [replace(match, kind="similar", columns=(column.name,)) for match in near]
    return matches


def never_coincide(real: np.ndarray) -> bool:
    """Return whether no two real rows agree on half of the columns, so that a full match is no accident."""
    by_variety = np.argsort([len(np.unique(column)) for column in real.T])
    halves = by_variety[::2], by_variety[1::2]
    return all(len(half) and len(np.unique(row_hashes(real[:, half]))) == len(real) for half in halves)
