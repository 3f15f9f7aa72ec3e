"""Mixtures of separated modes, with their true density."""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import logsumexp


class Separated(NamedTuple):
    shares: np.ndarray
    parts: list

    @classmethod
    def at_random(cls, rng, count, d, gap=8.0, freedom=np.inf):
        """Modes of unequal size, width and slant. The nearest two lie `gap` typical widths apart."""
        means = rng.normal(size=(count, d))
        means *= gap / min(np.linalg.norm(a - b) for i, a in enumerate(means) for b in means[:i])
        axes = [stats.ortho_group.rvs(d, random_state=rng) * rng.uniform(0.5, 1.3, d) for _ in means]
        parts = [stats.multivariate_t(m, a @ a.T, df=freedom) for m, a in zip(means, axes, strict=True)]
        return cls(0.05 + (1 - 0.05 * count) * rng.dirichlet(np.ones(count)), parts)

    def draw(self, rng, n):
        counts = rng.multinomial(n, self.shares)
        return rng.permutation(
            np.concatenate([p.rvs(c, rng) for p, c in zip(self.parts, counts, strict=True)])
        )

    def _terms(self, x):
        return np.log(self.shares)[:, None] + [part.logpdf(x) for part in self.parts]

    def log_density(self, x):
        return logsumexp(self._terms(x), axis=0)

    def shares_of(self, x):
        return np.bincount(self._terms(x).argmax(axis=0), minlength=len(self.parts)) / len(x)


def two_modes_log_q(params, x):
    import jax.numpy as jnp

    return jnp.logaddexp(
        params["odds"] - (x[0] - params["left"]) ** 2 / 2, -((x[0] - params["right"]) ** 2) / 2
    )


def two_modes(rng, n, gap):
    """Four fifths of the rows lie on the left, so the log odds are 1.39."""
    return rng.normal(np.where(rng.random(n) < 0.8, -gap / 2, gap / 2))
