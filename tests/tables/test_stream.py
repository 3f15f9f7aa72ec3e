import os
import pickle

import numpy as np
import polars as pl
import pytest
from loading import load_table
from numpy.testing import assert_array_equal

from discrepant import InputError, models
from discrepant._engine.workers import Threads
from discrepant._sources import delimited, pieces
from discrepant._sources import source as sources
from discrepant._table import dataset
from discrepant._table.roles import Roles
from discrepant._table.split import Split

N = 600


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_VALUES", 700)
    monkeypatch.setattr(delimited, "HEAD_BYTES", 2000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4000)


def table(seed):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "n": np.arange(N),
            "size": pl.Series(rng.normal(size=N)).scatter([5, 400], None),
            "town": rng.choice(["a", "b; c", "two\nlines"], N),
            "day": rng.integers(9000, size=N).astype("M8[D]"),
            "member": rng.random(N) < 0.5,
        }
    )


def save(frame, kind, path):
    if kind == "folder":
        path.mkdir()
        for part in range(12):
            rows = frame[50 * part : 50 * part + 50]
            rows.select(rows.columns[:: -1 if part == 3 else 1]).write_parquet(path / f"part-{part}.parquet")
    elif kind == "csv":
        text = frame.write_csv(separator=";", decimal_comma=True, date_format="%d/%m/%Y")
        path.write_text(f"Our export\n\n{text}\nSource: the shop\n")
    else:
        getattr(frame, f"write_{kind}")(path)
    return path


def streamed(*paths):
    """A dataset whose subsample has a third of the rows."""
    inputs = [sources.Source.of(path, "x", stream=True) for path in paths]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dataset, "_SAMPLE_VALUES", 1)
        patch.setattr(dataset, "_SAMPLE_ROWS", (sum(source.n_rows for source in inputs) // 3,) * 2)
        return dataset.Dataset.open(inputs, Roles(), Threads(1), np.random.default_rng(0))


def loaded(partitions):
    copies = pickle.loads(pickle.dumps(partitions))
    return np.concatenate([table.values for partition in copies for _, table in partition.tables()])


@pytest.mark.parametrize("kinds", [("parquet", "csv"), ("folder", "ndjson")])
def test_partitions_equal_the_table_in_memory(tmp_path, kinds):
    paths = [save(table(side), kind, tmp_path / kind) for side, kind in enumerate(kinds)]
    opened, whole = streamed(*paths), load_table(table(0), table(1))
    assert (*opened.sizes, opened.subsample.columns) == (N, N, whole.columns)
    assert len(opened.partitions) > 8
    assert_array_equal(opened.subsample.values, whole.values[opened.rows])
    assert_array_equal(loaded(opened.partitions), whole.values)
    for partition in opened.partitions:
        ((portion, rows),) = partition.tables()
        assert_array_equal(rows.values[0], whole.values[N * portion.sample + portion.start])


@pytest.mark.parametrize("order", "CF")
def test_arrays_stream_in_either_order(tmp_path, order):
    images = np.random.default_rng(0).normal(size=(N, 2, 3)).astype(np.float32)
    np.save(tmp_path / "a.npy", np.asarray(images, order=order))
    assert_array_equal(loaded(streamed(tmp_path / "a.npy").partitions), images.reshape(N, 6))


def test_a_category_outside_the_subsample_has_its_own_level(tmp_path):
    path = save(pl.DataFrame({"c": [*"ab" * 50, *"cdefghij"]}), "parquet", tmp_path / "a")
    opened = streamed(path, path)
    assert len(np.unique(opened.subsample.values)) < 10
    assert opened.subsample.columns[0].levels == tuple("abcdefghij")
    assert loaded(opened.partitions)[98:108, 0].tolist() == list(range(10))


def test_faults_outside_the_subsample_are_named(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("a,b\n" + "0.5,1.5\n" * 1000 + "oops,1.5\n" + "0.5,1.5\n" * 1001)
    partitions = streamed(path, path).partitions
    with pytest.raises(InputError, match="line 1002, column 'a' holds 'oops'"):
        loaded(partitions)
    path.write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="changed"):
        loaded(partitions)


def test_a_streamed_fit_refuses_missing_values(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "STREAM_ABOVE", 0)
    with pytest.raises(InputError, match="row 390, column 'size'"):
        models.GaussianGraph().fit(save(table(0)[10:], "parquet", tmp_path / "a"))


def test_the_groups_of_one_file_are_read_in_one_pass(tmp_path):
    split = Split.of(
        sources.Source.of(save(table(0), "csv", tmp_path / "a"), "x", stream=True), "town", Threads(1)
    )
    opened = dataset.Dataset.open(split.sources(range(3), ""), Roles(), Threads(1), np.random.default_rng(0))
    assert len(opened.partitions) == len(split.source.pieces) > 3
    whole = load_table(table(0)).values[np.argsort(split.codes, kind="stable")]
    assert_array_equal(opened.held().whole.values, whole)
    assert_array_equal(opened.values([2, 0], Threads(1)), whole[:, [2, 0]])


def test_only_large_files_stream(tmp_path, monkeypatch):
    path = save(table(0), "parquet", tmp_path / "a")
    monkeypatch.setattr(sources, "STREAM_ABOVE", 7 * N)
    assert sources.should_stream(path, path)
    assert not sources.should_stream(path, table(0))
    monkeypatch.setattr(sources, "_LONG_ROWS", N - 1)
    assert sources.should_stream(path, table(0))


@pytest.mark.parametrize("name", ["b", "^.*$", "point.x", "year"])
def test_one_column_of_parquet_is_read_without_the_others(tmp_path, name):
    frame = pl.DataFrame({"a": [1, 2], "b": [3, 4], "^.*$": [5, 6], "point": [{"x": 7}, {"x": 8}]})
    (tmp_path / "year=2020").mkdir()
    frame.write_parquet(tmp_path / "year=2020" / "a.parquet")
    source = sources.Source.of(tmp_path, "x", stream=True)
    whole = source.frame()
    assert list(source.frame([name]).columns[0]) == list(whole.columns[whole.names.index(name)])
    assert source.pieces[0].only([name]).read().names == (whole.names if name == "point.x" else [name])


def test_partitions_have_the_fields_of_the_table_in_memory(tmp_path):
    rng = np.random.default_rng(0)

    def export(step, **columns):
        return pl.DataFrame(
            {
                "tenths": rng.integers(10, size=N) * step,
                "shop": [f"S{k}" for k in rng.integers(250, size=N)],
                "token": [f"t{k:x}" for k in rng.integers(2**60, size=N)],
                **columns,
            }
        )

    x = export(0.1, size=rng.normal(size=N), old=np.ones(N))
    y = export(float(np.float32(0.1)), size=["large"] * N)
    paths = save(x, "parquet", tmp_path / "x"), save(y, "csv", tmp_path / "y")
    opened, whole = streamed(*paths), load_table(x, y)
    assert opened.subsample.columns == whole.columns and len(np.unique(whole.values[:, 0])) == 10
    assert [field.role for field in opened.subsample.fields] == [field.role for field in whole.fields]
    assert_array_equal(loaded(opened.partitions), whole.values)
    for partition in opened.partitions:
        ((portion, some),) = partition.tables()
        rows = slice(portion.start, portion.start + len(some.values))
        expected = [field.parts[portion.sample] for field in whole.fields]
        for field, part in zip(some.fields, filter(None, expected), strict=True):
            assert_array_equal(field.parts[0].values, part.values[rows])
            assert (field.parts[0].unreadable is None) == (part.unreadable is None)


@pytest.mark.parametrize("kind", ["parquet", "csv", "npy"])
def test_a_file_rewritten_between_passes_is_refused(tmp_path, kind):
    path = tmp_path / f"a.{kind}"

    def write(value):
        frame = pl.DataFrame({"a": [value] * N, "b": [value] * N})
        np.save(path, frame.to_numpy()) if kind == "npy" else save(frame, kind, path)

    write(1.5)
    os.utime(path, (0, 0))
    partitions = streamed(path, path).partitions
    write(2.5)
    with pytest.raises(InputError, match="changed while"):
        loaded(partitions)


def test_comments_and_rows_of_missing_values_stream(tmp_path):
    rng = np.random.default_rng(0)
    values = np.where(rng.random((N, 1)) < 0.1, np.nan, rng.normal(size=(N, 2)))
    values[-1] = 1.5
    lines = [f"{a},{b}".replace("nan", "") for a, b in values]
    path = tmp_path / "a.csv"
    path.write_text("\n".join(["# one", "# two", "a,b", *lines[:300], "# three", *lines[300:]]))
    partitions = streamed(path, path).partitions
    assert len(partitions) > 6
    assert_array_equal(loaded(partitions), np.r_[values, values])
