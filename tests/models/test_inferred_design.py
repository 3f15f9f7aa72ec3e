"""With no design named, the rows choose it: in fits, in checks and in comparisons of networks."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from models import tables
from numpy.testing import assert_allclose, assert_array_equal

import discrepant as dt
from discrepant._sources import source as sources
from discrepant.models import GaussianGraph, MixedGraph, PairwiseMRF, _rows

pytestmark = pytest.mark.filterwarnings(
    "error::discrepant.DiscrepantWarning", "ignore:Left out", "ignore:The chain is worth"
)
QUICK = {"n_resamples": 25, "rng": 0}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def visits(rng, count=40, first=0):
    """Shuffled rows of unrelated columns of unit variance, with a key."""
    x, groups = tables.subjects(rng, 3, count)
    frame = pd.DataFrame(x / np.sqrt(1.25), columns=list("abc")).assign(patient=first + groups)
    return frame.iloc[rng.permutation(len(frame))]


def test_unrelated_series_have_no_edges_and_a_real_one_is_kept(rng):
    x = tables.series(rng)
    x[:, 1] += x[:, 0]
    model = GaussianGraph("ebic").fit(x)
    assert [edge.names for edge in model.edges_] == [("0", "1")] and "time series" in model.notes_[0]
    assert len(GaussianGraph("ebic").fit(x, independent=True).edges_) > 1


def test_cycles_that_only_share_their_period_are_no_edge(rng):
    x = np.sin(np.arange(1000)[:, None] / 40 + [0, 0.3]) + rng.normal(size=(1000, 2))
    assert GaussianGraph().fit(x).edges_[0].pvalue > 0.05 and not GaussianGraph("ebic").fit(x).edges_


def test_bartletts_factor_is_the_variance_of_a_correlation_over_circular_shifts(rng):
    x = tables.series(rng, 501, 2) @ [[1, 0.7], [0, 1]]
    shifted = [np.corrcoef(x[:, 0], np.roll(x[:, 1], lag))[0, 1] for lag in range(501)]
    assert _rows.serial_effects(x)[0, 1] == pytest.approx(np.square(shifted).sum(), rel=0.02)


def test_a_plain_key_gives_the_fit_of_named_groups_also_when_saved_or_streamed(rng, tmp_path, monkeypatch):
    frame = visits(rng)
    named = GaussianGraph(0.05).fit(frame, groups="patient")
    GaussianGraph(0.05).fit(frame).save(tmp_path / "model")
    model = dt.load(tmp_path / "model")
    assert model.edges_ == named.edges_ and "'patient' were taken as one subject" in str(model.summary())
    assert_array_equal(*(fit.stability(frame, n_resamples=10, rng=0) for fit in (model, named)))
    assert model.path(frame, [0.1]).shape == (1, 3, 3)
    assert dt.check(model, frame[list("abc")], **QUICK).same_rows

    frame.to_parquet(tmp_path / "rows.parquet")
    np.save(tmp_path / "series.npy", x := tables.series(rng))
    monkeypatch.setattr(sources, "STREAM_ABOVE", 0)
    for path, expected in (("rows.parquet", frame), ("series.npy", x)):
        errors = (GaussianGraph().fit(rows).standard_errors_ for rows in (tmp_path / path, expected))
        assert_allclose(*errors)
    monkeypatch.setattr(_rows, "_HELD_VALUES", x.size // 3)
    part, whole = GaussianGraph().fit(tmp_path / "series.npy"), GaussianGraph().fit(x)
    assert_allclose(part.precision_, whole.precision_)
    assert 1 < np.mean(part.standard_errors_ / whole.standard_errors_) < 3**0.5


def test_sorted_rows_stay_independent(rng):
    frame = pd.DataFrame(rng.normal(size=(600, 3)).cumsum(axis=1), columns=list("abc"))
    frame["site"] = rng.choice(list("uvwxyz"), 600)
    frame["b"] += frame["site"].map(dict(zip("uvwxyz", (0, 3, 1, 4, 0, 2), strict=True)))
    for column in ("a", "site"):
        rows = frame.sort_values(column)
        for model, given in ((GaussianGraph(), ()), (GaussianGraph(), "c"), (MixedGraph(), ())):
            assert (
                model.fit(rows, given=given).edges_ == model.fit(rows, given=given, independent=True).edges_
            )
        assert dt.check(GaussianGraph().fit(rows), rows, n_resamples=25).pvalue_if_independent is None


def test_dependence_in_a_column_that_is_left_out_does_not_count(rng):
    site = np.arange(600) // 200
    frame = pd.DataFrame(rng.normal(size=(600, 2)) + 2 * site[:, None], columns=list("ab"))
    frame = frame.assign(
        site=np.array(list("uvw"))[site], shift=np.array(list("xy"))[np.arange(600) // 25 % 2]
    )
    assert GaussianGraph().fit(frame).edges_ == GaussianGraph().fit(frame, independent=True).edges_


def test_a_trend_that_a_covariate_explains_is_no_series(rng):
    x = np.c_[rng.normal(size=(500, 2)), np.zeros(500)] + tables.series(rng, 500, 1)
    assert GaussianGraph().fit(x, given=[2]).notes_ == ("Adjusted for '2'.",)


def test_copies_of_rows_count_once_unless_chance_explains_them(rng):
    x = rng.normal(size=(200, 4))
    copies = GaussianGraph().fit(rng.permutation(np.tile(x, (3, 1))))
    assert_allclose(copies.standard_errors_, GaussianGraph().fit(x).standard_errors_, rtol=0.1)
    assert not GaussianGraph().fit((8 * rng.normal(size=(2000, 2))).round()).notes_


def test_a_chosen_design_never_causes_a_refusal(rng):
    warnings.filterwarnings("ignore", ".*too few to judge")
    walk = rng.normal(size=(300, 3)).cumsum(axis=0)
    for rows in (walk, visits(rng, 6)):
        for penalty in ("cv", "ebic"):
            model = GaussianGraph(penalty).fit(rows)
        assert dt.check(model, rows, **QUICK).pvalue_if_independent
    assert dt.compare_networks(walk, walk[::-1], **QUICK).unit == "block"
    walk[60:, 2] = 0  # Without the first fifth of the series, this column cannot be fitted.
    with pytest.warns(dt.DiscrepantWarning, match="had to be taken as independent"):
        PairwiseMRF("cv").fit(walk)


TESTS = {
    "ksd_test": lambda x, y, **options: dt.ksd_test(x, np.negative, **options),
    "check": lambda x, y, **options: dt.check(GaussianGraph().fit(y), x, **options),
    "compare_networks": dt.compare_networks,
}


@pytest.mark.parametrize("name", TESTS)
def test_tests_follow_the_rows_and_give_the_pvalue_for_independent_ones(rng, name):
    x, y = (0.6 * tables.series(rng, 600, 3) for _ in range(2))
    chosen, plain = TESTS[name](x, y, **QUICK), TESTS[name](x, y, independent=True, **QUICK)
    assert (chosen.pvalue_if_independent, plain.pvalue_if_independent) == (plain.pvalue, None)
    results = [TESTS[name](visits(rng), visits(rng, first=40), **QUICK) for _ in range(5)]
    assert sum(r.reject for r in results) <= 1 < 3 < sum(r.pvalue_if_independent <= 0.05 for r in results)


@pytest.mark.parametrize("name", ["ksd_test", "check"])
def test_one_run_of_broken_rows_is_a_misfit_and_no_series(rng, name):
    x, y = rng.normal(size=(2, 1000, 3))
    x[-80:, 1] += 3
    result = TESTS[name](x, y, **QUICK)
    assert result.reject and result.pvalue_if_independent is None


def test_the_commands_choose_too(rng, cli, tmp_path):
    path, model = tmp_path / "rows.csv", tmp_path / "model"
    visits(rng).to_csv(path, index=False)
    assert "patient" in json.loads(cli("fit", path, "--independent", "--json").stdout)["columns"]
    assert "40 groups" in " ".join(cli("fit", path, "-o", model).stdout.split())
    words = "check", model, path, "--json", "--resamples", 25
    assert json.loads(cli(*words).stdout)["n"] == 40 < json.loads(cli(*words, "--independent").stdout)["n"]
