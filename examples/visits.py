"""Write visits.csv: made-up visits to four clinics.

Older patients stay longer everywhere, and the south clinic has older patients. Only the east clinic
is really slower.
"""

import numpy as np
import polars as pl

rng = np.random.default_rng(0)
site = rng.choice(["north", "south", "east", "west"], 1200)
age = rng.normal(45 + 12 * (site == "south"), 12).round()
minutes = 10 + 0.4 * age + 5 * (site == "east") + rng.normal(0, 4, len(site))
rating = rng.integers(1, 6, len(site))
pl.DataFrame({"site": site, "age": age, "minutes": minutes.round(1), "rating": rating}).write_csv(
    "visits.csv"
)
