import csv
import datetime as dt
import gzip
import io
import json
import zipfile
from collections import Counter

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from loading import load_table
from numpy.testing import assert_array_equal

from discrepant import InputError, compare
from discrepant._sources import compressed, delimited
from discrepant._sources.file import read_file
from discrepant._sources.frame import File
from discrepant._sources.source import as_frame
from discrepant._sources.write import write_table
from discrepant._table.load import build_table

NAN = np.nan


@pytest.fixture
def read(tmp_path):
    def table(content, **options):
        path = tmp_path / "a.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return build_table([read_file(File(str(path), **options))])[0]

    return table


def sample(seed, n=40):
    rng = np.random.default_rng(seed)
    return {
        "town": rng.choice(["Zürich", "São Paulo", "Oslo, Norway"], n).tolist(),
        "unit price": np.round(rng.normal(500, 900, n), 2).tolist(),
        "visits": rng.integers(30_000, size=n).tolist(),
        "rate": np.round(rng.random(n), 3).tolist(),
        "day": [dt.date(2020, 1, 1) + dt.timedelta(int(days)) for days in rng.integers(700, size=n)],
        "member": (rng.random(n) < 0.5).tolist(),
        "score": [None if row % 7 == 3 else row % 11 + 0.5 for row in range(n)],
    }


STYLES = {
    "separator": [",", ";", "\t", "|", ", ", "; "],
    "comma": [False, True],
    "thousands": ["", "usual", "\N{NO-BREAK SPACE}", "'"],
    "money": ["{}", "${}", "{} €"],
    "percent": [False, True],
    "date": ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%b %d, %Y", "%Y-%m-%dT00:00Z"],
    "truths": [("False", "True"), ("no", "YES"), ("0", "1"), ("N", "Y")],
    "missing": ["", "NA", "NaN", "null", "#N/A", "?", "-"],
    "case": [str, str.upper, " {} ".format],
    "encoding": ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"],
    "end": ["\n", "\r\n", "\r"],
    "above": [[], ["Sales report, 2020", ""], ["# exported by hand"]],
    "below": [[], ["", ""], ["", "Source: our shop"], ["Prices include tax"]],
    "gaps": [False, True],
    "gzip": [False, True],
}


def spelled(table, style):
    decimal, usual = (",", ".") if style["comma"] else (".", ",")
    marks = {ord("."): decimal, ord(","): style["thousands"].replace("usual", usual)}

    def number(value):
        return f"{value:,}".translate(marks)

    writers = {
        "town": style["case"],
        "unit price": lambda value: style["money"].format(number(value)),
        "rate": lambda value: number(round(100 * value, 1)) + "%" if style["percent"] else number(value),
        "day": lambda value: value.strftime(style["date"]),
        "member": style["truths"].__getitem__,
    }
    columns = [
        [
            style["case"](name),
            *(style["missing"] if v is None else writers.get(name, number)(v) for v in values),
        ]
        for name, values in table.items()
    ]
    if style["gaps"]:
        columns.insert(0, [""] * len(columns[0]))
    separator = style["separator"]
    lines = [
        separator.join(f'"{c}"' if separator[0] in c else c for c in row)
        for row in zip(*columns, strict=True)
    ]
    if style["gaps"]:
        lines[9:9] = ["", separator * 3]
    data = style["end"].join(style["above"] + lines + style["below"]).encode(style["encoding"])
    return gzip.compress(data) if style["gzip"] else data


@pytest.fixture(scope="module")
def clean():
    return load_table(sample(0), sample(1))


@pytest.mark.parametrize("pair", range(5))
def test_spelling_never_changes_the_table(tmp_path, clean, pair):
    # Each choice of each style is made at least once among the ten files.
    rng, paths = np.random.default_rng(0), [tmp_path / "first.csv", tmp_path / "second.csv"]
    orders = {name: rng.permutation(10) % len(choices) for name, choices in STYLES.items()}
    for side, path in enumerate(paths):
        style = {name: choices[orders[name][2 * pair + side]] for name, choices in STYLES.items()}
        path.write_bytes(spelled(sample(side), style))
    assert_array_equal(load_table(*paths).values, clean.values)
    if pair == 0:
        files, memory = (
            compare(*xy, rng=3, n_resamples=199, n_jobs=1) for xy in (paths, map(sample, (0, 1)))
        )
        assert files.pvalue == memory.pvalue


@pytest.mark.parametrize("writer", ["write_ndjson", "write_excel"])
def test_formats_are_known_by_their_contents(tmp_path, clean, writer):
    getattr(pl.DataFrame(sample(1)), writer)(str(tmp_path / "table.xlsx"))
    assert_array_equal(load_table(sample(0), tmp_path / "table.xlsx").values, clean.values)


def test_numpy_files(tmp_path):
    images = np.random.default_rng(0).normal(size=(5, 2, 3))
    np.save(tmp_path / "a.npy", np.asfortranarray(images))
    np.savez_compressed(tmp_path / "b.npz", images=images, labels=np.arange(5))
    table = load_table(tmp_path / "a.npy", File(str(tmp_path / "b.npz"), sheet="images"))
    assert_array_equal(table.values, np.tile(images.reshape(5, 6), (2, 1)))
    with pytest.raises(InputError, match="--sheet"):
        load_table(images, tmp_path / "b.npz")
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    with pytest.raises(InputError, match="pickled"):
        load_table(images, tmp_path / "objects.npy")


def test_workbooks_keep_every_digit_and_tell_text_from_numbers(tmp_path):
    path, tiny = tmp_path / "a.xlsx", [1.25e-12, 1 / 3, 1.234]
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Cover").write(0, 0, "Our data")
        sheet = book.add_worksheet("Data")
        for j, column in enumerate([["a", *tiny], ["b", "1.234", "12.500", "7"], ["c", "0,5", "1,5", "2"]]):
            sheet.write_column(2, j + 1, column)
    table = load_table(path, {"a": tiny, "b": [1234, 12500, 7], "c": [0.5, 1.5, 2]})
    assert_array_equal(table.values[:3], table.values[3:])
    assert read_file(File(str(path), sheet="2")).where(0, 1).endswith("row 4, column 'b'")


@pytest.mark.parametrize(
    ("content", "names", "values"),
    [
        ("v\n1,5\n2,25\n", ["v"], [[1.5], [2.25]]),
        ("1,5;2\n3;4,5\n", ["0", "1"], [[1.5, 2], [3, 4.5]]),
        ("# a b\n1.5   2\n 3\t4\n", ["a", "b"], [[1.5, 2], [3, 4]]),
        ("sep=:\na:b\n1:2\n3:4\n", ["a", "b"], [[1, 2], [3, 4]]),
        ('"a","b"\n"r1",1,2\n"r2",3,4\n', ["unnamed 0", "a", "b"], [[0, 1, 2], [1, 3, 4]]),
        ("land,2019,2020\nx,5,3\ny,4,7\n", ["land", "2019", "2020"], [[0, 5, 3], [1, 4, 7]]),
        ("0,1\n0.5,1.5\n2.5,0.1\n", ["0", "1"], [[0.5, 1.5], [2.5, 0.1]]),
        ("x,u\ny,v\nx,v\ny,u\n", ["0", "1"], [[0, 0], [1, 1], [0, 1], [1, 0]]),
        ("a,b\nmm,kg\n1,2\n3,4\n5,6\n", ["a", "b"], [[1, 2], [3, 4], [5, 6]]),
        ("a,b\n1,2\na,b\n3,4\n5,6\n", ["a", "b"], [[1, 2], [3, 4], [5, 6]]),
        ("k,a\nx,1\nx,2\nTotal,3\n", ["k", "a"], [[0, 1], [0, 2]]),
        ("k,a,b\nx,1,2\ny,3,4\nx,,\n", ["k", "a", "b"], [[0, 1, 2], [1, 3, 4], [0, NAN, NAN]]),
        ("k,a\nx,1\nx,2\ny,\n", ["k", "a"], [[0, 1], [0, 2], [1, NAN]]),
        ("Made:,2020-01-01\n\na,b\n1,2\n3,4\n\nRows:,2\n", ["a", "b"], [[1, 2], [3, 4]]),
        ("2020-01-01,2020-01-02\n1,2\n3,4\n", ["2020-01-01", "2020-01-02"], [[1, 2], [3, 4]]),
        ("v\n" + "".join(f"{k}.5 kg\n" for k in range(30)), ["v"], [[k + 0.5] for k in range(30)]),
        ("a,b,\n1,2,\n3,4\n", ["a", "b"], [[1, 2], [3, 4]]),
        ("v\nPLN 5\n7 CHF\n", ["v"], [[5], [7]]),
        ("v,w\nWAHR,1\nFALSCH,2\nyes,3\n", ["v", "w"], [[1, 1], [0, 2], [1, 3]]),
        ("a,a\n1,2\n3,4\n", ["a", "a (2)"], [[1, 2], [3, 4]]),
        ('v\n1\n""\n3\n', ["v"], [[1], [NAN], [3]]),
        (
            "v\n(1.5)\n\N{MINUS SIGN}2\n3-\n-$4\n1e3\ninf\n",
            ["v"],
            [[-1.5], [-2], [-3], [-4], [1000], [np.inf]],
        ),
        (
            "t\n1970-01-01 02:00+02:00\n1 Jan 1970 1:00 PM\n19700102\n25571\n",
            ["t"],
            [[0], [46800], [86400], [172800]],
        ),
    ],
)
def test_layouts(read, content, names, values):
    table = read(content)
    assert [column.name for column in table.columns] == names
    assert_array_equal(table.values, values)


BODY = "x,1.5\ny,2.5\nx,3.5\ny,4.5\n"


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("k,a\nTotal,9.5\n" + BODY + "Total,7.5\n", 6),
        ("k,a\n" + BODY + "\nk,a\n" + BODY, 8),
        ("k,a\n" + BODY + "\nx,5.5\n", 5),
        ("n,remark\n1,came late\n2,all is well\n\n3,box was torn\n", 3),
        ("0,1\n3,0\n1,1\n2,7\n", 4),
        ("1,2,3\n4,9,2\n8,0,5\n", 3),
        ("1,2,3,4,5,6\n2,4,6,8,10,12\n9,2,5,1,7,7\n", 3),
    ],
)
def test_data_that_resemble_a_header_or_a_note_are_kept(tmp_path, content, rows):
    (tmp_path / "a.csv").write_text(content)
    assert read_file(File(str(tmp_path / "a.csv"))).n_rows == rows


def test_skipped_rows_and_odd_missing_values_are_noted(read):
    notes = " ".join(read("Our survey\na,b\n1,?\n\n3,4\n5,6\nThanks to all\n").notes)
    for expected in ("line 1 of", "'Our survey'", "line 7 of", "1 empty", "'?' is read as missing"):
        assert expected in notes


@pytest.mark.parametrize(
    ("content", "message", "options", "first"),
    [
        ("a\tb\n1,234\t1\n5\t2\n", "line 2, column 'a' holds '1,234'.*--decimal", {"decimal": "point"}, 1234),
        ("a;b\n1.234;1\n5;2\n", "line 2, column 'a' holds '1.234'.*--decimal", {"decimal": "comma"}, 1234),
        ("a\n01/02/1970\n03/04/1970\n", "line 2, column 'a'.*--dates", {"dates": "mdy"}, 86400),
        (
            "a,b\n" + "1.5,2\n" * 9 + "oops,3\n",
            "line 11, column 'a' holds 'oops'.*--missing",
            {"missing": ("oops",)},
            1.5,
        ),
        ("a,b\n" + "1.5,2\n" * 9 + "oops,3\n", "--category 'a'", {"categories": ("a",)}, 0),
    ],
)
def test_doubt_names_the_place_and_the_flag_that_settles_it(read, content, message, options, first):
    with pytest.raises(InputError, match=f"a.csv.*{message}"):
        read(content)
    assert read(content, **options).values[0, 0] == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 fields"),
        ("a,b,c\n1,2,3\n4,5,6\n7", "line 4 has 1 field"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 fields"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "line 2 has 4 fields"),
        ("a,b,c\nx,y,z\nu,v,w\nq,r\n", "line 4 has 2 fields"),
        ('a,b\n1,"2\n3,4\n', "line 2 opens a quotation"),
        ("a,b\n1," + "x" * 1_000_001, "line 2 has a cell beyond the limit"),
        ("a,b\0\n" + "1,2\n" * 99 + "3", "zero byte"),
        ("," * 500_000, "limit is 200,000"),
        ('{"a": 1}\n{"a": \n', "not valid JSON"),
        (b"PAR1\0\0 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "damaged"),
        (b"\xd0\xcf\x11\xe0 and no more", "damaged"),
        (b"ARROW1\0\0 and no more", "damaged"),
        (b"\x93NUMPY\x01\0\x10\0{'descr': '<f8',", "damaged"),
        (gzip.compress(b"a,b\n1,2\n" * 99, mtime=0)[:-9], "damaged"),
    ],
    ids=lambda value: None if isinstance(value, bytes) else repr(value)[:30],
)
def test_broken_files_are_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_limits_on_unpacked_size(read, monkeypatch, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["a", 1, 2])
        sheet.write(1_000_000, 16_000, 1)
    with pytest.raises(InputError, match="beyond the limit"):
        read((tmp_path / "far.xlsx").read_bytes())
    monkeypatch.setattr(compressed, "MAX_UNPACKED_BYTES", 10**5)
    rows, archive = b"1,2\n" * 10**5, io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("a.csv", rows)
    for content in (gzip.compress(rows), archive.getvalue()):
        with pytest.raises(InputError, match="once unpacked"):
            read(content)


def test_a_file_that_exists_is_no_glob(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="An address must begin with"):
        as_frame("nothing://here/a.parquet", "")
    pl.DataFrame({"a": [1.5]}).write_parquet("b1.parquet")
    pl.DataFrame({"a": [2.5]}).write_parquet("b[1].parquet")
    assert as_frame("b[1].parquet", "").columns[0].tolist() == [2.5]


@pytest.mark.parametrize(
    "cells", [["1.5", "x", ""], ["a b", "c"], ["a,b", "c"], ['5" pipe', "d"], ["two\nlines", "e"]]
)
def test_large_files_parse_as_the_csv_module_does(tmp_path, monkeypatch, cells):
    monkeypatch.setattr(delimited, "HEAD_BYTES", 2000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 3001)
    rng = np.random.default_rng(0)
    rows = [[str(row), *rng.choice(cells, 2).tolist()] for row in range(1000)]

    def written():
        with (tmp_path / "a.csv").open("w", newline="") as stream:
            csv.writer(stream).writerows([["n", "a", "b"], *rows])
        return read_file(File(str(tmp_path / "a.csv")))

    assert [[cell or "" for cell in row] for row in zip(*written().columns, strict=True)] == rows
    rows[900].pop()
    line = 902 + sum(cell.count("\n") for row in rows[:900] for cell in row)
    with pytest.raises(InputError, match=f"line {line} has 2 fields"):
        written()


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet"])
def test_written_tables_read_back(tmp_path, suffix):
    columns = {"=1+1": np.array([-0.1, 1 / 3, NAN]), "b, c": np.array([1e-300, 2, -np.inf])}
    write_table(tmp_path / f"a{suffix}", columns)
    table = load_table(columns, tmp_path / f"a{suffix}")
    assert_array_equal(table.values, np.tile(np.column_stack(list(columns.values())), (2, 1)))


def test_written_text_is_never_a_formula(tmp_path):
    write_table(tmp_path / "a.csv", {"=1+1": ["@x", "<script>", "-y"], "b": [-1.5, None, 2]})
    assert (tmp_path / "a.csv").read_bytes() == b"'=1+1,b\r\n'@x,-1.5\n<script>,\n'-y,2.0\n"


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
def test_written_text_stays_one_cell_and_reads_back_unchanged(tmp_path, suffix):
    texts = [
        "+ve",
        "-ve",
        "'+ve",
        "''=1",
        "'tis",
        "a\r=2+2",
        "a\n@b",
        'say "-"',
        "x,y",
        "x\ty",
        "# z",
        "Total",
    ]
    rng, path = np.random.default_rng(0), tmp_path / f"a{suffix}"
    for _ in range(10):
        names = [*rng.permutation(["-a", "'=b", "c,d"])[: rng.integers(1, 4)]]
        columns = {
            str(name): rng.choice(np.array(texts[: rng.integers(2, 13)], object), 60) for name in names
        }
        write_table(path, columns | {"n": rng.normal(size=60)})
        with path.open(newline="") as stream:
            rows = list(csv.reader(stream, delimiter="," if suffix == ".csv" else "\t"))
        assert len(rows) == 61 and not any(cell[0] in "=+-@" for row in rows for cell in row[:-1])
        frame = read_file(File(str(path)))
        assert frame.names[:-1] == names
        assert [list(cells) for cells in frame.columns[:-1]] == [list(cells) for cells in columns.values()]


def test_apostrophes_in_other_files_are_kept(tmp_path):
    (tmp_path / "a.csv").write_text("phone,n\n'+44 a,1\n'+45 b,2\n")
    assert list(read_file(File(str(tmp_path / "a.csv"))).columns[0]) == ["'+44 a", "'+45 b"]


PUBLIC = {
    "angles/phipsi.csv": (419, {"number": 3, "category": 2}),
    "bikes/day.csv": (731, {"number": 15, "date": 1}),
    "bikes/hour.csv": (17379, {"number": 16, "date": 1}),
    "chain/scr.csv": (500, {"number": 2}),
    "chain/smp.csv": (500, {"number": 2}),
    "digits/optdigits.tes": (1797, {"number": 65}),
    "digits/optdigits.tra": (3823, {"number": 65}),
    "formats/deaths.xlsx": (10, {"number": 1, "category": 2, "boolean": 1, "date": 2}),
    "parkinsons/parkinsons_updrs.data": (5875, {"number": 22}),
    "penguins/penguins.csv": (344, {"number": 5, "category": 3}),
    "penguins/penguins_raw.csv": (344, {"number": 7, "category": 6, "boolean": 1, "date": 1, "text": 2}),
    "sachs/1. cd3cd28.xls": (853, {"number": 11}),
    "sachs/8. pma.xls": (913, {"number": 11}),
    "sachs/cyto_full_data.csv": (7466, {"number": 11}),
    "sachs/cyto_full_target.csv": (18, {"category": 2}),
    "synthetic/student_placements_real.csv": (215, {"number": 9, "category": 4, "boolean": 2, "date": 2}),
    "synthetic/student_placements_synthetic.csv": (
        215,
        {"number": 9, "category": 4, "boolean": 2, "date": 2},
    ),
    "wine/winequality-red.csv": (1599, {"number": 12}),
    "wine/winequality-white.csv": (4898, {"number": 12}),
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_tables_open_with_no_flags(data, name):
    table, _ = build_table([read_file(File(str(data / name)))])
    assert (table.sizes[0], Counter(column.kind for column in table.types)) == PUBLIC[name]


def test_csv_spectrum(data):
    paths = sorted((data / "formats/csv-spectrum/csvs").glob("*.csv"))
    assert paths
    for path in paths:
        frame = read_file(File(str(path)))
        rows = [[cell or "" for cell in row] for row in zip(*frame.columns, strict=True)]
        expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_bytes())
        assert [dict(zip(frame.names, row, strict=True)) for row in rows] == expected
        assert build_table([frame])[0].sizes[0] == len(expected)
