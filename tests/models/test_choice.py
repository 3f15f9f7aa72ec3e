import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import discrepant as dt
from discrepant import models
from discrepant._choice.choose import named
from discrepant._choice.held_out import HeldOut, cell_log_likelihood
from discrepant._choice.ranking import ranked, score_all, simplest
from discrepant._choice.suitable import suitable_models
from discrepant._choice.table import FoldedTable
from discrepant._sources.source import as_frame
from discrepant._table.roles import Roles
from discrepant.models._base import density_of


def folded(x, incomplete="error", **roles):
    return FoldedTable.read(as_frame(x, "x"), Roles.checked(independent=False, **roles), incomplete)


def scores_of(**values):
    return {name: HeldOut(v, 0.0, ("0",), None, i + 1) for i, (name, v) in enumerate(values.items())}


def probabilities(model, counts):
    return np.exp(cell_log_likelihood(density_of(model), counts, np.ones(1), density_of(model).log_z))


def test_the_true_family_is_chosen_fitted_and_checked():
    x = np.random.default_rng(0).normal(size=(300, 2))
    candidates = [models.NonNegativeGraph(), models.PairwiseMRF(), models.GaussianGraph()]
    candidates += [models.GaussianGraph(transform="rank")]
    choice = dt.choose_model(x, candidates=candidates, rng=0)
    assert choice.chosen == "GaussianGraph" and choice.best.n_rows_ == 300 and not choice.check.reject
    assert not any(model.__sklearn_is_fitted__() for model in candidates)
    gaussian = next(each for each in choice.candidates if each.name == choice.chosen)
    assert gaussian.log_likelihood == pytest.approx(stats.norm.logpdf(x).sum(axis=1).mean(), abs=0.03)
    negative, ranks = choice.refused
    assert "Negative values" in negative.reason and "no likelihood" in ranks.reason


def test_a_density_becomes_the_probability_of_rounding():
    x = np.random.default_rng(0).poisson(2, (500, 1)).astype(float)
    gaussian, counts = models.GaussianGraph().fit(x), np.arange(7.0)[:, None]
    truth = np.diff(stats.norm(x.mean(), x.std()).cdf(np.arange(-0.5, 7)))
    assert probabilities(gaussian, counts) == pytest.approx(truth, 0.03)
    # Half of the cell at zero lies outside this support.
    positive, counts = models.NonNegativeGraph().fit(x + 0.01), np.arange(30.0)[:, None]
    assert probabilities(positive, counts).sum() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("unit", [1.0, 0.001, 1000.0])
def test_two_values_are_best_fitted_as_categories_in_any_units(unit):
    rng = np.random.default_rng(0)
    table = folded(np.c_[unit * (rng.random(300) < 0.05), rng.normal(size=300)])
    scores, _ = score_all(named([models.GaussianGraph(), models.MixedGraph()], "error"), table)
    first, second = ranked(scores, None)
    assert first.name == "MixedGraph" and first.log_likelihood - second.log_likelihood < 0.3


def test_ratings_are_ranked_alike_in_any_units():
    x = np.random.default_rng(0).binomial(4, 0.5, (300, 2))
    candidates = named([models.GaussianGraph(), models.MixedGraph(categories=["0", "1"])], "error")
    plain, percent = (score_all(candidates, folded(unit * x))[0] for unit in (1, 25))
    for name in candidates:
        assert percent[name].values + 2 * np.log(25) == pytest.approx(plain[name].values)


def test_counts_in_tens_get_the_probability_of_their_whole_cell():
    counts = models.CountGraph().fit(10 * np.random.default_rng(0).poisson(1, (300, 1)))
    each = np.exp(counts.log_likelihood(np.arange(36.0)[:, None]))
    halves = np.convolve(each, np.r_[0.5, np.ones(9), 0.5])[5::10][:4]
    cells = cell_log_likelihood(
        density_of(counts), 10 * np.arange(4.0)[:, None], np.array([10.0]), density_of(counts).log_z
    )
    assert 10 * np.exp(cells) == pytest.approx(halves, 0.05)


@pytest.mark.parametrize(
    ("weights", "message"),
    [([0, 0], "^Column '2' is constant"), ([3, 0], "^'0', '2' determine"), ([1, 1], "^'0', '1', '2' det")],
)
def test_rows_without_a_density_have_no_best_family(weights, message):
    x = np.random.default_rng(0).normal(size=(60, 2))
    with pytest.raises(dt.InputError, match=message):
        dt.choose_model(np.c_[x, x @ weights])


def test_the_remedy_for_blanks_names_no_family():
    x = np.random.default_rng(0).normal(size=(60, 2))
    x[0, 0] = np.nan
    with pytest.raises(dt.InputError, match=r"\(--incomplete model\) keeps 60"):
        dt.choose_model(x)


def test_round_off_is_no_step():
    x = np.random.default_rng(0).normal(size=(100, 2))
    x[:, 0] = x[:, 0].round(1)
    x[:2, 0] = 0.3, 0.1 + 0.2
    assert folded(x).steps == pytest.approx([0.1, 0])


def test_counts_are_ranked_by_probabilities():
    table = folded(np.random.default_rng(0).negative_binomial(1, 0.5, (300, 2)))
    candidates = named(suitable_models(table, 0.0)[:2], "error")
    counts, gaussian = ranked(score_all(candidates, table)[0], None)
    truth = stats.nbinom.logpmf(table.values, 1, 0.5).sum(axis=1).mean()
    assert counts.name == "CountGraph" and counts.log_likelihood == pytest.approx(truth, abs=0.06)
    assert not gaussian.tied


def test_other_columns_surfaces_and_turns_are_not_ranked():
    rng = np.random.default_rng(0)

    def reasons(x, *candidates):
        return score_all(named(candidates, "error"), folded(x))[1]

    x = pd.DataFrame({"kind": rng.choice(["a", "b"], 90), "size": rng.normal(size=90)})
    x.loc[0, "kind"] = "once"
    assert list(reasons(x, models.GaussianGraph(), models.MixedGraph())) == ["GaussianGraph"]
    amounts = rng.gamma(5, size=(90, 2))
    assert "simplex" in reasons(amounts, models.SimplexGraph(), models.GaussianGraph())["SimplexGraph"]
    assert "one turn" in reasons(rng.uniform(-6, 6, (90, 1)), models.TorusGraph())["TorusGraph"]


def test_the_candidates_suit_the_columns():
    rng = np.random.default_rng(0)

    def families(x):
        return set(named(suitable_models(folded(x), 0.0), "error"))

    real = {"GaussianGraph", "PairwiseMRF", "KernelExponentialFamily"}
    assert families(rng.normal(size=(100, 2)) * 5) == real
    assert families(rng.uniform(-180, 180, (100, 2))) == real | {"TorusGraph(units=degrees)"}
    assert families(rng.dirichlet([2, 3, 4], 100)) == {"SimplexGraph", "GaussianGraph(transform=log-ratio)"}
    assert families({"kind": rng.choice(["a", "b", "c"], 100), "x": rng.normal(size=100)}) == {"MixedGraph"}
    ratings = families(rng.integers(1, 7, (100, 2)))
    assert "MixedGraph(categories=0, 1)" in ratings and not any("Torus" in name for name in ratings)


@pytest.mark.parametrize("roles", [{}, {"groups": "subject"}])
def test_subjects_are_held_out_whole(roles):
    rng = np.random.default_rng(0)
    subject = rng.permutation(np.repeat(np.arange(40), 8))
    x = pd.DataFrame(rng.normal(size=(40, 2))[subject] + 0.3 * rng.normal(size=(320, 2)), columns=["a", "b"])
    x.loc[:9, "a"] = np.nan
    table = folded(x.assign(subject=[f"S{s}" for s in subject]), "drop", **roles)
    assert (pd.Series(table.folds).groupby(subject[10:]).nunique() == 1).all()
    assert table.fit(models.GaussianGraph(), 0).names == ("a", "b")


@pytest.mark.parametrize("model", [models.GaussianGraph("ebic"), models.MixedGraph()], ids=str)
def test_a_fold_gets_the_density_of_a_whole_fit_without_its_tests(model):
    x = np.random.default_rng(0).normal(size=(300, 3)).cumsum(axis=1)
    table = FoldedTable.read(as_frame(x, "x"), Roles(), "error")
    fold, whole = table.fit(model, 0), density_of(model.fit(x[table.folds != 0]))
    assert fold.pvalues is None and whole.pvalues is not None
    assert fold.log_q(x) == pytest.approx(whole.log_q(x))


def test_equal_candidates_tie_as_often_as_promised_in_few_groups():
    rng, units = np.random.default_rng(0), np.repeat(np.arange(8), 10)
    runs = [ranked(scores_of(a=rng.normal(size=8)[units], b=np.zeros(80)), units) for _ in range(300)]
    assert 0.91 < np.mean([second.tied for _, second in runs]) < 0.99


def test_the_simpler_wins_a_tie_but_never_through_its_own_outliers():
    noise = np.random.default_rng(0).normal(size=1000)
    noise -= noise.mean()
    assert simplest(ranked(scores_of(a=noise - 0.01, b=0 * noise), None), ["a", "b"]).name == "a"
    worse = np.r_[-1e5, noise[1:] - 0.2]
    assert simplest(ranked(scores_of(a=worse, b=0 * noise), None), ["a", "b"]).name == "b"
    doubtful = scores_of(a=0 * noise - 0.05, b=0 * noise)
    assert not ranked(doubtful, None)[1].tied
    assert ranked(doubtful | {"b": doubtful["b"]._replace(error=0.05)}, None)[1].tied


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"candidates": ["gaussian"]}, "list of models"),
        ({"candidates": [models.NonNegativeGraph()]}, "No candidate could be ranked.*Negative"),
        ({"penalty": "often"}, "penalty must be"),
        ({"groups": np.arange(60) % 2}, "at least 3"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(dt.InputError, match=message):
        dt.choose_model(np.random.default_rng(0).normal(size=(60, 2)), **arguments)


def test_the_command_saves_the_best(cli, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "x.csv"
    pd.DataFrame({"<b>": rng.choice(["u", "v"], 80), "size": rng.normal(size=80)}).to_csv(path, index=False)
    files = "-o", tmp_path / "model", "--report", tmp_path / "page.html"
    result = json.loads(cli("fit", path, "--family", "auto", "--json", "--seed", 0, *files).stdout)
    assert result["chosen"] == result["fit"]["family"] == type(dt.load(tmp_path / "model")).__name__
    assert result["check"]["model"] == "MixedGraph" and "<b>" not in (tmp_path / "page.html").read_text()
    assert cli("fit", path, "--family", "auto", "--kind", "sqrt").exit_code == 2
