"""Write census.csv and poll.csv: a made-up poll with too many old people, and weights that correct that."""

import numpy as np
import polars as pl

rng = np.random.default_rng(0)
for path, share_old, extra_hours in (("census.csv", 0.2, 0), ("poll.csv", 0.5, 0.5)):
    old = rng.random(1000) < share_old
    people = {
        "age": np.where(old, rng.integers(65, 90, 1000), rng.integers(18, 65, 1000)),
        "screen_hours": rng.gamma(4, np.where(old, 0.5, 1)).round(1) + extra_hours,
    }
    if path == "poll.csv":
        people["weight"] = np.where(old, 0.4, 1.6)
    pl.DataFrame(people).write_csv(path)
