"""The bounds of a box, and the weight that makes the loss's boundary terms vanish there."""

from typing import Any

import numpy as np

from ..._errors import InputError

# The weight stops growing this far from a boundary, so that a few far rows cannot rule the loss.
WEIGHT_CAP = 3.0


def bounds(support: Any, d: int) -> tuple[np.ndarray, np.ndarray]:
    """The `support` argument as each column's lower and upper bound."""
    named = {"real": (-np.inf, np.inf), "nonnegative": (0.0, np.inf)}
    try:
        low, high = named[support] if isinstance(support, str) else support
        ends = (-np.inf if low is None else low, np.inf if high is None else high)
        low, high = (np.broadcast_to(np.asarray(end, dtype=np.float64), d) for end in ends)
        if (low < high).all():
            return low, high
    except (KeyError, TypeError, ValueError):
        pass
    raise InputError(
        'support must be "real", "nonnegative", "sphere" or (low, high), with low below high and each a '
        f"number or one for each of the {d} columns, not {support!r}."
    )


def boundary_weight(z: Any, low: Any, high: Any, power: float, xp: Any = np) -> tuple[Any, Any]:
    """h and dh/dz, computed by the array module `xp`.

    h is 1 on the line, `min(t, 3)^power` at distance t from a single bound, and `(4t(1 - t))^power`
    a share t of the way between two bounds.
    """
    below, above = xp.isfinite(low), xp.isfinite(high)
    from_low, from_high = z - xp.where(below, low, 0.0), xp.where(above, high, 0.0) - z
    distance = xp.where(below, from_low, from_high)
    root = xp.clip(distance, None, WEIGHT_CAP)
    slope = xp.where(below, 1.0, -1.0) * (distance < WEIGHT_CAP)

    between, bounded = below & above, below | above
    curve = 4 / xp.where(between, high - low, 1.0) ** 2
    root = xp.where(between, curve * from_low * from_high, xp.where(bounded, root, 1.0))
    slope = xp.where(between, curve * (from_high - from_low), xp.where(bounded, slope, 0.0))
    return root**power, power * root ** (power - 1) * slope


def loss_terms(grad: Any, curvature: Any, h: Any, dh: Any) -> Any:
    """Each row's and column's part in the score matching loss."""
    return h * (grad**2 / 2 + curvature) + dh * grad
