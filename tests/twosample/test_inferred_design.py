"""The design that the rows choose when the user names none."""

import numpy as np
import polars as pl
import pytest
from oracles import ar1
from tolerances import assert_rate

import discrepant as dt
from discrepant._inference import serial
from discrepant._inference.likeness import bounded_scores, likeness_within, standardised
from discrepant._inference.probes import probed_views
from discrepant._inference.serial import dependence_in_arrays, serial_dependence
from discrepant._table.identifiers import tells_time
from discrepant._table.table import Column
from discrepant._tasks.gates.comparisons import judge_samples
from discrepant._tasks.gates.rules import NO_RULES

pytestmark = pytest.mark.usefixtures("compiled")

QUICK = {"n_resamples": 39, "n_jobs": 1, "rng": 0}


def visits(rng, first, n_subjects=20):
    subject = rng.permutation(np.arange(300) % n_subjects)
    rows = rng.normal(size=(n_subjects, 2))[subject] + 0.4 * rng.normal(size=(300, 2))
    return {"patient": [f"P{first + s:03}" for s in subject], "a": rows[:, 0], "b": rows[:, 1]}


@pytest.mark.parametrize("rho", [0.5, 0.9])
def test_one_kernel_keeps_its_level_on_a_series(rho):
    rng, options = np.random.default_rng(0), {"n_resamples": 99, "n_jobs": 1}
    runs = [dt.mmd_test(ar1(rng, 400, 2, rho), ar1(rng, 400, 2, rho), rng=rng, **options) for _ in range(100)]
    assert_rate(sum(run.reject for run in runs), len(runs))
    assert np.mean([run.pvalue_if_independent <= 0.05 for run in runs]) > 0.2


@pytest.mark.parametrize(
    ("draw", "unit"),
    [(lambda rng, _: ar1(rng, 600, 2, 0.9), "block"), (visits, "group")],
    ids=["series", "visits"],
)
def test_compare_keeps_its_level_and_gives_both_pvalues(draw, unit):
    rng = np.random.default_rng(0)
    runs = [dt.compare(draw(rng, 0), draw(rng, 20), **QUICK | {"rng": rng}) for _ in range(20)]
    assert {run.unit for run in runs} == {unit}
    assert_rate(sum(run.reject for run in runs), len(runs))
    decided = [run for run in runs if run.pvalue_if_independent <= 0.05 < run.pvalue]
    assert len(decided) > 10 and "--independent" in str(decided[0]).split("\n\n")[0]


def test_independent_turns_the_choice_off(cli, tmp_path):
    rng = np.random.default_rng(0)
    x, y = ar1(rng, 600, 2, 0.95), ar1(rng, 600, 2, 0.95)
    chosen, told = dt.compare(x, y, **QUICK), dt.compare(x, y, independent=True, **QUICK)
    assert (told.unit, told.exact, told.pvalue_if_independent) == ("bin", True, None)
    assert told.pvalue == chosen.pvalue_if_independent
    distances = [{column.name: column.distance for column in run.columns} for run in (chosen, told)]
    assert distances[0] == distances[1]
    paths = [tmp_path / "x.npy", tmp_path / "y.npy"]
    np.save(paths[0], x), np.save(paths[1], y)
    assert "time series" in cli("compare", *paths).stdout
    assert "time series" not in cli("compare", *paths, "--independent").stdout
    with pytest.raises(dt.InputError, match="independent contradicts"):
        dt.compare(x, y, independent=True, ordered=True)


def test_independent_rows_are_seldom_taken_for_a_series_even_when_sorted():
    rng, taken = np.random.default_rng(0), 0
    for run in range(200):
        common = rng.standard_t(2, size=(2, 300, 1))
        samples = common + rng.normal(size=(2, 300, 4))
        samples[..., 1] = samples[..., 1].round().clip(-3, 3)
        if run % 3:
            samples = [rows[np.argsort(rows[:, run % 3 - 1], kind="stable")] for rows in samples]
        taken += dependence_in_arrays(samples) is not None
    assert taken <= 3


def test_sorting_by_a_time_explains_nothing():
    rng = np.random.default_rng(0)
    x, y = (np.c_[np.arange(600) // 30, rng.normal(size=20).repeat(30) + rng.normal(size=600)] for _ in "xy")
    for name, is_series in (("day", True), ("saleDay", True), ("grade", False)):
        is_time = np.array([tells_time(Column(name, "number")), False])
        assert bool(serial_dependence(probed_views([x, y], 2), is_time, np.zeros(2, bool))) == is_series


@pytest.mark.parametrize("level_of_each_year", [0, 1])
def test_a_key_that_is_sorted_within_each_time_explains_only_itself(level_of_each_year):
    rng, year = np.random.default_rng(0), np.arange(600) // 60
    site = np.tile(np.arange(3).repeat(20), 10)
    x = np.c_[year, site, level_of_each_year * rng.normal(size=10)[year] + rng.normal(size=600)]
    found = serial_dependence(probed_views([x], 3), np.arange(3) == 0, np.arange(3) == 1)
    assert (found.column if found else None) == (2 if level_of_each_year else None)


def test_a_category_that_seldom_switches_within_a_day_is_a_series():
    rng = np.random.default_rng(0)
    for _ in range(20):
        x = np.c_[np.arange(2000) // 50, np.cumsum(rng.random(2000) < 0.005) % 2, rng.normal(size=2000)]
        assert serial_dependence(probed_views([x], 3), np.arange(3) == 0, np.arange(3) == 1)


@pytest.mark.parametrize("n", [2, 7, 64, 255])
def test_scores_are_scaled_by_the_upper_quartile_of_the_distances_from_the_median(n):
    rng = np.random.default_rng(n)
    values = np.where(rng.random((n, 20)) < np.linspace(0, 0.9, 20), np.nan, rng.lognormal(size=(n, 20)))
    values[0] = 1
    for column, scores in zip(values.T, bounded_scores(values).T, strict=False):
        present = np.sort(column[~np.isnan(column)])
        distances = column - present[len(present) // 2]
        scale = np.sort(np.abs(distances))[len(present) * 3 // 4] or np.nan
        assert scores == pytest.approx(np.nan_to_num(np.clip(distances / scale, -2, 2)), rel=1e-6)


@pytest.mark.parametrize("n", [16, 33, 511, 2047])
def test_likeness_in_runs_is_that_of_the_runs_as_labels(n):
    scores = bounded_scores(ar1(np.random.default_rng(n), n, 3, 0.5))
    in_runs = np.array(serial._by_length(standardised(scores)))
    for i, length in enumerate(serial._RUN_LENGTHS):
        labelled = np.array(likeness_within(scores, np.arange(n) // length))
        assert in_runs[:, i] == pytest.approx(labelled * (n >= 4 * length), rel=1e-4, abs=0.01)


def test_parts_of_a_table_that_is_grouped_by_an_unseen_class_are_no_series():
    rng = np.random.default_rng(0)
    table = 2 * rng.normal(size=(6, 8)).repeat(300, axis=0) + rng.normal(size=(1800, 8))
    in_x = rng.random(1800) < 0.6
    x, y = table[in_x], table[~in_x]
    y[:, 0] += 0.5
    result = dt.compare(x, y, **QUICK)
    assert result.reject and result.pvalue_if_independent is None
    assert dependence_in_arrays([x, y[::-1]])


def test_a_short_series_is_not_in_step_with_a_long_one():
    rng = np.random.default_rng(0)
    assert all(dependence_in_arrays([ar1(rng, 2000, 1, 0.99), ar1(rng, 40, 1, 0.6)]) for _ in range(20))


def test_gaps_that_fall_on_one_phase_of_a_cycle_raise_no_alarm():
    rng = np.random.default_rng(0)
    for period in range(100, 220, 20):
        waves = 2 * np.sin(2 * np.pi * np.arange(4 * period) / period)
        x, y = (sign * waves + rng.normal(size=len(waves)) for sign in (1, -1))
        assert not dt.compare(x, y, **QUICK).reject and not dt.mmd_test(x, y, **QUICK).reject


def test_a_short_trend_is_never_refused_and_a_gross_change_is_found():
    x, y = (np.random.default_rng(0).normal(size=(2, 60)) + 1).cumsum(axis=1)
    assert not dt.compare(x, y, rng=0).reject
    assert dt.compare(x, y + 500, rng=0).reject and dt.mmd_test(x, y + 500, rng=0).reject


def readings(rng, _):
    return dict(zip("ab", ar1(rng, 300, 2, 0.9).T, strict=True))


@pytest.mark.parametrize(
    ("draw", "order"), [(readings, pl.int_range(300)), (visits, "patient")], ids=["series", "visits"]
)
def test_one_broken_run_at_the_end_still_fails_the_gates(draw, order, cli, tmp_path):
    rng = np.random.default_rng(0)
    x, y = (pl.DataFrame(draw(rng, first)).sort(order) for first in (0, 20))
    y = y.with_columns(b=pl.when(pl.int_range(300) < 255).then("b").otherwise(-999))
    paths = [tmp_path / "x.csv", tmp_path / "y.csv"]
    x.write_csv(paths[0]), y.write_csv(paths[1])
    for gate in (["--fail-if-broken"], ["--fail-if-different"], ["--max-distance", 0.1]):
        assert cli("compare", *paths, "--seed", 0, *gate).exit_code == 3


def test_one_subject_that_is_old_is_no_break_but_one_of_age_999_is():
    rng = np.random.default_rng(0)
    x, y = (pl.DataFrame(visits(rng, first, 8)) for first in (0, 8))
    age = 30 + pl.col("patient").str.slice(1).cast(int) % 8 * 5
    for oldest, broken in ((98, False), (999, True), (-1, True)):
        aged = y.with_columns(age=pl.when(patient="P008").then(oldest).otherwise(age))
        result = dt.compare(x.with_columns(age=age), aged, **QUICK)
        assert (bool(result.breaks), result.reject) == (broken, broken)


def test_a_value_that_sticks_in_one_subject_fails_the_gates_and_leaves_the_pvalue():
    rng = np.random.default_rng(0)
    x, y = pl.DataFrame(visits(rng, 0, 8)), pl.DataFrame(visits(rng, 8, 8))
    y = y.with_columns(a=pl.when(patient="P008").then(0.37).otherwise("a"))
    result = dt.compare(x, y, **QUICK)
    assert [found.kind for found in result.breaks] == ["stuck"] and not result.reject
    assert judge_samples(result, NO_RULES.with_flags(fail_if_different=True)).gates[0].status == "failed"


def test_an_age_of_zero_in_many_subjects_is_a_break():
    rng = np.random.default_rng(0)
    age = 30 + pl.col("patient").str.slice(1).cast(int) % 20 * 2
    x, y = pl.DataFrame(visits(rng, 0)).with_columns(age=age), pl.DataFrame(visits(rng, 20))
    y = y.with_columns(age=pl.when(pl.col("patient") < "P029").then(0).otherwise(age))
    assert [found.column for found in dt.compare(x, y, **QUICK).breaks] == ["age"]


def test_a_key_that_the_samples_share_is_compared_as_a_column():
    rng = np.random.default_rng(0)
    result = dt.compare(visits(rng, 0), visits(rng, 0), **QUICK)
    assert result.pvalue_if_independent is None and "patient" in [column.name for column in result.columns]


def test_groups_of_subjects_are_compared_by_subject():
    rng = np.random.default_rng(0)
    table = pl.concat(pl.DataFrame(visits(rng, 20 * s) | {"site": "xyz"[s]}) for s in range(3))
    result = dt.compare_groups(table, "site", **QUICK)
    assert result.pvalue_if_independent <= 0.05 < result.pvalue
