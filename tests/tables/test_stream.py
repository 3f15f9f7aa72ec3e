import os
import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from discrepant import InputError
from discrepant._sources import delimited, pieces
from discrepant._table import stream
from discrepant._table.load import load_table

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


def every_third(n_x, n_y, width):
    return np.arange(0, n_x + n_y, 3)


def loaded(partitions):
    return np.concatenate([pickle.loads(pickle.dumps(partition)).load() for partition in partitions])


@pytest.mark.parametrize("kinds", [("parquet", "csv"), ("folder", "ndjson")])
def test_partitions_equal_the_table_in_memory(tmp_path, kinds):
    paths = [save(table(side), kind, tmp_path / kind) for side, kind in enumerate(kinds)]
    opened, whole = stream.open_stream(*paths, choose=every_third), load_table(table(0), table(1))
    assert (opened.n_x, opened.n_y, opened.sample.columns) == (N, N, whole.columns)
    assert len(opened.partitions) > 8
    assert_array_equal(opened.sample.values, whole.values[::3])
    assert_array_equal(loaded(opened.partitions), whole.values)
    for partition in opened.partitions:
        assert_array_equal(partition.load()[0], whole.values[N * partition.sample + partition.start])


@pytest.mark.parametrize("order", "CF")
def test_arrays_stream_in_either_order(tmp_path, order):
    images = np.random.default_rng(0).normal(size=(N, 2, 3)).astype(np.float32)
    np.save(tmp_path / "a.npy", np.asarray(images, order=order))
    names, partitions = stream.numeric_partitions(tmp_path / "a.npy", ignore=["0"])
    assert names == list("12345")
    assert_array_equal(loaded(partitions), images.reshape(N, 6)[:, 1:])


def test_a_category_outside_the_subsample_has_its_own_level(tmp_path):
    path = save(pl.DataFrame({"c": ["a", "rare", *"b" * 10]}), "parquet", tmp_path / "a")
    opened = stream.open_stream(path, path, choose=every_third)
    assert opened.sample.columns[0].levels == ("a", "b", "rare")
    assert opened.partitions[0].load()[:3, 0].tolist() == [0, 2, 1]


def test_faults_outside_the_subsample_are_named(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("a,b\n" + "0.5,1.5\n" * 1000 + "oops,1.5\n" + "0.5,1.5\n" * 1001)
    partitions = stream.open_stream(path, path, choose=every_third).partitions
    with pytest.raises(InputError, match="line 1002, column 'a' holds 'oops'"):
        loaded(partitions)
    path.write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="changed"):
        loaded(partitions)


def test_a_streamed_fit_refuses_missing_values(tmp_path):
    _, partitions = stream.numeric_partitions(save(table(0)[10:], "parquet", tmp_path / "a"))
    with pytest.raises(InputError, match="row 390, column 'size'"):
        loaded(partitions)


def test_only_large_files_stream(tmp_path, monkeypatch):
    path = save(table(0), "parquet", tmp_path / "a")
    monkeypatch.setattr(stream, "STREAM_ABOVE", 7 * N)
    assert stream.should_stream(path, path)
    assert not stream.should_stream(path, table(0))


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
    opened, whole = stream.open_stream(*paths, choose=lambda *_: np.arange(0, 2 * N, 4)), load_table(x, y)
    assert opened.sample.columns == whole.columns and len(np.unique(whole.values[:, 0])) == 10
    assert [field.role for field in opened.sample.fields] == [field.role for field in whole.fields]
    assert_array_equal(loaded(opened.partitions), whole.values)
    for partition in opened.partitions:
        rows = slice(partition.start, partition.start + partition.n_rows)
        expected = [field.parts[partition.sample] for field in whole.fields]
        for field, part in zip(partition.table().fields, filter(None, expected), strict=True):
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
    partitions = stream.open_stream(path, path, choose=every_third).partitions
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
    partitions = stream.open_stream(path, path, choose=every_third).partitions
    assert len(partitions) > 6
    assert_array_equal(loaded(partitions), np.r_[values, values])
