"""Periods follow the local clock."""

import json
import zipfile
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import discrepant as dt
from discrepant._errors import InputError
from discrepant._tasks.monitor.calendar import Every

NEW_YORK = "America/New_York"
DAILY = {"time": "at", "every": "day", "false_alarm_every": 20, "rng": 0}


def readings(start, stop, step="30m", zone=NEW_YORK):
    """One row at each step of time. Nothing varies, so any alarm comes from the calendar."""
    ends = (datetime.fromisoformat(end).replace(tzinfo=ZoneInfo(zone)) for end in (start, stop))
    return pl.DataFrame({"at": pl.datetime_range(*ends, step, closed="left", eager=True), "level": 1.5})


def as_text(table):
    return table.with_columns(pl.col("at").dt.strftime("%Y-%m-%dT%H:%M:%S%:z"))


def in_utc(table):
    return table.with_columns(pl.col("at").dt.convert_time_zone("UTC"))


def naive(table):
    return table.with_columns(pl.col("at").dt.replace_time_zone(None))


def sizes(steps):
    return {step.when: step.n_rows for step in steps}


@pytest.mark.parametrize("zone", [NEW_YORK, "Asia/Kathmandu", "America/Havana", "Australia/Adelaide"])
@pytest.mark.parametrize("every", ["15min", "hour", "2h", "6h", "day", "week", "month"])
def test_periods_are_those_of_zoneinfo(zone, every):
    length, times = Every.parse(every, zone), 1704067200 + 900.0 * np.arange(366 * 96) + 7
    periods = length.period(times)
    progress = length.progress(times, periods)
    assert set(np.diff(periods)) <= {0, 1}
    assert ((progress >= 0) & (progress < 1)).all()
    rows = np.r_[: len(times) : 97, 69 * 96 : 70 * 96, 307 * 96 : 308 * 96]
    for time, start in zip(times[rows], length.start(periods[rows]), strict=True):
        wall = datetime.fromtimestamp(time, ZoneInfo(zone)).replace(tzinfo=None, second=0)
        hour, day = wall.replace(minute=0), wall.replace(hour=0, minute=0)
        expected = {
            "15min": wall,
            "hour": hour,
            "2h": hour.replace(hour=wall.hour // 2 * 2),
            "6h": hour.replace(hour=wall.hour // 6 * 6),
            "day": day,
            "week": day - timedelta(day.weekday()),
            "month": day.replace(day=1),
        }
        assert datetime(1970, 1, 1) + timedelta(seconds=start) == expected[every]


@pytest.mark.parametrize(
    "form", ["polars", "pandas", "dateutil", "parquet", "csv", "json", "utc", "naive", "epoch"]
)
def test_nightly_files_are_local_days_through_a_change_of_the_clock(form, tmp_path):
    def stored(table):
        path = tmp_path / f"table.{form}"
        if form in ("pandas", "dateutil"):
            pandas = pytest.importorskip("pandas")
            times = pandas.to_datetime(table["at"].to_numpy(), utc=True)
            zone = NEW_YORK if form == "pandas" else f"dateutil/{NEW_YORK}"
            return pandas.DataFrame({"at": times.tz_convert(zone), "level": 1.5})
        if form == "parquet":
            table.write_parquet(path)
        elif form in ("csv", "json"):
            (as_text(table).write_csv if form == "csv" else as_text(table).write_ndjson)(path)
        else:
            epoch = table.with_columns(pl.col("at").dt.epoch("s"))
            return {"polars": table, "utc": in_utc(table), "naive": naive(table), "epoch": epoch}[form]
        return path

    zone = NEW_YORK if form in ("utc", "naive", "epoch") else None
    monitor = dt.Monitor(stored(readings("2024-02-18", "2024-03-09")), zone=zone, **DAILY)
    assert any("taken as local" in note for note in monitor.notes) == (form == "naive")
    for day in (9, 10, 11):
        monitor.save(tmp_path / "state")
        monitor = dt.load(tmp_path / "state")
        monitor.update(
            stored(readings(f"2024-03-{day:02}", f"2024-03-{day + 1}")), until=f"2024-03-{day + 1}"
        )
    monitor.update(in_utc(readings("2024-03-12", "2024-03-13")))
    assert sizes(monitor.history) == {"2024-03-09": 48, "2024-03-10": 46, "2024-03-11": 48, "2024-03-12": 48}
    assert not any(step.alarm for step in monitor.history)


@pytest.mark.parametrize("year", [("2024-03-01", "2024-04-03"), ("2024-10-01", "2024-10-30")])
@pytest.mark.parametrize("hours", [range(24), range(9, 17), [0]])
def test_a_day_of_23_or_25_hours_counts_the_rows_of_24(year, hours):
    table = readings(*year, "1h", "Europe/London").filter(pl.col("at").dt.hour().is_in(hours))
    reference = dt.Monitor(pl.concat([table] * 3), **DAILY)._baseline.reference
    assert set(reference.summaries[:, 0]) == {3 * len(hours)}


@pytest.mark.parametrize("form", [pl.DataFrame.clone, as_text, naive])
def test_the_skipped_hour_has_no_step_and_the_repeated_hour_has_two(form):
    def hours(month, day):
        hourly = DAILY | {"every": "hour", "zone": NEW_YORK if form is naive else None}
        days = [f"2024-{month:02}-{day + k:02}" for k in (-1, 0)]
        monitor = dt.Monitor(form(readings(*days, "1m")), **hourly)
        steps = monitor.run(form(readings(days[1], f"{days[1]} 04:00", "1m")))
        assert {(step.n_rows, step.alarm) for step in steps} == {(60, False)}
        return [step.when[11:] for step in steps]

    assert hours(3, 10) == ["00:00", "01:00", "03:00"]
    assert hours(11, 3) == ["00:00", "01:00-04:00", "01:00-05:00", "02:00", "03:00"]


def test_offsets_of_several_zones_are_cut_in_utc():
    table = readings("2024-01-01", "2024-01-25", zone="UTC")
    east = table.with_columns(pl.col("at").dt.convert_time_zone("Asia/Tokyo"))
    monitor = dt.Monitor(pl.concat([as_text(table), as_text(east)]), **DAILY)
    assert any("cut in UTC" in note for note in monitor.notes) and "24 days" in repr(monitor)


def test_a_state_without_a_zone_goes_on_cutting_in_utc(tmp_path):
    dt.Monitor(in_utc(readings("2024-01-01", "2024-01-25", zone="UTC")), **DAILY).save(tmp_path / "new")
    with zipfile.ZipFile(tmp_path / "new") as new, zipfile.ZipFile(tmp_path / "old", "w") as old:
        header = json.loads(new.read("monitor.json"))
        del header["settings"]["zone"], header["settings"]["every"]["zone"]
        for name in new.namelist():
            old.writestr(name, json.dumps(header) if name == "monitor.json" else new.read(name))
    monitor = dt.load(tmp_path / "old")
    monitor.accept(readings("2024-01-01", "2024-01-25"))
    steps = monitor.run(readings("2024-01-26", "2024-01-27"), until="2024-01-28")
    assert sizes(steps) == {"2024-01-26": 38, "2024-01-27": 10}


@pytest.mark.parametrize("zone", ["Mars/Olympus", "", "+25:00", "../etc", 5])
def test_an_unknown_zone_is_refused(zone, monkeypatch):
    monkeypatch.setenv("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")  # as after any Arrow file is read
    with pytest.raises(InputError, match=r"no time zone.*Europe/London"):
        dt.Monitor(readings("2024-01-01", "2024-01-25"), zone=zone, **DAILY)
    with pytest.raises(InputError, match="needs a time column"):
        dt.Monitor([1.0, 2.0, 3.0], zone="UTC")
