"""Each period as a few numbers for each column and for the most dependent pairs of columns."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from ..._checks.gaps import Gap, gap_fields, tied_dates
from ..._checks.kinds import CHECKS
from ..._checks.kinds.duplicates import is_discrete
from ..._checks.tallies import may_be_key
from ..._table.items.embedder import Embedder
from ..._table.show import DAY
from ..._table.table import ITEM_KINDS, Field, Part, Table
from ..._table.tally import Tally
from .coarse import long_integers_rounded
from .contents import FEWEST_ROWS, Axes, Forms, Usage, vectors_of
from .dependence import Dependence, Variable, level_code
from .fingerprints import fingerprints
from .segments import Segments, Sorted, ratio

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
    "position",  # how far into the period its rows lie on average, as a share of it
    "pause",  # the longest stretch without rows, as a share of the period
    "correlation",
    "association",  # how much of the other column's variation lies between this one's levels
    "smoothness",  # the correlation of each value with the one before it in time
    "word",  # the share of texts that have one
    "new words",  # the share of texts with a word that the reference's other periods seldom have
    "axis",  # the mean of one measurement of the vectors, in sds of the reference
    "given",  # a covariate, which is not judged
]

# The checks that have a summary of their own: the share of the rows that they watch.
WATCHED = {check.summaries[0]: check for check in CHECKS if check.watched}
ARRIVALS = "position", "pause"
CORRELATIONS = "correlation", "association", "smoothness"  # which share one scale
_OF_GAPS: tuple[Aspect, ...] = "missing", "mean", "sd", "least", "greatest"
_OF_TEXTS: tuple[Aspect, ...] = "stuck", "new words", "mean", "sd"  # the last two of their length
_OF_CONTENTS = "word", "new words", "axis"
MOST_LEVELS = 24  # of one column, whose shares are followed or adjusted for
_FEW_VALUES = 20  # the median of a column with no more than these only jumps between them
_MOST_PAIRS = 100
_PAIRED_LEVELS = 2  # of each category column
_MOST_PAIRED = 1000  # variables, among which pairs are sought in up to `_PAIRING_ROWS` rows
_PAIRING_ROWS = 10_000
_MOST_GROUPING, _ASSOCIATES = 24, 3  # columns of many levels, and the columns that each is set against
_PLAIN = 2  # standard errors of one period, from which the loss of an association could be seen
_SMOOTH = 0.5  # the correlation of neighbours from which a column counts as a series
_FAR_DATE = 365 * DAY


class Key(NamedTuple):
    """Names one summary. A correlation or an association has an `other` column."""

    aspect: str  # an `Aspect`, or one that a check has `WATCHED`
    column: str = ""
    level: str | None = None
    other: str = ""
    other_level: str | None = None

    @property
    def variables(self) -> tuple[Variable, Variable]:
        return (self.column, self.level), (self.other, self.other_level)

    @property
    def names_forms(self) -> bool:
        """Whether the summary needs to know its column's words, categories or units."""
        return self.aspect in ("unseen", "new words", "given")


class Cut(NamedTuple):
    """Each row's period, counted from 0, and how far into it the row lies; when each period starts."""

    period: np.ndarray
    progress: np.ndarray
    starts: np.ndarray
    strays: np.ndarray  # the rows that have no usable time, and so come last in their period
    gained: np.ndarray | float = np.nan  # each period's rows that a change of the clock adds, if it has one

    def total(self) -> np.ndarray:
        return np.bincount(self.period, minlength=len(self.starts)).astype(np.float64)

    def order(self) -> np.ndarray | None:
        """Return the rows in time order, or None if they are in it."""
        steps = np.diff(self.period)
        if ((steps > 0) | ((steps == 0) & (np.diff(self.progress) >= 0))).all():
            return None
        return np.lexsort((self.progress, self.period))

    def take(self, rows: np.ndarray) -> Self:
        return self._replace(period=self.period[rows], progress=self.progress[rows], strays=self.strays[rows])


def _in_time_order(table: Table, cut: Cut) -> tuple[Table, Cut]:
    order = cut.order()
    return (table, cut) if order is None else (table.take(order), cut.take(order))


def _values(field: Field, cut: Cut) -> np.ndarray:
    """Return a column's numbers. A date counts from its period's start."""
    part = field.parts[0]
    if part is None:
        return np.full(len(cut.period), np.nan)
    if field.column.kind == "date":
        return part.values + field.column.origin - cut.starts[cut.period]
    return np.ascontiguousarray(part.values)


def _dependence(fields: Sequence[Field], cut: Cut) -> Dependence:
    named = {field.column.name: field for field in fields}
    values = {name: _values(field, cut) for name, field in named.items()}
    return Dependence(named, values, Segments.of(cut.period, len(cut.starts)))


def _common_levels(field: Field, values: np.ndarray) -> list[str]:
    tally = Tally.of(values)
    common = tally.values[np.argsort(-tally.counts, kind="stable")[:MOST_LEVELS]].tolist()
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
    tally = Tally.of(values)
    n_distinct = len(tally.values) + bool(tally.missing)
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
    if kind == "number" and may_be_key(field.column, tally):
        aspects.append("repeats")
    return keys + [Key(a, name) for a in (["median", *aspects] if n_distinct > _FEW_VALUES else aspects)]


def _pair_keys(table: Table, cut: Cut, keys: list[Key]) -> list[Key]:
    """Choose the pairs that depend on each other most within periods, which a wrong join would part."""
    variables: list[Variable] = []
    for key in keys:
        recent = [name for name, _ in variables[-_PAIRED_LEVELS:]]
        if key.aspect == "mean" or (key.aspect == "share" and recent.count(key.column) < _PAIRED_LEVELS):
            variables.append((key.column, key.level))
    variables = variables[:_MOST_PAIRED]
    if len(variables) < 2:
        return []
    rows = np.arange(0, len(cut.period), max(len(cut.period) // _PAIRING_ROWS, 1))
    dependence = _dependence(table.take(rows).fields, cut.take(rows))
    ranks = np.array([dependence.ranks(variable)[0] for variable in variables])
    ranks /= np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), np.finfo(float).tiny)
    names = np.array([name for name, _ in variables])
    strength = np.triu(np.abs(ranks @ ranks.T) * (names[:, None] != names))
    firsts, seconds = np.unravel_index(
        np.argsort(-strength, axis=None, kind="stable")[:_MOST_PAIRS], strength.shape
    )
    pairs = [(a, b) for a, b in zip(firsts, seconds, strict=True) if strength[a, b] > 0]
    return [Key("correlation", *variables[a], *variables[b]) for a, b in pairs]


def _association_keys(table: Table, cut: Cut, keys: list[Key]) -> list[Key]:
    """Choose the columns that each column of many levels tells most about. Levels may be whole numbers."""
    rows = np.arange(len(cut.period))[-_PAIRING_ROWS:]  # Spaced rows would seldom share a level and a period.
    dependence = _dependence(table.take(rows).fields, cut.take(rows))
    names = list(dict.fromkeys(key.column for key in keys if key.aspect in ("mean", "share")))[:_MOST_PAIRS]
    is_category = {name: dependence.fields[name].column.kind == "category" for name in names}
    n_levels = {}
    for name in names:
        distinct = Tally.of(dependence.values[name]).values
        if is_discrete(dependence.fields[name].column.kind, distinct):
            n_levels[name] = len(distinct)
    grouping = [name for name, n in n_levels.items() if _PAIRED_LEVELS + 1 < n <= len(rows) / 2]
    sizes, chosen = dependence.segments.sizes, list[Key]()
    for name in sorted(grouping, key=lambda name: not is_category[name])[:_MOST_GROUPING]:
        strengths = {}
        for other in names:
            # Of two categories, the finer one tells about the coarser.
            if other == name or (
                is_category[name] and is_category[other] and n_levels[other] > n_levels[name]
            ):
                continue
            strength = dependence.association(name, other)
            if not (is_category[name] or is_category[other]):  # A correlation follows that much already.
                strength -= dependence.correlation((name, None), (other, None)) ** 2
            strengths[other] = np.average(np.nan_to_num(strength) * np.sqrt(sizes), weights=sizes)
        strongest = sorted(strengths, key=lambda other: -strengths[other])[:_ASSOCIATES]
        chosen += [Key("association", name, None, other) for other in strongest if strengths[other] > _PLAIN]
    return chosen


def _arrivals(cut: Cut, segments: Segments) -> dict[str, np.ndarray]:
    """Return where in each period its rows lie on average, and its longest stretch without any."""
    rows = np.flatnonzero(~cut.strays)
    progress, segments = cut.progress[rows], segments.among(rows)
    pauses = np.diff(progress, prepend=0)
    pauses[segments.firsts] = progress[segments.firsts]
    longest = np.maximum(segments.reduced(np.maximum, pauses), 1 - segments.reduced(np.maximum, progress))
    # A change of the clock moves every hour of the period, and stretches or shortens the night.
    known = segments.filled & np.isnan(cut.gained)
    return {
        "position": np.where(known, segments.means(progress), np.nan),
        "pause": np.where(known, longest, np.nan),
    }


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
        table, cut = _in_time_order(table, cut)
        keys = [Key("rows"), Key("empty"), Key("repeats", time)]
        for field in table.fields:
            keys += _column_keys(field, cut, field.column.name in given)
        axes = {}
        for field in table.fields[: len(table.columns)]:
            name = field.column.name
            if field.column.kind in ITEM_KINDS and len(vectors := vectors_of(field, embedder)[1]):
                axes[name] = Axes.of(vectors, np.random.default_rng(0))  # Any axes serve.
                keys += [Key("axis", name, axis) for axis in axes[name].names]
        numbers, filled = {key.column for key in keys if key.aspect == "median"}, cut.total() > 0
        for field in table.fields:
            if (name := field.column.name) in numbers:
                smoothness = _dependence([field], cut).smoothness(name)
                keys += [Key("smoothness", name)] * bool(
                    np.median(np.nan_to_num(smoothness[filled])) > _SMOOTH
                )
        keys, gaps = (
            keys + _pair_keys(table, cut, keys) + _association_keys(table, cut, keys),
            tied_dates(table.fields),
        )
        # Plain dates, and rows that come once a period, have no place within it.
        within = (np.diff(cut.progress) > 0) & (np.diff(cut.period) == 0) & ~cut.strays[1:]
        if Key("missing", time) in keys and within.sum() >= filled.sum():
            keys += [Key(aspect, time) for aspect in ARRIVALS]
        keys += [Key(aspect, gap.name) for gap in gaps for aspect in _OF_GAPS]
        return cls(tuple(keys), {}, time, axes, embedder, gaps)

    def count_forms(self, table: Table) -> dict[str, Counter[str]]:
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
        if not len(cut.starts):
            return np.empty((0, len(self.keys)))
        table, cut = _in_time_order(table, cut)
        dependence = _dependence((*table.fields, *gap_fields(table.fields, self.gaps)), cut)
        segments = dependence.segments
        counts = np.where(segments.filled, segments.sizes - np.nan_to_num(cut.gained), np.nan)
        found = {Key("rows"): counts, Key("empty"): 1.0 * ~segments.filled}
        found |= {Key(aspect, self.time): values for aspect, values in _arrivals(cut, segments).items()}
        by_column: dict[str, list[Key]] = {}
        for key in self.keys:
            if key.column and key.aspect not in CORRELATIONS and key not in found:
                by_column.setdefault(key.column, []).append(key)
        pairs = [key for key in self.keys if key.aspect == "correlation"]
        ranked = {variable for key in pairs for variable in key.variables}
        for name, keys in by_column.items():
            values = dependence.values[name]
            ordered = (
                dependence.sorted_and_ranked(name) if (name, None) in ranked else Sorted(values, segments)
            )
            found |= self._of_column(dependence.fields[name], values, ordered, cut, keys)
        found[Key("repeats", self.time)] = self._repeated_rows(table, cut, segments)
        found |= {key: dependence.correlation(*key.variables) for key in pairs}
        found |= {
            k: dependence.association(k.column, k.other) for k in self.keys if k.aspect == "association"
        }
        if series := {
            key: dependence.smoothness(key.column) for key in self.keys if key.aspect == "smoothness"
        }:
            # Where most series turn rough at once, the rows only came in another order.
            in_order = np.mean([values > _SMOOTH for values in series.values()], axis=0) >= 1 / 2
            found |= {key: np.where(in_order, values, np.nan) for key, values in series.items()}
        return np.column_stack([found[key] for key in self.keys])

    def _repeated_rows(self, table: Table, cut: Cut, segments: Segments) -> np.ndarray:
        # A load that ran twice may renew the identifiers, but not the time and the values.
        kept = tuple(f for f in table.fields if f.role == "compared" or f.column.name == self.time)
        table, rows = replace(table, fields=kept), np.arange(len(cut.period))
        if any(field.column.name == self.time for field in kept):
            tied = np.diff(cut.progress, prepend=np.nan, append=np.nan) == 0
            rows = np.flatnonzero(tied[:-1] | tied[1:])
        hashes = fingerprints(table if len(rows) == len(cut.period) else table.take(rows))
        ordered = Sorted(hashes.astype(np.float64), segments.among(rows))
        return 1 - ratio(segments.sizes - ordered.counts + ordered.run_segments.sizes, segments.sizes)

    def _of_column(
        self, field: Field, values: np.ndarray, ordered: Sorted, cut: Cut, keys: list[Key]
    ) -> dict[Key, np.ndarray]:
        segments, part = Segments.of(cut.period, len(cut.starts)), field.parts[0]
        mean, sd = ordered.moments()
        spread = ordered.quantile(0.75) - ordered.quantile(0.25)

        def share(marked: np.ndarray, of_values: bool = True) -> np.ndarray:
            return ratio(segments.total(marked), ordered.counts if of_values else segments.sizes)

        def summary(key: Key) -> np.ndarray:
            if key.aspect in WATCHED and (marks := WATCHED[key.aspect].watched):
                return share(marks.select(field.column, part or Part(values)), marks.needs_value)
            match key.aspect:
                case "share" | "given" if key.level is not None:
                    return ordered.share_of(level_code(field, key.level))
                case "mean" | "given":
                    return mean
                case "sd":
                    return sd
                case "least" | "median" | "greatest":
                    value = ordered.quantile({"least": 0, "median": 0.5, "greatest": 1}[key.aspect])
                    return long_integers_rounded(value, spread) if field.column.kind == "number" else value
                case "unseen":
                    return share(self._unseen(field.column.name, Forms.of(field), cut))
                case "stuck":
                    return ordered.commonest_share()
                case "repeats":
                    return ordered.repeated_share()
            is_time = field.column.name == self.time
            return share(cut.strays & ~np.isnan(values) if is_time else np.abs(values) > _FAR_DATE)

        found = {key: summary(key) for key in keys if key.aspect not in _OF_CONTENTS}
        name = field.column.name
        if Key("new words", name) in keys:
            usage, words = Usage.of(field), [str(key.level) for key in keys if key.aspect == "word"]
            for word, counts in zip(words, usage.counts(words, cut.period, len(cut.starts)), strict=True):
                found[Key("word", name, word)] = ratio(counts, ordered.counts)
            found[Key("new words", name)] = share(self._unseen(name, Forms.of_words(usage), cut))
        if name in self.axes:
            rows, vectors = vectors_of(field, self.embedder, len(self.axes[name].centre))
            for axis, measured in zip(self.axes[name].names, self.axes[name](vectors).T, strict=True):
                found[Key("axis", name, axis)] = segments.among(rows).means(measured)
        return found

    def _unseen(self, name: str, forms: Forms, cut: Cut) -> np.ndarray:
        """Return whether each row has a form that too few rows of the reference's other periods have."""
        if self.totals is None:
            seen = set(self.seen.get(name, ()))
            unseen = np.array([form not in seen for form in forms.names], bool)[forms.places]
        else:
            totals = np.array([self.totals[name][form] for form in forms.names], np.int64)
            meetings = Sorted(
                forms.places * 1.0, Segments.of(cut.period[forms.rows], len(cut.starts)), ranked=True
            )
            elsewhere = totals[meetings.values[meetings.runs].astype(np.int64)] - meetings.lengths
            unseen = meetings.rows[np.repeat(elsewhere < FEWEST_ROWS, meetings.lengths)]
        marked = np.zeros(len(cut.period), bool)
        marked[forms.rows[unseen]] = True
        return marked
