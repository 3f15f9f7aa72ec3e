"""Signs that the rows are not what the test assumes."""

import numpy as np

from .._notes import Note
from .._report import text
from .._report.text import quoted
from .._table.counts import counts_note
from .._table.dataset import Dataset
from .._table.items.keys import norm_of, size_of
from .._table.items.known import item_columns

# A vector is wild if its norm is so many times that below which this share of all lie.
_WILD, _ORDINARY = 100, 0.9


def shared_rows(dataset: Dataset) -> list[Note]:
    """Return a note if two samples have more rows in common than their own repeats would explain."""
    count = dataset.copies.shared_beyond_chance()
    if not count:
        return []
    least = "At least " if dataset.is_subsampled else ""
    note = (
        f"{least}{count:,} of the second sample's {dataset.sizes[1]:,} rows also appear in the first. "
        "Rows copied from one to the other make the samples look more alike than they are."
    )
    return [Note(note)]


def weighting(dataset: Dataset) -> list[Note]:
    """Return a note on what the weights cover, or on a table that seems to need some."""
    if dataset.weights:
        note = (
            "The test, the distances, the sentences and the histograms are weighted. A break counts rows, "
            "and must hold under the weights too. No AUC, pairs or segments are given for weighted rows."
        )
        # A table whose column of weights has another name is taken as unweighted, which must not go unsaid.
        for sample, weight in enumerate(() if dataset.of_groups else dataset.weights):
            if not np.ptp(weight):
                note += f" Every row of {dataset.place(sample)} has the same weight."
        return [Note(note)]
    if dataset.counted:
        rows = sum(len(sample.counts) for sample in dataset.counted)
        return [Note(f"Each of the {rows:,} rows was taken as many times as its count says.")]
    if dataset.roles.weights is None:
        return counts_note(dataset.subsample)
    equal = "The weights are equal within each sample, so they change nothing."
    return [Note(equal)]


def wild_vectors(dataset: Dataset) -> list[Note]:
    """Return a note on a few vectors of enormous norm, which the test counts as no more than far out."""
    (table, numbers), notes = dataset.rows_in_memory(), []
    for c, column in item_columns(table.columns).items():
        if column.kind != "vector" or np.isnan(table.values[:, c]).all():
            continue
        sizes = np.floor(table.values[:, c])
        usual = np.nanquantile(sizes, _ORDINARY, method="lower")
        wild = sizes > usual + size_of(_WILD) if norm_of(usual) else np.zeros(len(sizes), bool)
        for sample, marked in enumerate(table.split(wild)):
            rows = dataset.numbers(sample, numbers[sample][marked])
            if len(rows):
                notes.append(
                    f"In {quoted(column.name)}, the norm is over {_WILD} times the usual in "
                    f"{text.count(len(rows), 'row')} of {dataset.place(sample)}, "
                    f"such as row {rows[0]}."
                )
    return list(map(Note, notes))


def repeated_rows(dataset: Dataset) -> list[Note]:
    """Return a note on each sample that repeats its rows far more than the other's repeats explain."""
    notes, counts = [], [dataset.copies.repeats_beyond_chance(sample) for sample in (0, 1)]
    how = "and seldom one of the other sample" if all(counts) else "far more than in the other"
    for sample, (name, count) in enumerate(zip(("first", "second"), counts, strict=True)):
        if count:
            least = "At least " if dataset.is_subsampled else ""
            notes.append(
                f"{least}{count:,} of the {name} sample's {dataset.sizes[sample]:,} rows repeat an earlier "
                f"row, {how}. If some were loaded twice, remove the repeats."
            )
    return list(map(Note, notes))
