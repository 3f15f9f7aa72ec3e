import errno
import json
import signal
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from monitor.streams import day, orders

import discrepant as dt
from discrepant._checks.profile import Profile
from discrepant._cli import app
from discrepant._sources.source import as_frame
from discrepant._tasks.monitor.batches import Feed
from discrepant._tasks.monitor.fingerprints import digest

pytestmark = pytest.mark.usefixtures("compiled")

FROZEN = Path(__file__).parent
OPTIONS = {
    "rows": {"ignore": "amount", "false_alarm_every": 20, "rng": 0},
    "periods": {"time": "placed", "every": "day", "false_alarm_every": 20, "rng": 0},
}


@pytest.fixture
def rng():
    return np.random.default_rng(2)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "orders.monitor"


@pytest.fixture
def saved(rng, path):
    dt.Monitor(orders(rng, 30, rows=40), **OPTIONS["periods"]).save(path)
    return path


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("baseline", OPTIONS)
def test_a_reloaded_monitor_gives_the_same_steps_as_one_that_never_stopped(rng, path, baseline):
    reference = orders(rng, 31, rows=3 if baseline == "rows" else 40)
    running = dt.Monitor(reference.with_columns(pl.col("payment").cast(pl.Categorical)), **OPTIONS[baseline])
    running.save(path)
    for number in range(31, 35):
        batch = orders(rng, 1, number, rows=40)
        if number >= 32:
            batch = batch.with_columns(pl.col("items") + 10, pl.col("payment").replace("cash", "coin"))
        batch.write_csv(path.with_name("batch.csv"))
        with dt.Monitor.open(path) as reloaded:
            assert reloaded.update(path.with_name("batch.csv")) == running.update(path.with_name("batch.csv"))
            if number == 33:
                reloaded.accept(), running.accept()
    assert dt.load(path).to_dict() == running.to_dict() and running.history[-2].alarm


@pytest.mark.parametrize("baseline", OPTIONS)
def test_a_large_table_gives_the_same_steps_as_its_small_parts(rng, path, monkeypatch, baseline):
    monkeypatch.setattr("discrepant._engine.jit._SMALL_ROWS", 300)
    reference = orders(rng, 14, rows=8)
    parts = [orders(rng, 1, number, rows=150).head(110) for number in (14, 15, 16)]
    parts[1] = parts[1].with_columns(pl.col("amount") * 100, payment=pl.lit(None, pl.String))
    options = {"every": 110, **OPTIONS[baseline], "ignore": ()}
    whole = dt.Monitor(reference, **options)
    whole.save(path)
    whole.run(pl.concat(parts))
    for part in parts:
        with dt.Monitor.open(path) as reloaded:
            reloaded.run(part)
    whole.save(path.with_name("whole.monitor"))
    # A break's rows count from the start of the table that brought them.
    steps = [
        [replace(s, breaks=[replace(b, rows=()) for b in s.breaks]) for s in m.history]
        for m in map(dt.load, (path.with_name("whole.monitor"), path))
    ]
    assert whole.history[1].breaks and steps[0] == steps[1]


@pytest.mark.parametrize("baseline", OPTIONS)
@pytest.mark.parametrize("folder", ["format1", "format2"])
def test_every_format_opens_and_goes_on(folder, baseline):
    monitor = dt.load(FROZEN / folder / f"{baseline}.monitor")
    assert monitor.baseline == baseline and [step.alarm for step in monitor.history] == [False, True]
    assert monitor.history[1].columns[0].name == "items"
    step = monitor.update(FROZEN / folder / "next.csv")
    assert step.since == monitor.history[1].when and step.columns[0].name == "items"
    monitor.accept()


def rewrite(path, name, change):
    parts = members(path)
    parts[name] = json.dumps(change(json.loads(parts[name])))
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in parts.items():
            archive.writestr(member, content)


def with_ids(table):
    return table.with_columns(order_id=pl.format("Order-{}", pl.col("placed").dt.epoch("us")))


@pytest.mark.parametrize(("baseline", "seed"), [("periods", 0), ("rows", 0), ("rows", 1)])
def test_a_batch_that_format_1_knew_by_the_hash_of_polars_counts_once(rng, path, monkeypatch, baseline, seed):
    """Another seed stands for another version of Polars."""
    monitor = dt.Monitor(with_ids(orders(rng, 30, rows=20)), **OPTIONS[baseline])
    batch = with_ids(orders(rng, 1, 30, rows=40))
    with monkeypatch.context() as patch:
        patch.setattr("discrepant._table.items.keys.text_hashes", lambda text: text.hash(seed).to_numpy())
        monitor.update(batch)
    monitor.save(path)
    rewrite(path, "monitor.json", lambda header: header | {"format": 1})
    dt.load(path).save(path)
    assert dt.load(path).update(batch).repeated
    assert not dt.load(path).update(batch.with_columns(pl.col("order_id") + "b")).repeated


def test_no_hash_of_polars_is_saved_or_sent_between_workers(rng, path, monkeypatch):
    def tallied():
        table = dt.Monitor(batch, ignore="placed")._baseline.reference[0].table
        profiles = [Profile.of(field.column, field.parts[0]) for field in table.fields]
        return [(p.values.values.tolist(), p.spellings.values.tolist(), p.written) for p in profiles]

    batch, own_hash = with_ids(orders(rng, 1, 30, rows=40)), pl.Series.hash
    monitor = dt.Monitor(with_ids(orders(rng, 3, rows=40)), **OPTIONS["rows"])
    monitor.update(batch)
    monitor.save(path)
    before = tallied()
    monkeypatch.setattr(pl.Series, "hash", lambda series: own_hash(series, 1))
    assert dt.load(path).update(batch).repeated and tallied() == before


def test_the_digest_of_a_batch_never_changes():
    rows = {"v": [1.5, None, -2.0], "kind": ["a", "B", "a"], "note": ["One 1", None, "é"]}
    rows["vector"] = np.arange(15.0).reshape(3, 5).tolist()
    monitor = dt.Monitor(pl.concat([pl.DataFrame(rows)] * 2), text="note", false_alarm_every=2, rng=0)
    batch = Feed.of(as_frame(pl.DataFrame(rows), "x"), monitor._baseline.schema)
    assert digest(batch.hashes()) == "8bed83ff9ffc644e646516f96d428add"


def test_format_2_keeps_the_gaps_and_the_counts_of_the_whole_reference():
    periods, rows = (dt.load(FROZEN / "format2" / f"{name}.monitor") for name in ("periods", "rows"))
    batch = pl.read_csv(FROZEN / "format2" / "next.csv", try_parse_dates=True)
    early = batch.with_columns(pl.col("shipped") - pl.duration(hours=5))
    assert "minutes from placed to shipped" in {found.column for found in periods.update(early).breaks}
    # Four blanks are a break beside the whole reference, but not beside the 160 rows that were kept of it.
    blanks = batch.with_columns(pl.when(pl.int_range(pl.len()) >= 4).then("amount"))
    assert ("missing", "amount") in {(found.kind, found.column) for found in rows.update(blanks).breaks}


def test_the_state_is_bounded_and_holds_nothing_of_ignored_columns(rng, path):
    sizes = []
    for rows in (10_000, 40_000):
        dt.Monitor({"a": rng.normal(size=rows), "email": ["secret"] * rows}, ignore="email").save(path)
        sizes.append(path.stat().st_size)
        assert {Path(name).suffix for name in members(path)} == {".json", ".npy"}
        assert b"secret" not in b"".join(members(path).values())
    assert sizes[1] < 1.02 * sizes[0]


def test_two_jobs_at_once_lose_nothing(rng, saved):
    def job(batch):
        with dt.Monitor.open(saved) as monitor:
            monitor.update(batch)

    batches = [orders(rng, 1, number, rows=40) for number in range(30, 36)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(job, batches))
    assert [step.n_rows for step in dt.load(saved).history] == list(map(len, batches))


def test_a_stale_monitor_does_not_overwrite_another_jobs_steps(rng, saved):
    first, second = dt.load(saved), dt.load(saved)
    first.update(orders(rng, 1, 30, rows=40))
    first.save(saved)
    with pytest.raises(dt.InputError, match="Another job"):
        second.save(saved)
    assert len(dt.load(saved).history) == 1


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_state_as_it_was(rng, saved, monkeypatch, failure):
    def half(self, content):
        with self.open("wb") as file:
            file.write(content[:100])
        raise failure

    before = saved.read_bytes()
    monkeypatch.setattr(Path, "write_bytes", half)
    with pytest.raises((dt.InputError, KeyboardInterrupt)), dt.Monitor.open(saved) as monitor:
        monitor.update(orders(rng, 1, 30, rows=40))
    assert saved.read_bytes() == before and not list(saved.parent.glob(".*"))


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="there is no SIGKILL")
def test_a_job_killed_in_mid_write_leaves_the_state_and_the_lock_to_the_next(rng, saved, python):
    before = saved.read_bytes()
    killed = python(
        "import os, pathlib, signal, discrepant as dt\n"
        "write = pathlib.Path.write_bytes\n"
        "def half(path, content):\n"
        "    write(path, content[:100])\n"
        "    os.kill(os.getpid(), signal.SIGKILL)\n"
        "pathlib.Path.write_bytes = half\n"
        f"with dt.Monitor.open({str(saved)!r}) as monitor:\n"
        "    monitor.update({'placed': []})\n"
    )
    assert (killed.returncode, saved.read_bytes()) == (-signal.SIGKILL, before)
    with dt.Monitor.open(saved) as monitor:
        monitor.update(orders(rng, 1, 30, rows=40))
    assert len(dt.load(saved).history) == 1


def test_damaged_and_newer_files_are_refused(saved):
    content, parts = saved.read_bytes(), members(saved)
    middle = len(content) // 2
    for damaged in (content[:middle], content[:middle] + bytes(50) + content[middle + 50 :]):
        saved.write_bytes(damaged)
        with pytest.raises(dt.InputError, match="damaged"):
            dt.load(saved)
    with zipfile.ZipFile(saved, "w") as archive:
        archive.writestr("monitor.json", json.dumps(json.loads(parts["monitor.json"]) | {"format": 3}))
    with pytest.raises(dt.InputError, match="newer release"):
        dt.load(saved)


def command(*words):
    return CliRunner().invoke(app, ["monitor", *map(str, words)])


def test_a_daily_job(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    orders(rng, 30, rows=60).write_csv("past.csv")
    orders(rng, 1, 30, rows=60).write_csv("good.csv")
    for name, number in (("bad.csv", 31), ("next.csv", 32)):
        orders(rng, 1, number, rows=60).with_columns(pl.col("items") + 10).write_csv(name)
    job = "--state", "state", "--fail-on-alarm"
    assert "does not exist" in command("good.csv", *job).stderr
    started = command(*job, "--reference", "past.csv", "--time", "placed", "--every", "day")
    assert started.exit_code == 0 and "one step in 100" in started.stdout
    assert command("good.csv", *job, "--every", "1d").exit_code == 0

    before = Path("state").read_bytes()
    Path("other.csv").write_text("a,b\n1,2\n")
    for words in (
        ["bad.csv", "other.csv"],
        ["bad.csv", "--every", "week"],
        ["bad.csv", "--no-follow"],
        ["bad.csv", "--report", "state"],
    ):
        assert command(*words, *job).exit_code == 2 and Path("state").read_bytes() == before

    for repeated in (False, True):
        result = command("bad.csv", *job, "--json")
        data = json.loads(result.stdout)
        assert (result.exit_code, data["since"], data["repeated"], data["n_steps"]) == (
            3,
            day(31),
            repeated,
            2,
        )
    assert command(*job).exit_code == 3 and command("--state", "state").exit_code == 0
    assert command(*job, "--accept").exit_code == 0 and command("next.csv", *job).exit_code == 0
    Path("empty.csv").write_text("placed,items\n")
    assert "no rows" in command("empty.csv", *job).stdout
    assert json.loads(command(*job, "--until", day(36), "--json").stdout)["when"] == day(35)


def test_until_bounds_every_table_and_alone_checks_that_the_periods_came(rng, saved):
    misdated, good = saved.with_name("misdated.csv"), saved.with_name("good.csv")
    orders(rng, 1, 33, rows=40).write_csv(misdated)
    orders(rng, 1, 30, rows=40).write_csv(good)
    job = "--state", saved, "--fail-on-alarm", "--until"
    assert command(misdated, good, *job, day(31)).exit_code == 2 and not dt.load(saved).history
    assert command(good, *job, day(31)).exit_code == 0
    assert [command(*job, day(number)).exit_code for number in (31, 32)] == [0, 3]


def test_one_file_gives_a_timeline_and_a_map(rng, tmp_path):
    late = pl.col("placed").dt.ordinal_day() > 45
    table = (
        orders(rng, 50, rows=40).with_columns(pl.col("amount") * (1 + 99 * late)).rename({"amount": "<b>"})
    )
    table.write_parquet(tmp_path / "all.parquet")
    words = tmp_path / "all.parquet", "--time", "placed", "--every", "day"
    result = command(*words, "--start", day(40), "--report", tmp_path / "page.html")
    assert result.exit_code == 0 and f"for a change since {day(45)}" in result.stdout
    page = (tmp_path / "page.html").read_text()
    assert "d-steps" in page and "&lt;b&gt;" in page and "<b>:" not in page
    assert len(json.loads(command(*words, "--json").stdout)["steps"]) == 25
    assert "no periods to judge" in command(*words, "--start", "2030-01-01").stderr
