"""Signs that the rows are not what the test assumes."""

import numpy as np

from .._inference.autocorrelation import neighbour_correlations
from .._notes import Note
from .encoding import Encoding
from .samples import Samples


def autocorrelation(samples: Samples, encoding: Encoding) -> list[Note]:
    """A doubt if, within a sample, neighbouring rows are more alike than chance allows."""
    heads = (samples.head(sample) for sample in range(len(samples.sizes)))
    if not len(encoding.scores.sources):
        return []
    correlations = np.max([neighbour_correlations(encoding.scores(encoding.cells(h))) for h in heads], axis=0)
    if not correlations.any():
        return []
    name = samples.columns[encoding.scores.sources[correlations.argmax()]].name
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
