"""Many groups at once."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from tolerances import assert_uniform

import discrepant as dt
from discrepant._inference.between import Labellings
from discrepant._inference.designs.tiered import tiered
from discrepant._table.show import percent
from discrepant._tasks.groups.apart import set_aside
from discrepant._tasks.groups.differences import _Cells

pytestmark = pytest.mark.usefixtures("compiled")

OPTIONS = {"n_resamples": 199, "rng": 0, "n_jobs": 1}


def sites(seed, sizes, width=3):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(sum(sizes), width))).add_prefix("v")
    return frame.assign(site=np.repeat([f"s{g}" for g in range(len(sizes))], sizes))


def flagged(entries):
    return [entry.name for entry in entries if entry.reject]


def test_one_far_group_neither_taints_the_others_nor_hides_a_near_one():
    frame = sites(0, [300] * 6)
    frame.loc[frame.site == "s2", "v0"] += 6
    frame.loc[frame.site == "s4", "v0"] += 0.6
    result = dt.compare_groups(frame, "site", alpha=0.01, **OPTIONS)
    assert (flagged(result.groups), flagged(result.columns), result.exact) == (["s2", "s4"], ["v0"], True)
    far, near, *others = result.groups
    assert (far.auc > 0.99, near.low < 0.66 < near.high, flagged(near.columns)) == (True, True, ["v0"])
    assert all(group.low < 0.52 and not group.columns for group in others)
    assert result.columns[0].summary.startswith("s2: median ")
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    ("leading", "expected"), [([8, 12], [1]), ([80, 120], [0, 1]), ([40, 120], [1]), ([90] * 4, [0, 1, 2])]
)
def test_only_a_group_that_chance_cannot_explain_is_set_aside_with_the_strongest(leading, expected):
    evidence = np.pad(np.array(leading, float), (0, 10 - len(leading)))
    assert set_aside(evidence, evidence > 6).tolist() == expected


def test_a_small_group_among_large_ones_can_stand_apart():
    frame = sites(0, [9000, 7000, 15, 1], width=2)
    frame.loc[frame.site == "s2", "v1"] += 2.5
    result = dt.compare_groups(frame, "site", **OPTIONS)
    assert flagged(result.groups) == ["s2"]
    assert "'s2' can show only a gross difference" in " ".join(result.notes)
    assert "Left out 1 of 16,016 rows" in " ".join(result.notes)


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
@pytest.mark.parametrize("subjects", [False, True])
def test_level(subjects):
    pvalues = []
    for seed in range(25):
        frame, groups = sites(seed, [6, 12, 30], width=2), None
        if subjects:
            frame, groups = frame.loc[frame.index.repeat(2)], np.arange(96) // 2
        result = dt.compare_groups(frame, "site", groups=groups, n_resamples=39, rng=seed, n_jobs=1)
        assert result.pvalue <= min(entry.pvalue for entry in (*result.groups, *result.columns))
        pvalues.append(result.pvalue)
    assert_uniform(pvalues)


def test_given_takes_away_what_the_mix_explains():
    frame, rng = sites(0, [200] * 4), np.random.default_rng(1)
    frame["old"] = rng.random(800) < np.where(frame.site == "s1", 0.85, 0.25)
    frame["v0"] += 2 * frame.old
    frame.loc[frame.site == "s3", "v2"] += 0.7
    assert set(flagged(dt.compare_groups(frame, "site", **OPTIONS).groups)) == {"s1", "s3"}
    result = dt.compare_groups(frame, "site", given="old", alpha=0.01, **OPTIONS)
    assert (flagged(result.groups), flagged(result.columns), result.given) == (["s3"], ["v2"], ("old",))


def test_the_statistic_agrees_with_a_double_loop():
    rng = np.random.default_rng(0)
    rows, mixing, labels = rng.normal(size=(12, 2, 3)), rng.random((2, 3)), rng.integers(3, size=(12, 4))
    terms = Labellings(labels, np.ones(12)).terms(rows, mixing, rows**2 @ mixing.T, each=True)
    values = terms.each.values
    np.testing.assert_allclose(terms.between.values, values.sum(axis=2), atol=1e-12)
    np.testing.assert_allclose(terms.by_sample.values, values.sum(axis=0), atol=1e-12)
    for block, kernel, sample, b in np.ndindex(values.shape):
        own = np.flatnonzero(labels[:, b] == sample)
        total = sum(rows[i, block] * rows[j, block] @ mixing[kernel] for i in own for j in own if i != j)
        assert values[block, kernel, sample, b] == pytest.approx(total / max(len(own), 1), abs=1e-5)


def test_tiers_move_every_sample_and_only_equal_bins():
    rng = np.random.default_rng(0)
    for _ in range(25):
        sizes = np.exp(rng.uniform(0.7, 10, rng.integers(2, 40))).astype(int)
        units = tiered(sizes, 5, rng).units
        unit = np.concatenate([units.locate(s, np.arange(size)) for s, size in enumerate(sizes)])
        assert (np.bincount(unit) == units.sizes).all()
        assert (units.labels[unit, 0] == np.repeat(np.arange(len(sizes)), sizes)).all()
        assert all((np.bincount(labels, units.sizes) == sizes).all() for labels in units.labels.T)
        assert (np.bincount(units.labels[units.free, 0], minlength=len(sizes)) >= np.minimum(sizes, 8)).all()
        assert len(units.sizes) < 4000


@pytest.mark.parametrize(
    ("by", "options", "message"),
    [
        ("v0", {}, "has 300 values, and the limit is 100"),
        ("one", {}, "needs two values"),
        ("sight", {}, "no column 'sight'"),
        (np.arange(300) % 3, {}, "name of a column"),
        ("site", {"groups": np.arange(300) % 50}, "appear in several samples"),
        ("site", {"groups": [1, 2]}, "each of the 300 rows"),
        ("site", {"given": "first"}, "No other group has rows like those of 's0'"),
    ],
)
def test_refusals(by, options, message):
    with pytest.raises(dt.InputError, match=message):
        dt.compare_groups(sites(0, [100] * 3).assign(one=1, first=np.arange(300) < 100), by, **options)


def test_the_command_takes_all_values_of_by(cli, tmp_path):
    frame = sites(0, [80] * 4).replace("s1", "<b>s1")
    frame.loc[frame.site == "<b>s1", "v1"] += 1.5
    frame.to_csv(tmp_path / "sites.csv", index=False)
    words = ["compare", tmp_path / "sites.csv", "--by", "site", "--seed", 0, "--resamples", 99]
    done = cli(*words, "--report", tmp_path / "sites.html", "--fail-if-different")
    assert (done.exit_code, "1 of 4 groups stands apart" in done.stdout) == (3, True)
    page = (tmp_path / "sites.html").read_text(encoding="utf-8")
    assert ("Groups by columns" in page, "<b>s1" in page) == (True, False)
    assert cli(*words, "--fail-if-different", "--min-auc", 0.99).exit_code == 0
    assert "v1 of <b>s1" in cli(*words, "--max-distance", 0.3).stdout
    assert "needs two samples" in cli(*words, "--paired").stderr
    assert cli(*words, "--fail-if-broken").exit_code == 0


def test_a_sum_of_shares_just_past_one_is_all():
    assert [percent(share) for share in (1 + 2e-16, 1 - 1e-16, -1e-17)] == ["100%", "100%", "0%"]


def test_a_group_that_stands_apart_gets_its_pairs_and_its_segments():
    frame = sites(0, [400] * 4).sample(frac=1, random_state=0).reset_index(drop=True)
    linked, lump = frame.site == "s1", (frame.site == "s3") & (frame.index % 7 == 0)
    frame.loc[linked, "v1"] = (frame.v0 + frame.v1)[linked] / np.sqrt(2)
    frame.loc[lump, ["v0", "v2"]] = frame.loc[lump, ["v0", "v2"]] / 10 + [2.5, -2.5]
    result = dt.compare_groups(frame, "site", **OPTIONS)
    assert ("s1", ("v0", "v1")) in [(pair.group, pair.names) for pair in result.pairs]
    segment = next(segment for segment in result.segments if segment.group == "s3")
    assert (frame.site[list(segment.rows_y)] == "s3").all() and lump[list(segment.rows_y)].mean() > 0.8
    assert "v0 and v1" in str(result) and json.dumps(result.to_dict()["segments"])


def test_many_large_groups_are_checked_on_thinned_tallies_with_the_same_breaks(monkeypatch):
    frame = sites(0, [500] * 5)
    frame.loc[1000:1019, "v1"], frame.loc[2000:2029, "v2"] = -999, np.nan
    exact = dt.compare_groups(frame, "site", **OPTIONS).breaks
    monkeypatch.setattr("discrepant._checks.find._MOST_EXACT", 0)
    thinned = dt.compare_groups(frame, "site", **OPTIONS).breaks
    expected = [("s4", "missing", tuple(range(2000, 2030))), ("s2", "range", tuple(range(1000, 1020)))]
    assert (
        [(b.group, b.kind, b.rows) for b in exact] == [(b.group, b.kind, b.rows) for b in thinned] == expected
    )


def shops(seed, count, rows=150):
    rng = np.random.default_rng(seed)
    n = count * rows
    return pd.DataFrame(
        {
            "site": [f"s{g}" for g in np.arange(n) % count],
            "total": rng.lognormal(3, 0.5, n).round(2),
            "pay": rng.choice(["card", "cash"], n),
            "code": rng.integers(10**12, size=n),
        }
    )


SHARED_FAULTS = {
    "range": ("total", lambda cells: cells * 100),
    "missing": ("total", lambda cells: np.nan),
    "stuck": ("total", lambda cells: 21.375),
    "category": ("pay", lambda cells: "app"),
    "spelling": ("pay", lambda cells: cells.str.upper()),
    "duplicates": (
        "code",
        lambda cells: np.repeat(cells.to_numpy().reshape(-1, 2, 3)[:, :1], 2, axis=1).ravel(),
    ),
}


@pytest.mark.parametrize("thinned", [False, True])
@pytest.mark.parametrize("kind", SHARED_FAULTS)
def test_every_site_of_a_minority_that_shares_a_fault_is_broken(kind, thinned, monkeypatch):
    if thinned:
        monkeypatch.setattr("discrepant._checks.find._MOST_EXACT", 0)
    frame, (column, fault) = shops(0, 7), SHARED_FAULTS[kind]
    rows = frame.index[frame.site.isin(["s0", "s1", "s2"])][: 3 * 24]
    frame.loc[rows, column] = fault(frame.loc[rows, column])
    result = dt.compare_groups(frame, "site", n_resamples=39, rng=0, n_jobs=1)
    assert sorted((b.group, b.column, b.kind) for b in result.breaks) == [
        (f"s{g}", column, kind) for g in range(3)
    ]
    assert sorted(row for found in result.breaks for row in found.rows) == list(rows)


@pytest.mark.parametrize(("cell", "kind"), [("999999", "range"), ("error", "type")])
def test_two_sites_that_share_a_few_stray_cells_are_both_broken(cell, kind):
    frame = shops(0, 5).astype({"total": str})
    frame.loc[[0, 5, 10, 1, 6, 11], "total"] = cell
    breaks = dt.compare_groups(frame, "site", n_resamples=39, rng=0, n_jobs=1).breaks
    assert sorted((b.group, b.kind, b.rows) for b in breaks) == [
        ("s0", kind, (0, 5, 10)),
        ("s1", kind, (1, 6, 11)),
    ]


def species(count):
    """Each kind has an island to itself, and wings that no other kind comes near."""
    rng, kind = np.random.default_rng(0), np.arange(60 * count) % count
    return pd.DataFrame(
        {
            "site": [f"s{g}" for g in kind],
            "island": [f"island {g}" for g in kind],
            "wing": rng.normal(np.array([20, 30, 70])[kind], 1),
            "mass": rng.normal(100 + 10 * kind, 4),
        }
    )


@pytest.mark.parametrize("count", [2, 3])
def test_groups_that_are_unlike_by_nature_differ_and_are_not_broken(count, cli, tmp_path):
    species(count).to_csv(tmp_path / "birds.csv", index=False)
    done = cli("compare", tmp_path / "birds.csv", "--by", "site", "--resamples", 39, "--fail-if-broken")
    assert "The groups differ" in done.stdout
    assert not re.search(r"\b(broken|breaks|new|lost|was|usual|changed|samples)\b", done.stdout, re.I)
    # Two groups may as well be a sound batch and a broken one.
    assert done.exit_code == (3 if count == 2 else 0)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "fault", [lambda wing: wing * 100, lambda wing: -999, lambda wing: 99, lambda wing: 20.5]
)
def test_a_fault_is_a_break_among_unlike_groups_too(count, fault):
    frame = species(count)
    rows = frame.index[frame.site == "s1"][:30]
    frame.loc[rows, "wing"] = fault(frame.wing[rows])
    breaks = dt.compare_groups(frame, "site", n_resamples=39, rng=0, n_jobs=1).breaks
    assert {(found.group, found.column) for found in breaks} == {("s1", "wing")}


def test_two_groups_are_reported_by_the_rows_of_the_table_and_keep_their_json(cli, tmp_path):
    frame = shops(0, 3)
    frame.loc[frame.index[frame.site == "s2"][:40], "pay"] = "app"
    frame.to_csv(tmp_path / "shops.csv", index=False)
    words = ["compare", tmp_path / "shops.csv", "--by", "site", "--resamples", 39]
    for named in ([], ["s0", "s2"], ["s2", "s0"]):
        text = " ".join(cli(*words, *named).stdout.split())
        assert "the table's rows 2, 5, 8" in text and not re.search(r"\b(new|lost)\b", text)
    assert json.loads(cli(*words, "s0", "s2", "--json").stdout)["breaks"][0]["rows"] == list(range(40))


def test_two_camps_differ_from_each_other_and_not_within():
    frame = sites(0, [60] * 4)
    frame["v1"] += 2 * (frame.site > "s1")
    result = dt.compare_groups(frame, "site", **OPTIONS)
    found = {pair.names: pair.column for pair in result.differences if pair.reject}
    assert found == {(a, b): "v1" for a in ("s0", "s1") for b in ("s2", "s3")}
    assert re.search(r"4 of 6 pairs of groups differ\n.*\n +s0, s1 +s2, s3 +0.005 +v1\n", str(result))
    assert "apart" not in str(result)


def test_the_pair_of_two_groups_has_the_verdict_of_both():
    result = dt.compare_groups(sites(0, [30, 30]), "site", **OPTIONS)
    assert [pair.pvalue for pair in result.differences] == [result.pvalue]


def test_a_pairs_statistic_is_that_of_least_squares_within_strata():
    rng = np.random.default_rng(0)
    # One unit in each cell, as in matched sets, so that only the pooled variance exists.
    group, stratum, values = np.tile([0, 1], 9), np.repeat(np.arange(9), 2), rng.normal(size=(18, 4))
    weights = rng.uniform(1, 3, 18)
    design = np.column_stack([group, np.eye(9)[stratum]]) * np.sqrt(weights)[:, None]
    slopes, squares, *_ = np.linalg.lstsq(design, values * np.sqrt(weights)[:, None])
    expected = slopes[0] ** 2 / (squares / 8 * np.linalg.inv(design.T @ design)[0, 0])
    cells = _Cells(group, stratum, weights)
    np.testing.assert_allclose(cells.squared_t(cells.moments(values))[0], expected, rtol=1e-4)
    assert (cells.ceiling(cells.moments(values)) >= expected).all()


def test_equal_groups_are_not_told_apart_by_their_mix_or_by_a_third_group():
    frame = sites(0, [150] * 3, width=1)
    frame["old"] = np.random.default_rng(1).random(450) < np.repeat([0.1, 0.9, 0.5], 150)
    frame["v0"] += frame.old * (3 + 6 * (frame.site == "s2"))
    result = dt.compare_groups(frame, "site", given="old", **OPTIONS)
    assert {pair.names: pair.reject for pair in result.differences}.items() >= {
        (("s0", "s1"), False),
        (("s1", "s2"), True),
    }
