import functools
import tracemalloc

import numpy as np
import pytest
from oracles import ar1, gaussian
from scipy import stats
from tolerances import assert_rate, assert_uniform

import discrepant as dt
from discrepant._engine.backends.numba import GaussianTiles
from discrepant._engine.forms import quadratic_forms
from discrepant._engine.jit import new_job
from discrepant._engine.workers import Threads
from discrepant._inference.autocorrelation import correlation_times
from discrepant._inference.bins import Bins, keyed_shuffle
from discrepant._inference.pvalues import combine, step_down, surprise
from discrepant._inference.ranks import centred_ranks
from discrepant._inference.statistic import FeatureMMD, smaller_side


@functools.lru_cache(maxsize=1)
def dense_ladder(n_units):
    """Rows, their units and weights, and the sums of six kernels over each pair of units."""
    rng = np.random.default_rng(n_units)
    rows, weights = rng.normal(size=(1200, 2)), rng.integers(-1, 2, size=(n_units, 5))
    offsets = np.r_[0, np.sort(rng.choice(np.arange(1, 1200), n_units - 1, replace=False)), 1200]
    dense = (gaussian(4.0 / 2**k)(rows, rows) - np.eye(1200) for k in range(6))
    sums = [np.add.reduceat(np.add.reduceat(each, offsets[:-1], 0), offsets[:-1], 1) for each in dense]
    return rows, offsets, weights, sums


@pytest.mark.parametrize(("slack", "tolerance"), [(0, 1e-11), (1e4, 2e-4)])
@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("n_units", [2, 37, 1200])
def test_ladder_of_tiles_matches_the_dense_matrix(n_units, slack, tolerance, small):
    rows, offsets, weights, ladder = dense_ladder(n_units)
    with new_job(small):
        forms = quadratic_forms(GaussianTiles(rows, 4.0, 6, slack), offsets, weights, Threads(2))
    for k, sums in enumerate(ladder):
        np.testing.assert_allclose(forms.row_sums[k], sums.sum(1), atol=tolerance * sums.sum(1).max())
        np.testing.assert_allclose(
            forms.quadratic[k], np.diag(weights.T @ sums @ weights), atol=tolerance * sums.sum()
        )


@pytest.mark.parametrize("sizes", [np.full(10, 3), np.arange(2, 12)])
def test_the_mmd_of_feature_maps_is_that_of_the_dense_matrix(sizes):
    rng = np.random.default_rng(0)
    sums, mixing, diagonal = rng.normal(5, size=(10, 3, 4)), rng.random((2, 4)), rng.random((10, 3, 2))
    labels = rng.permuted(np.tile(np.arange(10)[:, None] % 2, 6), axis=0)
    values = FeatureMMD(smaller_side(labels, sizes), np.float64)(sums, mixing, diagonal).values
    for block, kernel, b in np.ndindex(3, 2, 6):
        dense = (sums[:, block] * mixing[kernel]) @ sums[:, block].T - np.diag(diagonal[:, block, kernel])
        x, y = labels[:, b], 1 - labels[:, b]
        m, n = sizes @ x, sizes @ y
        expected = x @ dense @ x / (m * (m - 1)) + y @ dense @ y / (n * (n - 1)) - 2 * x @ dense @ y / (m * n)
        assert values[block, kernel, b] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("n_units", [6, 100, 2000])
@pytest.mark.parametrize(("share", "shift"), [(0.5, 0), (0.5, 30), (0.01, 0), (0.01, 30)])
def test_float32_errs_by_less_than_its_tolerance_which_is_below_the_spread(n_units, share, shift):
    rng = np.random.default_rng(0)
    marked, sizes = np.arange(n_units) < max(share * n_units, 2), rng.integers(1, 4, n_units)
    sums = rng.standard_t(3, (n_units, 4, 8)) + shift * (marked * sizes)[:, None, None]
    sums -= sizes[:, None, None] * sums.sum(axis=0) / sizes.sum()
    labels = np.c_[marked, rng.permuted(np.tile(marked[:, None], 50), axis=0)].astype(np.int8)
    labelling, mixing = smaller_side(labels, sizes), np.r_[np.eye(8)[:1], np.ones((1, 8))]
    (values, tolerance), (exact, _) = (
        FeatureMMD(labelling, precision)(sums, mixing, sums**2 @ mixing.T)
        for precision in (np.float32, np.float64)
    )
    assert (np.abs(values - exact).max(axis=2) < tolerance).all()
    assert (tolerance < exact[:, :, 1:].std(axis=2)).all()


@pytest.mark.parametrize(("n", "max_bins"), [(20_000, 256), (3000, None)])
def test_no_matrix_of_all_pairs_is_held(n, max_bins):
    x, y = np.random.default_rng(0).normal(size=(2, n, 2))
    dt.mmd_test(x[:300], y[:300])
    tracemalloc.start()
    dt.mmd_test(x, y, max_bins=max_bins, n_resamples=19, n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


@pytest.mark.parametrize("n", [1, 2, 63, 64, 65, 1009])
def test_keyed_shuffle_is_a_permutation_in_any_chunks(n):
    keys = np.random.default_rng(n).integers(2**64, size=10, dtype=np.uint64)
    whole = keyed_shuffle(np.arange(n), n, keys)
    assert sorted(whole) == list(range(n))
    assert keyed_shuffle(np.arange(n // 2, n), n, keys).tolist() == whole[n // 2 :].tolist()


def test_keyed_shuffle_sends_neighbours_anywhere():
    keys = np.random.default_rng(0).integers(2**64, size=(6000, 10), dtype=np.uint64)
    pairs = np.array([keyed_shuffle(np.arange(2), 11, key) for key in keys])
    counts = np.bincount(pairs @ [11, 1], minlength=121).reshape(11, 11)[~np.eye(11, dtype=bool)]
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize(("m", "n"), [(40, 40), (997, 1301), (5000, 31)])
def test_bins_hold_every_row_once_and_permutations_keep_the_sizes(m, n):
    rng = np.random.default_rng(0)
    units = Bins.draw((m, n), 64, rng).units(50, rng)
    order = units.order((m, n), rng)
    assert sorted(order) == list(range(m + n))
    assert ((order < m) == np.repeat(units.labels[:, 0] == 0, units.sizes)).all()
    assert (units.sizes @ (units.labels == 0) == m).all()
    assert len(set(units.sizes[units.free])) == 1
    assert (units.labels[~units.free] == units.labels[~units.free, :1]).all()


def test_surprise_treats_all_resamples_alike_and_tracks_the_tail():
    rng = np.random.default_rng(0)
    values, order = rng.exponential(size=(200, 1000)), rng.permutation(1000)
    np.testing.assert_allclose(surprise(values[:, order]), surprise(values)[:, order])
    values[:, 0] = 7
    assert np.median(surprise(3 * values - 5)[:, 0]) == pytest.approx(7, abs=0.2)


def test_combining_keeps_the_level_and_one_light_statistic_reaches_the_floor():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(1500, 3, 40)) ** np.array([[1], [2], [5]])
    pvalues = [combine(values)[1] for values in draws]
    assert_rate(sum(pvalue <= 0.1 for pvalue in pvalues), 1500, 0.1)
    assert_uniform(pvalues)
    values = rng.normal(size=(30, 1000)) ** 2
    values[0, 0] = 200
    assert combine(values, weights=np.r_[0.01, np.ones(29)])[1] == 0.001


def test_round_off_is_never_evidence_and_nan_is_never_a_verdict():
    assert combine(1 + 1e-15 * (np.arange(100) == 0)[None])[1] == 1
    with pytest.raises(FloatingPointError):
        combine(np.array([[np.nan, *range(30)]]))


def test_step_down_matches_its_definition():
    evidence = np.random.default_rng(0).normal(size=(6, 200))
    evidence[:, 0] += np.arange(6) / 2
    order, running = np.argsort(-evidence[:, 0]), 0
    for place, row in enumerate(order):
        running = max(running, (evidence[order[place:], 1:].max(0) >= evidence[row, 0]).sum())
        assert step_down(evidence)[row] == running


def test_ranks_match_scipy():
    values = np.random.default_rng(0).normal(size=(50, 3)).round()
    values[::7, 1] = np.nan
    expected = (stats.rankdata(values, axis=0, nan_policy="omit") - 0.5) / np.isfinite(values).sum(0) - 0.5
    np.testing.assert_allclose(centred_ranks(values), expected, atol=1e-15)


@pytest.mark.parametrize("rho", [0, 0.5, 0.9])
def test_correlation_time_of_an_autoregression(rho):
    times = correlation_times(ar1(np.random.default_rng(0), 20_000, 8, rho))
    assert times.mean() == pytest.approx((1 + rho) / (1 - rho), rel=0.12)
