"""The ordered rows as quantities through time: those of a series, and those that a chart draws."""

import itertools

import numpy as np

from ..._inference.changepoints.series import (
    LARGEST,
    SHARES,
    Calendar,
    Measure,
    Series,
    noise_traces,
    traces_of,
)
from ..._report.blocks import Course
from ..._report.text import quoted
from ..._table.items.known import ItemColumn
from ..._table.show import show
from ..._table.table import Column
from .order import Ordered

_MOST_LEVELS, _MOST_PAIRED = 12, 12
_FEWEST_WITHIN = 4  # rows of one time, which then have a spread and correlations of their own
_MOST_DRAWN, _BINS, _NOISY_BINS = 800, 200, 40
_BAND = 0.1, 0.5, 0.9


def step_means(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the mean of the values that are present from each of the `starts` to the next, or NaN."""
    if len(starts) > len(values):
        return values
    present = ~np.isnan(values)
    totals, counts = (np.add.reduceat(a, starts[:-1]) for a in (np.where(present, values, 0), present * 1.0))
    return np.divide(totals, counts, out=np.full(len(counts), np.nan), where=counts > 0)


def share_measure(column: Column, cells: np.ndarray, value: float, starts: np.ndarray) -> Measure:
    """Return the share of the rows that have one value, or for NaN that of the blanks."""
    if np.isnan(value):
        return Measure(
            step_means(1.0 * np.isnan(cells), starts), column.name, "missing", counts=np.diff(starts)
        )
    marks = step_means(np.where(np.isnan(cells), np.nan, cells == value), starts)
    return Measure(marks, column.name, "share", show(column, value), counts=np.diff(starts))


def column_measures(column: Column, cells: np.ndarray, starts: np.ndarray) -> list[Measure]:
    present = ~np.isnan(cells)
    measures = [] if present.all() else [share_measure(column, cells, np.nan, starts)]
    if isinstance(column, ItemColumn):
        axes = np.where(present, column.items.traces(cells).T.astype(np.float64), np.nan)
        means = [Measure(step_means(np.floor(cells), starts), column.name)] if column.kind == "text" else []
        return [*means, *(Measure(step_means(axis, starts), column.name, "axis") for axis in axes), *measures]
    if column.kind in ("category", "boolean") or np.isin(cells[present], (0, 1)).all():
        levels, counts = np.unique(cells[present], return_counts=True)
        common = levels[1:] if len(levels) == 2 else levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
        return [*(share_measure(column, cells, level, starts) for level in common), *measures]
    return [Measure(step_means(cells.clip(-LARGEST, LARGEST), starts), column.name), *measures]


def row_series(ordered: Ordered) -> Series:
    axis, values, starts = ordered
    measures, scatters, sizes = list[Measure](), dict[str, np.ndarray](), np.diff(starts)
    for column, cells in zip(axis.columns, values.T, strict=True):
        measures += (of_column := column_measures(column, cells, starts))
        if (
            np.median(sizes) >= _FEWEST_WITHIN
            and column.kind == "number"
            and of_column
            and of_column[0].aspect == "mean"
        ):
            scatter = cells.clip(-LARGEST, LARGEST) - of_column[0].values.repeat(sizes)
            variances = step_means(scatter**2, starts) * sizes / np.where(sizes > 1, sizes - 1, np.nan)
            measures.append(Measure(np.sqrt(variances), column.name, "sd"))
            if len(scatters) < _MOST_PAIRED:
                sds = np.sqrt(np.where(variances > 0, variances * (sizes - 1) / sizes, np.nan))
                scatters[column.name] = scatter / sds.repeat(sizes)
    for (name, a), (other, b) in itertools.combinations(scatters.items(), 2):
        measures.append(Measure(step_means(a * b, starts), name, "correlation", other=other))
    traces = traces_of(measures, Calendar(years=axis.years))
    return Series(traces if scatters else [*traces, *noise_traces(traces)], axis.times)


def subject(measure: Measure, column: Column | None) -> str:
    """Say what is measured, in words that can follow the name of its column."""
    match measure.aspect:
        case "rows":
            return "number of rows"
        case "share":
            return (
                "share true" if column and column.kind == "boolean" else f"share of {quoted(measure.level)}"
            )
        case "word":
            return f"share of texts with {quoted(measure.level)}"
        case "missing" | "unreadable":
            return f"share {measure.aspect}"
        case "correlation":
            return f"correlation with {quoted(measure.other)}"
        case "axis":
            return "mean along one direction of its contents"
    return f"{measure.aspect} length" if column and column.kind == "text" else measure.aspect


def course(measure: Measure, column: Column | None, is_single: bool) -> Course:
    """Draw a measure. `is_single` says that each step is one row, whose marks and products need averaging."""
    values, is_share = (
        np.where(np.abs(measure.values) < LARGEST, measure.values, np.nan),
        measure.aspect in SHARES,
    )
    n, label, band = len(values), subject(measure, column), None
    is_noisy = is_single and (is_share or measure.aspect == "correlation")
    edges = np.arange(n + 1)
    if is_noisy or n > _MOST_DRAWN:
        edges = (
            np.linspace(0, n, min(_NOISY_BINS if is_noisy else _BINS, n // 3) + 1).round().astype(np.int64)
        )
    if is_single and label == "mean":
        label = ""
    if len(edges) > n or is_noisy or is_share:
        values = step_means(values, edges)
    else:
        parts = (part[~np.isnan(part)] for part in np.split(values, edges[1:-1]))
        ordered = [np.sort(part) if len(part) else np.array([np.nan]) for part in parts]
        low, values, high = np.transpose(
            [part[(len(part) * np.array(_BAND)).astype(int)] for part in ordered]
        )
        label, band = f"{label}, median and middle 80%".removeprefix(", "), np.array([low, high])
    return Course(measure.column, label, (edges[:-1] + edges[1:]) / 2 / n, values, band, is_share)
