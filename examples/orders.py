"""Write last_month.csv and this_month.csv: made-up orders, with four changes for `compare` to find.

python examples/orders.py
discrepant compare last_month.csv this_month.csv --report drift.html
"""

import numpy as np
import polars as pl


def orders(rng, first, n, changed):
    weight = rng.lognormal(0, 0.5, n)
    postage = 3 * weight * rng.lognormal(0, 0.4, n)
    age = rng.integers(18, 80, n).astype(float)
    if changed:
        postage[: n // 2] = rng.permutation(postage[: n // 2])  # a broken join
        age[rng.random(n) < 0.12] = np.nan
    shares = [0.55, 0.37, 0.08] if changed else [0.6, 0.4, 0]
    columns = {
        "order_id": first + np.arange(n),
        "price": rng.lognormal(3 + 0.2 * changed, 0.5, n).round(2),
        "channel": rng.choice(["shop", "phone", "web"], n, p=shares),
        "age": age,
        "items": 1 + rng.poisson(2, n),
        "weight": weight.round(2),
        "postage": postage.round(2),
    }
    return pl.DataFrame(columns, nan_to_null=True)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    orders(rng, 1, 2000, changed=False).write_csv("last_month.csv")
    orders(rng, 2001, 1800, changed=True).write_csv("this_month.csv")
