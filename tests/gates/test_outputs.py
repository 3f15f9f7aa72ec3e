import re
import stat
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from markdown_it import MarkdownIt

from discrepant._report.blocks import Examples, Headline, Paragraph, Row, Section, TableBlock
from discrepant._report.gates import GateResult
from discrepant._report.report import Report

TEXTS = [
    "a|b \\| `c` *d* _e_ f_g ~~h~~ $x$ {names} &amp; \\",
    "<img src=x> </testcase> ]]> <!-- [x](y) ![z][1]",
    "@team #12 GH-3 :smile: https://example.org www.example.org me@example.org",
    *("# a", "- a", "+ a", "1. a", "2)", "> a", "---", "===", "```", "    code"),
]
COMMAND = "compare", "x.csv", "y.csv", "--resamples", 99, "--seed", 0


@pytest.mark.parametrize("text", TEXTS)
def test_text_stays_text_in_markdown(text):
    blocks = [
        Section(
            text, [Paragraph(text), TableBlock([text, text], [Row([text, text])]), Examples(text, [text])]
        )
    ]
    markdown = Report(Headline("Title"), blocks, notes=[text]).to_markdown()
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    shown = ["".join(child.content for child in children) for children in inline]
    assert [each.replace("\u200b", "") for each in shown].count(text.strip()) == 9
    assert not re.search(r"@\w|#\d|GH-\d|:\w+:|://|www\.", " ".join(shown))


def test_text_stays_text_in_junit():
    gates = [GateResult("breaks", "failed", text, text) for text in (*TEXTS[:3], "\x00\x1b[31m\ufffe\ud800")]
    gates += [replace(gates[0], on_failure="warn"), replace(gates[0], status="passed")]
    root = ElementTree.fromstring(Report(Headline(""), subject="\x01", gates=gates).to_junit().encode())
    assert [case[0].tag for case in root.iter("testcase")] == [*["failure"] * 4, "skipped", "system-out"]
    assert [each.text for each in root.iter("failure")] == [*TEXTS[:3], r"\x00\x1b[31m\ufffe\ud800"]
    assert [root[0].get(key) for key in ("tests", "failures", "skipped", "errors")] == ["6", "4", "1", "0"]


@pytest.fixture
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = np.random.default_rng(0).normal(size=(2, 2, 100))
    pl.DataFrame({"a": x[0], "b": x[1]}).write_csv("x.csv")
    pl.DataFrame({"a": y[0] + 1, "b": y[1]}).write_csv("y.csv")


def test_a_failed_gate_writes_every_file(cli, tables):
    files = "--junit", "out.xml", "--markdown", "out.md", "--report", "out.html"
    assert cli(*COMMAND, "--max-distance", 0.2, "--fail-if-broken", *files).exit_code == 3
    cases = {case.get("name"): case[0].tag for case in ElementTree.parse("out.xml").iter("testcase")}
    assert cases == dict.fromkeys(["a: breaks", "b: breaks", "b: distance"], "system-out") | {
        "a: distance": "failure"
    }
    assert all("3 of 4 gates passed" in Path(name).read_text() for name in ("out.md", "out.html"))
    # Only the page shows the typical rows.
    modes = [stat.S_IMODE(Path(name).stat().st_mode) for name in ("out.html", "out.md", "x.csv")]
    assert modes[0] == 0o600 and modes[1] == modes[2]


def test_markdown_that_shows_texts_is_private(tmp_path):
    from discrepant._cli.output import OutputFlags

    OutputFlags(markdown=str(path := tmp_path / "out.md")).deliver(
        None, Report(Headline(""), [Examples("", ["a"])])
    )
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "mistake", ["--ignore c", "--max-distance much", "--no-such-flag", "--rules none.toml"]
)
def test_no_verdict_outlasts_a_run_that_ends_in_an_error(cli, tables, mistake):
    job = *COMMAND, "--fail-if-broken", "--junit=out.xml", "--markdown", "summary"
    assert cli(*job).exit_code == 0 and "passed" in Path("summary").read_text()
    assert cli(*job, *mistake.split()).exit_code == 2
    assert ElementTree.parse("out.xml").getroot().get("errors") == "1"
    assert "did not finish" in Path("summary").read_text() and "passed" not in Path("summary").read_text()


def test_no_output_replaces_a_table_or_the_rules(cli, tables):
    Path("rules.md").write_text("format = 1")
    before = [Path(name).read_bytes() for name in ("x.csv", "rules.md")]
    for words in (
        "--junit x.csv y.csv",
        "x.csv y.csv --junit x.csv",
        "x.csv y.csv --rules rules.md --markdown rules.md",
        "*.md y.csv --markdown rules.md",
        "--markdown rules.md y.csv",
    ):
        assert cli("compare", *words.split()).exit_code == 2
    assert [Path(name).read_bytes() for name in ("x.csv", "rules.md")] == before
