"""Signs that the rows are not what the test assumes."""

import numpy as np

from .._inference.autocorrelation import neighbour_correlations
from .._notes import Note
from .encoding import Encoding
from .items.known import TRACED_AXES, item_columns
from .samples import Samples


def autocorrelation(samples: Samples, encoding: Encoding) -> list[Note]:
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


def shared_rows(samples: Samples) -> list[Note]:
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


def repeated_rows(samples: Samples) -> list[Note]:
    """A note if one sample repeats its rows far more than the other does."""
    notes = []
    for sample, name in enumerate(("first", "second")):
        count = samples.copies.repeats_beyond_chance(sample)
        if count:
            least = "At least " if samples.is_thinned else ""
            notes.append(
                f"{least}{count:,} of the {name} sample's {samples.sizes[sample]:,} rows repeat an earlier "
                "row, far more than in the other. If some were loaded twice, remove the repeats."
            )
    return list(map(Note, notes))
