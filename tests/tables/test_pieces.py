"""Where a file is cut into pieces, and how scattered rows are gathered from them."""

import errno
import gc
import tempfile
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from discrepant._engine.workers import Threads
from discrepant._sources import pieces
from discrepant._sources.parquet import Part
from discrepant._sources.regroup import regrouped
from discrepant._sources.source import Source

N = 600
TABLE = pl.DataFrame(
    {
        "n": np.arange(N),
        "town": pl.Series([f"town {k % 7}" for k in range(N)], dtype=pl.Categorical),
        "note": [None if k % 9 == 0 else f"a note of some length, number {k}" for k in range(N)],
        "place": [{"x": k / 2, "open": k % 2 == 0} for k in range(N)],
    }
)


@pytest.fixture(autouse=True)
def pieces_of_100_rows(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_VALUES", 500)


@pytest.mark.parametrize("size", [7, 130, N])
def test_row_groups_are_those_that_pyarrow_finds(tmp_path, size):
    TABLE.write_parquet(tmp_path / "polars", row_group_size=size)
    options = {"write_page_index": True, "sorting_columns": [pq.SortingColumn(0, descending=True)]}
    pq.write_table(TABLE.to_arrow(), tmp_path / "arrow", row_group_size=size, **options)
    for path in tmp_path.iterdir():
        footer = pq.read_metadata(path)
        sizes = [footer.row_group(k).num_rows for k in range(footer.num_row_groups)]
        part = Part(str(path), "x").opened()
        assert part.row_groups() == sizes


def test_pieces_join_small_row_groups_and_cut_large_ones(tmp_path):
    with pq.ParquetWriter(tmp_path / "x.parquet", TABLE.to_arrow().schema) as writer:
        for start, stop in ((0, 40), (40, 90), (90, 90), (90, 220), (220, 250), (250, 550), (550, N)):
            writer.write_table(TABLE[start:stop].to_arrow())
    source = Source.of(tmp_path / "x.parquet", "x", stream=True)
    assert [piece.n_rows for piece in source.pieces] == [90, 130, 30, 100, 100, 100, 50]
    assert_array_equal(source.frame().columns[0], np.arange(N))


def counted(reads, number, reader):
    reads[number] += 1
    return reader()


def no_room():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(("n_jobs", "has_room"), [(1, True), (3, True), (1, False)])
def test_scattered_rows_are_read_once_if_there_is_room_for_a_copy(tmp_path, monkeypatch, n_jobs, has_room):
    TABLE.write_parquet(tmp_path / "x.parquet")
    source, reads = Source.of(tmp_path / "x.parquet", "x", Threads(n_jobs), stream=True), Counter()
    watched = [p._replace(reader=partial(counted, reads, k, p.reader)) for k, p in enumerate(source.pieces)]
    source = replace(source, pieces=watched).take(np.arange(101, N, 2))
    sets = np.sort(np.random.default_rng(0).permutation(250)[:240].reshape(6, 40))
    if not has_room:
        monkeypatch.setattr(tempfile, "TemporaryFile", no_room)
    for part, rows in zip(regrouped(source, list(sets)), 101 + 2 * sets, strict=True):
        frame = part.frame()
        assert_array_equal(frame.lines, rows)
        for column, expected in zip(frame.columns, TABLE[rows].unnest("place"), strict=True):
            assert list(column) == expected.to_list()
    assert reads == dict.fromkeys(range(1, 6), 1 if has_room else 6)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_piece_is_freed_without_the_garbage_collector(suffix, tmp_path):
    """The collector counts objects and not bytes, so pieces in a cycle would pile up to the file's size."""
    getattr(pl.DataFrame({"a": range(100), "b": ["u", "v"] * 50}), f"write_{suffix}")(path := tmp_path / "a")
    (piece,) = Source.of(path, "x", stream=True).pieces
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        piece.read()
        gc.collect()
        assert not any(isinstance(each, pl.DataFrame | pl.LazyFrame | pl.Series) for each in gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
