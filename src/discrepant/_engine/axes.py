"""Principal axes of a dense or sparse matrix."""

from typing import Any

import numpy as np

_POWER_STEPS = 2


def leading_axes(rows: Any, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `count` axes [column, axis], strongest first, and the rows' sum of squares along each.

    They are exact if `count` covers every column, and otherwise come from a randomised SVD (Halko, Martinsson
    and Tropp). scikit-learn has one, but importing it would add a second to a comparison.
    """
    if rows.shape[1] <= count:
        gram = rows.T @ rows
        squares, axes = np.linalg.eigh(
            (gram if isinstance(gram, np.ndarray) else gram.toarray()).astype(float)
        )
    else:
        basis = rng.standard_normal((rows.shape[0], min(count, rows.shape[0])), np.float32)
        for _ in range(_POWER_STEPS):
            basis = np.linalg.qr(rows @ (rows.T @ basis))[0]
        spanned = rows.T @ basis
        squares, rotation = np.linalg.eigh((spanned.T @ spanned).astype(float))
        # Weaker directions hold mostly round-off, so they become zero.
        rotation /= np.sqrt(np.where(squares > 1e-6 * squares[-1], squares, np.inf))
        axes = spanned @ rotation.astype(np.float32)
    return axes[:, ::-1].astype(np.float32, order="C"), np.maximum(squares[::-1], 0)
