"""Signs that the rows are not what the test assumes."""

import numpy as np

from .._inference.autocorrelation import neighbour_correlations
from .._notes import Note
from .._report import text
from .._report.text import quoted
from .._table.dataset import Dataset
from .._table.items.keys import norm_of, size_of
from .._table.items.known import TRACED_AXES, item_columns
from .._views.encoding import Encoding

# A vector is wild if its norm is so many times that below which this share of all lie.
_WILD, _ORDINARY = 100, 0.9


def autocorrelation(samples: Dataset, encoding: Encoding, given: tuple[str, ...] = ()) -> list[Note]:
    """A doubt if, within a sample, neighbouring rows are more alike than chance allows."""
    items = item_columns(samples.columns)
    sources = np.r_[encoding.scores.sources, np.repeat(list(items), TRACED_AXES)].astype(np.int64)
    if not len(sources):
        return []

    def traces(head: np.ndarray) -> np.ndarray:
        axes = [column.items.traces(head[:, c]) for c, column in items.items()]
        return np.hstack([encoding.scores(encoding.cells(head)), *axes])

    heads = (samples.head(sample) for sample in range(len(samples.sizes)))
    correlations = np.max([neighbour_correlations(traces(head)) for head in heads], axis=0)
    correlations *= [samples.columns[c].name not in given for c in sources]
    if not correlations.any():
        return []
    name = samples.columns[sources[correlations.argmax()]].name
    doubt = (
        f"Rows look autocorrelated: in column {name!r}, neighbours have correlation "
        f"{correlations.max():.2f}. If they are a time series or repeated measures, the p-value is too "
        "small: use ordered=True (--ordered) or groups= (--groups). If the rows are independent and merely "
        "sorted, it stands."
    )
    return [Note(doubt, "doubt")]


def shared_rows(samples: Dataset) -> list[Note]:
    """A note if two samples have more rows in common than their own repeats would explain."""
    count = samples.copies.shared_beyond_chance()
    if not count:
        return []
    least = "At least " if samples.is_thinned else ""
    note = (
        f"{least}{count:,} of the second sample's {samples.sizes[1]:,} rows also appear in the first. "
        "Rows copied from one to the other make the samples look more alike than they are."
    )
    return [Note(note)]


def wild_vectors(samples: Dataset) -> list[Note]:
    """A note on a few vectors of enormous norm, which the test counts as no more than far out."""
    table, notes = samples.whole or samples.subsample, []
    for c, column in item_columns(table.columns).items():
        if column.kind != "vector" or np.isnan(table.values[:, c]).all():
            continue
        sizes = np.floor(table.values[:, c])
        usual = np.nanquantile(sizes, _ORDINARY, method="lower")
        wild = sizes > usual + size_of(_WILD) if norm_of(usual) else np.zeros(len(sizes), bool)
        for sample, own in enumerate(table.split(wild)):
            rows = np.flatnonzero(own) if samples.whole else samples.part(sample).rows[own]
            if len(rows):
                notes.append(
                    f"In {quoted(column.name)}, the norm is over {_WILD} times the usual in "
                    f"{text.count(len(rows), 'row')} of the {('first', 'second')[sample]} sample, "
                    f"such as row {rows[0]}."
                )
    return list(map(Note, notes))


def repeated_rows(samples: Dataset) -> list[Note]:
    """A note if one sample repeats its rows far more than the other does, or each has repeats of its own."""
    notes, counts = [], [samples.copies.repeats_beyond_chance(sample) for sample in (0, 1)]
    how = "and seldom one of the other sample" if all(counts) else "far more than in the other"
    for sample, (name, count) in enumerate(zip(("first", "second"), counts, strict=True)):
        if count:
            least = "At least " if samples.is_thinned else ""
            notes.append(
                f"{least}{count:,} of the {name} sample's {samples.sizes[sample]:,} rows repeat an earlier "
                f"row, {how}. If some were loaded twice, remove the repeats."
            )
    return list(map(Note, notes))
