import numpy as np
import polars as pl
import pytest
from loading import load_table
from monitor.streams import orders
from tolerances import assert_uniform

import discrepant as dt
from discrepant._table.roles import Roles
from discrepant._tasks.monitor.windows import compare_windows

pytestmark = pytest.mark.usefixtures("compiled")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def normal(rng, rows, shift=0.0):
    return rng.normal(size=(rows, 2)) + np.array([0, shift])


def test_the_p_value_of_all_windows_together_is_uniform(rng):
    pvalues = []
    for _ in range(80):
        reference, *batches = (load_table(rng.normal(size=(n, 1))) for n in (20, 4, 6, 4, 5))
        pvalues.append(compare_windows([reference], dict(enumerate(batches)), Roles(), 0.02, rng).pvalue)
    assert_uniform(pvalues)


def test_a_small_change_builds_up_over_batches_and_is_dated(rng):
    monitor = dt.Monitor(normal(rng, 120), false_alarm_every=30, rng=0)
    # Six rows alone could not show this shift.
    *_, before, last = (monitor.update(normal(rng, 6, shift=1)) for _ in range(7))
    assert before.alarm and last.alarm and last.since == before.since <= 4
    assert last.columns[0].name == "1"
    assert "to 6 together" in last.columns[0].summary and "6 rows and the batches before" in str(monitor)


def test_one_bad_batch_raises_one_alarm(rng):
    monitor = dt.Monitor(normal(rng, 200), rng=0)
    steps = [monitor.update(normal(rng, 40, 3 * (number == 1))) for number in range(5)]
    assert [step.alarm for step in steps] == [False, True, False, False, False]


@pytest.mark.parametrize("shift", [0.4, 0.5, 0.6, 1.5])
def test_a_batch_unlike_the_bad_one_is_judged_by_itself(rng, shift):
    monitor = dt.Monitor(normal(rng, 200), rng=0)
    assert monitor.update(normal(rng, 40) + np.array([50, 0])).alarm
    step = monitor.update(normal(rng, 40, shift))
    assert [column.name for column in step.columns] == (["1"] if step.alarm else [])
    assert step.since in (None, 1) and (step.alarm or shift < 1)


def test_a_shuffled_join_names_its_columns(rng):
    rows = rng.normal(size=(400, 3))
    rows[:300, 1] = 0.9 * rows[:300, 0] + 0.44 * rows[:300, 1]
    step = dt.Monitor(rows[:300], false_alarm_every=20, rng=0).update(rows[300:])
    assert {column.name for column in step.columns} == {"0", "1"}


def test_breaks_are_found_dates_move_freely_and_a_new_normal_is_accepted(rng):
    def changed(first):
        table = orders(rng, 1, first).drop("items")
        return table.with_columns(pl.col("payment").str.to_uppercase(), tax=rng.random(len(table)))

    monitor = dt.Monitor(orders(rng, 1, rows=200), ignore="amount", rng=0)
    steps = [monitor.update(changed(first)) for first in (2, 3)]
    assert "placed" not in [column.name for column in steps[1].columns]
    kinds = {(found.kind, found.column) for found in steps[1].breaks}
    assert kinds == {("gone", "items"), ("new", "tax"), ("spelling", "payment")} and steps[1].since == 0
    monitor.accept()
    assert not monitor.update(changed(4)).alarm and len(monitor.history) == 3


def test_the_same_rows_count_once_in_any_order_or_format(rng, tmp_path):
    monitor = dt.Monitor(orders(rng, 1), false_alarm_every=20, rng=0)
    batch = orders(rng, 1, 1)
    step = monitor.update(batch)
    batch.reverse().select(batch.columns[::-1]).write_csv(tmp_path / "again.csv")
    again = monitor.update(tmp_path / "again.csv")
    assert again == step and again.repeated and monitor.history == (step,)


def test_batches_that_are_alike_by_chance_each_count(rng):
    monitor = dt.Monitor(rng.random(100) < 0.5, false_alarm_every=20, rng=0)
    flags = np.arange(30) < 15
    assert not any(monitor.update(rng.permutation(flags)).repeated for _ in range(2))


def test_what_cannot_be_tested_is_an_alarm(rng):
    monitor = dt.Monitor(normal(rng, 5), rng=0)
    tiny, empty = monitor.update(normal(rng, 2)), monitor.update(normal(rng, 0))
    assert (tiny.alarm, tiny.pvalue, empty.alarm, empty.breaks[0].kind) == (True, None, True, "empty")
    assert "could not be tested" in str(monitor)


def test_run_cuts_by_rows_and_a_short_batch_is_a_finding(rng):
    monitor = dt.Monitor(rng.normal(size=50), every=20, false_alarm_every=20, rng=0)
    assert [step.n_rows for step in monitor.run(rng.normal(size=145))] == [*[20] * 6, 25]
    assert [found.kind for found in monitor.update(rng.normal(size=3)).breaks] == ["rows"]


def test_a_time_series_gets_a_warning_at_the_start(rng):
    with pytest.warns(dt.DiscrepantWarning, match="time series"):
        dt.Monitor(rng.normal(size=500).cumsum())


def customers(rng, rows, north, extra=0.0):
    """The north spends more, and gives no age."""
    in_north = rng.random(rows) < north
    spend, age = rng.normal(3 * in_north + extra), np.where(in_north, np.nan, rng.normal(40, 9, rows))
    return {"region": np.where(in_north, "north", "south"), "spend": spend, "age": age}


def test_given_lets_the_mix_change_and_nothing_else(rng):
    reference, mixed = customers(rng, 200, 0.2), customers(rng, 80, 0.85)
    assert dt.Monitor(reference, false_alarm_every=20, rng=0).update(mixed).breaks
    monitor = dt.Monitor(reference, given="region", rng=0)
    assert not monitor.update(mixed).alarm
    step = monitor.update(customers(rng, 80, 0.85, extra=-1.5))
    assert step.alarm and [column.name for column in step.columns] == ["spend"]
    broken = customers(rng, 80, 0.2)
    broken["region"][:30], broken["spend"][:30] = "west", -9999
    breaks = dt.Monitor(reference, given="region", rng=0).update(broken).breaks
    assert {(found.kind, found.column) for found in breaks} == {("category", "region"), ("range", "spend")}
    elsewhere = monitor.update(customers(rng, 80, 0) | {"region": ["west"] * 80})
    assert elsewhere.alarm and elsewhere.pvalue is None and "counterpart" in elsewhere.notes[0]


@pytest.mark.parametrize("given", [(), "side"])
def test_a_few_sentinels_show_against_more_rows_than_are_kept(rng, given):
    x, y = ({"v": rng.standard_t(2, 30_000), "side": rng.choice(["left", "right"], 30_000)} for _ in "xy")
    monitor = dt.Monitor(x, given=given, false_alarm_every=20, rng=0)
    assert not monitor.update(y).breaks
    y["v"][:22] = -99_999
    step = monitor.update(y)
    assert ([(b.kind, b.n_rows) for b in step.breaks], step.pvalue) == ([("range", 22)], 1 / 200)
