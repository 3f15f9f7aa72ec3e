"""A column's distance, its sentence and its histogram, and the gates."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import discrepant as dt
from discrepant._cli import app
from discrepant._explain.distance import Dependence, chance_variation, distance
from discrepant._explain.histogram import histogram
from discrepant._inference.clusters import Clusters
from discrepant._inference.units import Lookup
from discrepant._table.table import Column
from discrepant._table.tally import Pooled, Tally
from discrepant._tasks.gates.comparisons import judge_samples
from discrepant._tasks.gates.rules import NO_RULES
from discrepant.testing import assert_same_distribution

pytestmark = pytest.mark.usefixtures("compiled")

NUMBER, CATEGORY = Column("v", "number"), Column("v", "category")


def pooled(x, y):
    return Pooled.of(Tally.of(np.asarray(x, float)), Tally.of(np.asarray(y, float)))


def measure(column, x, y, dependence=None):
    return distance(column, pooled(x, y), (x, y), dependence)


def first_column(x, y):
    return dt.compare({"v": x}, {"v": y}, include="v", n_resamples=199, rng=0, n_jobs=1).columns[0]


def test_numbers_have_kolmogorovs_distance():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=70).round(1), rng.normal(0.5, size=45).round(1)
    assert measure(NUMBER, x, y).value == pytest.approx(stats.ks_2samp(x, y).statistic)
    assert measure(NUMBER, x, x).value == 0 and measure(NUMBER, x, y + 99).value == 1


def test_missing_is_a_value_at_neither_end():
    x = np.arange(100.0)
    y = np.where(x < 30, np.nan, x)
    assert measure(NUMBER, x, y).value == measure(NUMBER, -x, -y).value == pytest.approx(0.3)
    assert measure(NUMBER, x, x * np.nan).value == measure(CATEGORY, x % 3, x * np.nan).value == 1


def test_chance_variation_is_the_mean_over_all_splits():
    codes, variations = np.array([0, 0, 0, 0, 1, 1, 1, 2, 2, 3]), []
    totals = np.bincount(codes)
    for rows in itertools.combinations(range(10), 4):
        x = np.bincount(codes[list(rows)], minlength=4)
        variations.append(np.abs(x / 4 - (totals - x) / 6).sum() / 2)
    assert chance_variation(totals, 4, 6) == pytest.approx(np.mean(variations))


def test_a_thousand_levels():
    x, y = np.random.default_rng(0).integers(1000, size=(2, 5000))
    same, half = measure(CATEGORY, x, y), measure(CATEGORY, x, y + 500)
    assert same.value < 0.02 and same.low == 0
    assert half.low < 0.5 < half.high and half.value == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("column", [NUMBER, CATEGORY])
@pytest.mark.parametrize("shift", [0, 1])
@pytest.mark.parametrize("size", [1, 10])
def test_intervals_cover(column, shift, size):
    """Groups of `size` rows share most of their value. As categories, the values are cut at 0.5."""
    rng, runs, covered = np.random.default_rng(0), 300, 0
    truth, group = 2 * stats.norm.cdf(shift / 2) - 1, np.arange(300) // size
    groups = group, group + 300
    dependence = Dependence(Clusters(Lookup(groups), 600, False), groups) if size > 1 else None
    for _ in range(runs):
        x, y = 0.8 * rng.normal(size=(2, 300))[:, group] + 0.6 * rng.normal(size=(2, 300)) + [[0], [shift]]
        if column is CATEGORY:
            x, y = (x > 0.5) * 1.0, (y > 0.5) * 1.0
        found = measure(column, x, y, dependence)
        covered += found.low <= truth <= found.high
    assert covered / runs >= 0.92  # 95%, less 2.4 standard errors
    assert found.high - found.low < 0.25 * size**0.5


@pytest.mark.parametrize(
    ("share", "change", "words"),
    [
        (0.03, lambda v: v * 100, "far above the usual"),
        (0.1, lambda v: 1e9, "value 1,000,000,000, far above"),
        (0.1, lambda v: np.inf, "value inf, far above"),
        (0.3, lambda v: -1e308, "value -1e+308, far below"),
    ],
)
def test_outliers_are_stated_and_leave_the_histogram_its_shape(share, change, words):
    x, y = np.random.default_rng(0).lognormal(2, 0.5, (2, 1000))
    column = first_column(x, np.where(np.arange(1000) * 383 % 1000 < 1000 * share, change(y), y))
    assert words in column.summary and column.summary.endswith(f"0% -> {share:.0%}")
    bars = column._histogram
    assert max(bars.x) < 0.25 and sum(bars.y) == pytest.approx(1)
    assert sum(bars.y[-bars.off_axis :]) == pytest.approx(share, abs=0.01)


def test_the_last_date_is_shown_as_a_date():
    x, y = np.datetime64("2020-01-01") + np.random.default_rng(0).integers(900, size=(2, 500))
    y[::16] = np.datetime64("9999-12-31")
    assert first_column(x, y).summary.startswith("value 9999-12-31, long after the usual 2020-01-")


def test_wholly_new_categories_are_counted_together():
    x, y = np.random.default_rng(0).integers(200, size=(2, 2000))
    words = first_column([f"a{k}" for k in x], [f"b{k}" for k in y]).summary
    assert words == "200 new categories, 100%; 200 lost categories, 100%"


def test_every_histogram_holds_every_row():
    rng = np.random.default_rng(0)
    odd = [0.0, 1.0, np.nan, np.inf, -np.inf, 1.7e308, -1.7e308, 5e-324]
    for _ in range(300):
        x, y = (
            np.where(
                rng.random(60) < rng.choice([0, 0.1, 0.7, 1]), rng.choice(odd[: rng.integers(1, 9)], 60), v
            )
            for v in rng.standard_cauchy((2, 60))
        )
        bars = histogram(NUMBER, pooled(x, y))
        assert sum(bars.x) == pytest.approx(1) == sum(bars.y) and min(*bars.x, *bars.y) >= 0


@pytest.fixture(scope="module")
def tables():
    x, y = (
        pd.DataFrame(rows, columns=["a", "b"]) for rows in np.random.default_rng(0).normal(size=(2, 800, 2))
    )
    return {
        "x": x,
        "same": y,
        "shifted": y.assign(a=y.a + 0.5),
        "nulls": y.assign(a=y.a.mask(y.index < 30)),
        "gone": y[["a"]],
    }


@pytest.mark.parametrize(
    ("name", "flags", "status"),
    [
        ("same", "--fail-if-broken --max-distance 0.01", 0),
        ("shifted", "--fail-if-broken --max-distance 0.3", 0),
        ("shifted", "--max-distance 0.1", 3),
        ("nulls", "--max-distance 0.1", 0),
        ("nulls", "--fail-if-broken", 3),
        ("nulls", "--fail-if-different --min-auc 0.6", 0),
        ("gone", "--fail-if-different", 0),
        ("gone", "--fail-if-broken", 3),
        ("same", "--max-distance 10", 2),
        ("same", "--max-distance nan", 2),
        ("same", "--fail-if-broken --kernel gaussian", 2),
    ],
)
def test_the_commands_gates(tables, tmp_path, name, flags, status):
    paths = [str(tmp_path / f"{each}.csv") for each in ("x", name)]
    for path, each in zip(paths, ("x", name), strict=True):
        tables[each].to_csv(path, index=False)
    done = CliRunner().invoke(app, ["compare", *paths, *f"{flags} --json --seed 0 --resamples 99".split()])
    assert done.exit_code == status
    if name == "nulls":
        (found,) = json.loads(done.stdout)["breaks"]
        assert (found["kind"], found["column"], found["rows"]) == ("missing", "a", list(range(30)))


def test_the_assertions_gates(tables):
    def check(name, **gates):
        return assert_same_distribution(tables["x"], tables[name], n_resamples=199, **gates)

    assert check("shifted", max_distance=0.3, fail_if_broken=True).reject
    with pytest.raises(AssertionError, match=r"distance is above 0\.1 in a \(0\."):
        check("shifted", max_distance=0.1)
    with pytest.raises(AssertionError, match="1 column is broken: b"):
        check("gone", fail_if_broken=True)
    with pytest.raises(dt.InputError, match="max_distance"):
        check("same", max_distance=-1)


def test_gates_fail_closed(tables):
    names = [f"n{i}" for i in range(100)]
    result = dt.compare({"v": names[:50]}, {"v": names[50:]}, include="v", n_resamples=99, rng=0)
    assert result.columns[0].distance is None and any("No distance" in note for note in result.notes)
    assert "could not be estimated in v. Ignore" in str(
        judge_samples(result, NO_RULES.with_flags(max_distance=1))
    )
    result = replace(result, reject=True, effect=replace(result.effect, auc=None))
    assert not judge_samples(result, NO_RULES.with_flags(True, min_auc=1.0)).passed
