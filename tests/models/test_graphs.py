import warnings

import numpy as np
import pandas as pd
import pytest
from models import truths
from models.truths import GRAPHS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from tolerances import assert_rate, assert_uniform

from discrepant import DiscrepantWarning, InputError
from discrepant._table.table import Column
from discrepant.models import GaussianGraph, NonNegativeGraph, PairwiseMRF, TorusGraph
from discrepant.models._base import density_of
from discrepant.models._graphs import descent, lasso, selection
from discrepant.models._graphs.edges import holm
from discrepant.models._preparation import Preparation


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def sparse_rows(rng, n, d):
    precision = truths.sparse_precision(rng, d)
    return truths.gaussian_rows(rng, n, precision), precision


def test_gaussian_is_the_sample_mean_and_inverse_covariance(rng):
    x = sparse_rows(rng, 100, 6)[0] * np.logspace(-3, 3, 6) + 50
    model = GaussianGraph().fit(pd.DataFrame(x, columns=list("abcdef")))
    precision = np.linalg.inv(np.cov(x.T, bias=True))
    assert_allclose(model.location_, x.mean(axis=0))
    assert_allclose(model.precision_, precision, rtol=1e-7)
    j, k = ("abcdef".index(name) for name in model.edges_[0].names)
    assert_allclose(model.edges_[0].weight, -precision[j, k] / np.sqrt(precision[j, j] * precision[k, k]))
    assert abs(model.edges_[0].weight) == model.strength_.max()
    assert_array_equal(model.strength_, model.strength_.T)
    assert_allclose(density_of(model).refit(x[:50]).mean(), x[:50].mean(axis=0))


@pytest.mark.parametrize("penalty", [0.01, 0.1, 0.3])
def test_gaussian_penalty_has_its_documented_meaning(rng, penalty):
    x = stats.zscore(sparse_rows(rng, 200, 30)[0] + 2 * rng.standard_normal((200, 1)))
    precision = GaussianGraph(penalty).fit(x).precision_
    product = np.corrcoef(x.T) @ precision
    gradient = (product + product.T) / 2 - np.eye(30)
    wanted = -penalty * np.sign(precision) * (1 - np.eye(30))
    assert_allclose(gradient[precision != 0], wanted[precision != 0], atol=2e-5)
    assert np.abs(gradient).max() < penalty + 2e-5


def random_lasso(rng, k, correlation):
    """A group lasso on random edges among six nodes, and its Gamma as written out entry by entry."""
    d, size = 6, k * k
    rows = rng.normal(size=(d, 200, d * size)) * np.sqrt(1 - correlation)
    rows += rng.normal(size=(d, 200, 1)) * np.sqrt(correlation)
    gamma, edges = rows.transpose(0, 2, 1) @ rows / 200, np.triu(rng.random((d, d)) < 0.7, 1)
    selectors = np.zeros((d, d, k, k, edges.sum(), k, k))  # from the coefficients to the couplings
    for e, (i, j) in enumerate(np.argwhere(edges)):
        for a, b in np.ndindex(k, k):
            selectors[i, j, a, b, e, a, b] = selectors[j, i, b, a, e, a, b] = 1
    selectors = selectors.reshape(d, d * size, -1)
    ridge = 0.01 * rng.random(selectors.shape[2])
    whole = (selectors.transpose(0, 2, 1) @ gamma @ selectors).sum(axis=0) + np.diag(ridge)
    indices = descent.lay_out(edges | edges.T, False, k, d)[2:]
    return lasso.GroupLasso(lasso.BlockMatrix(gamma.ravel(), *indices), ridge), whole


@pytest.mark.parametrize("correlation", [0, 0.99])
@pytest.mark.parametrize("k", [1, 2])
def test_descent_meets_the_optimality_conditions(rng, k, correlation):
    problem, whole = random_lasso(rng, k, correlation)
    g, thresholds = rng.normal(size=len(whole)), np.linspace(0, 4 * k, len(whole) // k**2)
    assert_allclose(problem.matrix(), whole, atol=1e-12)
    x, converged = problem.descend(rng.normal(size=len(g)), g, thresholds, 1e-10, lasso.MOST_SWEEPS)
    gradient, x = (whole @ x - g).reshape(-1, k * k), x.reshape(-1, k * k)
    lengths = np.linalg.norm(x, axis=1)
    kept = lengths > 0
    assert converged and kept.any() and not kept.all()
    assert_allclose(gradient[kept], -x[kept] * (thresholds[kept] / lengths[kept])[:, None], atol=1e-8)
    assert (np.linalg.norm(gradient[~kept], axis=1) <= thresholds[~kept] + 1e-8).all()


def test_descent_without_a_minimum_returns_its_start(rng):
    problem, whole = random_lasso(rng, 1, 0.9)
    problem.ridge -= 1.5
    start = rng.normal(size=len(whole))
    x, converged = problem.descend(start, start, np.zeros(len(whole)), 1e-6, lasso.MOST_SWEEPS)
    assert not converged and np.array_equal(x, start)


def test_extrapolation_finds_the_limit_of_a_few_geometric_modes(rng):
    limit, modes = rng.normal(size=10), rng.normal(size=(3, 10))
    past = limit + np.array([0.9, 0.5, -0.3]) ** np.arange(7)[:, None] @ modes
    assert_allclose(descent._extrapolate(past), limit, atol=1e-5)  # Its ridge leaves a little bias.


@pytest.mark.parametrize("count", [1, 2, 7, 64, 5000])
def test_normal_scores_are_those_of_ranks_and_are_interpolated_between(rng, count):
    for column in (rng.normal(size=count), rng.normal(size=count).round(1)):
        (margin,) = Preparation().ranking(np.r_[column, np.nan][:, None], [Column("a", "number")]).margins
        assert_allclose(margin.score(column), stats.norm.ppf(stats.rankdata(column) / (count + 1)), atol=0.01)
        new = np.r_[3 * rng.normal(size=100), column, np.inf, -np.inf]
        assert_allclose(margin.score(new), np.interp(new, margin.values, margin.scores), atol=1e-12)
        assert np.isnan(margin.score(np.array([np.nan])))


def test_a_path_refuses_shares_as_a_fit_does(rng):
    with pytest.raises(InputError, match="composition"):
        GaussianGraph().path(rng.dirichlet(np.ones(4), 100), [0.1])


def test_first_edge_enters_at_the_largest_correlation(rng):
    x = sparse_rows(rng, 200, 10)[0]
    largest = np.abs(np.corrcoef(x.T) - np.eye(10)).max()
    assert [len(GaussianGraph(largest * share).fit(x).edges_) for share in (1, 0.999)] == [0, 1]


@pytest.mark.parametrize("name", [name for name in GRAPHS if name != "Gaussian"])
def test_penalised_fits_minimise_the_documented_objective(rng, name):
    x = GRAPHS[name].draw(rng, 500)
    if name not in ("torus", "MRF"):
        x /= np.sqrt((x**2).mean(axis=0))
    model = GRAPHS[name].model(0.012).fit(x)
    k = density_of(model).couplings.shape[2]

    def objective(model):
        return 0.012 * k * model.strength_.sum() - model.score(x)

    assert model.edges_
    for _ in range(20):
        step = rng.standard_normal((3, 3, k, k)) * (1 - np.eye(3))[:, :, None, None] * 1e-3
        free = ~density_of(model).pinned
        nodes = density_of(model).nodes + 1e-3 * rng.standard_normal(free.shape) * free
        moved = truths.altered(
            model, nodes=nodes, couplings=density_of(model).couplings + step + step.transpose(1, 0, 3, 2)
        )
        assert objective(moved) > objective(model)


@pytest.mark.parametrize("family", [GaussianGraph, NonNegativeGraph, TorusGraph, PairwiseMRF])
def test_path_matches_separate_fits_in_the_order_given(rng, family):
    x, penalties = np.abs(sparse_rows(rng, 300, 6)[0]) % 6, [0.02, 0.1, 0.0]
    attribute = "precision_" if family is GaussianGraph else "interactions_"
    separate = [getattr(family(penalty).fit(x), attribute) for penalty in penalties]
    assert_allclose(family().path(x, penalties), separate, atol=2e-3)


def test_conjugate_gradients_match_the_direct_solution(rng, monkeypatch):
    x = truths.cosine_pairs(rng, 400, 6)[0]
    direct = PairwiseMRF().fit(x).interactions_
    monkeypatch.setattr(lasso, "_MOST_DIRECT", 0)
    assert_allclose(PairwiseMRF().fit(x).interactions_, direct, atol=1e-6)


@pytest.mark.parametrize("penalty", [0.0, 0.05, "cv", "ebic"])
@pytest.mark.parametrize("family", [GaussianGraph, NonNegativeGraph, PairwiseMRF])
def test_units_do_not_change_the_graph(rng, family, penalty):
    x = np.abs(sparse_rows(rng, 400, 5)[0])
    x[:, 1] += x[:, 0]
    model, small = family(penalty).fit(x), family(penalty).fit(x * 1e-6)
    assert model.edges_
    assert_allclose(small.strength_, model.strength_, atol=1e-4)
    assert_allclose(small.grad_log_density(x * 1e-6) * 1e-6, model.grad_log_density(x), atol=1e-3)
    assert_allclose(small.score(x * 1e-6) * 1e-12, model.score(x), rtol=1e-5)


def test_degrees_and_the_direction_of_zero_do_not_change_a_torus_graph(rng):
    x = GRAPHS["torus"].draw(rng, 400)
    turned = TorusGraph(0.02, units="degrees").fit((np.degrees(x) + np.array([10, 100, 200])) % 360)
    assert_allclose(turned.strength_, TorusGraph(0.02).fit(x).strength_, atol=1e-4)
    with pytest.warns(DiscrepantWarning, match="If they are radians"):
        TorusGraph(units="degrees").fit(x * 2)


@pytest.mark.parametrize("name", GRAPHS)
def test_intervals_cover_and_errors_fall_as_root_n(rng, name):
    truth, runs = GRAPHS[name], 40
    estimates, errors = truths.estimates(truth, rng, 2000, runs)
    missed = np.abs(estimates - truth.parameters) > 1.96 * errors
    assert_rate(missed.sum(), missed.size, at_most=True)
    # The mean of so many squared z-scores has a standard error of at most sqrt(2 / runs).
    assert abs((((estimates - truth.parameters) / errors) ** 2).mean() - 1) < 2.5 * np.sqrt(2 / runs)
    estimate, error = truth.read(truth.model().fit(truth.draw(rng, 32_000)))
    assert_allclose(error, errors.mean(axis=0) / 4, rtol=0.15)
    assert (np.abs(estimate - truth.parameters) < 4 * error).all()


def test_partial_correlation_has_its_textbook_standard_error(rng):
    for edge in GaussianGraph().fit(GRAPHS["Gaussian"].draw(rng, 50_000)).edges_:
        assert_allclose(edge.standard_error, (1 - edge.weight**2) / np.sqrt(50_000), rtol=0.04)


@pytest.mark.parametrize(
    "model", [GaussianGraph(), GaussianGraph(0.01), NonNegativeGraph(kind="sqrt")], ids=str
)
def test_false_edges_stay_rare_on_skewed_columns_and_true_ones_are_found(rng, model):
    def found(x):
        return {edge.names for edge in model.fit(x).edges_ if edge.pvalue <= 0.05}

    least = [density_of(model.fit(rng.lognormal(size=(200, 6)))).pvalues.min() for _ in range(120)]
    assert_rate(np.count_nonzero(np.less_equal(least, 0.05)), 120, at_most=True)
    assert_uniform(least, at_most=True)
    x = rng.exponential(size=(1000, 6))
    x[:, 1] += x[:, 0]
    assert ("0", "1") in found(x)


@pytest.mark.parametrize(
    ("model", "draw"),
    [(GaussianGraph(), "normal"), (NonNegativeGraph(), "exponential"), (TorusGraph(), "random")],
    ids=str,
)
def test_one_absent_edge_has_a_uniform_pvalue(rng, model, draw):
    scale = 2 * np.pi if draw == "random" else 1
    warnings.filterwarnings("ignore", ".*does not integrate")  # An exponential is at the family's edge.
    pvalues = [model.fit(scale * getattr(rng, draw)(size=(600, 2))).edges_[0].pvalue for _ in range(150)]
    # The larger of two variances is used, which errs on the safe side where they are noisy.
    assert_uniform(pvalues, at_most=draw == "exponential")
    assert np.median(pvalues) < 0.65


def test_holm():
    assert_allclose(holm(np.array([0.04, 0.01, 0.03, 0.6])), [0.09, 0.04, 0.09, 0.6])


def test_penalised_edges_take_pvalues_from_the_unpenalised_fit(rng):
    x = sparse_rows(rng, 300, 8)[0]
    full = {edge.names: edge.pvalue for edge in GaussianGraph().fit(x).edges_}
    model = GaussianGraph("cv").fit(x)
    assert model.edges_ and model.standard_errors_ is None
    for edge in model.edges_:
        assert edge.standard_error is None
        assert edge.pvalue == pytest.approx(full[edge.names])
    few = GaussianGraph(0.2).fit(x[:15])
    assert few.edges_[0].pvalue is None
    assert "they need 24 rows" in few.notes_[0]


def test_ebic_recovers_a_sparse_graph_even_with_one_very_strong_edge(rng):
    x, precision = sparse_rows(rng, 3000, 20)
    x = np.c_[x, x[:, 0] + 0.1 * rng.standard_normal(3000)]
    found = GaussianGraph("ebic").fit(x).strength_[1:20, 1:20] > 0
    assert (found != (precision - np.eye(20) != 0)[1:, 1:]).sum() / 2 <= 3
    assert GaussianGraph("ebic").fit(rng.standard_normal((500, 20))).edges_ == ()


def test_cross_validation_beats_both_ends_on_new_rows(rng):
    x = sparse_rows(rng, 5150, 40)[0]
    scores = [GaussianGraph(penalty).fit(x[:150]).score(x[150:]) for penalty in ("cv", 0, 1)]
    assert scores[0] > max(scores[1:])


def test_grid_runs_on_to_no_penalty_or_warns_at_its_end(rng, monkeypatch):
    monkeypatch.setattr(selection, "_STEPS", 3)
    x = rng.standard_normal((2000, 4)) + rng.standard_normal((2000, 1))
    assert GaussianGraph("cv").fit(x).penalty_ == 0
    with pytest.warns(DiscrepantWarning, match="end of the grid"):
        GaussianGraph("cv").fit(np.repeat(x[:40], 12, axis=1) + rng.standard_normal((40, 48)))


@pytest.mark.parametrize("penalty", [0.3, "cv", "ebic"])
@pytest.mark.parametrize(("family", "d"), [(GaussianGraph, 200), (NonNegativeGraph, 40), (PairwiseMRF, 12)])
def test_more_columns_than_rows(rng, family, d, penalty):
    x = np.abs(rng.standard_normal((31, d)))
    x[:, 1] = x[:, 0] + 0.2 * x[:, 1]
    model = family(penalty).fit(x)
    assert np.isfinite(model.strength_).all() and np.isfinite(model.score(x))
    if penalty == 0.3:
        assert model.edges_[0].names == ("0", "1")
    x[:, 7] = 3 * x[:, 2]
    with pytest.raises(InputError, match="'7' duplicates column '2'"):
        family(penalty).fit(x)


def test_mrf_finds_cosine_edges_that_correlation_misses(rng):
    x, edges = truths.cosine_pairs(rng)
    assert truths.edge_auc(PairwiseMRF().fit(x).strength_, edges) >= 0.95
    assert truths.edge_auc(GaussianGraph().fit(x).strength_, edges) < 0.85


def test_mrf_keeps_gaussian_tails_where_the_data_have_none(rng):
    x = rng.standard_t(2, (2000, 3))
    model = PairwiseMRF().fit(x)
    assert density_of(model).pinned.any()
    assert (density_of(model).curvature(np.full((1, 3), 50.0)) <= -0.05 + 1e-12).all()


@pytest.mark.parametrize("kind", ["gaussian", "sqrt"])
def test_zeros_are_the_limit_of_small_values(rng, kind):
    x = GRAPHS["square root"].draw(rng, 300)
    x[:5, 0] = 0
    near = NonNegativeGraph(kind=kind).fit(np.maximum(x, 1e-24))
    assert_allclose(NonNegativeGraph(kind=kind).fit(x).interactions_, near.interactions_, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "column", "message"),
    [
        (GaussianGraph(), lambda x: 0 * x[:, 0] + 0.1, "'c' is constant.*Leave it out"),
        (GaussianGraph(), lambda x: x[:, 0] + x[:, 1], "'c' is a function of other columns.*penalty"),
        (GaussianGraph(), lambda x: x[::-1, 0] * 1e200, "column 'c' are too large"),
        (NonNegativeGraph(), lambda x: x[::-1, 0] - 1, "'c' has the value -0.*Shift or leave out"),
        (NonNegativeGraph(kind="gamma"), lambda x: x[:, 0].round(), "'c' holds zeros.*sqrt"),
        (TorusGraph(), lambda x: 100 * x[::-1, 0], "'c' has the value.*units=\"degrees\""),
        (TorusGraph(0.1), lambda x: (1 - x[:, 0]) % (2 * np.pi), "'c' duplicates column 'a'"),
        (PairwiseMRF(), lambda x: x[:, 0] > 1, "'c' has too few distinct values"),
        (GaussianGraph(-1), lambda x: x[::-1, 0], "penalty must be"),
        (GaussianGraph("bic"), lambda x: x[::-1, 0], "penalty must be"),
        (GaussianGraph(np.nan), lambda x: x[::-1, 0], "penalty must be"),
        (NonNegativeGraph(kind="log"), lambda x: x[::-1, 0], "kind must be"),
        (TorusGraph(units="turns"), lambda x: x[::-1, 0], "units must be"),
    ],
)
def test_bad_input_names_the_cause_and_remedy(rng, model, column, message):
    x = np.abs(rng.standard_normal((100, 2)))
    with pytest.raises(InputError, match=message):
        model.fit(pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "c": column(x)}))


def test_too_few_rows_or_too_many_columns_are_refused(rng):
    with pytest.raises(InputError, match=r"10 rows are too few.*penalty"):
        GaussianGraph().fit(rng.standard_normal((10, 20)))
    with pytest.raises(InputError, match=r"would need about .* GB for 1,000 columns"):
        PairwiseMRF(0.1).fit(rng.standard_normal((20, 1000)))


def test_real_angles_depend_on_each_other(data):
    angles = pd.read_csv(data / "angles" / "phipsi.csv")[["phi", "psi"]]
    (edge,) = TorusGraph(units="degrees").fit(angles, independent=True).edges_
    assert edge.names == ("phi", "psi") and edge.pvalue < 1e-6
    # Neighbours along the protein are alike, which weakens the evidence.
    assert edge.pvalue < TorusGraph(units="degrees").fit(angles).edges_[0].pvalue < 0.05
