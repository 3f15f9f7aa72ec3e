"""The command among full disks, closed pipes, odd encodings, signals and absurd numbers."""

import os
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import discrepant as dt

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these use /dev/full, signals and terminals")

NAMES = ["été", "温度", "می\N{ZERO WIDTH NON-JOINER}شود", "x\x1b[2J"]
HUGE = str(10**400)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(40, 4)), schema=NAMES)
    table.write_csv("a.csv")
    dt.models.GaussianGraph().fit(table).save("a.model")
    return tmp_path


def run(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options):
    command = [sys.executable, "-m", "discrepant", *words.split()]
    return subprocess.run(command, stdout=stdout, stderr=stderr, timeout=200, **options)


@pytest.mark.parametrize("words", ["--version", "fit --help", "sample a.model -n 5000"])
def test_a_full_disk_exits_2_with_one_message(words):
    with open("/dev/full", "w") as full:
        done = run(words, stdout=full)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert b"Cannot write to standard output: No space left" in done.stderr


def test_a_message_that_cannot_be_written_keeps_the_status():
    with open("/dev/full", "w") as full:
        assert run("compare --no-such-flag", stderr=full).returncode == 2


@pytest.mark.parametrize("words", ["--version", "--help"])
def test_nobody_listening_is_no_error(words):
    reader, writer = os.pipe()
    os.close(reader)
    for done in (run(words, stdout=writer), run(words, preexec_fn=lambda: os.close(1))):
        assert (done.returncode, done.stderr) == (0, b"")
    os.close(writer)


def test_a_redirect_is_utf8_whatever_the_locale():
    cp1252 = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    assert pl.read_csv(run("sample a.model -n 2", env=cp1252).stdout).columns == NAMES
    text = run("fit a.csv", env=cp1252).stdout.decode()
    assert all(name in text for name in [*NAMES[:3], r"x\x1b[2J"])
    assert "温度" in run("温度", env=cp1252).stderr.decode()


def test_rows_sent_to_a_terminal_cannot_control_it():
    screen, terminal = os.openpty()
    run("sample a.model -n 2", stdout=terminal, env={**os.environ, "PYTHONIOENCODING": "utf-8"})
    header = os.read(screen, 4096).decode().splitlines()[0]
    os.close(screen)
    os.close(terminal)
    assert header.split(",") == [*NAMES[:3], r"x\x1b[2J"]


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_during_a_write_leaves_the_old_file_and_no_draft(python, folder, name):
    (folder / "rows.csv").write_text("old")
    before = sorted(folder.iterdir())
    # The draft is complete, and not yet in place, when it is synced.
    done = python(
        "import os, signal, sys\n"
        f"signal.signal(signal.{name}, signal.SIG_DFL)\n"
        f"os.fsync = lambda _: signal.raise_signal(signal.{name})\n"
        "sys.argv[1:] = ['sample', 'a.model', '-o', 'rows.csv']\n"
        "from discrepant._cli import main; main()"
    )
    assert (done.returncode, done.stderr) == (128 + signal.Signals[name], "")
    assert (sorted(folder.iterdir()), (folder / "rows.csv").read_text()) == (before, "old")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"sample a.model -n {10**18}", "at most 250,000,000 rows"),
        (f"sample a.model -n {HUGE}", "at most 250,000,000 rows"),
        ("compare a.csv a.csv --resamples 3000000", "the limit is 1,000,000"),
        (f"check a.model a.csv --resamples {HUGE}", "the limit is 1,000,000"),
        ("compare a.csv a.csv --alpha 1e-320", "at least 1e-06"),
        (f"compare a.csv a.csv --jobs {10**18}", "--jobs"),
    ],
    ids=lambda value: value[:40],
)
def test_an_absurd_number_exits_2(cli, words, message):
    done = cli(*words.split())
    assert (done.exit_code, done.stdout, done.stderr.count("Error")) == (2, "", 1)
    assert message in done.stderr


def test_the_limit_on_resamples_holds_in_python_and_can_be_reached():
    x, y = np.arange(20), np.arange(50, 70)
    assert dt.mmd_test(x, y, n_resamples=100_000, alpha=1e-5, rng=0).reject
    for test, other in ((dt.compare, y), (dt.mmd_test, y), (dt.ksd_test, np.negative)):
        with pytest.raises(dt.InputError, match="Too many resamples"):
            test(x, other, n_resamples=1_000_001)
