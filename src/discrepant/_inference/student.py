"""Student's t distribution. SciPy has it, but takes as long to import as a small comparison does to run."""

import math
from functools import lru_cache

_MOST_STEPS = 1000
_PRECISION = 1e-14


def _beta_fraction(a: float, b: float, x: float) -> float:
    """Return the continued fraction of the incomplete beta function, by Lentz's method."""
    value, upper, lower = 1.0, 1.0, 0.0
    for step in range(1, _MOST_STEPS):
        m = step // 2
        term = x * (-(a + m) * (a + b + m) if step % 2 else m * (b - m)) / ((a + step - 1) * (a + step))
        upper, lower = (1 + term / upper) or 1e-300, 1 / ((1 + term * lower) or 1e-300)
        value *= upper * lower
        if step % 2 and abs(upper * lower - 1) < _PRECISION:
            break
    return 1 / value


def _density(freedom: float, t: float) -> float:
    log_peak = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2) - math.log(freedom * math.pi) / 2
    return math.exp(log_peak - (freedom + 1) / 2 * math.log1p(t * t / freedom))


def upper_tail(freedom: float, t: float) -> float:
    """Return the chance of a value above `t`, which is not negative."""
    if math.isinf(t):
        return 0.0
    factor, x = t * _density(freedom, t), freedom / (freedom + t * t)
    # The fraction converges quickly on one side of this point, and that of the complement on the other.
    if x < (freedom + 2) / (freedom + 5):
        return factor / freedom * _beta_fraction(freedom / 2, 0.5, x)
    return 0.5 - factor * _beta_fraction(0.5, freedom / 2, t * t / (freedom + t * t))


@lru_cache(maxsize=64)
def critical_value(freedom: float, tail: float) -> float:
    """Return the t that is exceeded with the chance `tail`, which is below one half."""
    t = 0.0
    for _ in range(_MOST_STEPS):  # The tail is convex, so Newton's steps rise to the root.
        step = (upper_tail(freedom, t) - tail) / _density(freedom, t)
        t += step
        if step < 1e-9 * t:
            break
    return t
