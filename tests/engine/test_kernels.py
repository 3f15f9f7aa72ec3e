from dataclasses import dataclass

import numpy as np
import pytest
from oracles import KERNELS, gaussian, naive_mmd2

import discrepant as dt
from discrepant import kernels


@dataclass(frozen=True)
class Doubled(kernels.Gaussian):
    def __call__(self, a, b):
        return 2 * super().__call__(a, b)


@dataclass(frozen=True)
class Reshaped(kernels.Gaussian):
    def profile(self, r2, xp=np):
        return 2 * xp.exp(-r2)


@pytest.mark.parametrize("subclass", [Doubled, Reshaped])
def test_a_subclass_is_honoured(subclass):
    x, y = np.random.default_rng(0).normal(size=(2, 30, 2))
    for biased in (False, True):
        expected = 2 * naive_mmd2(x, y, gaussian(1.5), biased)
        assert dt.mmd2(x, y, kernel=subclass(1.5), biased=biased) == pytest.approx(expected)
    assert dt.mmd_test(x, y, kernel=subclass()).statistic == pytest.approx(2 * dt.mmd2(x, y))
    with pytest.raises(dt.InputError, match="linear method needs"):
        dt.mmd_test(x, y, kernel=subclass(), method="linear")


@pytest.mark.parametrize("name", ["gaussian", "laplace", "imq", "matern-0.5", "matern-1.5", "matern-2.5"])
def test_the_spectrum_averages_to_the_kernel(name):
    (kernel, formula), rng, count = KERNELS[name], np.random.default_rng(0), 100_000
    steps = rng.normal(size=(5, 3))
    waves = np.cos(steps @ kernel.spectrum(rng, 3, count))
    np.testing.assert_allclose(
        waves.mean(axis=1), formula(steps, np.zeros((1, 3)))[:, 0], atol=4 / count**0.5
    )


@pytest.mark.parametrize("n", [30, 300])
@pytest.mark.parametrize("method", ["quadratic", "linear"])
def test_a_bandwidth_that_sees_nothing_gives_no_verdict(method, n):
    x, y = np.random.default_rng(0).normal(size=(2, n, 2))
    for kernel in (kernels.Gaussian(1e160), kernels.Laplace(1e20), kernels.Gaussian(1e-20)):
        with pytest.raises(dt.InputError, match="bandwidth"):
            dt.mmd_test(x, y + 3, kernel=kernel, method=method)
    assert dt.mmd_test(x, y + 3, kernel=kernels.Gaussian(1e5), method=method).reject
    assert dt.mmd_test(0 * x, 0 * y, kernel=kernels.Gaussian(1e160), method=method).pvalue == 1
