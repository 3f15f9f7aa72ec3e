import json
from dataclasses import asdict

import numpy as np
import polars as pl
import pytest
from loading import load_table
from numpy.testing import assert_array_equal

from discrepant import InputError
from discrepant._archive import from_json
from discrepant._sources.source import as_frame
from discrepant._table import cells
from discrepant._table.load import build_table
from discrepant._table.schema import Schema


def saved(source):
    table, schema = build_table([as_frame(source, "x")])
    again = from_json(json.loads(json.dumps(asdict(schema))), Schema)
    assert again == schema
    return table, again


def test_a_saved_schema_encodes_later_batches_the_same_way(tmp_path):
    path = tmp_path / "a.csv"
    rows = [f"{k}.000,5;{'Tea' if k % 3 else 'Rum'};{k + 1}/02/1970;{k % 7}%" for k in range(1, 21)]
    path.write_text("\n".join(["price;drink;day;tax", *rows]))
    table, schema = saved(path)
    assert_array_equal(schema.encode(path).values, table.values)

    # Alone, this batch's numbers and dates could be read in two ways.
    path.write_text("Day;Tax;Drink;Price;extra\n01/02/1970;5%;tea;1.234;1\n02/01/1970;7%;Ale;2;1\n")
    batch = schema.encode(path)
    assert batch.columns[1].levels == ("Rum", "Tea", "Ale")
    assert_array_equal(batch.values, [[1234, 1, 31 * 86400, 0.05], [2, 2, 86400, 0.07]])


def test_a_schema_of_an_array_goes_by_position():
    rows = np.c_[np.arange(30), np.random.default_rng(0).normal(size=(30, 2))]
    assert_array_equal(saved(rows)[1].encode(rows[:1]).values, rows[:1, 1:])


@pytest.mark.parametrize("count", [1, 3, 5])
def test_any_number_of_samples_make_one_table(count):
    rng = np.random.default_rng(0)
    words, values = rng.choice(list("abcd"), 30), rng.normal(size=30)
    parts = np.array_split(np.arange(30), count)
    samples = [{"w": words[rows], "v": values[rows]} for rows in parts]
    samples[-1] = {"V": samples[-1]["v"], "W": samples[-1]["w"]} if count > 1 else samples[-1]
    table = load_table(*samples, groups=[rows // 2 for rows in parts])
    assert table.sizes == tuple(map(len, parts))
    assert_array_equal(table.values, np.c_[np.unique(words, return_inverse=True)[1], values])
    assert_array_equal(table.groups, np.arange(30) // 2)


def test_notes_have_kinds():
    full = {"a": [0.5, 1.5], "b": ["1.5", "?"], "c": [1.5, 2.5]}
    table = load_table(full, full, {"a": [0.5, 2.5], "b": [1, 2]})
    assert [(note.kind, "'c'" in note) for note in table.notes] == [("left_out", True), ("reading", False)]


def test_a_lenient_schema_marks_what_a_strict_one_refuses():
    _, schema = saved({"a": [0.5, 1.5, 2.5], "b": [1.5, 1.5, 3.5]})
    batch = {"a": ["0.5", "none at all"], "c": ["x", "y"]}
    with pytest.raises(InputError, match="lacks 'b'"):
        schema.encode(batch)
    table = schema.encode(batch, lenient=True)
    assert_array_equal(table.values, [[0.5, np.nan], [np.nan, np.nan]])
    a, b, c = table.fields
    assert (a.parts[0].unreadable.tolist(), b.parts, c.role) == ([False, True], (None,), "lone")


@pytest.mark.parametrize("first", [[1, 0, 1], [True, False, True], ["yes", "no", "yes"]])
@pytest.mark.parametrize("later", [[1.0, 0.0, None], [True, False, None], ["TRUE", "false", ""]])
def test_booleans_may_be_stored_another_way_later(first, later):
    assert_array_equal(saved({"b": first})[1].encode({"b": later}).values[:, 0], [1, 0, np.nan])


@pytest.mark.parametrize("stored", [pl.String, pl.Categorical])
@pytest.mark.parametrize(
    "words",
    [
        [None, " Tea", "tea", "NA", "lev1", ""],
        ["1.000,5", "2,5", None, "n/a", "12%"],
        ["03/04/2020", "13/04/2020", "-"],
        [f"{k} kg" for k in range(20)],
        ["1", "2.0", None],
        ["yes", "No", None],
        ["1,234", "2,345", None],  # which can be read in two ways
    ],
)
def test_text_that_repeats_is_read_as_it_is_cell_by_cell(monkeypatch, words, stored):
    def outcome():
        try:
            table = load_table(*frames)
        except InputError as error:
            return str(error)
        parts = [part for field in table.fields for part in field.parts]
        texts = [None if text is None else text.to_list() for p in parts for text in (p.text, p.units)]
        return table.columns, np.nan_to_num(table.values, nan=-1).tolist(), table.notes, texts

    rng = np.random.default_rng(0)
    frames = [
        pl.DataFrame({"a": pl.Series(words, dtype=stored)[rng.integers(len(words), size=800)]}) for _ in "xy"
    ]
    by_cell = outcome()
    monkeypatch.setattr(cells, "_PROBED_CELLS", 100)
    assert bool(cells.read_cells(as_frame(frames[0], "x"), 0).distinct) or "2.0" in words
    assert outcome() == by_cell


@pytest.mark.parametrize("last", ["lev3", "12%", "3 May 2020"])
def test_many_samples_are_searched_for_values_together_as_they_are_alone(last):
    frames = [as_frame(pl.DataFrame({"a": ["lev1", "NA", word]}), "x") for word in ("lev1", "lev2", last)]
    for frame, together in zip(frames, cells.read_samples_cells(frames, [0, 0, 0]), strict=True):
        alone = cells.read_cells(frame, 0)
        assert_array_equal(together.present, alone.present)
        for kind in ("number", "date"):
            assert_array_equal(together.holds(kind), alone.holds(kind))
