import itertools
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import KERNELS, gaussian, naive_mmd2
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits
from tolerances import assert_rate

import discrepant as dt
from discrepant.kernels import Energy, Gaussian, Matern, Polynomial

pytestmark = pytest.mark.usefixtures("compiled")


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def test_known_values():
    x, y, kernel = [0, 1, 2, 4], [1, 3, 5, 8], Gaussian(8**0.5)
    assert dt.mmd2(x, y, kernel=kernel) == pytest.approx(-0.0556154415, abs=1e-10)
    assert dt.mmd2(x, y, kernel=kernel, biased=True) == pytest.approx(0.2295005431, abs=1e-10)


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")  # The rows run writer by writer.
def test_known_values_on_digits():
    digits = load_digits()
    x, y = (digits.images[digits.target == label][:100] for label in (0, 1))
    result = dt.mmd_test(x, y, rng=0)
    assert result.bandwidth == pytest.approx(51.33225107, abs=1e-8)
    assert result.statistic == pytest.approx(0.67146919, abs=1e-8)
    assert dt.mmd2(x, y, biased=True) == pytest.approx(0.67865438, abs=1e-8)
    assert result.pvalue == 1 / 1000


@pytest.mark.parametrize("name", KERNELS)
def test_each_kernel_matches_its_formula_and_the_double_sum(name):
    kernel, formula = KERNELS[name]
    # Rounding makes ties, where a square root magnifies any error in the distance.
    x, y = normal(0, 301, 3).round(), (normal(1, 410, 3) + 0.3).round(1)
    np.testing.assert_allclose(kernel(x[:40], y[:30]), formula(x[:40], y[:30]), atol=1e-12)
    assert dt.mmd2(x, y, kernel=kernel, biased=True) == pytest.approx(
        naive_mmd2(x, y, formula, True), abs=1e-10
    )
    expected = naive_mmd2(x, y, formula)
    assert dt.mmd2(x, y, kernel=kernel) == pytest.approx(expected, abs=1e-10)
    assert dt.mmd_test(x, y, kernel=kernel, rng=0).statistic == pytest.approx(expected, abs=1e-6)


AWKWARD = {
    "offset": lambda rows: rows + 1.7e9,
    "outlier": lambda rows: np.where(np.arange(len(rows))[:, None] == 3, 1e12, rows),
    "far cluster": lambda rows: rows + 1e4 * (np.arange(len(rows)) % 20 == 0)[:, None],
    "two far clusters": lambda rows: rows + 1e7 * (np.arange(len(rows)) % 4 == 0)[:, None],
    "heavy tails": lambda rows: rows**5,
    "mostly one row": lambda rows: rows * (np.arange(len(rows)) % 5 == 0)[:, None],
    "binary": lambda rows: (rows > 0.5) / 3,
    "tiny": lambda rows: rows * 1e-100,
    "huge": lambda rows: rows * 1e100,
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_numbers_keep_their_accuracy_and_their_shift(name):
    x, y = AWKWARD[name](normal(0, 600, 4)), AWKWARD[name](normal(1, 523, 4) + 0.7)
    result = dt.mmd_test(x, y, rng=0)
    distances = pdist(np.vstack([x, y]))
    assert result.bandwidth == pytest.approx(np.median(distances[distances > 0]), rel=1e-9)
    expected = naive_mmd2(x, y, gaussian(result.bandwidth))
    assert dt.mmd2(x, y) == pytest.approx(expected, abs=1e-10)
    assert result.statistic == pytest.approx(expected, abs=1e-6)
    assert result.reject


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(2, 150), st.integers(2, 700), st.integers(1, 9), st.integers(2, 40), st.integers(0, 99))
def test_any_sizes_and_bins_use_every_row(m, n, d, max_bins, seed):
    x, y = normal(seed, m, d), 2 * normal(seed + 100, n, d)
    result = dt.mmd_test(x, y, max_bins=max_bins, n_resamples=19, rng=seed)
    assert result.statistic == pytest.approx(naive_mmd2(x, y, gaussian(result.bandwidth)), abs=1e-10)
    assert dt.mmd2(y[::-1], x) == pytest.approx(result.statistic, abs=1e-10)
    assert result.reject == (result.statistic > result.critical_value)


def test_large_samples_take_the_median_from_contents_not_order():
    x, y = normal(0, 2500, 3), normal(1, 2100, 3)
    bandwidth = dt.mmd_test(x, y, rng=0).bandwidth
    assert dt.mmd_test(y[::-1], x, rng=1).bandwidth == bandwidth
    assert bandwidth == pytest.approx(np.median(pdist(np.vstack([x, y]))), rel=0.03)


def test_one_odd_row_among_thousands_still_sets_the_bandwidth():
    x, y = np.zeros((4000, 2)), np.zeros((4000, 2))
    y[5] = 3, 4
    assert dt.mmd_test(x, y, rng=0).bandwidth == pytest.approx(5)


@pytest.mark.parametrize(
    ("x", "y"), [([0, 1, 2, 4], [1, 3, 5, 8]), ([0, 0, 1], [1, 1, 0, 2, 2]), ([1, 2], [3, 4, 9])]
)
def test_pvalue_agrees_with_enumeration(x, y):
    pooled, kernel = np.array(x + y, float)[:, None], gaussian(2)
    splits = [np.array(chosen) for chosen in itertools.combinations(range(len(pooled)), len(x))]
    values = np.array([naive_mmd2(pooled[s], np.delete(pooled, s, 0), kernel) for s in splits])
    exact = np.mean(values >= values[0] - 1e-12)
    result = dt.mmd_test(x, y, kernel=Gaussian(2), n_resamples=19_999, rng=0)
    assert_rate(result.pvalue * 20_000, 20_000, exact)
    assert np.abs(result.null_distribution[:, None] - values).min(axis=1).max() < 1e-12


@pytest.mark.parametrize(("m", "n", "max_bins"), [(20, 20, None), (53, 101, 8), (11, 211, 8)])
@pytest.mark.parametrize("kind", ["sorted", "tied"])
@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")  # Sorted rows draw one.
def test_false_alarms(m, n, max_bins, kind):
    hits = 0
    for seed in range(150):
        rows = normal(seed, m + n, 1)
        x, y = (
            (rows[:m].round(), rows[m:].round())
            if kind == "tied"
            else (np.sort(rows[:m], 0), np.sort(rows[m:], 0))
        )
        hits += dt.mmd_test(x, y, max_bins=max_bins, n_resamples=39, alpha=0.2, rng=seed, n_jobs=1).reject
    assert_rate(hits, 150, 0.2, at_most=kind == "tied")


def test_nothing_to_find():
    assert dt.mmd_test(np.full((700, 3), 0.1), np.full((333, 3), 0.1)).pvalue == 1
    for rows in (normal(0, 50, 2), normal(0, 900, 2)):
        assert dt.mmd_test(rows, rows, rng=0).pvalue > 0.99


def test_unequal_sizes_find_a_smaller_spread():
    assert dt.mmd_test(normal(0, 200, 3), normal(1, 40, 3) / 2, rng=0).reject


def test_float32_near_a_million():
    x, y = ((normal(seed, 400, 2) + 1e6 + seed / 2).astype(np.float32) for seed in (0, 1))
    assert dt.mmd_test(x, y, rng=0).pvalue == 0.001


def test_every_container_gives_the_same_result():
    x, y = np.random.default_rng(0).integers(256, size=(2, 30, 4))
    expected = dt.mmd_test(x * 1.0, y * 1.0, rng=1).to_dict()
    for convert in (
        np.ndarray.tolist,
        pd.DataFrame,
        pl.DataFrame,
        lambda a: a.astype(np.uint8).reshape(30, 2, 2),
    ):
        assert dt.mmd_test(convert(x), convert(y), rng=1).to_dict() == expected
    assert dt.mmd2(x[:, 0] > 99, y[:, 0] > 50) == dt.mmd2((x[:, :1] > 99) * 1.0, (y[:, :1] > 50) * 1.0)


def test_seed_replays_on_any_number_of_threads():
    x, y = normal(0, 2, 1300, 5)
    for rng in (None, np.random.default_rng(3), 2**70):
        first = dt.mmd_test(x, y, rng=rng, n_jobs=1)
        replay = dt.mmd_test(x, y, rng=first.seed, n_jobs=3)
        assert first.seed < 2**53
        assert json.dumps(replay.to_dict(), allow_nan=False) == json.dumps(first.to_dict())


def test_witness():
    x, y, points = normal(0, 1100, 2), normal(1, 70, 2) + 1, normal(2, 200, 2)
    kernel, formula = KERNELS["gaussian"]
    expected = formula(points, x).mean(1) - formula(points, y).mean(1)
    np.testing.assert_allclose(dt.witness(x, y, points, kernel=kernel), expected, atol=1e-12)
    gap = dt.witness(x, y, x).mean() - dt.witness(x, y, y).mean()
    assert gap == pytest.approx(dt.mmd2(x, y, biased=True))


@pytest.mark.parametrize("name", ["gaussian", "laplace", "imq", "matern-2.5"])
def test_linear_method_estimates_the_same_statistic(name):
    x, y = normal(0, 300, 2) + 1e9, normal(1, 200, 2) * 1.5 + 1e9 + 1
    kernel, formula = KERNELS[name]
    runs = [dt.mmd_test(x, y, kernel=kernel, method="linear", n_resamples=19, rng=seed) for seed in range(12)]
    values = np.array([run.statistic for run in runs])
    assert abs(values.mean() - naive_mmd2(x, y, formula)) < 4.5 * values.std(ddof=1) / 12**0.5
    assert {run.method for run in runs} == {"mmd-linear"}


def test_notes_say_what_the_test_cannot_see():
    assert "too few" in dt.mmd_test([1, 2, 3], [7, 8, 9]).notes[0]
    assert "not characteristic" in dt.mmd_test(*normal(0, 2, 20), kernel=Polynomial()).notes[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": [[0, 1], [2, np.nan], [1, 1]]}, r"row 1.*column.*1"),
        ({"y": [[0, 1], [2, 2], [np.inf, 1]]}, r"row 2.*column.*0"),
        ({"x": [[0, 1]]}, "one row"),
        ({"x": np.empty((0, 2))}, "no rows"),
        ({"x": np.ones((5, 3))}, "columns"),
        ({"x": [[0, 1], [1e300, 1], [2, 2]]}, "overflow"),
        ({"n_resamples": 9}, "at least 19"),
        ({"n_resamples": 99.5}, "whole number"),
        ({"alpha": 5}, "between 0 and 1"),
        ({"alpha": float("nan")}, "between 0 and 1"),
        ({"max_bins": 0}, "max_bins"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"rng": -1}, "seed"),
        ({"method": "fast"}, "'quadratic' or 'linear'"),
        ({"method": "linear", "kernel": Energy()}, "needs a Gaussian"),
        ({"device": "tpu"}, "'cpu' or 'gpu'"),
        ({"kernel": Gaussian}, "instance"),
        ({"kernel": "rbf"}, "instance"),
        ({"kernel": lambda a, b: 1.0}, "matrix of all their pairs"),
        ({"kernel": lambda a, b: np.exp(-((a - b) ** 2).sum())}, "matrix of all their pairs"),
        ({"kernel": lambda a, b: a @ b.T * np.nan}, "NaN"),
        ({"kernel": lambda a, b: a[:, :1] - 2 * b[:, 0]}, "not symmetric"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(dt.InputError, match=message):
        dt.mmd_test(**{"x": normal(0, 9, 2), "y": normal(1, 9, 2), **changes})


@pytest.mark.parametrize(
    "make",
    [
        lambda: Gaussian(0),
        lambda: Gaussian("mean"),
        lambda: Matern(nu=2),
        lambda: Polynomial(0),
        lambda: Gaussian()([1], [2]),
    ],
)
def test_kernels_refuse_bad_settings(make):
    with pytest.raises(dt.InputError):
        make()


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
def test_red_and_white_wine_differ(data):
    red, white = (data / f"wine/winequality-{colour}.csv" for colour in ("red", "white"))
    assert dt.mmd_test(red, white, rng=0).pvalue == 0.001
