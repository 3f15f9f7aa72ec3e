"""The breaks in a model's inputs and outputs, without those that only follow from another mix of rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._checks.find import Inspection, find_breaks
from ..._checks.results import Break
from ..._notes import Note
from ..._pipeline.run import Run
from ..._report.text import listed
from ..._table.dataset import Dataset
from ..._table.roles import Roles
from ..._table.table import ITEM_KINDS, Column, Field, Part, Table
from .estimator import FEWEST_ROWS
from .fits import reweight
from .rows import Rows

# The kinds that other shares of known values can bring about, as when children leave and so does "at school".
_OF_SHARES = ("stuck", "category", "missing", "range")
_FEW_RUNS = 4


def without_seasons(
    breaks: Sequence[Break], reference: Rows, current: Rows, columns: Sequence[Column]
) -> tuple[Break, ...]:
    """Drop the breaks of inputs of a series, such as the month, that stay as long in the reference too."""

    def longest_run(rows: Rows, c: int) -> float:
        values = rows.inputs[:, c]
        return float(np.bincount(np.r_[0, np.cumsum(values[1:] != values[:-1])], rows.weight).max())

    stuck = {found.column for found in breaks if found.kind == "stuck"}
    seasons = {
        column.name
        for c, column in enumerate(columns)
        if column.name in stuck
        and np.isin(current.inputs[:, c], reference.inputs[:, c]).all()
        and current.weight.sum() / _FEW_RUNS <= longest_run(current, c) <= 2 * longest_run(reference, c)
    }
    return tuple(found for found in breaks if found.column not in seasons or found.kind not in _OF_SHARES)


def beyond_the_mix(
    breaks: Sequence[Break], reference: Rows, current: Rows, columns: Sequence[Column], run: Run
) -> tuple[tuple[Break, ...], list[Note]]:
    """Drop each break that is gone once the reference is matched to the current rows on the sound inputs.

    `columns` holds that of each feature. The outputs are never matched on, since they follow a broken input.
    """
    broken, n_inputs = {found.column for found in breaks}, reference.inputs.shape[1]
    of_shares = {found.column for found in breaks if found.kind in _OF_SHARES}
    sound = [c for c in range(n_inputs) if columns[c].name not in broken]
    suspects = [c for c, col in enumerate(columns) if col.name in of_shares and col.kind not in ITEM_KINDS]
    if not (sound and suspects) or len(current) < FEWEST_ROWS:
        return tuple(breaks), []
    is_category = np.array([columns[c].kind == "category" for c in sound])
    features = np.r_[reference.inputs[:, sound], current.inputs[:, sound]]
    carried = reweight(reference, current, features, is_category, run.rounding, run.machine.threads).carried
    if not carried.any():
        return tuple(breaks), []

    def broken_against(before: Rows) -> set[tuple[str, str, str]]:
        samples = [rows.features[rows.representatives][:, suspects] for rows in (before, current)]
        checked = tuple(columns[c] for c in suspects)
        fields = tuple(
            Field(column, "compared", None, tuple(Part(values[:, c].copy()) for values in samples))
            for c, column in enumerate(checked)
        )
        table = Table(checked, np.concatenate(samples), (len(before), len(current)), fields=fields)
        dataset = Dataset.of(table, Roles(), run.rounding)
        breaks = find_breaks(dataset, Inspection(), run.resampling.alpha, run.machine).by_sample[1]
        return {(b.column, b.kind, b.sample) for b in breaks}

    # A break that these rows are too few to show at all must stay.
    lasting = {column for column, *_ in broken_against(replace(reference, weight=carried))}
    explained = {key for key in broken_against(reference) if key[0] not in lasting}
    kept = tuple(found for found in breaks if (found.column, found.kind, found.sample) not in explained)
    names = list(dict.fromkeys(found.column for found in breaks if found not in kept))
    note = Note(f"Shifts in other inputs account for what looks like a break in {listed(names)}.")
    return kept, [note] if names else []
