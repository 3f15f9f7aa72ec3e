import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import lfilter
from tolerances import assert_uniform

import discrepant as dt
from discrepant import models
from discrepant.models._base import density_of
from discrepant.models._differences.influence import linearise
from discrepant.models._differences.sizes import _noisy_length

NAMES = list("abcd")


def chain(noise, link=0.5):
    """Each column leans on the one before. `link` joins the first two."""
    x = noise.copy()
    for j, slope in enumerate([link, 0.5, 0.5], start=1):
        x[:, j] += slope * x[:, j - 1]
    return x


def table(seed, n=300, link=0.5):
    return pd.DataFrame(chain(np.random.default_rng(seed).normal(size=(n, 4)), link), columns=NAMES)


def mixed(seed, n=400, slope=1.0):
    rng = np.random.default_rng(seed)
    level, flag = rng.integers(3, size=n), rng.random(n) < 0.4
    x = rng.normal(size=n) + slope * (level == 2)
    return pd.DataFrame(
        {"x": x, "y": rng.normal(size=n) + flag, "flag": flag, "level": np.array(NAMES)[level]}
    )


def differing(result):
    return {edge.names for edge in result.edges if edge.reject}


def independent_rows(rng):
    return chain(rng.normal(size=(40, 4))), 3 * chain(rng.normal(size=(120, 4))) + 7, {}


def subjects(rng):
    groups = [np.repeat(np.arange(40) + 40 * side, rng.integers(3, 20, 40)) for side in (0, 1)]
    x, y = (chain(rng.normal(size=(80, 4))[own] + 0.5 * rng.normal(size=(len(own), 4))) for own in groups)
    return x, y, {"groups": groups}


def series(rng):
    x, y = (chain(lfilter([1], [1, -0.7], rng.normal(size=(700, 4)), axis=0)) for _ in range(2))
    return x, y, {"ordered": True}


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
@pytest.mark.parametrize("draw", [independent_rows, subjects, series])
def test_equal_networks_keep_the_level(draw):
    rng, pvalues = np.random.default_rng(0), []
    for seed in range(70):
        x, y, options = draw(rng)
        pvalues.append(dt.compare_networks(x, y, n_resamples=19, alpha=0.2, rng=seed, **options).pvalue)
    assert_uniform(pvalues, at_most=True)


@pytest.mark.parametrize(
    ("model", "x"), [(models.GaussianGraph(), table(1, 2000)), (models.MixedGraph(), mixed(1, 2000))]
)
def test_a_rows_influence_is_what_another_copy_of_it_does(model, x):
    density = density_of(model.fit(x))
    rows = density.rows(x)
    z = density.standardise(rows)
    before = linearise(density, z, np.array([0, 1, len(z)]))
    after = linearise(density.refit(np.vstack([rows, rows[:1]])), z, np.array([0, len(z)]))
    change = (after.coefficients - before.coefficients) * len(z)
    np.testing.assert_allclose(before.influence[0], change, atol=0.02 * np.abs(change).max())


def test_weights_are_each_samples_partial_correlations_whatever_the_units():
    x, y = table(2), table(3, link=-0.5)
    result = dt.compare_networks(x, y, rng=0)
    assert result.edges[0].names == ("a", "b") and result.edges[0].reject
    for sample, weight in ((x, result.edges[0].x), (y, result.edges[0].y)):
        precision = np.linalg.inv(sample.cov())
        assert weight == pytest.approx(-precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1]))
    moved = (y * [1e-6, 1, 5, 1e6] + 100).rename(columns=str.upper)[list("DCBA")]
    assert dt.compare_networks(x, moved, rng=0).statistic == pytest.approx(result.statistic, rel=1e-4)


def test_a_huge_difference_does_not_spill_into_other_edges():
    precision = np.eye(4) - 0.3 * (np.eye(4, k=1) + np.eye(4, k=-1))
    other = precision.copy()
    other[0, 1] = other[1, 0] = 0.85
    rng = np.random.default_rng(4)
    x, y = (rng.multivariate_normal(np.zeros(4), np.linalg.inv(p), 20_000) for p in (precision, other))
    assert differing(dt.compare_networks(x, y, alpha=0.01, rng=0)) == {("0", "1")}


def test_ranks_blanks_and_covariates():
    x, y = table(5, 500), table(6, 500, link=0)
    ranks = models.GaussianGraph("ebic", transform="rank")
    result = dt.compare_networks(x, np.exp(y), model=ranks, rng=0)
    assert result.statistic == dt.compare_networks(x, y, model=ranks, rng=0).statistic
    assert "penalty was not used" in result.notes[-1]
    holed = y.mask(np.random.default_rng(7).random(y.shape) < 0.2)
    for incomplete, n_y in (("model", holed.notna().any(axis=1).sum()), ("drop", len(holed.dropna()))):
        result = dt.compare_networks(x, holed, model=models.GaussianGraph(incomplete=incomplete), rng=0)
        assert (differing(result), result.n_y) == ({("a", "b")}, n_y)
    age = np.random.default_rng(8).normal(size=500)
    confounded = table(9, 500).assign(age=age, a=lambda f: f["a"] + 2 * age, d=lambda f: f["d"] + 2 * age)
    assert dt.compare_networks(x.assign(age=age), confounded, ignore=["age"], rng=0).reject
    assert dt.compare_networks(x.assign(age=age), confounded, given="age", rng=0).pvalue > 0.02


def test_pairs_find_what_independent_samples_cannot():
    x, y = table(10, 150), table(10, 150, link=0.35)
    assert dt.compare_networks(x, y, paired=True, rng=0).reject
    assert not dt.compare_networks(x, y, rng=0).reject


def test_mixed_columns():
    x, y = mixed(11), mixed(12, slope=0)
    assert differing(dt.compare_networks(x, y, model=models.MixedGraph(), rng=0)) == {("x", "level")}
    adjusted = dt.compare_networks(x, y, model=models.MixedGraph(), given="level", rng=0)
    assert (adjusted.columns, adjusted.reject) == (("x", "y", "flag"), False)
    with pytest.raises(dt.InputError, match="'level' has a category in one sample only"):
        dt.compare_networks(x, y[y["level"] != "a"], model=models.MixedGraph())


def test_a_series_is_compared_in_blocks_unless_it_is_called_independent():
    x, y, _ = series(np.random.default_rng(13))
    chosen, plain = (dt.compare_networks(x, y, independent=flag, rng=0) for flag in (False, True))
    assert (chosen.unit, chosen.pvalue_if_independent) == ("block", plain.pvalue)
    assert plain.unit != "block" and plain.pvalue_if_independent is None


X = table(14, 60)


@pytest.mark.parametrize(
    ("y", "options", "words"),
    [
        (X, {"model": models.TorusGraph()}, "GaussianGraph"),
        (X[:6], {}, "at least 9"),
        (X.assign(c=1.0), {}, "y has no network.*'c' is constant"),
        (X.assign(c=X["a"] + X["b"]), {}, "function of other columns"),
        (X.mask(X > 2), {}, 'incomplete="drop"'),
        (X[["a"]], {}, "at least 2 columns"),
        (X, {"groups": [np.arange(60) // 3] * 2}, "paired=True"),
        (X[:50], {"paired": True}, "matched by position"),
    ],
)
def test_bad_input_is_named(y, options, words):
    with pytest.raises(dt.InputError, match=words):
        dt.compare_networks(X, y, **options)


def test_the_command(cli, tmp_path):
    x, y = (part.rename(columns={"a": "<b>a"}) for part in (table(15), table(16, link=-0.3)))
    for name, part in {"x": x, "y": y, "both": pd.concat([x.assign(arm="x"), y.assign(arm="y")])}.items():
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    found = json.loads(
        cli("compare-networks", tmp_path / "x.csv", tmp_path / "y.csv", "--json", "--seed", 1).stdout
    )
    assert found == dt.compare_networks(tmp_path / "x.csv", tmp_path / "y.csv", rng=1).to_dict()
    page = tmp_path / "page.html"
    run = cli(
        "compare-networks", tmp_path / "both.csv", "--by", "arm", "--report", page, "--fail-if-different"
    )
    assert run.exit_code == 3 and "<b>a & b" in run.stdout
    assert "&lt;b&gt;a" in page.read_text() and "<b>a" not in page.read_text()
    assert cli("compare-networks", tmp_path / "both.csv", "--by", "arm", "--family", "torus").exit_code == 2


def test_rows_with_blanks_are_counted_within_the_named_part(cli, tmp_path):
    both = table(0).assign(arm=["old", "new"] * 150)
    both.loc[[0, 1], "a"] = None
    both.to_csv(tmp_path / "both.csv", index=False)
    run = cli("compare-networks", tmp_path / "both.csv", "--by", "arm")
    assert "keeps 149 of the 150 rows" in run.stderr and "of those with arm = " in run.stderr


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
def test_six_edges_differ_between_two_of_sachss_conditions(data):
    files = "1. cd3cd28.xls", "8. pma.xls"
    x, y = (pl.read_excel(data / "sachs" / name).select(pl.all().log()) for name in files)
    found = {
        e.names: (round(e.x, 2), round(e.y, 2)) for e in dt.compare_networks(x, y, rng=0).edges if e.reject
    }
    assert len(found) == 6
    assert found["PKC", "pjnk"] == (-0.20, 0.30)
    assert found["plcg", "PIP2"] == (0.00, 0.41)
    assert found["pakts473", "PKA"] == (0.22, 0.50)


def test_an_interval_is_that_of_two_partial_correlations():
    result = dt.compare_networks(table(17, 2000), table(18, 6000, link=-0.5), n_resamples=19, rng=0)
    for edge in result.edges:
        error = np.sqrt((1 - edge.x**2) ** 2 / 2000 + (1 - edge.y**2) ** 2 / 6000)
        assert (edge.low + edge.high) / 2 == pytest.approx(edge.y - edge.x)
        assert edge.high - edge.low == pytest.approx(2 * 1.96 * error, rel=0.15)
    assert result.strength.x == pytest.approx(sum(abs(edge.x) for edge in result.edges))
    assert result.reject and not result.strength.reject


@pytest.mark.parametrize("design", ["groups", "paired"])
def test_intervals_follow_the_design(design):
    def width(x, y, **options):
        edges = dt.compare_networks(x, y, n_resamples=19, rng=0, **options).edges
        return np.mean([edge.high - edge.low for edge in edges])

    x, y, copies = table(19, 100).to_numpy(), table(20, 100).to_numpy(), np.arange(900) // 9
    if design == "paired":
        assert width(x, x + y / 10, paired=True) < width(x, x + y / 10) / 4
    else:
        assert width(x[copies], y[copies], groups=[copies, copies + 100]) == pytest.approx(
            width(x, y), rel=0.1
        )


def test_noise_is_not_strength():
    rng = np.random.default_rng(21)
    results = [
        dt.compare_networks(rng.normal(size=(60, 12)), rng.normal(size=(900, 12)), n_resamples=19, rng=0)
        for _ in range(15)
    ]
    assert all(result.strength.x > 2 * result.strength.y for result in results)
    assert_uniform([result.strength.pvalue for result in results], at_most=True)


@pytest.mark.parametrize(
    ("model", "x", "y"),
    [
        (models.GaussianGraph(), table(22, link=1.5), table(23, 900, link=0)),
        (models.MixedGraph(), mixed(22, slope=2), mixed(23, 900, slope=0)),
    ],
)
def test_a_stronger_network_is_found(model, x, y):
    result = dt.compare_networks(x, y, model=model, n_resamples=19, rng=0)
    assert result.strength.reject and result.edges[0].high < 0
    assert result.strength.difference == pytest.approx(result.strength.y - result.strength.x, abs=0.2)
    assert "is greater in x" in str(result.report())


@pytest.mark.parametrize("k", [1, 4])
def test_a_noisy_length_is_that_of_simulation(k):
    lengths, noise = np.array([0, 0.5, 3]), np.random.default_rng(24).normal(0, 0.7, (100_000, 1, k))
    vectors = noise + np.outer(lengths, np.eye(k)[0])
    norms = np.linalg.norm(vectors, axis=2)
    expected = norms.mean(axis=0), (vectors[:, :, 0] / norms).mean(axis=0)
    np.testing.assert_allclose(_noisy_length(lengths, 0.49, k), expected, atol=0.01)
    np.testing.assert_allclose(_noisy_length(lengths, 0.0, k)[0], lengths, atol=1e-6)
