"""What changed at a point, in words, each with the measure that shows it best."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from ..._explain.distance import distance
from ..._explain.items import item_summary
from ..._explain.sentences import most_changed, summary
from ..._inference.changepoints.search import Point
from ..._inference.changepoints.series import SHARES, Measure, Trace, TraceChange
from ..._inference.ranks import centred_ranks
from ..._report.text import quoted
from ..._table.items.known import ItemColumn
from ..._table.show import DAY, change, percent, show
from ..._table.table import Column
from ..._table.tally import Pooled, Tally
from ..._views.base import Pool
from ..._views.columns import Marginals
from ..._views.encoding import Encoding
from .measures import column_measures, share_measure, step_means, subject
from .order import Axis, Ordered
from .results import ColumnChange

_MOST_ROWS = 2**15  # on each side of a point
_MOST_NAMED, _MOST_PAIRS, _MOST_PAIRED = 30, 3, 200
# The place was chosen where the sides differ most, so a column needs this much more surprise than usual.
_EXTRA_SURPRISE = 2.0
_NEAR = 0.1  # of a curved stretch, from which the levels on each side of a step are read
_ROUND_OFF = 1e-10
_ANY_NUMBER = Column("", "number")


class Described(NamedTuple):
    """`measure` is called only if it is drawn. Changes with one `chart` share it."""

    change: ColumnChange
    chart: Hashable
    measure: Callable[[], Measure]


def _surprises(squares: np.ndarray, mixing: np.ndarray) -> np.ndarray:
    """Return about -log p for weighted sums of squared normal scores [..., feature] (Satterthwaite)."""
    scale = mixing @ mixing / mixing.sum()
    statistic = squares @ mixing / scale
    chance = chdtrc(mixing.sum() / scale, statistic)
    return np.where(chance > 1e-300, -np.log(np.maximum(chance, 1e-300)), statistic / 2)


def among_rows(ordered: Ordered, point: Point, alpha: float, rng: np.random.Generator) -> list[Described]:
    """Describe the columns and pairs that differ between the rows on the two sides of a point."""
    axis, values, starts = ordered
    start, split, stop = starts[[point.start, point.span.place, point.stop]]
    sides = values[max(start, split - _MOST_ROWS) : split], values[split : min(stop, split + _MOST_ROWS)]
    rows, sizes = np.vstack(sides), np.array([len(side) for side in sides])
    pooled = rows[rng.permutation(len(rows))[: Pool.ROWS]]
    pool = Pool(Encoding(axis.columns, pooled, rng), pooled, rng)
    batch = pool.encoding(rows, np.array([0, sizes[0], len(rows)]))
    before, after = Marginals(pool).sums(batch) / sizes[:, None, None]
    squares = np.square(after - before) / (1 / sizes).sum()
    surprises = np.transpose([_surprises(squares, family.mixing) for family in Marginals.families])
    strengths = surprises.max(axis=1) - np.log(len(Marginals.families))
    for c, items in batch.items.items():
        first, second = (side.mean(axis=0) for side in np.split(items.scaled, sizes[:1]))
        variances = items.scaled.var(axis=0) + 1e-9
        moved = _surprises(np.square(second - first) / variances / (1 / sizes).sum(), variances)
        strengths[c] = max(strengths[c], moved)

    described, limit = [], np.log(len(axis.columns) / alpha) + _EXTRA_SURPRISE
    aspects = Marginals.aspects(surprises)
    for c in np.argsort(-strengths, kind="stable")[: min(np.count_nonzero(strengths > limit), _MOST_NAMED)]:
        column, cells = axis.columns[c], (sides[0][:, c], sides[1][:, c])
        tallies = Pooled.of(*map(Tally.of, cells))
        if isinstance(column, ItemColumn):
            words = item_summary(column, cells, aspects[c])[0]
        else:
            size = distance(column, tallies, cells, None)
            words = summary(column, tallies, aspects[c], size.low if size else 0.0, False)
        value = None
        if max(aspects[c], key=aspects[c].__getitem__) == "missing":
            value = np.nan
        elif column.kind == "category":
            value = tallies.values[most_changed(*tallies.counts / np.maximum(tallies.present, 1)[:, None])[0]]
        described.append(
            Described(
                ColumnChange(column.name, "distribution", words),
                (c, str(value)),
                partial(_shown, ordered, c, value),
            )
        )
    return described + _pairs(ordered, pool.encoding.scores.sources, batch.scores, sizes[0], alpha)


def _shown(ordered: Ordered, c: int, value: float | None) -> Measure:
    axis, values, starts = ordered
    if value is None:
        return column_measures(axis.columns[c], values[:, c], starts)[0]
    return share_measure(axis.columns[c], values[:, c], value, starts)


def _pairs(
    ordered: Ordered, sources: np.ndarray, scores: np.ndarray, split: int, alpha: float
) -> list[Described]:
    """Describe the pairs whose correlation changed, by the variance that the rows give their products."""
    correlations, variance, sources = list[np.ndarray](), np.zeros(()), sources[:_MOST_PAIRED]
    for side in np.split(scores[:, :_MOST_PAIRED].astype(np.float64), [split]):
        side = (side - side.mean(axis=0)) / np.where(side.std(axis=0) > 1e-6, side.std(axis=0), np.nan)
        correlations.append(side.T @ side / len(side))
        spreads = np.square(side).T @ np.square(side) / len(side) - correlations[-1] ** 2
        variance = variance + np.maximum(spreads, 0.5) / len(side)
    is_pair = sources[:, None] < sources
    squares = np.nan_to_num(np.square(correlations[1] - correlations[0]) / variance) * is_pair
    limit = np.log(max(int(np.count_nonzero(squares)), 1) / alpha) + _EXTRA_SURPRISE
    described: dict[tuple[int, int], Described] = {}
    for i, j in zip(
        *np.unravel_index(np.argsort(-squares, axis=None)[:_MOST_PAIRS], squares.shape), strict=True
    ):
        if _surprises(squares[i, j, None], np.ones(1)) > limit:
            a, b = sources[i], sources[j]
            name, other = (ordered.axis.columns[c].name for c in (a, b))
            before, after = (matrix[i, j] for matrix in correlations)
            words = f"correlation with {quoted(other)} {before:z.2f} -> {after:z.2f}"
            measure = partial(_products, ordered, a, b)
            described.setdefault((a, b), Described(ColumnChange(name, "correlation", words), (a, b), measure))
    return list(described.values())


def _products(ordered: Ordered, a: int, b: int) -> Measure:
    """Return the products of two columns' standardised ranks, whose mean is their correlation."""
    ranks = centred_ranks(ordered.values[:, [a, b]])
    products = np.prod(ranks / np.nanstd(ranks, axis=0), axis=1)
    name, other = (ordered.axis.columns[c].name for c in (a, b))
    return Measure(step_means(products, ordered.starts), name, "correlation", other=other)


def _text(measure: Measure, column: Column | None, value: float, digits: int) -> str:
    if measure.aspect in SHARES:
        return percent(min(max(round(value, 6), 0), 1), digits - 3)
    if measure.aspect in ("correlation", "axis"):
        return f"{value:z.2f}"
    if column and column.kind == "date":  # The summaries of dates count from the start of their period.
        return show(column, value) if abs(value) > 1e8 else f"{value / DAY:,.{digits - 2}f} days"
    if column and column.kind == "number" and measure.aspect == "mean":
        return show(column, value, digits)
    return show(_ANY_NUMBER, value, digits)


def _without_round_off(values: Sequence[float]) -> list[float]:
    """Put zero for what is only the round-off of the largest value."""
    return [float(value) if abs(value) > _ROUND_OFF * max(map(abs, values)) else 0.0 for value in values]


def _sides(trace: Trace, start: int, place: int, stop: int) -> list[slice]:
    first, split, last = trace.places.searchsorted([start, place, stop]).tolist()
    return [slice(first, split), slice(split, last)]


def _of_noise(finding: TraceChange, axis: Axis) -> Described:
    """Describe a spread or a correlation by the moves from one step to the next, which no trend affects."""
    sources, moves = finding.trace.sources, []
    for source in sources:
        values = np.full(len(axis.times), np.nan)
        values[source.places] = source.restored(source.values)
        moves.append(np.diff(values, prepend=np.nan))
    sides = [
        np.array(moves)[:, a:b] for a, b in ((finding.start, finding.place), (finding.place, finding.stop))
    ]
    sides = [side[:, ~np.isnan(side).any(axis=0)] for side in sides]
    sides = [side - side.sum(axis=1, keepdims=True) / max(side.shape[1], 1) for side in sides]
    covariances = [side @ side.T / max(side.shape[1], 1) for side in sides]
    measure = finding.trace.measure
    if len(sources) == 1:
        before, after = _without_round_off([np.sqrt(covariance[0, 0] / 2) for covariance in covariances])
        words = f"spread (sd about its course) {change(before, after, partial(show, _ANY_NUMBER))}"
        return Described(
            ColumnChange(measure.column, "spread", words), id(sources[0]), lambda: sources[0].measure
        )
    before, after = (c[0, 1] / (np.sqrt(c[0, 0]) * np.sqrt(c[1, 1]) or 1) for c in covariances)
    words = f"correlation with {quoted(measure.other)} {before:z.2f} -> {after:z.2f}"
    products = np.prod(moves / np.nanstd(moves, axis=1, keepdims=True), axis=0)
    return Described(
        ColumnChange(measure.column, "correlation", words),
        id(finding.trace),
        lambda: measure._replace(values=products),
    )


def in_series(finding: TraceChange, axis: Axis) -> Described:
    """Describe a step by the levels on its two sides, and a bend by the slopes."""
    trace, measure = finding.trace, finding.trace.measure
    if trace.sources:
        return _of_noise(finding, axis)
    column = next((column for column in axis.columns if column.name == measure.column), None)
    sides, levels, slopes = _sides(trace, finding.start, finding.place, finding.end), [], []
    if finding.degree > 1:
        reach = max(round(_NEAR * (sides[1].stop - sides[0].start)), 4)
        sides = [
            slice(max(sides[0].start, sides[0].stop - reach), sides[0].stop),
            slice(sides[1].start, min(sides[1].stop, sides[1].start + reach)),
        ]
    spacing = (axis.times[-1] - axis.times[0]) / (len(axis.times) - 1)
    for side in sides:
        times, values = (
            (axis.times[trace.places[side]] - axis.times[finding.place]) / spacing,
            trace.values[side],
        )
        centred = times - times.mean()
        slopes.append(
            centred @ values / (centred @ centred or 1) if finding.degree and trace.may_bend else 0.0
        )
        levels.append(float(trace.restored(values.mean() - slopes[-1] * times.mean())))
    levels = _without_round_off(levels)
    if measure.aspect in ("rows", "sd"):  # A fitted line may end below zero, which these cannot.
        levels = [max(level, 0.0) for level in levels]

    what, phrases = subject(measure, column), []
    if finding.steps and not (finding.bends and abs(levels[1] - levels[0]) < 1e-6 * trace.scale):
        level = "level" if what == "mean" and (finding.degree or trace.logarithmic) else what
        phrases.append(f"{level} {change(levels[0], levels[1], partial(_text, measure, column))}")
    if finding.bends:
        rates = trace.scale * np.array(slopes)
        rates[np.abs(rates) < 1e-6 * np.abs(rates).max()] = 0
        if trace.logarithmic or measure.aspect in SHARES:
            rates = 100 * (np.expm1(rates) if trace.logarithmic else rates)
        unit = "%" if trace.logarithmic else " points" if measure.aspect in SHARES else ""
        shown = change(
            rates[0],
            rates[1],
            lambda rate, digits: f"{'+' if rate > 0 else ''}{show(_ANY_NUMBER, rate, digits)}{unit}",
            2,
        )
        phrases.append(f"slope{'' if what == 'mean' else f' of the {what}'} {shown} per {axis.noun}")
    kind = (
        "slope"
        if finding.bends
        else {"sd": "spread", "correlation": "correlation"}.get(measure.aspect, "level")
    )
    return Described(ColumnChange(measure.column, kind, "; ".join(phrases)), id(trace), lambda: measure)
