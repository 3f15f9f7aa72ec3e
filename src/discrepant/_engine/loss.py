"""What the back ends of `mmd_loss` share: MMD^2 as one weighted sum over the pairs of pooled rows."""

from typing import Any, NamedTuple

# Within this many of the narrowest squared bandwidth from the centre, float32 keeps about five digits of k.
NEAR = 64.0


class PairWeights(NamedTuple):
    """The weight of an ordered pair of rows. The first `m` pooled rows are x's."""

    m: int
    within_x: float
    across: float
    within_y: float
    biased: bool  # Whether a row's pair with itself counts.

    @classmethod
    def of(cls, m: int, n: int, biased: bool) -> "PairWeights":
        pairs_x, pairs_y = (m * m, n * n) if biased else (m * (m - 1), n * (n - 1))
        return cls(m, 1 / pairs_x, -1 / (m * n), 1 / pairs_y, biased)

    def between(self, i: int, j: int) -> float:
        """The weight of pooled rows i and j."""
        return (self.within_x, self.across, self.within_y)[(i >= self.m) + (j >= self.m)]


class Loss(NamedTuple):
    value: Any
    by_row: Any  # The gradient in the pooled rows. It has no rows if it was not asked for.
    by_log_length: Any  # The derivative in the logarithm of each bandwidth.
