"""A few absurd values, repeated rows and a constant factor are breaks. What only resembles them is not."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import discrepant as dt
from discrepant._checks import level
from discrepant._checks.base import Record, TalliedColumn
from discrepant._checks.kinds import CHECKS, absurd
from discrepant._checks.kinds.absurd import Absurd
from discrepant._checks.kinds.factor import Factor
from discrepant._checks.profile import Profile
from discrepant._table.table import Column, Part
from discrepant._tasks.gates.comparisons import judge_samples
from discrepant._tasks.gates.rules import Rules
from discrepant._tasks.monitor import batches

pytestmark = pytest.mark.usefixtures("compiled")


def compare(x, y, **options):
    return dt.compare(x, y, **{"n_resamples": 99, "rng": 0, "n_jobs": 1, "method": "linear"} | options)


def findings(check, x, y):
    column, record = Column("v", "number"), Record(check)
    profiles = (Profile.of(column, Part(np.asarray(values, float))) for values in (x, y))
    check.find(TalliedColumn.of(column, "compared", *profiles), record)
    return record.findings


def test_a_few_absurd_values_fail_the_gate_but_leave_the_verdict():
    x, y = np.random.default_rng(0).normal(40, 12, (2, 1000, 1))
    y[[5, 70, 200]], y[300] = 999_999, -9999
    result = compare(x, y)
    assert [(found.kind, found.rows) for found in result.breaks] == [
        ("range", (5, 70, 200)),
        ("range", (300,)),
    ]
    assert result.breaks[0].summary.startswith("value 999999, far above")
    assert not judge_samples(result, Rules()).passed and result.pvalue > 0.01


@pytest.mark.parametrize(
    ("usual", "wrong", "broken"),
    [
        (stats.norm(40, 12), [999] * 3, True),
        (stats.norm(40, 12), [9999] * 2, False),
        (stats.norm(40, 12), [999_999], True),
        (stats.norm(40, 12), [np.inf], True),
        (stats.norm(40, 12), [200] * 10, False),
        (stats.randint(1, 6), [99] * 3, True),
        (stats.bernoulli(0.7), [-99] * 3, True),
        (stats.lognorm(1), [1e3, 1e4, 1e5, 1e6, 1e7], True),
    ],
)
def test_the_fewer_the_rows_the_farther_out_they_must_lie(usual, wrong, broken):
    x, y = usual.rvs((2, 1000), random_state=0)
    assert [found.n_rows for found in findings(Absurd(), x, np.r_[y, wrong])] == [len(wrong)] * broken
    assert not findings(Absurd(), np.r_[x, wrong], np.r_[y, wrong])


@pytest.mark.parametrize("index", [0.1, 1, 4])
def test_the_gap_has_a_uniform_pvalue_under_any_pareto_tail(index):
    rng, below, pvalues = np.random.default_rng(0), np.arange(101), []
    for _ in range(300):
        values = np.sort(1 + rng.pareto(index, 100))
        pvalues.append(absurd._gap_pvalue(values, below, 0, 96, 0.0, values[97] / values[96], 20))
    assert stats.kstest(pvalues, "uniform").pvalue > 0.001


def test_heavy_tails_are_not_absurd():
    rng = np.random.default_rng(0)
    for _ in range(200):
        heavy = rng.pareto(0.2, 600), rng.standard_cauchy(600), rng.pareto(0.5, 600) * (rng.random(600) < 0.1)
        assert not any(findings(Absurd(), *np.split(values, 2)) for values in heavy)


def test_absurd_values_in_one_subject_are_one_outlier():
    x, y = np.random.default_rng(0).normal(40, 12, (2, 400, 1))
    subject = np.arange(400) // 10
    one, many = y.copy(), y.copy()
    one[:5] = many[::80] = 999
    results = [compare(x, rows, groups=(subject, subject + 40)) for rows in (one, many)]
    assert [[found.n_rows for found in result.breaks] for result in results] == [[], [5]]


@pytest.mark.parametrize(
    ("factor", "words"),
    [
        (1.609, "multiplied by about 1.6"),
        (100, "multiplied by about 100,"),
        (0.001, "divided by about 1,000,"),
    ],
)
def test_a_factor_is_named_once_whatever_else_it_sets_off(factor, words):
    rng = np.random.default_rng(0)
    x, y = rng.lognormal(1, 0.4, (2, 2000)).round(1) * (rng.random((2, 2000)) < 0.8)
    x[:50] = y[:50] = np.nan
    (found,) = compare({"v": x}, {"v": y * factor}).breaks
    assert (found.kind, found.n_rows) == ("range", 1950) and found.summary.startswith(words)
    assert findings(Factor(), -x, -y * factor)[0].summary.startswith(words)


@pytest.mark.parametrize("n", [60, 3000])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        (stats.lognorm(0.3), stats.lognorm(0.3, scale=1.1)),
        (stats.norm(40, 8), stats.norm(65, 8)),
        (stats.norm(40, 4), stats.norm(40, 12)),
        (stats.norm(0, 1), stats.norm(0, 2)),
        (stats.poisson(3), stats.poisson(8)),
        (stats.geom(0.2), stats.geom(0.1)),
        (stats.lognorm(0.2), stats.lognorm(1, scale=2)),
    ],
)
def test_drift_is_not_called_a_factor(x, y, n):
    rng = np.random.default_rng(0)
    assert not any(
        findings(Factor(), x.rvs(n, random_state=rng), y.rvs(n, random_state=rng)) for _ in range(20)
    )


def test_a_factor_that_follows_from_the_mix_is_no_break():
    rng = np.random.default_rng(0)
    sizes = (rng.normal(mean, 1, 1500) for mean in (0, 0.7))
    x, y = ({"size": size, "price": np.exp(size + rng.normal(0, 0.2, 1500))} for size in sizes)
    assert [found.column for found in compare(x, y).breaks] == ["price"]
    assert compare(x, y, given="size").breaks == ()


def sales(seed, n=600, twins=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n - twins, 2)).round(3), columns=["a", "b"])
    return pd.concat([table, table[:twins]], ignore_index=True)


def test_a_load_that_renews_its_identifiers_still_repeats_its_rows():
    rng = np.random.default_rng(0)
    x, y = (
        t.assign(order_id=[f"k{k:x}" for k in rng.integers(2**50, size=600)])
        for t in (sales(0), sales(1, twins=40))
    )
    (found,) = compare(x, y).breaks
    assert (found.kind, found.column) == ("duplicates", "(whole rows)")
    assert found.rows == (*range(40), *range(560, 600))


def test_rows_that_repeat_by_nature_are_no_break_until_they_all_do():
    x, y = sales(0, twins=60), sales(1, twins=120)
    assert compare(x, y).breaks == compare(x, sales(1)).breaks == ()
    assert [found.share for found in compare(x, pd.concat([y, y])).breaks] == [1]
    few = np.random.default_rng(0).integers(12, size=(3300, 3))
    assert compare(few[:60], few[60:]).breaks == compare(few[:1000], few[1000:]).breaks == ()


def test_a_monitor_allows_for_the_twins_that_its_sample_of_rows_has_lost(monkeypatch):
    monkeypatch.setattr(batches, "_HELD_ROWS", (400, 400))
    monitor = dt.Monitor(sales(0, 40_000, twins=2000), false_alarm_every=20, rng=0)
    assert monitor.update(sales(1, 400, twins=20)).breaks == ()
    assert [found.kind for found in monitor.update(sales(2, 400, twins=200)).breaks] == ["duplicates"]


def test_checks_without_weight_take_only_what_the_others_leave():
    records = [
        Record(check, chances=[np.array([[2e-5], [10**4]])]) for check in CHECKS if check.kind != "type"
    ]
    everyone = level.thresholds(records, 0.05, False).by_check
    weighted = level.thresholds([record for record in records if record.check.weight], 0.05, False).by_check
    assert weighted.items() <= everyone.items() and min(everyone.values()) > 0
    assert 10**4 * sum(everyone.values()) == pytest.approx(level.LEVEL)
