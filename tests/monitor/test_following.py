"""The monitor that follows: what it learns, what it refuses to learn, and what it can take back."""

import copy
import json
import zipfile

import numpy as np
import polars as pl
import pytest
from monitor.streams import START, day

import discrepant as dt
from discrepant._tasks.monitor.chance import Tail
from discrepant._tasks.monitor.effects import medians_of_others
from discrepant._tasks.monitor.levels import Level

pytestmark = pytest.mark.usefixtures("compiled")

DAILY = {"time": "day", "every": "day", "rng": 0}
NUMBER = (pl.col("day") - pl.date(2024, 1, 1)).dt.total_days()


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def sales(rng, n_days, first=0, rows=lambda days: 40, level=lambda days: 0):
    days = np.arange(first, first + n_days)
    counts = rng.poisson(rows(days) * np.ones(n_days))
    levels = (level(days) + rng.normal(0, 0.03, n_days)).repeat(counts)
    return pl.DataFrame({"day": START + days.repeat(counts), "price": rng.lognormal(3 + levels, 0.2)})


def watched(table, history, **options):
    return dt.Monitor(table.filter(history > NUMBER), **DAILY | options)


def alarming(steps):
    return [int((np.datetime64(step.when) - START).astype(int)) for step in steps if step.alarm]


def times(factor, first, last):
    return pl.col("price") * pl.when(NUMBER.is_between(first, last)).then(factor).otherwise(1)


def test_growth_weekends_and_the_first_of_the_month_are_learned_and_so_are_missed(rng):
    def rows(days):
        is_first = (START + days).astype("M8[M]") == START + days
        usual = 60 * 1.005**days * np.where(days % 7 > 4, 0.3, 1) * np.where(is_first, 5, 1)
        return usual * np.select([days == 147, days == 182], [0.3, 0.2], 1)  # a Monday, and the 1st of July

    table = sales(rng, 190, rows=rows, level=lambda days: 0.003 * days)
    alarms = alarming(watched(table, 100).run(table))
    assert {147, 182} <= set(alarms) and len(alarms) <= 5 and not {121, 152} & set(alarms)


def test_a_fault_alarms_until_it_ends_while_the_season_moves_on(rng):
    table = sales(rng, 260, level=lambda days: 0.4 * np.sin(days / 58)).with_columns(times(3, 100, 219))
    steps = watched(table, 90).run(table)
    assert set(range(100, 220)) <= set(alarming(steps)) and len(alarming(steps)) <= 125
    assert steps[219 - 90].since == day(100)


@pytest.mark.parametrize("factor", [0.55, 1.8])
def test_a_clear_step_in_a_wandering_level_outlasts_the_drift_and_one_odd_day(rng, factor):
    table = sales(rng, 190, level=lambda days: rng.normal(0, 0.04, len(days)).cumsum())
    table = table.with_columns(times(factor, 60, 169)).with_columns(times(1 / factor, 120, 120))
    alarms = set(alarming(watched(table, 60).run(table)))
    assert len(alarms & set(range(60, 170))) >= 106 and len(alarms & set(range(170, 190))) <= 3


def test_past_storms_do_not_excuse_an_amount_that_is_quartered(rng):
    storms = np.isin(np.arange(121), np.arange(5, 120, 17))
    table = sales(rng, 121, level=lambda days: rng.normal(0, 0.15, len(days)) - 1.2 * storms)
    assert not watched(table, 120).update(table).alarm
    assert watched(table, 120).update(table.with_columns(times(0.25, 120, 120))).alarm


def test_one_wild_row_is_no_change_of_scale(rng):
    table = sales(rng, 40)
    baseline = dt.Monitor(table, **DAILY)._baseline
    scorer, series = baseline.reference.scorer, baseline.expectation.latest.series
    usual = baseline.reference.summaries[-1]
    expected = series(scorer, usual[None])[0][0]
    for moved, size in ((("mean", "sd", "greatest"), 0), (("mean", "sd", "greatest", "median"), 5)):
        summary = usual.copy()
        summary[scorer.places(*moved)] *= 20
        assert series.rescalings(scorer, summary, expected, np.full(len(expected), 5))[1].tolist() == [size]


def test_an_incident_neither_lingers_nor_hides_the_next(rng):
    table = sales(rng, 90).with_columns(times(1.6, 20, 29))
    for first in (62, 66, 70, 74, 78):
        table = table.with_columns(times(1.6, first, first))
    alarms = alarming(watched(table, 60).run(table))
    assert {62, 66, 70, 74, 78} <= set(alarms) and len(alarms) <= 7


def test_a_small_shift_is_dated_and_can_be_accepted(rng):
    table = sales(rng, 170).with_columns(times(1.09, 120, 170))
    monitor = watched(table, 120)
    steps = monitor.run(table.filter(NUMBER < 134))
    assert not steps[0].alarm and len(alarming(steps)) >= 8
    assert day(116) <= steps[-1].since <= day(124)
    monitor.accept()
    assert len(alarming(monitor.run(table.filter(NUMBER >= 134)))) <= 2


@pytest.mark.parametrize("spurt", [0.12, 0.14])
def test_a_spurt_of_growth_is_reported_and_then_learned(rng, spurt):
    table = sales(rng, 150, level=lambda days: 0.004 * days + spurt * (days >= 100))
    alarms = alarming(watched(table, 90).run(table))
    assert alarms and min(alarms) >= 100 and len(alarms) <= 20


@pytest.mark.parametrize(("first", "history"), [("2011-01-01", 85), ("2011-09-28", 28)])
def test_neither_spring_nor_a_wet_spell_locks_an_alarm(data, first, history):
    hours = pl.read_csv(data / "bikes" / "hour.csv", try_parse_dates=True)
    days = (pl.col("dteday") - pl.lit(first).str.to_date()).dt.total_days()
    monitor = dt.Monitor(hours.filter(days.is_between(0, history - 1)), time="dteday", every="day", rng=0)
    assert sum(step.alarm for step in monitor.run(hours.filter(days.is_between(history, history + 79)))) <= 8


def test_a_large_fault_that_only_a_sum_finds_is_not_learned(data):
    hours = pl.read_csv(data / "bikes" / "hour.csv", try_parse_dates=True)
    day, july = pl.col("dteday"), pl.date(2012, 7, 1)
    monitor = dt.Monitor(hours.filter(day.dt.year() == 2011), time="dteday", every="day", rng=0)
    halved = hours.with_columns(pl.col("cnt") / pl.when(day >= july).then(2).otherwise(1))
    assert all(step.alarm for step in monitor.run(halved.filter(day < pl.date(2012, 8, 1)))[-20:])


def test_a_unit_that_changes_within_the_usual_range_is_found_beside_its_twin(rng):
    table = sales(rng, 61, level=lambda days: rng.normal(0, 0.5, len(days)))
    table = table.with_columns(tax=pl.col("price") * rng.normal(0.2, 0.005, len(table)))
    step = watched(table, 60).update(table.with_columns(times(1.3, 60, 60)))
    summaries = {column.name: column.summary for column in step.columns}
    assert summaries["price"].startswith("mean, given that of 'tax', ")
    (trace,) = (trace for trace in step._traces if trace.column == "price")
    assert trace.values[-1] == pytest.approx(1.3 * table.filter(NUMBER == 60)["price"].mean(), rel=1e-5)
    assert trace.high[-1] < trace.values[-1] and trace.low[-2] < trace.values[-2] / 0.9


def test_columns_move_with_the_calendar_but_not_without_it(rng):
    date = pl.col("day").dt
    table = sales(rng, 100, 335).with_columns(
        a=date.year(),
        b=date.month(),
        c=date.strftime("%B"),
        d=date.day(),
        e=NUMBER,
        f=date.weekday(),
        g=date.quarter(),
    )
    wrong = {"a": (400, pl.col("a") + 1), "b": (410, pl.lit(7)), "version": (420, pl.lit(2))}
    table = table.with_columns(version=1).with_columns(
        pl.when(number == NUMBER).then(value).otherwise(name).alias(name)
        for name, (number, value) in wrong.items()
    )
    steps = watched(table, 355).run(table)
    named = {(step.when, column.name) for step in steps for column in step.columns if column.name != "price"}
    assert named == {(day(number), name) for name, (number, _) in wrong.items()}


def test_a_given_column_accounts_for_what_follows_from_it(rng):
    table = sales(rng, 62)
    share = np.r_[rng.uniform(0.1, 0.9, 60), 0.85, 0.15][table.select(NUMBER).to_series()]
    table = table.with_columns(dear=rng.random(len(table)) < share)
    table = table.with_columns(pl.col("price") + 20 * pl.col("dear")).with_columns(times(1.4, 61, 61))
    assert alarming(watched(table, 60, given="dear").run(table)) == [61]


def verdicts(steps):
    return [(step.when, step.pvalue, step.alarm) for step in steps]


@pytest.mark.parametrize("age", [1, 20])
def test_a_corrected_period_leaves_no_trace_in_later_steps(rng, age):
    table = sales(rng, 75)
    right = watched(table, 20)
    corrected = copy.deepcopy(right)
    corrected.run(table.filter(NUMBER < 60).with_columns(times(1.07, 60 - age, 60 - age)))
    corrected.update(table.filter(60 - age == NUMBER))
    right.run(table)
    assert verdicts(corrected.run(table)) == verdicts(right.history[40:])
    assert verdicts(corrected.history)[40 - age] == verdicts(right.history)[40 - age]


def test_a_period_that_is_corrected_long_after_is_judged_by_its_own_past(rng):
    table = sales(rng, 130, level=lambda days: 0.01 * days)
    monitor = watched(table, 40)
    assert 50 in alarming(monitor.run(table.filter(NUMBER < 125).with_columns(times(3, 50, 50))))
    assert not monitor.update(table.filter(NUMBER == 50)).alarm
    assert len(alarming(monitor.run(table))) <= 1


def test_reloading_changes_no_bit_through_refits_and_incidents(rng, tmp_path):
    table = sales(rng, 90).with_columns(times(2, 30, 70))
    running, path = watched(table, 14), tmp_path / "state"
    running.save(path)
    for number in (31, 55, 72, 90):
        with dt.Monitor.open(path) as reloaded:
            assert verdicts(reloaded.run(table.filter(number > NUMBER))) == verdicts(
                running.run(table.filter(number > NUMBER))
            )
    assert [step._traces for step in dt.load(path).history] == [step._traces for step in running.history]
    assert running.history[20]._traces


DAMAGE = {
    "a step": lambda header, steps: steps.pop(0),
    "the last step": lambda header, steps: steps.pop(),
    "the rate": lambda header, steps: header["settings"].update(false_alarm_every=0),
    "an array": lambda header, steps: header["state"]["follower"].update(sds=header["state"]["periods"]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_well_formed_state_that_contradicts_itself_is_damaged(rng, tmp_path, damage):
    table, path = sales(rng, 16), tmp_path / "state"
    monitor = watched(table, 14)
    monitor.run(table)
    monitor.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    parts = {name: json.loads(members[name]) for name in ("monitor.json", "history.json")}
    DAMAGE[damage](*parts.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, json.dumps(parts[name]) if name in parts else content)
    with pytest.raises(dt.InputError, match="damaged"):
        dt.load(path)


def test_summaries_come_back_from_their_steady_scales(rng):
    table = sales(rng, 20).with_columns(change=pl.col("price").log() - 3, dear=pl.col("price") > 20)
    reference = dt.Monitor(table, **DAILY)._baseline.reference
    scorer, summaries = reference.scorer, reference.summaries
    units = scorer.units(summaries, ratios=True)
    restored = scorer.restored(scorer.steadied(summaries, units)[0], np.arange(summaries.shape[1]), units)
    np.testing.assert_allclose(restored, summaries, rtol=0.01, atol=1e-9)


def test_the_filter_matches_one_written_with_matrices(rng):
    wander, bend = 0.1, 0.01
    level = Level(*np.array([[0.0], [0], [2], [0.1], [0.5], [wander], [bend]]))
    state, covariance = np.zeros(2), np.array([[2, 0.1], [0.1, 0.5]])
    move, added = np.array([[1, 1], [0, 1]]), np.array([[wander + bend / 3, bend / 2], [bend / 2, bend]])
    for gap, value in zip([1, 1, 4, 1, 2], rng.normal(size=5), strict=True):
        for _ in range(gap):
            state, covariance = move @ state, move @ covariance @ move.T + added
        gain = covariance[0] / (covariance[0, 0] + 1)
        state, covariance = state + gain * (value - state[0]), covariance - np.outer(gain, covariance[0])
        level = level.ahead(gap)
        level = level.corrected(value - level.value, np.array([100.0]))
    np.testing.assert_allclose(np.ravel(level[:5]), [*state, *covariance[np.triu_indices(2)]])


def test_medians_of_others_match_a_loop(rng):
    values = np.where(rng.random((7, 40)) < 0.3, np.nan, rng.integers(6, size=(7, 40)))
    medians = medians_of_others(values)
    for i, j in zip(*np.nonzero(~np.isnan(values)), strict=True):
        others = [value for value in np.delete(values[:, j], i) if not np.isnan(value)]
        np.testing.assert_equal(medians[i, j], np.median(others) if others else np.nan)


@pytest.mark.parametrize("n_periods", [14, 300])
def test_the_tail_reaches_a_rate_that_ranks_cannot(rng, n_periods):
    def largest(n):
        return np.abs(rng.standard_t(6, (n, 12))).max(axis=1)

    rate = np.mean([np.mean(Tail.of(largest(n_periods)).beyond(largest(400)) < 1 / 365) for _ in range(200)])
    assert 0.5 < 365 * rate < 2
