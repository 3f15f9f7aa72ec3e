import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import discrepant
from discrepant._report import charts
from discrepant.models import GaussianGraph
from discrepant.models._summary import FitSummary

AWKWARD = ["<script>alert(1)</script>", '"><img src=x>', "$x_$" + "w" * 90]
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")

# Frames can be narrower than a headless window.
MEASURE = """<script>onload = () => document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument;
    page.querySelectorAll("details").forEach(part => part.open = true);
    const tall = [...page.querySelectorAll(".d-bars i, svg path")]
      .filter(shape => shape.getBoundingClientRect().height > 9);
    return {
      name: frame.name,
      overflow: page.documentElement.scrollWidth - frame.width,
      drawn: tall.length > 0,
      active: page.querySelectorAll("script, img").length,
      text: page.body.innerText.includes("<scr" + "ipt>alert(1)"),
    };
  }))</script>"""


def table(width, seed, shift=0.0, n=60):
    rows = np.random.default_rng(seed).exponential(size=(width + 1, n))
    names = [*AWKWARD, *(f"column {j}" for j in range(3, width))]
    return dict(zip(names, rows[1:] + rows[:-1] + shift, strict=True))


@pytest.fixture(scope="module")
def results():
    found = {}
    for width in (3, 300):
        found[f"compare {width}"] = discrepant.compare(
            table(width, 0), table(width, 1, 2), rng=0, n_resamples=199
        )
        model = GaussianGraph(penalty=0.0 if width == 3 else 0.3).fit(
            np.column_stack([*table(width, 0).values()])
        )
        names = dict(zip(model.summary().columns, table(width, 0), strict=True))
        edges = [replace(e, names=tuple(map(names.get, e.names))) for e in model.summary().edges]
        found[f"fit {width}"] = replace(model.summary(), columns=tuple(names.values()), edges=tuple(edges))
    rows = np.column_stack([*table(3, 0, n=150).values()])
    checked = discrepant.check(GaussianGraph().fit(rows), rows, rng=0, n_resamples=199)
    for width in (3, 300):
        found[f"check {width}"] = replace(checked, columns=found[f"compare {width}"].columns)
    return found


def page(result):
    names = "<a>.csv" if isinstance(result, FitSummary) else ["<a>.csv", "b.csv"]
    return result.report(names).to_html("discrepant '<a>.csv'")


def test_pages_are_self_contained_and_escaped(results):
    for result in results.values():
        text = page(result)
        assert not re.search(r"<script|<img|<a>|url\(|https?:|@import", text)
        assert "&lt;script&gt;alert(1)" in text
        assert "discrepant &#39;&lt;a&gt;.csv&#39;" in text


def test_the_comparison_page_shows_the_result(results):
    result = results["compare 3"]
    text = html.unescape(page(result)).replace("\N{RIGHTWARDS ARROW}", "->")
    expected = ["The samples differ", "the floor", "Typical rows", "Against chance", f"seed {result.seed}"]
    assert all(part in text for part in [*expected, *(column.summary for column in result.columns)])


def test_every_result_displays_in_a_notebook(results):
    rows = np.random.default_rng(0).normal(size=(30, 2))
    others = [
        discrepant.mmd_test(rows, rows),
        discrepant.compare(np.ones(5), np.ones(5)),
        discrepant.compare([1.5, 2.5] * 2, [3.5, 4.5] * 2),
        discrepant.ksd_test(rows, lambda x: -x),
    ]
    for result in [results["compare 300"], results["check 3"], *others]:
        assert str(result).partition(":")[0] in result._repr_html_() and f"seed {result.seed}" in str(result)
        text = result._repr_html_()
        assert "<h1>" in text
        assert "<body" not in text
        assert not re.search(r"\bnan\b|>None<", text)
        assert all(
            rule.startswith(".discrepant") for rule in re.findall(r"(?:^|, )([^\s,][^,{\n]*) \{", text, re.M)
        )


def test_the_observed_statistic_is_placed_on_the_null_axis():
    values = np.linspace(0, 4, 400)
    assert charts.null_distribution(values, 1).place == 25
    assert charts.null_distribution(values, 1000).place is None


@pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")
def test_pages_fit_wide_and_narrow_windows(results, tmp_path):
    frames = [
        f'<iframe name="{name}" width="{width}" srcdoc="{html.escape(page(result))}"></iframe>'
        for name, result in results.items()
        for width in (360, 1280)
    ]
    (tmp_path / "all.html").write_text('<meta charset="utf-8">' + MEASURE + "".join(frames))
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"
    command = [
        BROWSER,
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "all.html").as_uri(),
    ]
    output = subprocess.run(command, capture_output=True, text=True, timeout=200, check=True).stdout
    measured = json.loads(re.search(r"<body>(.*)</body>", output, re.DOTALL)[1])
    assert len(measured) == len(frames)
    for frame in measured:
        assert frame["overflow"] <= 0, frame
        assert (frame["drawn"], frame["active"], frame["text"]) == (True, 0, True), frame
