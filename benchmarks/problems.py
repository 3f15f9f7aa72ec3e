"""Two-sample problems with a known answer, for measuring power and false alarms.

Each problem returns one sample; `draw` returns the pair. Three need the folder of public data sets.
"""

from functools import cache

import numpy as np

# The problems on real data, which take the folder that holds it.
NEEDING_DATA = ("wine_ph", "wine_join", "digits_prior")


@cache
def _wine(folder):
    return np.loadtxt(folder / "wine/winequality-white.csv", delimiter=";", skiprows=1)[:, :11]


@cache
def _digits(folder):
    return np.vstack(
        [np.loadtxt(folder / f"digits/optdigits.{part}", delimiter=",") for part in ("tra", "tes")]
    )


def _correlate_first_two(rows, rho):
    rows[:, 1] = rho * rows[:, 0] + np.sqrt(1 - rho * rho) * rows[:, 1]


def blob(rng, changed, n=360):
    """Nine tight clusters on a grid; each gains its own correlation (after Liu et al. 2020)."""
    mode = rng.integers(9, size=n)
    rows = rng.normal(size=(n, 2))
    if changed:
        covariance = np.array([-0.020, -0.022, -0.024, -0.026, 0, 0.020, 0.022, 0.024, 0.026])
        _correlate_first_two(rows, covariance[mode] / 0.03)
    return rows * np.sqrt(0.03) + np.c_[mode // 3, mode % 3]


def hdgm(rng, changed, n=500):
    """Two overlapping components in 10-d gain opposite correlations (after Liu et al. 2020)."""
    mode = rng.integers(2, size=n)
    rows = rng.normal(size=(n, 10))
    if changed:
        _correlate_first_two(rows, 0.5 - mode)
    return rows + 0.5 * mode[:, None]


def mixture(rng, changed, n=500):
    """One of four far-apart clusters widens (after Biggs, Schrab and Gretton 2023)."""
    mode = rng.integers(4, size=n)
    rows = rng.normal(size=(n, 2))
    if changed:
        rows[mode == 3] *= 1.4
    return rows + np.c_[mode // 2, mode % 2] * 40 - 20


def ripple(rng, changed, n=300):
    """A uniform density gains a sine wave."""
    proposals = rng.random((6 * n, 1))
    density = 1 + changed * 0.4 * np.sin(8 * np.pi * proposals[:, 0])
    return proposals[rng.random(6 * n) < density / 2][:n]


def dense_shift(rng, changed, n=200):
    """All 50 columns move a little."""
    return rng.normal(size=(n, 50)) + changed * 0.07


def sparse_shift(rng, changed, n=200):
    """One of 50 columns moves."""
    rows = rng.normal(size=(n, 50))
    rows[:, 7] += changed * 0.38
    return rows


def scale(rng, changed, n=200):
    """All 20 columns widen a little."""
    return rng.normal(size=(n, 20)) * (1 + changed * 0.045)


def tails(rng, changed, n=200):
    """Normal becomes Laplace with the same variance."""
    return rng.laplace(size=(n, 5)) / 2**0.5 if changed else rng.normal(size=(n, 5))


def cluster(rng, changed, n=300):
    """4% of rows collapse into a new tight cluster."""
    rows = rng.normal(size=(n, 10))
    if changed:
        moved = rng.random(n) < 0.04
        rows[moved] = rows[moved] * 0.2 + np.resize([1, -1], 10) * 0.8
    return rows


def wine_ph(rng, changed, n=200, *, folder):
    """Real white wines; the pH meter reads 0.05 high on most rows."""
    rows = _wine(folder)[rng.integers(len(_wine(folder)), size=n)]
    rows[:, 8] = np.round(rows[:, 8] + changed * 0.05 * (rng.random(n) < 0.9), 2)
    return rows


def wine_join(rng, changed, n=200, *, folder):
    """Real white wines; a broken join gives 30% of rows another wine's density."""
    rows = _wine(folder)[rng.integers(len(_wine(folder)), size=n)]
    if changed:
        broken = rng.random(n) < 0.3
        rows[broken, 7] = _wine(folder)[rng.integers(len(_wine(folder)), size=broken.sum()), 7]
    return rows


def digits_prior(rng, changed, n=200, *, folder):
    """Real handwritten digits; nine in ten eights go missing."""
    weight = np.where(_digits(folder)[:, -1] == 8, 1 - changed * 0.9, 1.0)
    return _digits(folder)[rng.choice(len(weight), n, p=weight / weight.sum()), :-1]


PROBLEMS = {
    problem.__name__: problem
    for problem in (
        blob, hdgm, mixture, ripple, dense_shift, sparse_shift,
        scale, tails, cluster, wine_ph, wine_join, digits_prior,
    )
}  # fmt: skip


def draw(name, seed, changed=True, folder=None):
    """Return (x, y). With changed=False both come from one distribution."""
    rng = np.random.default_rng([seed, sum(name.encode())])
    options = {"folder": folder} if name in NEEDING_DATA else {}
    return PROBLEMS[name](rng, False, **options), PROBLEMS[name](rng, changed, **options)
