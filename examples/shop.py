"""Write shop.csv: half a year of made-up orders.

The shop grows, and is quiet at weekends. From 1 March baskets are a tenth larger, and from 10 May more
customers pay by app.
"""

import numpy as np
import polars as pl

rng = np.random.default_rng(0)
days = np.arange(182)
day = days.repeat(rng.poisson((100 + days / 2) * np.where(days % 7 < 5, 1, 0.6)))
basket = rng.lognormal(3 + 0.1 * (day >= 60) + rng.normal(0, 0.02, len(days))[day], 0.4)
by_app = rng.random(len(day)) < np.where(day >= 130, 0.3, 0.15)
pay = np.where(by_app, "app", rng.choice(["card", "cash"], len(day), p=[0.7, 0.3]))
dates = np.datetime64("2024-01-01") + day
pl.DataFrame({"date": dates, "basket": basket.round(2), "pay": pay}).write_csv("shop.csv")
