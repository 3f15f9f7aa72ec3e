"""Large comparisons that the single columns settle."""

from dataclasses import replace

import numpy as np
import pytest

import discrepant as dt
from discrepant._pipeline import early, sums
from discrepant._table import dataset


@pytest.fixture
def samples(monkeypatch):
    """Four times the rows of the subsample. The last column has three values."""
    monkeypatch.setattr(dataset, "_SAMPLE_ROWS", (1500, 1500))
    rng = np.random.default_rng(0)
    return np.dstack([rng.normal(size=(2, 3000, 3)), rng.integers(3, size=(2, 3000))])


def compared(x, y, **options):
    return dt.compare(x, y, method="linear", independent=True, n_resamples=99, rng=0, **options)


@pytest.mark.parametrize("given", [(), 3, 2], ids=["plain", "category", "number"])
def test_sparing_the_joint_views_changes_only_the_statistic(samples, monkeypatch, given):
    x, y = samples
    y[:, 0] += 0.4
    y[::10, 1:3] = 2 + 0.1 * y[::10, 1:3]
    spared = compared(x, y, given=given)
    monkeypatch.setattr(sums, "may_settle", lambda *_: False)
    whole = compared(x, y, given=given)
    assert spared.statistic != whole.statistic
    assert whole.segments
    statistics = {"statistic": 0, "null_distribution": None}
    assert repr(vars(replace(spared, **statistics))) == repr(vars(replace(whole, **statistics)))


def test_a_wrong_guess_leaves_the_whole_test(samples, monkeypatch):
    x, y = samples
    y[:, 1] = 0.8 * y[:, 1] + 0.6 * y[:, 0]
    whole = compared(x, y)
    monkeypatch.setattr(sums, "may_settle", lambda *_: True)
    guessed = compared(x, y)
    assert guessed.pvalue == 0.01
    np.testing.assert_array_equal(guessed.null_distribution, whole.null_distribution)


def test_a_permutation_that_the_columns_settle_counts_as_the_most_extreme(samples, monkeypatch):
    """Otherwise the observed labelling would have two ways to win, and the level would not be exact."""
    x, y = samples
    y[:, 1] = 0.8 * y[:, 1] + 0.6 * y[:, 0]
    assert compared(x, y).pvalue == 0.01
    monkeypatch.setattr(early, "_DECISIVE", 0.0)  # Some labelling always leads by this much.
    result = compared(x, y)
    assert result.pvalue == 0.02
    assert result.null_distribution.max() == result.statistic


def test_a_change_in_a_given_number_settles_nothing(samples, monkeypatch):
    x, y = samples
    y[:, 2] += 0.5
    for rows in (x, y):
        rows[:, 0] += 2 * rows[:, 2]
    whole = compared(x, y, given=2)
    monkeypatch.setattr(sums, "may_settle", lambda *_: True)
    guessed = compared(x, y, given=2)
    assert not guessed.reject
    np.testing.assert_allclose(guessed.null_distribution, whole.null_distribution, atol=1e-4)
