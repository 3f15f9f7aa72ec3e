"""Shared rows, many categories, and effects that are hard to estimate."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import discrepant as dt

OPTIONS = {"n_resamples": 99, "n_jobs": 1}


def table(rng, n, width):
    frame = pd.DataFrame(rng.normal(size=(n, width))).add_prefix("v")
    return frame.assign(store=[f"S{k}" for k in rng.integers(n // 3, size=n)])


@pytest.mark.parametrize(("width", "round_off"), [(2, False), (40, False), (5, True)])
def test_a_table_does_not_differ_from_its_own_subsample(width, round_off):
    for seed in range(4):
        x = table(np.random.default_rng(seed), 600, width)
        y = x.sample(100, random_state=seed)
        if round_off:
            y = y.assign(v0=(y.v0 * 3.7 + 1 - 1) / 3.7, v1=y.v1.astype("float32"))
        result = dt.compare(x, y, rng=seed, **OPTIONS)
        assert result.pvalue > 0.02
        assert result.effect.low < 0.55
        assert "100 of the second sample's 100 rows also appear" in " ".join(result.notes)


def test_rows_that_are_equal_by_chance_get_no_note():
    for seed in range(5):
        x, y = np.random.default_rng(seed).integers(20, size=(2, 500, 3))
        assert set(map(tuple, x)) & set(map(tuple, y))
        assert not dt.compare(x, y, rng=seed, **OPTIONS).notes


def test_a_load_run_twice_is_a_break_in_the_batch_and_a_note_in_the_reference():
    x, y = np.random.default_rng(0).integers(6, size=(2, 300, 12))
    twice = np.vstack([y[:150], y[:150]])
    result = dt.compare(x, twice, rng=0, **OPTIONS)
    assert [found.kind for found in result.breaks] == ["duplicates"] and not result.notes
    old, new = (dict(zip("abcdefghijkl", rows.T, strict=True)) for rows in (x, twice))
    wider = dt.compare(old, new | {"more": twice[:, 0]}, rng=0, **OPTIONS)
    assert {found.kind for found in wider.breaks} == {"new", "duplicates"}
    notes = dt.compare(twice, x, rng=0, **OPTIONS).notes
    assert [note[:57] for note in notes] == ["150 of the first sample's 300 rows repeat an earlier row,"]


def test_thousands_of_levels_are_compared_in_full():
    """Half of the levels become twice as common as the rest. None is new, lost or among the commonest."""
    rng = np.random.default_rng(0)
    weights = np.r_[np.full(150, 6.0), np.ones(2000)]
    changed = weights * np.r_[np.ones(150), np.tile([0.5, 1.5], 1000)]
    x, y, z = (
        {"store": [f"S{k}" for k in rng.choice(2150, 8000, p=p / p.sum())], "v": rng.normal(size=8000)}
        for p in (weights, changed, weights)
    )
    result = dt.compare(x, y, method="linear", rng=0, **OPTIONS)
    assert [column.name for column in result.columns if column.reject] == ["store"]
    assert result.effect.low > 0.5
    assert not dt.compare(x, z, method="linear", alpha=0.01, rng=0, **OPTIONS).reject


def test_a_stuck_feed_has_the_largest_effect():
    x = np.random.default_rng(0).normal(size=(500, 3))
    assert dt.compare(x, np.full((100, 3), 50.0), rng=0, **OPTIONS).effect.auc == 1


def test_an_effect_that_cannot_be_estimated_is_null_and_fails_the_gate():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(300, 2)), rng.normal(1, size=(20, 2))
    options = {"groups": np.arange(320) // 10, "alpha": 0.05, "rng": 0, **OPTIONS}
    result = dt.compare(x, y, **options)
    assert result.to_dict()["effect"] == {"auc": None, "low": None, "high": None}
    assert "too few groups (2)" in str(result)
    with pytest.raises(AssertionError, match="could not be estimated"):
        dt.testing.assert_same_distribution(x, y, min_auc=0.99, **options)


def test_a_short_series_has_an_effect_near_that_of_its_changed_column():
    shortfalls = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        rows = rng.normal(size=(2700, 10)) * 0.44
        for t in range(1, len(rows)):
            rows[t] += 0.9 * rows[t - 1]
        x, y = rows[:2000], rows[2000:] + 1.5 * np.eye(10)[0]
        effect = dt.compare(x, y, ordered=True, method="linear", rng=seed, **OPTIONS).effect
        shortfalls.append(stats.mannwhitneyu(y[:, 0], x[:, 0]).statistic / (2000 * 700) - effect.auc)
    assert np.mean(shortfalls) < 0.08


@pytest.mark.parametrize(("n", "method"), [(9, "auto"), (1500, "auto"), (6000, "linear")])
def test_a_table_paired_with_its_copy_has_a_pvalue_of_one_and_a_slight_shift_is_found(n, method):
    x = np.random.default_rng(0).lognormal(size=(n, 2))
    options = {"paired": True, "method": method, "n_resamples": 99, "rng": 0}
    assert dt.compare(x, x.copy(), **options).pvalue == 1
    assert dt.compare(x, x + 0.05 / n**0.5, **options).reject
