"""The Stein kernel and the correction for fitting, against autodiff, quadrature and dense algebra."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from discrepant import models
from discrepant._engine.forms import quadratic_forms
from discrepant._engine.tiles import Span
from discrepant._engine.workers import Threads
from discrepant._stein.columns import column_statistics
from discrepant._stein.estimation import complete_fit, corrections, fit_error
from discrepant._stein.kernel import SteinTiles
from discrepant._stein.points import points_of
from discrepant._stein.signs import DistantTiles, Signs, even_offsets
from discrepant.models._base import density_of
from discrepant.models._domains import Domain, real_line
from discrepant.models._domains.torus import Torus


def cross(x, sx, y, sy, bandwidth, circular=False):
    """The package's Stein kernel between two sets of rows."""
    tiles = SteinTiles(np.vstack([x, y]), np.vstack([sx, sy]), np.array([bandwidth]), circular)
    rows = slice(0, len(x)), slice(len(x), len(x) + len(y))
    a, b = (Span(part, part, np.arange(part.stop - part.start + 1)) for part in rows)
    return tiles.sums(a, b)[0] / bandwidth**2


def dense(x, s, bandwidth):
    """The textbook formula, without the diagonal."""
    r = x[:, None] - x
    r2 = (r**2).sum(axis=2)
    u, b = 1 + r2 / bandwidth**2, ((s[:, None] - s) * r).sum(axis=2) + x.shape[1]
    h = s @ s.T / u**0.5 + b / u**1.5 / bandwidth**2 - 3 * r2 / u**2.5 / bandwidth**4
    return h - np.diag(np.diag(h))


@pytest.mark.parametrize("circular", [False, True])
def test_agrees_with_autodiff(circular):
    x, sx, y, sy = np.random.default_rng(0).normal(size=(4, 5, 3)) * 2

    def k(a, b):
        r2 = (2 - 2 * jnp.cos(a - b)).sum() if circular else ((a - b) ** 2).sum()
        return (1 + r2 / 0.7**2) ** -0.5

    def stein(a, sa, b, sb):
        mixed = jnp.trace(jax.jacfwd(jax.grad(k), 1)(a, b))
        return sa @ sb * k(a, b) + sa @ jax.grad(k, 1)(a, b) + sb @ jax.grad(k)(a, b) + mixed

    with jax.enable_x64(True):
        expected = jax.jit(jax.vmap(jax.vmap(stein, (None, None, 0, 0)), (0, 0, None, None)))(x, sx, y, sy)
    np.testing.assert_allclose(cross(x, sx, y, sy, 0.7, circular), expected, rtol=1e-9, atol=1e-12)


class Density:
    """Just enough of a model, with a density that stays away from zero at its bounds."""

    names = ("a", "b")

    def __init__(self, low, high, periodic=False):
        self.domain = Torus(np.full(2, low)) if periodic else Domain(np.full(2, low), np.full(2, high))

    def log_q(self, z):
        a, b = z.T
        return np.cos(a - b) + np.sin(a) if self.domain.kind == "torus" else -(a**2 + b**2 + a * b) / 2

    def grad(self, z):
        return np.transpose([(self.log_q(z + e) - self.log_q(z - e)) / 2e-5 for e in 1e-5 * np.eye(2)])


@pytest.mark.parametrize(
    "bounds", [(-np.inf, np.inf), (0.0, np.inf), (-np.inf, 1.0), (-0.5, 2.0), (0.0, 2 * np.pi, True)]
)
def test_has_mean_zero_under_the_model(bounds):
    model = Density(*bounds)
    axis = np.arange(48) * 2 * np.pi / 48 if model.domain.kind == "torus" else np.linspace(-18, 18, 121)
    line = (real_line(2) if model.domain.kind == "torus" else model.domain).line
    z, log_slopes, _ = line.back(np.stack(np.meshgrid(axis, axis), axis=2).reshape(-1, 2))
    mass = np.exp(model.log_q(z) + log_slopes.sum(axis=1))
    mass /= mass.sum()
    rows, s, _, circular = points = points_of(model, z)
    probes = np.random.default_rng(1).choice(len(z), 6, p=mass)
    h = cross(rows, s, rows[probes], s[probes], 1.0, circular).T
    assert (np.abs(h @ mass) < 1e-5 * (np.abs(h) @ mass)).all()
    wrong = cross(rows, s + 0.3 * points.slopes, rows[probes], s[probes], 1.0, circular).T
    assert (np.abs(wrong @ mass) > 1e-2 * (np.abs(h) @ mass)).any()


@pytest.mark.parametrize(
    ("n", "offset", "outlier", "dtype"),
    [
        (70, 0, 0, np.float64),
        (700, 0, 0, np.float32),
        (700, 1.7e9, 0, np.float32),
        (700, 0, 1e12, np.float64),
    ],
)
def test_signed_sums_agree_with_the_dense_formula(n, offset, outlier, dtype):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(n, 4)) + offset
    x[3, 0] += outlier
    s, bandwidths = offset - x + 0.1, np.array([0.4, 2.5, 7.0])
    offsets, signs = Signs.draw(n, 5, rng, 33)
    tiles = SteinTiles(x, s, bandwidths)
    assert tiles.distances.dtype == dtype
    w, unit = np.repeat(signs, np.diff(offsets), axis=0), np.repeat(np.arange(33), np.diff(offsets))
    for source, kept in ((tiles, 1), (DistantTiles(tiles), np.abs(unit[:, None] - unit) > 1)):
        found = quadratic_forms(source, offsets, signs, Threads(1)).quadratic / tiles.length**2
        for sums, bandwidth in zip(found, bandwidths, strict=True):
            h = dense(x, s, bandwidth) * kept
            np.testing.assert_allclose(sums, ((h @ w) * w).sum(axis=0), atol=1e-7 * np.abs(h).sum())


@pytest.mark.parametrize("family", [models.GaussianGraph, models.NonNegativeGraph, models.TorusGraph])
def test_the_correction_is_the_change_in_the_statistic(family):
    """With all signs positive, an error in linear parameters must move the statistic just as it says."""
    rng = np.random.default_rng(3)
    x = rng.gamma(3, 0.5, size=(90, 3)) % 6
    model = density_of(family().fit(x))
    z, offsets, ones = model.standardise(x), even_offsets(90, 30), np.ones((30, 1))
    points = points_of(model, z)
    fit = fit_error(model, z, points, Signs(offsets, rng.normal(size=(30, 1))), z)
    change = np.hstack([j @ fit.errors[index] for j, index in zip(fit.jacobians, fit.indices, strict=True)])
    before, after = (
        cross(points.rows, s, points.rows, s, 0.8, points.circular).sum()
        for s in (points.gradients, points.gradients + change)
    )
    added = corrections(points, np.array([0.8]), fit, Signs(offsets, ones), Threads(1))
    assert added.item() == pytest.approx(after - before, rel=1e-8)


def test_a_newton_step_completes_a_fit_to_part_of_the_rows():
    x = np.random.default_rng(4).gamma(3, size=(400, 2))
    model = density_of(models.NonNegativeGraph().fit(x))
    z, signs = model.standardise(x[:100]), Signs.positive(100, 50)
    points = points_of(model, z)
    observed, _, _ = complete_fit(model, z, points, fit_error(model, z, points, signs, z))
    np.testing.assert_allclose(observed.gradients, points_of(model.refit(x[:100]), z).gradients, atol=1e-7)


def test_column_statistics_average_one_for_each_wave_under_the_model():
    rng, model, found = np.random.default_rng(5), Density(-np.inf, np.inf), []
    for _ in range(300):
        points = points_of(model, rng.multivariate_normal([0, 0], np.linalg.inv([[1, 0.5], [0.5, 1]]), 300))
        shape, dependence, _ = column_statistics(points, points, Signs.positive(300, 300))
        found.append([shape.mean(), dependence.mean()])
    assert (np.abs(np.mean(found, axis=0) - 8) < 4 * np.std(found, axis=0) / 300**0.5).all()
