"""The summaries of periods as a series, and the note on a reference that holds a change."""

from collections.abc import Collection, Sequence

import numpy as np

from ..._engine.jit import job_is_small, new_job
from ..._inference.changepoints.search import find_points
from ..._inference.changepoints.series import (
    SHARES,
    YEAR,
    Calendar,
    Measure,
    Series,
    Trace,
    noise_traces,
    traces_of,
)
from ..._notes import Note
from ..._report.text import listed, quoted
from .calendar import Every
from .reference import ReferencePeriods
from .summaries import Key

# Extremes and medians are left out. They repeat the mean with more noise, and follow the number of rows.
_OF_VALUES = "mean", "sd", "correlation", "axis"
_NOTED, _MOST_NOTED = ("mean", "share", "missing"), 100  # the summaries of a reference that are searched
_ALPHA = 0.1  # A note stops nothing, and the test of a series is cautious.
_LEAST_STEP = 8.0  # in squared standard errors, below which a summary is not worth the search
_MOST_INTERPRETED = 500  # values of the traces. A search of more is slower than loading compiled code.


def period_series(
    keys: Sequence[Key], summaries: np.ndarray, periods: np.ndarray, every: Every, left_out: Collection[str]
) -> Series:
    """Return a series with a step for every period from the first to the last, given those [period, key]."""
    steps = np.arange(periods[0], periods[-1] + 1)

    def values_of(key: Key) -> np.ndarray:
        values = np.full(len(steps), np.nan)
        values[periods - periods[0]] = summaries[:, keys.index(key)]
        return values

    rows = np.where(values_of(Key("empty")) == 1, 0, values_of(Key("rows")))
    measures = [Measure(rows, "", "rows", counts=np.ones(len(steps)))]
    for key in keys:
        if key.aspect in (*_OF_VALUES, *SHARES) and key.column not in left_out and key.other not in left_out:
            counts = rows if key.aspect in SHARES else None
            measures.append(Measure(values_of(key), key.column, key.aspect, key.level, key.other, counts))
    cycles = [cycle for cycle in ("hour", "weekday", "month") if cycle in every.cycles()]
    # In shorter periods a month is a stretch of a smooth season, whose phases would leave steps behind.
    cycles = [cycle for cycle in cycles if cycle != "month" or every.unit == "month"]
    phases = [every.phase(cycle, steps).argmax(axis=1) for cycle in cycles]
    if len(phases) == 2:  # A weekend has hours of its own.
        phases.insert(0, 24 * phases[1] + phases[0])
    traces = traces_of(
        measures, Calendar(phases, None if every.unit == "number" else every.start(steps) / YEAR)
    )
    if np.nanmedian(values_of(Key("rows"))) < 2:  # Single rows have no spread within their periods.
        traces += noise_traces(traces)
    return Series(traces, steps.astype(np.float64))


def change_notes(reference: ReferencePeriods) -> list[Note]:
    """Return a note if a level steps within the reference. A bend is left out, as growth and seasons bend."""
    every, periods, keys = reference.every, reference.periods, reference.summariser.keys
    moved = reference.dated.moves(
        every, periods, reference.summaries, np.zeros(reference.summaries.shape, bool)
    )
    dated = {
        key.column for key, moves in zip(keys, moved.T, strict=True) if key.aspect in _NOTED and moves.any()
    }
    places = [s for s, key in enumerate(keys) if key.aspect in ("rows", "empty", *_NOTED)][:_MOST_NOTED]
    series = period_series([keys[s] for s in places], reference.summaries[:, places], periods, every, dated)
    # The shares of alpha stay those of all the traces, since these few are picked for looking changed.
    series.traces = [trace for trace in series.traces if not trace.sources and _may_step(trace)]
    with new_job(job_is_small() and sum(len(trace.values) for trace in series.traces) <= _MOST_INTERPRETED):
        found = [(point, series.changed(point, _ALPHA)) for point in find_points(series, _ALPHA)[1]]
    steps = []
    for point, findings in found:
        names = [finding.trace.measure.column for finding in findings if finding.steps]
        if names := list(dict.fromkeys(quoted(name) if name else "the number of rows" for name in names)):
            steps.append(f"{every.name(periods[0] + point.span.place)} ({listed(names, 3, quote=False)})")
    if not steps:
        return []
    held = "a change" if len(steps) == 1 else "changes"
    text = (
        f"The reference holds {held}, at {listed(steps, 5, quote=False)}. If only the later {every.noun}s "
        "are normal, start the reference there. For the details, run changes on it."
    )
    return [Note(text)]


def _may_step(trace: Trace) -> bool:
    """Whether the best step beside a line is large, once the memory of what it leaves is allowed for."""
    n = len(trace.values)
    line = np.linspace(-1, 1, n) / np.linalg.norm(np.linspace(-1, 1, n))
    left = trace.values - trace.values.mean() - line * (line @ trace.values)
    before = np.arange(1, n - 1)
    products, slopes = np.cumsum(left)[:-2], np.cumsum(line)[:-2]
    norms = before * (1 - before / n) - slopes**2
    best = int(np.argmax(products**2 / norms))
    step = (np.arange(n) < before[best]) - before[best] / n - slopes[best] * line
    left = left - step * products[best] / norms[best]
    noise = max(left @ left / n, trace.noise, trace.mark_noise)
    rho = max(left[1:] @ left[:-1] / n / noise, 0)
    return bool(products[best] ** 2 / norms[best] / noise * (1 - rho) / (1 + rho) > _LEAST_STEP)
