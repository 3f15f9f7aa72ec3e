import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from models.truths import GRAPHS

import discrepant as dt
from discrepant import plots

NAMES = ["=1+1", "[bold]$x_$", "_c"]


@pytest.fixture
def frame():
    return pd.DataFrame(GRAPHS["square root"].draw(np.random.default_rng(0), 1500) % 6, columns=NAMES)


@pytest.fixture
def table(frame, tmp_path):
    frame.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


def test_fit_prints_saves_and_writes_the_same_edges(cli, table, tmp_path):
    done = cli("fit", table, "-o", tmp_path / "model", "--edges", tmp_path / "edges.csv", "--top", 1)
    assert done.exit_code == 0
    edges = dt.load(tmp_path / "model").edges_
    assert f"=1+1       [bold]$x_$  {edges[0].weight:19.3f}" in done.stdout
    assert "Held-out loss" in done.stdout and "and 2 weaker" in done.stdout
    rows = list(csv.DictReader((tmp_path / "edges.csv").read_text().splitlines()))
    assert rows[0]["first"] == "'=1+1"
    assert [float(row["pvalue"]) for row in rows] == [edge.pvalue for edge in edges]


@pytest.mark.parametrize(
    "words",
    [
        "gaussian --penalty ebic",
        "NonNegativeGraph --kind sqrt --penalty cv",
        "torus",
        "mrf --penalty 0.01",
        "kernel",
    ],
)
def test_json_holds_a_held_out_loss_above_the_training_loss(cli, table, tmp_path, words):
    done = cli("fit", table, "--json", "-o", tmp_path / "model", "--family", *words.split())
    summary = json.loads(done.stdout)
    assert summary["schema"] == 1 and summary["columns"] == NAMES and summary["n_rows"] == 1500
    training_loss = -dt.load(tmp_path / "model").score(table)
    assert training_loss < summary["held_out_loss"] < summary["baseline_loss"]
    assert summary["held_out_loss"] == pytest.approx(training_loss, rel=0.35)


def test_report_is_written(cli, table, tmp_path):
    assert cli("fit", table, "--penalty", "cv", "--report", tmp_path / "fit.html").exit_code == 0
    assert "[bold]$x_$" in (tmp_path / "fit.html").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--family poisson", "no family 'poisson'"),
        ("--degrees", "--degrees does not apply to --family gaussian, only to torus"),
        ("--family kernel --edges e.csv", "--edges does not apply"),
        ("--penalty lots", "penalty must be"),
        ("-o absent/model", "its folder does not exist"),
        ("-o table.csv", "also an input"),
        ("-o e.csv --edges e.csv", "named for two outputs"),
    ],
)
def test_bad_flags_exit_2_and_write_nothing(cli, table, monkeypatch, words, message):
    monkeypatch.chdir(table.parent)
    done = cli("fit", table, *words.split())
    assert done.exit_code == 2 and message in done.stderr
    assert list(table.parent.iterdir()) == [table]


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure.axes[0]


def test_graph_figures_show_the_edges_and_keep_names_as_text(frame):
    model = dt.models.GaussianGraph("ebic").fit(frame)
    ax = drawn(plots.network(model))
    assert len(ax.patches) == len(model.edges_) > 0
    assert {text.get_text() for text in ax.texts} == set(NAMES)
    assert not any(text.get_parse_math() for text in ax.texts)
    first = drawn(plots.path(model, frame)).lines[0].get_ydata()
    assert first[0] == 0 and first[-1] == pytest.approx(model.edges_[0].weight, abs=0.02)
    assert drawn(plots.selection(model)).lines[1].get_xdata() == model.penalty_
    with pytest.raises(dt.InputError, match="one or two columns"):
        plots.density(model)


def test_density_figures_show_the_density_and_its_gradient(frame):
    model = dt.models.GaussianGraph().fit(frame[NAMES[:1]])
    x, height = drawn(plots.density(model)).lines[0].get_data()
    assert height.max() == pytest.approx(np.sqrt(model.precision_[0, 0] / (2 * np.pi)), rel=0.01)
    assert x[height.argmax()] == pytest.approx(model.location_[0], abs=0.02)

    model = dt.models.NonNegativeGraph(kind="gamma").fit(frame[NAMES[1:]])
    field = drawn(plots.density(model, frame)).collections[-1]
    assert (
        np.sign(np.c_[field.U, field.V]) == np.sign(model.grad_log_density(np.c_[field.X, field.Y]))
    ).all()
