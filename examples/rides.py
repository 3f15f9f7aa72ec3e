"""Write rides.csv: 240 days of rides with quiet weekends, and three faults in the last weeks.

python examples/rides.py
discrepant monitor rides.csv --time pickup --every day --given weekday --report rides.html
"""

import numpy as np
import polars as pl

rng = np.random.default_rng(0)
days = np.arange(240)
day = days.repeat(rng.poisson(np.where(days % 7 < 5, 300, 150)))
miles = rng.lognormal(1 + rng.normal(0, 0.08, len(days))[day], 0.6)
fare = 3 + 2.5 * miles + rng.exponential(1, len(day))
rides = pl.DataFrame(
    {
        "pickup": np.datetime64("2024-01-01", "ms")
        + 1000 * (86400 * day + rng.integers(86400, size=len(day))),
        "miles": miles.round(1),
        "fare": np.where((day >= 200) & (day < 205), 100, 1) * fare.round(2),  # five days in cents
        "passengers": 1 + rng.poisson(0.5, len(day)),
        "payment": np.where(rng.random(len(day)) < 0.7, "card", np.where(day < 230, "cash", "CASH")),
    }
)
rides.filter(day != 175).sort("pickup").write_csv("rides.csv")  # a day that never came
