"""A fixed reference of periods: false alarms, and faults that are caught on their first day.

python benchmarks/monitor_periods.py [bikes] [taxis] [shuffled] [weekends] --data FOLDER
"""

import warnings

import numpy as np
import polars as pl
from _common import print_row, say_skipped, study_parser

import discrepant as dt

WEATHER = ["temp", "atemp", "hum", "windspeed"]
RATES = 20, 100


def pvalues(reference, tables, time, **options):
    """Each table's p-values. A period is judged alone, so every day of a faulty table is a first day."""
    found = []
    for table in tables:
        with warnings.catch_warnings(action="ignore", category=dt.DiscrepantWarning):
            # The p-values do not depend on the rate, and the rarest spends least on describing alarms.
            monitor = dt.Monitor(
                reference, time=time, every="day", false_alarm_every=10_000, follow=False, rng=0, **options
            )
        found.append(np.array([step.pvalue for step in monitor.run(table)]))
    return found


def shares(found, rates=RATES):
    return " / ".join(f"{np.mean(found <= 1 / rate):.0%}" for rate in rates)


def faults(name, day):
    column = pl.col(name)
    return {
        "Stuck": column.first().over(day),
        "Times 100": column * 100,
        "Times 3.6": column * 3.6,
        "Shuffled join": column.shuffle(0),
    }


def bikes(data):
    hours = pl.read_csv(data / "bikes" / "hour.csv", try_parse_dates=True)
    reference, later = (hours.filter(yr=year).select("dteday", *WEATHER) for year in (0, 1))
    (untouched,) = pvalues(reference, [later], "dteday")
    print(f"Bikes, at one in 20 / one in 100. Untouched days: {shares(untouched)}")
    print_row("Column", *faults("", "dteday"))
    for name in WEATHER:
        tables = [later.with_columns(fault) for fault in faults(name, "dteday").values()]
        print_row(name, *map(shares, pvalues(reference, tables, "dteday")))
    winter = reference.filter(pl.col("dteday").dt.month() <= 3)
    print(
        "Untouched, against January to March 2011 alone:",
        shares(pvalues(winter, [later], "dteday")[0][-366:], [20]),
    )
    riders = (hours.filter(yr=year).select("dteday", "cnt") for year in (0, 1))
    print("The count of riders, which grew:", shares(pvalues(next(riders), riders, "dteday")[0]))


def taxis(data):
    rides = pl.read_csv(data / "taxis" / "taxis.csv", try_parse_dates=True)
    early = pl.col("pickup") < pl.datetime(2019, 3, 20)
    reference, later = rides.filter(early), rides.filter(~early)
    changes = faults("fare", pl.col("pickup").dt.date())
    print("Taxis: days with an alarm, against 19 days")
    print_row("Given", "Untouched", *changes)
    for given in ((), "weekend"):
        found = pvalues(reference, [later, *map(later.with_columns, changes.values())], "pickup", given=given)
        print_row(given or "nothing", *(f"{np.sum(own <= 1 / 20)} of {len(own)}" for own in found))


def shuffled(data, n_references=80):
    """Periods of 64 random rows are exchangeable, so the stated rate should hold on their long tails too."""
    rides = pl.read_csv(data / "taxis" / "taxis.csv")
    n_rows, tables = 50 * 64, {}
    tables["Taxi rides"] = lambda seed: rides.sample(n_rows, shuffle=True, seed=seed)
    tables["Two Pareto columns"] = lambda seed: pl.DataFrame(
        np.random.default_rng(seed).pareto(1.5, (n_rows, 2))
    )
    print_row("Rows", "False alarms", "Standard error", "References that lost a period")
    for name, draw in tables.items():
        alarms, lost = [], 0
        for seed in range(n_references):
            table = draw(seed).with_columns(period=pl.int_range(n_rows) // 64)
            with warnings.catch_warnings(action="ignore", category=dt.DiscrepantWarning):
                monitor = dt.Monitor(table[: 20 * 64], time="period", every=1, follow=False, rng=seed)
            alarms.append(np.mean([step.alarm for step in monitor.run(table[20 * 64 :])]))
            lost += monitor.false_alarm_every < 21
        error = np.std(alarms) / n_references**0.5
        print_row(name, f"{np.mean(alarms):.1%}", f"{error:.1%}", f"{lost} of {n_references}")


def shop(rng, first, days, rows=1.0, price=1.0):
    """Weekends have a third of the orders, and dearer ones. Each day has its own level."""
    numbers = np.arange(first, first + days)
    weekend = numbers % 7 >= 5
    counts = rng.poisson(rows * np.where(weekend, 60, 180) * rng.lognormal(0, 0.1, days))
    level, n = (rng.normal(0, 0.05, days) + 0.4 * weekend).repeat(counts), counts.sum()
    items = 1 + rng.poisson(2, n)
    table = {
        "day": np.datetime64("2024-01-01") + numbers.repeat(counts),
        "items": items,
        "amount": price * items * rng.lognormal(2 + level, 0.5),
        "channel": np.where(rng.random(n) < 0.3 + level / 2, "shop", "web"),
    }
    return pl.DataFrame(table)


def weekends(n_references=40):
    print(f"A shop with weekends: {n_references} references of 105 days, at one in 20 / one in 100")
    print_row(
        "Given",
        "Ordinary weekdays",
        "Ordinary weekends",
        "All ordinary days",
        "Half the rows",
        "Prices up by half",
    )
    for given in ((), "weekday"):
        runs = []
        for seed in range(n_references):
            rng = np.random.default_rng(seed)
            later = [shop(rng, 105, 70), shop(rng, 175, 7, rows=0.5), shop(rng, 182, 7, price=1.5)]
            runs += pvalues(shop(rng, 0, 105), [pl.concat(later)], "day", given=given)
        ordinary, halved, dearer = np.split(np.array(runs), [70, 77], axis=1)
        weekend = np.arange(70) % 7 >= 5
        false_alarms = [
            " / ".join(f"{np.mean(own <= 1 / rate):.1%}" for rate in RATES)
            for own in (ordinary[:, ~weekend], ordinary[:, weekend], ordinary)
        ]
        print_row(given or "nothing", *false_alarms, shares(halved), shares(dearer))


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("studies", nargs="*", default=["bikes", "taxis", "shuffled", "weekends"])
    arguments = parser.parse_args()
    for name in arguments.studies:
        if name == "weekends":
            weekends()
        elif arguments.data is None:
            say_skipped(name)
        else:
            {"bikes": bikes, "taxis": taxis, "shuffled": shuffled}[name](arguments.data)
