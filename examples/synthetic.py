"""Write train.csv, holdout.csv, and the output of three made-up generators of synthetic data.

fitted.csv is drawn from a fit to the training rows. shuffled.csv keeps its columns but not their
relations. noisy.csv is the training rows with a little noise.
"""

import numpy as np
import polars as pl

rng = np.random.default_rng(0)
real = rng.multivariate_normal(np.zeros(5), 0.3 * np.eye(5) + 0.7, 900)
train, holdout = real[:600], real[600:]
fitted = rng.multivariate_normal(train.mean(axis=0), np.cov(train.T), 600)
tables = {
    "train": train,
    "holdout": holdout,
    "fitted": fitted,
    "shuffled": rng.permuted(fitted, axis=0),
    "noisy": rng.normal(train, 0.02),
}
for name, rows in tables.items():
    pl.DataFrame(rows, schema=["height", "weight", "waist", "hip", "chest"]).write_csv(f"{name}.csv")
