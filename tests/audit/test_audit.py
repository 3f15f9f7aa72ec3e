"""`audit` as a whole, and its command."""

import json

import numpy as np
import polars as pl
import pytest
from audit.people import joined, people, rows
from scipy.signal import lfilter

import discrepant as dt

pytestmark = pytest.mark.usefixtures("compiled")

QUICK = {"n_resamples": 199, "rng": 0}


@pytest.fixture(scope="module")
def real():
    rng = np.random.default_rng(0)
    tables = people(rng, 300), people(rng, 200), people(rng, 300)
    return [table | {"score": table["age"] / 12 + table["score"] / 3} for table in tables]


@pytest.fixture(scope="module")
def result(real):
    train, holdout, fresh = real
    rng = np.random.default_rng(1)
    generators = {
        "<copier>": train,
        "few": rows(fresh, slice(4)),
        "narrow": {name: cells for name, cells in fresh.items() if name != "pulse"},
        "shuffled": {name: rng.permutation(cells) for name, cells in fresh.items()},
        "no west": rows(fresh, fresh["region"] != "west"),
        "fresh": fresh,
    }
    return dt.audit(train, generators, holdout=holdout, **QUICK)


def test_the_ranking(result):
    names = [generator.name for generator in result.generators]
    assert (names[0], names[3:]) == ("fresh", ["narrow", "few", "<copier>"])
    assert [generator.rank for generator in result.generators] == [1, 2, 3, 4, None, None]
    assert [generator.leaks for generator in result.generators] == [False] * 4 + [None, True]
    assert not result.passed


def test_each_fault_is_named(result):
    found = {generator.name: generator for generator in result.generators}
    assert set(found["shuffled"].pairs[0].names) == {"age", "score"}
    assert found["no west"].lacks[0].startswith("region is never 'west'")
    assert found["narrow"].gone == ("pulse",)
    assert not (found["fresh"].columns or found["fresh"].pairs or found["fresh"].lacks)


def test_the_figures_are_those_of_compare(real, result):
    compared, fresh = dt.compare(real[1], real[2], **QUICK), result.generators[0]
    assert (fresh.auc, fresh.comparison.pvalue) == (compared.effect.auc, compared.pvalue)


def test_the_report(result):
    page = result.report().to_html()
    assert "no guarantee of privacy" in page
    assert "&lt;copier&gt;" in page
    assert "<copier>" not in page
    assert str(result).startswith("<copier> copies training rows; few cannot be judged")


def test_a_doubtful_holdout_is_called_so(real):
    train, holdout, fresh = real
    with pytest.warns(dt.DiscrepantWarning, match="holdout differs.*'pulse'"):
        dt.audit(train, {"g": fresh}, holdout=holdout | {"pulse": holdout["pulse"] + 20}, **QUICK)
    with pytest.warns(dt.DiscrepantWarning, match="200 of the holdout's 200 rows are training rows"):
        assert not dt.audit(train, {"g": train}, holdout=rows(train, slice(200)), **QUICK).passed


def test_columns_that_were_handed_over_are_no_copies():
    rng = np.random.default_rng(0)

    def draw(age):
        return {"age": age, "dose": age + rng.normal(0, 0.001, len(age)), "other": rng.normal(size=len(age))}

    train, holdout = draw(rng.normal(size=300)), draw(rng.normal(size=200))
    handed = {name: train[name] for name in ("age", "dose")} | {"other": rng.normal(size=300)}
    older = rows(handed, handed["age"] > -0.5)
    (generator,) = dt.audit(train, {"g": older}, holdout=holdout, given=["age", "dose"], **QUICK).generators
    assert generator.leaks is False
    assert not generator.comparison.reject


def test_ignored_columns_are_not_searched_and_may_be_the_generators_own(real):
    train, holdout, fresh = real
    table = fresh | {"email": train["email"], "batch": np.ones(300)}
    found = dt.audit(train, {"g": table}, holdout=holdout, ignore=["email", "batch"], **QUICK)
    assert found.passed
    assert not found.generators[0].breaks
    assert "Not searched for copies: 'email'." in found.notes


def test_groups():
    rng = np.random.default_rng(0)

    def draw(start, count):
        values = np.repeat(rng.normal(size=(count, 4)), 5, axis=0) + rng.normal(0, 0.3, (5 * count, 4))
        return {"subject": np.repeat(start + np.arange(count), 5), **dict(zip("abcd", values.T, strict=True))}

    train, holdout, fresh = draw(0, 40), draw(40, 25), draw(0, 40)
    anonymous = {name: train[name] for name in "abcd"}
    found = dt.audit(train, {"fresh": fresh, "copier": anonymous}, holdout=holdout, groups="subject", **QUICK)
    assert [(g.leaks, g.comparison.unit) for g in found.generators] == [(False, "group"), (True, "group")]
    with pytest.raises(dt.InputError, match="40 groups are in both"):
        dt.audit(train, {"g": fresh}, holdout=fresh, groups="subject")


def visits(rng, first):
    """Ten subjects, whose rounded measurements often equal those of a stranger."""
    subject = rng.integers(10, size=300)
    values = (rng.normal(size=(10, 3))[subject] + rng.normal(0, 0.4, (300, 3))).round(1)
    return {"patient": first + subject, **dict(zip("abc", values.T, strict=True))}


def test_the_rows_choose_subjects_and_a_copier_of_two_subjects_is_still_flagged():
    rng = np.random.default_rng(0)
    train, holdout, fresh = visits(rng, 0), visits(rng, 10), visits(rng, 10)
    copier = joined(fresh, rows(train, train["patient"] < 2))
    del copier["patient"]
    result = dt.audit(train, {"fresh": fresh, "copier": copier}, holdout=holdout, **QUICK)
    assert [(g.leaks, g.comparison.unit) for g in result.generators] == [(False, "group"), (True, "group")]
    honest = result.generators[0]
    assert honest.comparison.pvalue_if_independent <= 0.05 < honest.comparison.pvalue
    assert honest.pvalue_if_independent and not (honest.breaks or honest.lacks or result.generators[1].gone)
    assert "On the likeness of fresh: Rows that share a value of 'patient'" in str(result).splitlines()[1]


@pytest.mark.parametrize("groups", [None, "patient"])
def test_single_rows_do_not_differ_from_subjects_unless_their_distribution_does(groups):
    rng = np.random.default_rng(0)
    subject = np.arange(400) // 8
    train, holdout = (
        {"patient": first + subject, "a": 0.8 * rng.normal(size=50)[subject] + 0.6 * rng.normal(size=400)}
        for first in (0, 50)
    )
    generators = {name: {"a": rng.normal(mean, 1, 400)} for name, mean in (("faithful", 0), ("shifted", 1))}
    result = dt.audit(train, generators, holdout=holdout, groups=groups, n_resamples=99, rng=0)
    assert [(g.name, g.comparison.reject) for g in result.generators] == [
        ("faithful", False),
        ("shifted", True),
    ]


def test_the_rows_choose_blocks_unless_they_are_called_independent(cli, tmp_path):
    series = lfilter([1], [1, -0.95], np.random.default_rng(0).normal(size=(3, 400, 3)), axis=1)
    train, holdout, fresh = (tmp_path / f"{name}.npy" for name in "thf")
    for path, values in zip((train, holdout, fresh), series, strict=True):
        np.save(path, values)
    command = "audit", train, fresh, "--holdout", holdout, "--seed", 0, "--resamples", 199, "--json"
    chosen, plain = (json.loads(cli(*command, *flag).stdout) for flag in ((), ["--independent"]))
    assert [run["generators"][0]["comparison"]["unit"] for run in (chosen, plain)] == ["block", "bin"]
    assert plain["holdout_pvalue"] < 0.01 < chosen["holdout_pvalue"]
    assert chosen["generators"][0]["pvalue_if_independent"] == plain["generators"][0]["pvalue"]
    assert chosen["generators"][0]["auc"] == plain["generators"][0]["auc"]
    assert any("blocks of real rows were permuted" in note for note in chosen["notes"])


def test_an_identifier_breaks_as_in_compare_but_may_be_made_up_or_left_out(real):
    train, holdout, fresh = ({name: table[name] for name in ("email", "age")} for table in real)
    emails = fresh["email"]
    broken = {
        "twice": np.r_[emails[:40], emails[:-40]],
        "blank": [None] * 90 + emails[90:].tolist(),
        "constant": emails[:1].repeat(300),
    }
    generators = {name: fresh | {"email": cells} for name, cells in broken.items()}
    generators["numbered"] = fresh | {"email": np.arange(300)}
    generators["without"] = {name: cells for name, cells in fresh.items() if name != "email"}
    result = dt.audit(train, generators, holdout=holdout, n_resamples=99, rng=0)
    for generator in result.generators:
        expected = []
        if generator.name in broken:
            compared = dt.compare(holdout, generators[generator.name], n_resamples=99, rng=0)
            expected = [(b.column, b.n_rows) for b in compared.breaks if b.sample == "y"]
            assert expected
        assert [(b.column, b.n_rows) for b in generator.breaks] == expected
    assert len({generator.auc for generator in result.generators}) == 1


def test_bad_input_names_the_cause(real):
    train, holdout, fresh = real
    with pytest.raises(dt.InputError, match="at least one synthetic table"):
        dt.audit(train, {}, holdout=holdout)
    with pytest.raises(dt.InputError, match="by name"):
        dt.audit(train, [pl.DataFrame(fresh)] * 2, holdout=holdout)
    with pytest.raises(dt.InputError, match="holdout lacks 'age'"):
        dt.audit(train, {"g": fresh}, holdout={n: cells for n, cells in holdout.items() if n != "age"})
    with pytest.raises(dt.InputError, match="g has none of the columns"):
        dt.audit(train, {"g": {"email": fresh["email"]}}, holdout=holdout)


def test_the_command(cli, real, tmp_path):
    train, holdout, fresh, page = (tmp_path / name for name in ("t.csv", "h.csv", "f.csv", "audit.html"))
    for table, path in zip(real, (train, holdout, fresh), strict=True):
        pl.DataFrame(table).write_csv(path)
    common = "--holdout", holdout, "--seed", 0, "--resamples", 199

    passed = cli("audit", train, fresh, *common, "--fail-if-leaks", "--report", page)
    assert passed.exit_code == 0
    assert "no guarantee of privacy" in passed.stdout
    assert "No copying was found" in page.read_text()
    failed = cli("audit", train, train, *common, "--fail-if-leaks", "--json")
    assert failed.exit_code == 3
    (copier,) = json.loads(failed.stdout)["generators"]
    assert (copier["name"], copier["leaks"], copier["copied"], copier["rank"]) == ("t.csv", True, 1, None)
    assert cli("audit", train, train, *common).exit_code == 0
    assert cli("audit", train, fresh, fresh, *common).exit_code == 2
    assert cli("audit", train, fresh, *common, "--report", holdout).exit_code == 2


def test_texts_and_vectors_pass_through_a_whole_audit():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(150)]

    def draw(n):
        texts = [" ".join(rng.choice(words, 12)) for _ in range(n)]
        return {"review": texts, "e": rng.normal(size=(n, 16)), "n": rng.normal(size=n)}

    train = draw(80)
    result = dt.audit(train, {"fresh": draw(80), "copier": train}, holdout=draw(80), **QUICK)
    assert [(g.name, g.leaks) for g in result.generators] == [("fresh", False), ("copier", True)]


def test_the_report_counts_equal_rows_and_says_what_is_a_bound_or_a_lack():
    rng = np.random.default_rng(0)
    train, holdout, fresh = rng.normal(size=(3, 300, 4))
    for table in (train, holdout):
        table[100:220, 0] = 0
        table[280:] = table[260:280]  # Twins occur naturally, so a few equal rows prove nothing.
    half = np.r_[train[:75], train[75:150] + 0.001, fresh[:150]]
    generators = {"few": np.r_[train[:3], holdout[:1], fresh], "half": half}
    result = dt.audit(train, generators, holdout=holdout, **QUICK)
    few, text = result.generators[0], " ".join(str(result).split())
    assert (few.leaks, few.n_equal_train, few.n_equal_holdout) == (False, 3, 1)
    assert "few has 3 rows equal to a training row and 1 equal to a holdout row" in text
    assert "none found" not in text
    assert "yes, at least" in text
    assert "do not add up" in text
    assert "too seldom at values such as 0: 40% of the holdout's rows" in few.lacks[0]


def test_a_break_in_the_holdout_is_a_doubt():
    train, holdout, fresh = np.random.default_rng(0).normal(size=(3, 1500, 2))
    holdout[::70, 0] = 0.25
    with pytest.warns(dt.DiscrepantWarning, match="holdout differs"):
        assert dt.audit(train, fresh[:200], holdout=holdout, n_resamples=99, rng=0).holdout_pvalue == 0.01
