import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from loading import load_table
from numpy.testing import assert_array_equal

from discrepant import InputError
from discrepant._table.load import build_table, read_samples
from discrepant._table.numeric import numeric_samples, numeric_table
from discrepant._table.roles import Roles

MIXED = {
    "size": [1.5, None, -3.0, 4.25],
    "colour": ["red", "Blue", None, "red"],
    "paid": [True, False, None, True],
    "day": [dt.datetime(1970, 1, 2), None, dt.datetime(1970, 1, 1, 6), dt.datetime(1969, 12, 31)],
}
CODED = [[1.5, 1, 1, 86400], [np.nan, 0, 0, np.nan], [-3, np.nan, np.nan, 21600], [4.25, 1, 1, -86400]]
RECORDS = [dict(zip(MIXED, row, strict=True)) for row in zip(*MIXED.values(), strict=True)]


def left_out(table):
    return {column.name: column.left_out for column in table.types if column.left_out}


@pytest.mark.parametrize(
    "other",
    [
        MIXED,
        RECORDS,
        pd.DataFrame(MIXED),
        pd.DataFrame(MIXED).convert_dtypes(),
        pd.DataFrame(MIXED).convert_dtypes(dtype_backend="pyarrow"),
        pd.DataFrame(MIXED).astype({"colour": "category"}),
        pl.DataFrame(MIXED).lazy(),
        pl.DataFrame(MIXED).select(pl.col("day").dt.replace_time_zone("UTC"), "paid", "colour", "size"),
        pa.table(MIXED),
    ],
)
def test_every_kind_of_frame_gives_the_same_codes(other):
    table = load_table(pl.DataFrame(MIXED), other)
    assert [column.kind for column in table.columns] == ["number", "category", "boolean", "date"]
    assert table.columns[1].levels == ("Blue", "red")
    assert_array_equal(table.values, CODED + CODED)


def test_names_match_across_order_case_and_spacing():
    x = {"Body Mass": [1.5, 2.5], "a": [3.5, 4.5], "A": [5.5, 6.5], "old": [0, 0], "-1": [0, 0]}
    y = {"A": [7.5, 8.5], " body_mass": [9.5, 0.5], "a": [0.1, 0.2], "new": [1, 1], "1": [1, 1]}
    table = load_table(x, y)
    assert_array_equal(table.values, [[1.5, 3.5, 5.5], [2.5, 4.5, 6.5], [9.5, 0.1, 7.5], [0.5, 0.2, 8.5]])
    assert set(left_out(table)) == {"old", "new", "-1", "1"}
    assert any("'old'" in note and "only x" in note for note in table.notes)


def test_codes_depend_on_the_pooled_rows_alone():
    rng = np.random.default_rng(0)
    pooled = pl.DataFrame(
        {
            "word": [*rng.choice(["a", "A ", "b", "NA", "none"], 58), "rare", "Rare"],
            "sign": ["+", *"-" * 59],
            "grade": rng.choice(["1", "2", "3+"], 60),
            "flag": rng.choice(["yes", "No", "1", ""], 60),
            "number": [*map(str, rng.normal(size=59).round(2)), "?"],
        }
    )
    first = load_table(pooled[:30], pooled[30:])
    for cut in (2, 10, 30, 57):
        order = rng.permutation(60)
        again = load_table(pooled[order[:cut]], pooled[order[cut:]])
        assert again.columns == first.columns
        assert_array_equal(again.values, first.values[order])


def test_identifiers_are_left_out_until_included():
    rng = np.random.default_rng(0)

    def export(start):
        rows = np.arange(start, start + 100)
        return {
            "n": rows,
            "shuffled": rng.permutation(rows),
            "CustomerID": rng.choice(10**6, 100, replace=False),
            "token": [f"{value:x}" for value in rng.integers(2**60, size=100)],
            "review": [f"this is review number {row // 2 * 2}" for row in rows],
            "exported": rows.astype("M8[D]"),
            "size": rng.normal(size=100),
        }

    x, y = export(0), export(500)
    table = load_table(x, y)
    assert [column.name for column in table.columns] == ["size"]
    assert all(
        any(repr(name) in note and "include=" in note for note in table.notes) for name in left_out(table)
    )
    assert [column.name for column in load_table(x, y, include=["N", "token"]).columns] == [
        "n",
        "token",
        "size",
    ]


@pytest.mark.parametrize("n_samples", [1, 2])
@pytest.mark.parametrize("n_keys", [255, 150], ids=["some twice", "all twice"])
def test_keys_stay_identifiers_when_some_are_duplicated(n_samples, n_keys):
    rng = np.random.default_rng(0)

    def export():
        keys = np.resize(rng.choice(10**9, n_keys, replace=False), 300)
        shops = [f"shop {k}" for k in rng.integers(400, size=300)]
        return {"ride": [f"r{key:x}z" for key in keys], "order_id": keys, "shop": shops}

    assert set(left_out(load_table(*(export() for _ in range(n_samples))))) == {"ride", "order_id"}


def test_codes_that_each_have_two_like_rows_name_subjects():
    rng = np.random.default_rng(0)

    def visits(first):
        codes = [f"P{k:03}" for k in np.arange(first, first + 60).repeat(2)]
        return {"who": codes, "size": rng.normal(size=60).repeat(2) + rng.normal(0, 0.1, 120)}

    frames = read_samples([visits(0), visits(60)])
    assert build_table(frames, Roles(infers_design=True))[0].subject == "who"


@pytest.mark.parametrize("n", [3, 10, 40, 400])
def test_measurements_are_never_taken_for_identifiers(n):
    rng = np.random.default_rng(n)

    def sample(shift):
        return {
            "salary": rng.choice(90_000, n, replace=False) + 100_000 * shift,
            "sorted": np.sort(rng.choice(20 * n, n, replace=False)),
            "age": rng.integers(18, 18 + n, n),
            "acid": rng.choice(5000, n, replace=False),
            "price index": rng.choice(5000, n, replace=False),
            "epoch": 1.7e9 + rng.integers(10**6, size=n) + 10**7 * shift,
            "store_id": rng.integers(3, size=n),
            "town": rng.choice([f"town {k}" for k in range(n // 2 + 1)], n),
        }

    for _ in range(10 if n < 40 else 2):  # Only short columns look like identifiers by chance.
        assert left_out(load_table(sample(0), sample(1))) == {}


def test_a_lone_column_of_consecutive_numbers_is_the_data():
    assert_array_equal(load_table(range(50), range(100, 150)).values[:, 0], np.r_[0:50, 100:150])


def test_arrays_lose_a_row_number_too():
    rows = np.c_[np.arange(60), np.random.default_rng(0).normal(size=(60, 2))]
    table = load_table(rows[:30], rows[30:])
    assert [column.name for column in table.columns] == ["1", "2"]
    assert_array_equal(table.values, rows[:, 1:])
    assert_array_equal(load_table(rows[:30], rows[30:], include=[0], ignore=2).values, rows[:, :2])


def test_numbers_against_text_are_a_change_of_type_rather_than_left_out():
    values = np.random.default_rng(0).normal(size=30)
    table = load_table({"v": values, "w": values}, {"v": [f"about {v}" for v in values], "w": values})
    assert any("y, row 0, column 'v' holds 'about" in note for note in table.notes)
    first, second = table.fields[0].parts
    assert (table.fields[0].role, first.unreadable) == ("compared", None)
    assert second.unreadable.all() and np.isnan(second.values).all()


def test_precision_alone_does_not_separate_samples():
    values = np.tile([0.1, 0.2, 1 / 3], 5)
    table = load_table(values, values.astype(np.float32))
    assert_array_equal(table.values[:15], table.values[15:])


def test_vectors_and_structures_become_columns():
    frame = pl.DataFrame({"v": [[0.5, 1.5], None, [2.5, 3.5]], "s": [{"a": Decimal("0.5")}] * 3})
    table = load_table(frame, frame.to_pandas())
    assert [column.name for column in table.columns] == ["v[0]", "v[1]", "s.a"]
    assert_array_equal(table.values, [[0.5, 1.5, 0.5], [np.nan, np.nan, 0.5], [2.5, 3.5, 0.5]] * 2)
    assert len(load_table(frame, frame, ignore="v").columns) == 1


def test_groups_from_a_column_or_from_arrays():
    x, y = {"who": ["b", "a", "B "], "v": [0.5, 1, 2]}, {"v": [3.5, 4], "Who": ["c", "a"]}
    for groups in ("who", (x["who"], y["Who"]), [7, 2, 7, 9, 2], np.array([1, 0, 1, 2, 0]) + 2**60):
        ignore = () if isinstance(groups, str) else "who"
        table = load_table(x, y, groups=groups, ignore=ignore)
        assert table.groups.tolist() == [1, 0, 1, 2, 0]
        assert [column.name for column in table.columns] == ["v"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": ["sise"]}, "Did you mean 'size'"),
        ({"ignore": "size", "include": "size"}, "both ignored and included"),
        ({"ignore": "size,colour,paid,day"}, "No column is left"),
        ({"groups": "colour"}, "missing in x, row 2"),
        ({"groups": [1, 2, 3]}, "one label for each row"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        load_table(MIXED, MIXED, **options)


def test_numeric_samples_match_frames_by_name():
    x, y = numeric_samples(
        x=pd.DataFrame({"a": [1, 2], "b": [True, False]}), y=pl.DataFrame({"B": [5], "a": [6]})
    )
    assert (x.tolist(), y.tolist()) == ([[1, 1], [2, 0]], [[6, 5]])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([[1, 2], [3, np.nan]], "y, row 1, column 1 .*NaN"),
        ([[1, -np.inf], [3, 4]], "row 0, column 1 .*infinite"),
        ([[1, 2], [None, 4]], "row 1, column 0 .*missing"),
        ([[1, 2], [3, "four"]], "row 1, column 1 holds 'four'"),
        ([[1, 2], [3j, 4]], "complex number in row 1"),
        (np.ma.array([[1, 2], [3, 4]], mask=[[0, 0], [0, 1]]), "row 1, column 1 .*masked"),
        ([[1, 2], [3]], "ragged: row 0 has 2 values and row 1 has 1"),
        ([], "no rows"),
        (np.ones((2, 0)), "no columns"),
        (np.ones((2, 3)), "different numbers of columns"),
        ({"a": [1], "c": [2]}, "only x has 'b'"),
        (None, "rows of data"),
    ],
)
def test_numeric_samples_refuse_by_row_and_column(bad, message):
    with pytest.raises(InputError, match=message):
        numeric_samples(x={"a": [1, 2], "b": [3, 4]}, y=bad)


def test_images_must_share_their_axes():
    with pytest.raises(InputError, match="axes"):
        numeric_samples(x=np.ones((2, 3, 8, 8)), y=np.ones((2, 8, 8, 3)))


def test_numeric_table_keeps_numbers_and_says_what_went():
    frame = {"row": range(6), "b": np.arange(6) / 2, "word": list("xyxyxy"), "a": np.ones(6)}
    values, names, notes = numeric_table(frame)
    assert (names, len(notes)) == (["b", "a"], 2)
    assert_array_equal(numeric_table(frame, columns=["A", "b"])[0], values[:, ::-1])
    with pytest.raises(InputError, match="lacks 'c'"):
        numeric_table(frame, columns=["a", "c"])


def test_arrays_need_no_data_frame_library(python):
    finished = python(
        "import sys, numpy as np\n"
        "from discrepant._table.load import Roles, build_table, read_samples\n"
        "frames = read_samples([np.eye(9), np.eye(9, dtype='uint8').tolist()])\n"
        "build_table(frames, Roles(groups=np.arange(18) // 2))\n"
        "print({'polars', 'pandas', 'narwhals'} & set(sys.modules))"
    )
    assert finished.stdout.strip() == "set()", finished.stderr
