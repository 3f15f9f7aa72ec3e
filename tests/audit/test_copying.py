"""The search for copies and the test of the split."""

from itertools import combinations

import numpy as np
import pytest
from audit.people import copying, joined, people, rows
from scipy import stats

from discrepant._engine import neighbours
from discrepant._engine.workers import Threads
from discrepant._table.table import Column
from discrepant._tasks.audit.membership import NONE, Membership
from discrepant._tasks.audit.nearest import NeighbourSearch
from discrepant._tasks.audit.surplus import surplus_pvalue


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
    found = search(values[2500:], Threads(2), np.full(600, NONE)).whole

    scaled = values.copy()
    scaled[:, :3] = 3 * np.arcsinh((values[:, :3] - search.centres) / search.spreads / 3)
    a, b = scaled[2500:, None], scaled[None, :2500]
    parts = np.concatenate([(a - b)[..., :3] ** 2, 2.0 * (a != b)[..., 3:]], axis=2)
    distances = np.where(np.isnan(a + b), 2.0 * (np.isnan(a) != np.isnan(b)), parts).sum(axis=2) ** 0.5
    complete = np.flatnonzero(~np.isnan(values[2500:]).any(axis=1))
    first, second = np.sort(distances[complete])[:, :2].T
    assert (found.point[complete] == distances[complete].argmin(axis=1)).all()
    np.testing.assert_allclose(found.ratio[complete], first / second)


def test_trees_find_noisy_and_partial_copies_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(neighbours, "_LEAF", 100)
    rng = np.random.default_rng(0)
    points = rng.standard_normal((3000, 12), np.float32)
    noisy, partial = points[:200] + 0.1 * rng.standard_normal((200, 12), np.float32), points[200:400].copy()
    partial[np.arange(200), rng.integers(12, size=200)] += 1.5
    found, again = (
        neighbours.nearest_points(
            points, np.r_[noisy, partial], np.arange(12), 16, np.random.default_rng(1), Threads(count)
        )
        for count in (1, 3)
    )
    assert (found == again).all()
    assert (found == np.arange(400)[:, None]).any(axis=1).all()
    assert all(len(set(row)) == 16 for row in found.tolist())
    assert (np.diff(np.linalg.norm(points[found[:200]] - noisy[:, None], axis=2)) > -1e-4).all()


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


NEAR_UNIQUE = {
    "integers": lambda rng, n: rng.integers(2 * 10**9, 10**10, n),
    "long integers": lambda rng, n: rng.integers(10**17, 10**18, n),
    "floats": lambda rng, n: rng.uniform(-90, 90, n).round(6),
    "times": lambda rng, n: np.datetime64("2024", "s") + rng.integers(10**8, size=n),
    "mostly zero": lambda rng, n: rng.integers(10**9, size=n) * (rng.random(n) < 0.3),
    "codes": lambda rng, n: np.array([f"K{code}" for code in rng.integers(10**9, size=n)]),
}


@pytest.fixture(scope="module")
def narrow(real):
    return [{name: table[name] for name in ("age", "pulse", "score")} for table in real]


@pytest.mark.parametrize(
    ("kind", "name"), [*((kind, "secret") for kind in NEAR_UNIQUE), ("integers", "alias")]
)
def test_real_values_in_new_rows_are_flagged_whatever_their_type(narrow, kind, name):
    rng = np.random.default_rng(1)
    secret, held, made_up = (NEAR_UNIQUE[kind](rng, n) for n in (400, 200, 400))
    train, holdout, fresh = narrow[0] | {"secret": secret}, narrow[1] | {"secret": held}, narrow[2]
    judged = copying(train, fresh | {name: np.r_[secret[:100], made_up[100:]]}, holdout)
    assert [(test.kind, test.columns) for test in judged.copying if test.reject] == [("value", (name,))]
    assert copying(train, fresh | {name: made_up}, holdout, alpha=0.005).leaks is False


def test_real_times_are_flagged_when_the_holdout_is_later(narrow):
    train, holdout, fresh = narrow
    times = np.sort(NEAR_UNIQUE["times"](np.random.default_rng(1), 600))
    assert copying(
        train | {"at": times[:400]}, fresh | {"at": times[:400]}, holdout | {"at": times[400:]}
    ).leaks


def amounts(rng):
    return rng.lognormal(8.5, 1, 1000).round()


# The values of 400 training rows, of 200 in the holdout, and of 400 synthetic rows.
GUESSED = {
    "rounded amounts": amounts,
    "clipped amounts": lambda rng: np.r_[(x := amounts(rng))[:600], (2 * x[600:] - 4000).clip(x[:400].min())],
    "hours": lambda rng: np.datetime64("2024", "s") + 3600 * (np.arange(1000) % 600),
    "months": lambda rng: (np.datetime64("1970-01") + np.arange(1000) % 600).astype("M8[D]"),
    "tenths of a second": lambda rng: 0.1 * (np.arange(1000) % 600),
    "rising keys with gaps": lambda rng: np.r_[np.sort(rng.choice(12_000, 600, False)), np.arange(400)],
    "a price list": lambda rng: np.r_[x := rng.random(150)[rng.zipf(1.5, 600) % 150], x[:400]],
}


@pytest.mark.parametrize("kind", GUESSED)
def test_values_that_an_honest_generator_hits_are_no_leak(real, kind):
    cells = np.split(GUESSED[kind](np.random.default_rng(1)), [400, 600])
    train, holdout, fresh = (table | {"x": column} for table, column in zip(real, cells, strict=True))
    assert copying(train, fresh, holdout).leaks is False


def occurrences(rng, tilt=0.0):
    """How often each of 6,000 rows is drawn into 2,000 training rows, a holdout and 2,000 synthetic rows."""
    chances = np.exp(tilt * np.linspace(-1, 1, 6000))
    return rng.poisson(np.c_[np.full(6000, 1 / 3), np.full(6000, 1 / 6), chances / chances.mean() / 3])


def test_the_p_value_of_the_surplus_is_uniform_and_larger_for_an_unfaithful_generator():
    rng = np.random.default_rng(0)
    faithful, tilted = ([surplus_pvalue(occurrences(rng, tilt)) for _ in range(300)] for tilt in (0, 1))
    assert stats.kstest(faithful, "uniform").pvalue > 0.001
    assert np.mean(np.less(tilted, 0.2)) < 0.1


def test_the_surplus_finds_copies_that_the_split_misses():
    rng, by_split, by_surplus = np.random.default_rng(0), 0, 0
    for _ in range(100):
        counts = occurrences(rng)
        counts[rng.choice(6000, 60, p=counts[:, 0] / counts[:, 0].sum()), 2] += 1
        point = np.r_[np.arange(6000).repeat(counts[:, 0]), np.arange(6000).repeat(counts[:, 1])]
        membership = Membership(point, np.arange(len(point)) < counts[:, 0].sum(), None)
        by_split += membership.pvalue(np.intersect1d(counts[:, 2].nonzero(), point), 0.05, rng) <= 0.05
        by_surplus += surplus_pvalue(counts) <= 0.05
    assert by_surplus > by_split


@pytest.mark.parametrize("distinct", ["real rows", "synthetic rows", "both"])
def test_removing_duplicates_gets_no_generator_flagged(distinct):
    rng = np.random.default_rng(0)
    real, fresh = rng.integers(12, size=(2, 900, 3))
    real = real if distinct == "synthetic rows" else rng.permutation(np.unique(real, axis=0))
    fresh = fresh if distinct == "real rows" else np.unique(fresh, axis=0)
    assert copying(real[250:], fresh, real[:250]).leaks is not True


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
