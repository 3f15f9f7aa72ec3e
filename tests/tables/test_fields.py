"""Which columns are compared, and what is kept of each for the checks on breaks."""

import numpy as np
import pandas as pd
import pytest
from loading import load_table
from numpy.testing import assert_array_equal

from discrepant import InputError, Monitor

N = 400


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def field(x, y, name="v"):
    table = load_table(*({name: values, "other": np.arange(len(values)) % 7 / 2} for values in (x, y)))
    return next(field for field in table.fields if field.column.name == name)


def times(rng, start, seconds=86400):
    return np.datetime64(start, "s") + rng.integers(seconds, size=N)


def test_every_column_has_a_field_with_its_role(rng):
    emails = [f"u{k}@example.org" for k in rng.integers(10**9, size=N)]
    x = {"v": rng.normal(size=N), "email": emails, "old": ["a"] * N, "Unnamed: 0": range(N), "skip": emails}
    y = {"v": [None] * N, "email": [None, *emails[:-2], emails[0]], "new": np.ones(N), "skip": emails}
    table = load_table(x, y, ignore="skip")
    roles = {f.column.name: (f.role, [part is not None for part in f.parts]) for f in table.fields}
    assert roles == {
        "v": ("compared", [True, True]),
        "email": ("identifier", [True, True]),
        "old": ("lone", [True, False]),
        "Unnamed: 0": ("row_number", [True, False]),
        "new": ("lone", [False, True]),
    }
    assert np.shares_memory(table.fields[0].parts[0].values, table.values)
    first, second = table.fields[1].parts
    assert_array_equal(second.values, [np.nan, *first.values[:-2], first.values[0]])
    assert len(np.unique(first.values)) == N and second.text[1] == emails[0]


@pytest.mark.parametrize(
    ("first", "second", "units"),
    [("{} kg", "{} lb", ["kg", "lb"]), ("USD {}", "JPY {}", ["USD", "JPY"]), ("${}", "{} €", ["$", "€"])],
)
def test_another_unit_is_compared_and_recorded(rng, first, second, units):
    values = rng.normal(70, 9, N).round(2)
    found = field(list(map(first.format, values)), list(map(second.format, values)))
    assert [part.units.unique().item() for part in found.parts] == units
    assert_array_equal([part.values for part in found.parts], [values, values])


def test_missing_values_do_not_hide_a_unit(rng):
    weights = ["NA", *map("{:.1f} kg".format, rng.normal(70, 9, N))]
    assert field(weights, weights).column.kind == "number"


def test_seats_are_not_numbers_with_units(rng):
    seats = [f"{row}{letter}" for row, letter in zip(rng.integers(30, size=N), "AB" * N, strict=False)]
    assert field(seats, seats).column.kind == "category"


@pytest.mark.parametrize("count", [20, N // 2, N])
@pytest.mark.parametrize("kind", ["number", "date"])
def test_words_in_one_sample_are_marked_unreadable(rng, kind, count):
    values = rng.normal(size=N) if kind == "number" else times(rng, "2020-01-01")
    found = field(values, ["error"] * count + values[count:].astype(str).tolist())
    assert (found.role, found.column.kind) == ("compared", kind)
    assert_array_equal(found.parts[1].unreadable, np.arange(N) < count)
    assert_array_equal(found.parts[1].values[count:], found.parts[0].values[count:])


def test_a_task_that_has_no_breaks_refuses_a_few_words(rng):
    values = ["error"] * 20 + rng.normal(size=N).astype(str).tolist()
    with pytest.raises(InputError, match="holds 'error'"):
        field(values, values)


def test_periods_are_left_out_and_fallen_dates_are_not(rng):
    born = np.datetime64("1975-01-01") + rng.integers(9000, size=N)
    straggling = np.r_[times(rng, "2024-05-01")[3:], times(rng, "2024-05-02")[:3]]
    month = np.datetime64("2024-04-01") + rng.integers(30, size=N)
    assert field(straggling, times(rng, "2024-05-02")).role == "period"
    assert field(month, times(rng, "2024-05-01", 1)).role == "period"
    for fallen in ("1970-01-01", "1900-01-01", "9999-12-31"):
        assert field(month, times(rng, fallen, 1)).role == "compared"
    assert field(month, times(rng, "1970-01-20", 2000)).role == "compared"
    assert field(born, times(rng, "2010-01-01", 1)).role == "compared"


@pytest.mark.parametrize("day", [2, 5], ids=["within", "later"])
def test_one_partition_lacks_no_column_and_its_times_mark_the_period(rng, day, tmp_path):
    for d in range(1, 6):
        folder = tmp_path / ("lake" if d < 5 else "today") / f"dt=2024-01-0{d}"
        folder.mkdir(parents=True)
        born = np.datetime64("1975-01-01") + rng.integers(900 if d == day else 9000, size=N)
        columns = {"at": times(rng, f"2024-01-0{d}"), "born": born, "v": rng.normal(size=N)}
        pd.DataFrame(columns).to_parquet(folder / "part.parquet")
    (partition,) = tmp_path.glob(f"*/dt=2024-01-0{day}")
    for ignore in ((), "dt"):
        roles = {
            f.column.name: f.role for f in load_table(tmp_path / "lake", partition, ignore=ignore).fields
        }
        assert roles == {"at": "period", "born": "compared", "v": "compared"}
    if day == 5:
        assert (
            not Monitor(tmp_path / "lake", ignore="born", false_alarm_every=20, rng=0)
            .update(partition)
            .breaks
        )
    (partition / "part.parquet").rename(tmp_path / "part.parquet")
    assert load_table(tmp_path / "lake", tmp_path / "part.parquet").fields[-1].role == "lone"


def test_an_index_may_start_again_but_so_may_an_hour(rng):
    x, y = np.arange(N) % 50, np.arange(N) % 200
    assert field(x, y, "Unnamed: 0").role == field(x, y, "index").role == "row_number"
    assert field(rng.permutation(x), y, "Unnamed: 0").role == "row_number"
    assert field(x, y, "hour").role == field(rng.permutation(x), y, "index").role == "compared"


def test_a_name_alone_removes_no_ordinary_column(rng):
    levels = rng.choice(10**5, (2, N), replace=False)
    assert field(*levels, "level").role == "compared"
    for count in (4, 40):
        products = [f"a large box of size {k}" for k in range(count)]
        assert field(*rng.choice(products, (2, N)), "description").role == "compared"


@pytest.mark.parametrize("name", ["store", "store_id"])
@pytest.mark.parametrize(("rows", "levels"), [(5000, 1000), (2000, 4000)])
def test_thousands_of_levels_are_kept_in_full(rng, name, rows, levels):
    x, y = (pd.Series(rng.integers(start, start + levels, rows)).map("S{}".format) for start in (0, 500))
    found = field(x, y, name)
    assert (found.role, set(found.column.levels)) == ("compared", {*x, *y})


def test_a_guessed_encoding_that_may_explain_a_difference_is_the_first_note(tmp_path):
    text = "id,town,v\n" + "".join(f"{k},{'北京' if k % 2 else '上海'},{k % 3}.5\n" for k in range(30))
    for encoding in ("utf-8", "gbk"):
        (tmp_path / encoding).write_bytes(text.encode(encoding))
    first = load_table(tmp_path / "utf-8", tmp_path / "gbk").notes[0]
    assert first.kind == "doubt" and "'town'" in first and "--encoding" in first
    assert "doubt" not in {note.kind for note in load_table(tmp_path / "gbk", tmp_path / "gbk").notes}


def test_integers_that_always_rise_stay_in_with_a_note(rng):
    x, y = ({"ticket": rng.integers(2, 9, N).cumsum(), "v": rng.normal(size=N)} for _ in range(2))
    table = load_table(x, y)
    assert [column.name for column in table.columns] == ["ticket", "v"]
    assert any("'ticket' rises with every row" in note for note in table.notes)
