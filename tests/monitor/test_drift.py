"""Slow drift from the first reference, which following hides from the alarms."""

import json

import numpy as np
import polars as pl
import pytest
from monitor.streams import START
from scipy import stats

import discrepant as dt

DAILY = {"time": "day", "every": "day", "rng": 0}


@pytest.fixture(scope="module")
def orders():
    """The price creeps up from day 42. Weekends are dear, and the month follows from the time."""
    rng, days = np.random.default_rng(0), np.arange(84).repeat(150)
    dates = START + days
    columns = {
        "number": days,
        "day": dates,
        "price": rng.normal(0.015 * (days - 42).clip(0)),
        "tip": rng.normal(2.0 * (days % 7 > 4)),
        "shop": rng.choice(["north", "south", "east"], len(days)),
        "month": dates.astype("M8[M]").astype(int) % 12 + 1,
    }
    return pl.DataFrame(columns)


def between(orders, first, stop):
    return orders.filter(pl.col("number").is_between(first, stop - 1)).drop("number")


def test_only_the_creeping_column_drifts_and_by_the_distance_of_its_rows(orders):
    steps = dt.Monitor(between(orders, 0, 35), **DAILY).run(between(orders, 35, 84))
    assert not any(step.drifted for step in steps[:10])
    assert {column.name for step in steps for column in step.drifted} == {"price"}
    exact = stats.ks_2samp(between(orders, 0, 35)["price"], between(orders, 77, 84)["price"]).statistic
    assert exact - 0.03 <= steps[-1].drifted[0].distance <= exact


def test_the_gate_holds_across_nights(orders, cli, tmp_path):
    for name, days in {"normal": (0, 35), "early": (35, 42), "late": (42, 84)}.items():
        between(orders, *days).write_parquet(tmp_path / f"{name}.parquet")
    state = "monitor", "--state", tmp_path / "state"
    start = "--reference", tmp_path / "normal.parquet", "--time", "day", "--every", "day"
    assert cli(*state, tmp_path / "early.parquet", *start, "--max-distance", 0.1).exit_code == 0
    late = cli(*state, tmp_path / "late.parquet", "--max-distance", 0.1)
    assert late.exit_code == 3 and "above 0.1 in price" in late.output
    shown = cli(*state, "--max-distance", 0.5, "--json")
    assert shown.exit_code == 0 and [c["name"] for c in json.loads(shown.stdout)["drifted"]] == ["price"]
    silent = cli(*state, "--until", "2024-04-10", "--max-distance", 0.9)
    assert silent.exit_code == 3 and "could not be estimated" in silent.output


def test_a_corrected_period_leaves_no_drift(orders):
    monitor, day = dt.Monitor(between(orders, 0, 35), **DAILY), between(orders, 35, 36)
    broken = monitor.update(day.with_columns(shop=pl.lit("west")))
    assert [column.name for column in broken.drifted] == ["shop"]
    assert broken.drifted[0].distance == pytest.approx(1 / 7, abs=0.01)
    assert not monitor.update(day).drifted


def test_a_week_without_rows_in_the_reference_hides_no_drift(orders):
    monitor = dt.Monitor(pl.concat([between(orders, 0, 14), between(orders, 21, 35)]), **DAILY)
    steps = monitor.run(between(orders, 35, 38).with_columns(pl.col("price") + 3))
    assert [column.name for column in steps[-1].drifted] == ["price"]


def test_a_monitor_of_rows_gives_the_distances_of_its_alarm():
    rng = np.random.default_rng(0)
    step = dt.Monitor(rng.normal(size=(500, 2)), rng=0).update(rng.normal([0, 1], size=(200, 2)))
    assert [(c.name, c.distance) for c in step.drifted] == [("1", step.columns[0].distance)]


def test_the_page_draws_an_alarming_summary_in_its_band(orders):
    monitor = dt.Monitor(between(orders, 0, 35), **DAILY)
    monitor.update(between(orders, 35, 36).with_columns(pl.col("price") + 1))
    page = monitor.report().to_html()
    assert 'aria-label="price through time"' in page and '<path class="d-range" d="M' in page
