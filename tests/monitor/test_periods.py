import copy

import numpy as np
import polars as pl
import pytest
from loading import load_table
from monitor.streams import day, orders
from tolerances import assert_uniform

import discrepant as dt
from discrepant._tasks.monitor.calendar import Every, place_rows
from discrepant._tasks.monitor.scores import _RIDGE, _deleted_residuals
from discrepant._tasks.monitor.summaries import Cut, Key, Summariser

pytestmark = pytest.mark.usefixtures("compiled")

DAYS = 100
DAILY = {"time": "placed", "every": "day", "rng": 0}


@pytest.fixture(scope="module", params=[True, False], ids=["following", "fixed"])
def fitted(request):
    return dt.Monitor(orders(np.random.default_rng(0), DAYS), follow=request.param, **DAILY)


@pytest.fixture
def monitor(fitted):
    return copy.deepcopy(fitted)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def found(step):
    return {(each.kind, each.column) for each in step.breaks}


def test_the_p_values_of_days_that_really_differ_are_uniform(rng):
    pvalues = []
    for _ in range(40):
        days = np.arange(20).repeat(12)
        values = rng.normal(size=(240, 2)) + rng.normal(size=(20, 2))[days]
        table = {"day": days, "a": values[:, 0], "b": values[:, 1] + values[:, 0]}
        reference = {name: column[:-12] for name, column in table.items()}
        step = dt.Monitor(reference, time="day", every=1, false_alarm_every=5, follow=False).update(table)
        assert step.alarm == (step.pvalue <= 0.2)
        pvalues.append(step.pvalue - rng.random() / 20)
    assert_uniform(pvalues)


SOME = pl.int_range(pl.len()) % 4 == 0
FAULTS = {
    "unit": (pl.col("amount") * 100, "amount", "range"),
    "stuck": (pl.lit(9.5).alias("amount"), "amount", "stuck"),
    "nulls": (pl.when(~SOME).then("amount"), "amount", "missing"),
    "sentinel": (pl.when(~SOME).then("amount").otherwise(-999), "amount", "range"),
    "infinite": (pl.when(~SOME).then("amount").otherwise(np.inf), "amount", "range"),
    "words": (pl.lit("soon").alias("amount"), "amount", "type"),
    "category": (pl.when(~SOME).then("payment").otherwise(pl.lit("coin")), "payment", "category"),
    "case": (pl.col("payment").str.to_uppercase(), "payment", "spelling"),
    "pounds": (pl.col("weight").str.replace("kg", "lb"), "weight", "spelling"),
    "duplicates": (pl.col("order_id").gather(pl.int_range(pl.len()) // 2), "order_id", "duplicates"),
    "no time": (pl.when(~SOME).then("placed"), "placed", "missing"),
    "new": (pl.lit(0.5).alias("tax"), "tax", "new"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_on_its_first_day(monitor, rng, fault):
    change, column, kind = FAULTS[fault]
    step = monitor.update(orders(rng, 1, DAYS).with_columns(change))
    assert (step.alarm, step.when, step.since) == (True, day(DAYS), day(DAYS))
    assert (kind, column) in found(step) and {name for _, name in found(step)} == {column}
    assert {each.name for each in step.columns} <= {column}
    assert not monitor.update(orders(rng, 1, DAYS + 1)).alarm


def test_a_stuck_fraction_has_no_spread(monitor, rng):
    step = monitor.update(orders(rng, 1, DAYS).with_columns(amount=0.2424))
    assert "sd 0," in step.columns[0].summary


def test_a_lost_column_and_a_shuffled_join_are_found(monitor, rng):
    assert found(monitor.update(orders(rng, 1, DAYS).drop("payment"))) == {("gone", "payment")}
    step = monitor.update(orders(rng, 1, DAYS + 1).with_columns(pl.col("amount").shuffle(0)))
    assert {each.name for each in step.columns} == {"amount", "items"}
    assert step.since == day(DAYS) and "correlation" in step.columns[0].summary


def test_a_series_that_is_shuffled_is_found_but_a_table_in_another_order_is_not(rng):
    walks = rng.normal(size=(42, 60, 3)).cumsum(axis=1).reshape(-1, 3)
    table = pl.DataFrame(walks, schema=["a", "b", "c"]).with_columns(day=np.arange(42).repeat(60))
    monitor = dt.Monitor(table[:2400], time="day", every=1, false_alarm_every=40)
    assert not monitor.update(table[2400:2460].sample(fraction=1, shuffle=True, seed=0)).alarm
    step = monitor.update(table[2460:].with_columns(pl.col("b").shuffle(0)))
    assert [column.name for column in step.columns] == ["b"]


def test_missing_short_and_long_days_are_findings(monitor, rng):
    days = [orders(rng, 1, DAYS + 1, rows=12), orders(rng, 1, DAYS + 2, rows=600)]
    steps = monitor.run(pl.concat(days), until=day(DAYS + 4))
    assert [found(step) for step in steps] == [{(kind, "")} for kind in ("empty", "rows", "rows", "empty")]
    assert [step.when for step in steps] == [day(DAYS + n) for n in range(4)]


def test_an_empty_batch_is_the_next_period_until_its_rows_come(monitor, rng):
    rows = orders(rng, 1, DAYS)
    assert found(monitor.update(rows.clear())) == {("empty", "")}
    assert monitor.update(rows.clear()).repeated
    assert not monitor.update(rows).alarm and len(monitor.history) == 1


@pytest.mark.parametrize("given", ["weekday", "is_weekend"])
def test_given_compares_like_with_like(rng, given):
    def marked(table):
        return table.with_columns(is_weekend=pl.col("placed").dt.weekday() > 5).select(
            "placed", "amount", *({given} - {"weekday"})
        )

    reference = marked(orders(rng, 105, weekend=0.3))
    plain = dt.Monitor(reference, follow=False, **DAILY)
    assert any('given="weekday"' in note for note in plain.notes)
    adjusted = dt.Monitor(reference, given=given, follow=False, **DAILY)
    assert sum(step.alarm for step in adjusted.run(marked(orders(rng, 28, 105, weekend=0.3)))) <= 1
    thin_monday = adjusted.update(marked(orders(rng, 1, 133, rows=36)))
    assert found(thin_monday) == {("rows", "")}


def test_days_that_are_always_closed_raise_no_alarm(rng):
    def open_days(table):
        return table.filter(pl.col("placed").dt.weekday() < 7)

    monitor = dt.Monitor(open_days(orders(rng, 105)), given="weekday", **DAILY)
    steps = monitor.run(open_days(orders(rng, 8, 105)).filter(pl.col("placed").dt.weekday() != 3))
    assert [(step.when, step.alarm) for step in steps if not step.n_rows] == [
        (day(104), False),
        (day(107), True),
        (day(111), False),
    ]


def test_a_short_reference_states_the_rate_that_it_reaches_and_still_alarms(rng):
    with pytest.warns(dt.DiscrepantWarning, match="one in 15"):
        monitor = dt.Monitor(orders(rng, 14), follow=False, **DAILY)
    assert monitor.false_alarm_every == 15
    assert monitor.update(orders(rng, 1, 14).with_columns(pl.col("amount") * 100)).alarm


def test_a_broken_day_in_the_reference_hides_no_milder_fault(rng):
    broken = pl.col("placed").dt.ordinal_day() == 9
    reference = orders(rng, 40).with_columns(pl.when(broken).then(pl.col("amount") * 1e4).otherwise("amount"))
    monitor = dt.Monitor(reference, false_alarm_every=30, **DAILY)
    assert day(8) in " ".join(monitor.notes)
    assert monitor.update(orders(rng, 1, 40).with_columns(pl.col("amount") * 3)).alarm


@pytest.mark.parametrize(("n_rows", "value"), [(1, -999), (6, -1234)])
def test_a_few_sentinels_in_the_reference_hide_no_milder_fault(rng, n_rows, value):
    reference = orders(rng, 20)
    broken = reference.with_columns(pl.when(pl.int_range(pl.len()) >= n_rows).then("amount").otherwise(value))
    monitor = dt.Monitor(broken, false_alarm_every=20, **DAILY)
    assert day(0) in " ".join(monitor.notes)
    assert monitor.update(orders(rng, 1, 20).with_columns(pl.col("amount") * 3)).alarm


def test_long_tails_and_rare_values_are_no_faults_in_a_reference(rng):
    for _ in range(10):
        table = {
            "day": np.arange(20).repeat(64),
            "size": rng.pareto(1.5, 1280),
            "toll": 5.76 * (rng.random(1280) < 0.05),
        }
        assert not any("Set aside" in note for note in dt.Monitor(table, time="day", every=1).notes)


def test_a_day_without_any_rare_value_hides_no_fault_in_another_column(rng):
    days = np.arange(21).repeat(64)
    toll = 5.76 * (rng.random(len(days)) < 0.05) * (days != 3)
    table = pl.DataFrame({"day": days, "size": rng.normal(size=len(days)) + (days == 20), "toll": toll})
    step = dt.Monitor(table[:1280], time="day", every=1, false_alarm_every=21, follow=False).update(
        table[1280:]
    )
    assert [column.name for column in step.columns] == ["size"]


def test_a_growing_table_a_retry_and_single_days_give_the_same_history(fitted, rng):
    later = orders(rng, 4, DAYS).with_columns(pl.col("amount") * 5)
    whole, growing, daily = (copy.deepcopy(fitted) for _ in range(3))
    steps = whole.run(later)
    again = whole.run(later.sample(fraction=1, shuffle=True, seed=0))
    assert again == steps and all(step.repeated for step in again)
    for number in range(DAYS + 1, DAYS + 5):
        so_far = later.filter(pl.col("placed").dt.ordinal_day() <= number)
        assert len(growing.run(so_far)) == 1
        daily.update(so_far.filter(pl.col("placed").dt.ordinal_day() == number))
    verdicts = [[(s.when, s.pvalue, s.since, s.columns) for s in m.history] for m in (whole, growing, daily)]
    assert verdicts[0] == verdicts[1] == verdicts[2] and steps[-1].since == day(DAYS)


def test_late_early_and_misdated_rows_disturb_no_other_day(monitor, rng):
    monitor.update(orders(rng, 1, DAYS))
    late, early = orders(rng, 1, DAYS)[-2:], orders(rng, 1, DAYS + 2)[:1]
    far = orders(rng, 1, 30_000)[:1]
    (step,) = monitor.run(pl.concat([late, orders(rng, 1, DAYS + 1), far, early]))
    assert step.when == day(DAYS + 1) and len(step.notes) == 2 and len(monitor.history) == 2
    with pytest.raises(dt.InputError, match="already judged"):
        monitor.update(late)


@pytest.mark.parametrize("share", [0.1, 0.3, 0.45])
def test_a_placeholder_in_many_times_is_a_break(monitor, rng, share):
    batch = orders(rng, 1, DAYS)
    wrong = pl.Series(rng.permutation(len(batch)) < share * len(batch))
    step = monitor.update(
        batch.with_columns(placed=pl.when(wrong).then(0).otherwise("placed").cast(pl.Datetime("ms")))
    )
    assert (step.n_rows, found(step)) == (len(batch), {("range", "placed")})


def test_rows_dated_within_the_reference_are_counted(monitor, rng):
    step = monitor.update(pl.concat([orders(rng, 1, DAYS - 9).head(20), orders(rng, 1, DAYS)]))
    assert "20 rows came late" in " ".join(step.notes)


def test_a_load_that_ran_twice_under_new_identifiers_is_found(monitor, rng):
    batch = orders(rng, 1, DAYS)
    twice = pl.concat([batch[::2], batch[::2]]).head(len(batch)).with_columns(batch["order_id"])
    assert ("duplicates", "placed") in found(monitor.update(twice))


def test_a_mix_that_the_reference_never_had_is_named_first(rng):
    def days(number, first, cash):
        table = orders(rng, number, first)
        is_cash = rng.random(len(table)) < cash
        tip = np.where(is_cash, 0, rng.gamma(4, size=len(table)))
        return table.with_columns(payment=np.where(is_cash, "cash", "card"), tip=tip)

    monitor = dt.Monitor(days(40, 0, 0.25), given="payment", false_alarm_every=20, **DAILY)
    step = monitor.update(days(1, 40, 0.85))
    assert (step.columns[0].name, step.breaks) == ("payment", ())
    assert "such a mix" in " ".join(step.notes)


def test_an_empty_day_cannot_be_accepted_and_an_accepted_one_can_be_fed_again(monitor, rng):
    dear = orders(rng, 1, DAYS).with_columns(pl.col("amount") * 100)
    monitor.update(dear)
    other = copy.deepcopy(monitor)
    other.update(dear.clear())
    with pytest.raises(dt.InputError, match="no rows"):
        other.accept()
    monitor.accept()
    step = monitor.update(dear)
    assert (step.repeated, step.when, len(monitor.history)) == (True, day(DAYS), 1)


def test_a_corrected_day_replaces_its_step(monitor, rng):
    rows = orders(rng, 1, DAYS)
    assert monitor.update(pl.concat([rows, rows, rows])).alarm
    assert not monitor.update(rows).alarm and [step.alarm for step in monitor.history] == [False]


def test_accepting_keeps_the_history_and_the_watch(monitor, rng):
    def changed(days, first):
        table = orders(rng, days, first, rows=400).drop("weight")
        return table.with_columns(pl.col("amount") * 100, pl.col("payment").replace("cash", "coin"), tax=0.5)

    with pytest.raises(dt.InputError, match="no change"):
        monitor.accept()
    assert all(step.alarm for step in monitor.run(changed(5, DAYS)))
    monitor.accept()
    assert sum(step.alarm for step in monitor.run(changed(20, DAYS + 5))) <= 2
    back = monitor.update(changed(1, DAYS + 25).with_columns(pl.col("amount") / 4))
    assert [column.name for column in back.columns] == ["amount"]
    monitor.accept(changed(DAYS, 30))
    assert monitor.update(changed(1, 130).drop("tax")).when == day(130) and len(monitor.history) == 27
    assert found(monitor.history[-1]) == {("gone", "tax")}


@pytest.mark.parametrize("meant", [1, 5])
def test_accepting_adopts_no_fault_that_has_ended(monitor, rng, meant):
    def changed(number, factor):
        return orders(rng, 1, number).with_columns(pl.col("amount") * factor, pl.col("items") + 10)

    for offset, factor in enumerate([1000, 1000, meant]):
        assert monitor.update(changed(DAYS + offset, factor)).alarm
    monitor.accept()
    assert any(f"'items' from {day(DAYS)} on, by 3 days" in note for note in monitor.notes)
    assert not monitor.update(changed(DAYS + 3, meant)).alarm
    assert [column.name for column in monitor.update(changed(DAYS + 4, 1000)).columns] == ["amount"]


def test_a_batch_far_ahead_counts_only_if_until_confirms_it(monitor, rng):
    today, ahead = orders(rng, 1, DAYS), orders(rng, 1, DAYS + 20)
    for batch in (ahead, pl.concat([today, ahead])):
        with pytest.raises(dt.InputError, match="Correct the times"):
            monitor.update(batch)
    step = monitor.update(ahead, until=day(DAYS + 1))
    assert step.alarm and len(monitor.history) == 1 and f"{len(ahead)} rows dated" in step.notes[-1]
    assert monitor.run(ahead, until=day(DAYS + 21))[-1].n_rows == len(ahead)


def test_a_stale_or_empty_feed_never_passes(monitor, rng):
    stale, ahead = orders(rng, 1, DAYS), orders(rng, 1, DAYS + 5)
    monitor.run(pl.concat([stale, ahead]))
    for batch in (stale, stale.clear(), ahead, orders(rng, 1, DAYS + 1)):
        step = monitor.update(batch, until=day(DAYS + 4))
        assert (step.alarm, step.when) == (True, day(DAYS + 3)) and "history runs to" in step.notes[-1]
    for batch in (stale, stale.clear()):
        with pytest.raises(dt.InputError, match="stale"):
            monitor.update(batch, until=day(DAYS + 6))
    assert not monitor.update(ahead, until=day(DAYS + 6)).alarm
    assert all(monitor.update(ahead, until=day(DAYS + 7)).alarm for _ in range(2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"every": None}, "length of a period"),
        ({"time": None}, "name the column"),
        ({"time": "when"}, "no column 'when'"),
        ({"time": "payment"}, "holds no dates"),
        ({"every": "fortnight"}, "every must be"),
        ({"every": "5ms"}, "every must be"),
        ({"every": 7}, "needs a unit"),
        ({"every": "month"}, "at least 4"),
        ({"every": "1s"}, "longer period"),
        ({"given": "hour"}, "no column 'hour'"),
        ({"ignore": "placed"}, "cannot be ignored"),
        ({"false_alarm_every": 0.05}, "number of steps"),
    ],
)
def test_wrong_settings_are_refused(rng, options, message):
    with pytest.raises(dt.InputError, match=message):
        dt.Monitor(orders(rng, 10, rows=20), **DAILY | options)


def test_a_batch_that_cannot_be_placed_is_refused_and_changes_nothing(monitor, rng):
    batches = {"lacks the time": orders(rng, 1, DAYS).drop("placed"), "later rows": orders(rng, 1, 5)}
    for message, batch in (batches | {"Correct the times": orders(rng, 1, 40_000)}).items():
        with pytest.raises(dt.InputError, match=message):
            monitor.update(batch)
    with pytest.raises(dt.InputError, match="until must be a date"):
        monitor.update(orders(rng, 1, DAYS), until="soon")
    assert monitor.history == ()


@pytest.mark.parametrize("every", ["15m", "6h", "1d", "1w", "1mo", "1q", "1y"])
def test_periods_start_where_polars_starts_them(rng, every):
    seconds = rng.integers(-(10**9), 2 * 10**9, 500)
    length = Every.parse(every.replace("15m", "15min"))
    starts = pl.Series(seconds * 1000).cast(pl.Datetime("ms")).dt.truncate(every).dt.epoch("s")
    assert length.start(length.period(seconds * 1.0)).tolist() == starts.to_list()
    assert Every.parse(str(length)) == length


def test_rows_without_a_usable_time_join_the_row_above():
    times, every = np.array([np.nan, 5, 5, -900, 6, np.inf, 7, 8, 9000]), Every(1, "number")
    usable = every.usable(times)
    periods, placed = place_rows(every.period(np.where(usable, times, 0)), usable)
    assert periods.tolist() == [5, 5, 5, 5, 6, 6, 7, 8, 8] and placed.sum() == 5


def test_summaries_match_a_loop_over_the_periods(rng):
    from scipy.stats import spearmanr

    values, period = rng.normal(size=(300, 2)).cumsum(axis=1).round(1), rng.choice([0, 1, 3], 300)
    values[:20, 1] = np.where(period[:20] == 0, np.nan, values[:20, 1])
    cut, table = Cut(period, np.zeros(300), np.arange(4.0), np.zeros(300, bool)), load_table(values)
    summariser = Summariser.fit(table, cut, "", (), None)
    by_key = dict(zip(summariser.keys, summariser(table, cut).T, strict=True))
    for number in (0, 1, 3):
        own = values[period == number, 1]
        known = own[~np.isnan(own)]
        expected = {
            "mean": known.mean(),
            "sd": known.std(ddof=1),
            "least": known.min(),
            "median": np.quantile(known, 0.5, method="nearest"),
            "missing": np.isnan(own).mean(),
            "stuck": np.unique(known, return_counts=True)[1].max() / len(known),
        }
        assert {aspect: by_key[Key(aspect, "1")][number] for aspect in expected} == pytest.approx(expected)
    assert by_key[Key("correlation", "0", None, "1")][1] == pytest.approx(spearmanr(values[period == 1])[0])
    assert by_key[Key("empty")].tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize("n_covariates", [0, 2])
def test_each_residual_is_that_of_a_fit_to_the_other_periods(rng, n_covariates):
    values, covariates = rng.normal(size=(12, 1)), rng.normal(size=(12, n_covariates))
    scores = _deleted_residuals(values, np.full((12, 1), 100.0), covariates)
    design = np.c_[np.ones(12), covariates]
    ridge = np.diag([0, *[_RIDGE] * n_covariates])
    for i in range(12):
        others = np.delete(design, i, axis=0)
        inverse = np.linalg.inv(others.T @ others + ridge)
        residual = values[i, 0] - design[i] @ inverse @ others.T @ np.delete(values, i)
        inflation = min(1 + design[i] @ inverse @ design[i], 2)
        assert scores[i, 0] == pytest.approx(residual / 100 / inflation**0.5)


def test_real_weather_rarely_alarms(data):
    hours = pl.read_csv(data / "bikes" / "hour.csv")
    years = [hours.filter(yr=year).select("dteday", "temp", "atemp", "hum", "windspeed") for year in (0, 1)]
    steps = dt.Monitor(years[0], time="dteday", every="day", false_alarm_every=20).run(years[1])
    assert len(steps) == 366 and np.mean([step.alarm for step in steps]) <= 0.08
    assert ("rows", "") in found(next(step for step in steps if step.when == "2012-10-29"))  # a hurricane


def test_the_first_blanks_are_a_break_though_other_days_stand_out_more(rng):
    reference = orders(rng, 60, rows=24)
    # A wild day each fortnight sets a high bar for every summary.
    wild = pl.when(pl.col("placed").dt.day() % 14 == 0).then(4).otherwise(1)
    monitor = dt.Monitor(
        reference.with_columns(pl.col("amount") * wild), time="placed", every="day", false_alarm_every=60
    )
    batch = orders(rng, 1, 60, rows=24).with_columns(pl.when(pl.int_range(pl.len()) >= 4).then("items"))
    assert [(found.kind, found.column) for found in monitor.update(batch).breaks] == [("missing", "items")]
