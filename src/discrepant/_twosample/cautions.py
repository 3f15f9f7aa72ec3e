"""Signs that the rows are not what the test assumes."""

import numpy as np

from .._engine.median import row_hashes
from .._inference.autocorrelation import neighbour_correlations
from .design import head_rows
from .encoding import Encoding
from .samples import Samples


def autocorrelation(samples: Samples, encoding: Encoding) -> str | None:
    """A warning if, within a sample, neighbouring rows are more alike than chance allows."""
    strongest, name = 0.0, None
    for side in (0, 1):
        scores = encoding.scores(encoding.cells(samples.head(side, head_rows(samples))))
        if not scores.size:
            return None
        correlation = neighbour_correlations(scores)
        if correlation.max() > strongest:
            strongest = float(correlation.max())
            name = samples.sample.columns[encoding.scores.sources[correlation.argmax()]].name
    if name is None:
        return None
    return (
        f"Rows look autocorrelated: in column {name!r}, neighbours have correlation {strongest:.2f}. If they "
        "are a time series or repeated measures, the p-value is too small: use ordered=True (--ordered) or "
        "groups= (--groups). If the rows are independent and merely sorted, it stands."
    )


def distinct_hashes(samples: Samples) -> tuple[np.ndarray, np.ndarray] | None:
    """Each sample's row hashes, unless rows repeat so often that a match means nothing."""
    x, y = (row_hashes(samples.side(side)[0]) for side in (0, 1))
    repeats = sum(np.count_nonzero(np.diff(np.sort(hashes)) == 0) for hashes in (x, y))
    return (x, y) if repeats < 0.3 * (len(x) + len(y)) else None


def shared_rows(samples: Samples, hashes: tuple[np.ndarray, np.ndarray] | None) -> str | None:
    """A note if the samples have rows in common."""
    if hashes is None or not (count := int(np.isin(hashes[1], hashes[0]).sum())):
        return None
    least = "At least " if len(samples.rows) < samples.n_x + samples.n_y else ""
    return (
        f"{least}{count:,} of the second sample's {samples.n_y:,} rows also appear{'s' * (count == 1)} in "
        "the first. Rows copied from one to the other make the samples look more alike than they are."
    )
