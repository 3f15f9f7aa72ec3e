"""How often a monitor reads a streamed file, and how much of it is held at once."""

import os
import weakref
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import discrepant as dt
from discrepant._sources import pieces, source
from discrepant._sources.keeping import keeping_column
from discrepant._sources.source import Source

ROWS, STRETCH = 50, 120  # of a day, and about those of a piece and of a stretch


def days(first, count):
    u, v = np.random.default_rng(first).normal(size=(2, count * ROWS))
    return pl.DataFrame({"day": first + np.arange(count).repeat(ROWS), "u": u, "v": v})


class Watched:
    """A streamed file that counts the reads of each whole piece, and the most pieces that were alive."""

    def __init__(self, path):
        self.reads, self.columns, self.most_alive = Counter(), [], 0
        opened = Source.of(path, "x", stream=True)
        readers = [type(piece.reader)(self.read, k, piece) for k, piece in enumerate(opened.pieces)]
        watched = [piece._replace(reader=r) for piece, r in zip(opened.pieces, readers, strict=True)]
        self.source = replace(opened, pieces=watched)

    def read(self, k, piece, names=()):
        frame = piece.only(names).read()
        if len(frame.names) > 1:
            self.reads[k] += 1
            self.columns.append(weakref.ref(frame.columns[-1]))
            self.most_alive = max(self.most_alive, sum(column() is not None for column in self.columns))
        return frame


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_judged_file_is_read_once_and_never_held_whole(tmp_path, monkeypatch, shuffled):
    monitor, n_days = dt.Monitor(days(0, 20), time="day", every=1, false_alarm_every=20, rng=0), 36
    table = days(20, n_days).with_columns(u=pl.col("u") + 100 * (pl.col("day") >= 20 + n_days - 3))
    table.sample(fraction=1, shuffle=shuffled, seed=0).write_parquet(tmp_path / "x.parquet")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
    monkeypatch.setattr(source, "STREAM_ABOVE", 16 * STRETCH * table.width)
    monkeypatch.setattr(pieces, "PIECE_VALUES", STRETCH * table.width)
    sizes, frame = [], Source.frame
    monkeypatch.setattr(Source, "frame", lambda self: sizes.append(self.n_rows) or frame(self))
    file = Watched(tmp_path / "x.parquet")
    steps = monitor.run(file.source)

    assert [step.n_rows for step in steps] == [ROWS] * n_days and all(step.breaks for step in steps[-3:])
    assert max(sizes) <= STRETCH + ROWS and file.most_alive <= 3 < len(file.source.pieces) / 4
    # A sorted file gives the rows of a suspect day again, and a shuffled one's come from the copy.
    assert max(file.reads.values()) <= (1 if shuffled else 2)


def test_a_kept_column_of_text_is_not_parsed_again(tmp_path):
    days(0, 3).write_csv(tmp_path / "x.csv")
    file = Watched(tmp_path / "x.csv")
    kept = keeping_column(file.source, "day")
    assert kept.frame().names == ["day", "u", "v"]
    assert kept.frame(["day"]).columns[0].to_list() == [str(day) for day in range(3) for _ in range(ROWS)]
    assert file.reads == {0: 1}
    assert kept.frame(["day", "v"]).names == ["day", "v"]
