"""Survey weights and counts of equal rows, through every task that takes them."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import discrepant as dt
from discrepant._cli import app
from discrepant._inference.designs.weighted import weighted
from discrepant._sources import pieces, source
from discrepant._table import dataset

QUICK = {"n_resamples": 99, "rng": 0, "n_jobs": 1}


def survey(rng, n, retired=0.1, shift=0.0):
    """A tenth of the population is retired and has no wage. The weights restore that share."""
    old = rng.random(n) < retired
    weight = np.where(old, 0.1 / retired, 0.9 / (1 - retired))
    wage = np.where(old, np.nan, rng.lognormal(size=n))
    kind = np.where(old, "retired", rng.choice(["a", "b"], n))
    return pd.DataFrame(
        {"age": rng.normal(40 + 30 * old + shift, 8), "kind": kind, "wage": wage, "w": weight}
    )


def unit_sums(weights, features, rng, clusters=()):
    units = weighted(weights, clusters, "row", 99, rng).units
    sums = np.zeros((len(units.sizes), 1, features[0].shape[1]))
    for s, rows in enumerate(features):
        numbers = np.arange(len(rows))
        np.add.at(sums[:, 0], units.locate(s, numbers), rows * units.locate.weights(s, numbers)[:, None])
    return units.flips, sums


@pytest.mark.parametrize("sizes", [(7, 12), (7, 12, 9)])
def test_the_weighted_terms_match_a_loop_over_pairs(sizes):
    rng = np.random.default_rng(0)
    weights, features = [rng.lognormal(size=n) for n in sizes], [rng.normal(size=(n, 3)) for n in sizes]
    flips, sums = unit_sums(weights, features, rng)
    effective = np.array([w.sum() ** 2 / (w @ w) for w in weights])
    parts = effective / effective.sum()
    centre = parts @ [np.average(f, 0, w) for f, w in zip(features, weights, strict=True)]

    def mean_product(s, t):
        pairs = np.outer(weights[s], weights[t]) * (1 - (s == t) * np.eye(sizes[s], sizes[t]))
        return np.average((features[s] - centre) @ (features[t] - centre).T, weights=pairs)

    products = np.array([[mean_product(s, t) for t in range(len(sizes))] for s in range(len(sizes))])
    expected = [
        n * gap @ products @ gap for n, gap in zip(effective, np.eye(len(sizes)) - parts, strict=True)
    ]
    assert flips.terms(sums, np.ones((1, 3))).by_sample.values[0, :, 0] == pytest.approx(expected)


def test_a_small_sample_that_lacks_a_rare_value_raises_no_alarm():
    rng, rejections = np.random.default_rng(1), 0
    for _ in range(200):
        weights = [rng.lognormal(0, 0.5, n) for n in (100, 2000)]
        flips, sums = unit_sums(weights, [1.0 * (rng.random((n, 1)) < 0.01) for n in (100, 2000)], rng)
        values = flips.terms(sums, np.ones((1, 1))).between.values[0, 0]
        rejections += np.mean(values >= values[0]) <= 0.05
    assert rejections <= 20  # Over a third of the small samples have no such value.


def test_weights_correct_a_biased_sample_and_weigh_its_figures():
    rng = np.random.default_rng(2)
    plain, biased = survey(rng, 300).drop(columns="w"), survey(rng, 400, 0.6)
    assert dt.compare(plain, biased.drop(columns="w"), **QUICK).breaks
    result = dt.compare(plain, biased, weights="w", **QUICK)
    assert not (result.reject or result.breaks or result.pairs or result.segments or result.effect.auc)
    assert result.effective_rows == pytest.approx((300, biased.w.sum() ** 2 / (biased.w**2).sum()))
    assert "Weighted" in str(result) and "sign flips" in result.report().to_html()
    columns = {column.name: column for column in result.columns}
    gaps = [
        np.mean(plain.age <= v) - np.average(biased.age <= v, weights=biased.w)
        for v in [*plain.age, *biased.age]
    ]
    assert columns["age"].distance == pytest.approx(np.abs(gaps).max())
    assert columns["wage"]._histogram.y[-1] == pytest.approx(np.average(biased.wage.isna(), weights=biased.w))
    assert all(column.low == 0 for column in result.columns)


def test_a_fault_is_still_a_break_and_streaming_changes_nothing(tmp_path, monkeypatch):
    rng = np.random.default_rng(3)
    x, y = survey(rng, 200, 0.3), survey(rng, 200, 0.5)
    y.loc[:40, "age"] = -999
    held = dt.compare(x, y, weights="w", **QUICK)
    assert [found.column for found in held.breaks] == ["age"]
    paths = [tmp_path / "x.parquet", tmp_path / "y.parquet"]
    x.to_parquet(paths[0]), y.to_parquet(paths[1])
    monkeypatch.setattr(source, "STREAM_ABOVE", 10)
    streamed = dt.compare(*paths, weights="w", **QUICK)
    assert [(c.name, c.pvalue, c.distance) for c in streamed.columns] == [
        (c.name, c.pvalue, c.distance) for c in held.columns
    ]
    assert [found.column for found in streamed.breaks] == ["age"]


@pytest.mark.parametrize("factor", [1, 100])
def test_sampling_by_size_is_no_new_unit(factor):
    # A lognormal that is sampled in proportion to its size is the same lognormal, multiplied.
    rng, variance = np.random.default_rng(0), np.log(10)
    x, y = (rng.lognormal(mean, variance**0.5, 1000) for mean in (0, variance))
    result = dt.compare({"size": x}, {"size": y * factor, "w": 1 / y}, weights="w", **QUICK)
    assert any("multiplied" in found.summary for found in result.breaks) == (factor > 1)
    assert any("Every row of the first sample has the same weight" in note for note in result.notes)


def test_rows_of_no_weight_neither_make_nor_hide_a_break():
    rng = np.random.default_rng(0)
    x, y = (pd.DataFrame({"a": rng.normal(size=400), "w": rng.uniform(1, 2, 400)}) for _ in "xy")
    x.loc[:199, ["a", "w"]], y.loc[:49, ["a", "w"]] = [np.nan, 0], [-999, 0]
    y.loc[200:, "a"] = np.nan
    result = dt.compare(x, y, weights="w", groups=[np.arange(400), 400 + np.arange(400)], **QUICK)
    assert [(found.kind, found.sample, found.rows[0]) for found in result.breaks] == [("missing", "y", 200)]
    assert (result.n_x, result.n_y) == (200, 350)


def test_counts_that_one_table_names_otherwise_are_refused():
    with pytest.raises(dt.InputError, match="no column 'n' of counts"):
        dt.compare({"a": [0, 1], "n": [90, 10]}, {"a": [0, 1], "count": [10, 90]}, counts="n")


def test_equal_weights_change_nothing():
    x, y = np.random.default_rng(4).normal(size=(2, 30, 2))
    result = dt.compare(x, y, weights=(np.full(30, 7.0), None), **QUICK)
    assert result.statistic == dt.compare(x, y, **QUICK).statistic and result.exact


def test_weighted_groups_may_share_clusters():
    rng = np.random.default_rng(5)
    parts = [survey(rng, 200, retired, shift) for retired, shift in ((0.6, 0), (0.2, 0), (0.3, 10))]
    table = pd.concat(parts).assign(site=np.repeat(list("pqr"), 200), psu=rng.integers(40, size=600))
    result = dt.compare_groups(table, "site", weights="w", groups="psu", **QUICK)
    assert [group.name for group in result.groups if group.reject] == ["r"]
    assert not result.breaks and all(group.auc is None for group in result.groups)


@pytest.mark.parametrize(
    ("value", "fault"),
    [(-1, "negative"), (np.nan, "missing"), (np.inf, "infinite"), ("many", "not a number")],
)
def test_a_bad_weight_is_named_by_its_row(value, fault):
    x = {"v": [1.5, 2, 3, 4], "w": [1, 2, value, 1]}
    with pytest.raises(dt.InputError, match=f"weight is {fault} in y, row 2, column 'w'"):
        dt.compare({"v": [1.5, 2, 3]}, x, weights="w")


@pytest.mark.parametrize(
    "other", [{"given": "age"}, {"paired": True}, {"method": "quadratic"}, {"text": "kind"}]
)
def test_what_cannot_be_weighted_is_refused(other):
    x = survey(np.random.default_rng(6), 40, 0.5)
    with pytest.raises(dt.InputError, match="weights"):
        dt.compare(x, x, weights="w", **other)


def tally(rng, shares, total):
    table = pd.DataFrame({"browser": np.repeat(list("abcde"), 4), "stars": np.tile([1.0, 2, 3, np.nan], 5)})
    return table.assign(count=rng.multinomial(total, shares / shares.sum()))


def expanded(table):
    return table.loc[table.index.repeat(table["count"])].drop(columns="count").reset_index(drop=True)


def figures(result):
    return sorted((c.name, c.distance, c.low, c.high, c.summary, c._histogram) for c in result.columns)


def test_counts_give_the_result_of_the_repeated_rows(monkeypatch):
    rng, shares = np.random.default_rng(7), np.arange(20.0)
    x, y = tally(rng, shares, 700), tally(rng, shares[::-1], 900)
    assert "counts='count'" in str(dt.compare(x, y, **QUICK))
    expected = dt.compare(expanded(x), expanded(y), independent=True, **QUICK)
    result = dt.compare(x, y, counts="count", **QUICK)
    assert (result.statistic, result.n_x, result.exact) == (expected.statistic, 700, True)
    assert figures(result) == figures(expected)
    assert all(row.index < 20 for row in result.rows) and all(max(b.rows) < 20 for b in result.breaks)
    assert not any("looks like" in note for note in expected.notes)

    monkeypatch.setattr(pieces, "PIECE_VALUES", 1500)
    monkeypatch.setattr(dataset, "_SAMPLE_ROWS", (400, 400))
    streamed = dt.compare(x, y, counts="count", method="linear", **QUICK)
    assert streamed.reject and any("come from 400" in note for note in streamed.notes)
    assert [figure[:4] for figure in figures(streamed)] == [figure[:4] for figure in figures(expected)]


def test_a_group_may_be_one_counted_row():
    table = {"arm": list("ppqqr"), "cured": [True, False, True, False, True], "n": [50, 50, 48, 52, 70]}
    result = dt.compare_groups(table, "arm", counts="n", **QUICK)
    assert [(group.name, group.n_rows) for group in result.groups if group.reject] == [("r", 70)]


def test_the_commands_take_counts_and_weights(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text(
        "arm,dose,n\n" + "".join(f"{'pq'[i % 2]},{i // 2 % 7 + 0.5},{1 + i % 5}\n" for i in range(40))
    )
    for flags, expected in (
        (["--counts", "n"], "60 rows of arm = p"),
        (["--counts", "n", "--kernel", "gaussian"], "60 rows of arm = p"),
        (["--weights", "n"], "worth 16 and 16"),
        (["--weights", "n", "--kernel", "gaussian"], "worth 16 and 16"),
    ):
        run = CliRunner().invoke(app, ["compare", str(path), "--by", "arm", "--resamples", "99", *flags])
        assert run.exit_code == 0 and expected in run.output, run.output


def test_a_count_must_be_whole():
    with pytest.raises(dt.InputError, match="not a whole number in x, row 1"):
        dt.compare({"a": [1, 2], "n": [3, 0.5]}, {"a": [1, 2], "n": [1, 1]}, counts="n")


def test_mmd_test_takes_counts_and_weights():
    rng = np.random.default_rng(8)
    x, y, counts = *rng.normal(size=(2, 300, 2)), tuple(rng.integers(3, size=(2, 300)))
    expected = dt.mmd_test(x.repeat(counts[0], 0), y.repeat(counts[1], 0), independent=True, **QUICK)
    result = dt.mmd_test(x, y, counts=counts, **QUICK)
    assert result.statistic == pytest.approx(expected.statistic, abs=1e-7)
    assert result.null_distribution.std() == pytest.approx(expected.null_distribution.std(), rel=0.5)

    w, kernel = rng.lognormal(size=300), result.kernel
    result = dt.mmd_test({"a": x[:, 0], "b": x[:, 1], "w": w}, y, weights="w", kernel=kernel, **QUICK)
    apart = 1 - np.eye(300)
    within = np.average(kernel(x, x), weights=np.outer(w, w) * apart) + np.average(
        kernel(y, y), weights=apart
    )
    assert result.statistic == pytest.approx(within - 2 * np.average(kernel(x, y).mean(axis=1), weights=w))
    assert not result.exact and "Weighted" in str(result)


def test_impact_estimates_the_metric_of_the_weighted_rows():
    rng = np.random.default_rng(9)

    def table(spread):
        x = rng.normal(0, spread, 1500)
        chance = 1 / (1 + np.exp(-2 * x))
        return pd.DataFrame({"x": x, "p": chance, "y": rng.random(len(x)) < chance})

    reference, current = table(0.5), table(1.0)
    current["w"] = np.exp(-1.5 * current.x**2)  # This makes its spread that of the reference.
    result = dt.impact(
        reference, current, target="y", score="p", weights="w", metric="accuracy", rng=0, n_jobs=1
    )
    accuracy = result.metrics["accuracy"]
    assert accuracy.observed == pytest.approx(np.average((current.p >= 0.5) == current.y, weights=current.w))
    assert accuracy.estimate == pytest.approx(accuracy.reference, abs=0.02)


def test_impact_of_counted_rows_is_that_of_the_repeated_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    chance = 1 / (1 + np.exp(-2 * x))
    table = pd.DataFrame({"x": x, "p": chance, "y": rng.random(300) < chance, "n": rng.integers(4, size=300)})
    table.loc[280:, "x"] = np.nan
    given = table[:150], table[150:].drop(columns="y")
    repeated = [
        part.loc[part.index.repeat(part.n)].drop(columns="n").reset_index(drop=True) for part in given
    ]
    options = {"target": "y", "score": "p", "rng": 0, "n_jobs": 1}
    result = dt.impact(*(part.reset_index(drop=True) for part in given), counts="n", **options)
    assert result.metrics == dt.impact(*repeated, independent=True, **options).metrics
    assert set(result.breaks[0].rows) == set(130 + np.flatnonzero(table.n[280:]))
