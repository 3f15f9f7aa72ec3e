"""What a user's own density reports, and the bounds that it must be told of."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import discrepant as dt
from discrepant import InputError, models


def test_the_parameters_of_a_mean_have_its_covariance(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 2)) @ [[1, 1], [0, 2]]
    functions = {"statistics": lambda x: {"mean": x}, "base": lambda x: -x @ x / 2}
    model = models.ExponentialFamily(**functions).fit(x)
    assert_allclose(model.covariance_, np.cov(x.T, ddof=0) / 200)
    second = model.summary().parameters[1]
    assert_allclose(second.high, x[:, 1].mean() + 1.96 * x[:, 1].std() / 200**0.5, rtol=1e-4)
    assert f"mean[1] {second.estimate:.4g}" in " ".join(repr(model.summary()).split())

    model.fit(x, groups=np.arange(200) // 20).save(tmp_path / "model")
    means, loaded = x.reshape(10, 20, 2).mean(axis=1), dt.load(tmp_path / "model", **functions)
    assert_allclose(model.covariance_, np.cov(means.T) / 10)
    assert_array_equal(loaded.covariance_, model.covariance_)
    second = loaded.summary().parameters[1]
    assert_allclose(second.high - second.estimate, 2.262 * second.standard_error, rtol=1e-3)


def test_a_bound_near_the_rows_must_be_stated():
    rng, gamma = np.random.default_rng(0), models.ExponentialFamily(lambda x: [jnp.log(x), -x])
    with pytest.raises(InputError, match=r'just below the rows.*support="nonnegative"'):
        gamma.fit(rng.gamma(0.7, size=200))
    assert_allclose(gamma.fit(rng.gamma(20, size=200)).params_, [19, 1], rtol=0.3)


def test_a_region_that_only_a_weight_marks_gives_no_likelihood():
    x = np.random.default_rng(0).uniform(-1, 1, (200, 1))
    model = models.ExponentialFamily(lambda x: -x * x, weight=lambda x: 1 - x @ x).fit(x / 2)
    model._fitted.require_in_support(x / 2)
    with pytest.raises(InputError, match="outside the region"):
        model._fitted.require_in_support(10 * x)
