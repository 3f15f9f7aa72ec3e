"""`suggest_rules`: limits from how far each trusted batch lies from all the others."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from .._arguments import Resampling, Seed
from .._checks.find import Inspection, find_breaks
from .._checks.results import Break
from .._engine.hardware import hardware
from .._errors import InputError
from .._explain.columns import distances
from .._explain.distance import Distance
from .._inference import student
from .._pipeline.contrast import TwoSamples
from .._pipeline.judge import plan_test
from .._pipeline.run import Run
from .._progress import track
from .._sources.frame import Frame, as_file
from .._sources.names import select
from .._sources.pieces import joined
from .._sources.source import Source, as_frame
from .._table.dataset import Dataset
from .._table.load import build_table
from .._table.roles import Roles, is_column_name
from .._table.table import ColumnType
from .gates.columns import owner_of
from .gates.evidence import LARGEST_ERROR, share_error
from .gates.rules import ColumnRule, Rules
from .monitor.settings import Settings
from .monitor.timing import placed_rows

_FEWEST_BATCHES = 3
_MOST_TRIED = 60  # Each costs a comparison, and more would hardly narrow the limits.
# Breaks are sought at the level of `compare`. No test is run, so the fewest resamples serve.
_LEVEL, _RESAMPLES = 0.05, 19


class _Batch(NamedTuple):
    """What the gates would see of one batch, beside all the others."""

    n_rows: int
    types: Sequence[ColumnType]
    distances: Mapping[str, Distance | None]
    breaks: Sequence[Break]


def suggest_rules(
    batches: Any,
    *,
    time: Any = None,
    every: Any = None,
    zone: Any = None,
    ignore: Any = (),
    include: Any = (),
    given: Any = (),
    text: Any = (),
    groups: str | int | None = None,
    weights: str | int | None = None,
    embed: Any = None,
    alpha: float = 0.05,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> Rules:
    """Suggest rules that batches like these would meet, when compared with all of them together.

    Each batch is compared with the others. A column's limit is a prediction bound on its distance, and it
    may show the kinds of break that it showed there. The rows are held in memory.

    Args:
        batches: A list of at least three tables that you trust, in any form that `compare` takes. With `time`
            and `every`, one table.
        time, every, zone: How to cut one table into batches, as for `Monitor`.
        ignore, include, given, text, groups, weights: Names of columns, as for `compare`. They become roles.
        alpha: The share of such batches that may exceed some limit on the distance, over all the columns.
        embed, rng, n_jobs: As for `compare`.

    Returns:
        Rules for `compare`. Their `save` writes a file, with the reason for each limit as a comment.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> *days, today = np.random.default_rng(0).normal(size=(9, 200, 2))
        >>> rules = dt.suggest_rules(days)
        >>> [dt.compare(np.concatenate(days), rows, rules=rules, rng=0).passed for rows in (today, today + 1)]
        [True, False]
    """
    if not 0 < alpha < 0.5:
        raise InputError(f"alpha must lie strictly between 0 and 0.5, such as 0.05, not {alpha!r}.")
    if not all(name is None or is_column_name(name) for name in (groups, weights)):
        raise InputError("A rules file can only name columns. Add the groups or weights to the tables.")
    resampling = Resampling.checked(_LEVEL, _RESAMPLES, rng)
    named = {"ignore": ignore, "include": include, "given": given, "text": text}
    named |= {"groups": groups, "weights": weights}
    roles = Roles.checked(**named, independent=False, items=True, embed=embed, n_jobs=n_jobs)
    frames, clock = (
        (_listed(batches), None) if time is every is zone is None else _cut(batches, time, every, zone)
    )
    total = sum(frame.n_rows for frame in frames)
    large = [i for i, f in enumerate(frames) if share_error(f.n_rows, total - f.n_rows) <= LARGEST_ERROR]
    if len(large) < _FEWEST_BATCHES:
        raise InputError(
            f"Limits need at least {_FEWEST_BATCHES} batches that each have a few dozen rows, and there are "
            f"{len(large)}. Give more batches, or one table with time= and every= (--time, --every)."
        )
    tried = np.unique(np.quantile(large, np.linspace(0, 1, _MOST_TRIED), method="nearest")).tolist()
    role_of = {
        frames[0].names[j]: role
        for role in ("include", "text", "given", "ignore", "groups", "weights")
        for j in select(named[role], frames, f"to take as {role}")[0]
    }
    # Dates and row numbers are told by how they run through all the batches, which two samples would hide.
    fields = build_table([frames[i] for i in tried], roles)[0].fields
    left_out = {f.column.name: (f.role, f.left_out) for f in fields if f.left_out and f.role != "empty"}
    roles = replace(roles, left_out=left_out)
    if clock is not None and clock not in left_out and clock not in role_of:
        roles, role_of[clock] = replace(roles, ignore=(*roles.ignore, clock)), "ignore"
    with hardware(n_jobs) as machine:

        def against_the_rest(i: int) -> _Batch:
            run, samples = Run.of(resampling, machine), [joined([*frames[:i], *frames[i + 1 :]]), frames[i]]
            return _measured(Dataset.open(samples, roles, machine.workers, run.choosing), run)

        results = list(track(map(against_the_rest, tried), "Comparing batches", len(tried)))
    return _rules(results, role_of, alpha)


def _measured(dataset: Dataset, run: Run) -> _Batch:
    """Find the distances and the breaks as `compare` does, without its test."""
    dataset, _, clusters, covariates, _ = plan_test(dataset, TwoSamples(linear_above=0), run)
    inspection = Inspection(clusters=clusters, mix=covariates.mix() if covariates else None)
    breaks = find_breaks(dataset, inspection, _LEVEL, run.machine).by_sample[1]
    described, given = dataset, covariates.names if covariates else ()
    if covariates:
        if (matched := covariates.matched(dataset, run.adjusting)) is None:
            raise covariates.no_overlap()
        described = matched
    moved = distances(described, clusters, run.machine.threads)
    moved = {name: distance for name, distance in moved.items() if name not in given}
    return _Batch(dataset.sizes[1], dataset.subsample.types, moved, breaks)


def _listed(batches: Any) -> list[Frame]:
    is_one_table = isinstance(batches, str | os.PathLike | Mapping) or hasattr(batches, "columns")
    if (
        is_one_table
        or as_file(batches)
        or not isinstance(batches, Iterable)
        or getattr(batches, "ndim", 3) < 3
    ):
        raise InputError("Give a list of batches, or one table with time= and every= (--time, --every).")
    return [as_frame(batch, f"batch {i}") for i, batch in enumerate(batches)]


def _cut(table: Any, time: Any, every: Any, zone: Any) -> tuple[list[Frame], str]:
    """Return the rows of each period that has any, and the name of the time column."""
    if time is None:
        raise InputError("To cut one table into batches, name its column of times with time= (--time).")
    settings = Settings.checked(time, every, (), (), (), false_alarm_every=100, rng=0, zone=zone)
    frame = as_frame(table, "the table")
    clock, placed = placed_rows(Source.of(frame, frame.label), settings)
    order = np.argsort(placed.period, kind="stable")
    periods = np.split(order, np.flatnonzero(np.diff(placed.period[order])) + 1)
    return [frame.take(rows) for rows in periods], clock.name


def _rules(results: Sequence[_Batch], role_of: Mapping[str, str], alpha: float) -> Rules:
    types, compared = results[0].types, dict[str, list[Distance | None]]()
    kinds: dict[str, set[str]] = {column.name: set() for column in types}
    for result in results:
        for name, distance in result.distances.items():
            compared.setdefault(name, []).append(distance)
        for found in result.breaks:
            kinds.setdefault(owner_of(found.column, types), set()).add(found.kind)
    n_rows = np.median([result.n_rows for result in results])
    about = (
        f"Suggested from {len(results)} batches of about {n_rows:,.0f} rows, each compared with all the "
        "others. Compare a new batch of that size with all of them together. If it is like them, it meets "
        f"all the limits on the distance about {1 - alpha:.0%} of the time or more."
    )
    reasons: dict[tuple[str | None, str | None], str] = {(None, None): about}
    reasons[None, "allowed_breaks"] = "Any break fails, except where a column's own rule allows it."
    columns = {}
    left_out = {column.name: f"It is not compared: {column.left_out}." for column in types if column.left_out}
    for name, seen in kinds.items():
        limit = None
        if name in compared:
            limit, reasons[name, "max_distance"] = _limit(compared[name], len(results), alpha / len(compared))
        elif name in left_out and name not in role_of:
            reasons[name, "max_distance"] = left_out[name]
        if seen:
            reasons[name, "allowed_breaks"] = (
                "Trusted batches showed these. Remove any that was a real fault."
            )
        columns[name] = ColumnRule(role_of.get(name), limit, tuple(sorted(seen)) or None)
    return Rules(ColumnRule(None, None, (), "stop"), columns, _reasons=reasons)


def _limit(moves: Sequence[Distance | None], n_batches: int, tail: float) -> tuple[float | None, str]:
    """Return the distance that a further batch exceeds with the chance `tail`, if below 1, and the reason."""
    values = np.array([move.value for move in moves if move])
    errors = [move.precision.error for move in moves if move]
    if len(errors) < n_batches or np.median(errors) > LARGEST_ERROR:
        return None, "No limit: too few independent rows share a value for its distance to be measured."
    # Distances are skewed to the right, and often 0. Their roots are nearly normal.
    roots, spread = np.sqrt(values), math.sqrt(1 + 1 / n_batches)
    bound = (roots.mean() + student.critical_value(n_batches - 1, tail) * roots.std(ddof=1) * spread) ** 2
    noise = NormalDist().inv_cdf(1 - tail) * float(np.median(errors))
    limit, source = max(
        (bound, "their prediction bound"),
        (values.max(), "the largest"),
        (noise, "what sampling alone can give"),
    )
    seen = f"Trusted batches had distances of {values.min():.3f} to {values.max():.3f}."
    limit = math.ceil(1000 * limit) / 1000
    return (limit, f"{seen} This is {source}.") if limit < 1 else (None, f"{seen} No limit below 1 is safe.")
