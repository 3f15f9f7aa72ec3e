"""Comparing beyond a mix of covariates."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from tolerances import assert_uniform

import discrepant as dt
from discrepant._engine.hardware import Hardware
from discrepant._engine.workers import Threads
from discrepant._inference.designs.stratified import stratified
from discrepant._inference.likeness import centred_within
from discrepant._pipeline.given import strata
from discrepant._pipeline.given.covariates import Covariates
from discrepant._pipeline.given.matching import logistic_fit
from discrepant._pipeline.given.regression import _with_partners
from discrepant._pipeline.given.strata import stratify
from discrepant._table.dataset import Dataset
from discrepant._table.roles import Roles

pytestmark = pytest.mark.usefixtures("compiled")

OPTIONS = {"n_resamples": 199, "rng": 0, "n_jobs": 1}
QUICK = {"n_resamples": 39, "n_jobs": 1}


def patients(rng, n, severe, gain=0.0):
    """Severe cases do worse by two standard deviations."""
    grave = rng.random(n) < severe
    return pd.DataFrame({"stage": np.where(grave, "severe", "mild"), "score": rng.normal(gain - 2 * grave)})


def customers(rng, n, older, shift=0.0):
    age = rng.normal(older, size=n)
    return pd.DataFrame({"age": age, "spend": age + 0.3 * age**2 + rng.normal(shift, size=n)})


def test_simpsons_paradox_comes_out_right():
    rng = np.random.default_rng(0)
    x, y = patients(rng, 600, 0.2), patients(rng, 600, 0.8, gain=0.5)
    assert y.score.median() < x.score.median()
    result = dt.compare(x, y, given="stage", **OPTIONS)
    (score,) = result.columns
    before, after = map(float, score.summary.removeprefix("median ").split(" -> "))
    assert (score.name, score.reject, result.exact, after > before) == ("score", True, True, True)
    assert result.adjustment.explained > 1
    assert (result.adjustment.reversed, result.breaks) == (("score",), ())
    assert "the mix reverses it" in str(result)
    assert 0.5 < result.effect.auc < 0.7  # The best possible is 0.64.


def test_a_difference_that_the_mix_explains_goes_away():
    rng = np.random.default_rng(0)
    x, y = customers(rng, 1200, 0), customers(rng, 800, 0.8)
    assert dt.compare(x, y, ignore="age", method="linear", **OPTIONS).effect.low > 0.6
    result = dt.compare(x, y, given=["AGE"], alpha=0.01, **OPTIONS)
    assert (result.reject, result.exact, result.segments, result.adjustment.given) == (
        False,
        False,
        (),
        ("age",),
    )
    assert result.adjustment.explained == pytest.approx(1, abs=0.2)
    assert result.effect.low < 0.5
    assert result.columns[0].distance < 0.08


def test_a_column_that_a_given_category_fixes_takes_no_difference_from_a_given_number():
    rng = np.random.default_rng(0)
    zone = rng.integers(300, size=3000)
    rides = pd.DataFrame({"zone": [f"zone {z:x}z" for z in zone], "outer": zone % 2 == 1})
    rides["distance"] = rng.normal(2 * rides.outer)
    rides["fare"] = rng.normal(rides.distance + 3 * rides.outer)
    longer = rng.logistic(size=len(rides)) < rides.distance - 1
    result = dt.compare(rides[~longer], rides[longer], given=["zone", "distance"], alpha=0.01, **OPTIONS)
    assert not result.reject
    assert {column.name: column.pvalue for column in result.columns}["outer"] > 0.5


def test_a_number_is_matched_within_rare_categories_too():
    rng = np.random.default_rng(0)
    zone, distance = rng.integers(300, size=3000), rng.normal(size=3000)
    codes = stratify(np.c_[zone, distance], np.array([True, False])).codes
    assert centred_within(distance[:, None], codes).var() < 0.15  # Whole zones would leave 0.9.
    assert np.bincount(codes).mean() > 2  # A lone row carries no evidence.


def test_the_regression_takes_rows_that_share_their_cells():
    cell = np.random.default_rng(0).integers(10_000, size=4000)
    order = _with_partners(cell)
    assert np.array_equal(np.sort(order), np.arange(len(cell)))
    assert len(np.unique(cell[order[:1000]])) <= 500
    assert np.array_equal(_with_partners(np.zeros(50, int)), np.arange(50))


def test_a_change_with_opposite_signs_in_two_strata_is_found():
    rng = np.random.default_rng(0)
    x, y = patients(rng, 400, 0.5), patients(rng, 400, 0.5)
    y["score"] += np.where(y.stage == "mild", -2, 2)  # The two stages change places.
    result = dt.compare(x, y, given="stage", **OPTIONS)
    assert [pair.names for pair in result.pairs if pair.reject] == [("stage", "score")]
    assert result.segments and all("stage" in segment.summary for segment in result.segments)


def accounts(rng, n, firms):
    """Firms have no age, spend far more, and alone pay by invoice."""
    firm = np.arange(n) < firms
    return pd.DataFrame(
        {
            "kind": np.where(firm, "firm", "person"),
            "age": np.where(firm, np.nan, rng.normal(40, 9, n)),
            "spend": rng.normal(np.where(firm, 5000, 50), 10),
        }
    ).sample(frac=1, random_state=0)


def broken(result):
    return {(found.kind, found.column) for found in result.breaks if found.column != "kind"}


def test_breaks_that_the_mix_accounts_for_become_notes():
    rng = np.random.default_rng(0)
    x, y = accounts(rng, 600, 12), accounts(rng, 600, 250)
    assert broken(dt.compare(x, y, **OPTIONS)) == {("missing", "age"), ("range", "spend")}
    result = dt.compare(x, y, given="kind", **OPTIONS)
    assert (broken(result), result.reject) == (set(), False)
    assert "The mix accounts for this in 'age'" in " ".join(result.notes)
    y.loc[y.index[::3], "age"] = np.nan
    assert broken(dt.compare(x, y, given="kind", **OPTIONS)) == {("missing", "age")}


def test_a_value_that_the_mix_made_common_is_not_stuck_in_a_column_that_changed():
    rng = np.random.default_rng(0)

    def rides(cash, more):
        is_cash = rng.random(600) < cash
        return {"cash": is_cash, "tip": np.where(is_cash, 0, more * rng.gamma(9, size=600))}

    result = dt.compare(rides(0.15, 1), rides(0.7, 1.3), given="cash", **OPTIONS)
    assert (result.columns[0].reject, result.breaks) == (True, ())


def split_by(rng, frame, chance):
    second = rng.random(len(frame)) < chance
    return frame[~second], frame[second]


@pytest.mark.parametrize(
    ("values", "as_date", "others"),
    [(24, False, ["age"]), (300, True, []), (150, False, ["age"])],
)
def test_a_number_that_acts_like_a_category_is_matched_like_one(values, as_date, others):
    """Rush hours and weekends: both the mix and the outcome jump from one value to the next."""
    pvalues = []
    for seed in range(5):  # Chance puts the median of so many at or below 0.05 once in 1,000.
        rng = np.random.default_rng(seed)
        when, busy = rng.integers(values, size=1000), rng.random(values) < 0.3
        frame = customers(rng, 1000, 0)[others].assign(load=rng.normal(2 * busy[when]))
        frame["when"] = np.datetime64("2024-01-01") + when if as_date else when
        x, y = split_by(rng, frame, np.where(busy[when], 0.8, 0.3))
        pvalues.append(dt.compare(x, y, given=["when", *others], rng=seed, **QUICK).pvalue)
    assert np.median(pvalues) > 0.05


def nights(rng, hour, when):
    """The load is higher at night, and most of the nights' rows are in the second sample."""
    night = hour % 24 < 6
    return split_by(rng, pd.DataFrame({"t": when, "load": rng.normal(3 * night)}), 0.3 + 0.6 * night)


def test_a_cycle_too_quick_to_follow_is_refused():
    hour = np.arange(1500)
    with pytest.raises(dt.InputError, match=r"abruptly along 't'.*such as the hour"):
        dt.compare(*nights(np.random.default_rng(0), hour, hour / 24), given="t", rng=0, **QUICK)


@pytest.mark.parametrize("ordered", [False, True])
def test_a_timestamp_is_matched_on_its_hour(ordered):
    rng = np.random.default_rng(0)
    minute = np.sort(rng.choice(60 * 1500, 1000, replace=False))
    x, y = nights(rng, minute // 60, np.datetime64("2024-01-01T00:00") + minute)
    assert dt.compare(x, y, given="t", ordered=ordered, **OPTIONS).pvalue > 0.01
    assert dt.compare(x, y.assign(load=y.load + 1), given="t", ordered=ordered, **OPTIONS).pvalue <= 0.01


def test_rows_that_were_loaded_twice_are_not_taken_for_an_abrupt_covariate():
    rng = np.random.default_rng(0)
    x, y = customers(rng, 300, 0), customers(rng, 150, 0)
    assert dt.compare(x, pd.concat([y, y]), given="age", rng=0, **QUICK).adjustment.given == ("age",)


def trips(rng, n, share_long):
    """Long trips have no tip, and their fares go beyond those of the others."""
    long = rng.random(n) < share_long
    miles = np.where(long, 5 + rng.exponential(4, n), rng.uniform(0, 5, n))
    return {
        "miles": miles,
        "fare": rng.normal(3 * miles),
        "tip": np.where(long, np.nan, rng.gamma(2, size=n)),
    }


@pytest.mark.parametrize(
    "design", [{}, {"groups": np.arange(900) // 5}, {"ordered": True}], ids=["rows", "groups", "ordered"]
)
def test_a_step_that_the_mix_shares_is_neither_a_difference_nor_a_break(design):
    pvalues = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        result = dt.compare(
            trips(rng, 300, 0.05), trips(rng, 600, 0.5), given="miles", rng=seed, **design, **QUICK
        )
        assert [found for found in result.breaks if found.column != "miles"] == []
        pvalues.append(result.pvalue)
    assert max(pvalues) > 0.2  # Chance keeps all four below that once in 600.


def test_blocks_are_as_long_as_the_dependence_that_the_covariate_leaves():
    rng, warmth = np.random.default_rng(0), np.sin(np.arange(400) / 60)
    x, y = ({"warmth": warmth + more, "sales": rng.normal(4 * (warmth + more))} for more in (0, 0.3))
    result = dt.compare(x, y | {"sales": y["sales"] + 1}, given="warmth", ordered=True, **OPTIONS)
    assert result.unit_size < 15 and result.pvalue <= 0.01


def test_strata_of_many_numbers_balance_every_one():
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(2000, 7)), rng.normal(0.7, size=(2000, 7))
    roles = Roles(given=tuple("abcdef"))
    dataset = Dataset.open([dict(zip("abcdefg", s.T, strict=True)) for s in samples], roles, Threads(1), rng)
    covariates = Covariates(dataset, Hardware(Threads(1), Threads(1)), rng)
    second = centred_within(1.0 * covariates.sample[:, None], covariates.strata.codes)[:, 0]
    # The gap between the samples within strata, of 0.7 at first, has a standard error of 0.04.
    assert np.abs(second @ covariates.values / (second @ second)).max() < 0.14


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
def test_a_covariate_that_the_samples_round_differently_is_still_compared():
    rng = np.random.default_rng(0)
    x, y = customers(rng, 900, 0), customers(rng, 300, 0)
    x["age"], y["age"] = np.round(x.age * 50) * 2, np.round(y.age * 50) * 2 + 1
    assert dt.compare(x, y, given="age", rng=0, **QUICK).adjustment.unmatched_y < 150


def test_breaks_among_rows_without_a_counterpart_stand():
    rng = np.random.default_rng(0)
    result = dt.compare(accounts(rng, 600, 0), accounts(rng, 600, 250), given="kind", **OPTIONS)
    assert (broken(result), result.pvalue) == ({("missing", "age"), ("range", "spend")}, 1 / 200)


def test_rows_that_are_always_blank_do_not_hide_new_blanks_among_the_others():
    rng = np.random.default_rng(0)
    x, y = accounts(rng, 900, 90), accounts(rng, 900, 540)
    y.loc[y.index[::5], "age"] = np.nan
    result = dt.compare(x, y, given="kind", **OPTIONS)
    assert (broken(result), result.pvalue) == ({("missing", "age")}, 1 / 200)


def test_blanks_of_whole_subjects_count_by_the_subject_among_like_rows():
    def visits(n_old, n_blank):
        subject = np.arange(1000) // 10
        return {"old": subject < n_old, "income": np.where(subject < n_blank, np.nan, np.arange(1000) % 7)}

    # Among the old, 5 of 10 subjects against 63 of 90 is chance. As many single rows would not be.
    result = dt.compare(visits(10, 5), visits(90, 63), given="old", groups=np.arange(2000) // 10, **OPTIONS)
    assert not result.breaks and "The mix accounts for this in 'income'" in " ".join(result.notes)


def test_two_dates_that_come_apart_are_a_break_here_and_in_a_monitor():
    rng = np.random.default_rng(0)

    def rides(late):
        start = np.datetime64("2024-01-01T00:00") + rng.integers(50_000, size=300)
        end = start + rng.integers(5, 30, size=300) + late
        return patients(rng, 300, 0.5).assign(start=start, end=end)

    x, y = rides(0), rides(600)
    result, step = dt.compare(x, y, given="stage", **OPTIONS), dt.Monitor(x, rng=0).update(y)
    for breaks in (result.breaks, step.breaks):
        assert {found.column for found in breaks} == {"minutes from start to end"}


def test_rows_without_a_counterpart_are_counted_and_change_nothing():
    rng = np.random.default_rng(0)
    x, y = patients(rng, 200, 0.5), patients(rng, 200, 0.5)
    y.loc[::5, "stage"], y.loc[::5, "score"] = "terminal", rng.normal(-2.5, 0.5, 40)
    result = dt.compare(x, y, given="stage", alpha=0.01, **OPTIONS)
    assert (result.adjustment.unmatched_x, result.adjustment.unmatched_y, result.reject) == (0, 40, False)
    assert "40 of 400 rows have no counterpart" in " ".join(result.notes)


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
@pytest.mark.parametrize("kind", ["category", "number", "groups"])
def test_level(kind):
    pvalues = []
    for seed in range(30):
        rng, options = np.random.default_rng(seed), {}
        if kind == "number":
            x, y = customers(rng, 90, 0), customers(rng, 60, 0.7)
        else:
            x, y = patients(rng, 50, 0.3), patients(rng, 30, 0.7)
        if kind == "groups":
            x, y = x.loc[x.index.repeat(3)], y.loc[y.index.repeat(3)]
            x, y = x.assign(score=rng.normal(x.score, 0.2)), y.assign(score=rng.normal(y.score, 0.2))
            options = {"groups": np.arange(240) // 3}
        pvalues.append(dt.compare(x, y, given=x.columns[0], rng=seed, **options, **QUICK).pvalue)
    assert_uniform(pvalues, at_most=kind == "number")


@pytest.mark.parametrize(
    ("n", "n_strata", "n_samples"), [(300, 7, 2), (9000, 3, 2), (9000, 700, 2), (9000, 40, 6)]
)
def test_units_move_only_between_equal_mixes_of_strata(n, n_strata, n_samples):
    rng = np.random.default_rng(0)
    sample = np.sort(rng.integers(n_samples, size=n))
    stratum = (rng.integers(n_strata, size=n) * (1 + sample * rng.random(n))).astype(int) % n_strata
    rows = [np.flatnonzero(sample == s) for s in range(n_samples)]
    units = stratified(stratum, sample, rows, 20, rng).units
    unit = np.concatenate([units.locate(s, np.arange(len(own))) for s, own in enumerate(rows)])
    used = unit >= 0
    assert used.mean() > 0.7
    assert len(units.sizes) <= 1100
    assert (units.labels[unit[used], 0] == sample[used]).all()
    tables = [np.bincount(stratum[used] * n_samples + labels[unit[used]]) for labels in units.labels.T]
    assert all(np.array_equal(table, tables[0]) for table in tables)
    assert (units.labels[:, 1:] != units.labels[:, :1]).mean() > 0.2


def test_strata_keep_equal_values_together_and_know_when_they_are_exact():
    values = np.random.default_rng(0).integers(12, size=(3000, 1)).astype(float)
    values[:100] = np.nan
    codes, exact = stratify(values, np.array([False]))
    assert (exact, len(set(codes))) == (True, 13)
    codes, exact = stratify(values + np.linspace(0, 0.5, 3000)[:, None], np.array([False]))
    assert (exact, np.bincount(codes[100:]).max() <= 16) == (False, True)


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda y: y.assign(age=y.age + 20), {}, "hardly overlap in 'age'"),
        (lambda y: y, {"given": "aeg"}, "no column 'aeg'"),
        (lambda y: y, {"given": "age,spend"}, "none is left"),
        (lambda y: y, {"method": "quadratic"}, "linear method"),
        (lambda y: y.drop(columns="age"), {}, "Only x has 'age'"),
    ],
)
def test_refusals(change, options, message):
    rng = np.random.default_rng(0)
    with pytest.raises(dt.InputError, match=message):
        dt.compare(customers(rng, 200, 0), change(customers(rng, 200, 0)), **{"given": "age"} | options)


def test_the_command_and_the_assertion(cli, tmp_path):
    rng = np.random.default_rng(1)
    x, y = patients(rng, 200, 0.3), patients(rng, 200, 0.6)
    x.to_csv(tmp_path / "x.csv", index=False)
    y.to_csv(tmp_path / "y.csv", index=False)
    words = [
        "compare",
        tmp_path / "x.csv",
        tmp_path / "y.csv",
        "--fail-if-different",
        "--alpha",
        0.01,
        "--seed",
        0,
    ]
    assert cli(*words).exit_code == 3
    done = cli(*words, "--given", "stage", "--json")
    assert (done.exit_code, json.loads(done.stdout)["adjustment"]["given"]) == (0, ["stage"])
    dt.testing.assert_same_distribution(x, y, given="stage")


@pytest.mark.parametrize("numeric", [False, True])
def test_blanks_that_follow_the_covariate_never_move_the_verdict(numeric):
    """The covariate shifts, and where it is high a column is mostly blank in both samples."""
    rng, pvalues = np.random.default_rng(0), []

    def sample(shift):
        age = rng.normal(shift, size=400)
        income = np.where((age > 1) & (rng.random(400) < 0.8), np.nan, rng.normal(size=400))
        return {"age": age if numeric else age > 1, "income": income}

    for seed in range(6):
        result = dt.compare(sample(0), sample(1.2), given="age", rng=seed, **QUICK)
        assert not result.breaks and any("The mix accounts" in note for note in result.notes)
        pvalues.append(result.pvalue)
    assert_uniform(pvalues, at_most=True)


def test_cuts_chosen_on_some_rows_give_small_boxes_of_all_rows(monkeypatch):
    monkeypatch.setattr(strata, "_CUT_ROWS", 2000)
    rng = np.random.default_rng(0)
    values = np.c_[rng.lognormal(size=8000), np.arange(8000) % 4 + rng.random(8000), np.arange(8000) % 3]
    values[:200, 0], values[-1, 2] = np.nan, 7
    codes, exact = stratify(values, np.array([False, False, True]))
    assert not exact and np.bincount(codes).max() < 3 * 32
    for code in np.unique(codes):
        own = values[codes == code]
        assert len({(np.isnan(number), key) for number, _, key in own.tolist()}) == 1
        inside = ((values >= own.min(axis=0)) & (values <= own.max(axis=0))).all(axis=1)
        assert (codes[inside] == code).all()
    tied = np.r_[np.arange(7999) % 5, 0.5][:, None]  # One value that the chosen rows may well lack.
    codes, exact = stratify(tied, np.array([False]))
    assert exact == (np.count_nonzero(codes == codes[-1]) == 1)


@pytest.mark.parametrize("strength", [0, 1, 50], ids=["alike", "overlapping", "apart"])
def test_the_logistic_fit_is_scikit_learns(strength):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(400, 5)) @ rng.normal(size=(5, 6))
    marked = strength * features[:, 0] + rng.logistic(size=400) > 1
    model = LogisticRegression(C=10, solver="newton-cholesky", tol=1e-10).fit(features, marked)
    expected = np.r_[model.coef_[0], model.intercept_]
    np.testing.assert_allclose(logistic_fit(features, marked), expected, atol=5e-3)
