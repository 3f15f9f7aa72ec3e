"""Files as other programs write them."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import signal
import tarfile
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from loading import load_table
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import discrepant as dt
from discrepant._sources.frame import File
from discrepant._sources.source import as_frame
from discrepant._sources.text import decode

VALUES = np.random.default_rng(0).normal(size=(60, 2)).round(4)
FRAME = pd.DataFrame(VALUES, columns=["a", "b"])
ROWS = FRAME.to_csv(index=False, header=False)
CSV = "a,b\n" + ROWS


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


@pytest.fixture
def read(path):
    def table(content, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_table(dt.read(path, **options))

    return table


def tar(*names):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(CSV)
            archive.addfile(member, io.BytesIO(CSV.encode()))
    return packed.getvalue()


def workbook(cells, **options):
    """`cells` maps each (row, column) to a value, or to a value and its format."""
    packed = io.BytesIO()
    with xlsxwriter.Workbook(packed, options) as book:
        sheet = book.add_worksheet()
        for place, cell in cells.items():
            if isinstance(cell, tuple):
                sheet.write(*place, cell[0], book.add_format({"num_format": cell[1]}))
            elif str(cell).startswith("#"):
                sheet.write_formula(*place, "=1/0", None, cell)
            else:
                sheet.write(*place, cell)
    return packed.getvalue()


SHEET = {(0, 0): "a", (0, 1): "b"} | {(i + 1, j): value for (i, j), value in np.ndenumerate(VALUES)}
REMARKS = "".join(f"# Remark {k}, about the{' many' * (k % 4)} measurements\n" for k in range(300))
STAN = "# model = m\n#   save_warmup = {}\na,b\n{}# Adaptation terminated\n# 0.9, 0.06\n{}#\n# Elapsed: 1 s\n"


@pytest.mark.parametrize(
    "content",
    [
        *(bz2.compress(CSV.encode(), level) for level in (1, 5)),
        tar("data/._a.csv", "data/a.csv"),
        REMARKS + CSV,
        REMARKS + "# a b\n#\n" + ROWS.replace(",", "  "),
        STAN.format(0, "", ROWS),
        STAN.format(1, "9.5,9.5\n-7,3\n", ROWS),
        'a,b\nTime taken,How old are you?\n"{""id"":1}","{""id"":2}"\n' + ROWS,
        CSV + "\n1,Provisional figures\n2,Weighted by age\n",
        workbook(SHEET | {(62, 0): 1, (62, 1): "Provisional figures", (63, 0): "2) From the census"}),
        *(FRAME.to_json(orient=orient) for orient in ("columns", "index", "split", "records", "table")),
    ],
    ids=lambda value: None if isinstance(value, bytes) else repr(value)[:20],
)
def test_the_same_table_in_other_wrappings(read, content):
    table = read(content)
    assert [column.name for column in table.columns] == ["a", "b"]
    assert_array_equal(table.values, VALUES)


def test_comments_that_name_no_columns_are_no_header(read):
    assert_array_equal(read(REMARKS + ROWS.replace(",", " ")).values, VALUES)


def test_cells_that_start_with_a_hash_are_data(read):
    table = read("# made by hand\n# in May\nc,v\n#ff0000,1.5\n#1,2.5\n#N/A,3.5\n")
    assert table.values[:, 1].tolist() == [1.5, 2.5, 3.5]


def test_row_names_from_r_may_repeat(read):
    lines = [f'"{("winter", "summer")[i % 2]}" {a} {b}' for i, (a, b) in enumerate(VALUES)]
    assert_array_equal(read("\n".join(['"a" "b"', *lines])).values[:, 1:], VALUES)


@pytest.mark.parametrize("width", [1, 2])
def test_many_empty_rows_are_missing_values(read, width):
    values = np.where(np.random.default_rng(1).random((60, 1)) < 0.4, np.nan, VALUES)[:, :width]
    values[0], values[-1] = np.nan, (1.5 if width == 1 else np.nan)
    text = pd.DataFrame(values, columns=["a", "b"][:width]).to_csv(index=False).replace('""', "")
    assert_array_equal(read(text).values, values)
    if width == 2:
        sheet = {place: v for place, v in SHEET.items() if not place[0] or values[place[0] - 1, 0] > -9}
        last = max(row for row, _ in sheet)
        assert_array_equal(read(workbook(sheet)).values, values[:last])


def test_empty_rows_at_the_end_are_a_doubt(read):
    table = read(CSV + ",\n" * 30)
    assert (table.sizes, [note.kind for note in table.notes]) == ((60,), ["doubt"])


def test_a_file_of_missing_values_can_be_compared(path):
    path.write_text("a,b\n" + ",\n" * 30)
    assert_array_equal(load_table(FRAME, path).values[60:], np.full((30, 2), np.nan))


def test_a_first_row_of_words_that_recur_is_data(path):
    path.write_text("a,b\n" + ("error,error\n" + ROWS[: ROWS.index("\n") + 1]) * 30)
    assert load_table(FRAME, path).sizes == (60, 60)


def test_empty_rows_at_even_steps_only_space_the_table_out(read):
    assert_array_equal(read(CSV.replace("\n", "\n,\n")).values, VALUES)


def test_rows_may_stop_after_their_last_value(read):
    table = read("a,b,c\n" + "".join(f"{a},{b}" + ("\n" if a < 0 else ",1.5\n") for a, b in VALUES))
    assert_array_equal(table.values, np.c_[VALUES, np.where(VALUES[:, 0] < 0, np.nan, 1.5)])
    assert any("stop short" in note for note in table.notes)


@pytest.mark.parametrize("system_1904", [False, True])
def test_times_and_durations_in_a_workbook_are_seconds(read, system_1904):
    cells = {(0, 0): "at", (0, 1): "took"}
    for row, (at, took) in enumerate([(0.75, 0.5), (0.25, 1.625), (0.5, 70.25), (0, -0.25)], 1):
        cells |= {(row, 0): (at, "hh:mm"), (row, 1): (took, "[h]:mm:ss")}
    table = read(workbook(cells, date_1904=system_1904))
    assert_array_equal(table.values / 86400, [[0.75, 0.5], [0.25, 1.625], [0.5, 70.25], [0, -0.25]])


def test_errors_in_a_workbook_are_noted(read):
    table = read(workbook(SHEET | {(3, 1): "#DIV/0!", (9, 0): "#N/A"}))
    assert np.argwhere(np.isnan(table.values)).tolist() == [[2, 1], [8, 0]]
    assert any("2 in all, such as '#DIV/0!' in B4" in note for note in table.notes)


@pytest.mark.parametrize("stored", ["", 0], ids=["as openpyxl writes them", "as XlsxWriter does"])
def test_formulas_that_were_never_computed_are_refused_within_the_table(read, stored):
    def with_formula(row, cells, value):
        with xlsxwriter.Workbook(packed := io.BytesIO()) as book:
            sheet = book.add_worksheet()
            for place, cell in cells.items():
                sheet.write(*place, cell)
            sheet.write_formula(row, 1, "=A2*2", None, value)
        return packed.getvalue()

    with pytest.raises(dt.InputError, match="no stored value, as in B4"):
        read(with_formula(3, SHEET, stored))
    assert_array_equal(read(with_formula(3, SHEET, VALUES[2, 1])).values, VALUES)
    assert_array_equal(read(with_formula(61, SHEET | {(61, 0): "Total"}, stored)).values, VALUES)


@pytest.mark.parametrize(
    ("marks", "lines"),
    [({3: '"', 4: '"'}, "5 to 6"), ({3: '"', 50: '"'}, "5 to 52"), ({3: '"big', 6: '5" pipe'}, "5 to 8")],
)
def test_quotation_marks_swallow_no_rows(read, marks, lines):
    with pytest.raises(dt.InputError, match=f"lines {lines} look like rows"):
        read("a,k,b\n" + "".join(f"{a},{marks.get(i, 'x')},{b}\n" for i, (a, b) in enumerate(VALUES)))


def test_an_address_of_two_lines_is_one_cell(read):
    assert read("a,k,b\n" + '1.5,"Flat 3, High St\nLondon, UK",2.5\n' * 5, separator=",").sizes == (5,)


def test_a_turned_picture_is_alike_in_every_format(tmp_path):
    upright = Image.fromarray(np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8))
    upright.save(tmp_path / "0.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in ("1.png", "2.tiff"):
        upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / name, exif=exif)
    frame = as_frame(tmp_path, "x")
    measures = np.array([column for column in frame.columns if isinstance(column, np.ndarray)])
    assert (measures == measures[:, :1]).all() and frame.columns[frame.names.index("width")][0] == 30


def test_npy_names_beyond_latin_1(read):
    packed = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        np.save(packed, np.rec.fromarrays(VALUES.T, names=["温度", "é"]))
    assert [column.name for column in read(packed.getvalue()).columns] == ["温度", "é"]


def saved(write, rows):
    write(packed := io.BytesIO(), rows)
    return packed.getvalue()


def parquet(table, **options):
    packed = io.BytesIO()
    pq.write_table(table, packed, **options)
    return packed.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV + "\nSecond wave\nc,d\n" + ROWS, "line 64 starts a second table"),
        (workbook(SHEET | {(1_048_575, 93): 1}), "reaches cell CP1048576"),
        (tar("a.csv", "b.csv"), "archive of 'a.csv', 'b.csv'"),
        (gzip.compress(gzip.compress(gzip.compress(b"a"))), "within archives"),
        (pa.compress(CSV.encode(), "zstd", asbytes=True)[:-9], "damaged.*ends too soon"),
        (b"\x28\xb5\x2f\xfd" + 20 * b"\xff", "damaged"),
        ("% Iris\n@RELATION iris\n@ATTRIBUTE a NUMERIC\n@DATA\n1\n", "ARFF"),
        (pickle.dumps(FRAME), "pickle"),
        (2 * saved(np.save, VALUES), "goes on after its first array"),
        (2 * saved(lambda to, rows: pl.DataFrame(rows).write_ipc_stream(to), VALUES), "not one stream"),
        (gzip.decompress(tar("a.csv", "b.csv"))[:1536], "no proper end"),
        *((m.compress(CSV.encode()) + b"?" + m.compress(ROWS.encode()), "damaged") for m in (bz2, lzma)),
        (parquet(pa.table({"a": pa.array([1, 2]).cast(pa.decimal256(40, 2))})), "Decimal256"),
        (parquet(pa.table([[1, 2], [3, 4]], names=["a", "a"])), "more than one occurrence"),
    ],
    ids=lambda value: None if isinstance(value, bytes) else repr(value)[:20],
)
def test_what_is_not_read_is_named(read, content, message):
    with pytest.raises(dt.InputError, match=message):
        read(content)


def test_every_frame_of_zstandard_is_read(path):
    path.write_bytes(b"".join(pa.compress(text.encode(), "zstd", asbytes=True) for text in (CSV, ROWS)))
    assert_array_equal(load_table(path).values, np.tile(VALUES, (2, 1)))


def test_a_folder_of_parquet_files(path):
    (path / "late").mkdir(parents=True)
    (path / "_temporary").mkdir()
    (path / "README.md").write_text("Our data")
    frame = FRAME.assign(at=pd.Timestamp("2020-01-01", tz="+05:30"))
    frame[:20].to_parquet(path / "000002_0")
    frame[20:40].astype({"a": "float32"}).to_parquet(path / "part.parquet")
    frame[40:].to_parquet(path / "late" / "0.parquet")
    frame.to_parquet(path / "_temporary" / "0.parquet")
    table = load_table(path, frame)
    assert_allclose(*table.split(table.values), rtol=0, atol=1e-6)
    assert any("'README.md'" in note for note in table.notes)


def test_partition_folders_add_columns_below_the_root_only(tmp_path):
    frame = FRAME.assign(year=np.repeat([2020, 2021], 30), town=[None] * 10 + ["a/b c"] * 50)
    frame.to_parquet(tmp_path / "run=3" / "data", partition_cols=["year", "town"])
    table = load_table(tmp_path / "run=3" / "data", frame)
    assert len(table.types) == 4
    assert_array_equal(*table.split(table.values))


def test_read_takes_every_flag_and_suits_every_function(path):
    text = "made on Monday\n" + ROWS.replace(",", ":").replace(".", ",")
    path.write_text(text, encoding="utf-32-be")
    options = {"separator": ":", "decimal": "comma", "encoding": "utf-32-be", "skip_lines": 1}
    file = dt.read(path, header=False, dates="dmy", **options)
    assert dt.mmd2(file, VALUES + 1) == dt.mmd2(VALUES, VALUES + 1)
    assert_array_equal(*(dt.models.GaussianGraph().fit(x).precision_ for x in (file, VALUES)))
    table = load_table(dt.read(path, header=False, missing=VALUES[0, 0], category=1, **options))
    assert np.isnan(table.values[0, 0]) and [column.kind for column in table.types] == ["number", "text"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "There is no file"), ({"decimal": "dot"}, "point or comma"), ({"skip_lines": -1}, "from 0 up")],
)
def test_read_refuses_at_once(path, options, message):
    with pytest.raises(dt.InputError, match=message):
        dt.read(path, **options)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_reads_or_says_to_spawn(python, path):
    path.write_text(CSV)
    finished = python(
        "import multiprocessing, polars\n"
        "def work():\n"
        "    from discrepant._table.load import build_table, read_samples\n"
        "    try:\n"
        f"        print(build_table(read_samples([{str(path)!r}]))[0].sizes, flush=True)\n"
        "    except ValueError as error:\n"
        "        print(error, flush=True)\n"
        "for _ in range(2):\n"
        "    child = multiprocessing.get_context('fork').Process(target=work, daemon=True)\n"
        "    child.start()\n"
        "    child.join(60)\n"
        f"    polars.read_csv({str(path)!r}).lazy().sort('a', 'b').collect()\n"
    )
    before, after = finished.stdout.splitlines()
    assert before == "(60,)" and "spawn" in after


def test_a_killed_write_leaves_the_old_file_and_no_draft(python, path):
    path.write_text("old")
    finished = python(
        "import signal\n"
        "from discrepant._files import atomic\n"
        f"with atomic({str(path)!r}) as draft:\n"
        "    draft.write_text('half')\n"
        "    signal.raise_signal(signal.SIGTERM)\n"
    )
    assert finished.returncode == -signal.SIGTERM
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.skipif(not hasattr(signal, "SIGXFSZ"), reason="needs a limit on the size of files")
def test_a_full_disk_is_one_error_in_every_format(python, tmp_path):
    finished = python(
        "import resource, numpy as np, polars\n"
        "from discrepant._sources.write import write_table\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
        "for suffix in ('csv', 'parquet', 'npy'):\n"
        "    try:\n"
        "        write_table('a.' + suffix, {'a': np.random.default_rng(0).random(9999)})\n"
        "    except ValueError as error:\n"
        "        print(error)\n",
        cwd=tmp_path,
    )
    assert finished.stdout.count("Cannot write a.") == 3, finished.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("header", ["v;who;where\n", ""])
def test_one_column_of_decimal_commas_is_not_two(read, header):
    table = read(header + "".join(f"{a};Ann;Rome\n".replace(".", ",") for a in VALUES[:, 0]))
    assert_array_equal(table.values[:, 0], VALUES[:, 0])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_text_that_is_unlike_prose_is_decoded(encoding):
    for word in ("é", "São", "~*^", "\N{RIGHT SINGLE QUOTATION MARK}", "½ °", "\N{MINUS SIGN}", "上海"):
        if word.encode(encoding, "ignore").decode(encoding) == word:
            for text in ("a,b\n" + f"x{word},1.5\n" * rows for rows in (2, 3, 200)):
                assert decode(text.encode(encoding), File("a.csv"))[0] == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_needs_a_byte_order_mark_or_the_option(read, encoding):
    with pytest.raises(dt.InputError, match=f"byte-order mark.*--encoding.*{encoding}"):
        read(CSV.encode(encoding))
    assert_array_equal(read(CSV.encode(encoding), encoding=encoding).values, VALUES)
    assert_array_equal(read(("\ufeff" + CSV).encode(encoding)).values, VALUES)
