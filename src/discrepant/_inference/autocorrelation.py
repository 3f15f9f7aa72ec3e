"""How far dependence reaches along the rows of a series."""

from collections.abc import Iterable, Sequence

import numpy as np

from .._notes import Note
from .._report.text import quoted
from .ranks import centred_ranks

_COLUMNS_AT_ONCE = 32


def autocovariance(centred: np.ndarray) -> np.ndarray:
    """Return the sums of lagged products along the first axis, for each lag from 0."""
    size = 1 << (2 * len(centred) - 1).bit_length()
    spectrum = np.fft.rfft(centred, size, axis=0)
    return np.fft.irfft(spectrum.real**2 + spectrum.imag**2, size, axis=0)[: len(centred)]


def geyer_time(correlation: np.ndarray) -> np.ndarray:
    """Return each column's autocorrelation time, at least 1, from its correlations [lag, column]."""
    # Geyer's initial monotone sequence: sum neighbouring lags in twos, until noise takes over.
    twos = np.minimum.accumulate(correlation[:-1:2] + correlation[1::2], axis=0)
    return np.maximum(2 * np.maximum(twos, 0).sum(axis=0) - 1, 1)


def _integrated_time(series: np.ndarray) -> np.ndarray:
    covariance = autocovariance(series - series.mean(axis=0))
    return geyer_time(covariance / np.maximum(covariance[0], 1e-9))


def correlation_times(series: np.ndarray) -> np.ndarray:
    """For each column, how many consecutive rows are worth one independent row (at least 1).

    It is the integrated autocorrelation time of the ranks or, if longer, of their distance from the
    middle, which shows a slowly changing spread. For AR(1) it is about (1 + rho) / (1 - rho).
    """
    if len(series) < 4:
        return np.ones(series.shape[1])
    times = []
    for start in range(0, series.shape[1], _COLUMNS_AT_ONCE):
        ranks = np.nan_to_num(centred_ranks(series[:, start : start + _COLUMNS_AT_ONCE]))
        times.append(np.maximum(_integrated_time(ranks), _integrated_time(np.abs(ranks))))
    return np.concatenate(times)


def neighbour_correlations(scores: np.ndarray) -> np.ndarray:
    """Each column's lag-one correlation, or 0 if it may be chance or is too weak to move the false alarms."""
    scores = scores - scores.mean(axis=0)
    products = scores[1:] * scores[:-1]
    total = products.sum(axis=0)
    correlation = total / np.maximum(np.square(scores).sum(axis=0), 1e-3)
    # Studentised, so that two rare values side by side are not enough. About 1 false warning in 1,000.
    z = total / np.sqrt(np.maximum(np.square(products).sum(axis=0), 1e-6))
    return correlation * (correlation > 0.1) * (z >= np.sqrt(2 * np.log(300 * max(len(z), 1))))


def leading_ranks(rows: np.ndarray) -> np.ndarray:
    """Return ranks of the first rows and columns, which are enough for `autocorrelation_doubt`."""
    return np.nan_to_num(centred_ranks(rows[:4096, :64]))


def autocorrelation_doubt(
    samples: Iterable[np.ndarray], advice: str, names: Sequence[str] = ()
) -> list[Note]:
    """Return a doubt if neighbouring rows of any sample are more alike than chance allows.

    Args:
        samples: For each sample, bounded scores [row, column] of consecutive rows, such as `leading_ranks`.
        advice: Sentences that say what dependent rows do to the caller's result, and what the remedy is.
        names: The name of each column of the scores, if the doubt should name the worst.
    """
    correlations = np.max([neighbour_correlations(s) for s in samples], axis=0)
    if not correlations.any():
        return []
    where = f"in column {quoted(names[int(correlations.argmax())])}, " if len(names) else ""
    fact = f"Rows look autocorrelated: {where}neighbours have correlation {correlations.max():.2f}."
    return [Note(f"{fact} {advice} If the rows are independent and merely sorted, all is well.", "doubt")]
