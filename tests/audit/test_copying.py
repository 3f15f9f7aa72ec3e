"""The search for copies and the test of the split."""

from itertools import combinations

import numpy as np
import pytest
from audit.people import copying, joined, people, rows

from discrepant._engine.workers import Threads
from discrepant._table.table import Column
from discrepant._tasks.audit.membership import NONE, Membership
from discrepant._tasks.audit.nearest import NeighbourSearch


@pytest.fixture(scope="module")
def real():
    """Training rows, a holdout and fresh rows."""
    rng = np.random.default_rng(0)
    return people(rng, 400), people(rng, 200), people(rng, 400)


def test_the_search_agrees_with_a_full_table_of_distances():
    rng = np.random.default_rng(0)
    values = np.c_[rng.normal(size=(3100, 3)), rng.integers(3, size=3100)]
    values[rng.random(values.shape) < 0.03] = np.nan
    columns = [*(Column(name, "number") for name in "abc"), Column("d", "category", ("x", "y", "z"))]
    search = NeighbourSearch(columns, values[:2500], rng)
    found = search(values[2500:], Threads(2)).whole

    scaled = values.copy()
    scaled[:, :3] = 3 * np.arcsinh((values[:, :3] - search.centres) / search.spreads / 3)
    a, b = scaled[2500:, None], scaled[None, :2500]
    parts = np.concatenate([(a - b)[..., :3] ** 2, 2.0 * (a != b)[..., 3:]], axis=2)
    distances = np.where(np.isnan(a + b), 2.0 * (np.isnan(a) != np.isnan(b)), parts).sum(axis=2) ** 0.5
    complete = np.flatnonzero(~np.isnan(values[2500:]).any(axis=1))
    first, second = np.sort(distances[complete])[:, :2].T
    assert (found.point[complete] == distances[complete].argmin(axis=1)).all()
    np.testing.assert_allclose(found.ratio[complete], first / second)


def test_the_p_value_of_groups_agrees_with_enumeration():
    group, hits = np.repeat(np.arange(8), 3), np.array([0, 1, 2, 3, 3, 4, 9, 18, NONE])
    scores = np.array([3, 2, 0, 1, 0, 0, 1, 0])
    exact = np.mean([scores[list(chosen)].sum() >= 6 for chosen in combinations(range(8), 5)])
    found = Membership(np.arange(24), group < 5, group).pvalue(hits, 0.05, np.random.default_rng(0))
    assert found == pytest.approx(exact, abs=4 * 0.005)


def test_the_level_holds_when_common_rows_are_hit_more_often():
    """Twins on one side are mostly on the larger side, so a plain count would raise alarms."""
    rng, runs = np.random.default_rng(0), 150
    point = np.r_[np.arange(300), np.arange(150)]
    alarms = sum(
        Membership(point, rng.permutation(450) < 300, None).pvalue(np.arange(100), 0.2, rng) <= 0.2
        for _ in range(runs)
    )
    assert 0.05 < alarms / runs < 0.2 + 3 * (0.16 / runs) ** 0.5


def test_subjects_are_permuted_whole():
    """The generator knows a few subjects, whichever side they fall on."""
    rng, runs = np.random.default_rng(0), 100
    group = np.repeat(np.arange(30), 10)
    hits = np.flatnonzero(group < 4)
    splits = ((rng.permutation(30) < 20)[group] for _ in range(runs))
    alarms = sum(Membership(np.arange(300), split, group).pvalue(hits, 0.05, rng) <= 0.05 for split in splits)
    assert alarms == 0


DISGUISES = {
    "verbatim": lambda table, rng: {},
    "noise": lambda table, rng: {
        "age": table["age"] + rng.normal(0, 0.5, 400),
        "score": table["score"] + 0.02,
    },
    "rounded": lambda table, rng: {
        n: table[n].round(-1) for n in ("age", "weight", "pulse", "height", "score")
    },
    "retyped": lambda table, rng: {
        "age": table["age"].astype(str),
        "pulse": table["pulse"].astype(np.float32),
        "member": table["member"].astype(int),
    },
    "scrambled": lambda table, rng: {"income": rng.permutation(table["income"])},
    "dropped": lambda table, rng: {"income": None},
    "blanked": lambda table, rng: {"age": np.full(400, np.nan), "pulse": np.zeros(400)},
    "other units": lambda table, rng: {"height": table["height"] * 100, "weight": table["weight"] * 2.2},
    "recoded": lambda table, rng: {"region": np.char.add("r-", table["region"]), "score": table["score"] + 9},
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_disguised_copier_is_flagged(real, disguise):
    train, holdout, fresh = real
    changed = train | {"email": fresh["email"]} | DISGUISES[disguise](train, np.random.default_rng(1))
    judged = copying(train, {name: cells for name, cells in changed.items() if cells is not None}, holdout)
    assert judged.leaks
    assert judged.copied > 0.8
    assert all(pair.row == pair.train_row for pair in judged.closest)


RESCALINGS = {
    "factor": lambda table: 1.1 * table,
    "shift": lambda table: table + 0.5 * table.std(axis=0),
    "curve": lambda table: np.exp(table / 5) + 2.5,
}


@pytest.mark.parametrize("rescaling", RESCALINGS)
def test_a_rescaled_copy_is_flagged_and_rescaled_fresh_rows_are_not(rescaling):
    train, holdout, fresh = np.random.default_rng(0).normal(6, 1, (3, 300, 8)).round(1)
    judged = copying(train, RESCALINGS[rescaling](train), holdout)
    assert judged.leaks
    assert judged.copied > 0.8
    assert all(pair.row == pair.train_row for pair in judged.closest)
    assert copying(train, RESCALINGS[rescaling](fresh), holdout).leaks is False


def test_a_few_copies_are_flagged_when_a_column_is_in_another_unit():
    """The search by rank alone flags about one in five of these tables."""
    flagged = 0
    for seed in range(12):
        train, holdout, fresh = np.random.default_rng(seed).normal(5, 1, (3, 400, 3))
        synthetic = np.r_[train[:40], fresh[40:]] * [2.2, 1, 1] + [30, 0, 0]
        flagged += copying(train, synthetic, holdout[:200]).leaks is True
    assert flagged >= 7


def test_a_few_copies_among_honest_rows_are_flagged_and_named(real):
    train, holdout, fresh = real
    honest = copying(train, fresh, holdout)
    assert honest.leaks is False
    assert 8 < honest.limit < 20
    judged = copying(train, joined(fresh, rows(train, slice(100, 120))), holdout)
    assert judged.leaks
    assert judged.copied == pytest.approx(20 / 420, abs=0.02)
    assert judged.copying[0].rows == tuple(range(400, 420))
    assert all(pair.row - 400 == pair.train_row - 100 for pair in judged.closest)


def test_natural_near_twins_do_not_drown_noisy_copies():
    rng = np.random.default_rng(0)
    train, holdout, fresh = rng.normal(size=(3, 400, 8))
    twins = np.r_[train[:300], holdout[:300]] + np.r_[0.02, 0.02, 0.02, np.zeros(5)]
    copies = train[300:315] + rng.normal(0, 0.02, (15, 8))
    tests = copying(train, np.r_[fresh, twins, copies], holdout).copying
    assert [(test.kind, test.rows) for test in tests if test.reject] == [("noisy", tuple(range(1000, 1015)))]


def test_identifiers_are_searched_although_they_are_left_out(real):
    train, holdout, fresh = real
    judged = copying(train, fresh | {"email": train["email"]}, holdout)
    assert [(test.kind, test.columns) for test in judged.copying if test.reject] == [("value", ("email",))]


@pytest.mark.parametrize("spell", [np.asarray, lambda numbers: np.array([f"C{n:05}" for n in numbers])])
def test_numbering_the_rows_again_is_no_leak(real, spell):
    train, holdout, fresh = real
    first, later = {"id": spell(np.arange(400))}, {"id": spell(np.arange(400, 600))}
    assert copying(train | first, fresh | first, holdout | later).leaks is False


def test_texts_and_vectors_are_matched():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(150)]

    def draw(n):
        texts = [" ".join(rng.choice(words, 12)) for _ in range(n)]
        return {"review": texts, "embedding": rng.normal(size=(n, 16)).tolist()}

    train, holdout, fresh = draw(150), draw(80), draw(150)
    assert copying(train, fresh, holdout).leaks is False
    assert copying(train, fresh | {"review": train["review"]}, holdout).leaks
    edited = {
        "review": [f"{text} too" for text in train["review"]],
        "embedding": (np.array(train["embedding"]) + 0.01).tolist(),
    }
    assert "near" in [test.kind for test in copying(train, edited, holdout).copying if test.reject]
    tests = copying(train, fresh | {"review": edited["review"]}, holdout).copying
    assert [(test.kind, test.columns) for test in tests if test.reject] == [("similar", ("review",))]


def categories(rng, n, width):
    return {f"q{c}": rng.choice(["no", "some", "much"], n, p=[0.5, 0.3, 0.2]) for c in range(width)}


def test_categories_alone():
    rng = np.random.default_rng(0)
    train, holdout, fresh = (categories(rng, n, 7) for n in (600, 300, 600))
    assert copying(train, fresh, holdout).leaks is False
    assert copying(train, train, holdout).leaks


def test_there_is_no_verdict_where_every_row_is_common():
    rng = np.random.default_rng(0)
    train, holdout = categories(rng, 600, 2), categories(rng, 300, 2)
    assert copying(train, train, holdout).leaks is None


UNPROVABLE = {
    "the holdout is the training rows": lambda train, holdout, fresh: (train, train),
    "the holdout is tiny": lambda train, holdout, fresh: (fresh, rows(holdout, slice(4))),
    "a small holdout hides copies": lambda train, holdout, fresh: (
        joined(fresh, rows(train, slice(30))),
        rows(holdout, slice(25)),
    ),
    "it has few rows": lambda train, holdout, fresh: (rows(fresh, slice(5)), holdout),
    "it copies the holdout too": lambda train, holdout, fresh: (joined(train, holdout), holdout),
    "it copies the holdout alone": lambda train, holdout, fresh: (holdout, holdout),
    "it copies two rows": lambda train, holdout, fresh: (joined(fresh, rows(train, slice(2))), holdout),
    "it collapses on one row": lambda train, holdout, fresh: (
        rows(train, np.zeros(400, int)) | {"score": train["score"][0] + fresh["score"] / 100},
        holdout,
    ),
}


@pytest.mark.parametrize("case", UNPROVABLE)
def test_what_cannot_be_judged_is_not_cleared(real, case):
    judged = copying(real[0], *UNPROVABLE[case](*real))
    assert (judged.leaks, judged.pvalue, judged.copied) == (None, None, None)
    assert judged.reason


def test_a_holdout_from_elsewhere_convicts_only_a_copier():
    train, holdout, fresh = np.random.default_rng(0).normal(size=(3, 500, 2))
    assert copying(train, fresh, holdout + 4, comparable=False).leaks is None
    assert copying(train, train + 0.001, holdout + 4, comparable=False).leaks
