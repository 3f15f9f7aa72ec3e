"""Write plants.csv: made-up plants that grow taller on hills, and flower when they are tall."""

import numpy as np
import polars as pl

rng = np.random.default_rng(0)
site = rng.choice(["coast", "hill", "plain"], 600)
height = rng.normal(30 + 5 * (site == "hill"), 5)
flowers = rng.logistic(30, 5, 600) < height
pl.DataFrame({"site": site, "height": height.round(1), "flowers": flowers}).write_csv("plants.csv")
