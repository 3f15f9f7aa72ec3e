import json
import os
import re
import shlex
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import discrepant
from discrepant._cli import running
from discrepant._progress import track
from discrepant._tasks.compare import compare as comparing

AWKWARD = ["<script>alert(1)</script>", "[bold]", "$x_$", "=1+1"]


def table(seed, shift=0.0, n=80):
    rng = np.random.default_rng(seed)
    return pl.DataFrame({"row": np.arange(n), "size": rng.normal(shift, size=n), "age": rng.normal(size=n)})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, frame in {"a": table(0), "b": table(1, 1.5), "c": table(0).reverse()}.items():
        frame.write_csv(f"{name}.csv")
    return tmp_path


def test_the_verdict_comes_first_then_the_columns(cli):
    run = cli("compare", "a.csv", "b.csv", "--seed", 1)
    assert (run.exit_code, run.stdout.split(":")[0]) == (0, "The samples differ")
    expected = r"p = 0.001 \(the floor.*AUC.*1 of 2 columns changed.*size.*80 rows of a.csv.*--include 'row'"
    assert re.search(expected, run.stdout, re.DOTALL)
    assert "\x1b" not in run.stdout


def test_finding_nothing_is_not_called_the_same(cli):
    for words, expected in (([], "95% interval"), (["--kernel", "gaussian"], "negative value is no error")):
        run = cli("compare", "a.csv", "c.csv", "--fail-if-different", *words)
        assert (run.exit_code, run.stdout.split(":")[0]) == (0, "No difference was found")
        assert expected in run.stdout
        assert "same" not in run.stdout.split("Notes")[0]


def test_json_is_the_result_of_the_same_call(cli):
    words = ["--seed", 5, "--alpha", 0.1, "--resamples", 99, "--ignore", "age", "--include", "row"]
    run = cli(
        "compare", "a.csv", "-", "--json", "--method", "linear", *words, input=table(1, 1.5).write_csv()
    )
    options = {"ignore": "age", "include": "row", "method": "linear"}
    expected = discrepant.compare("a.csv", "b.csv", rng=5, alpha=0.1, n_resamples=99, **options)
    assert json.loads(run.stdout) == expected.to_dict()


def test_one_kernel_is_mmd_test(cli):
    run = cli("compare", "a.csv", "b.csv", "--kernel", "Laplace", "--bandwidth", 2, "--json")
    expected = discrepant.mmd2(table(0)[:, 1:], table(1, 1.5)[:, 1:], kernel=discrepant.kernels.Laplace(2))
    assert json.loads(run.stdout)["statistic"] == pytest.approx(expected)


@pytest.mark.parametrize(("words", "status"), [([], 3), (["--min-auc", 0.6], 3), (["--min-auc", 0.99], 0)])
def test_a_pipeline_fails_on_a_large_enough_difference(cli, words, status):
    assert cli("compare", "a.csv", "b.csv", "--seed", 0, "--fail-if-different", *words).exit_code == status


def test_two_groups_of_one_file(cli):
    arms = np.random.default_rng(0).choice(["new", "Old ", "other"], 80)
    table(0).with_columns(arm=arms).write_csv("arms.csv")
    result = json.loads(cli("compare", "arms.csv", "--by", "ARM", "old", "new", "--json").stdout)
    assert (result["n_x"], result["n_y"]) == (sum(arms == "Old "), sum(arms == "new"))
    assert {column["name"] for column in result["columns"]} == {"size", "age"}
    assert "'new', 'Old', 'other'" in cli("compare", "arms.csv", "--by", "arm", "new", "none").stderr


@pytest.mark.parametrize(
    ("words", "unit"), [(["--groups", "row", "--paired"], "pair"), (["--ordered"], "block")]
)
def test_dependent_rows(cli, words, unit):
    assert json.loads(cli("compare", "a.csv", "b.csv", "--json", *words).stdout)["unit"] == unit


def test_a_reading_flag_can_be_given_for_each_file(cli, folder):
    (folder / "us.csv").write_text("day\n" + "01/02/2020\n03/02/2020\n" * 5)
    (folder / "uk.csv").write_text("day\n" + "02/01/2020\n02/03/2020\n" * 5)
    run = cli("compare", "us.csv", "uk.csv", "--dates", "mdy", "--dates", "dmy", "--json")
    assert json.loads(run.stdout)["pvalue"] == 1


@pytest.mark.parametrize(
    ("content", "words", "message"),
    [
        (b"", "bad", "bad is empty"),
        (b"size,age\n", "bad", "header but no rows"),
        (b"size,age\n1,2\n3\n5,6\n", "bad", "line 3 has 1 field"),
        (bytes(range(256)) * 4, "bad", "binary file"),
        (b"size,age\n1,2\n", "bad", "bad has only one row"),
        (b"p,q\n1,2\n3,4\n", "bad", "no column in common"),
        (b"size,age\n1,2\n,4\n", "bad --kernel imq", "line 3, column 'size'"),
        (b"", ".", "is a folder"),
        (b"", "absent.csv", "no file absent.csv"),
        (b"", "", "Give two files"),
        (b"", "b.csv --report absent/r.html", "Cannot write"),
        (b"", "b.csv --report a.csv", "also an input"),
        (b"", "b.csv --kernel cubic", "no kernel 'cubic'"),
        (b"", "b.csv --kernel imq --ordered", "--ordered does not apply"),
        (b"", "b.csv --min-auc 0.6", "--fail-if-different"),
        (b"", "b.csv --fail-if-different --min-auc 60", "between 0.5 and 1"),
        (b"", "b.csv --decimal dot", "point or comma"),
        (b"", "b.csv --encoding klingon", "no encoding"),
        (b"", "b.csv --alpha 2", "alpha"),
    ],
    ids=lambda value: None if isinstance(value, bytes) else repr(value)[:30],
)
def test_bad_input_exits_2_with_one_message(cli, folder, content, words, message):
    (folder / "bad").write_bytes(content)
    run = cli("compare", "a.csv", *words.split())
    assert (run.exit_code, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert message in run.stderr


def test_an_unwritable_report_is_found_before_the_work(cli, monkeypatch):
    monkeypatch.setattr(comparing, "compare", lambda *_, **__: pytest.fail("the work began"))
    assert cli("compare", "a.csv", "b.csv", "--report", ".").exit_code == 2


def test_awkward_text_stays_text(cli, folder):
    for name, level in (("a.csv", "plain"), ("b.csv", "[red]<b>\x1b[2J")):
        pl.DataFrame({column: [level] * 30 for column in AWKWARD}).write_csv(name)
    output = cli("compare", "a.csv", "b.csv", "--report", "r.html").stdout
    assert all(name in output for name in AWKWARD)
    assert r"[red]<b>\x1b[2J" in output
    page = (folder / "r.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert not re.search("<script|\x1b", output.replace(AWKWARD[0], "") + page)


def test_the_report_holds_a_command_that_repeats_the_run(cli, folder, monkeypatch):
    words = ["compare", "a.csv", "b.csv", "--json", "--report", "r.html"]
    monkeypatch.setattr(sys, "argv", ["discrepant", *words])
    first = cli(*words).stdout
    command = re.search("<pre>(.*)</pre>", (folder / "r.html").read_text())[1]
    assert cli(*shlex.split(command)[1:]).stdout == first


@pytest.mark.parametrize("command", [[], ["compare"], ["fit"], ["check"], ["sample"], ["demo"]])
def test_every_help_has_an_example(cli, command):
    assert re.search(r"Examples?:\s+discrepant", cli(*command, "--help").stdout)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(capsys, monkeypatch, terminal):
    monkeypatch.setattr(running, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    with running.running():
        list(track(range(3), "Counting [sheep]", 3))
    shown = capsys.readouterr()
    assert (shown.out, "Counting [sheep]" in shown.err) == ("", terminal)


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_colour_needs_a_terminal_and_no_objection(monkeypatch, no_colour):
    from discrepant._report.terminal import render

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_colour)
    assert ("\x1b[" in render(discrepant.compare("a.csv", "b.csv").report())) == (not no_colour)


def test_ctrl_c_exits_130(cli, monkeypatch):
    monkeypatch.setattr(
        comparing, "compare", lambda *_, **__: signal.default_int_handler(signal.SIGINT, None)
    )
    run = cli("compare", "a.csv", "b.csv")
    assert (run.exit_code, run.stderr) == (130, "Interrupted.\n")


def test_a_closed_pipe_keeps_the_status_and_a_run_imports_only_what_it_needs():
    program = (
        "import atexit, sys\n"
        "heavy = {'sklearn', 'matplotlib', 'jinja2', 'pandas', 'pyarrow', 'rich', 'jax', 'scipy.stats'}\n"
        "atexit.register(lambda: print(heavy & set(sys.modules), file=sys.stderr))\n"
        "from discrepant._cli import main; main()"
    )
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-c", program, "compare", "a.csv", "b.csv", "--fail-if-different"]
    run = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True, timeout=200)
    os.close(writer)
    assert (run.returncode, re.sub("Compiling.*\n", "", run.stderr)) == (3, "set()\n")


def test_public_pairs_compare_with_no_flags(cli, data):
    for pattern, width in (("sachs/*.xls", 11), ("synthetic/*.csv", 16), ("wine/*.csv", 12)):
        result = json.loads(cli("compare", *sorted(data.glob(pattern)), "--json", "--seed", 0).stdout)
        assert (result["reject"], len(result["columns"])) == (True, width)
