"""Write patients.csv and controls.csv: made-up scores with a known network.

Stress harms sleep, poor sleep lowers energy, and energy lifts mood. In patients, stress also lowers mood
directly.
"""

import numpy as np
import polars as pl


def scores(rng, n, stress_on_mood):
    stress = rng.normal(size=n)
    sleep = rng.normal(-0.7 * stress)
    energy = rng.normal(0.6 * sleep)
    mood = rng.normal(0.5 * energy + stress_on_mood * stress)
    return pl.DataFrame({"stress": stress, "sleep": sleep, "energy": energy, "mood": mood})


rng = np.random.default_rng(0)
scores(rng, 500, 0).write_csv("controls.csv", float_precision=3)
scores(rng, 500, -0.6).write_csv("patients.csv", float_precision=3)
