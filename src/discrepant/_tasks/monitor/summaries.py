"""Each period as a few numbers for each column and for the most dependent pairs of columns."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from ..._checks.gaps import Gap, gap_fields, tied_dates
from ..._checks.kinds import CHECKS
from ..._checks.tallies import may_be_key
from ..._table.items.embedder import Embedder
from ..._table.show import DAY
from ..._table.table import ITEM_KINDS, Field, Part, Table
from ..._table.tally import Tally
from .coarse import long_integers_rounded
from .contents import FEWEST_ROWS, Axes, Forms, Usage, vectors_of
from .fingerprints import fingerprints

Aspect = Literal[
    "rows",
    "empty",
    "mean",
    "median",
    "sd",
    "least",
    "greatest",
    "missing",
    "unreadable",
    "share",  # of one category
    "unseen",  # the share of categories, spellings or units that the reference's other periods seldom have
    "stuck",  # the share of the commonest value
    "repeats",  # the share of a key's values that repeat an earlier one; for the time, of whole rows
    "misdated",  # the share of dates that lie far from the period
    "correlation",
    "smoothness",  # the correlation of each value with the one before it in time
    "word",  # the share of texts that have one
    "new words",  # the share of texts with a word that the reference's other periods seldom have
    "axis",  # the mean of one measurement of the vectors, in sds of the reference
    "given",  # a covariate, which is not judged
]

# The checks that have a summary of their own: the share of the rows that they watch.
WATCHED = {check.summaries[0]: check for check in CHECKS if check.watched}
_OF_GAPS: tuple[Aspect, ...] = "missing", "mean", "sd", "least", "greatest"
_OF_TEXTS: tuple[Aspect, ...] = "stuck", "new words", "mean", "sd"  # the last two of their length
_OF_CONTENTS = "word", "new words", "axis"
MOST_LEVELS = 24  # of one column, whose shares are followed or adjusted for
_FEW_VALUES = 20  # the median of a column with no more than these only jumps between them
_MOST_PAIRS = 100
_PAIRED_LEVELS = 2  # of each category column
_MOST_PAIRED = 1000  # variables, among which pairs are sought in up to `_PAIRING_ROWS` rows
_PAIRING_ROWS = 10_000
_FEWEST_FOR_CORRELATION = 5
_SMOOTH = 0.5  # the correlation of neighbours from which a column counts as a series
_FAR_DATE = 365 * DAY
_LARGEST = 1e150  # infinity counts as this, so that squares stay finite


class Key(NamedTuple):
    """Names one summary. A correlation has an `other` column."""

    aspect: str  # an `Aspect`, or one that a check has `WATCHED`
    column: str = ""
    level: str | None = None
    other: str = ""
    other_level: str | None = None

    @property
    def names_forms(self) -> bool:
        """Whether the summary needs to know its column's words, categories or units."""
        return self.aspect in ("unseen", "new words", "given")


class Cut(NamedTuple):
    """Each row's period, counted from 0, and how far into it the row lies; when each period starts."""

    period: np.ndarray
    progress: np.ndarray
    starts: np.ndarray
    strays: np.ndarray  # the rows that have no usable time
    gained: np.ndarray | float = 0.0  # the rows that each period owes to a change of the clock

    def total(self, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.period, weights, len(self.starts)).astype(np.float64)

    def share(self, marked: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        return _ratio(self.total(marked), self.total(among))


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom > 0)


class _Sorted:
    """One column's values without the missing ones, sorted within each period."""

    def __init__(self, values: np.ndarray, cut: Cut) -> None:
        rows = np.flatnonzero(~np.isnan(values))
        self.rows = rows[np.lexsort((values[rows], cut.period[rows]))]
        self.values = values[self.rows].clip(-_LARGEST, _LARGEST)
        self.cut = cut._replace(period=cut.period[self.rows])
        self.counts = self.cut.total()
        self.firsts = np.cumsum(self.counts) - self.counts
        changes = (np.diff(self.values, prepend=np.nan) != 0) | (np.diff(self.cut.period, prepend=-1) != 0)
        self.runs = np.flatnonzero(changes)
        self.lengths = np.diff(np.r_[self.runs, len(rows)])

    def quantile(self, share: float) -> np.ndarray:
        places = np.where(self.counts > 0, self.firsts + np.round(share * (self.counts - 1)), -1)
        return np.r_[self.values, np.nan][places.astype(np.int64)]

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean = _ratio(self.cut.total(self.values), self.counts)
        squares = self.cut.total(np.square(self.values - mean[self.cut.period]))
        squares *= self.quantile(0) != self.quantile(1)  # The round-off of a mean is no spread.
        return mean, np.sqrt(_ratio(squares, self.counts - 1))

    def commonest_share(self) -> np.ndarray:
        longest = np.zeros(len(self.counts))
        np.maximum.at(longest, self.cut.period[self.runs], self.lengths)
        return _ratio(longest, self.counts)

    def repeated_share(self) -> np.ndarray:
        return 1 - _ratio(np.bincount(self.cut.period[self.runs], minlength=len(self.counts)), self.counts)

    def ranks(self, n_rows: int) -> np.ndarray:
        """Return each row's rank in its period, from -0.5 to 0.5. Ties share one, and a blank has 0."""
        middle = np.repeat(self.runs + self.lengths / 2, self.lengths)
        ranks = np.zeros(n_rows)
        ranks[self.rows] = (middle - self.firsts[self.cut.period]) / self.counts[self.cut.period] - 0.5
        return ranks


def _values(field: Field, cut: Cut, level: str | None = None) -> np.ndarray:
    """Return a column's numbers, or the indicator of one level. A date counts from its period's start."""
    part = field.parts[0]
    if part is None:
        return np.full(len(cut.period), np.nan)
    if level is not None:
        code = field.column.levels.index(level) if field.column.kind == "category" else float(level)
        return np.where(np.isnan(part.values), np.nan, part.values == code)
    if field.column.kind == "date":
        return part.values + field.column.origin - cut.starts[cut.period]
    return part.values


def _common_levels(field: Field, values: np.ndarray) -> list[str]:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    common = distinct[np.argsort(-counts, kind="stable")[:MOST_LEVELS]].tolist()
    return [field.column.levels[int(v)] if field.column.kind == "category" else repr(v) for v in common]


def _column_keys(field: Field, cut: Cut, given: bool) -> list[Key]:
    name, kind, values = field.column.name, field.column.kind, _values(field, cut)
    if field.role == "row_number":
        return []
    keys = [Key(aspect, name) for aspect, check in WATCHED.items() if check.applies(field.column, field.role)]
    if field.role != "compared":
        aspects: list[Aspect] = ["misdated"] if field.role == "period" else ["repeats", "stuck"]
        if field.role == "identifier" and kind == "text" and not may_be_key(field.column, Tally.of(values)):
            aspects.append("unseen")  # Recurring keys are not kept, so their shapes stand in for them.
        return keys + [Key(aspect, name) for aspect in aspects]
    if kind == "text":
        keys += [Key(aspect, name) for aspect in _OF_TEXTS]
        return keys + [Key("word", name, word) for word in Usage.of(field).commonest()]
    if kind in ITEM_KINDS:
        return keys
    n_distinct = len(np.unique(values))
    if given and kind != "category" and n_distinct > MOST_LEVELS:
        return [*keys, Key("given", name)]
    if given:
        return keys + [Key("given", name, level) for level in _common_levels(field, values)]
    if kind == "boolean":
        return [*keys, Key("share", name, "1.0")]
    keys += [Key("unseen", name), Key("stuck", name)]
    if kind == "category":
        return keys + [Key("share", name, level) for level in _common_levels(field, values)]
    aspects = ["mean", "sd", "least", "greatest"]
    if kind == "number" and may_be_key(field.column, Tally.of(values)):
        aspects.append("repeats")
    return keys + [Key(a, name) for a in (["median", *aspects] if n_distinct > _FEW_VALUES else aspects)]


def _pair_keys(table: Table, cut: Cut, keys: list[Key]) -> list[Key]:
    """Choose the pairs that depend on each other most within periods, which a wrong join would part."""
    variables: list[tuple[str, str | None]] = []
    for key in keys:
        recent = [name for name, _ in variables[-_PAIRED_LEVELS:]]
        if key.aspect == "mean" or (key.aspect == "share" and recent.count(key.column) < _PAIRED_LEVELS):
            variables.append((key.column, key.level))
    variables = variables[:_MOST_PAIRED]
    if len(variables) < 2:
        return []
    rows = np.argsort(cut.period, kind="stable")
    rows = rows[:: max(len(rows) // _PAIRING_ROWS, 1)]
    some, fields = cut._replace(period=cut.period[rows]), {f.column.name: f for f in table.take(rows).fields}
    ranks = np.array(
        [_Sorted(_values(fields[n], some, level), some).ranks(len(rows)) for n, level in variables]
    )
    ranks /= np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), np.finfo(float).tiny)
    names = np.array([name for name, _ in variables])
    strength = np.triu(np.abs(ranks @ ranks.T) * (names[:, None] != names))
    firsts, seconds = np.unravel_index(
        np.argsort(-strength, axis=None, kind="stable")[:_MOST_PAIRS], strength.shape
    )
    pairs = [(a, b) for a, b in zip(firsts, seconds, strict=True) if strength[a, b] > 0]
    return [Key("correlation", *variables[a], *variables[b]) for a, b in pairs]


@dataclass(frozen=True)
class Summariser:
    """Which summaries are taken.

    Attributes:
        seen: The words, categories, spellings and units that are common enough in the reference to keep.
        totals: The rows that hold each of them, rare or not, while the reference itself is summarised.
    """

    keys: tuple[Key, ...]
    seen: dict[str, list[str]]
    time: str
    axes: dict[str, Axes]
    embedder: Embedder | None
    gaps: tuple[Gap, ...] = ()
    totals: dict[str, Counter[str]] | None = None

    @property
    def given(self) -> list[str]:
        return list(dict.fromkeys(key.column for key in self.keys if key.aspect == "given"))

    @classmethod
    def fit(
        cls, table: Table, cut: Cut, time: str, given: Collection[str], embedder: Embedder | None
    ) -> Self:
        keys = [Key("rows"), Key("empty"), Key("repeats", time)]
        for field in table.fields:
            keys += _column_keys(field, cut, field.column.name in given)
        axes = {}
        for field in table.fields[: len(table.columns)]:
            name = field.column.name
            if field.column.kind in ITEM_KINDS and len(vectors := vectors_of(field, embedder)[1]):
                axes[name] = Axes.of(vectors, np.random.default_rng(0))  # Any axes serve.
                keys += [Key("axis", name, axis) for axis in axes[name].names]
        numbers = {key.column for key in keys if key.aspect == "median"}
        series = _smoothness([field for field in table.fields if field.column.name in numbers], cut)
        keys += [
            key
            for key, values in series.items()
            if np.median(np.nan_to_num(values[cut.total() > 0])) > _SMOOTH
        ]
        keys, gaps = keys + _pair_keys(table, cut, keys), tied_dates(table.fields)
        keys += [Key(aspect, gap.name) for gap in gaps for aspect in _OF_GAPS]
        return cls(tuple(keys), {}, time, axes, embedder, gaps)

    def count_forms(self, table: Table, _: Cut) -> dict[str, Counter[str]]:
        """Count, for each column, the rows that hold each of its spellings, units or words."""
        names, counts = {key.column for key in self.keys if key.names_forms}, {}
        for field in table.fields:
            if field.column.name in names:
                forms = Forms.of(field)
                rows = np.bincount(forms.places, minlength=len(forms.names)).tolist()
                counts[field.column.name] = Counter(dict(zip(forms.names, rows, strict=True)))
        return counts

    def __call__(self, table: Table, cut: Cut) -> np.ndarray:
        """Return the summaries [period, key], with NaN for what a period has too few rows to show."""
        fields = {field.column.name: field for field in (*table.fields, *gap_fields(table.fields, self.gaps))}
        counts = cut.total()
        found = {
            Key("rows"): np.where(counts > 0, counts - cut.gained, np.nan),
            Key("empty"): 1.0 * (counts == 0),
        }
        by_column: dict[str, list[Key]] = {}
        for key in self.keys:
            if key.column and key.aspect not in ("correlation", "smoothness"):
                by_column.setdefault(key.column, []).append(key)
        for name, keys in by_column.items():
            found |= self._of_column(fields[name], cut, keys)
        # A load that ran twice may renew the identifiers, but not the time and the values.
        kept = tuple(
            field for field in table.fields if field.role == "compared" or field.column.name == self.time
        )
        rows = fingerprints(replace(table, fields=kept)).astype(np.float64)
        found[Key("repeats", self.time)] = _Sorted(rows, cut).repeated_share()
        found |= _correlations(fields, cut, [key for key in self.keys if key.aspect == "correlation"])
        if series := _smoothness(
            [fields[key.column] for key in self.keys if key.aspect == "smoothness"], cut
        ):
            # Where most series turn rough at once, the rows only came in another order.
            in_order = np.mean([values > _SMOOTH for values in series.values()], axis=0) >= 1 / 2
            found |= {key: np.where(in_order, values, np.nan) for key, values in series.items()}
        return np.column_stack([found[key] for key in self.keys])

    def _of_column(self, field: Field, cut: Cut, keys: list[Key]) -> dict[Key, np.ndarray]:
        values, part = _values(field, cut), field.parts[0]
        present, ordered = ~np.isnan(values), _Sorted(values, cut)
        mean, sd = ordered.moments()
        spread = ordered.quantile(0.75) - ordered.quantile(0.25)

        def summary(key: Key) -> np.ndarray:
            if key.aspect in WATCHED and (marks := WATCHED[key.aspect].watched):
                return cut.share(
                    marks.select(field.column, part or Part(values)), present if marks.needs_value else None
                )
            match key.aspect:
                case "share" | "given" if key.level is not None:
                    return cut.share(_values(field, cut, key.level) == 1, present)
                case "mean" | "given":
                    return mean
                case "sd":
                    return sd
                case "least" | "median" | "greatest":
                    value = ordered.quantile({"least": 0, "median": 0.5, "greatest": 1}[key.aspect])
                    return long_integers_rounded(value, spread) if field.column.kind == "number" else value
                case "unseen":
                    return cut.share(self._unseen(field.column.name, Forms.of(field), cut), present)
                case "stuck":
                    return ordered.commonest_share()
                case "repeats":
                    return ordered.repeated_share()
            far = cut.strays & present if field.column.name == self.time else np.abs(values) > _FAR_DATE
            return cut.share(far, present)

        found = {key: summary(key) for key in keys if key.aspect not in _OF_CONTENTS}
        return found | self._of_contents(field, cut, keys)

    def _of_contents(self, field: Field, cut: Cut, keys: list[Key]) -> dict[Key, np.ndarray]:
        name, present, found = field.column.name, ~np.isnan(_values(field, cut)), {}
        if Key("new words", name) in keys:
            usage, words = Usage.of(field), [str(key.level) for key in keys if key.aspect == "word"]
            for word, counts in zip(words, usage.counts(words, cut.period, len(cut.starts)), strict=True):
                found[Key("word", name, word)] = _ratio(counts, cut.total(present))
            unseen = self._unseen(name, Forms.of_words(usage), cut)
            found[Key("new words", name)] = cut.share(unseen, present)
        if name in self.axes:
            rows, vectors = vectors_of(field, self.embedder, len(self.axes[name].centre))
            some = cut._replace(period=cut.period[rows])
            for axis, values in zip(self.axes[name].names, self.axes[name](vectors).T, strict=True):
                found[Key("axis", name, axis)] = some.share(values)
        return found

    def _unseen(self, name: str, forms: Forms, cut: Cut) -> np.ndarray:
        """Return whether each row has a form that too few rows of the reference's other periods have."""
        if self.totals is None:
            seen = set(self.seen.get(name, ()))
            unseen = np.array([form not in seen for form in forms.names], bool)[forms.places]
        else:
            totals = np.array([self.totals[name][form] for form in forms.names], np.int64)
            meetings = forms.places * len(cut.starts) + cut.period[forms.rows]
            _, meeting, in_period = np.unique(meetings, return_inverse=True, return_counts=True)
            unseen = totals[forms.places] - in_period[meeting] < FEWEST_ROWS
        return np.bincount(forms.rows[unseen], minlength=len(cut.period)) > 0


def _smoothness(fields: list[Field], cut: Cut) -> dict[Key, np.ndarray]:
    """Return each period's rank correlation between a value and the one before it in time."""
    order = np.lexsort((cut.progress, cut.period))
    follows = np.diff(cut.period[order], prepend=-1) == 0
    enough, found = cut.total() >= _FEWEST_FOR_CORRELATION, {}
    for field in fields:
        ranks = _Sorted(_values(field, cut), cut).ranks(len(order))
        before = np.zeros(len(order))
        before[order] = follows * np.roll(ranks[order], 1)
        found[Key("smoothness", field.column.name)] = _ratio(
            cut.total(ranks * before), enough * cut.total(ranks**2)
        )
    return found


def _correlations(fields: dict[str, Field], cut: Cut, keys: list[Key]) -> dict[Key, np.ndarray]:
    variables = {pair for key in keys for pair in ((key.column, key.level), (key.other, key.other_level))}
    ranks = {v: _Sorted(_values(fields[v[0]], cut, v[1]), cut).ranks(len(cut.period)) for v in variables}
    enough = cut.total() >= _FEWEST_FOR_CORRELATION
    sizes = {variable: enough * np.sqrt(cut.total(values * values)) for variable, values in ranks.items()}
    found = {}
    for key in keys:
        a, b = (key.column, key.level), (key.other, key.other_level)
        found[key] = _ratio(cut.total(ranks[a] * ranks[b]), sizes[a] * sizes[b])
    return found
