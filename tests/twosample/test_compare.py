import json
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from tolerances import assert_rate, assert_uniform

import discrepant as dt


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def flagged(entries):
    return [getattr(entry, "name", None) or entry.names for entry in entries if entry.reject]


def customers(seed, n=300):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "income": rng.lognormal(10, 1, n),
            "channel": rng.choice(["shop", "phone", "post"], n),
            "member": rng.random(n) < 0.3,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n), "D"),
        }
    )


def test_one_shifted_column_is_named_with_its_size():
    x, y = normal(0, 2, 400, 20)
    y[:, 7] += 1
    result = dt.compare(x, y, rng=0)
    assert (result.pvalue, result.exact, result.method) == (0.001, True, "compare-quadratic")
    assert flagged(result.columns) == ["7"]
    assert result.columns[0].summary == f"median {np.median(x[:, 7]):.3g} -> {np.median(y[:, 7]):.3g}"
    assert result.effect.low < 0.76 < result.effect.high < result.effect.low + 0.12  # the best possible AUC
    for row in result.rows:
        value = (x if row.sample == "x" else y)[row.index, 7]
        assert float(row.values["7"]) == pytest.approx(value, rel=1e-5)
        assert (value < 0) == (row.sample == "x") == (row.witness > 0)
    assert len(result.rows) == 10


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("income", lambda c: c.mask(np.arange(300) % 25 < 3), "missing 0% -> 12%"),
        ("channel", lambda c: c.mask(np.arange(300) % 25 < 2, "web"), "new category 'web', 8%"),
        ("channel", lambda c: c.replace("post", "shop"), "lost category 'post'"),
        (
            "channel",
            lambda c: c.mask(np.arange(300) % 10 < 1, [f"c{i}" for i in range(300)]),
            "30 new categories, 10%",
        ),
        ("income", lambda c: c.round(-3), "as from rounding: 0% -> "),
        ("member", lambda c: ~c, "true "),
        ("joined", lambda c: c + pd.Timedelta(days=200), "median 2021-"),
        ("age", lambda c: 49 + (c - 49) // 2, "spread (middle 80%)"),
        ("income", lambda c: c.mask(np.arange(300) % 10 < 1, 20_000.0), "value 20000: 0% -> 10%"),
    ],
)
def test_each_kind_of_change_is_described(column, change, words):
    x, y = customers(0), customers(1)
    y[column] = change(y[column])
    first = dt.compare(x, y, n_resamples=199, rng=0).columns[0]
    assert (first.name, first.reject) == (column, True)
    assert words in first.summary
    assert sum(first._histogram.x) == pytest.approx(1) == sum(first._histogram.y)


@pytest.mark.parametrize("width", [6, 400])
def test_a_flipped_correlation_names_its_pair(width):
    x, y = normal(0, 2, 300, width)
    x[:, 4], y[:, 4] = 0.8 * x[:, 1] + 0.6 * x[:, 4], -0.8 * y[:, 1] + 0.6 * y[:, 4]
    result = dt.compare(x, y, n_resamples=499, rng=0)
    assert result.pvalue == 0.002
    assert flagged(result.pairs) == [("1", "4")]
    assert result.pairs[0].summary.startswith("rank correlation 0.")
    assert result.effect.auc > 0.8


def test_curved_and_categorical_relations_are_named():
    x, y = customers(0, 500), customers(1, 500)
    y["income"] = np.sort(y["income"])[np.argsort(np.argsort((y["age"] - 49) ** 2 + 200 * normal(2, 500)))]
    y["member"] = np.random.default_rng(3).random(500) < np.where(y["channel"] == "post", 0.7, 0.1)
    pairs = {
        pair.names: pair.summary for pair in dt.compare(x, y, n_resamples=199, rng=0).pairs if pair.reject
    }
    assert set(pairs) == {("age", "income"), ("channel", "member")}
    assert "U-shaped relation to 'age'" in pairs["age", "income"]
    assert "channel = " in pairs["channel", "member"]


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("rho", [0, 0.8])
def test_shifted_margins_do_not_name_their_pair(rho):
    pvalues = []
    for seed in range(20):
        rows = normal(seed, 400, 2) @ np.array([[1, rho], [0, (1 - rho**2) ** 0.5]])
        result = dt.compare(rows[:320], np.exp(rows[320:]) + 1, n_resamples=39, rng=seed, n_jobs=1)
        assert len(flagged(result.columns)) == 2
        pvalues.append(result.pairs[0].pvalue)
    assert sum(pvalue <= 0.05 for pvalue in pvalues) <= 3
    assert_uniform(pvalues, at_most=True)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda rows: rows * [1, 1000, 1],
        lambda rows: rows + 1.7e9,
        lambda rows: (rows + 1e6).astype(np.float32),
        lambda rows: rows * 1e-200,
        lambda rows: np.vstack([rows, [1e12, 0, 0]]),
        lambda rows: np.vstack([rows, [1.7e308, -1.7e308, 0], [np.inf, np.nan, -np.inf]]),
        lambda rows: np.random.default_rng(0).permutation(np.vstack([rows, np.zeros((4 * len(rows), 3))])),
    ],
)
def test_awkward_numbers_do_not_hide_a_shift(spoil):
    x, y = normal(0, 2, 150, 3)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        result = dt.compare(spoil(x), spoil(y + np.array([1, 0, 0])), n_resamples=199, rng=0)
    assert flagged(result.columns) == ["0"]
    json.dumps(result.to_dict(), allow_nan=False)


def test_units_names_and_libraries_do_not_matter():
    x, y = customers(0), customers(1)
    expected = dt.compare(x, y, n_resamples=199, rng=0)
    rescaled = (frame.assign(income=frame["income"] * 1024) for frame in (x, y))
    shuffled = pl.from_pandas(x), pl.from_pandas(y[y.columns[::-1]].rename(columns=str.upper))
    for a, b in (rescaled, shuffled):
        result = dt.compare(a, b, n_resamples=199, rng=0)
        assert (result.pvalue, result.statistic) == (expected.pvalue, pytest.approx(expected.statistic))


def test_identifiers_are_left_out_until_included():
    x, y = customers(0).assign(row=range(300)), customers(1).assign(row=range(300, 600))
    result = dt.compare(x, y, n_resamples=99, rng=0)
    assert "row" not in [column.name for column in result.columns]
    assert "include=" in " ".join(result.notes)
    assert flagged(dt.compare(x, y, include=["row"], n_resamples=99, rng=0).columns)[0] == "row"


@pytest.mark.parametrize("method", ["quadratic", "linear"])
def test_nothing_to_find(method):
    constant = dt.compare(np.full((700, 2), 0.1), np.full((333, 2), 0.1), method=method)
    assert (constant.pvalue, constant.effect.auc, constant.rows) == (1, 0.5, ())
    rows = normal(0, 200, 4)
    twice = dt.compare(rows, rows, method=method, rng=0)
    assert twice.pvalue > 0.95
    assert twice.effect.low < 0.5 < twice.effect.high
    assert "200 of the second sample's 200 rows also appear" in twice.notes[0]


def test_unequal_sizes_find_a_smaller_spread():
    assert dt.compare(normal(0, 200, 3), normal(1, 40, 3) / 2, n_resamples=199, rng=0).pvalue == 0.005


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
@pytest.mark.parametrize("method", ["quadratic", "linear"])
def test_false_alarms_on_an_awkward_table(method):
    """Sorted, with a lone gap, a constant, a copy and ties: all that round-off could turn into a label."""
    hits = covered = 0
    for seed in range(60):
        rows = normal(seed, 53, 5)
        rows[:, 1], rows[:, 2], rows[:, 3] = 0.1, rows[:, 0] / 3, rows[:, 3].round()
        rows[seed % 53, 4] = np.nan
        x, y = rows[:19], rows[19:]
        result = dt.compare(
            x[x[:, 0].argsort()], y, n_resamples=19, alpha=0.2, method=method, rng=seed, n_jobs=1
        )
        hits += result.reject
        covered += result.effect.low <= 0.5 <= result.effect.high
    assert_rate(hits, 60, 0.2)
    assert_rate(60 - covered, 60, at_most=True)


def test_seed_replays_on_any_number_of_threads():
    x, y = customers(0, 900), customers(1, 700)
    first = dt.compare(x, y, n_resamples=99, n_jobs=1)
    assert dt.compare(x, y, n_resamples=99, rng=first.seed, n_jobs=3).to_dict() == first.to_dict()


def test_json_keys():
    data = dt.compare(normal(0, 60, 2), normal(1, 60, 2) + 3, n_resamples=99, rng=0).to_dict()
    assert set(data) >= {
        "schema",
        "method",
        "statistic",
        "pvalue",
        "reject",
        "exact",
        "seed",
        "null_distribution",
        "notes",
    }
    assert set(data["effect"]) == {"auc", "low", "high"}
    assert set(data["columns"][0]) == {"name", "pvalue", "reject", "summary", "distance", "low", "high"}
    assert set(data["pairs"][0]) == {"names", "pvalue", "reject", "summary"}
    assert set(data["rows"][0]) == {"sample", "index", "witness", "values"}
    assert len(data["null_distribution"]) == 99


@pytest.mark.parametrize(
    ("m", "n", "options", "message"),
    [
        (1, 50, {}, "x has only one row"),
        (50, 0, {}, "no rows"),
        (3, 3, {}, "Too few rows"),
        (50, 50, {"n_resamples": 5}, "Too few resamples"),
        (50, 50, {"method": "quick"}, "method must be"),
        (50, 50, {"method": "linear", "device": "gpu"}, "Choose one"),
    ],
)
def test_refusals(m, n, options, message):
    with pytest.raises(dt.InputError, match=message):
        dt.compare(normal(0, m, 2), normal(1, n, 2), **options)


@pytest.mark.parametrize(("m", "n"), [(2, 6), (4, 4), (40, 3)])
def test_the_smallest_samples_that_can_reach_alpha(m, n):
    result = dt.compare(normal(0, m, 2), normal(1, n, 2) + 50, rng=0)
    assert result.pvalue < 0.15
    assert 0 <= result.effect.low <= result.effect.auc <= result.effect.high <= 1
