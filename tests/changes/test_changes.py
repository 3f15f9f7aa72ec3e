import json

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import discrepant as dt

N = 300
ROW = np.arange(N)
AFTER = ROW >= 120
DATES = np.datetime64("2024-01-01") + ROW


def changes(table, **options):
    return dt.changes(table, **{"n_resamples": 99, "rng": 0, "n_jobs": 1, **options})


def noise(seed=0, n=N, rho=0.0):
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], np.random.default_rng(seed).normal(size=n + 200))[200:]


def shop(level, size=lambda day: 20 + 0 * day):
    rng, days = np.random.default_rng(0), np.arange(140)
    day = days.repeat(size(days))
    dates = np.datetime64("2024-01-01") + day
    month = dates.astype("M8[M]").astype(int) % 12
    return {"date": dates, "month": month, "basket": 20 + level(day) + rng.normal(size=len(day))}


CHANGED = {
    "mean": ({"x": noise() + 2 * AFTER}, "median"),
    "spread": ({"x": noise() * (1 + 3 * AFTER)}, "spread"),
    "correlation": ({"x": noise(), "y": np.where(AFTER, 2, -2) * noise() + noise(1)}, "correlation with 'y'"),
    "category": ({"x": np.where(noise() > 1 - 2 * AFTER, "app", "card")}, "'app'"),
    "blanks": ({"x": np.where(AFTER & (noise(3) > -0.5), np.nan, noise())}, "missing 0%"),
    "text": ({"x": [f"parcel {row} came {'late' if row >= 120 else 'early'} to us" for row in ROW]}, "late"),
    "step on a trend": ({"x": noise() + ROW / 30 + 4 * AFTER}, "level"),
    "step in a season": ({"x": noise() + 5 * np.sin(ROW) + 2 * AFTER}, "mean"),
    "step with memory": ({"x": noise(rho=0.8) + 5 * AFTER}, "mean"),
    "bend": ({"x": noise() + np.maximum(ROW - 119, 0) / 4}, "slope"),
    "tiny values": ({"x": 1e-200 * (noise() + ROW / 30 + 4 * AFTER)}, "level"),
}


@pytest.mark.parametrize("kind", CHANGED)
def test_a_change_is_placed_and_described(kind):
    table, words = CHANGED[kind]
    (point,) = changes({**table, "id": ROW, "other": noise(2)}, alpha=0.01).points
    assert point.low <= 120 <= point.high < point.low + 40
    assert point.columns[0].name == "x" and words in point.columns[0].summary
    assert "other" not in [column.name for column in point.columns]


@pytest.mark.parametrize(
    "values",
    [
        np.ones(N),
        0.37 * ROW,
        np.exp(ROW / 80 + noise() / 20),
        noise() + 3 * np.sin(ROW / 2),
        noise() + 50 * np.isin(ROW, [0, 75, 76, 299]),
        noise() + 50 * np.isin(ROW, [0, 75, 76, 299]) + ROW / 30,
    ],
    ids=["constant", "line", "growth", "season", "outliers", "outliers on a trend"],
)
def test_these_are_no_change(values):
    result = changes(values)
    assert result.points == () and not result.reject and str(result).startswith("No change was found")


@pytest.mark.parametrize("fault", ["scaled", "no rows"])
def test_a_fault_that_ends_gives_two_points(fault):
    day = np.arange(31).repeat(np.random.default_rng(0).poisson(50, 31))
    x, during = 10 + noise(n=len(day)), (day >= 12) & (day < 19)
    table = pl.DataFrame({"date": DATES[day], "x": x * np.where(during, 100, 1)})
    result = changes(table.filter(~during) if fault == "no rows" else table, time="date", every="day")
    assert [point.when for point in result.points] == ["2024-01-13", "2024-01-20"]
    if fault == "no rows":
        assert result.points[0].columns[0].summary.endswith("-> 0")


@pytest.mark.parametrize(
    "cells", [np.where(AFTER, "v2", "v1"), np.where(AFTER, np.nan, noise())], ids=["category", "blanks"]
)
def test_a_mark_that_switches_once_is_a_change_in_a_series(cells):
    result = changes({"x": cells, "trend": noise(1) + ROW / 30})
    assert result.model == "series" and [point.row for point in result.points] == [120]


def test_counts_that_grow_steadily_are_seldom_cut():
    counts = (np.random.default_rng(seed).poisson(10 * 1.02 ** ROW[:200]) for seed in range(20))
    assert sum(changes(each, n_resamples=19).reject for each in counts) <= 5  # 10% and two standard errors


@pytest.mark.parametrize("wild", [[298, 299], [297, 298, 299], [0, 1, 2]])
def test_outliers_at_an_end_are_no_bend(wild):
    assert not changes(noise() + ROW / 30 - 100 * np.isin(ROW, wild)).points


def test_a_spread_that_vanishes_is_shown_as_zero():
    day = ROW[:60].repeat(20)
    result = changes({"date": DATES[day], "x": 3 * noise(n=1200) * (day < 35)}, time="date", every="day")
    (words,) = (column.summary for column in result.points[0].columns if column.kind == "spread")
    assert words.endswith("-> 0")


def test_a_table_with_the_newest_row_first_is_read_forward_in_time():
    table = pl.DataFrame({"date": DATES, "x": noise() + 8 * AFTER})
    (forward,), (backward,) = (changes(each, alpha=0.01).points for each in (table, table.reverse()))
    assert (backward.when, backward.row, backward.columns) == ("2024-04-30", N - 121, forward.columns)


def test_dates_in_no_order_get_a_note():
    table = pl.DataFrame({"date": np.random.default_rng(0).permutation(DATES), "x": noise()})
    assert any("--time" in note for note in changes(table).notes)
    assert not any("--time" in note for note in changes(table, time="date").notes)


def test_a_renamed_category_is_a_change_but_a_new_case_is_not():
    day = ROW[:40].repeat(30)
    paid = np.where(noise(n=1200) > 0, "cash", "card")

    def points(later):
        table = {"date": DATES[day], "paid": np.where(day < 25, paid, later)}
        return [point.when for point in changes(table, time="date", every="day").points]

    assert points(np.char.replace(paid, "cash", "coins")) == ["2024-01-26"]
    assert points(np.char.upper(paid)) == []


def test_independent_rows_keep_their_level():
    rate = np.mean(
        [changes(noise(s, 24), alpha=0.2, n_resamples=19, independent=True, rng=s).reject for s in range(60)]
    )
    assert abs(rate - 0.2) < 2.5 * np.sqrt(0.2 * 0.8 / 60)


def test_dependent_rows_are_not_cut_up_unless_they_are_called_independent():
    assert sum(changes(noise(seed, 100, 0.9)).reject for seed in range(12)) <= 2
    assert changes(noise(0, 100, 0.9), independent=True).reject


def test_a_long_table_is_placed_to_the_row_on_any_number_of_threads():
    values = noise(n=20_000) + 8 * np.isin(np.arange(20_000) // 6001, [1, 3])
    one, two = (changes(values, alpha=0.01, n_jobs=jobs) for jobs in (1, 2))
    assert [point.row for point in one.points] == [6001, 12002, 18003]
    assert one.to_dict() == two.to_dict()


def test_time_sorts_the_rows_and_keeps_those_of_one_time_together():
    day = np.random.default_rng(0).permutation(ROW // 5)
    (point,) = changes({"date": DATES[day], "x": noise() + 4 * (day >= 31)}, time="date", alpha=0.01).points
    assert point.when == point.earliest == point.latest == "2024-02-01"
    assert point.row == np.flatnonzero(day == 31)[0]


def test_dates_in_order_name_the_point_and_are_no_change():
    (point,) = changes({"date": DATES, "x": noise() + 8 * AFTER}, alpha=0.01).points
    assert point.when == "2024-04-30" and [column.name for column in point.columns] == ["x"]


def test_periods_show_a_new_number_of_rows_but_not_weekends_growth_or_the_month():
    table = shop(
        lambda day: day / 50 + (day % 7 >= 5), lambda day: np.where(day % 7 < 5, 20, 10) * (1 + (day >= 60))
    )
    result = changes(table, time="date", every="day")
    (point,) = result.points
    assert point.when == "2024-03-01" and point.row == np.searchsorted(table["date"], DATES[60])
    assert point.columns[0].summary.startswith("number of rows")
    assert [column.name for column in result.types if column.left_out] == ["date", "month"]


def test_a_monitor_says_when_its_reference_holds_a_change():
    def notes(level):
        return [note for note in dt.Monitor(shop(level), time="date", every="day").notes if "holds" in note]

    (note,) = notes(lambda day: 2.0 * (day >= 40))
    assert "2024-02-10 ('basket')" in note
    assert not notes(lambda day: day / 50 + (day % 7 >= 5))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (noise(n=11), {}, "11 rows, and at least 12"),
        ({"t": ROW // 100, "x": noise()}, {"time": "t"}, "3 distinct values"),
        ({"t": DATES, "x": noise()}, {"time": "t", "every": "quarter"}, "4 quarters"),
        ({"t": np.where(AFTER, "a", "b"), "x": noise()}, {"time": "t"}, "no dates or numbers"),
        ({"t": DATES}, {"time": "t"}, "No column is left"),
        (noise(), {"every": "day"}, "time="),
        (
            {"x": np.r_[noise(n=5), np.full(40, np.nan)], "t": DATES[:45]},
            {"time": "t", "zone": "UTC"},
            "every=",
        ),
    ],
)
def test_what_cannot_be_judged_is_an_error(table, options, message):
    with pytest.raises(dt.InputError, match=message):
        changes(table, **options)


def test_the_command_gates_and_keeps_names_as_text(cli, tmp_path):
    name, path, page = "<b>$x_$", tmp_path / "t.csv", tmp_path / "t.html"
    pl.DataFrame({name: noise() + 8 * AFTER}).write_csv(path)
    run = cli(
        "changes", path, "--json", "--report", page, "--fail-if-changed", "--resamples", 99, "--seed", 0
    )
    assert run.exit_code == 3 and json.loads(run.stdout)["points"][0]["row"] == 120
    assert "&lt;b&gt;$x_$" in page.read_text() and '<g class="d-here">' in page.read_text()
    dt.plots.changes(changes(path)).savefig(tmp_path / "t.png", dpi=20)


@pytest.mark.parametrize("as_text", [False, True])
def test_rows_are_dated_by_their_own_clock(as_text):
    hours = pl.Series(np.datetime64("2024-01-01", "ms") + np.timedelta64(12, "h") * ROW)
    table = pl.DataFrame({"at": hours.dt.replace_time_zone("Asia/Tokyo"), "x": noise() + 6 * AFTER})
    table = table.with_columns(month=pl.col("at").dt.month())
    if as_text:
        table = table.with_columns(pl.col("at").dt.to_string("%FT%T%:z"))
    assert [point.when for point in changes(table, time="at").points] == ["2024-03-01"]
