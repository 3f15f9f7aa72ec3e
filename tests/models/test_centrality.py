import dataclasses
import io
import itertools
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from models.truths import GRAPHS, gaussian_rows
from numpy.testing import assert_allclose
from scipy import stats

import discrepant as dt
from discrepant.models import GaussianGraph, MixedGraph, SimplexGraph, TorusGraph
from discrepant.models._graphs.centrality import (
    MEASURES,
    _normal_draws,
    _order_stability,
    _understated_sizes,
    weight_intervals,
)
from discrepant.models._graphs.edges import adjusted_pvalues, holm

CHAIN = np.diag([0.5, -0.3, 0.4, 0.0], 1) + np.diag([0.5, -0.3, 0.4, 0.0], -1)


def rows(n, seed=0, partials=CHAIN):
    return gaussian_rows(np.random.default_rng(seed), n, np.eye(len(partials)) - partials)


def measures(model, end=""):
    return np.array([[getattr(c, name + end) for c in model.centrality_] for name in MEASURES], float)


def test_measures_are_sums_of_weights_and_adjusted_r_squared():
    x = rows(400)
    model = GaussianGraph().fit(x)
    partials = np.linalg.inv(np.corrcoef(x.T))
    left = 1 / partials.diagonal() * (400 - 1) / (400 - 5)
    partials = np.eye(5) - partials / np.sqrt(np.outer(partials.diagonal(), partials.diagonal()))
    assert_allclose(model.weights_, partials, atol=1e-12)
    expected = [np.abs(partials).sum(axis=1), partials.sum(axis=1), np.maximum(1 - left, 0)]
    assert_allclose(measures(model), expected, atol=0.002)
    assert_allclose(measures(MixedGraph().fit(x)), expected, atol=0.002)


def test_a_boolean_has_the_r_squared_of_cox_and_snell():
    x = rows(4000)[:, :2] > 0
    table = np.histogram2d(*x.T.astype(float), 2)[0] / len(x)
    information = stats.entropy(table.ravel(), np.outer(table.sum(axis=1), table.sum(axis=0)).ravel())
    assert_allclose(measures(MixedGraph().fit(x))[2], 1 - np.exp(-2 * information), atol=0.001)


@pytest.mark.parametrize("kind", ["plain", "groups", "ties", "weights", "mixed", "square root"])
def test_errors_of_sums_are_those_of_refits_without_blocks(kind):
    rng, model, options = np.random.default_rng(1), GaussianGraph(), {}
    x, blocks = rows(1500, 1)[:, :4], np.arange(1500) % 60
    if kind == "groups":
        x, options = x + rows(60, 2)[blocks, :4], {"groups": blocks}
    elif kind == "ties":
        model, x = GaussianGraph(transform="rank"), np.digitize(x, [-0.5, 0.5])
    elif kind == "weights":
        options = {"weights": rng.uniform(0.1, 2, 1500)}
    elif kind == "mixed":
        model, x = MixedGraph(), np.c_[x[:, :3], x[:, 3] > 0]
    elif kind == "square root":
        model, x = GRAPHS[kind].model(), GRAPHS[kind].draw(rng, 1500)
    model.fit(x, **options)
    errors = (measures(model, "_high") - measures(model))[1:] / 1.97

    def without(block):
        kept = blocks != block
        weights = options["weights"][kept] if kind == "weights" else None
        return measures(model.fit(x[kept], weights=weights, independent=True))[1:]

    # With 60 blocks the oracle's own error is 9%.
    ratios = errors / (np.std([without(block) for block in range(60)], axis=0) * np.sqrt(59))
    assert np.nanmean(ratios) == pytest.approx(1, abs=0.15)
    assert np.nanmin(ratios) > 0.65 and np.nanmax(ratios) < 1.45


def test_intervals_cover_where_most_edges_are_absent():
    partials = np.zeros((30, 30))
    partials[:5, :5] = CHAIN
    left = 1 / np.linalg.inv(np.eye(30) - partials).diagonal()
    truth = np.array([np.abs(partials).sum(axis=1), partials.sum(axis=1), 1 - left])
    fits = [GaussianGraph().fit(rows(300, seed, partials), independent=True) for seed in range(30)]
    covered = np.array([(measures(fit, "_low") <= truth) & (truth <= measures(fit, "_high")) for fit in fits])
    assert covered.mean(axis=(0, 2)).min() > 0.92
    assert measures(fits[0])[0, -1] > 1  # The sum itself is far from the truth, 0.
    edges = [e.low <= partials[tuple(map(int, e.names))] <= e.high for fit in fits for e in fit.edges_]
    assert np.mean(edges) == pytest.approx(0.955, abs=0.012)


@pytest.mark.parametrize(("size", "length"), [*itertools.product([1, 4], [0, 1, 3, 10])])
def test_a_size_is_understated_and_its_interval_covers(size, length):
    draws = np.random.default_rng(0).standard_normal((20_000, size)) + length * np.eye(1, size)
    weights, ones = draws[:, 0] if size == 1 else np.linalg.norm(draws, axis=1), np.ones(20_000)
    assert length - 0.9 < _understated_sizes(weights, ones, size * ones).mean() < length + 0.025
    _, low, high = weight_intervals(weights, ones, size * ones, 10**6, correlations=False)
    assert np.mean((low <= length) & (length <= high)) > 0.945


def test_the_interval_of_a_clear_edge_between_near_copies_stays_near_one():
    rng, groups = np.random.default_rng(0), np.arange(600) // 30
    x = rng.normal(size=(600, 3)) + rng.normal(size=(20, 3))[groups]
    x[:, 1] = x[:, 0] + 0.05 * x[:, 1]
    edge = GaussianGraph().fit(x, groups=groups).edges_[0]
    assert edge.pvalue < 1e-6 and 0.99 < edge.low < edge.weight < edge.high < 1


@pytest.mark.parametrize("weight", [0, 2])
def test_a_wide_figure_says_which_columns_it_leaves_out(weight):
    x = np.random.default_rng(0).normal(size=(200, 121))
    x[:, 1] += weight * x[:, 0]
    (axes,) = dt.plots.network(GaussianGraph(0.6).fit(x)).axes
    assert len(axes.texts) == (2 if weight else 120)
    assert axes.get_title().endswith(f"showing {len(axes.texts)} of 121 columns")


def test_skipping_weak_edges_changes_no_pvalue():
    rng = np.random.default_rng(0)
    for count in (20, 30, 40, 500):
        sizes = rng.choice([1, 1, 4], count)
        wald = rng.chisquare(sizes) * rng.choice([1, 1, 1, 9], count)
        raw = stats.f.sf(wald * (91 - sizes) / (90 * sizes), sizes, 91 - sizes)
        assert_allclose(adjusted_pvalues(wald, sizes, 90), holm(raw))


def test_the_order_is_stable_only_where_columns_differ():
    ring = 0.3 * (np.roll(np.eye(8), 1, 0) + np.roll(np.eye(8), -1, 0))
    assert max(GaussianGraph().fit(rows(2000, 0, ring)).order_stability_.values()) < 0.4
    assert set(GaussianGraph().fit(rows(2000)).order_stability_.values()) == {0.75}
    assert set(GaussianGraph().fit(rows(200)[:, :2]).order_stability_.values()) == {None}


@pytest.mark.parametrize("noise", [0.3, 0.6, 1.0, 2.0])
def test_the_stability_of_an_order_is_that_of_its_drawn_correlations(noise):
    rng = np.random.default_rng(0)
    values, parts = rng.normal(size=8), rng.normal(size=(50, 8)) * noise / np.sqrt(50)
    moves, shares = _normal_draws() @ parts, np.arange(1, 16) / 20
    drawn = [np.corrcoef(values, values + np.sqrt(p / (1 - p)) * moves)[0, 1:] for p in shares]
    expected = shares[np.mean(np.less(drawn, 0.7), axis=1) <= 0.05].max(initial=0)
    assert _order_stability(values, parts, np.linalg.norm(parts, axis=0)) == expected


def test_a_penalised_fit_reports_the_unpenalised_one_and_keeps_it_in_a_file(tmp_path):
    full, sparse = GaussianGraph().fit(rows(500)), GaussianGraph(0.2).fit(rows(500))
    for edge, same in zip(sparse.edges_, full.edges_, strict=False):
        assert abs(edge.weight) < abs(edge.estimate)
        assert_allclose([edge.estimate, edge.low, edge.high], [same.weight, same.low, same.high])
    assert_allclose(measures(sparse, "_low"), measures(full, "_low"))
    sparse.save(tmp_path / "model")
    assert dt.load(tmp_path / "model").summary().to_dict() == sparse.summary().to_dict()
    graph = sparse.to_networkx()
    assert graph.number_of_edges() == 3 and graph.nodes["4"]["strength"] == sparse.centrality_[4].strength
    edge = graph.edges["2", "1"]
    assert_allclose([edge["weight"], -1 / edge["distance"]], sparse.weights_[1, 2])


def test_what_cannot_be_estimated_is_null_with_a_reason():
    rng = np.random.default_rng(0)
    old = GaussianGraph().fit(rows(100))
    old._fitted = dataclasses.replace(old._fitted, intervals=None, centrality=None, order_stability=None)
    for model, known, reason in [
        (GaussianGraph(0.4).fit(rng.normal(size=(20, 30))), [0, 0, 0], "this model has none"),
        (TorusGraph().fit(rows(300) % 6), [5, 0, 0], "has no sign"),
        (SimplexGraph().fit(rng.dirichlet([2, 3, 4, 5], 1200)), [3, 3, 0], "can have no edges"),
        (old, [5, 5, 0], "Fit it again"),
    ]:
        assert np.isfinite(measures(model)).sum(axis=1).tolist() == known
        assert reason in str(model.summary())
        json.dumps(model.summary().to_dict(), allow_nan=False)
    with pytest.raises(dt.InputError, match="Fit it again"):
        dt.plots.intervals(old)


def test_the_strongest_personality_items_are_those_of_qgraph(data):
    items = pd.read_csv(data / "personality/bfi.csv").filter(regex=r"^[ACENO]\d$").dropna()
    strengths = {c.name: c.strength for c in GaussianGraph(transform="rank").fit(items).centrality_}
    assert_allclose([strengths[name] for name in ("C4", "A2", "N1")], [2.112, 1.919, 1.891], atol=0.005)


def places(ax):
    return {text.get_text(): text.get_position() for text in ax.texts}


def test_labels_stay_apart_and_groups_lie_together():
    partials = np.kron(np.eye(3), 0.15 * (1 - np.eye(5)))
    names = [f"a rather long name, number {j}" for j in range(15)]
    model = GaussianGraph().fit(pd.DataFrame(rows(3000, 0, partials), columns=names))
    figure = dt.plots.network(model, groups={f"_{g}": names[5 * g : 5 * g + 5] for g in range(3)})
    figure.savefig(io.BytesIO(), format="svg", dpi=72)
    texts = figure.axes[0].texts
    boxes = [text.get_window_extent() for text in texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1) for box in boxes)
    points = np.array([text.get_position() for text in texts])
    nearest = (np.linalg.norm(points[:, None] - points, axis=2) + 1e9 * np.eye(15)).argmin(axis=1)
    assert (nearest // 5 == np.arange(15) // 5).all()
    assert len({text.get_bbox_patch().get_facecolor() for text in texts}) == 3


def test_two_networks_share_one_layout():
    x, y = rows(300), rows(300, 1, -CHAIN[::-1, ::-1])
    first, second = GaussianGraph().fit(x), GaussianGraph().fit(y)
    own = places(dt.plots.network(first).axes[0])
    assert (
        own
        == places(dt.plots.network(second, layout=first).axes[0])
        != places(dt.plots.network(second).axes[0])
    )
    result = dt.compare_networks(x, y, n_resamples=99, rng=0)
    left, right = dt.plots.network(result, names=("a", "b")).axes
    assert places(left) == places(right) and right.get_title() == "b: 300 rows"
    assert len(dt.plots.network(result, ax=Figure().subplots()).axes[0].child_axes) == 2
    line = places(dt.plots.network(first, layout={j: (j, 0) for j in range(5)}).axes[0])
    assert sorted(line, key=line.get) == list("01234")
    assert len(dt.plots.network(GaussianGraph().fit(x[:, :1])).axes[0].texts) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": ["a", "b"]}, "one label for each of the 5"),
        ({"groups": {"other": "a"}}, "Cannot colour 'other'"),
        ({"layout": "spring"}, "not str"),
        ({"layout": {"0": (0, 0)}}, "it lacks '1'"),
        ({"layout": dict.fromkeys("01234", (0, np.nan))}, "two finite numbers"),
    ],
)
def test_bad_groups_and_layouts_are_refused(options, message):
    with pytest.raises(dt.InputError, match=message):
        dt.plots.network(GaussianGraph().fit(rows(50)), **options)


def test_the_plot_of_intervals_shows_their_ends():
    model = GaussianGraph("ebic").fit(rows(500))
    ends = [segment[:, 0] for segment in dt.plots.intervals(model).axes[0].collections[0].get_segments()]
    assert_allclose(ends, sorted((edge.low, edge.high) for edge in model.edges_))


@pytest.mark.parametrize(("suffix", "start"), [("pdf", b"%PDF"), ("svg", b"<?xml"), ("png", b"\x89PNG")])
def test_the_command_writes_tables_and_a_figure(cli, tmp_path, monkeypatch, suffix, start):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(rows(300), columns=["=1+1", "<b>", "$x_$", "d", "e"]).to_csv("x.csv", index=False)
    done = cli("fit", "x.csv", "--json", *f"--edges e.csv --centrality c.csv --figure n.{suffix}".split())
    summary = json.loads(done.stdout)
    assert_allclose(pd.read_csv("e.csv")["low"], [edge["low"] for edge in summary["edges"]])
    written = pd.read_csv("c.csv")
    assert written["name"][0] == "'=1+1"
    assert_allclose(written.iloc[:, 1:], pd.DataFrame(summary["centrality"]).iloc[:, 1:])
    content = (tmp_path / f"n.{suffix}").read_bytes()
    assert content.startswith(start) and (suffix != "svg" or b">&lt;b&gt;</text>" in content)


def test_a_comparison_is_drawn_and_a_bad_format_refused(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(2):
        pd.DataFrame(rows(100, seed), columns=list("abcde")).to_csv(f"{seed}.csv", index=False)
    assert cli("compare-networks", "0.csv", "1.csv", "--figure", "n.svg").exit_code == 0
    assert "1.csv: 100 rows" in (tmp_path / "n.svg").read_text()
    done = cli("fit", "0.csv", "--figure", "n.jpg")
    assert done.exit_code == 2 and "End it with .pdf" in done.stderr


def test_the_command_colours_groups_and_plots_intervals(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(rows(100), columns=list("abcde")).to_csv("x.csv", index=False)
    flags = ["--colour", "early=a, b", "--colour", "late=e", "--intervals", "i.svg"]
    assert "needs --figure" in cli("fit", "x.csv", *flags).stderr
    assert cli("fit", "x.csv", *flags, "--figure", "n.svg").exit_code == 0
    assert re.findall("early|late(?=<)", (tmp_path / "n.svg").read_text()) == ["early", "late"]
    assert "with 95% interval" in (tmp_path / "i.svg").read_text()


def test_the_page_on_papers_shows_its_real_output(data, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/paper.md").read_text(encoding="utf-8")
    shutil.copy(data / "personality/bfi.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```py\n(.*?)```", page, re.S)), {})
    assert capsys.readouterr().out.split() == re.search(r"```text\n(.*?)```", page, re.S)[1].split()
