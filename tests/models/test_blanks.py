"""Blanks in the graphs that model them by imputation."""

import numpy as np
import pytest
from models import tables
from scipy.optimize import approx_fprime
from scipy.special import softmax

import discrepant as dt
from discrepant._errors import InputError
from discrepant.models import CountGraph, GaussianGraph, MixedGraph, NonNegativeGraph, PairwiseMRF, TorusGraph
from discrepant.models._graphs.blanks.field import BinnedField


def chain(rng, n, d=3, correlation=0.6):
    x = rng.normal(size=(n, d))
    for j in range(1, d):
        x[:, j] = correlation * x[:, j - 1] + np.sqrt(1 - correlation**2) * x[:, j]
    return x


def by_pair(model):
    return {"".join(edge.names): edge for edge in model.edges_}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def field(rng):
    shares = [rng.dirichlet(np.full(size, 5.0)) for size in (3, 4, 2)]
    terms = [rng.normal(size=shape) for shape in ((3, 2), (4, 2), (2, 1))]
    return BinnedField(terms, shares, np.array([True, True, False]))


def test_the_derivatives_of_the_field_agree_with_differences(field, rng):
    codes, eta = rng.integers([3, 4, 2], size=(30, 3)), rng.normal(size=field.size) / 3
    blanks, hessian = rng.random((30, 3)) < [0.3, 0.3, 0], np.zeros((field.size,) * 2)
    gradient = field.loss(eta, codes, blanks, hessian)[1]
    assert gradient == pytest.approx(approx_fprime(eta, lambda e: field.loss(e, codes, blanks)[0]), abs=1e-4)
    assert hessian == pytest.approx(approx_fprime(eta, lambda e: field.loss(e, codes, blanks)[1]), abs=1e-4)
    assert field.row_gradients(eta, codes, blanks).sum(axis=0) + field.ridge * eta == pytest.approx(gradient)


def test_the_field_draws_as_enumeration_says(field, rng):
    states, eta = np.array([(a, b, 1) for a in range(3) for b in range(4)]), rng.normal(size=field.size) / 3
    exact = softmax(field.statistics(states) @ eta + field.log_shares[states + field.bounds[:-1]].sum(axis=1))
    draws = field.draw(eta, states[:1], np.array([[True, True, False]]), 20_000, rng)[:, 0]
    assert np.bincount(draws[:, :2] @ [4, 1]) / len(draws) == pytest.approx(
        exact, abs=4 * 0.5 / len(draws) ** 0.5
    )


def test_numbers_agree_with_the_exact_em_of_the_gaussian(rng):
    x = chain(rng, 1500)
    x[:, 1:][rng.random((1500, 2)) < 0.8 * (x[:, :1] > 0)] = np.nan
    imputed, exact = (by_pair(family(incomplete="model").fit(x)) for family in (MixedGraph, GaussianGraph))
    for pair, edge in exact.items():
        assert imputed[pair].weight == pytest.approx(edge.weight, abs=0.7 * edge.standard_error)
        # The Gaussian's error is a jackknife of 50 blocks, and so is itself uncertain by a tenth.
        assert imputed[pair].standard_error == pytest.approx(edge.standard_error, rel=0.3)


def test_one_blank_boolean_has_the_log_odds_and_error_of_the_complete_rows(rng):
    """Rows that hold only the first column tell nothing of a log odds ratio, whose variance is Woolf's."""
    first = rng.random(3000) < 0.5
    x = np.c_[first, rng.random(3000) < 0.3 + 0.3 * first].astype(float)
    x[rng.random(3000) < 0.1 + 0.6 * first, 1] = np.nan
    counts = np.bincount((x[~np.isnan(x[:, 1])] @ [2, 1]).astype(int))
    model, error = MixedGraph(incomplete="model").fit(x), np.sqrt((1 / counts).sum())
    assert model.interactions_[0, 1] == pytest.approx(np.log(counts) @ [1, -1, -1, 1], abs=0.7 * error)
    assert model.standard_errors_[0, 1] == pytest.approx(error, rel=0.1)


@pytest.mark.filterwarnings("ignore:This model cannot be sampled")
def test_wrong_margins_make_no_edge_with_the_column_that_decides_the_blanks(rng):
    x = rng.lognormal(size=(4000, 2))
    x[(x[:, 0] > 1) & (rng.random(4000) < 0.7), 1] = np.nan
    assert NonNegativeGraph(incomplete="model").fit(x).edges_[0].pvalue > 0.01


def test_copies_of_a_row_in_one_group_add_no_evidence(rng):
    x = tables.blank_where_first_is_high(rng, chain(rng, 200))
    once = by_pair(MixedGraph(incomplete="model").fit(x))
    copied = by_pair(MixedGraph(incomplete="model").fit(x.repeat(4, axis=0), groups=np.arange(800) // 4))
    # Taken as independent, the copies would halve the errors.
    assert 0.75 < np.mean([copied[pair].standard_error / once[pair].standard_error for pair in once]) < 1.33


@pytest.mark.parametrize("family", [MixedGraph, NonNegativeGraph, PairwiseMRF, TorusGraph])
def test_a_fit_with_blanks_is_selected_saved_checked_and_imputed(family, rng, tmp_path):
    x = tables.blank_where_first_is_high(rng, 3 + 0.7 * chain(rng, 400).clip(-4, 4))
    model = family("ebic", incomplete="model").fit(x)
    assert {"01", "12"} <= set(by_pair(model)) and model.n_rows_ == 400
    model.save(tmp_path / "model")
    loaded = dt.load(tmp_path / "model")
    assert loaded.edges_ == model.edges_
    filled = loaded.impute(x, rng=0)
    assert np.isfinite(filled).all() and (filled == x)[~np.isnan(x)].all()
    if family is MixedGraph:
        result = dt.check(loaded, x, n_resamples=99, rng=0)
        assert not result.reject and any("Blanks were drawn" in note for note in result.notes)
        assert model.stability(x, n_resamples=2, rng=0)[0, 1] == 1
        assert (model.path(x, [5.0, 0.0])[:, 0, 1] != 0).tolist() == [False, True]


def test_a_fit_needs_no_seed_and_ignores_the_order_of_the_rows(rng):
    x = tables.blank_where_first_is_high(rng, chain(rng, 200))
    first, second = (MixedGraph(incomplete="model").fit(rows) for rows in (x, rng.permutation(x)))
    assert first.interactions_ == pytest.approx(second.interactions_, abs=1e-6)


def test_a_covariate_that_decides_the_blanks_is_adjusted_for(rng):
    x = chain(rng, 600)[:, [1, 0, 2]]  # The first column alone joins the others.
    (edge,) = MixedGraph(incomplete="model").fit(tables.blank_where_first_is_high(rng, x), given=[0]).edges_
    assert abs(edge.weight) < 3 * edge.standard_error < 0.25


def test_counts_keep_their_edges_where_the_exposure_decides_the_blanks(rng):
    sizes = rng.lognormal(0, 0.7, (400, 1))
    x = np.c_[sizes, rng.poisson(sizes * np.exp(2 + chain(rng, 400) / 2))]
    whole = by_pair(CountGraph(exposure="0").fit(x))
    model = CountGraph(exposure="0", incomplete="model").fit(tables.blank_where_first_is_high(rng, x))
    for pair, edge in by_pair(model).items():
        assert edge.weight == pytest.approx(whole[pair].weight, abs=2.5 * edge.standard_error)
        assert edge.standard_error > whole[pair].standard_error


def test_centralities_count_the_missing_information(rng):
    x = chain(rng, 1500)
    x[:, 1:][rng.random((1500, 2)) < 0.5] = np.nan
    imputed, exact = (family(incomplete="model").fit(x).centrality_ for family in (MixedGraph, GaussianGraph))
    for ours, theirs in zip(imputed, exact, strict=True):
        widths = [each.expected_influence_high - each.expected_influence_low for each in (ours, theirs)]
        assert widths[0] == pytest.approx(widths[1], rel=0.3)


def test_a_column_that_is_blank_throughout_a_category_has_no_evidence_on_it(rng):
    x = np.c_[rng.random(400) < 0.5, rng.normal(size=400)]
    x[x[:, 0] == 1, 1] = np.nan
    (edge,) = MixedGraph(incomplete="model").fit(x).edges_
    assert edge.pvalue > 0.5 and edge.standard_error > 1


def test_columns_that_are_seldom_seen_together_give_no_verdict(rng):
    x = chain(rng, 100)
    x[25:, 2] = np.nan
    model = MixedGraph(incomplete="model").fit(x)
    assert all(edge.pvalue is None for edge in model.edges_)
    assert any("only 25 rows hold '2'" in note for note in model.notes_)
    x[:20, 1] = np.nan
    with pytest.raises(InputError, match="only 5 rows hold '1' and '2'"):
        model.fit(x)


def test_near_copies_are_refused_unless_their_values_lie_close_enough(rng):
    x = tables.blank_where_first_is_high(rng, chain(rng, 300, correlation=0.998))
    with pytest.raises(InputError, match="nearly determine '1'"):
        MixedGraph(incomplete="model").fit(x)
    x = tables.blank_where_first_is_high(rng, chain(rng, 1000, correlation=0.97))
    imputed, exact = (
        by_pair(family(incomplete="model").fit(x))["02"] for family in (MixedGraph, GaussianGraph)
    )
    assert imputed.weight == pytest.approx(exact.weight, abs=exact.standard_error)


def test_what_cannot_follow_imputed_blanks_is_refused(rng):
    x = tables.blank_where_first_is_high(rng, chain(rng, 200))
    with pytest.raises(InputError, match="cannot cross-validate"):
        MixedGraph("cv", incomplete="model").fit(x)
    with pytest.raises(InputError, match="cannot be compared with modelled blanks"):
        dt.compare_networks(x[:100], x[100:], model=MixedGraph(incomplete="model"))


def test_an_edge_with_next_to_no_evidence_keeps_an_ordinary_error():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(400, 8))
    x[:, 1] += 2 * x[:, 0]
    x[:, 2] += x[:, 1]
    x[rng.random(x.shape) < 0.15] = np.nan
    errors = [edge.standard_error for edge in MixedGraph(incomplete="model").fit(x).edges_]
    assert max(errors) < 1.5 * np.median(errors)
