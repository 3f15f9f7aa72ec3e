"""What is equal gets equal codes, and what differs keeps its difference."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from loading import load_table
from numpy.testing import assert_allclose, assert_array_equal


def standardised_and_back(values, dtype):
    values = values.astype(dtype)
    return (values - values.mean()) / values.std() * values.std() + values.mean()


REWRITES = {
    "scaler": lambda v: standardised_and_back(v, np.float64),
    "float32 scaler": lambda v: standardised_and_back(v, np.float32),
    "float32 scaler, widened": lambda v: standardised_and_back(v, np.float32).astype(float),
    "float32 scaler, as text": lambda v: standardised_and_back(v, np.float32).astype(str).astype(float),
    "logs": lambda v: np.expm1(np.log1p(v)),
    "float32, widened": lambda v: v.astype(np.float32).astype(float),
    "15 digits": lambda v: np.array([float(f"{value:.15g}") for value in v]),
    "units": lambda v: v * 2.54 / 2.54,
}
TIED = {
    "tenths": lambda rng, n: rng.integers(10, size=n) / 10,
    "counts": lambda rng, n: rng.poisson(4, n) * 1.0,
    "thirds": lambda rng, n: rng.poisson(40, n) / 3,
    "prices": lambda rng, n: rng.choice([0, 0.99, 4.95, 19.99, 249.9, 1299.99], n),
    "constant": lambda rng, n: np.repeat([0.1, 0.7], [n - 3, 3]),
}


def ties_are_whole(before, after):
    """Whether rows that were equal still are, and rows that were not still are not."""
    return len(np.unique(before)) == len(np.unique(after)) == len(np.unique(before + 1j * after))


@pytest.mark.parametrize("rewrite", REWRITES)
def test_round_off_splits_no_tie(rewrite):
    rng = np.random.default_rng(0)
    for name, draw in TIED.items():
        for n_x, n_y in ((300, 300), (2000, 30)):
            x, y = draw(rng, n_x), draw(rng, n_y)
            merged = load_table(x, REWRITES[rewrite](y)).values[:, 0]
            assert ties_are_whole(np.r_[x, y], merged), name
            assert_allclose(merged, np.r_[x, y], rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("rewrite", ["scaler", "float32 scaler, widened"])
def test_a_common_value_among_a_million_fine_ones_stays_one_value(rewrite):
    rng = np.random.default_rng(0)
    x, y = np.where(rng.random((2, 600_000)) < 0.3, 0.1, rng.exponential(size=(2, 600_000)))
    assert (REWRITES[rewrite](y)[y == 0.1] != 0.1).all()
    assert (load_table(x, REWRITES[rewrite](y)).values[np.r_[x, y] == 0.1] == 0.1).all()


def test_merging_ignores_the_labels():
    rng = np.random.default_rng(0)
    pooled = rng.integers(10, size=200) * rng.choice([0.1, float(np.float32(0.1))], 200)
    first = load_table(pooled[:100], pooled[100:]).values
    for cut in (2, 50, 190):
        order = rng.permutation(200)
        assert_array_equal(load_table(pooled[order[:cut]], pooled[order[cut:]]).values, first[order])


@pytest.mark.parametrize(
    "levels",
    [
        [0, 1e-9, 2e-9, 1e-3, 1],
        [1000000.1, 1000000.2],
        [0, 1 / 3, 2 / 3, 1e9],
        [0, 1_700_000_000, 1_700_000_001],
        [0, 1700000000.25, 1700000000.5],
        1.7e9 + np.arange(40) * 1e-6,
        1e6 + np.arange(40) / 16,
        np.r_[np.exp(-np.arange(30.0, 90)), 0.3, 0.5, 0.9],
    ],
)
def test_fine_differences_are_kept(levels):
    values = np.tile(levels, 5)
    assert_array_equal(load_table(values, values).values[:, 0], np.r_[values, values])


ACCOUNTS = [1234567890123456700 + k for k in (0, 1, 2, 3)] + [9134567890123456700, 9134567890123456701]


@pytest.mark.parametrize(
    "store", [np.array, np.uint64, lambda v: list(map(str, v)), lambda v: list(map(Decimal, v)), pl.Series]
)
def test_long_account_numbers_differ_however_they_are_stored(store):
    table = load_table(np.array(ACCOUNTS * 5), store(ACCOUNTS * 5))
    assert table.values[:, 0].tolist() == list(range(6)) * 10


def test_long_integers_that_measure_keep_their_steps():
    steps = np.random.default_rng(0).permutation(200) * 3
    table = load_table(10**18 + steps[:100], pl.Series([*(10**18 + steps[100:]).tolist(), None]))
    assert_array_equal(table.values[:-1, 0] + (table.columns[0].origin - 10**18), steps)


@pytest.mark.parametrize("store", [np.array, lambda times: times.astype(str).tolist()])
def test_nanoseconds_differ(store):
    steps = np.random.default_rng(0).integers(3000, size=100)
    times = np.datetime64("2024-05-01T12:00:00", "ns") + steps
    table = load_table(times, store(times))
    assert table.columns[0].origin == times[0].astype("M8[s]").astype(int)
    assert_allclose(table.values[:, 0], np.r_[steps, steps] / 1e9, atol=1e-15)
    assert_array_equal(*table.split(table.values))


DAYS = pd.Series(pd.to_datetime(["2020-01-06", "2021-04-05", "2020-01-06", "2023-10-02"]))
TOOK = pd.Series(pd.to_timedelta([-3600, 0.25, 90_000, 10**7], "s"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (DAYS, DAYS.astype("category")),
        (DAYS, DAYS.dt.strftime("%Y-%m-%d").astype("category")),
        (DAYS, DAYS.dt.tz_localize("UTC").dt.tz_convert("+05:30")),
        *((DAYS, DAYS.dt.as_unit(unit).astype("int64")) for unit in ("s", "ms", "us", "ns")),
        (
            DAYS + pd.Timedelta("7s"),
            (DAYS + pd.Timedelta("7s") - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"),
        ),
        (TOOK, TOOK.astype(str)),
        (TOOK, [str(length.to_pytimedelta()) for length in TOOK]),
        (TOOK, [length.isoformat() for length in TOOK]),
        (["18:00:00", "09:15:10"], ["18.00.00", "09.15.10"]),
        ([dt.timedelta(hours=125, minutes=30), dt.timedelta(hours=-1)], ["125:30:00", "-01:00:00"]),
        ([1, 0, 1], pd.Categorical([True, False, True])),
        ([0.1, 0.25, 0.1], pd.Categorical([0.1, 0.25, 0.1])),
        ([0.1, 1 / 3], pd.Series([0.1, 1 / 3], dtype="Sparse[float32]")),
        ([1.5, None], pa.array([Decimal("1.5"), None], pa.decimal256(40, 2))),
        ([1.5, 1.5], pa.RunEndEncodedArray.from_arrays([2], [1.5])),
        ([1, 2], pl.Series([1, 2], dtype=pl.UInt128)),
    ],
)
def test_another_type_holds_the_same_values(first, second):
    table = load_table(first, second)
    assert_array_equal(*table.split(table.values))
    assert table.columns[0].kind != "category"


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "D", "h"])
def test_periods_are_their_first_days_in_every_format(tmp_path, frequency):
    frame = pd.DataFrame({"when": DAYS.dt.to_period(frequency)})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    first, *others = np.split(load_table(frame, tmp_path / "a.csv", tmp_path / "a.parquet").values, 3)
    assert_array_equal(others, [first, first])


def test_a_data_frames_text_is_text(tmp_path):
    frame = pd.DataFrame({"country": ["NA", "ZA", None, "NA"], "v": ["1.5", "NA", "2.5", "3"]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    table = load_table(frame, tmp_path / "a.csv")
    assert table.columns[0].levels == ("NA", "ZA")
    assert_array_equal(table.values, [[0, 1.5], [1, np.nan], [np.nan, 2.5], [0, 3]] * 2)
    assert list(table.notes) == ["In 'v', 'NA' is read as missing."]


def test_numbers_as_names_follow_their_columns():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 3)))
    for other in (frame[[2, 0, 1]], frame[[0, 2]]):
        for pair in ((frame, other), (other, frame)):
            table = load_table(*pair)
            assert_array_equal(*table.split(table.values))
