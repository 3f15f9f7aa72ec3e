import html
import re
import sys

import numpy as np
import pytest

from discrepant._report import terminal
from discrepant._report.blocks import (
    Caption,
    Cards,
    Cell,
    Change,
    Headline,
    Heatmap,
    Histogram,
    Link,
    NetworkChart,
    Paragraph,
    Row,
    Section,
    TableBlock,
    Timeline,
)
from discrepant._report.charts import distribution
from discrepant._report.network import lay_out
from discrepant._report.report import Report

AWKWARD = "[red]<b>:smile:\x1b[2J"


def on_a_terminal(report, monkeypatch, width):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", str(width))
    return terminal.render(report, colour=False)


def test_every_medium_keeps_text_as_text_in_every_place(monkeypatch):
    table = TableBlock([AWKWARD, "n"], [Row([AWKWARD, "1"])])
    blocks = [Paragraph(AWKWARD), table, Cards([Change([AWKWARD], None, AWKWARD)], ["x", "y"])]
    report = Report(Headline(AWKWARD, AWKWARD), [Section(AWKWARD, blocks)], [("Fact", AWKWARD)], [AWKWARD])
    page = report.to_html()
    assert "[red]<b>" not in page
    for text in (terminal.render(report), on_a_terminal(report, monkeypatch, 100), html.unescape(page)):
        assert text.count(r"[red]<b>:smile:\x1b[2J") >= 10
        assert "\x1b" not in text


def test_blocks_keep_to_their_medium():
    blocks = [
        Paragraph("=both"),
        Paragraph("=text", only="text"),
        Section("=page", [Paragraph("=inside")], only="page"),
        Section("=folded", [], folded=True),
        Caption("=caption"),
    ]
    report = Report(Headline("Title"), blocks)
    assert re.findall(r"=(\w+)", terminal.render(report)) == ["both", "text"]
    assert re.findall(r">=(\w+)", report.to_html()) == ["both", "page", "inside", "folded", "caption"]


def test_a_table_says_how_many_rows_it_leaves_out():
    table = TableBlock(["n"], [Row([str(n)]) for n in range(5)], shown=2, total=9, rest="others")
    report = Report(Headline("Title"), [table])
    assert terminal.render(report) == "Title.\n\n  n\n  0\n  1\n  and 7 others"
    assert "The next 3" in report.to_html() and "the first 5 of 9" in report.to_html()


@pytest.mark.parametrize("width", [60, 80, 200])
def test_a_terminal_wraps_to_its_width_and_loses_no_word(monkeypatch, width):
    prose = " ".join(f"word{n}" for n in range(60))
    findings = [Change(["a_name_that_must_stay_whole"], 0.01, prose), Change(["温度"], 0.01, "short")]
    report = Report(Headline("Title", prose), [Cards(findings, ["x", "y"])], [("Fact", prose)], [prose])
    piped, text = terminal.render(report), on_a_terminal(report, monkeypatch, width)
    assert max(map(len, text.splitlines())) <= min(width, 110)
    assert text.split() == piped.split()


def test_only_the_bins_that_say_so_leave_the_axis():
    labels, shares = ("1", "2", "3", "4", "missing"), (0.2,) * 5
    assert distribution(Histogram(labels, shares, shares, ordered=True)).lines == []
    (line,) = distribution(Histogram(labels, shares, shares, ordered=True, off_axis=1)).lines
    assert line.label == "missing"


def test_linked_nodes_sit_side_by_side_and_the_weakest_links_give_way():
    network = NetworkChart("abcdef", [Link(("a", "d"), 0.9), Link(("b", "e"), -0.6), Link(("c", "f"), 0.3)])
    points = lay_out(network, most_links=10, most_nodes=10).points
    distances = np.linalg.norm(points[:, None] - points, axis=2) + 1e9 * np.eye(6)
    assert distances.argmin(axis=1)[[0, 1, 3, 4]].tolist() == [3, 4, 0, 1]
    assert [link.weight for link, _ in lay_out(network, most_links=10, most_nodes=5).arcs] == [-0.6, 0.9]


def test_maps_draw_every_cell_and_keep_text_as_text():
    cells = [Cell(0.0, text=AWKWARD), Cell(1.0, flagged=True), Cell(None)]
    labels = [AWKWARD, "b", "c"]
    blocks = [Heatmap([AWKWARD], labels, [cells]), Timeline(labels, cells, AWKWARD, 0.5, AWKWARD)]
    report = Report(Headline("Title"), blocks)
    page = report.to_html()
    assert re.findall(r'<i class="([^"]*)" title', page) == ["d-s0", "d-s4 d-flag", "d-blank"]
    assert re.findall(r"height:([\d.]+)%", page) == ["0", "100.0", "0"]
    assert "[red]<b>" not in page and "\x1b" not in page
    assert terminal.render(report) == "Title."


def test_a_map_says_what_it_leaves_out():
    names = [str(n) for n in range(120)]
    page = Report(Headline("Title"), [Heatmap(names, ["a"], [[Cell(0.5)]] * 120)]).to_html()
    assert "the first 100 of 120 rows" in page
