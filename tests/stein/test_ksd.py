import json
import tracemalloc

import numpy as np
import pytest
from scipy.signal import lfilter
from tolerances import assert_uniform

import discrepant as dt


def chain(seed, n, rho=0.9):
    """An AR(1) series with standard normal margins."""
    noise = np.random.default_rng(seed).normal(size=n + 200)
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise)[200:]


def pvalue(x, seed, **options):
    return dt.ksd_test(x, -x, n_resamples=99, rng=seed, n_jobs=1, **options).pvalue


def rejects(x, seed, **options):
    return pvalue(x, seed, **options) <= 0.05


def test_level_and_power():
    samples = np.random.default_rng(0).normal(size=(400, 60, 2))
    assert_uniform([pvalue(x, seed) for seed, x in enumerate(samples)])
    assert all(rejects(x + 0.8, seed) for seed, x in enumerate(samples[:20]))


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
def test_a_chain_keeps_its_level_unless_it_is_called_independent():
    assert_uniform([pvalue(chain(seed, 600, 0.8), seed, ordered=True) for seed in range(200)])
    assert sum(rejects(chain(seed, 600, 0.8), seed, independent=True) for seed in range(40)) > 10
    assert all(rejects(chain(seed, 1000, 0.8) + 1, seed, ordered=True) for seed in range(5))


def test_doubts_about_a_chain_are_warnings_and_notes():
    with pytest.warns(dt.DiscrepantWarning, match="independent draws"):
        assert dt.ksd_test(chain(0, 100), np.negative, ordered=True).unit == "block"


def test_a_rejection_that_a_bound_may_have_caused_says_so():
    rng = np.random.default_rng(0)
    x = rng.exponential(size=500)
    assert "stops abruptly" in dt.ksd_test(x, -np.ones(500), rng=0).notes[0]
    assert "stops abruptly near 3" in dt.ksd_test(3 - x, np.ones(500), rng=0).notes[0]
    assert not dt.ksd_test(np.log(x), 1 - x, rng=0).reject
    shifted = dt.ksd_test(rng.normal(size=(500, 20)) + 0.3, np.negative, rng=0)
    assert shifted.reject and not shifted.notes


def test_ksd2_is_the_mean_over_distinct_pairs():
    x = np.random.default_rng(1).normal(size=30)
    s, r = 1 - x, x[:, None] - x
    u = 1 + r**2 / 4
    h = np.outer(s, s) / u**0.5 + ((s[:, None] - s) * r + 1) / u**1.5 / 4 - 3 * r**2 / u**2.5 / 16
    assert dt.ksd_test(x, s, bandwidth=2).ksd2 == pytest.approx([h[~np.eye(30, dtype=bool)].mean()])
    assert dt.ksd_test(x, s, bandwidth="median").bandwidths == pytest.approx([np.median(r[r > 0])])


def test_the_seed_replays_a_run_whatever_the_threads_or_units():
    x = np.random.default_rng(2).normal(size=(900, 3))
    first = dt.ksd_test(x, -x, n_jobs=1)
    assert dt.ksd_test(x.tolist(), np.negative, rng=first.seed, n_jobs=2).to_dict() == first.to_dict()
    units = np.array([1e-6, 1, 1e6])
    scaled = dt.ksd_test(x * units + 5, -x / units, rng=first.seed)
    assert scaled.statistic == pytest.approx(first.statistic, abs=1e-2)
    assert json.loads(json.dumps(first.to_dict(), allow_nan=False))["unit"] == "bin"


def test_a_callable_gets_a_copy_in_the_shape_given():
    x = np.random.default_rng(3).normal(size=(40, 2, 3))
    kept = x.copy()

    def negate_in_place(rows):
        assert rows.shape == x.shape
        rows *= -1
        return rows

    assert dt.ksd_test(x, negate_in_place, rng=0).pvalue == dt.ksd_test(kept, -kept, rng=0).pvalue
    np.testing.assert_array_equal(x, kept)


def test_identical_rows_are_no_sample_of_a_density():
    assert dt.ksd_test(np.zeros(50), np.zeros(50), rng=0).reject


def test_no_matrix_of_all_pairs_is_held():
    x = np.random.default_rng(4).normal(size=(6000, 2))
    dt.ksd_test(x[:600], np.negative)
    tracemalloc.start()
    dt.ksd_test(x, -x, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2


X = np.random.default_rng(5).normal(size=(30, 2))


@pytest.mark.parametrize(
    ("x", "gradient", "options", "words"),
    [
        (X, X[:, 0], {}, "not its value"),
        (X, X[:-1], {}, "shape"),
        (X, None, {}, "gradient at every row"),
        (X, lambda x: 1.0, {}, "gradient at every row"),
        (X, np.where(X > 1, np.nan, X), {}, "grad_log_density"),
        (np.where(X > 1, np.inf, X), X, {}, "row"),
        (X, X * 1e200, {}, "overflow"),
        (X[:3], X[:3], {}, "at least 8 rows"),
        (X, X, {"bandwidth": -1}, "bandwidth"),
        (X, X, {"bandwidth": "wide"}, "bandwidth"),
        (X, X, {"n_resamples": 5}, "Too few resamples"),
    ],
)
def test_bad_input_is_named(x, gradient, options, words):
    with pytest.raises(dt.InputError, match=words):
        dt.ksd_test(x, gradient, **options)
