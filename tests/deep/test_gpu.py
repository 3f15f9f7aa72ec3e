"""The GPU's code, run on JAX's CPU device against float64 sums over every pair."""

import jax
import numpy as np
import pytest

import discrepant as dt
from discrepant import kernels
from discrepant._engine.backends.jax import JaxTiles, find_gpu
from discrepant._engine.forms import quadratic_forms
from discrepant._engine.workers import Threads

OFFSETS = np.array([0, 1, 40, 41, 170, 300])
WEIGHTS = np.random.default_rng(0).normal(size=(5, 4))


def rows(case):
    x = np.random.default_rng(1).normal(size=(300, 12))
    if case == "timestamps":
        x += 1.7e9
    if case == "far clusters":
        x[::2] += 1e5
    if case == "repeats":
        x[100:] = x[np.arange(200) % 7]
    return x


def assert_sums(x, expected_kernels):
    tiles = JaxTiles(expected_kernels[0], x, len(expected_kernels), jax.devices("cpu")[0])
    found = quadratic_forms(tiles, OFFSETS, WEIGHTS, Threads(2))
    members = np.repeat(np.eye(5), np.diff(OFFSETS), axis=0)
    for quadratic, row_sums, kernel in zip(*found, expected_kernels, strict=True):
        k = kernel(x, x) * (1 - np.eye(300))
        g, tolerance = members.T @ k @ members, 2e-6 * np.abs(k).sum()
        np.testing.assert_allclose(quadratic, np.diag(WEIGHTS.T @ g @ WEIGHTS), rtol=0, atol=tolerance)
        np.testing.assert_allclose(row_sums, g.sum(axis=1), rtol=0, atol=tolerance)


@pytest.mark.parametrize("case", ["plain", "timestamps", "far clusters", "repeats"])
@pytest.mark.parametrize("kernel", [kernels.Laplace(3), kernels.IMQ(3), kernels.Matern(3), kernels.Energy()])
def test_radial_kernels(kernel, case):
    assert_sums(rows(case), [kernel])


@pytest.mark.parametrize("case", ["plain", "timestamps", "far clusters", "repeats"])
def test_a_gaussian_ladder(case):
    assert_sums(rows(case), [kernels.Gaussian(b) for b in (8, 4, 2)])


def test_the_polynomial_kernel():
    assert_sums(rows("plain"), [kernels.Polynomial()])


def test_what_a_device_cannot_do_is_refused():
    device = jax.devices("cpu")[0]
    with pytest.raises(dt.InputError, match='device="cpu"'):
        JaxTiles(lambda a, b: a @ b.T, rows("plain"), 1, device)
    with pytest.raises(dt.InputError, match="range of float32"):
        JaxTiles(kernels.Energy(), rows("plain") * 1e20, 1, device)


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="this machine has a GPU")
def test_a_missing_gpu_is_an_error():
    with pytest.raises(dt.InputError, match="No GPU"):
        find_gpu()
