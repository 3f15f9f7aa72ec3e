"""Write tested.csv, live.csv and later.csv: made-up loans, with a model's chance that each defaults.

The model is poor at loans that are made online, and those have grown. The borrowers are older too, which
does no harm. In later.csv the first outcomes have come, and high earners no longer default as they did.
"""

import numpy as np
import polars as pl

rng = np.random.default_rng(0)


def loans(n, online, age):
    debt, income = rng.gamma(4, 0.08, n).round(2), rng.lognormal(10.6, 0.4, n).round(-2)
    channel = rng.choice(["online", "branch", "phone"], n, p=[online, 0.8 - online, 0.2])
    log_odds = 14 * (debt - 0.42)
    chance = 1 / (1 + np.exp(-np.where(channel == "online", 0.2, 1) * log_odds))
    inputs = {"debt": debt, "income": income, "age": rng.normal(age, 9, n).round(), "channel": channel}
    risk = (1 / (1 + np.exp(-log_odds))).round(4)
    return pl.DataFrame({**inputs, "risk": risk, "defaulted": rng.random(n) < chance})


loans(4000, online=0.1, age=42).write_csv("tested.csv")
live = loans(3000, online=0.4, age=47)
live.drop("defaulted").write_csv("live.csv")
changed = pl.when(pl.col("income") > 50_000).then(pl.Series(rng.random(3000) < 0.3)).otherwise("defaulted")
live.with_columns(defaulted=pl.when(pl.int_range(3000) < 1000).then(changed)).write_csv("later.csv")
