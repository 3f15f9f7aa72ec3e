"""From resampled statistics to p-values. Every `values` has the observed statistic first."""

import numpy as np


def rank_pvalue(values: np.ndarray, tolerance: float = 0.0) -> float:
    """Return (1 + #{resampled >= observed}) / (1 + B), with values within `tolerance` counted as ties."""
    if not np.isfinite(values).all():
        raise FloatingPointError("A resampled statistic is not finite, so no p-value can be given.")
    return float(np.count_nonzero(values >= values[0] - tolerance) / len(values))


def critical_value(values: np.ndarray, alpha: float, tolerance: float = 0.0) -> float:
    """Return the value that the observed statistic must exceed for `rank_pvalue` to be at most alpha."""
    allowed = np.count_nonzero(np.arange(1, len(values) + 1) / len(values) <= alpha)
    return float(np.sort(values[1:])[-allowed] + tolerance)


# The tail is fitted to this share of the resamples.
_TAIL = 0.15
# Evidence is a logarithm, so this tolerance is relative on the scale of 1 / p. It covers float32 sums.
EVIDENCE_TOLERANCE = 1e-4


def surprise(values: np.ndarray, tolerance: np.ndarray | float = EVIDENCE_TOLERANCE) -> np.ndarray:
    """Put each statistic [..., 1 + resample] on one scale: about -log p, from an exponential upper tail.

    Unlike a rank it has no ceiling. It treats all 1 + B values alike, so a test built on it stays exact
    however poor the fit. A statistic that is constant within `tolerance` [...] gets minus infinity.
    """
    lowest, total = values.min(axis=-1), values.shape[-1]
    if np.isnan(lowest).any():
        raise FloatingPointError("A resampled statistic is NaN, so no p-value can be given.")
    if np.isneginf(values[..., 0]).any():
        return surprise(np.where(np.isneginf(values[..., :1]), 0.0, values), tolerance)
    count = min(max(round(_TAIL * total), 8), total - 1)
    ordered = np.partition(values, total - count - 1, axis=-1)
    threshold = ordered[..., total - count - 1, None].copy()
    excess = np.sort(ordered[..., total - count :], axis=-1) - threshold
    span = excess[..., -1] + threshold[..., 0] - lowest
    # The largest value is capped at the next, or a real change would inflate the scale that it is judged on.
    excess[..., -1] = excess[..., max(count - 2, 0)]
    mean = excess.mean(axis=-1)
    # The second estimate is the larger for a statistic that is rarely non-zero.
    scale = np.maximum(mean, 0.4 * (excess**2).mean(axis=-1) / np.maximum(mean, 1e-300))
    varies = span > tolerance
    scale = np.where(scale > tolerance, scale, np.where(varies, span / np.log(total + 1), 1.0))
    shift = np.where(varies, np.log(total / count), -np.inf)
    surprises = np.subtract(values, threshold - (shift * scale)[..., None], out=ordered)
    return np.multiply(surprises, 1 / scale[..., None], out=surprises)


def log_mean_exp(evidence: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Merge evidence over the first axis: return the log of the weighted mean of exp(evidence), or 1 / p."""
    top = evidence.max(axis=0)
    # Float32 has digits enough for the terms near the top, and its `exp` is several times as fast.
    terms = np.empty(evidence.shape, np.float32)
    np.subtract(evidence, np.where(np.isneginf(top), 0.0, top), out=terms)
    np.exp(terms.clip(-60, 0, out=terms), out=terms)  # The floor avoids slow denormals.
    if weights is not None:
        terms *= (weights / np.mean(weights)).astype(np.float32).reshape(-1, *[1] * top.ndim)
    return top + np.log(terms.mean(axis=0))


def combine(
    values: np.ndarray, tolerance: np.ndarray | float = EVIDENCE_TOLERANCE, weights: np.ndarray | None = None
) -> tuple[np.ndarray, float]:
    """Merge several statistics [statistic, 1 + resample] into one, and give its p-value."""
    evidence = log_mean_exp(surprise(values, tolerance), weights)
    if np.isneginf(evidence[0]):
        evidence = np.zeros_like(evidence)
    return evidence, rank_pvalue(evidence, EVIDENCE_TOLERANCE)


def step_down(evidence: np.ndarray) -> np.ndarray:
    """Count the resamples that beat each row of `evidence`, in Westfall and Young's step-down max-T."""
    order = np.argsort(evidence[:, 0], kind="stable")
    maxima, beaten = np.full(evidence.shape[1] - 1, -np.inf), np.empty(len(order), np.int64)
    for place, row in enumerate(order):
        np.maximum(maxima, evidence[row, 1:], out=maxima)
        beaten[place] = np.count_nonzero(maxima >= evidence[row, 0] - EVIDENCE_TOLERANCE)
    return np.maximum.accumulate(beaten[::-1])[::-1][np.argsort(order)]


def step_down_pvalues(evidence: np.ndarray, least: float = 0.0, share: float = 1.0) -> np.ndarray:
    """Return each row's adjusted p-value, at least `least`, where the rows may use a `share` of alpha."""
    return np.clip((1 + step_down(evidence) / share) / evidence.shape[1], least, 1.0)
