"""From the reference and the current table to the estimator's rows, with what is broken in them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._checks.find import Inspection, find_breaks
from ..._checks.results import Break
from ..._errors import InputError
from ..._inference.flips import effective_rows
from ..._notes import Note
from ..._pipeline.dependence import infer_dependence
from ..._pipeline.run import Run
from ..._report.text import count, listed
from ..._sources.source import Source, opened, should_stream
from ..._table.coding import LEAST_TIMESTAMP
from ..._table.counts import repeated_frames
from ..._table.dataset import Dataset
from ..._table.identifiers import tells_time
from ..._table.items.known import TRACED_AXES, item_columns, knowing
from ..._table.roles import Roles
from ..._table.table import Column, ColumnType
from .breaks import beyond_the_mix, without_seasons
from .estimator import FEWEST_ROWS
from .outputs import ModelColumns, ModelRoles, Outputs, read_model_columns
from .rows import Rows

_LABELS = "reference", "current"
_MOST_VALUES, _ROWS = 2**23, (5000, 100_000)  # of each table; its rows at least and at most
_BLOCKS = 40, 4  # that a series is cut into at least: the reference, and the current rows
_FEWEST_TIMES = 20  # values, for a column that rises with the rows to be taken as a clock
_PERIOD = "it only marks the period"


class Tables(NamedTuple):
    """Both tables as the estimator takes them.

    Attributes:
        columns: That of each input. A text, a vector or an image gives several inputs.
        sizes: Each table's rows, of which `reference` and `current` may hold only some.
        n_outcomes: The current rows that have both an outcome and the model's output.
    """

    model: ModelColumns
    reference: Rows
    current: Rows
    columns: tuple[Column, ...]
    sizes: tuple[int, ...]
    n_outcomes: int
    breaks: tuple[Break, ...]
    types: tuple[ColumnType, ...]
    notes: list[Note]

    @property
    def feature_columns(self) -> tuple[Column, ...]:
        return (*self.columns, *_output_columns(self.model))

    @property
    def is_category(self) -> np.ndarray:
        return np.array([column.kind == "category" for column in self.columns], bool)


def open_tables(inputs: Sequence[Any], roles: Roles, model_roles: ModelRoles, run: Run) -> Tables:
    """Read both tables, check every row for breaks, and keep a bounded sample of the usable rows."""
    inputs = list(map(opened, inputs))
    stream, workers = should_stream(*inputs), run.machine.workers
    sources = [Source.of(data, label, workers, stream) for data, label in zip(inputs, _LABELS, strict=True)]
    repeated = sources
    if roles.counts is not None:  # The dataset repeats its rows by itself.
        frames = repeated_frames(roles.counts, [source.frame() for source in sources])
        repeated = list(map(Source.of, frames, _LABELS))
    model = read_model_columns(repeated, model_roles)
    outputs = (*model.score, *filter(None, [model.prediction]))
    # Outcomes may be late, so their blanks are no break.
    with_outputs = replace(roles, ignore=(*roles.ignore, model.target), include=(*roles.include, *outputs))
    dataset = Dataset.open(sources, with_outputs, workers, run.choosing, every_row=True)

    clocks = _clocks(dataset, with_outputs.include)
    kept = [c for c, column in enumerate(dataset.columns) if column.name not in (*outputs, *clocks)]
    items = [c for c in item_columns(dataset.columns) if c in kept]
    columns = tuple(dataset.columns[c] for c in [*kept, *np.repeat(items, TRACED_AXES).astype(int)])
    most = int(np.clip(_MOST_VALUES // (len(columns) + 4 * len(model.problem.classes) + 1), *_ROWS))
    usable = [~np.isnan(table.prediction) for table in model.tables]
    usable[0] &= ~np.isnan(model.tables[0].target)
    if dataset.weights:
        usable = [rows & (weight > 0) for rows, weight in zip(usable, dataset.weights, strict=True)]
    _require_rows(usable, model, sources)
    chosen = [
        _choose(table, rows, bool(model.problem.classes), most, run.choosing)
        for table, rows in zip(model.tables, usable, strict=True)
    ]
    if dataset.weights:
        chosen = [
            (rows, factor * w[rows] / w[rows].mean())
            for (rows, factor), w in zip(chosen, dataset.weights, strict=True)
        ]
    values = _input_values(dataset, [rows for rows, _ in chosen], kept, items)
    clusters, is_series, notes = _clusters(dataset, model.tables[0])
    reference, current = (
        Rows(of_rows, table.score[rows], table.prediction[rows], table.target[rows], weight, cluster[rows])
        for table, (rows, weight), of_rows, cluster in zip(
            model.tables, chosen, values, clusters, strict=True
        )
    )

    breaks, break_notes = _breaks(dataset, model, clocks, run)
    if is_series:
        breaks = without_seasons(breaks, reference, current, columns)
    features = (*columns, *_output_columns(model))
    breaks, mix_notes = beyond_the_mix(breaks, reference, current, features, run)
    if dataset.counted:
        places = (np.unique(dataset.counted["xy".index(b.sample)][np.array(b.rows, int)]) for b in breaks)
        breaks = tuple(replace(b, rows=tuple(rows.tolist())) for b, rows in zip(breaks, places, strict=True))
    notes += [
        *dataset.subsample.notes,
        *break_notes,
        *mix_notes,
        *_notes_on_rows(usable, [reference, current], bool(dataset.weights)),
    ]
    if clocks:
        notes.append(
            Note(f"Left out {listed(clocks)}: {_PERIOD}. To use it, give include= (--include).", "left_out")
        )
    reasons = dict.fromkeys(clocks, _PERIOD) | dict.fromkeys(outputs, "it is the model's output")
    reasons[model.target] = "it is the outcome"
    types = tuple(replace(t, left_out=reasons.get(t.name, t.left_out)) for t in dataset.subsample.types)
    n_outcomes = int(np.count_nonzero(usable[1] & ~np.isnan(model.tables[1].target)))
    return Tables(model, reference, current, columns, dataset.sizes, n_outcomes, breaks, types, notes)


def _output_columns(model: ModelColumns) -> list[Column]:
    """Return the column of each of the rows' `outputs`."""
    classes = model.problem.classes
    if not model.score:
        return [Column(str(model.prediction), "category" if classes else "number", classes)]
    return [Column(name, "number") for name in (model.score[-1:] if len(classes) == 2 else model.score)]


def _require_rows(usable: list[np.ndarray], model: ModelColumns, sources: Sequence[Source]) -> None:
    if usable[0].sum() < FEWEST_ROWS:
        raise InputError(
            f"{sources[0].title} has {count(int(usable[0].sum()), 'row')} with both an outcome and the "
            f"model's output. Give a reference with at least {FEWEST_ROWS}, and better thousands."
        )
    if not usable[1].any():
        names = listed([*model.score, *filter(None, [model.prediction])])
        raise InputError(f"No row of {sources[1].title} has the model's output in {names}. Score them first.")


def _clocks(dataset: Dataset, spared: Sequence[str]) -> list[str]:
    """Name the columns, such as a year, that would make every current row unlike the reference."""
    table = dataset.subsample
    return [
        column.name
        for column, values in zip(table.columns, table.values.T, strict=True)
        if column.name not in spared and _is_clock(column, *table.split(values))
    ]


def _is_clock(column: Column, before: np.ndarray, after: np.ndarray) -> bool:
    """Whether the current values go on from where the reference's end, as a time's do.

    A measurement that has jumped or stuck must stay. So a clock rises with the rows, or is named like one.
    """
    values = np.r_[before, after]
    if column.kind not in ("number", "category") or not np.isfinite(values).all():
        return False
    if column.kind == "category":
        return tells_time(column) and not np.isin(after, before).any()
    if after.min() < before.max() or after.max() == before.max():
        return False
    steps = np.diff(values)
    if steps.min() >= 0 and np.count_nonzero(steps) >= _FEWEST_TIMES:
        return True
    is_duration = "time" in column.name.lower() and before.min() + column.origin < LEAST_TIMESTAMP
    ticks = np.diff(np.unique(before))
    # A fill value, such as 999, lies further from the last tick than the next period does.
    is_filled = len(ticks) and not np.ptp(after) and after[0] - before.max() > len(ticks) * np.median(ticks)
    return tells_time(column) and not (is_duration or is_filled)


def _choose(
    outputs: Outputs, usable: np.ndarray, by_class: bool, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `most` sorted rows and their weights. Rare classes and early outcomes keep all rows."""
    rows = np.flatnonzero(usable)
    if len(rows) <= most:
        return rows, np.ones(len(rows))
    target = outputs.target[rows]
    stratum = np.where(np.isnan(target), 0, 1 + (target if by_class else 0)).astype(np.int64)
    sizes, weight = np.bincount(stratum), np.zeros(len(usable))
    for done, s in enumerate(np.argsort(sizes, kind="stable")):
        size = min(sizes[s], most // (len(sizes) - done))
        weight[rng.choice(rows[stratum == s], size, replace=False)] = sizes[s] / max(size, 1)
        most -= size
    return np.flatnonzero(weight), weight[weight > 0]


def _input_values(
    dataset: Dataset, chosen: list[np.ndarray], kept: list[int], items: list[int]
) -> list[np.ndarray]:
    """Return the inputs of each table's chosen rows. An item gives its size and its leading axes."""
    values = [np.empty((len(rows), len(kept) + len(items) * TRACED_AXES)) for rows in chosen]
    for piece in dataset.pieces():
        for portion, table in piece.tables():
            rows = chosen[portion.sample]
            start, stop = rows.searchsorted([portion.start, portion.start + len(table.values)])
            if start == stop:
                continue
            picked = table.values[rows[start:stop] - portion.start]
            columns = knowing(dataset.columns, table.fields) if dataset.partitions else dataset.columns
            traces = [item_columns(columns)[c].items.traces(picked[:, c]) for c in items]
            picked[:, items] = np.floor(picked[:, items])
            values[portion.sample][start:stop] = np.hstack([picked[:, kept], *traces])
    return values


class _Clustering(NamedTuple):
    clusters: Sequence[np.ndarray]
    is_series: bool
    notes: list[Note]


def _clusters(dataset: Dataset, reference: Outputs) -> _Clustering:
    """Return each row's cluster: its group, its subject, its block of a series, or else the row itself."""
    if dataset.groups:
        return _Clustering(dataset.groups, False, [])
    inferred = infer_dependence(dataset, np.empty(0, int))
    steps = np.diff(reference.target[~np.isnan(reference.target)])
    # Neighbours are alike in a table that is sorted by its outcome, though they are independent.
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    if inferred is None or (is_sorted and not inferred.dataset.groups):
        return _Clustering([np.arange(size) for size in dataset.sizes], False, [])
    note = Note(f"{inferred.reason}, and the intervals allow for that.")
    length = max(min(size // blocks for size, blocks in zip(dataset.sizes, _BLOCKS, strict=True)), 1)
    subjects, blocks = inferred.dataset.groups, [np.arange(size) // length for size in dataset.sizes]
    return _Clustering(subjects or blocks, not subjects, [note])


def _breaks(
    dataset: Dataset, model: ModelColumns, clocks: Sequence[str], run: Run
) -> tuple[tuple[Break, ...], tuple[Note, ...]]:
    # Rows are checked singly even within groups, so that a fault in one group's rows still stops the gate.
    found = find_breaks(dataset, Inspection(), run.resampling.alpha, run.machine)
    # Other shares of the predicted classes are the shift's effect, and no fault.
    classes = model.prediction if model.problem.classes else None
    breaks = (b for b in found.by_sample[1] if b.column != classes or b.kind == "missing")
    # A column that the reference lacks, such as the day on which an outcome came, is none of the inputs.
    return tuple(b for b in breaks if b.column not in clocks and b.kind != "new"), found.notes


def _notes_on_rows(usable: list[np.ndarray], tables: list[Rows], weighted: bool) -> list[Note]:
    notes = []
    if weighted:
        worth = " and ".join(f"{effective_rows(table.weight):,.0f}" for table in tables)
        notes.append(
            Note(f"Every figure but a break's is weighted. The tables are worth {worth} unweighted rows.")
        )
    lacks = "an outcome or the model's output", "the model's output"
    for label, rows, table, lacked in zip(
        ("the reference", "the current table"), usable, tables, lacks, strict=True
    ):
        if not rows.all():
            lacked += ", or with a weight of 0" if weighted else ""
            notes.append(Note(f"Left out {count(int((~rows).sum()), 'row')} of {label} without {lacked}."))
        if len(table) < rows.sum():
            notes.append(
                Note(f"The figures for {label} come from {len(table):,} rows. Breaks were sought in all.")
            )
    return notes
