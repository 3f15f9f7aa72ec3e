import json
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.ndimage import correlate
from tolerances import assert_rate, assert_uniform

import discrepant as dt
from discrepant._tasks.deep import networks as deep_networks
from discrepant._tasks.deep import training as deep_training


def pair(seed, n, rho):
    """Eight normal columns. In y, the first two are correlated."""
    x, y = np.random.default_rng(seed).normal(size=(2, n, 8))
    y[:, 1] = rho * y[:, 0] + np.sqrt(1 - rho**2) * y[:, 1]
    return x, y


@pytest.fixture(scope="module")
def learned():
    return dt.deep_mmd_test(*pair(0, 600, 0.8), max_steps=300, rng=0)


def test_the_result_describes_the_split(learned):
    assert (learned.method, learned.reject, learned.exact) == ("deep-mmd", True, True)
    assert (learned.n_x, learned.n_train_x, learned.seed) == (300, 300, 0)
    again = dt.deep_mmd_test(*pair(0, 600, 0.8), max_steps=300, rng=0, n_jobs=1)
    assert json.dumps(again.to_dict(), allow_nan=False) == json.dumps(learned.to_dict())


def test_the_kernel_beats_the_default_on_fresh_rows(learned):
    def power(kernel):
        return sum(
            dt.mmd_test(*pair(s, 60, 0.8), kernel=kernel, n_resamples=99, rng=s).reject for s in range(1, 31)
        )

    assert power(pickle.loads(pickle.dumps(learned.kernel))) >= power(None) + 12


def test_the_kernel_is_the_stated_formula_on_every_path(learned):
    kernel, (x, y) = learned.kernel, pair(1, 20, 0.8)
    w, pooled = kernel._weights, np.vstack([x, y])
    z = (pooled - kernel._inputs.centre) / kernel._inputs.scale
    phi = z
    for weights, bias in w.body:
        phi = phi @ weights + bias
        phi = phi / (1 + np.exp(-phi))
    phi, eps = phi @ w.head, 1 / (1 + np.exp(-w.eps))
    deep, plain = (((a[:, None] - a) ** 2).sum(axis=2) for a in (phi, z))
    k = ((1 - eps) * np.exp(-deep / np.exp(2 * w.kappa)) + eps) * np.exp(-plain / np.exp(2 * w.q))
    np.testing.assert_allclose(kernel(pooled, pooled), k, atol=1e-5)
    np.fill_diagonal(k, 0)
    mmd2 = (k[:20, :20].sum() + k[20:, 20:].sum()) / 380 - 2 * k[:20, 20:].mean()
    assert dt.mmd2(x, y, kernel=kernel) == pytest.approx(mmd2, abs=1e-6)

    h = (k[:20, :20] + k[20:, 20:] - k[:20, 20:] - k[20:, :20]) * (1 - np.eye(20))
    criterion = h.sum() / 380 / np.sqrt(4 * (h.sum(axis=1) / 19).var() + 1e-8)
    samples = (deep_training.TrainingRows(part, part) for part in np.split(z.astype(np.float32), 2))
    assert -deep_training._kernel_loss(kernel._network, w, *samples) == pytest.approx(criterion, rel=1e-3)


def test_false_alarms_stay_at_alpha():
    runs = [
        dt.deep_mmd_test(*pair(s, 100, 0), max_steps=20, n_resamples=99, rng=s, n_jobs=1) for s in range(50)
    ]
    assert_rate(sum(run.reject for run in runs), 50, at_most=True)
    assert_uniform([run.pvalue for run in runs])


@pytest.mark.parametrize(
    ("shape", "name"),
    [
        ((28, 28), "convolutional"),
        ((9, 16, 3), "convolutional"),
        ((101, 70), "convolutional"),
        ((3, 8, 8), "channels_first"),
        ((2, 5), "dense"),
    ],
)
def test_the_default_network_suits_the_shape(shape, name):
    network, params = deep_networks.default_network(shape, np.random.default_rng(0))
    assert network.__name__ == name
    assert jax.eval_shape(network, params, np.zeros(shape, np.float32)).ndim == 1


@pytest.mark.parametrize("stride", [1, 2])
def test_patches_give_a_convolution(stride):
    rng = np.random.default_rng(0)
    image, weights = rng.normal(size=(7, 6, 2)), rng.normal(size=(3, 3, 2))
    expected = correlate(image, weights, mode="constant")[::stride, ::stride, 1]
    assert np.allclose(deep_networks._patches(image, stride) @ weights.ravel(), expected, atol=1e-5)


def test_images_with_a_bright_patch_are_found():
    x, y = np.random.default_rng(2).integers(200, size=(2, 80, 8, 8), dtype=np.uint8)
    y[:, 2:5, 2:5] += 50
    result = dt.deep_mmd_test(x, y, max_steps=40, rng=0)
    assert result.reject and result.kernel._network is deep_networks.convolutional


def product(params, row):
    return jnp.stack([row[0] * row[1]]) * params["gain"]


def test_a_users_network_takes_rows_as_given():
    result = dt.deep_mmd_test(*pair(3, 200, 0.8), network=product, params={"gain": 1}, max_steps=40, rng=0)
    assert result.reject and result.kernel._weights.body["gain"] != 1
    with pytest.raises(dt.InputError, match="rows of 8 values"):
        dt.mmd_test(np.eye(3), np.eye(3), kernel=result.kernel)


@pytest.mark.parametrize(
    ("n", "options", "words"),
    [
        (20, {}, "use `compare`"),
        (60, {"train_fraction": 1}, "train_fraction"),
        (60, {"max_steps": 0}, "max_steps"),
        (60, {"params": {}}, "network must be"),
        (60, {"network": lambda params, row: np.asarray(row)}, "jax.numpy"),
    ],
)
def test_bad_input_is_named(n, options, words):
    with pytest.raises(dt.InputError, match=words):
        dt.deep_mmd_test(*pair(4, n, 0), **options)
