"""Graphs of columns whose margins are not those of the family."""

from pathlib import Path

import numpy as np
import pytest
from models import tables
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from tolerances import assert_rate

import discrepant as dt
from discrepant.models import GaussianGraph, MixedGraph, NonNegativeGraph, SimplexGraph

# The kind is wrong on purpose.
WRONG_KIND = pytest.mark.filterwarnings("ignore:.*does not integrate")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def joined(model):
    return {edge.names for edge in model.edges_ if edge.pvalue <= 0.05}


def linked(rng, rows, correlation):
    """Three normal columns, of which the first two are correlated."""
    z = rng.normal(size=(rows, 3))
    z[:, 1] = correlation * z[:, 0] + np.sqrt(1 - correlation**2) * z[:, 1]
    return z


@pytest.mark.parametrize("margin", [stats.lognorm(1), stats.weibull_min(3)], ids=["log-normal", "Weibull"])
def test_the_gamma_kind_makes_no_edges_of_other_margins(rng, margin):
    fits = [NonNegativeGraph(kind="gamma").fit(margin.rvs((1000, 4), rng)) for _ in range(20)]
    assert_rate(sum(bool(joined(fit)) for fit in fits), len(fits), at_most=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [0.3, 3, 10, 1e5])
def test_a_gamma_fit_of_gamma_columns_integrates(rng, shape):
    for _ in range(10):
        model = NonNegativeGraph(kind="gamma").fit(rng.gamma(shape, size=(200, 2)), independent=True)
        assert (model.linear_ > -1).all() and (model.interactions_.diagonal() < 0).all()


@pytest.mark.filterwarnings("error")
def test_a_gamma_fit_of_related_heavy_tails_integrates(rng):
    for _ in range(10):
        assert ("0", "1") in joined(NonNegativeGraph(kind="gamma").fit(np.exp(linked(rng, 400, 0.7))))


@WRONG_KIND
@pytest.mark.parametrize("kind", ["gaussian", "sqrt", "gamma"])
def test_heavy_tails_do_not_hide_a_plain_edge(rng, kind):
    for _ in range(5):
        assert ("0", "1") in joined(NonNegativeGraph(kind=kind).fit(np.exp(linked(rng, 800, 0.99))))


@WRONG_KIND
def test_an_interval_leaves_out_zero_only_if_its_test_rejects(rng):
    edges = [NonNegativeGraph(kind="sqrt").fit(rng.lognormal(0, 1.5, (100, 2))).edges_[0] for _ in range(40)]
    for edge in edges:
        assert (abs(edge.weight) > stats.t.isf(0.025, 96) * edge.standard_error) == (edge.pvalue < 0.05)


@WRONG_KIND
def test_subjects_with_heavy_tails_make_no_edges(rng):
    samples = (tables.subjects(rng, 3, 20) for _ in range(20))
    fits = [NonNegativeGraph().fit(np.exp(x), groups=labels) for x, labels in samples]
    assert_rate(sum(bool(joined(fit)) for fit in fits), len(fits), at_most=True)


@pytest.mark.filterwarnings("ignore:Skew or heavy tails")
def test_one_row_with_two_outliers_makes_no_edge_by_ebic(rng):
    x = rng.normal(size=(500, 4))
    x[0, :2] = 15
    assert not GaussianGraph("ebic").fit(x).edges_


@pytest.mark.parametrize("penalty", [0.0, 0.1])
def test_amounts_that_exclude_each_other_are_refused(rng, penalty):
    x = rng.exponential(size=(300, 3))
    x[:280, 0] = x[280:, 2] = 0
    with pytest.raises(dt.InputError, match=r"'0' and '2' are never above zero together.*rank"):
        NonNegativeGraph(penalty).fit(rng.permutation(x))


@pytest.mark.parametrize("family", [GaussianGraph, MixedGraph])
def test_near_copies_are_named_and_other_pairs_keep_their_pvalues(rng, family):
    x = linked(rng, 500, 0.5)
    model = family().fit(np.c_[x, 3 * x[:, 2] + 1e-3 * rng.normal(size=500)])
    assert any("nearly determine '2', '3'" in note for note in model.notes_)
    assert joined(model) == {("0", "1"), ("2", "3")}


@pytest.mark.filterwarnings("ignore:The rows' sums run")
def test_few_reads_make_no_edges_among_shares(rng):
    counts = [rng.multinomial(20, rng.dirichlet([0.5, 1, 2, 9], 3000)) for _ in range(10)]
    fits = [SimplexGraph().fit(x, independent=True) for x in counts]
    assert_rate(sum(bool(joined(fit)) for fit in fits), len(fits), at_most=True)
    assert any("departure from the Dirichlet" in note and "log-ratio" in note for note in fits[0].notes_)


def test_a_released_gamma_model_keeps_its_density_when_saved_again(rng, tmp_path):
    old, x = dt.load(Path(__file__).parent / "format1/NonNegativeGraph.model"), rng.gamma(2, size=(50, 3))
    y = np.sqrt(x)
    released = np.log(x) @ old.linear_ + (y @ old.interactions_ * y).sum(axis=1) / 2
    assert_allclose(np.diff(old.log_q(x)), np.diff(released))
    old.save(tmp_path / "model")
    again = dt.load(tmp_path / "model")
    assert_array_equal(again.log_q(x), old.log_q(x))
    assert again.score(x) == old.score(x)
