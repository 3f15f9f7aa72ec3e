"""A long column of categories is worked on through its distinct cells, and must give what every row would."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from discrepant._checks.profile import Profile
from discrepant._engine.jit import new_job
from discrepant._table.factorise import factorise
from discrepant._table.load import build_table, read_samples
from discrepant._tasks.monitor.fingerprints import fingerprints, written_forms


@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_cells_are_numbered_in_the_order_of_their_first_rows(small, dtype):
    rng = np.random.default_rng(0)
    for size, n_words in ((0, 0), (1, 0), (64, 10_000), (3000, 5), (3000, 2000)):
        words = [None, "", " ", *(f"{'long ' * (k % 9)}{k}" for k in range(n_words))]
        cells = [words[k] for k in rng.integers(len(words), size=size)]
        numbers = {cell: k for k, cell in enumerate(dict.fromkeys(cells))}
        chunks = [pl.Series(part, dtype=dtype) for part in (cells[: size // 2], cells[size // 2 :])]
        with new_job(small):
            firsts, which = factorise(pl.concat(chunks, rechunk=False))
            np.testing.assert_equal(factorise(which * -0.5), (firsts, which))
        assert firsts.tolist() == list(map(cells.index, numbers))
        assert which.tolist() == [numbers[cell] for cell in cells]


def test_a_level_takes_the_spelling_that_most_rows_have_in_all_samples():
    x, y = ["RED"] * 3000 + ["red"] * 4000 + ["Red"] * 2000, ["Red"] * 50 + [" RED"] * 1200
    table, _ = build_table(read_samples([{"colour": x}, {"colour": y}]))
    assert table.columns[0].levels == ("RED",)


@pytest.mark.parametrize("rows", [slice(None), slice(50, 90), slice(3), slice(0)], ids=str)
def test_distinct_cells_stand_for_their_rows(rows):
    common = np.array(["red", "Red", " blue", "7", "7.0", "NA", None], object)
    cells = ["only here", *np.random.default_rng(0).choice(common, 9000), "only there"]
    table, _ = build_table(read_samples([pl.DataFrame({"colour": cells})]))
    field = table.fields[0]
    part = field.parts[0].take(rows)
    assert (part.condensed()[1] is not None) == (len(part.values) > 3)
    fields = [replace(field, parts=(each,)) for each in (part, replace(part, repeats=None))]

    quick, plain = (Profile.of(field.column, each.parts[0]) for each in fields)
    counts = Counter(part.values[~np.isnan(part.values)])
    assert dict(zip(quick.values.values, quick.values.counts, strict=True)) == counts
    assert quick.values.missing == np.isnan(part.values).sum()
    assert quick.written == plain.written
    np.testing.assert_equal(vars(quick.spellings), vars(plain.spellings))
    np.testing.assert_equal(*map(written_forms, fields))
    tables = (replace(table, sizes=(len(part.values),), fields=(each,)) for each in fields)
    np.testing.assert_equal(*map(fingerprints, tables))
