"""Ties, log-ratios and numbered batches."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, stats
from tolerances import assert_uniform

import discrepant as dt
from discrepant import DiscrepantWarning, InputError
from discrepant._table.roles import Roles
from discrepant.models import GaussianGraph
from discrepant.models._base import density_of
from discrepant.models._differences.influence import unit_parts
from discrepant.models._hidden.ratios import LogRatios, choose_network
from discrepant.models._hidden.reads import _posterior, as_reads
from discrepant.models._hidden.ties import Ties
from discrepant.models._reading import RowReader

pytestmark = pytest.mark.filterwarnings("error::discrepant.DiscrepantWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def chain(d, weight=0.4):
    return weight * (np.eye(d, k=1) + np.eye(d, k=-1))


def gaussian(rng, n, partials):
    covariance = np.linalg.inv(np.eye(len(partials)) - partials)
    return rng.multivariate_normal(np.zeros(len(partials)), covariance, n) / np.sqrt(covariance.diagonal())


def shown(z):
    """Yes or no, a rating with a floor, a mass at zero, and a continuous column."""
    return np.c_[z[:, 0] > 0.5, np.digitize(z[:, 1], [0.3, 0.9, 1.5]), z[:, 2].clip(0), np.exp(z[:, 3])]


def reads(rng, logs, depths):
    return rng.multinomial(depths, np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True))


def scaled_errors(model, truth):
    return np.array([(e.weight - truth[tuple(map(int, e.names))]) / e.standard_error for e in model.edges_])


def ranks(*penalty, **settings):
    return GaussianGraph(*penalty, transform="rank", **settings)


def ratios(*penalty, **settings):
    return GaussianGraph(*penalty, transform="log-ratio", **settings)


def test_two_ratings_get_the_likeliest_correlation(rng):
    z = gaussian(rng, 3000, chain(2, 0.7))
    x = np.c_[z[:, 0] > 0, np.digitize(z[:, 1] + 0.3 * z[:, 0] ** 2, [0, 1])]
    table = pd.crosstab(*x.T).to_numpy()
    h, k = (np.r_[-9, stats.norm.ppf(table.sum(axis).cumsum()[:-1] / 3000), 9] for axis in (1, 0))

    def loss(rho):
        def chance(a, b):
            root = np.sqrt(1 - rho**2)
            return integrate.fixed_quad(
                lambda u: (
                    stats.norm.pdf(u) * np.diff(stats.norm.cdf(k[b : b + 2, None], rho * u, root), axis=0)
                ),
                *h[a : a + 2],
                n=60,
            )[0].item()

        return -sum(n * np.log(chance(*cell)) for cell, n in np.ndenumerate(table)) - np.log(1 - rho**2) / 2

    best = optimize.minimize_scalar(loss, bounds=(0, 0.95)).x
    assert ranks().fit(x).edges_[0].weight == pytest.approx(best, abs=1e-4)


def test_the_personality_network_is_that_of_qgraph(data):
    items = pd.read_csv(data / "personality/bfi.csv").filter(regex=r"^[ACENO]\d$").dropna()
    model = ranks().fit(items)
    weights = {edge.names: edge.weight for edge in model.edges_}
    strongest = pd.Series(model.strength_.sum(axis=0), items.columns).nlargest(3).to_dict()
    assert strongest == pytest.approx({"C4": 2.112, "A2": 1.919, "N1": 1.891}, abs=0.002)
    known = {("N1", "N2"): 0.6033, ("N3", "N4"): 0.3126, ("C4", "C5"): 0.3067, ("A1", "A2"): -0.2824}
    assert {names: weights[names] for names in known} == pytest.approx(known, abs=0.001)


@pytest.mark.parametrize("case", ["plain", "blanks", "covariates", "weights"])
def test_ties_of_every_kind_leave_the_hidden_network(rng, case):
    z, options = gaussian(rng, 20_000, chain(4)), {}
    x = shown(z)
    if case == "blanks":
        x[rng.random(x.shape) < 0.2] = np.nan
    if case == "covariates":
        site = rng.random((len(z), 1)) < 0.2
        x, options = np.c_[shown(z + 1.5 * site), site], {"given": [4]}
    if case == "weights":
        chance = np.where(z[:, 0] * z[:, 2] > 0, 1, 0.4)
        kept = rng.random(len(z)) < chance
        x, options = x[kept], {"weights": 1 / chance[kept]}
    model = ranks(incomplete="model" if case == "blanks" else "error").fit(x, **options)
    assert np.abs(scaled_errors(model, chain(4))).max() < 3.5
    assert max(edge.standard_error for edge in model.edges_) < 0.025


@pytest.mark.parametrize("case", ["ratings", "mixed", "covariates", "shares", "reads"])
def test_an_influence_is_the_effect_of_a_rows_weight(rng, case):
    n, design = 4000, rng.normal(size=(4000, int(case == "covariates")))
    z = (
        gaussian(rng, n, chain(10 if case in ("shares", "reads") else 4))
        + design.sum(axis=1, keepdims=True) / 2
    )
    if case in ("shares", "reads"):
        x = np.exp(z) if case == "shares" else reads(rng, z, np.full(n, 300))
    else:
        x = (
            np.digitize(z, [0.3, 1.2]).astype(float)
            if case == "ratings"
            else np.c_[shown(z.round(1).clip(max=2))[:, :3], z[:, 3]]
        )
        x[rng.random(x.shape) < 0.1] = np.nan

    def estimate(weights):
        if case in ("shares", "reads"):
            choose_network([hidden := LogRatios(x, design, weights)])
            return hidden, hidden.correlation * np.outer(hidden.scale, hidden.scale)
        hidden = Ties(x, range(4 if case == "ratings" else 3), design, weights)
        return hidden, hidden.correlation

    hidden, before = estimate(np.ones(n))
    change = rng.choice([-0.2, 0.2], n)
    unit = 1 if hidden.scale is None else np.outer(hidden.scale, hidden.scale)
    predicted = np.tensordot(change / n, hidden.influence(np.arange(n)), 1) * unit
    moved = estimate(1 + change)[1] - before
    assert np.linalg.norm(moved - predicted) < 0.15 * np.linalg.norm(moved)


@pytest.mark.parametrize("transform", [None, "rank", "log-ratio"])
def test_each_units_influence_adds_up_to_the_standard_errors(rng, transform):
    z = gaussian(rng, 1500, chain(10, 0.35))
    x = {None: z, "rank": np.digitize(z, [0, 1]), "log-ratio": np.exp(z)}[transform]
    graph = density_of(GaussianGraph(transform=transform).fit(x))
    rows = RowReader(type(graph), graph.settings, Roles()).open(x)
    for labels in (np.arange(1500), np.arange(1500) % 300):
        rho, parts, _ = unit_parts(graph, rows, labels)
        assert_allclose(rho, graph.weights()[np.triu_indices(10, 1)], atol=1e-9)
        joined = np.abs(rho) > 0.2
        rivals = (1 - rho**2) ** 2 * (rows.hidden.ambiguity if rows.hidden else 0)
        errors = np.sqrt(np.square(parts).sum(axis=0) + rivals)
        assert_allclose(errors[joined], graph.weight_errors[joined], rtol=0.12)


def test_ratings_with_a_floor_keep_the_level_and_subjects_are_allowed_for(rng):
    errors, groups = [], np.arange(400) // 10
    for _ in range(30):
        z = 0.7 * gaussian(rng, 400, chain(4)) + 0.7 * gaussian(rng, 40, chain(4))[groups]
        errors.append(scaled_errors(ranks().fit(np.digitize(z, [0.5, 1.2]), groups=groups), chain(4)))
    assert 0.8 < np.sqrt(np.mean(np.square(errors))) < 1.25


def test_empty_cells_and_a_matrix_that_is_not_positive_make_no_edges(rng):
    apart = np.eye(2)[np.arange(200) % 2] * (np.arange(200) < 12)[:, None]
    (edge,) = ranks().fit(rng.permutation(apart)).edges_
    assert -0.5 < edge.weight < 0 and edge.pvalue > 0.3
    with pytest.warns(DiscrepantWarning, match="did not fit together"):
        model = ranks().fit(rng.random((80, 15)) < 0.15)
    assert np.linalg.eigvalsh(model.precision_)[0] > 0 and min(edge.pvalue for edge in model.edges_) > 0.05


@pytest.mark.parametrize("penalty", ["ebic", "cv"])
def test_penalties_and_stability_see_the_hidden_network(rng, penalty, tmp_path):
    x = shown(gaussian(rng, 2500, chain(4)))
    ranks(penalty).fit(x).save(tmp_path / "model")
    model = dt.load(tmp_path / "model")
    assert_allclose(model.strength_, chain(4), atol=0.1)
    if penalty == "ebic":
        assert_allclose(model.stability(x, n_resamples=5, rng=0), chain(4) > 0, atol=0.25)


def test_draws_and_filled_blanks_have_the_dependence_of_the_rows(rng):
    age = rng.normal(size=(6000, 1))
    x = np.c_[gaussian(rng, 6000, chain(2, 0.6)) + age > 0.3, age]
    assert_allclose(np.corrcoef(ranks().fit(x[:, :2]).sample(6000, 0).T), np.corrcoef(x.T)[:2, :2], atol=0.04)
    holed = np.where([True, False, False], np.nan, x)
    filled = ranks().fit(x, given=[2]).impute(holed, 0)
    assert_array_equal(filled[:, 1], x[:, 1])
    assert_allclose(np.corrcoef(np.c_[filled, age].T), np.corrcoef(x.T), atol=0.04)


@pytest.mark.parametrize("design", ["rows", "weights", "paired", "ordered"])
def test_one_network_at_two_severities_does_not_differ_and_another_does(rng, design):
    def pvalue(second):
        x, y = shown(gaussian(rng, 600, chain(4)) - 0.3), shown(gaussian(rng, 600, second) + 0.8)
        options = {"rows": {}, "weights": {"weights": list(rng.uniform(1, 3, (2, 600)))}}
        options = options.get(design, {design: True})
        return dt.compare_networks(x, y, model=ranks(), n_resamples=39, rng=rng, **options).pvalue

    assert pvalue(-chain(4)) == 1 / 40
    if design in ("rows", "weights"):
        assert_uniform([pvalue(chain(4)) for _ in range(15)], at_most=True)


def test_independent_amounts_have_no_edges_as_shares(rng):
    amounts = rng.lognormal(size=(30, 500, 6))
    shares = amounts / amounts.sum(axis=2, keepdims=True)
    assert sum(min(edge.pvalue for edge in ratios().fit(x).edges_) < 0.05 for x in shares) <= 4
    with pytest.raises(InputError, match='transform="log-ratio"'):
        GaussianGraph().fit(shares[0])


@pytest.mark.parametrize("whole", [1, 100])
def test_rounded_percentages_are_not_taken_for_a_hundred_reads(rng, whole):
    amounts = np.exp(0.4 * gaussian(rng, 1000, chain(12)) + np.linspace(0, 2, 12))
    rounded = (amounts / amounts.sum(axis=1, keepdims=True)).round(2) * whole
    assert_allclose(ratios().fit(rounded).weights_, ratios().fit(amounts).weights_, atol=0.12)


def test_log_ratios_need_no_reference_and_no_total(rng):
    x, order = np.exp(gaussian(rng, 800, chain(12))), rng.permutation(12)
    model, other = ratios().fit(x), ratios().fit(x[:, order] * rng.lognormal(size=(800, 1)))
    assert_allclose(other.strength_, model.strength_[np.ix_(order, order)], atol=0.01)
    assert np.abs(scaled_errors(model, chain(12))).max() < 4
    assert_allclose(model.log_q(5 * x), model.log_q(x))
    assert_allclose(model.grad_log_density(x).sum(axis=1), 0, atol=1e-9)
    draws = model.sample(20_000, 0)
    assert_allclose(draws.sum(axis=1), 1)
    assert_allclose(np.cov(np.diff(np.log(draws)).T), np.cov(np.diff(np.log(x)).T), atol=0.08)


def test_gut_taxa_have_one_network_in_any_order_and_as_shares(data):
    counts = pd.read_csv(data / "microbiome/gut_counts.csv")
    x = counts[counts.sum().nlargest(15).index]
    x = x.assign(other=counts.sum(axis=1) - x.sum(axis=1))
    first, *others = (
        {frozenset(edge.names) for edge in ratios().fit(table).edges_ if edge.pvalue <= 0.05}
        for table in (x, x.iloc[:, ::-1], x.div(x.sum(axis=1), axis=0))
    )
    assert len(first) == 3 and others == [first, first]


def test_few_reads_of_uneven_depth_neither_weaken_edges_nor_make_them(rng, tmp_path):
    site = rng.integers(2, size=(3000, 1))
    logs = gaussian(rng, 3000, chain(12)) + np.linspace(-2, 2, 12) + site * rng.normal(size=12)
    counts = reads(rng, logs, (300 * rng.lognormal(0, 0.7, 3000)).astype(int) + 10)
    assert (counts[:, 0] == 0).mean() > 0.25
    assert np.abs(scaled_errors(ratios().fit(np.c_[counts, site], given=[12]), chain(12))).max() < 4
    assert (as_reads(counts / counts.sum(axis=1, keepdims=True)) == counts).all(axis=1).mean() > 0.99
    ratios("ebic").fit(np.c_[counts, site], given=[12]).save(tmp_path / "model")
    shares = dt.load(tmp_path / "model").stability(np.c_[counts, site], n_resamples=2, rng=0)
    assert shares[chain(12) > 0].min() == 1 and shares[chain(12) == 0].mean() < 0.1


def test_parts_that_are_hardly_ever_read_stop_nothing(rng):
    counts = reads(rng, rng.normal(size=(80, 60)) + np.repeat([7, 2, -1], [1, 19, 40]), [500] * 80)
    choose_network([hidden := LogRatios(counts[:, counts.any(axis=0)], np.empty((80, 0)), np.ones(80))])
    assert np.linalg.eigvalsh(hidden.correlation)[0] > 0


def test_the_posterior_of_a_count_is_that_of_quadrature():
    counts, e = np.array([[0.0, 1, 7, 5000]]), np.linspace(-12, 12, 20_001)[:, None]
    masses = stats.norm.pdf(e, 0, 1.5) * stats.poisson.pmf(counts, np.exp(1 + e))
    expected = [(masses * e**power).sum(axis=0) / masses.sum(axis=0) for power in (1, 2)]
    assert_allclose(
        _posterior(counts, np.ones((1, 4)), np.full(4, 2.25))[:, 0], expected, rtol=0.01, atol=0.01
    )


def test_log_ratios_are_compared_and_penalised_with_more_parts_than_rows(rng):
    changed = chain(12)
    changed[4, 5] = changed[5, 4] = 0
    x, y = (
        reads(rng, gaussian(rng, 1000, truth), [depth] * 1000)
        for truth, depth in ((chain(12), 200), (changed, 9000))
    )
    result = dt.compare_networks(x, y, model=ratios(), n_resamples=99, rng=0)
    assert [edge.names for edge in result.edges if edge.reject] == [("4", "5")]
    wide = rng.normal(size=(50, 60))
    wide[:, 1] = 0.9 * wide[:, 0] + 0.4 * wide[:, 1]
    assert [edge.names for edge in ratios(0.6).fit(np.exp(wide)).edges_] == [("0", "1")]


def test_rival_networks_of_few_parts_widen_the_intervals(rng):
    signs = np.diag([1, 1, -1, -1, -1, -1])
    truth = signs @ chain(6, 0.35) @ signs
    tables = (np.exp(gaussian(rng, 3000, truth) * rng.uniform(0.7, 1.4, 6)) for _ in range(20))
    errors = np.array([scaled_errors(ratios().fit(x), truth) for x in tables])
    assert (np.abs(errors) > 2).mean() < 0.06 and np.abs(errors).max() < 4


@pytest.mark.parametrize("sizes", [(500, 500), (11, 500)])
def test_compared_samples_share_their_choice_of_a_network(rng, sizes):
    tables = [np.exp(gaussian(rng, n, chain(8))) for n in sizes]
    x, y = (LogRatios(table, np.empty((len(table), 0)), np.ones(len(table))) for table in tables)
    choose_network([x, y])
    assert x.absent is y.absent and (x.absent is None) == (sizes[0] < 12)


def test_one_network_of_shares_does_not_differ_from_itself(rng):
    for _ in range(12):
        x, y = (reads(rng, gaussian(rng, 500, chain(8)), [depth] * 500) for depth in (100, 10_000))
        result = dt.compare_networks(x, y, model=ratios(), n_resamples=39, rng=0)
        assert not result.reject


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
def test_folds_whose_correlations_do_not_fit_together_give_no_loss(cli, rng, tmp_path):
    np.save(tmp_path / "x.npy", (gaussian(rng, 150, chain(25)) > 0.8).astype(float))
    run = cli("fit", tmp_path / "x.npy", "--transform", "rank", "--seed", "0")
    assert "too few rows to hold some out" in run.stdout and "Held-out loss" not in run.stdout


def test_what_log_ratios_cannot_do_is_refused(rng):
    x = rng.lognormal(size=(100, 7))
    model = ratios().fit(x)
    refusals = {
        "at least 6 parts": lambda: ratios().fit(x[:, :5]),
        "need shares or counts": lambda: ratios().fit(np.log(x)),
        "Every part is 0": lambda: ratios().fit(np.r_[x, np.zeros((1, 7))]),
        "'7' is always 0": lambda: ratios().fit(np.c_[x, np.zeros(100)]),
        "cannot model blanks": lambda: ratios(incomplete="model").fit(x),
        "cannot fill in": lambda: model.impute(x),
        "cannot be checked": lambda: dt.check(model, x),
    }
    for words, call in refusals.items():
        with pytest.raises(InputError, match=words):
            call()


@pytest.mark.parametrize("transform", [None, "rank"])
def test_numbered_plates_are_batches(rng, transform, tmp_path):
    plate = rng.integers(24, size=1000)
    x = np.c_[rng.normal(size=(24, 1))[plate] + rng.normal(size=(1000, 3)), plate]
    model = GaussianGraph(transform=transform).fit(x, given=[3])
    named = GaussianGraph(transform=transform).fit(pd.DataFrame(x).astype({3: "category"}), given=[3])
    assert_allclose(model.precision_, named.precision_, atol=1e-6)
    assert "each value of '3' as a batch" in model.notes_[0]
    model.save(tmp_path / "model")
    assert dt.load(tmp_path / "model").score(x) == model.score(x)


def test_an_age_is_no_batch_even_where_subjects_differ(rng):
    groups, chosen = np.arange(600) // 5, 0
    for _ in range(20):
        age = rng.integers(20, 40, 120)[groups, None]
        x = np.c_[age / 10 + rng.normal(size=(120, 3))[groups] + rng.normal(size=(600, 3)), age]
        chosen += "batch" in GaussianGraph().fit(x, groups=groups, given=[3]).notes_[0]
    assert chosen <= 2
