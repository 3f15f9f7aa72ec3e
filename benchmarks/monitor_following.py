"""The monitor that follows: false alarms, faults caught on their first day, and small shifts that last.

python benchmarks/monitor_following.py [STUDY ...] --data FOLDER

The studies are bikes, starts, lasting, periods, taxis, rates, shifts and steps.
"""

import time
import warnings

import numpy as np
import polars as pl
from _common import print_row, say_skipped, study_parser

import discrepant as dt
from discrepant._sources.source import Source
from discrepant._tasks.monitor.batches import Feed

START = np.datetime64("2024-01-01")


def started(reference, **options):
    with warnings.catch_warnings(action="ignore", category=dt.DiscrepantWarning):
        return dt.Monitor(reference, rng=0, **options)


def summaries(monitor, table):
    """Summarise a table's later periods once, so that a study can call the forecasts alone."""
    baseline, source = monitor._baseline, Source.of(table, "the table")
    placed = baseline.clock.place(source, baseline.schema)
    periods = range(baseline.end + 1, int(placed.period.max()) + 1)
    rows, cut = placed.cut(periods[0], periods[-1], baseline.reference.every)
    values = baseline.reference.summariser(Feed(source, baseline.schema).take(rows), cut)
    return dict(zip(periods, values, strict=True))


def walk(monitor, periods, rate=100, follower=None):
    """Yield each period with the follower before it, and whether it alarms. No checks for breaks are run."""
    reference, follower = monitor._baseline.reference, follower or monitor._baseline.expectation.latest
    for period, summary in periods.items():
        judged = follower.judge(reference, rate, period, summary)
        yield period, follower, judged.pvalues.min() <= 1 / rate
        follower = judged.learned(())


def share(steps):
    return f"{np.mean([step.alarm for step in steps]):.1%}"


def read_bikes(data):
    return pl.read_csv(data / "bikes" / "hour.csv", try_parse_dates=True)


def first_days(hours, n_days):
    return hours.filter(pl.col("dteday") < pl.col("dteday").min() + pl.duration(days=n_days))


def bikes(data):
    faults = {
        "Stuck": pl.col("temp").first().over("dteday"),
        "Humidity x 100": pl.col("hum") * 100,
        "Wind x 3.6": pl.col("windspeed") * 3.6,
        "Temperature x 0.5": pl.col("temp") * 0.5,
        "Riders x 0.25": pl.col("cnt") * 0.25,
        "All three counts x 0.25": pl.col("casual", "registered", "cnt") * 0.25,
    }
    hours = read_bikes(data)
    print("Bikes by day, all columns, at one in 100. Each fault is tried on every fifth day.")
    print_row("History", "Untouched", *faults)
    for n_days in (28, 90, 365, 14):
        monitor = started(first_days(hours, n_days), time="dteday", every="day")
        reference, caught = monitor._baseline.reference, []
        faulty = [summaries(monitor, hours.with_columns(fault)) for fault in faults.values()]
        for period, follower, _ in walk(monitor, summaries(monitor, hours)):
            if period % 5 == 0:
                judged = (follower.judge(reference, 100, period, each[period]) for each in faulty)
                caught.append([each.pvalues.min() <= 0.01 for each in judged])
        print_row(f"{n_days} days", share(monitor.run(hours)), *(f"{x:.0%}" for x in np.mean(caught, axis=0)))


def starts(data):
    hours, lengths = read_bikes(data), (14, 28, 60, 100)
    print("Untouched bikes by day: alarms in the 150 days after a reference")
    print_row("Reference from", *(f"{n_days} days" for n_days in lengths))
    for month in range(0, 18, 3):
        first = hours["dteday"].min().replace(year=2011 + month // 12, month=1 + month % 12)
        later, cells = hours.filter(pl.col("dteday") >= first), []
        for n_days in lengths:
            monitor = started(first_days(later, n_days), time="dteday", every="day")
            days = walk(monitor, summaries(monitor, first_days(later, n_days + 150)))
            cells.append(sum(alarm for *_, alarm in days))
        print_row(first, *cells)


def lasting(data):
    hours = read_bikes(data)
    print("Bikes by day after 2011: days with an alarm during a fault of 90 days, and in the 30 days after")
    starts = {"From 1 March": 60, "From 1 May": 121, "From 1 July": 182}
    print_row("Fault", *starts)
    faults = {
        "`cnt` x 0.5": pl.col("cnt") / 2,
        "`registered` x 2": pl.col("registered") * 2,
        "All three counts x 0.25": pl.col("casual", "registered", "cnt") / 4,
        "`windspeed` x 3.6": pl.col("windspeed") * 3.6,
        "`temp` x 0.5": pl.col("temp") / 2,
        "`hr` + 5": pl.col("hr") + 5,
    }
    monitor = started(first_days(hours, 365), time="dteday", every="day")
    sound = summaries(monitor, hours)
    days = list(walk(monitor, sound))
    for name, fault in faults.items():
        faulty, cells = summaries(monitor, hours.with_columns(fault)), []
        for start in starts.values():
            first, follower, _ = days[start]
            later = {day: (faulty if day < first + 90 else sound)[day] for day in range(first, first + 120)}
            alarms = [alarm for *_, alarm in walk(monitor, later, follower=follower)]
            cells.append(f"{np.mean(alarms[:90]):.0%} / {np.mean(alarms[90:]):.0%}")
        print_row(name, *cells)


def periods(data):
    hours = read_bikes(data)
    timed = hours.with_columns(pl.col("dteday").cast(pl.Datetime) + pl.duration(hours="hr"))
    print("Bikes, all columns, at one in 100")
    print_row("Period", "History", "Steps", "Alarms", "Alarms among periods with rows")
    for every, table, n_days in (
        ("week", hours, 100),
        ("week", hours, 366),
        ("hour", first_days(timed, 150), 28),
    ):
        steps = started(first_days(table, n_days), time="dteday", every=every).run(table)
        print_row(every, f"{n_days} days", len(steps), share(steps), share([s for s in steps if s.n_rows]))


def taxis(data):
    rides = pl.read_csv(data / "taxis" / "taxis.csv", try_parse_dates=True)
    rides = rides.filter(pl.col("pickup") >= pl.datetime(2019, 3, 1))
    print("Taxis after 14 days, at one in 100")
    print_row("Period", "Steps", "Untouched", "Fares x 2", "Distances x 1.6")
    for every in ("day", "6h", "hour"):
        monitor = started(rides.filter(pl.col("pickup").dt.day() <= 14), time="pickup", every=every)
        reference, caught = monitor._baseline.reference, []
        faults = pl.col("fare") * 2, pl.col("distance") * 1.6
        faulty = [summaries(monitor, rides.with_columns(fault)) for fault in faults]
        for period, follower, _ in walk(monitor, summaries(monitor, rides)):
            judged = (follower.judge(reference, 100, period, each[period]) for each in faulty)
            caught.append([each.pvalues.min() <= 0.01 for each in judged])
        steps = monitor.run(rides)
        print_row(every, len(steps), share(steps), *(f"{x:.0%}" for x in np.mean(caught, axis=0)))


DAILY_SD = 0.06  # of the logarithm of a day's mean, beyond sampling noise


def business(rng, n_days, n_columns=3, moving=True, freedom=4, rows=100):
    """Return a table with growth, a yearly season and weekends, whose days have heavy tails."""
    days = np.arange(n_days)

    def course(growth, season, weekend):
        cycle = np.sin(2 * np.pi * (days / 365.25 + rng.random()))
        trend = growth * days / 365 + season * cycle + weekend * (days % 7 >= 5)
        noise = rng.standard_t(freedom, n_days) * np.sqrt(1 - 2 / freedom)
        return moving * trend + DAILY_SD * noise

    counts = rng.poisson(rows * np.exp(course(0.3, 0.2, -0.5)))
    table = {"day": START + days.repeat(counts)}
    for j in range(n_columns):
        level = course(0.1, 0.1, 0.2 * rng.normal()).repeat(counts)
        if j % 3 == 0:
            table[f"x{j}"] = rng.lognormal(3 + level, 0.5).round(2)
        elif j % 3 == 1:
            table[f"x{j}"] = rng.normal(2 * level)
        else:
            table[f"x{j}"] = np.array(["a", "b", "c"])[np.digitize(rng.normal(level), [0, 1])]
    return pl.DataFrame(table)


def before(table, n_days):
    return table.filter(pl.col("day") < START + n_days)


def rates(n_runs=4, n_days=365):
    print(f"False alarms in {n_runs} runs of {n_days} days, as a multiple of the stated rate")
    print_row("Table", "Columns", "History", "1 in 20", "1 in 100", "1 in 365")
    designs = [(True, 3, 14), (True, 3, 90), (True, 3, 400), (True, 50, 28), (False, 3, 14)]
    for moving, n_columns, history in designs:
        alarms = {20: [], 100: [], 365: []}
        for seed in range(n_runs if n_columns < 10 else n_runs // 2):
            rng = np.random.default_rng([seed, history])
            table = business(rng, history + n_days, n_columns, moving, 4 if moving else 1000)
            monitor = started(before(table, history), time="day", every="day")
            later = summaries(monitor, table)
            for rate, each in alarms.items():
                each += [alarm for *_, alarm in walk(monitor, later, rate)]
        multiples = (f"{np.mean(each) * rate:.2f}" for rate, each in alarms.items())
        print_row("Moving" if moving else "Steady", n_columns, history, *multiples)


def shifts(n_runs=40):
    print(f"A lasting shift in one mean, at one in 100: {n_runs} runs. Found within 10 and within 20 days")
    print_row("Table", "History", "1.5 sds", "2 sds", "3 sds")
    for moving, history in ((False, 140), (True, 140), (True, 400)):
        delays = {1.5: [], 2: [], 3: []}
        for seed in range(n_runs):
            table = business(np.random.default_rng([seed, history, 1]), history + 20, moving=moving)
            monitor = started(before(table, history), time="day", every="day")
            # The sd of a day's mean has both parts: that of the day, and that of sampling its rows.
            sd = np.sqrt(DAILY_SD**2 + np.expm1(0.25) * (history + 20) / len(table))
            for size, each in delays.items():
                shifted = table.with_columns(pl.col("x0") * np.exp(size * sd * (-1) ** seed))
                alarms = (alarm for *_, alarm in walk(monitor, summaries(monitor, shifted)))
                each.append(next((day for day, alarm in enumerate(alarms) if alarm), np.inf))
        cells = (
            " / ".join(f"{np.mean(np.array(each) < n):.0%}" for n in (10, 20)) for each in delays.values()
        )
        print_row("Moving" if moving else "Steady", history, *cells)


def steps():
    print("Periods of 50 rows, of which the first half are the reference")
    print_row("Periods", "CPU seconds")
    for n_periods in (1000, 2000, 4000):
        rng = np.random.default_rng(0)
        table = pl.DataFrame(rng.normal(size=(50 * n_periods, 3))).with_columns(
            t=pl.int_range(pl.len()) // 50
        )
        start = time.process_time()
        started(table[: 25 * n_periods], time="t", every=1).run(table)
        print_row(n_periods, f"{time.process_time() - start:.1f}")


if __name__ == "__main__":
    on_data, simulated = (bikes, starts, lasting, periods, taxis), (rates, shifts, steps)
    studies = {study.__name__: study for study in (*on_data, *simulated)}
    parser = study_parser(__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    arguments = parser.parse_args()
    for name in arguments.studies:
        if studies[name] in simulated:
            studies[name]()
        elif arguments.data is None:
            say_skipped(name)
        else:
            studies[name](arguments.data)
