"""Write before.csv and after.csv: five readings from each of 30 made-up patients, who then improve."""

import numpy as np
import polars as pl

rng = np.random.default_rng(0)
patient = np.arange(30).repeat(5)
usual_pressure, usual_pulse = rng.normal(140, 15, 30), rng.normal(70, 8, 30)
for path, change in (("before.csv", 0), ("after.csv", -5)):
    readings = {
        "patient": [f"p{number}" for number in patient],
        "pressure": rng.normal(usual_pressure[patient] + change, 4).round(),
        "pulse": rng.normal(usual_pulse[patient], 4).round(),
    }
    pl.DataFrame(readings).write_csv(path)
