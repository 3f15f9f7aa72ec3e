"""`changes`: put a table in order, search it as independent rows or as a series, and describe each point."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from ..._arguments import Resampling, Seed
from ..._engine.blas import one_blas_thread
from ..._engine.hardware import hardware
from ..._engine.jit import new_job
from ..._engine.workers import Threads
from ..._errors import InputError
from ..._inference.changepoints.cleaning import has_short_cycle
from ..._inference.changepoints.search import MOST_POINTS, Point, StretchTest, find_points
from ..._inference.changepoints.series import Measure, Series
from ..._notes import Note, warn_of_doubts
from ..._pipeline.run import Run
from ..._report.blocks import Course, Courses, Mark
from ..._sources.source import Source
from ..._table.roles import Roles, is_column_name
from ..monitor.settings import Settings
from .dependence import cut_up_series
from .describe import Described, among_rows, in_series
from .measures import column_measures, course, row_series
from .order import Axis, Ordered, by_period, by_row
from .results import ChangePoint, ChangesResult
from .rows import IndependentRows

_MOST_CHARTS, _CHARTS_WITHOUT_CHANGE = 12, 3
_PROBED_COLUMNS, _PROBED_STEPS = 32, 8192  # for cycles
_TICKS = 5
_LEAST_SERIES_PVALUE = 1e-6  # A tail that was fitted to simulations cannot be trusted further.


class _Search(NamedTuple):
    """What a search found. `measures` holds the table's first few, which are drawn if nothing changed."""

    model: Literal["rows", "series"]
    whole: StretchTest
    points: list[Point]
    described: list[list[Described]]
    measures: list[Measure]
    pvalue_if_independent: float | None = None
    notes: tuple[Note, ...] = ()


def changes(
    table: Any,
    *,
    time: Any = None,
    every: Any = None,
    zone: Any = None,
    ignore: Any = (),
    include: Any = (),
    independent: bool = False,
    text: Any = (),
    embed: Any = None,
    n_resamples: int = 999,
    alpha: float = 0.05,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> ChangesResult:
    """Find where a table changed, and say in what.

    A step in a level, a bend in a trend, and a new spread, correlation, mix of categories or share of blanks
    are changes. A steady trend, a cycle, an outlier and the wandering of dependent rows are not.

    Args:
        table: A data frame, an array, one series of values or the path of a file, as for `compare`.
        time: The column of dates or numbers that orders the rows. Without it, they keep their own order,
            which is reversed if their dates run from newest to oldest.
        every: With `time`, search the summaries of periods of this length, such as "day", as in `Monitor`.
        zone: The time zone in which periods are cut, as in `Monitor`.
        independent: Take the rows as independent between changes, whatever they look like.
        ignore, include, text, embed: As for `compare`.
        n_resamples: The permutations behind each p-value of independent rows.
        alpha: The chance of reporting any point if nothing changed.
        rng, n_jobs: As for `compare`.

    Returns:
        The points, each with an interval, a p-value and sentences on the columns that changed.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> price = np.random.default_rng(0).normal(20, 1, 300) + 4 * (np.arange(300) >= 120)
        >>> (point,) = dt.changes({"price": price}, rng=0).points
        >>> point.row, point.columns[0].summary
        (120, 'median 20.1 -> 23.8')

    References:
        Kovacs, Buehlmann, Li and Munk (2023), Seeded binary segmentation.
    """
    resampling = Resampling.checked(alpha, n_resamples, rng)
    if time is not None and not is_column_name(time):
        raise InputError("time must be the name of a column. Add the times to the table as a column.")
    if every is not None and time is None:
        raise InputError("every needs the column that holds each row's time. Name it with time= (--time).")
    if zone is not None and every is None:
        raise InputError('zone says where periods are cut, so it needs one. Give every="day" (--every day).')
    roles = Roles.checked(
        ignore=ignore,
        include=include,
        text=text,
        independent=independent,
        items=True,
        embed=embed,
        n_jobs=n_jobs,
    )
    if independent and every is not None:
        raise InputError("Periods are always taken as a series. Leave out either independent or every.")
    with hardware(n_jobs) as machine, one_blas_thread():
        run, source = Run.of(resampling, machine), Source.of(_with_dates(table), "the table", machine.workers)
        if every is None:
            ordered = by_row(source, None if time is None else str(time), roles, run)
            axis, search = ordered.axis, _search_rows(ordered, independent, run, Threads(n_jobs))
        else:
            settings = Settings.checked(
                time,
                every,
                given=(),
                ignore=ignore,
                include=include,
                false_alarm_every=100,  # Only a monitor reads this.
                rng=resampling.seed,
                text=text,
                embed=embed,
                zone=zone,
            )
            axis, series = by_period(source, settings)
            search = _search_series(series, axis, resampling.alpha)
    result = _result(search, axis, resampling, None if every is None else str(settings.every))
    warn_of_doubts(note for note in result.notes if isinstance(note, Note))
    return result


def _with_dates(table: Any) -> Any:
    """Make a column of a pandas index of dates, which reading would otherwise leave out."""
    index: Any = getattr(table, "index", None)
    if type(index).__name__ != "DatetimeIndex" or index.name in getattr(table, "columns", ()):
        return table
    return table.reset_index(allow_duplicates=True)


def _search_rows(ordered: Ordered, independent: bool, run: Run, threads: Threads) -> _Search:
    """Take the rows as independent, unless the points that this gives only cut up a series."""
    (axis, values, starts), alpha = ordered, run.resampling.alpha
    rows = IndependentRows(axis.columns, values, starts, run.resampling, threads)
    whole, points = find_points(rows, alpha)
    head = starts[: _PROBED_STEPS + 1]
    probed = (
        measure
        for column, cells in zip(axis.columns[:_PROBED_COLUMNS], values.T, strict=False)
        for measure in column_measures(column, cells[: head[-1]], head)[:1]
    )
    if not independent and (
        (points and cut_up_series(rows, points)) or any(has_short_cycle(m.values) for m in probed)
    ):
        search = _search_series(row_series(ordered), axis, alpha)
        text = "The rows may have a trend, a cycle or memory, so they were searched as a series."
        note = Note(text)
        if points and not search.points:
            remedy = "If you know that they are independent, give independent=True (--independent)."
            note = Note(f"{text} Among independent rows, that would be a change. {remedy}", "decisive")
        return search._replace(pvalue_if_independent=whole.pvalue, notes=(note,))
    described = [among_rows(ordered, point, alpha, run.explaining) for point in points]
    shown = zip(axis.columns[: 0 if points else _CHARTS_WITHOUT_CHANGE], values.T, strict=False)
    measures = [measure for column, cells in shown for measure in column_measures(column, cells, starts)[:1]]
    return _Search("rows", whole, points, described, measures)


@new_job(small=False)  # Every trace is searched, which would take the interpreter too long.
def _search_series(series: Series, axis: Axis, alpha: float) -> _Search:
    whole, points = find_points(series, alpha)
    described = [[in_series(finding, axis) for finding in series.changed(point, alpha)] for point in points]
    measures = [trace.measure for trace in series.traces if not trace.sources][:_CHARTS_WITHOUT_CHANGE]
    return _Search("series", whole, points, described, measures)


def _result(search: _Search, axis: Axis, resampling: Resampling, every: str | None) -> ChangesResult:
    is_exact = search.model == "rows"
    least = 1 / (1 + resampling.n_resamples) if is_exact else min(_LEAST_SERIES_PVALUE, resampling.alpha)
    points = tuple(
        ChangePoint(
            row=int(axis.rows[span.place]),
            when=axis.name(span.place),
            low=int(axis.rows[span.low]),
            high=int(axis.rows[span.high]),
            earliest=axis.name(span.low),
            latest=axis.name(span.high),
            pvalue=max(pvalue, least),
            columns=tuple(each.change for each in described),
        )
        for (span, pvalue, *_), described in zip(search.points, search.described, strict=True)
    )
    notes = [*axis.notes, *search.notes]
    if len(points) >= MOST_POINTS:
        notes.append(Note(f"The search stopped at {MOST_POINTS} points, and there may be more."))
    return ChangesResult(
        method="changes",
        **resampling.outcome(search.whole.statistics, max(search.whole.pvalue, least)),
        exact=is_exact and len(axis.times) == axis.n_rows,
        pvalue_if_independent=search.pvalue_if_independent,
        notes=tuple(notes),
        points=points,
        model=search.model,
        time=axis.time,
        every=every,
        n_rows=axis.n_rows,
        n_steps=len(axis.times),
        types=axis.types,
        _chart=_chart(search, axis, points),
    )


def _chart(search: _Search, axis: Axis, points: Sequence[ChangePoint]) -> Courses:
    """Draw each point's strongest change first, and then as many of the others as there is room for."""
    columns, n = {column.name: column for column in axis.columns}, len(axis.times)

    def drawn(measure: Measure) -> Course:
        return course(measure, columns.get(measure.column), axis.n_rows < 2 * n)

    courses: dict[Hashable, Course] = {}
    concerned: list[list[int]] = [[] for _ in points]
    ranks = sorted((rank, p) for p, each in enumerate(search.described) for rank in range(len(each)))
    for rank, p in ranks:
        _, key, measure = search.described[p][rank]
        if key not in courses and len(courses) < _MOST_CHARTS:
            courses[key] = drawn(measure())
        if key in courses:
            concerned[p].append(list(courses).index(key))
    marks = [
        Mark(
            point.when or f"row {point.row:,}",
            span.place / n,
            (span.low - 0.5) / n,
            (span.high + 0.5) / n,
            indices,
        )
        for point, (span, *_), indices in zip(points, search.points, concerned, strict=True)
    ]
    steps = np.linspace(0, n - 1, _TICKS).round().astype(int).tolist()
    ticks = [axis.name(step) or f"row {axis.rows[step]:,}" for step in steps]
    return Courses([*courses.values(), *map(drawn, () if points else search.measures)], marks, ticks)
