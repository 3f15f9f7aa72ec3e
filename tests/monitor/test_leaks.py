"""The state of a monitor of periods holds no row, identifier or text."""

import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import discrepant as dt
from discrepant._tasks.monitor.coarse import blurred

ROWS = 40
DAILY = {"time": "placed", "every": "day", "false_alarm_every": 20, "rng": 0}


def marker(number):
    return "zq" + "".join(chr(ord("a") + int(digit)) for digit in str(number))


def orders(first, days):
    rng, n = np.random.default_rng(first), days * ROWS
    seconds = (first + np.arange(n) // ROWS) * 86400 + rng.integers(86400, size=n)
    placed = (np.datetime64("2024-01-01") + seconds.astype("m8[s]")).astype("M8[ms]")
    barcodes, items = rng.integers(10**11, 10**12, n), rng.integers(1, 9, n)
    topics = rng.choice(["my parcel is late", "please send a refund"], n)
    return pl.DataFrame(
        {
            "placed": placed,
            "shipped": placed + rng.integers(1200, 2400, n).astype("m8[s]"),
            "order_id": rng.integers(10**8, 10**9, n),
            "token": [marker(k) for k in barcodes],
            "barcode": barcodes,
            "customer": [marker(k) for k in rng.integers(100, 140, n)],
            "referrer": [marker(k + 1) if k % 9 == 0 else "search" for k in barcodes],
            "comment": [f"{topic} says {marker(k + 2)}" for topic, k in zip(topics, barcodes, strict=True)],
            "items": items,
            "double": 2 * items,
            "amount": rng.lognormal(3, 0.5, n),
            "payment": rng.choice(["card", "cash"], n),
        }
    )


def unpacked(path):
    """Return all the text of a state, and all its numbers."""
    with zipfile.ZipFile(path) as archive:
        assert {Path(name).suffix for name in archive.namelist()} == {".json", ".npy"}
        contents = {name: archive.read(name) for name in archive.namelist()}
    text = " ".join(str(json.loads(content)) for name, content in contents.items() if ".json" in name)
    arrays = [np.load(io.BytesIO(content)) for name, content in contents.items() if ".npy" in name]
    assert all(array.dtype.kind in "bif" for array in arrays)
    written = [float(digits) for digits in re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d)", "", text))]
    return text.lower(), np.concatenate([written, *(array.ravel() for array in arrays)])


def test_no_marker_reaches_the_state(tmp_path):
    path, tables = tmp_path / "state", [orders(0, 30), orders(30, 1), orders(31, 1)]
    monitor, half = dt.Monitor(tables[0], **DAILY), pl.int_range(ROWS) % 2 == 0
    stuck = [pl.when(half).then(pl.first(name)).otherwise(name) for name in ("order_id", "barcode", "token")]
    faults = [
        [*stuck, pl.when(half).then(pl.first("comment")).otherwise("comment")],
        [
            pl.when(half).then("token").otherwise(pl.col("amount").cast(str)).alias("amount"),
            pl.when(pl.int_range(ROWS) == 0)
            .then("token")
            .otherwise(pl.col("items").cast(str))
            .alias("items"),
            pl.when(half).then("token").otherwise("payment").alias("payment"),
            pl.col("token").alias("extra"),
        ],
    ]
    for table, fault, kinds in zip(tables[1:], faults, ({"stuck"}, {"type", "category", "new"}), strict=True):
        step = monitor.update(table.with_columns(fault))
        assert kinds <= {found.kind for found in step.breaks} and "zq" in str(monitor)
    for accepts in (False, True):
        if accepts:
            monitor.accept()
        monitor.save(path)
        (text, numbers), rows = unpacked(path), pl.concat(tables)
        assert "zq" not in text and "my parcel" not in text and "'cash'" in text
        assert not np.isin(rows.select("order_id", "barcode"), numbers).any()
        assert np.isin(rows["amount"], numbers).sum() <= 3 * 32  # each day's least, median and greatest
        assert np.isin(rows["placed"].dt.epoch("s"), numbers).mean() < 0.01


def test_columns_are_linked_only_through_covariates_and_the_order_of_rows_leaves_no_trace():
    table = orders(0, 30).with_columns(tip=pl.when(payment="card").then("amount"))
    kept = [
        dt.Monitor(rows, given="payment", **DAILY)._baseline.columns
        for rows in (table, table.with_columns(pl.col("double").shuffle(0).over("payment")))
    ]
    np.testing.assert_array_equal(kept[0].values, kept[1].values)
    values = dict(zip(kept[0].stored, kept[0].values, strict=True))
    assert (np.isnan(values["tip"]) == (values["payment"] == 1)).all()
    gaps = (table["shipped"] - table["placed"]).dt.total_seconds()
    assert sorted(values["shipped"] - values["placed"]) == sorted(gaps)


def test_a_default_text_that_grows_is_measured_from_its_old_share():
    def with_default(table, every):
        is_default = pl.int_range(pl.len()) % 10 < every
        return table.select(
            "placed",
            "amount",
            pl.when(is_default).then(pl.lit("none given")).otherwise("comment").alias("comment"),
        )

    step = dt.Monitor(with_default(orders(0, 30), 1), **DAILY).update(with_default(orders(30, 1), 9))
    assert [found.summary for found in step.breaks] == ["stuck at 'none given': 10% -> 90%"]


def test_recurring_keys_are_watched_by_their_shape():
    reference, batch = (
        table.select("placed", "amount", "customer") for table in (orders(0, 30), orders(30, 1))
    )
    step = dt.Monitor(reference, **DAILY).update(batch.with_columns(pl.col("customer") + ".0"))
    assert step.columns[0].summary.startswith("written in a way that the reference lacks: 100%, usually 0%")


def test_a_state_of_format_1_loses_its_rows_at_its_next_save(tmp_path):
    old, path = Path(__file__).parent / "format1", tmp_path / "state"
    path.write_bytes((old / "periods.monitor").read_bytes())
    with zipfile.ZipFile(path) as archive:
        keys = pl.read_parquet(archive.read("5.parquet"))["1"]
    with dt.Monitor.open(path) as monitor:
        pass
    text, _ = unpacked(path)
    assert len(keys) > 300 and not any(key in text for key in keys)
    step = dt.load(path).update(old / "next.csv")
    assert step.alarm and step == monitor.update(old / "next.csv")


@pytest.mark.parametrize("scale", [1e-300, 1e-3, 1, 1e6, 1e300])
@pytest.mark.parametrize("whole", [False, True])
def test_blurring_keeps_the_order_the_repeats_and_the_common_values(scale, whole):
    values = np.random.default_rng(0).standard_cauchy(500) * scale
    values = np.r_[values, values[:50], [7.0] * 5, np.inf, np.nan]
    values = np.round(values) if whole else values
    moved, rare = blurred(values, 5)
    np.testing.assert_array_equal(moved[~rare], values[~rare])
    np.testing.assert_allclose(moved, values, rtol=0.11)
    ranks = [np.unique(each[rare], return_inverse=True)[1] for each in (values, moved)]
    np.testing.assert_array_equal(*ranks)
