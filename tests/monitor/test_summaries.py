"""A monitor of periods sees what `compare` sees, and its summaries match plain loops."""

import itertools
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import rankdata

import discrepant as dt
from discrepant._sources import pieces, source
from discrepant._tasks.monitor.summaries import Key

DAILY = {"time": "at", "every": "day", "false_alarm_every": 20, "rng": 0}
N_ZONES = 120


def rides(first, days, rows=160):
    """No zone is common, so no zone's own share or correlation says much."""
    rng, n = np.random.default_rng(first), days * rows
    seconds = (first + np.arange(n) // rows) * 86400 + rng.integers(86400, size=n)
    at, zone = (
        (np.datetime64("2024-01-01") + seconds.astype("m8[s]")).astype("M8[ms]"),
        rng.integers(N_ZONES, size=n),
    )
    distance = rng.lognormal(0, 0.5, n)
    return pl.DataFrame(
        {
            "at": at,
            "left": at + rng.integers(300, 900, n).astype("m8[s]"),
            "zone": [f"zone {k}" for k in zone],
            "borough": np.array(["north", "south", "east"])[zone % 3],
            "stand": (stand := rng.integers(40, size=n)),
            "wait": np.sin(stand * 2.0) + rng.normal(0, 0.3, n),
            "distance": distance,
            "fare": 3 * distance + rng.normal(0, 0.5, n),
        }
    )


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    path = tmp_path_factory.mktemp("rides") / "state"
    dt.Monitor(rides(0, 42), **DAILY).save(path)
    return path


def shuffled(name):
    return lambda day: day.with_columns(pl.col(name).shuffle(0))


def without_hours(start, stop):
    """Lose some hours of a busy day, which leaves the usual number of rows."""
    busy = rides(42, 1, 160 * 24 // (24 - stop + start))
    return lambda _: busy.filter(~pl.col("at").dt.hour().is_between(start, stop, closed="left"))


@pytest.mark.parametrize(
    ("fault", "column", "words"),
    [
        (shuffled("zone"), "zone", "association with 'borough'"),
        (shuffled("stand"), "stand", "association with 'wait'"),
        (shuffled("fare"), "fare", "rank correlation with 'distance'"),
        (without_hours(0, 9), "at", "the rows lie this far into the period"),
        (without_hours(9, 15), "at", "longest stretch without rows"),
        (
            lambda day: day.with_columns(pl.col("left") + timedelta(hours=1)),
            "minutes from at to left",
            "mean",
        ),
        (lambda day: day.with_columns(wait=pl.when(pl.int_range(160) > 15).then("wait")), "wait", "missing"),
    ],
)
def test_a_fault_is_found_and_put_in_words(state, fault, column, words):
    step = dt.load(state).update(fault(rides(42, 1)))
    assert step.alarm
    assert any(words in found.summary for found in step.columns if found.name == column), step.columns


def test_an_ordinary_day_passes_and_a_shuffle_can_be_accepted(state):
    monitor = dt.load(state)
    assert not monitor.update(rides(42, 1)).alarm
    assert monitor.update(shuffled("zone")(rides(43, 1))).alarm
    monitor.accept()
    assert not monitor.update(shuffled("zone")(rides(44, 1))).alarm


def test_associations_and_arrivals_match_loops_over_rows():
    table = rides(0, 20).with_columns(
        zone=pl.when(pl.int_range(pl.len()) % 11 > 0).then("zone"),
        borough=pl.when(pl.int_range(pl.len()) % 7 > 0).then("borough"),
    )
    reference = dt.Monitor(table, **DAILY)._baseline.reference
    summaries, day = dict(zip(reference.summariser.keys, reference.summaries[3], strict=True)), table[480:640]

    def association(groups, distance):
        """Half a squared distance between two rows has their variance as its mean."""
        groups, pairs = groups.to_list(), list(itertools.permutations(range(len(groups)), 2))
        shared = [(a, b) for a, b in pairs if groups[a] == groups[b] and groups[a] is not None]
        weights = [1 / groups.count(groups[a]) for a, _ in shared]
        within = np.average([distance(*pair) for pair in shared], weights=weights)
        return 1 - within / np.mean([distance(*pair) for pair in pairs])

    boroughs, ranks = day["borough"].to_list(), rankdata(day["wait"])
    shares = np.sort(day["at"].dt.epoch("s").to_numpy() % 86400) / 86400
    expected = {
        Key("association", "zone", None, "borough"): association(
            day["zone"], lambda a, b: boroughs[a] != boroughs[b]
        ),
        Key("association", "stand", None, "wait"): association(
            day["stand"], lambda a, b: (ranks[a] - ranks[b]) ** 2
        ),
        Key("position", "at"): shares.mean(),
        Key("pause", "at"): np.diff([0, *shares, 1]).max(),
    }
    assert {key: summaries[key] for key in expected} == pytest.approx(expected)
    assert {key.column for key in summaries if key.aspect == "association"} == {"zone", "stand"}


def test_a_shuffled_file_that_is_streamed_gives_the_steps_of_one_that_is_held(tmp_path, monkeypatch):
    table = pl.concat([rides(0, 23, 40), shuffled("fare")(rides(25, 1, 40)), rides(26, 2, 40)])
    table = table.with_columns(
        comment=pl.format("a ride from stand {} of {} miles", "stand", "distance"),
        weight=pl.format("{} kg", "stand"),
    ).sample(fraction=1, shuffle=True, seed=0)
    early, whole = tmp_path / "early.parquet", tmp_path / "whole.parquet"
    table.filter(pl.col("at").dt.day() <= 21).write_parquet(early)
    table.write_parquet(whole)

    def judged():
        monitor = dt.Monitor(early, **DAILY)
        steps = monitor.run(whole) + monitor.run(whole, until="2024-01-31")
        return steps, monitor._baseline.reference.summaries

    steps, summaries = judged()
    monkeypatch.setattr(source, "STREAM_ABOVE", 16 * 400 * table.width)
    monkeypatch.setattr(source, "should_stream", lambda _: True)
    monkeypatch.setattr(pieces, "PIECE_VALUES", 500 * table.width)
    streamed_steps, streamed_summaries = judged()
    np.testing.assert_array_equal(streamed_summaries, summaries)
    assert streamed_steps == steps and [step.n_rows for step in steps] == [40, 40, 0, 0, 40, 40, 40, 0, 0]
