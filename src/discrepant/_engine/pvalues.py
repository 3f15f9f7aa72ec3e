"""From resampled statistics to p-values. Every `values` has the observed statistic first."""

import numpy as np


def rank_pvalue(values: np.ndarray, tolerance: float = 0.0) -> float:
    """(1 + #{resampled >= observed}) / (1 + B), with values within `tolerance` counted as ties."""
    if not np.isfinite(values).all():
        raise FloatingPointError("A resampled statistic is not finite, so no p-value can be given.")
    return float(np.count_nonzero(values >= values[0] - tolerance) / len(values))


def critical_value(values: np.ndarray, alpha: float, tolerance: float = 0.0) -> float:
    """The value that the observed statistic must exceed for `rank_pvalue` to be at most alpha."""
    allowed = np.count_nonzero(np.arange(1, len(values) + 1) / len(values) <= alpha)
    return float(np.sort(values[1:])[-allowed] + tolerance)
