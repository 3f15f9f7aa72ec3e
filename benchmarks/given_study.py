"""False alarms and power of `compare` with `given`, at alpha = 0.05.

python benchmarks/given_study.py [RUNS] [--power-runs RUNS] [--only CASE...] [--data FOLDER]
"""

import numpy as np
import pandas as pd
from _common import in_parallel, print_row, say_skipped, study_parser
from scipy.signal import lfilter
from scipy.special import expit

from discrepant import InputError
from discrepant._arguments import Resampling
from discrepant._engine.hardware import hardware
from discrepant._pipeline.contrast import TwoSamples
from discrepant._pipeline.judge import judge
from discrepant._pipeline.run import Run
from discrepant._table.dataset import Dataset
from discrepant._table.roles import Roles


def categories(rng, second, shift):
    """Six regions and two channels, in very different mixes."""
    weights = np.array([1, 2, 3, 4, 5, 6])[:: -1 if second else 1]
    region, online = rng.choice(6, 500, p=weights / 21), rng.random(500) < 0.3 + 0.3 * second
    outcome = np.cos(region) + online + (0.75 + 0.1 * region) * rng.normal(shift, size=500)
    columns = {"region": np.array(list("abcdef"))[region], "online": online}
    return columns | {"outcome": outcome, "other": rng.gamma(1 + region)}, ["region", "online"]


def hours(rng, second, shift):
    """Three rush hours of 24 have more of the second sample's rows and a higher outcome. Warmth moves too."""
    rush = np.isin(np.arange(24), [8, 17, 18])
    weights = 1 + 3 * rush * second
    hour, warmth = rng.choice(24, 500, p=weights / weights.sum()), rng.normal(0.7 * second, size=500)
    outcome = 2 * rush[hour] + np.sin(warmth) + rng.normal(shift, size=500)
    return {"hour": hour, "warmth": warmth, "outcome": outcome}, ["hour", "warmth"]


def series(rng, second, shift):
    """One covariate as in `numbers`. It and the noise have a correlation of 0.7 with the row before."""
    z, own, other = lfilter([0.51**0.5], [1, -0.7], rng.normal(size=(3, 550)))[:, 50:]
    z = z + 0.7 * second
    outcome = z + 0.4 * z**2 + np.sin(2 * z) + shift + own
    return {"z": z, "outcome": outcome, "other": np.exp((np.tanh(z) * z + other) / 2)}, ["z"]


def seasons(rng, second, shift):
    """Warmth rises and falls twice in each sample, and is higher in the second. The noise forgets quickly."""
    noise = lfilter([0.91**0.5], [1, -0.3], rng.normal(size=(3, 550)))[:, 50:]
    z = 1.4 * np.sin(np.arange(500) / 40 + rng.uniform(0, 7)) + 0.2 * noise[0] + 0.7 * second
    outcome = z + 0.4 * z**2 + np.sin(2 * z) + shift + noise[1]
    return {"z": z, "outcome": outcome, "other": np.exp((np.tanh(z) * z + noise[2]) / 2)}, ["z"]


def numbers(count, rows_each=1, n=500):
    """Each covariate moves by 0.7 sd, and acts on two outcomes through curves and a product."""

    def draw(rng, second, shift):
        z = np.repeat(rng.normal(0.7 * second, size=(n // rows_each, count)), rows_each, axis=0)
        effect = (z + 0.4 * z**2 + np.sin(2 * z)).sum(axis=1) / np.sqrt(count)
        personal = np.repeat(rng.normal(size=n // rows_each), rows_each)
        columns = {f"z{j}": z[:, j] for j in range(count)}
        outcomes = {
            "outcome": effect + shift + (personal + rng.normal(size=n)) / np.sqrt(2),
            "other": np.exp((np.tanh(z[:, 0]) * z[:, -1] + rng.normal(size=n)) / 2),
        }
        return columns | outcomes, list(columns)

    return draw


def step(rng, second, shift):
    """Trips beyond five miles have no tip. They are 5% of the first sample, and half of the second."""
    long = rng.random(500) < (0.5 if second else 0.05)
    miles = np.where(long, 5 + rng.exponential(4, 500), rng.uniform(0, 5, 500))
    tip = np.where(long, np.nan, rng.normal(shift, size=500))
    return {"miles": miles, "fare": rng.normal(miles + shift), "tip": tip}, ["miles"]


def timestamps(rng, second, shift):
    """Over 30 days, mornings have a higher load, and 70% of one sample's rows against 30% of the other's."""
    morning = rng.random(500) < (0.3 if second else 0.7)
    seconds = 86_400 * rng.integers(30, size=500) + 43_200 * ~morning + rng.integers(43_200, size=500)
    columns = {"at": np.datetime64("2024-01-01T00:00:00") + seconds, "load": rng.normal(3 * morning + shift)}
    return {name: column[np.argsort(seconds)] for name, column in columns.items()}, ["at"]


def drawn(sample, rows_each=None, **design):
    """Return a case whose samples are drawn one by one. A group is a run of `rows_each` rows."""

    def case(rng, shift, data):
        (x, given), (y, _) = sample(rng, False, 0), sample(rng, True, shift)
        groups = np.arange(2 * len(x[given[0]])) // rows_each if rows_each else None
        return x, y, {"given": given, "groups": groups, **design}

    return case


def split(table, second, outcome, shift):
    """Split real rows, and add `shift` standard deviations to the `outcome` in the second part."""
    return table[~second], table[second].assign(**{outcome: table[outcome] + shift * table[outcome].std()})


def standardised(table):
    return (table - table.mean()) / table.std()


def wines(rng, shift, data):
    """1,000 distinct white wines, which go to a sample by a chance that follows six of their numbers."""
    table = (
        pd.read_csv(data / "wine/winequality-white.csv", sep=";")
        .drop_duplicates()
        .sample(1000, random_state=rng)
    )
    given = ["alcohol", "residual sugar", "chlorides", "fixed acidity", "total sulfur dioxide", "sulphates"]
    odds = standardised(table[given].rank()) @ [-0.6, 0.6, 0.6, 0.6, 0.6, 0.6]
    return *split(table, rng.random(1000) < expit(odds), "pH", shift), {"given": given}


def bikes(**design):
    """Every third hour of 200 days. Each day goes to a sample by a chance that follows its warmth."""

    def case(rng, shift, data):
        table = pd.read_csv(data / "bikes/hour.csv")
        day, first = pd.factorize(table.dteday)[0], rng.integers(531)
        table = table.assign(day=day, warmth=table.groupby(day).temp.transform("mean"))
        table = table[(first <= day) & (day < first + 200) & (table.hr % 3 == 2)]
        second = rng.random(731)[table.day] < expit(0.7 * standardised(table.warmth))
        table = table[["hr", "warmth", "cnt", "hum", "windspeed", *(["day"] if "groups" in design else [])]]
        return *split(table, second, "hum", shift), {"given": ["hr", "warmth"], **design}

    return case


CASES = {
    "categories": drawn(categories),
    "one": drawn(numbers(1)),
    "two": drawn(numbers(2)),
    "three": drawn(numbers(3)),
    "four-large": drawn(numbers(4, n=2500)),
    "six": drawn(numbers(6)),
    "six-large": drawn(numbers(6, n=2500)),
    "hours": drawn(hours),
    "timestamps": drawn(timestamps),
    "step": drawn(step),
    "step-groups": drawn(step, rows_each=5),
    "step-ordered": drawn(step, ordered=True),
    "subjects": drawn(numbers(1, rows_each=5), rows_each=5),
    "series": drawn(series, ordered=True),
    "seasons": drawn(seasons, ordered=True),
    "pairs": drawn(numbers(1), paired=True),
}
REAL_CASES = {"wines": wines, "bikes-groups": bikes(groups="day"), "bikes-ordered": bikes(ordered=True)}


def pvalue(case, shift, seed, data):
    """Return the p-value of `compare`, or NaN if it refuses. The explanations are skipped to save time."""
    x, y, options = (CASES | REAL_CASES)[case](np.random.default_rng([seed, *case.encode()]), shift, data)
    with hardware(1) as machine:
        run = Run.of(Resampling(0.05, 99, seed), machine)
        dataset = Dataset.open([x, y], Roles.checked(**options), machine.workers, run.choosing)
        try:
            return judge(dataset, TwoSamples(), run).pvalue
        except InputError:
            return np.nan


def main():
    parser = study_parser(__doc__)
    parser.add_argument("runs", nargs="?", type=int, default=400, help="With no change beyond the mix.")
    parser.add_argument("--power-runs", type=int, default=100, metavar="RUNS", help="With a change.")
    parser.add_argument("--only", nargs="+", choices=CASES | REAL_CASES, default=[*CASES, *REAL_CASES])
    arguments = parser.parse_args()
    print_row("Covariates", "Runs", "False alarms", "A shift of 0.4 sd is found", "Refused")
    for case in arguments.only:
        if case in REAL_CASES and not arguments.data:
            say_skipped(case)
            continue
        alike, shifted = (
            np.array(in_parallel(pvalue, [(case, shift, seed, arguments.data) for seed in range(runs)]))
            for shift, runs in ((0, arguments.runs), (0.4, arguments.power_runs))
        )
        rates = f"{np.mean(alike <= 0.05):.1%}", f"{np.mean(shifted <= 0.05):.0%}"
        print_row(case, arguments.runs, *rates, np.isnan(np.r_[alike, shifted]).sum())


if __name__ == "__main__":
    main()
