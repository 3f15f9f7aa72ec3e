"""One table reads the same from every container, and a damaged one is never read in part."""

import bz2
import datetime as dt
import gzip
import io
import json
import lzma
import re
import tarfile
import zipfile
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from discrepant import InputError
from discrepant._sources import pieces
from discrepant._sources.folders import local_files
from discrepant._sources.frame import File
from discrepant._sources.source import Source, as_frame
from discrepant._table.load import build_table

N = 60
TIMES = [
    dt.datetime(1, 1, 1),
    dt.datetime(1500, 6, 1, 12),
    dt.datetime(2020, 3, 4, 5),
    dt.datetime(9999, 12, 31),
]
PLAIN = ("size", "count", "flag", "word")
FLAT = (*PLAIN, "price", "time", "day", "zoned", "clock")
NESTED = ("tags", "scores", "point", "place")
EVERY = (*FLAT, *NESTED, "took")


def drawn(rng):
    """Columns of Python values. Each has scattered blanks, and a run of them that can fill a partition."""
    choices = {
        "size": rng.normal(size=N).round(6).tolist(),
        "count": [-3, 0, 70_000],
        "flag": [True, False],
        "word": ["Zürich", "a, b", 'two\n"lines"', "上海"],
        "price": [Decimal("0.10"), Decimal("1234.50")],
        "time": TIMES,
        "day": [time.date() for time in TIMES],
        "zoned": [
            dt.datetime(year, 5, 6, tzinfo=dt.timezone(dt.timedelta(hours=5.5))) for year in (1960, 2400)
        ],
        "clock": [dt.time(0, 0, 1), dt.time(18, 30)],
        "tags": [[], ["red"], ["red", None, "blue"]],
        "scores": [[1, 2], [1.5, None], [3]],
        "point": [[0.5, 1.5], [2.5, None]],
        "place": [{"x": 1.5, "town": "Rome", "since": TIMES[1]}, {"x": 2, "town": None, "since": TIMES[2]}],
        "took": [dt.timedelta(seconds=0.25), dt.timedelta(days=400)],
    }
    columns = {}
    for name, values in choices.items():
        blank = (rng.random(N) < 0.1) | ((np.arange(N) - rng.integers(N)) % N < N // 3)
        columns[name] = [None if gone else values[rng.integers(len(values))] for gone in blank]
    return columns | {"batch": sorted(rng.choice(["a", "b c"], N).tolist())}


def records(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def written(write, **options):
    write(packed := io.BytesIO(), **options)
    return packed.getvalue()


def csv(columns):
    text = pd.DataFrame(columns).to_csv(index=False)
    return re.sub(r"\b1(?=-\d\d-\d\d)", "0001", text).encode()  # Older libraries do not pad the year 1.


def arrow_stream(columns):
    table, packed = pa.table(columns), io.BytesIO()
    with pa.ipc.new_stream(packed, table.schema) as writer:
        writer.write_table(table, max_chunksize=7)
    return packed.getvalue()


def in_streams(module):
    return lambda columns: b"".join(
        map(module.compress, map(bytes, np.array_split(bytearray(csv(columns)), 3)))
    )


def zipped(columns):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", csv(columns))
    return packed.getvalue()


def tarred(columns):
    member = tarfile.TarInfo("a.csv")
    member.size = len(csv(columns))
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(csv(columns)))
    return packed.getvalue()


def partitioned(columns, path, rng):
    """Write parts whose types are inferred one by one, as a nightly job's are. One lies behind a link."""
    batch = columns["batch"]
    edges = sorted({0, N, batch.count("a"), *rng.integers(N, size=6).tolist()})
    for k, (start, stop) in enumerate(pairwise(edges)):
        part = {name: values[start:stop] for name, values in columns.items() if name != "batch"}
        if rng.random() < 0.5:  # as pandas types a column with no values
            part = {
                name: v if any(c is not None for c in v) else [np.nan] * len(v) for name, v in part.items()
            }
        folder = path / f"batch={batch[start].replace(' ', '%20')}"
        folder.mkdir(parents=True, exist_ok=True)
        options = {"use_deprecated_int96_timestamps": True, "store_schema": False} if k % 2 else {}
        table = pa.table(part).select(rng.permutation(list(part)) if k else list(part))
        pq.write_table(table, folder / f"{k}.parquet", row_group_size=5, **options)
    folder.symlink_to(folder.rename(path.parent / "elsewhere"))
    (path / "loop").symlink_to(path)
    (path / "up").symlink_to(path.parent)
    return path


# Each container, with the columns whose types it can hold.
IN_MEMORY = {
    "records": (records, EVERY),
    "pandas": (pd.DataFrame, EVERY),
    "pandas from Arrow": (lambda columns: pa.table(columns).to_pandas(), EVERY),
    "pyarrow": (pa.table, EVERY),
}
COMPRESSED = {
    "gzip": (in_streams(gzip), PLAIN),
    "bzip2": (in_streams(bz2), PLAIN),
    "xz": (in_streams(lzma), PLAIN),
    "zip": (zipped, PLAIN),
    "tar.gz": (tarred, PLAIN),
}
WITH_CHECKSUM = COMPRESSED | {"xlsx": (lambda columns: written(pl.DataFrame(columns).write_excel), PLAIN)}
WITH_END_MARK = {
    "Parquet": (lambda columns: written(lambda to: pq.write_table(pa.table(columns), to)), EVERY),
    "Arrow file": (lambda columns: written(pl.DataFrame(pa.table(columns)).write_ipc), EVERY),
    "Arrow stream": (arrow_stream, EVERY),
    "JSON": (lambda columns: json.dumps(records(columns), default=str).encode(), FLAT + NESTED),
}
FILES = WITH_CHECKSUM | WITH_END_MARK | {"CSV": (csv, (*FLAT, "took"))}


def assert_same(columns, other):
    """Check the two together, as `compare` reads them, and one after the other, as a monitor does."""
    first, second = as_frame(columns, "x"), as_frame(other, "y")
    table = build_table([first, second])[0]
    assert [column.name for column in table.types if column.left_out] == []
    assert_array_equal(*table.split(table.values))
    alone, schema = build_table([second])
    assert_array_equal(schema.encode(first).values, alone.values)
    return table


@pytest.mark.parametrize(("seed", "container"), list(enumerate([*IN_MEMORY, *FILES, "partitions"])))
def test_a_table_reads_the_same_from_every_container(tmp_path, monkeypatch, container, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "table"
    columns = drawn(rng)
    if container == "partitions":
        del columns["took"]  # Spark's files, which have no Arrow schema, cannot hold it.
        monkeypatch.setattr(pieces, "PIECE_VALUES", 100)
        streamed = Source.of(partitioned(columns, path, rng), "y", stream=True)
        assert len({tuple(sorted(piece.read().names)) for piece in streamed.pieces}) == 1
        assert_same(pa.table(columns), streamed)
        table = assert_same(pa.table(columns), path)
        seconds = [
            np.nan if t is None else (t - dt.datetime(1970, 1, 1)).total_seconds() for t in columns["time"]
        ]
        assert_array_equal(table.values[N:, [c.name for c in table.columns].index("time")], seconds)
        return
    store, names = (IN_MEMORY | FILES)[container]
    columns = {name: columns[name] for name in ("batch", *names)}
    if container in IN_MEMORY:
        assert_same(pa.table(columns), store(columns))
        return

    def cells(content):
        path.write_bytes(content)
        return [list(map(str, column)) for column in as_frame(path, "y").columns]

    whole = cells(stored := store(columns))
    if container in COMPRESSED:
        assert whole == cells(csv(columns))
    else:
        assert_same(pa.table(columns), path)
    for place in rng.integers(16, len(stored), size=0 if container == "CSV" else 10):
        flipped = stored[:place] + bytes([stored[place] ^ 1 << rng.integers(8)]) + stored[place + 1 :]
        for damaged in (stored[:place], flipped)[: 1 + (container in WITH_CHECKSUM)]:
            try:
                assert cells(damaged) == whole
            except InputError as error:
                assert str(path) in str(error)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (np.float16([0.5]), [1e6], [0.5, 1e6]),
        (
            np.array([2**63 - 1], "M8[ns]"),
            TIMES[:1],
            [dt.datetime(2262, 4, 11, 23, 47, 16, 854775), TIMES[0]],
        ),
        (np.int8([1]), np.float32([0.5]), [1, 0.5]),
        ([1.5], ["2.5"], [1.5, 2.5]),
        ([2**60 + 1], [None], [2**60 + 1, None]),
        (pd.Categorical(["a"]), [np.nan], ["a", None]),
        (np.array(["2020"], "M8[ns]"), [TIMES[-1]], [dt.datetime(2020, 1, 1), TIMES[-1]]),
        (np.array(["2020"], "M8[ns]"), [TIMES[0].date()], [dt.datetime(2020, 1, 1), TIMES[0]]),
        (pd.to_datetime(["2020-01-01 01:00+01:00"]), TIMES[:1], [dt.datetime(2020, 1, 1), TIMES[0]]),
        ([[1, 2]], [[0.5]], ["[1, 2]", "[0.5]"]),
    ],
)
def test_partitions_of_two_types_lose_no_value(tmp_path, first, second, expected, stream):
    for name, values in enumerate((first, second)):
        pq.write_table(pa.table({"v": values}), tmp_path / f"{name}.parquet")
    (column,) = Source.of(tmp_path, "x", stream=stream).frame().columns
    (wanted,) = as_frame({"v": expected}, "y").columns
    if isinstance(expected[0], dt.datetime):
        assert column.tolist() == expected
    else:
        assert list(map(str, column)) == list(map(str, wanted)) or list(map(float, column)) == expected


def test_a_data_frame_of_any_library_keeps_its_names():
    class Unknown:
        columns = ("b", "a")

        def __getitem__(self, name):
            return [ord(name), 0.5]

    dask = pytest.importorskip("dask.dataframe")
    for frame in (Unknown(), dask.from_pandas(pd.DataFrame({"b": [98, 0.5], "a": [97, 0.5]}), 2)):
        assert_same({"a": [97, 0.5], "b": [98, 0.5]}, frame)


def test_a_word_that_was_missing_in_a_text_file_is_so_in_later_typed_rows(tmp_path):
    columns = {"country": ["NA", "US", "US"], "v": [0.5, 1.5, 2.5]}
    (tmp_path / "a.csv").write_bytes(csv(columns))
    assert assert_same(columns, tmp_path / "a.csv").columns[0].levels == ("NA", "US")


@pytest.fixture
def lake(tmp_path):
    (tmp_path / "lake" / "data").mkdir(parents=True)
    for name in "ab":
        pl.DataFrame({"v": [0.5, 1.5]}).write_parquet(tmp_path / "lake" / "data" / f"{name}.parquet")
    return tmp_path / "lake"


@pytest.mark.parametrize(
    ("added", "message"),
    [
        (".hoodie/hoodie.properties", "lake is a Hudi table"),
        ("metadata/snap-1.avro", "lake is an Iceberg table"),
        ("data/c.parquet", "c.parquet looks like Parquet, but is damaged"),
    ],
)
def test_a_folder_is_refused_by_the_name_of_the_cause(lake, added, message):
    (lake / added).parent.mkdir(exist_ok=True)
    (lake / added).write_bytes((lake / "data" / "a.parquet").read_bytes()[:-9])
    for path in (lake, lake / "data"):
        with pytest.raises(InputError, match=message):
            as_frame(path, "x")


def test_a_broken_link_is_a_missing_partition(lake):
    (lake / "late").symlink_to(lake.parent / "unmounted")
    assert [path[len(str(lake)) + 1 :] for path in local_files(File(str(lake)))] == [
        "late",
        "data/a.parquet",
        "data/b.parquet",
    ]
    with pytest.raises(InputError, match=r"no file .*late"):
        as_frame(lake, "x")
