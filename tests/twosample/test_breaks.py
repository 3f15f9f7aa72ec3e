"""Breaks: each kind is found with its rows, harmless changes are not, and the level holds."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import discrepant as dt
from discrepant._arguments import Resampling
from discrepant._checks import exact, level
from discrepant._checks.base import Record, TalliedColumn
from discrepant._checks.column import check_column
from discrepant._checks.kinds import CHECK_OF_KIND
from discrepant._checks.profile import Profile, Thinning
from discrepant._sources import source as sources
from discrepant._table.table import Column, Part
from discrepant._table.tally import Tally

pytestmark = pytest.mark.usefixtures("compiled")

N = 400
ROWS = np.arange(7, N, 16)  # 25 of them


def orders(seed, n=N):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "order_id": [f"ab{k:x}" for k in rng.integers(2**50, size=n)],
            "price": rng.lognormal(3, 0.5, n).round(2),
            "items": rng.integers(1, 6, n).astype(float),
            "weight": [f"{w:.2f} kg" for w in rng.uniform(1, 9, n)],
            "channel": rng.choice(["shop", "phone", "post"], n),
            "placed": pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(10**7, size=n), "s"),
        }
    )


def compare(x, y, **options):
    return dt.compare(x, y, **{"n_resamples": 99, "rng": 0, "n_jobs": 1} | options)


def with_fault(column, change):
    y = orders(1)
    y[column] = y[column].mask(np.isin(np.arange(N), ROWS), change(y[column]))
    return y


FAULTS = [
    ("price", lambda c: np.nan, "missing", "missing: 0% -> 6%"),
    ("order_id", lambda c: None, "missing", "missing"),
    ("price", lambda c: -999, "range", "value -999, far below"),
    ("price", lambda c: c * 100, "range", "far above"),
    ("price", lambda c: c / 100, "range", "far below"),
    ("price", lambda c: -c, "range", "far below"),
    ("price", lambda c: np.inf, "range", "value inf"),
    ("price", lambda c: 21.005, "stuck", "stuck at 21.005"),
    ("items", lambda c: 0, "stuck", "stuck at 0"),
    ("placed", lambda c: pd.Timestamp(0), "range", "value 1970-01-01, long before"),
    ("order_id", lambda c: "abc", "stuck", "stuck at 'abc'"),
    ("channel", lambda c: "other", "category", "new category 'other'"),
    ("channel", lambda c: pd.Series([f"c{i}" for i in range(N)]), "category", "and 22 more"),
    ("channel", lambda c: c.str.upper(), "spelling", "in place of"),
    ("order_id", lambda c: c.str.upper(), "spelling", "another case"),
    ("weight", lambda c: c.str.replace("kg", "lb"), "spelling", "unit 'lb' in place of 'kg'"),
    ("price", lambda c: "error", "type", "not a number, such as 'error'"),
]


@pytest.mark.parametrize(("column", "change", "kind", "words"), FAULTS)
def test_a_fault_is_named_with_exactly_its_rows(column, change, kind, words):
    result = compare(orders(0), with_fault(column, change))
    (found,) = result.breaks
    assert (found.kind, found.column, found.sample) == (kind, column, "y")
    assert (found.rows, found.n_rows, found.share) == (tuple(ROWS), 25, 25 / N)
    assert words in found.summary
    if kind == "spelling":
        assert result.pvalue == compare(orders(0), orders(1)).pvalue
        assert str(result).startswith("1 column is broken")
    else:
        assert result.reject and result.pvalue == 0.01
        assert str(result).startswith("The samples differ: 1 column is broken")


def test_duplicated_keys_list_both_twins():
    (found,) = compare(orders(0), with_fault("order_id", lambda c: c.shift(1))).breaks
    assert (found.kind, found.rows) == ("duplicates", tuple(sorted([*ROWS, *ROWS - 1])))


def test_a_column_that_is_gone_or_new_leads_the_report_but_leaves_the_verdict():
    x, y = orders(0), orders(1)
    result = compare(x, y.rename(columns={"items": "pieces"}))
    assert {(b.kind, b.column) for b in result.breaks} == {("gone", "items"), ("new", "pieces")}
    assert not result.reject
    assert str(result).startswith("2 columns are broken")
    assert "No difference was found" not in str(result) + result._repr_html_()


def test_a_fault_in_the_whole_column_is_reported_once():
    y = orders(1).assign(price=5.0, channel="shop", items=lambda t: t["items"] * 1000, order_id=None)
    found = sorted((b.column, b.kind, b.share) for b in compare(orders(0), y).breaks)
    kinds = [("channel", "stuck"), ("items", "range"), ("order_id", "missing"), ("price", "stuck")]
    assert found == [(*kind, 1.0) for kind in kinds]


def test_what_y_has_lost_points_to_rows_of_x():
    x = orders(0)
    (found,) = compare(x, orders(1, 600).query("channel != 'post'")).breaks
    assert (found.kind, found.sample, found.n_rows) == ("category", "x", (x.channel == "post").sum())
    assert "lost category 'post'" in found.summary and (x.channel[list(found.rows)] == "post").all()


def test_drift_and_harmless_rewrites_are_no_breaks(tmp_path):
    x, y = orders(0, 1500), orders(1, 1500)
    x["visits"], y["visits"] = np.random.default_rng(0).poisson([[3], [8]], (2, 1500))
    y["price"] *= 1.3
    y["placed"] += pd.Timedelta(days=400)
    y["channel"] = y["channel"].mask(np.arange(1500) % 3 == 0, "shop")
    y.to_csv(tmp_path / "y.csv")  # with an index, and everything as text
    result = compare(x, tmp_path / "y.csv")
    assert result.reject and result.breaks == ()


def test_a_shift_or_a_new_mix_is_not_called_stuck():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x, y = ({"v": rng.normal(mean, 30, 5000).round()} for mean in (0, 70))
        x["zone"], y["zone"] = (
            rng.choice(list("abcdef"), 5000, p=[p] * 3 + [1 / 3 - p] * 3) for p in (0.01, 0.2)
        )
        assert compare(x, y, method="linear").breaks == ()


def test_a_consecutive_key_is_checked_but_a_saved_index_is_not():
    x, y = (orders(s).assign(id=np.arange(N) + s * N, index=np.arange(N)) for s in (0, 1))
    assert [b.column for b in compare(x, y.drop(columns=["id", "index"])).breaks] == ["id"]


def test_a_later_period_is_no_break_but_the_epoch_is():
    x, y = orders(0), orders(1)
    x["placed"], y["placed"] = x.placed.dt.floor("D"), pd.Timestamp("2025-06-01")
    assert compare(x, y).breaks == ()
    y["placed"] = pd.Timestamp(0)
    assert [b.column for b in compare(x, y).breaks] == ["placed"]


@pytest.mark.parametrize("streamed", [False, True])
def test_dates_that_belong_together_may_move_only_together(tmp_path, monkeypatch, streamed):
    def breaks(y):
        y.to_parquet(tmp_path / "y.parquet")
        return [(b.column, b.n_rows) for b in compare(tmp_path / "x.parquet", tmp_path / "y.parquet").breaks]

    x, y = (orders(s)[["price", "placed"]] for s in (0, 1))
    y["placed"] += pd.Timedelta(days=200)
    x["paid"], y["paid"] = (t.placed + pd.to_timedelta(t.price.round(), "m") for t in (x, y))
    x.to_parquet(tmp_path / "x.parquet")
    if streamed:
        monkeypatch.setattr(sources, "STREAM_ABOVE", 0)
    broken = [("minutes from placed to paid", N)]
    assert breaks(y) == []
    assert breaks(y.assign(placed=y.placed - pd.DateOffset(years=70))) == broken
    assert breaks(y.assign(placed=y.paid, paid=y.placed)) == broken


def test_a_few_wild_rows_decide_the_verdict():
    x, y = np.random.default_rng(0).normal(size=(2, 20_000, 2))
    y[:20, 1] = 1e9
    result = compare(x, y)
    first = result.columns[0]
    assert result.reject and (first.name, first.reject) == ("1", True)
    assert first.summary.startswith("value 1,000,000,000, far above")


@pytest.mark.parametrize("design", ["groups", "paired", "ordered"])
def test_dependent_rows_need_a_fault_in_many_units(design):
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(40), 30)
    x, y = (rng.normal(size=(40, 2))[subject] * 0.4 + rng.normal(size=(1200, 2)) for _ in "xy")
    options = {
        "groups": {"groups": (subject, subject + 40)},
        "paired": {"groups": (subject, subject), "paired": True},
        "ordered": {"ordered": True},
    }[design]
    one, many = y.copy(), y.copy()
    one[subject == 3, 0] = many[5::20, 0] = np.nan
    result = compare(x, one, **options)
    assert result.breaks == () and any("look broken" in note for note in result.notes)
    assert [(b.kind, b.n_rows) for b in compare(x, many, **options).breaks] == [("missing", 60)]


def test_an_emptied_column_is_a_break_however_few_the_groups():
    x, y = np.random.default_rng(0).normal(size=(2, 100, 2))
    y[:, 1], subject = np.nan, np.arange(100) // 20
    (found,) = compare(x, y, groups=(subject, subject + 5)).breaks
    assert (found.kind, found.column, found.share) == ("missing", "1", 1.0)


def test_categories_that_belong_to_groups_are_no_breaks():
    subject = np.repeat(np.arange(120), 25)
    table = pd.DataFrame({"subject": subject, "town": [f"t{s}" for s in subject]})
    table["score"] = np.random.default_rng(0).normal(size=120)[subject]
    assert compare(table[:2000], table[2000:], groups="subject", include="town").breaks == ()


@pytest.mark.parametrize("method", ["linear", "quadratic"])
def test_streamed_files_give_the_breaks_of_all_rows(tmp_path, monkeypatch, method):
    y = with_fault("price", lambda c: c * 100)
    y["channel"] = y.channel.str.upper()
    y.loc[100:140, "items"] = np.nan
    y.loc[300:329, "order_id"] = y.order_id[:30].to_numpy()
    for name, table in (("x", orders(0)), ("y", y.drop(columns="weight"))):
        (tmp_path / name).mkdir()
        for start in range(0, N, 100):
            table[start : start + 100].to_parquet(tmp_path / name / f"{start:03}.parquet", index=False)
    held = compare(tmp_path / "x", tmp_path / "y", method=method).breaks
    assert {b.kind for b in held} == {"gone", "range", "spelling", "missing", "duplicates"}
    monkeypatch.setattr(sources, "STREAM_ABOVE", 0)
    assert compare(tmp_path / "x", tmp_path / "y", method=method).breaks == held


def test_thinned_tallies_stay_small_and_ignore_how_the_rows_were_cut():
    rng = np.random.default_rng(0)
    column, values = Column("v", "number"), np.r_[rng.normal(size=5000), [0.0] * 40, [np.nan] * 9]
    thinning = Thinning(np.linspace(-2, 2, 9), key_share=0.1)

    def added(pieces):
        total, *rest = (thinning.profile(column, Part(piece)) for piece in pieces)
        for profile in rest:
            total = thinning.add(total, profile)
        return total

    whole, cut = added([values]), added(np.array_split(rng.permutation(values), 7))
    for a, b in ((whole.values, cut.values), (whole.keys, cut.keys)):
        assert np.array_equal(a.values, b.values) and np.array_equal(a.counts, b.counts)
    assert len(cut.values.values) == 11 and cut.values.missing == 9
    assert cut.values.counts.cumsum().tolist() == [np.sum(values <= v) for v in cut.values.values]
    assert 400 < len(cut.keys.values) < 600


def test_a_thinned_tally_counts_each_cell_at_its_largest_value():
    rng = np.random.default_rng(0)
    for size, n_knots in rng.integers(0, [400, 12], (200, 2)):
        choices = np.r_[-np.inf, -0.0, 0.0, np.inf, rng.normal(size=rng.integers(200))]
        column, knots = rng.choice(np.r_[choices, np.nan], size), np.unique(rng.choice(choices, n_knots))
        present = column[~np.isnan(column)]
        cells = (present[:, None] > knots).sum(axis=1) + (present[:, None] >= knots).sum(axis=1)
        expected = [(present[cells == cell].max(), np.sum(cells == cell)) for cell in np.unique(cells)]
        ones = np.ones(size, int)
        for tally in (Tally.of(column).thinned(knots), *(Tally.of(column, c, knots) for c in (None, ones))):
            assert list(zip(tally.values, tally.counts, strict=True)) == expected
            assert tally.missing == size - len(present)


def test_tallies_match_unique():
    rng = np.random.default_rng(0)
    a, b = rng.choice([-np.inf, -0.0, 0.0, 1.5, 2, np.inf, np.nan], (2, 30))
    total, pooled = Tally.of(a) + Tally.of(b[:4]) + Tally.of(b[:0]), np.r_[a, b[:4]]
    values, counts = np.unique(pooled[~np.isnan(pooled)], return_counts=True)
    assert np.array_equal(total.values, values) and np.array_equal(total.counts, counts)
    assert total.missing == np.isnan(pooled).sum()


@pytest.mark.parametrize(("m", "n"), [(60, 60), (900, 25), (10**6, 10**5)])
def test_each_test_fires_with_the_chance_that_it_states(m, n):
    for total in (3, 17, 24, 50):
        in_y = np.arange(min(total, n) + 1)
        pvalues, (chances, _) = exact.fisher_tests(np.array([total - in_y, in_y]), np.array([m, n]), 4.0)
        law = stats.hypergeom(m + n, total, n)
        assert chances == pytest.approx((pvalues < 1) @ law.pmf(in_y), rel=1e-6)
        fired = pvalues[1] < 1
        assert pvalues[1, fired] == pytest.approx(law.sf(in_y[fired] - 1), rel=1e-6)
        assert total >= exact.fewest_rows(np.array([m, n])) or not chances.any()


def test_the_chernoff_bound_holds():
    chances = np.array([0.5, 0.5, 0.5, 0.25, 0.25, 0.1, 0.1, 0.1])
    outcomes = np.array(list(itertools.product([0, 1], repeat=8)))
    odds = np.where(outcomes, chances, 1 - chances).prod(axis=1)
    for count in range(9):
        true = odds[outcomes.sum(axis=1) >= count].sum()
        bound = exact.chernoff_tail(count, *np.unique(chances, return_counts=True))
        assert true * (1 - 1e-9) <= bound <= 6 * true


def test_many_tests_share_the_level():
    stuck = CHECK_OF_KIND["stuck"]
    limits = level.thresholds([Record(stuck, chances=[np.array([[1e-9, 2e-5], [1000, 5000]])])], 0.05, False)
    assert limits.chance == pytest.approx(0.01 * 2 / 13) == 1000 * 1e-9 + 5000 * limits.by_check[stuck]


def test_breaks_appear_by_chance_no_more_often_than_their_bound(monkeypatch):
    """At the real threshold no quick test could see an excess, so it is raised, in the uncompiled code."""
    monkeypatch.setattr("discrepant._engine.jit.job_is_small", lambda: True)
    for module in ("exact", "base", "kinds.levels", "kinds.duplicates"):
        monkeypatch.setattr(f"discrepant._checks.{module}.LARGEST_PVALUE", 0.03)
    rng, runs = np.random.default_rng(0), 600
    values = np.r_[rng.normal(size=270), [np.nan] * 10, [-999] * 10, [0.5] * 10]
    column, fired = Column("v", "number"), 0
    for _ in range(runs):
        x, y = (Profile.of(column, Part(part)) for part in np.split(rng.permutation(values), [180]))
        records = check_column(TalliedColumn.of(column, "compared", x, y))
        fired += any(record.findings for record in records)
    bound = sum(chances @ numbers for record in records for chances, numbers in record.chances)
    assert bound / 5 < fired / runs < bound + 3 * math.sqrt(bound / runs)


def test_the_verdict_pays_for_the_chance_of_a_break():
    """The worst case: breaks fall where the permutation test would not have rejected."""
    rng, resampling, chance, runs = np.random.default_rng(0), Resampling(0.2, 39, 0), 0.04, 20_000
    places = rng.random(runs)
    pvalues = [
        level.pvalue_with_breaks(math.ceil(40 * u) / 40, chance, u > 1 - chance, resampling, rng)
        for u in places
    ]
    assert np.mean(np.array(pvalues) <= 0.2) == pytest.approx(0.2, abs=3 * math.sqrt(0.16 / runs))
