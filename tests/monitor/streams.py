"""Tables whose days really differ, as orders do."""

import numpy as np
import polars as pl

START = np.datetime64("2024-01-01")  # a Monday


def day(number):
    return str(START + number)


def orders(rng, days, first=0, rows=120, weekend=1.0):
    """Each day has its own level of prices. A weekend day has `weekend` times the rows, and dearer orders."""
    numbers = np.arange(first, first + days)
    is_weekend = numbers % 7 >= 5
    counts = rng.poisson(rows * np.where(is_weekend, weekend, 1))
    n = counts.sum()
    level = rng.normal(0, 0.15, days) + 0.8 * is_weekend * (weekend != 1)
    items = 1 + rng.poisson(2, n)
    seconds = (numbers.repeat(counts) * 86400 + rng.integers(86400, size=n)).astype("m8[s]")
    table = {
        "placed": (START + seconds).astype("M8[ms]"),
        "order_id": [f"{key:x}" for key in rng.integers(2**60, size=n)],
        "items": items,
        "amount": np.round(items * rng.lognormal(2 + level.repeat(counts), 0.3), 2),
        "weight": [f"{kg:.2f} kg" for kg in rng.gamma(4, size=n)],
        "payment": rng.choice(["card", "cash", "voucher"], n, p=[0.6, 0.3, 0.1]),
    }
    return pl.DataFrame(table).sort("placed")
