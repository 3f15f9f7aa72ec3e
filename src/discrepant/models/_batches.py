"""Covariates whose numbers only label batches, such as plates or sites. No curve follows their effects."""

import numpy as np
from scipy.special import fdtrc

# An effect too faint to reach this level is too faint to make an edge.
_LEVEL = 0.01
_MOST_BATCHES, _FEWEST_ROWS_EACH = 500, 3


def _means(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    sums = np.zeros((labels.max() + 1, x.shape[1]))
    np.add.at(sums, labels, x)
    return sums / np.bincount(labels)[:, None]


def _residuals(x: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, int]:
    """Return what `design` leaves of x, and its rank."""
    axes, sizes, _ = np.linalg.svd(design, full_matrices=False)
    axes = axes[:, sizes > 1e-8 * np.sqrt(len(design))]
    return x - axes @ (axes.T @ x), axes.shape[1]


def values_if_batches(
    column: np.ndarray, design: np.ndarray, x: np.ndarray, groups: np.ndarray | None
) -> np.ndarray | None:
    """Return a covariate's distinct values, if by an F test a mean for each explains more of x than `design`.

    `design` has columns of unit mean square, one constant. `x` has been adjusted for it, and may hold NaN.
    """
    values, batch = np.unique(column, return_inverse=True)
    if (values != values.round()).any() or not 2 < len(values) <= _MOST_BATCHES:
        return None
    x = np.nan_to_num(x / np.maximum(np.nanstd(x, axis=0), 1e-300))
    if groups is not None:
        # A subject's rows at one value are one observation. Else any age would look like a batch.
        cells, cell = np.unique(np.column_stack([groups, batch]), axis=0, return_inverse=True)
        x, design, batch = _means(x, cell), _means(design, cell), cells[:, 1].astype(int)
    if len(x) < _FEWEST_ROWS_EACH * len(values):
        return None
    # An effect that many columns share makes the most edges, and shows best in their first component.
    x = np.column_stack([x, x @ np.linalg.eigh(x.T @ x)[1][:, -1]])
    left, fitted = _residuals(x, design)
    within, others = _residuals(*(array - _means(array, batch)[batch] for array in (x, design)))
    added, freedom = len(values) + others - fitted, len(x) - len(values) - others
    if min(added, freedom) < 1:
        return None
    rest = np.maximum(np.square(within).sum(axis=0), 1e-300)
    ratios = np.maximum(np.square(left).sum(axis=0) / rest - 1, 0) * freedom / added
    pvalues = fdtrc(added, freedom, ratios)
    return values if min(pvalues[:-1].min() * (len(pvalues) - 1), pvalues[-1]) < _LEVEL / 2 else None
