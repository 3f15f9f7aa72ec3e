"""The JAX back end, on a GPU or else on JAX's CPU device, against float64 sums over every pair."""

import sys

import jax
import numpy as np
import pytest

import discrepant as dt
from discrepant import kernels
from discrepant._engine.backends.jax import JaxTiles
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
    tiles = JaxTiles(expected_kernels[0], x, len(expected_kernels), jax.devices()[0])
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


@pytest.fixture
def only_jax(monkeypatch):
    monkeypatch.setattr("discrepant._engine.hardware.has_triton", lambda: False)


@pytest.fixture
def jax_gpu(only_jax, monkeypatch):
    """JAX's default device, which is a GPU if there is one, stands for the GPU."""
    monkeypatch.setattr("discrepant._engine.hardware._jax_device", lambda: jax.devices()[0])


def test_the_public_functions_need_only_jax(jax_gpu, monkeypatch):
    for absent in ("optax", "blackjax"):
        monkeypatch.setitem(sys.modules, absent, None)
    x, y = rows("plain")[:150], rows("plain")[150:] + 0.1
    on_cpu, on_gpu = (dt.mmd_test(x, y, device=device, rng=0) for device in ("cpu", "gpu"))
    np.testing.assert_allclose(on_gpu.null_distribution, on_cpu.null_distribution, atol=1e-6)
    assert dt.mmd2(x, y, device="gpu") == pytest.approx(on_cpu.statistic, abs=1e-6)


def test_what_a_device_cannot_do_is_refused(jax_gpu):
    x = rows("plain")
    with pytest.raises(dt.InputError, match='device="cpu"'):
        dt.mmd_test(x, x, kernel=lambda a, b: a @ b.T, device="gpu")
    with pytest.raises(dt.InputError, match="range of float32"):
        dt.mmd_test(x, x * 1e20, kernel=kernels.Energy(), device="gpu")
    with pytest.raises(dt.InputError, match="PyTorch"):
        dt.witness(x, x, x, device="gpu")


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="this machine has a GPU")
def test_a_missing_gpu_is_an_error(only_jax):
    with pytest.raises(dt.InputError, match="No GPU"):
        dt.mmd_test([1, 2], [3, 4], device="gpu")
