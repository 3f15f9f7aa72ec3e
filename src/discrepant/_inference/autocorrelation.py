"""How far dependence reaches along the rows of a series."""

import numpy as np

_COLUMNS_AT_ONCE = 32


def centred_ranks(series: np.ndarray) -> np.ndarray:
    """Mid-ranks within each column, on (-1/2, 1/2). NaN stays NaN."""
    ranks = np.full(series.shape[::-1], np.nan)
    for column, out in zip(np.ascontiguousarray(series.T), ranks, strict=True):
        order = np.argsort(column)[: np.count_nonzero(~np.isnan(column))]
        if len(order):
            values = column[order]
            starts = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1], [True]]))
            out[order] = np.repeat((starts[:-1] + starts[1:]) / (2 * len(order)), np.diff(starts)) - 0.5
    return ranks.T


def geyer_time(correlation: np.ndarray) -> np.ndarray:
    """Each column's integrated autocorrelation time (at least 1), from its correlations [lag, column]."""
    # Geyer's initial monotone sequence: sum neighbouring lags in twos, until noise takes over.
    twos = np.minimum.accumulate(correlation[:-1:2] + correlation[1::2], axis=0)
    return np.maximum(2 * np.maximum(twos, 0).sum(axis=0) - 1, 1)


def _integrated_time(series: np.ndarray) -> np.ndarray:
    n = len(series)
    size = 1 << (2 * n - 1).bit_length()
    spectrum = np.fft.rfft(series - series.mean(axis=0), size, axis=0)
    covariance = np.fft.irfft(spectrum.real**2 + spectrum.imag**2, size, axis=0)[:n]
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
    return correlation * (correlation > 0.1) * (z >= np.sqrt(2 * np.log(300 * len(z))))


def looks_autocorrelated(rows: np.ndarray) -> bool:
    """Whether neighbours resemble each other, among the leading rows and columns."""
    return bool(neighbour_correlations(centred_ranks(rows[:4096, :64])).any())
