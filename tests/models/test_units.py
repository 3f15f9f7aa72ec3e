"""Groups, time series and covariates."""

import numpy as np
import pandas as pd
import pytest
from models import tables
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from tolerances import assert_uniform

import discrepant as dt
from discrepant import DiscrepantWarning, InputError
from discrepant.models import (
    EnergyModel,
    ExponentialFamily,
    GaussianGraph,
    KernelExponentialFamily,
    NonNegativeGraph,
    PairwiseMRF,
    TorusGraph,
)
from discrepant.models._base import density_of

pytestmark = pytest.mark.filterwarnings("error::discrepant.DiscrepantWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def jackknife_error(estimates):
    return np.sqrt((len(estimates) - 1) * np.var(estimates, axis=0))


def residuals(x, covariates):
    design = np.c_[np.ones(len(x)), covariates]
    return x - design @ np.linalg.lstsq(design, x)[0]


def test_gaussian_errors_are_those_of_a_plain_jackknife_that_adjusts_afresh(rng):
    x, groups = tables.subjects(rng, 4, 40)
    x[:, 3] = x[:, 3] > 0
    x[:, 1] += x[:, 0] + x[:, 3]
    model = GaussianGraph().fit(x, groups=groups, given=[3])
    rests = [x[groups != g] for g in range(40)]
    precisions = np.array([np.linalg.inv(np.cov(residuals(r[:, :3], r[:, 3]).T, bias=True)) for r in rests])
    assert_allclose(model.standard_errors_, jackknife_error(precisions), rtol=1e-6)
    fisher = np.arctanh(-precisions[:, 0, 1] / np.sqrt(precisions[:, 0, 0] * precisions[:, 1, 1]))
    edge = model.edges_[0]
    assert edge.names == ("0", "1")  # It is clear, so its error need not grow to agree with its test.
    assert edge.standard_error == pytest.approx((1 - edge.weight**2) * jackknife_error(fisher))


def test_other_errors_are_those_of_a_plain_jackknife(rng):
    x, groups = tables.subjects(rng, 2, 10)
    x %= 2 * np.pi
    refits = [TorusGraph().fit(rng.permutation(x[groups != g])).interactions_ for g in range(10)]
    assert_allclose(TorusGraph().fit(x, groups=groups).standard_errors_, jackknife_error(refits), atol=1e-9)

    expected = jackknife_error([x[groups != g, 0].mean() for g in range(10)])
    own = (
        ExponentialFamily(lambda r: r, base=lambda r: -(r**2) / 2),
        EnergyModel(lambda m, r: -((r - m) ** 2) / 2, 0.0),
    )
    for model in own:
        assert_allclose(model.fit(x[:, 0], groups=groups).standard_errors_, expected, rtol=1e-5)


def test_an_absent_edge_has_a_uniform_pvalue_among_subjects(rng):
    draws = (tables.subjects(rng, 2, 30) for _ in range(200))
    assert_uniform([GaussianGraph().fit(x, groups=groups).edges_[0].pvalue for x, groups in draws])


def test_an_absent_edge_has_a_uniform_pvalue_in_a_series(rng):
    fits = (GaussianGraph().fit(tables.series(rng, 800, 2), ordered=True) for _ in range(200))
    assert_uniform([model.edges_[0].pvalue for model in fits])


@pytest.mark.parametrize("penalty", [0.0, "ebic", "cv"])
def test_subjects_leave_the_one_true_edge(rng, penalty):
    counts = []
    for _ in range(8):
        x, groups = tables.subjects(rng, 8, 60)
        x[:, 1] += 1.5 * x[:, 0]
        edges = GaussianGraph(penalty).fit(x, groups=groups).edges_
        assert edges[0].names == ("0", "1") and edges[0].pvalue < 0.01
        counts.append(sum(penalty != 0 or edge.pvalue <= 0.05 for edge in edges))
    # Taken as independent, these rows give about 18 of the 28 pairs, and cross-validation keeps all.
    assert np.mean(counts) <= (12 if penalty == "cv" else 1.5)


def test_groups_may_be_a_column_or_labels_in_any_order(rng):
    x, groups = tables.subjects(rng, 3)
    frame = pd.DataFrame(x, columns=list("abc")).assign(who=[f"s{g}" for g in groups])
    by_name = GaussianGraph().fit(frame.sample(frac=1, random_state=0), groups="who")
    assert by_name.n_features_in_ == 3 and "40 groups" in by_name.notes_[0]
    assert_allclose(by_name.standard_errors_, GaussianGraph().fit(x, groups=groups).standard_errors_)


def test_an_array_may_hold_its_groups(rng):
    x, groups = tables.subjects(rng, 3)
    model = GaussianGraph().fit(np.c_[groups, x], groups=0)
    assert model.score(np.c_[groups, x]) == pytest.approx(model.score(x))


def test_many_groups_are_merged_and_kept_whole(rng):
    x = rng.normal(size=(500, 3))
    copies = GaussianGraph().fit(np.repeat(x, 4, axis=0), groups=np.repeat(np.arange(500), 4))
    assert_allclose(copies.standard_errors_, GaussianGraph().fit(x).standard_errors_, rtol=0.25)


def test_a_flexible_fit_does_not_learn_its_subjects(rng):
    groups = np.repeat(np.arange(30), 10)
    x = rng.normal(size=(30, 1))[groups] + 0.02 * rng.normal(size=(300, 1))
    naive = KernelExponentialFamily(n_landmarks=60).fit(x, independent=True)
    fresh = rng.normal(size=(2000, 1))
    assert KernelExponentialFamily(n_landmarks=60).fit(x, groups=groups).score(fresh) > 0 > naive.score(fresh)


def test_too_few_units_give_no_pvalue(rng):
    x, groups = tables.subjects(rng, 3, 4)
    walk = np.c_[rng.normal(size=(300, 2)), rng.normal(size=300).cumsum() + np.arange(300)]
    with pytest.warns(DiscrepantWarning, match=r"in '2', about.*difference"):
        series = GaussianGraph().fit(walk, ordered=True)
    for penalty in ("cv", "ebic"):
        with pytest.raises(InputError, match=r"groups or blocks.*in '2', about"):
            GaussianGraph(penalty).fit(walk, ordered=True)
    for model in (GaussianGraph().fit(x, groups=groups), series):
        assert [edge.pvalue for edge in model.edges_] == [None] * 3 and "8 independent" in model.notes_[-1]
    with pytest.raises(InputError, match="5 of any groups"):
        GaussianGraph("cv").fit(x, groups=groups)


def test_a_column_that_varies_in_one_group_gives_no_pvalue(rng):
    x, groups = tables.subjects(rng, 3, 10)
    x[groups > 0, 2] = 0
    assert "only one group" in GaussianGraph().fit(x, groups=groups).notes_[-1]


@pytest.fixture
def confounded(rng):
    site, age = rng.choice(list("uvw"), 300), rng.normal(50, 10, 300)
    x = rng.normal(size=(300, 2)) + (2.0 * (site == "v") + age / 10)[:, None]
    return pd.DataFrame({"a": x[:, 0], "site": site, "b": x[:, 1], "age": age})


def test_covariates_are_regressed_out_and_remembered(confounded, tmp_path):
    model = GaussianGraph().fit(
        confounded.assign(months=12 * confounded.age), given=["site", "age", "months"]
    )
    left = residuals(
        confounded[["a", "b"]].to_numpy(), pd.get_dummies(confounded[["site", "age"]], dtype=float)
    )
    assert_allclose(model.precision_, np.linalg.inv(np.cov(left.T, bias=True)))
    assert_allclose(model.location_, confounded[["a", "b"]].mean())

    GaussianGraph().fit(confounded, given="site,age").save(tmp_path / "model")
    loaded = dt.load(tmp_path / "model")
    assert_allclose(loaded.grad_log_density(confounded.iloc[:9, ::-1]), -left[:9] @ model.precision_)
    assert density_of(loaded).was_fitted_to(density_of(loaded).read(confounded).whole())
    with pytest.raises(InputError, match="'site' has the category 'x'"):
        loaded.log_q(confounded.assign(site="x"))
    with pytest.raises(InputError, match="lacks 'age'"):
        loaded.score(confounded.drop(columns="age"))
    assert PairwiseMRF().fit(confounded, given=["site", "age"]).edges_[0].pvalue > 0.05


@pytest.mark.parametrize("transform", [None, "rank"])
def test_a_curved_effect_that_two_columns_share_is_no_edge(rng, transform, tmp_path):
    pvalues = []
    for _ in range(60):
        z = rng.lognormal(size=(1000, 1)) if transform else rng.normal(size=(1000, 1))
        x = np.c_[(z if transform else np.cos(2 * z)) + rng.normal(size=(1000, 2)), z]
        model = GaussianGraph(transform=transform).fit(x, given=[2])
        pvalues.append(model.edges_[0].pvalue)
    assert_uniform(pvalues, at_most=True)
    model.save(tmp_path / "model")
    assert "spline in '2'" in model.notes_[0] and dt.load(tmp_path / "model").score(x) == model.score(x)


def test_the_groups_as_a_covariate_give_the_edges_within_them(rng):
    x, groups = tables.subjects(rng, 2)
    frame = pd.DataFrame(x, columns=list("ab")).assign(who=groups)
    model = GaussianGraph().fit(frame, groups="who", given="who")
    centred = (frame - frame.groupby("who").transform("mean"))[["a", "b"]]
    assert_allclose(model.precision_, np.linalg.inv(centred.cov(ddof=0)))
    assert model.edges_[0].standard_error == pytest.approx(len(x) ** -0.5, rel=0.4)
    assert_allclose(model.grad_log_density(frame[50:90]), -centred[50:90] @ model.precision_, atol=1e-9)


def test_covariates_cost_their_degrees_of_freedom(rng):
    fits = (GaussianGraph().fit(rng.normal(size=(60, 37)), given=range(2, 37)) for _ in range(150))
    assert_uniform([model.edges_[0].pvalue for model in fits], at_most=True)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (NonNegativeGraph(), {"given": "age"}, "cannot adjust"),
        (GaussianGraph(), {"given": "agee"}, "Did you mean 'age'"),
        (GaussianGraph(), {"given": "a,b,age,site,twice"}, "none is left|only numbers"),
        (GaussianGraph(), {"given": "age,site"}, "determine column 'twice'"),
        (GaussianGraph(), {"groups": [1, 2]}, "one label for each row"),
        (GaussianGraph(), {"given": np.linspace(0, 1, 300)}, "not their values"),
        (GaussianGraph(), {"ordered": "yes"}, "True or False"),
    ],
)
def test_bad_designs_are_refused(confounded, model, options, message):
    with pytest.raises(InputError, match=message):
        model.fit(confounded.assign(twice=2 * confounded.age), **options)


def test_a_strong_edge_is_found_in_a_small_sample_and_never_beyond_the_exact_test(rng):
    for x in rng.normal(size=(10, 30, 10)):
        x[:, 1] = 0.99 * x[:, 0] + 0.141 * x[:, 1]
        edge = GaussianGraph().fit(x).edges_[0]
        exact = 2 * stats.t.sf(edge.weight * np.sqrt(20 / (1 - edge.weight**2)), 20)
        assert edge.names == ("0", "1") and 45 * exact <= edge.pvalue < 1e-4


def test_stability_tells_firm_edges_from_chance_and_follows_the_groups(rng):
    x, groups = tables.subjects(rng, 4)
    x[:, 1] += 2 * x[:, 0]
    model = GaussianGraph(0.1).fit(x, groups=groups)
    shares = model.stability(x, groups=groups, n_resamples=60, rng=0)
    assert_array_equal(shares, shares.T)
    assert_array_equal(shares, model.stability(x, groups=groups, n_resamples=60, rng=0))
    others = shares[np.triu_indices(4, 1)][1:]
    assert shares[0, 1] == 1 and not shares.diagonal().any() and ((others > 0) & (others < 0.95)).all()
    with pytest.raises(InputError, match="Pass them again"):
        model.stability(x)
    with pytest.raises(InputError, match="Without a penalty"):
        GaussianGraph().fit(x, groups=groups).stability(x, groups=groups)


def test_penguins_given_species_and_sex(data):
    penguins = pd.read_csv(data / "penguins/penguins.csv").drop(columns=["island", "year"])

    def weight(table, **options):
        edges = GaussianGraph(incomplete="drop").fit(table.sample(frac=1, random_state=0), **options).edges_
        return next(e.weight for e in edges if e.names == ("bill_depth_mm", "flipper_length_mm"))

    assert weight(penguins.dropna().select_dtypes("number")) == pytest.approx(-0.44, abs=0.01)
    assert weight(penguins, given=["species", "sex"]) == pytest.approx(0.13, abs=0.01)
