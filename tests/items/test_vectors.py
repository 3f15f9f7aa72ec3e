import corpus
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from tolerances import assert_uniform

import discrepant as dt
from discrepant._table.items.reduction import OfVectors

QUICK = {"n_resamples": 199, "rng": 0, "n_jobs": 1}


@pytest.fixture
def drifted():
    """y has a new cluster in every eighth row."""
    rng = np.random.default_rng(0)
    clusters = rng.integers(5, size=(2, 120))
    clusters[1, ::8] = 9
    return [corpus.unit_vectors(rng, own) for own in clusters]


def test_a_list_is_one_column_however_it_is_stored(drifted, tmp_path):
    x, y = drifted
    plain = dt.compare({"v": x}, {"v": y}, **QUICK)
    assert [(column.name, column.kind) for column in plain.types] == [("v", "vector")]
    assert plain.columns[0].reject and np.mean(np.array(plain.segments[0].rows_y) % 8 == 0) > 0.7
    pl.DataFrame({"v": x.tolist()}).write_parquet(tmp_path / "x.parquet")
    pd.DataFrame({"v": y.tolist()}).to_csv(tmp_path / "y.csv", index=False)
    pairs = [
        (pd.DataFrame({"v": list(x)}), pa.table({"v": y.tolist()})),
        (tmp_path / "x.parquet", tmp_path / "y.csv"),
    ]
    for pair in pairs:
        assert dt.compare(*pair, **QUICK).statistic == pytest.approx(plain.statistic)


def test_a_rotation_changes_nothing(drifted):
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(48, 48)))[0]
    plain, turned = (
        dt.compare(*({"v": own @ m} for own in drifted), **QUICK) for m in (np.eye(48), rotation)
    )
    assert turned.statistic == pytest.approx(plain.statistic, rel=0.02)
    assert set(turned.segments[0].rows_y) == set(plain.segments[0].rows_y)


def test_wide_vectors_keep_their_distances():
    rng = np.random.default_rng(0)
    vectors = 1000 + rng.normal(size=(300, 40)) @ rng.normal(size=(40, 400))
    points = OfVectors(vectors, rng)(vectors)
    ratios = np.linalg.norm(np.diff(points, axis=0), axis=1) / np.linalg.norm(
        np.diff(vectors, axis=0), axis=1
    )
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-3)


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
def test_the_level_holds_for_recurring_vectors_that_one_side_has_rounded():
    rng = np.random.default_rng(0)
    products = corpus.unit_vectors(rng, np.arange(6))
    pvalues = []
    for run in range(30):
        x, y = products[rng.integers(6, size=(2, 30))]
        pvalues.append(dt.compare({"v": x}, {"v": y.astype(np.float16)}, n_resamples=39, rng=run).pvalue)
    assert_uniform(pvalues)


def test_vectors_that_lost_their_normalisation_are_described(drifted):
    x, _ = drifted
    (column,) = dt.compare({"v": x[:60]}, {"v": 4 * x[60:]}, **QUICK).columns
    assert "median norm about 1 -> 4" in column.summary and column.distance == 1


def test_missing_and_wild_vectors(drifted):
    x, y = drifted[0][:60].tolist(), drifted[0][60:].tolist()
    y[:20], y[20] = [None] * 20, [1e300] * 48
    result = dt.compare({"v": pd.Series(x)}, {"v": pd.Series(y)}, **QUICK)
    assert (result.breaks[0].kind, result.breaks[0].n_rows) == ("missing", 20)
    assert "over 100 times the usual in 1 row of the second sample, such as row 20." in str(result)


def test_a_vector_column_that_is_gone_or_ignored_counts_once(drifted):
    x, y = {"v": drifted[0], "n": drifted[0][:, 0]}, {"n": drifted[0][:, 0]}
    assert [(found.kind, found.column) for found in dt.compare(x, y, **QUICK).breaks] == [("gone", "v")]
    assert [column.name for column in dt.compare(x, x, ignore="v", **QUICK).types] == ["v", "n"]


def test_two_widths_are_refused(drifted):
    with pytest.raises(dt.InputError, match="holds 24 numbers, where other rows hold vectors of 48"):
        dt.compare({"v": drifted[0]}, {"v": drifted[1][:, :24]})


def test_a_series_of_vectors_is_seen_to_be_dependent():
    rng = np.random.default_rng(0)
    x, y = ({"v": corpus.unit_vectors(rng, rng.integers(10, size=20).repeat(10))} for _ in range(2))
    assert "Neighbouring rows are alike in 'v'" in " ".join(dt.compare(x, y, **QUICK).notes)
    assert dt.compare(x, y, ordered=True, **QUICK).unit_size >= 10


def test_other_uses_of_lists_keep_a_column_for_each_place(drifted):
    x, y = (own[:, :6] for own in drifted)
    assert dt.mmd2({"v": x}, {"v": y}) == pytest.approx(dt.mmd2(x, y))
    assert len(dt.compare(x, y, **QUICK).columns) == 6
    assert len(dt.compare({"v": x}, {"v": y}, ignore="v[0]", **QUICK).columns) == 5
    assert len(dt.compare({"v": x[:, :3]}, {"v": y[:, :3]}, **QUICK).columns) == 3
