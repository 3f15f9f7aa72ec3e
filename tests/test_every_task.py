"""A break means the same by every way in: each kind and task, with or without covariates and streaming."""

import copy
import functools
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

import discrepant as dt
from discrepant._checks.kinds import CHECK_OF_KIND
from discrepant._sources import delimited, pieces, source
from discrepant._table import dataset

pytestmark = pytest.mark.usefixtures("compiled")

N = 300
ROWS = np.arange(7, N, 10)
QUICK = {"n_resamples": 99, "rng": 0, "n_jobs": 1}
FAULTS = {
    "type": ("price", pl.lit("error")),
    "missing": ("price", None),
    "spelling": ("channel", pl.col("channel").str.to_uppercase()),
    "category": ("channel", pl.lit("other")),
    "range": ("price", -999),
    "stuck": ("price", 21.005),
    "duplicates": ("barcode", pl.col("barcode").shift()),
}


def orders(seed, kind=None):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame(
        {
            "barcode": rng.integers(10**12, size=N),
            "price": rng.lognormal(3, 0.5, N).round(3),
            "channel": rng.choice(["shop", "phone", "post"], N),
            "side": rng.choice(["left", "right"], N),
        }
    )
    if kind is None:
        return table
    column, value = FAULTS[kind]
    return table.with_columns(
        pl.when(pl.int_range(N).is_in(ROWS)).then(value).otherwise(column).alias(column)
    )


def saved(table, name):
    table.write_csv(name)
    return name


def stream_all(monkeypatch):
    monkeypatch.setattr(source, "STREAM_ABOVE", 0)
    monkeypatch.setattr(pieces, "PIECE_VALUES", 1000)
    monkeypatch.setattr(delimited, "HEAD_BYTES", 6000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 8000)


class Seen(NamedTuple):
    breaks: tuple
    differs: bool  # at the least p-value that the task can give
    first_row: int = 0  # of the broken sample, as the task counts rows


def compare(y, given, streamed):
    result = dt.compare(saved(orders(0), "x.csv"), saved(y, "y.csv"), given=given, **QUICK)
    return Seen(result.breaks, result.pvalue == 0.01)


def compare_groups(y, given, streamed):
    sites = {"a": orders(0), "b": y, "c": orders(2)}
    table = pl.concat(
        [t.with_columns(site=pl.lit(name)) for name, t in sites.items()], how="vertical_relaxed"
    )
    result = dt.compare_groups(saved(table, "sites.csv"), "site", given=given, **QUICK)
    assert {found.group for found in result.breaks} <= {"b"}
    return Seen(result.breaks, result.pvalue == 0.01 and result.groups[0].name == "b", first_row=N)


def monitor_of_rows(y, given, streamed):
    monitor = dt.Monitor(saved(orders(0), "x.csv"), given=given, false_alarm_every=20, rng=0)
    step = monitor.update(saved(y, "y.csv"))
    assert step.alarm == bool(step.breaks)
    return Seen(step.breaks, step.pvalue == 1 / 200)


@functools.cache
def started(given, streamed):
    days = pl.concat([orders(10 + day).with_columns(day=day) for day in range(19)])
    return dt.Monitor(saved(days, "days.csv"), time="day", every=1, given=given, false_alarm_every=20, rng=0)


def monitor_of_periods(y, given, streamed):
    step = copy.deepcopy(started(given, streamed)).update(saved(y.with_columns(day=19), "y.csv"))
    assert step.alarm == bool(step.breaks)
    return Seen(step.breaks, step.pvalue <= 1 / 20)


def audit(y, given, streamed):
    train, holdout = saved(orders(2), "train.csv"), saved(orders(0), "x.csv")
    (generator,) = dt.audit(train, saved(y, "y.csv"), holdout=holdout, given=given, **QUICK).generators
    return Seen(generator.breaks, generator.comparison.pvalue == 0.01)


TASKS = [compare, compare_groups, monitor_of_rows, monitor_of_periods, audit]


def test_every_kind_has_a_fault():
    assert set(FAULTS) == set(CHECK_OF_KIND)


def ways_in():
    """Each task gets each fault once, and the four ways take turns, so each fault and task meets all four."""
    ways = [(given, streamed) for given in ((), "side") for streamed in (False, True)]
    for t, task in enumerate(TASKS):
        yield from ((task, *ways[(t + k) % 4], kind) for k, kind in enumerate(FAULTS))
        yield from ((task, *ways[k], None) for k in ((0, 3) if t % 2 else (1, 2)))


@pytest.mark.parametrize(("task", "given", "streamed", "kind"), list(ways_in()))
def test_a_break_is_named_and_moves_the_verdict(task, given, streamed, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if streamed:
        stream_all(monkeypatch)
    seen = task(orders(1, kind), given, streamed)
    if kind is None:
        assert not seen.breaks and not seen.differs
        return
    (found,) = seen.breaks
    rows = np.union1d(ROWS, ROWS - 1) if kind == "duplicates" else ROWS
    assert (found.kind, found.column, found.n_rows) == (kind, FAULTS[kind][0], len(rows))
    assert found.rows == tuple(seen.first_row + rows)
    # A monitor of periods also ranks a day by its new spellings.
    assert seen.differs == (CHECK_OF_KIND[kind].moves_verdict or task is monitor_of_periods)


def with_word(table, row, word):
    return table.with_columns(pl.col("price").cast(str)).with_columns(
        pl.when(pl.int_range(pl.len()) == row).then(pl.lit(word)).otherwise("price").alias("price")
    )


@pytest.mark.parametrize("streamed", [False, True], ids=["held", "streamed"])
@pytest.mark.parametrize("task", TASKS)
def test_one_word_among_numbers_is_a_break(task, streamed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if streamed:
        stream_all(monkeypatch)
        monkeypatch.setattr(dataset, "_SAMPLE_VALUES", 1)
        monkeypatch.setattr(dataset, "_SAMPLE_ROWS", (60, 60))
    seen = task(with_word(orders(1), 251, "error"), (), streamed)
    (found,) = seen.breaks
    assert (found.kind, found.column, found.rows) == ("type", "price", (seen.first_row + 251,))
    assert "'error'" in found.summary


@pytest.mark.parametrize(
    ("word", "expected"), [("n.d.", []), ("N.D.", []), ("error", ["y", "x"]), ("7", ["x"])]
)
def test_a_word_that_both_samples_have_is_no_break(word, expected):
    result = dt.compare(with_word(orders(0), 5, "n.d."), with_word(orders(1), 9, word), **QUICK)
    assert ([found.sample for found in result.breaks], result.reject) == (expected, False)


def test_a_word_in_a_monitor_s_reference_is_no_fault_of_a_batch(tmp_path):
    dt.Monitor(with_word(orders(0), 5, "n.d."), false_alarm_every=20, rng=0).save(tmp_path / "state")
    monitor = dt.load(tmp_path / "state")
    assert not monitor.update(orders(1)).alarm
    assert not monitor.update(with_word(orders(2), 9, "n.d.")).breaks


SOME_ROWS, TWINS = ROWS[:4], np.union1d(ROWS, ROWS - 1)
PLAIN_FAULTS = {
    "absurd": (lambda y: y.with_columns(y["price"].scatter(SOME_ROWS, 999_999)), "999999", SOME_ROWS),
    "factor": (lambda y: y.with_columns(pl.col("price") * 2.2), "multiplied by about 2", np.arange(100)),
    # With a fraction, the barcode is no longer a key.
    "twice": (
        lambda y: y[np.arange(N) - np.isin(np.arange(N), ROWS)].with_columns(pl.col("barcode") + 0.5),
        "copy",
        TWINS,
    ),
}


# These leave the verdict to the test. Each task gets each fault once, and the other choices take turns.
@pytest.mark.parametrize("f", range(len(PLAIN_FAULTS)), ids=list(PLAIN_FAULTS))
@pytest.mark.parametrize("t", range(len(TASKS)), ids=[task.__name__ for task in TASKS])
def test_a_plain_fault_is_named(t, f, tmp_path, monkeypatch):
    change, words, rows = list(PLAIN_FAULTS.values())[f]
    streamed, given = (t + f) % 2 == 1, "side" if (t + f) % 4 < 2 else ()
    monkeypatch.chdir(tmp_path)
    if streamed:
        stream_all(monkeypatch)
    seen = TASKS[t](change(orders(1)), given, streamed)
    (found,) = seen.breaks
    assert words in found.summary and found.rows == tuple(seen.first_row + rows)
