"""Write trusted.csv, two weeks of made-up deliveries, and today.csv, a day on which they took longer.

python examples/deliveries.py
discrepant suggest-rules trusted.csv --time day --every day -o rules.toml
discrepant compare trusted.csv today.csv --rules rules.toml
"""

import numpy as np
import polars as pl

rng = np.random.default_rng(0)


def deliveries(day, delay=0.0, n=300):
    columns = {
        "minutes": (rng.lognormal(3, 0.4, n) + delay).round(1),
        "degrees": rng.normal(rng.normal(12, 1), 4, n).round(1),  # The weather differs from day to day.
        "vehicle": rng.choice(["bike", "van"], n, p=[0.7, 0.3]),
        "day": np.full(n, np.datetime64("2024-03-01") + day),
    }
    return pl.DataFrame(columns)


pl.concat(map(deliveries, range(14))).write_csv("trusted.csv")
deliveries(14, delay=4).write_csv("today.csv")
