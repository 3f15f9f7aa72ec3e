"""Signs that the rows are not what the test assumes."""

import numpy as np

from .._engine.median import row_hashes
from .._inference.autocorrelation import neighbour_correlations
from .._notes import Note
from .encoding import Encoding
from .samples import Samples

# Where more than this share of rows are repeats, two equal rows are no sign of a copy.
_COMMON_REPEATS = 0.3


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


def distinct_hashes(samples: Samples) -> list[np.ndarray]:
    """Each sample's row hashes, or none if rows repeat so often that a match means nothing."""
    hashes = samples.subsample.split(row_hashes(samples.subsample.values))
    repeats = sum(np.count_nonzero(np.diff(np.sort(some)) == 0) for some in hashes)
    return hashes if repeats < _COMMON_REPEATS * len(samples.rows) else []


def shared_rows(samples: Samples, hashes: list[np.ndarray]) -> list[Note]:
    """A note if two samples have rows in common."""
    count = int(np.isin(hashes[1], hashes[0]).sum()) if hashes else 0
    if not count:
        return []
    least, appear = "At least " if samples.is_thinned else "", "appears" if count == 1 else "appear"
    note = (
        f"{least}{count:,} of the second sample's {samples.sizes[1]:,} rows also {appear} in the first. "
        "Rows copied from one to the other make the samples look more alike than they are."
    )
    return [Note(note)]
