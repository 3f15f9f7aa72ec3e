"""Training rows, in memory or on disk, seen as chunks. Every closed-form fit is a sum over them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import issparse

from .._engine.jit import compiled
from .._engine.median import row_hashes
from .._errors import InputError
from .._inference.designs.blocks import count_blocks
from .._notes import Note
from .._progress import track
from .._report.text import count
from .._table.weights import as_effective_rows
from ._chunks import slices
from ._dependence import Dependence
from ._hidden.base import Hidden
from ._hidden.ratios import LogRatios, choose_network
from ._hidden.ties import Ties
from ._preparation import Preparation
from ._units import FEWEST_UNITS, MOST_UNITS, design_effects, members, merged

if TYPE_CHECKING:
    from ._graphs.blanks.imputations import Imputations

N_FOLDS = 5
_FEWEST_DEPARTURES = 10
MOST_LEVELS = 50  # of a discrete column. An edge between two such already has 2,401 coefficients.
_ENOUGH_BLOCKS = 20  # A short series gets shorter blocks, until there are this many.
_HELD_VALUES = 2**23  # of streamed rows, for the evidence that needs whole units
_SAMPLE_VALUES, _SAMPLE_ROWS = 2**22, 5000


@dataclass(frozen=True)
class ModelRows:
    """Finite numbers in named columns. Each loader returns the next chunk.

    Attributes:
        covariates: The design [row, coefficient] that the rows have been adjusted for, if any.
        blanks: Marks the values that are missing, if any are. The loaders give their column's mean.
        imputations: Many fillings of the blanks, once they are drawn. The loaders then give the first.
        groups: Each row's group, if there are groups. One label has the same code in every sample.
        units: Each row's unit, counted from 0, or None if the rows are independent.
        fold_labels: Each row's fold, where that cannot follow from its number.
        dependence: What the rows themselves show, if the user named no design. `as_inferred` applies it.
        streamed: Whether the rows are too many to hold.
        weights: Each row's survey weight, if they vary. They add up to the effective number of rows.
        unadjusted: The parts of a whole, or scores with ties and NaN, where the columns are `hidden`.
        tests_edges: False if only the fit's density is wanted. The tests can cost many refits.
    """

    names: tuple[str, ...]
    n: int
    loaders: Sequence[Callable[[], np.ndarray]]
    notes: tuple[Note, ...] = ()
    preparation: Preparation = field(default_factory=Preparation)
    covariates: np.ndarray | None = None
    blanks: np.ndarray | None = None
    groups: np.ndarray | None = None
    units: np.ndarray | None = None
    fold_labels: np.ndarray | None = None
    dependence: Dependence | None = None
    streamed: bool = False
    weights: np.ndarray | None = None
    unadjusted: np.ndarray | None = None
    imputations: "Imputations | None" = None
    tests_edges: bool = True

    @cached_property
    def unsettled(self) -> Hidden | None:
        """`hidden`, before any network of log-ratios is chosen. Compared samples choose theirs together."""
        if self.unadjusted is None:
            return None
        design = np.empty((self.n, 0)) if self.covariates is None else self.covariates
        weights = np.ones(self.n) if self.weights is None else self.weights
        if self.preparation.log_ratios:
            return LogRatios(self.unadjusted, design, weights)
        return Ties(self.unadjusted, self.preparation.tied, design, weights)

    @property
    def hidden(self) -> Hidden | None:
        """The estimate of the Gaussian columns behind ties or shares, or None if the rows show them whole."""
        if isinstance(hidden := self.unsettled, LogRatios) and hidden.scale is None:
            choose_network([hidden])
        return hidden

    @property
    def effective(self) -> int:
        """The number of unweighted rows that these are worth."""
        return self.n if self.weights is None else round(self.weights.sum())

    def weighted(self, weights: np.ndarray | None) -> "ModelRows":
        if weights is None:
            return self
        weights = as_effective_rows(weights)
        worth = float(weights.sum())
        note = Note(f"With their weights, the {self.n:,} rows are worth {worth:,.0f} unweighted rows.")
        preparation = replace(self.preparation, effective_rows=worth)
        return replace(self, weights=weights, preparation=preparation, notes=(*self.notes, note))

    @property
    def n_covariates(self) -> int:
        return 0 if self.covariates is None else self.covariates.shape[1]

    def has_fewer_units(self, needed: int) -> bool:
        """Return whether the rows come in groups or blocks, and in fewer than `needed`."""
        return self.units is not None and self.units.max() + 1 < needed

    def in_groups(self, groups: np.ndarray) -> "ModelRows":
        units = np.unique(groups, return_inverse=True)[1]
        return replace(self, groups=groups, units=units, fold_labels=merged(units, N_FOLDS))

    def in_blocks(self, time: float, fewest: int = 1) -> "ModelRows":
        """Cut a series into blocks, where `time` consecutive rows are worth one independent row."""
        n_blocks, numbers = count_blocks(self.n, time, _ENOUGH_BLOCKS), np.arange(self.n)
        units = numbers * min(max(n_blocks, fewest), MOST_UNITS) // self.n
        return replace(self, units=units, fold_labels=numbers * N_FOLDS // self.n)

    def as_inferred(self) -> "ModelRows":
        """Return the rows in the groups or blocks that their `dependence` calls for, with a note on why."""
        assert self.dependence is not None
        reason, groups, time = self.dependence
        rows = self.in_blocks(time or 1, FEWEST_UNITS) if groups is None else self.in_groups(groups)
        remedy = "If you know that the rows are independent, give independent=True (--independent)."
        notes = [*self.notes, Note(f"{reason}. {rows.describe_units()} {remedy}")]
        if time and count_blocks(self.n, time, _ENOUGH_BLOCKS) < FEWEST_UNITS:
            text = (
                f"About {time:,.0f} consecutive rows are worth one independent row, so the series is short, "
                "and its evidence is weak and approximate. Leave out or difference columns with a trend or "
                "a season, or adjust for the time with given= (--given)."
            )
            notes.append(Note(text))
        return replace(rows, notes=tuple(notes), preparation=replace(self.preparation, inferred=True))

    @property
    def is_series(self) -> bool:
        return self.units is not None and self.groups is None

    def design_effects(self, z: np.ndarray) -> np.ndarray:
        """Return how many of the rows are worth one independent row, for the edges of each column of z."""
        effects = design_effects(z, self.units, self.weights)
        return np.maximum(effects, serial_effects(z).max(axis=1)) if self.is_series else effects

    def affordable(self) -> "ModelRows":
        """Return these rows or, if they have units and are too many to hold, a random part of every unit.

        Evidence from such a part is valid, and weaker than that of all rows.
        """
        share = _HELD_VALUES / (self.n * len(self.names))
        if not self.streamed or self.units is None or share >= 1:
            return self
        kept = np.random.default_rng(0).random(self.n) < share
        x = np.concatenate(
            [chunk[kept[start : start + len(chunk)]] for start, chunk in self.chunks("Reading")]
        )
        units = np.unique(self.units[kept], return_inverse=True)[1]
        return replace(in_memory(x, self.names), groups=None if self.is_series else units, units=units)

    def describe_units(self) -> str:
        assert self.units is not None
        units = count(int(self.units.max()) + 1, "consecutive block" if self.is_series else "group")
        return f"The evidence comes from {units}, taken as independent."

    def folds(self, numbers: np.ndarray) -> np.ndarray:
        return folds_of(numbers) if self.fold_labels is None else self.fold_labels[numbers]

    def chunks(self, task: str) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the number of each chunk's first row, and the chunk."""
        start = 0
        for load in track(self.loaders, task, len(self.loaders)):
            chunk = np.ascontiguousarray(load(), dtype=np.float64)
            if len(chunk):
                yield start, chunk
            start += len(chunk)

    def whole(self) -> np.ndarray:
        return np.concatenate([chunk for _, chunk in self.chunks("Reading")])

    def drawn_by_weight(self, size: int) -> np.ndarray:
        """Return rows that are typical of the population. The stream is fixed, so a fit needs no seed."""
        assert self.weights is not None
        return self.whole()[
            np.random.default_rng(0).choice(self.n, size, p=self.weights / self.weights.sum())
        ]

    def shared_shares(self) -> np.ndarray:
        """Return each column's least share of the rows that also hold another column."""
        if self.blanks is None:
            return np.ones(len(self.names))
        return shared_rows(self.blanks).min(axis=1) / self.n

    def with_blanks(self) -> np.ndarray:
        return self.whole() if self.blanks is None else np.where(self.blanks, np.nan, self.whole())

    def resampled(self, rng: np.random.Generator) -> "ModelRows":
        """Return a bootstrap resample of the units. Copies of a unit share its fold."""
        if self.units is None:
            numbers, units = rng.integers(self.n, size=self.n), None
        else:
            parts = members(self.units)
            drawn = [parts[unit] for unit in rng.integers(len(parts), size=len(parts))]
            numbers, units = np.concatenate(drawn), np.repeat(np.arange(len(drawn)), list(map(len, drawn)))
        by_row = self.covariates, self.blanks, self.unadjusted
        covariates, blanks, unadjusted = (None if array is None else array[numbers] for array in by_row)
        rows = replace(in_memory(self.whole()[numbers], self.names), covariates=covariates, blanks=blanks)
        rows = replace(rows, preparation=self.preparation, groups=None if self.is_series else units)
        return replace(rows, units=units, fold_labels=self.folds(numbers), unadjusted=unadjusted)


def in_memory(x: np.ndarray, names: Sequence[str], notes: Sequence[Note] = ()) -> ModelRows:
    loaders = [x[part].view for part in slices(*x.shape)]
    return ModelRows(tuple(names), len(x), loaders, tuple(notes))


def shared_rows(blanks: np.ndarray) -> np.ndarray:
    """[column, column]: the number of rows that hold both."""
    present = (~blanks).astype(np.float64)
    return present.T @ present


def is_matrix(source: Any) -> bool:
    """Whether `source` is plain finite numbers in rows and columns, which are used just as they are."""
    if issparse(source):
        raise InputError("Models need dense data, not a sparse matrix. Pass x.toarray().")
    if type(source) is not np.ndarray or source.ndim != 2:
        return False
    return source.dtype.kind in "fiub" and source.size > 0 and bool(np.isfinite(source).all())


def folds_of(numbers: np.ndarray) -> np.ndarray:
    """The fold of each row number. Every run of N_FOLDS rows holds each fold once, from a varying start."""
    turn = row_hashes((numbers // N_FOLDS)[:, None]) % np.uint64(N_FOLDS)
    return (numbers + turn.astype(np.int64)) % N_FOLDS


def fingerprint(x: np.ndarray) -> int:
    """A hash of the rows that ignores their order, and adds up over chunks modulo 2^64."""
    hashes = row_hashes(x)
    # Row hashes are sums over columns, so their plain sum would miss a shuffle within one column.
    return int(((hashes ^ (hashes >> np.uint64(29))) * (hashes | np.uint64(1))).sum(dtype=np.uint64))


@dataclass(frozen=True)
class ColumnSurvey:
    """Each column's moments and range. `sample` holds rows in random order: all, unless they are many."""

    mean: np.ndarray
    sd: np.ndarray
    low: np.ndarray
    high: np.ndarray
    fingerprint: int
    sample: np.ndarray
    numbers: np.ndarray  # the row number of each row of the sample


@compiled
def _summarise(x: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns' means and sums of squared deviations, and widen `low` and `high` to hold x."""
    n, d = x.shape
    centre, squares = np.zeros(d), np.zeros(d)
    for i in range(n):
        for j in range(d):
            centre[j] += x[i, j]
            low[j], high[j] = min(low[j], x[i, j]), max(high[j], x[i, j])
    for j in range(d):
        centre[j] /= n
    for i in range(n):
        for j in range(d):
            squares[j] += (x[i, j] - centre[j]) ** 2
    return centre, squares


@compiled
def _gather(x: np.ndarray, numbers: np.ndarray, sample: np.ndarray) -> None:
    """Copy row `numbers[i]` of x to row i of the sample, wherever x has such a row."""
    for i in range(len(numbers)):
        if 0 <= numbers[i] < len(x):
            for j in range(x.shape[1]):
                sample[i, j] = x[numbers[i], j]


def survey_columns(rows: ModelRows) -> ColumnSurvey:
    """Read the rows once, and refuse columns that no density can describe."""
    d = len(rows.names)
    if rows.n < 2:
        raise InputError(f"A fit needs at least 2 rows, but the data have {rows.n} sample.")
    # A fixed stream, so that the closed forms need no seed and do not depend on the chunks.
    size = min(rows.n, max(_SAMPLE_VALUES // d, _SAMPLE_ROWS))
    numbers = np.random.default_rng(0).choice(rows.n, size, replace=False)
    sample = np.empty((size, d))
    mean, squares, total = np.zeros(d), np.zeros(d), 0
    low, high = np.full(d, np.inf), np.full(d, -np.inf)
    for start, x in rows.chunks("Reading"):
        end = start + len(x)
        with np.errstate(over="ignore", invalid="ignore"):
            centre, deviations = _summarise(x, low, high)
            shift = centre - mean
            squares += deviations + shift**2 * (start * len(x) / end)
            mean += shift * (len(x) / end)
        total += fingerprint(x)
        _gather(x, numbers - start, sample)

    sd = np.sqrt(squares / rows.n)
    if rows.weights is not None and np.isfinite(sd).all():
        x = rows.whole()
        mean = np.average(x, axis=0, weights=rows.weights)
        sd = np.sqrt(np.average((x - mean) ** 2, axis=0, weights=rows.weights))
    for name, least, most, spread in zip(rows.names, low.tolist(), high.tolist(), sd.tolist(), strict=True):
        refuse_constant(name, least, most)
        if not 1e-140 < spread < 1e140:
            raise InputError(f"The values of column {name!r} are too large or small to square. Rescale it.")
    return ColumnSurvey(mean, sd, low, high, total % 2**64, sample, numbers)


def refuse_constant(name: str, least: float, most: float) -> None:
    if most - least <= 1e-14 * abs(most):
        raise InputError(
            f"Column {name!r} is constant (always {most:g}), so it has no density. Leave it out."
        )


def refuse_negative(x: np.ndarray, names: Sequence[str], why: str) -> None:
    if (x < 0).any():
        j = x.min(axis=0).argmin()
        raise InputError(
            f"Negative values in data: column {names[j]!r} has the value {x[:, j].min():g}, {why}."
        )


def derived_columns(x: np.ndarray) -> list[int]:
    """The columns that are exactly a linear function of the others, as parts and their sum are.

    Few distinct rows can be so by chance, and so can columns that hardly ever leave their median.
    """
    x = x - np.median(x, axis=0)
    common, distinct = np.count_nonzero(x, axis=0) >= _FEWEST_DEPARTURES, np.unique(x, axis=0)
    if len(distinct) <= 2 * x.shape[1]:
        return []
    _, spreads, axes = np.linalg.svd((distinct - x.mean(axis=0)) / x.std(axis=0).clip(1e-300), False)
    return np.flatnonzero(common & (np.abs(axes[spreads < 1e-11 * spreads[0]]) > 1e-6).any(axis=0)).tolist()


def grid_steps(z: np.ndarray) -> np.ndarray:
    """For each column in which most values repeat, the usual gap between distinct values; else 0."""
    steps = np.zeros(z.shape[1])
    for j, column in enumerate(z.T):
        values = np.unique(column)
        if 1 < len(values) <= len(column) / 2:
            steps[j] = np.median(np.diff(values))
    return steps


def base_precision(z: np.ndarray) -> np.ndarray:
    """The inverse correlation matrix, shrunk so that it exists when rows are few or columns dependent."""
    n, d = z.shape
    share = max(d / (n + d), 1e-4)
    precision = np.linalg.inv((1 - share) * (z.T @ z) / n + share * np.eye(d))
    return (precision + precision.T) / 2


def serial_effects(z: np.ndarray) -> np.ndarray:
    """Return [column, column]: how many times more the partial correlation of two unrelated series varies.

    This is Bartlett's sum of the products of their autocorrelations, over all lags. Blocks miss the long
    lags, by which two trends, or two cycles of like period, correlate in every block alike.
    """
    z = (z - z.mean(axis=0)) / np.maximum(z.std(axis=0), 1e-300)
    waves = np.fft.rfft(z @ base_precision(z), axis=0)[1:]  # of each column's residual, given all others
    waves /= np.maximum(np.linalg.norm(waves, axis=0), 1e-300)
    power, rho = np.abs(waves) ** 2, -(waves.T @ waves.conj()).real
    # Were the edge absent, the pair's residuals would be w_j + rho w_k and w_k + rho w_j. These terms expand
    # the product of their powers, summed over the frequencies.
    both, odd = power.T @ power, ((power * waves).T @ waves.conj()).real
    even = np.add.outer(both.diagonal(), both.diagonal()) + 2 * ((waves**2).T @ (waves**2).conj()).real
    products = (1 + rho**2) ** 2 * both + 2 * rho * (1 + rho**2) * (odd + odd.T) + rho**2 * even
    effects = len(waves) * products / np.maximum(1 - rho**2, 1e-6) ** 2
    np.fill_diagonal(effects, 1)
    return np.maximum(effects, 1)
