"""What the summaries of a period's arrivals and associations find, and what they cost in false alarms.

python benchmarks/monitor_structure.py --data FOLDER
"""

import warnings
from contextlib import ExitStack
from unittest import mock

import polars as pl
from _common import print_row, say_skipped, study_parser

import discrepant as dt
from discrepant._tasks.monitor import summaries

DAY = pl.col("at").dt.date()


def alarms(reference, tables, has_summaries):
    """Count the days that raise an alarm in each table. Each table is fed to a new monitor."""
    counts = []
    for table in tables:
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings(action="ignore", category=dt.DiscrepantWarning))
            if not has_summaries:
                stack.enter_context(mock.patch.object(summaries, "ARRIVALS", ()))
                stack.enter_context(mock.patch.object(summaries, "_association_keys", lambda *_: []))
            monitor = dt.Monitor(reference, time="at", every="day", rng=0)
        steps = monitor.run(table, until=table["at"].dt.offset_by("1d").dt.date().max())
        counts.append(f"{sum(step.alarm for step in steps)} of {len(steps)}")
    return counts


def compared(name, table, start, stop, faults):
    reference, later = table.filter(start > DAY), table.filter(DAY.is_between(start, stop, closed="left"))
    tables = {"Untouched": later} | {fault: change(later) for fault, change in faults.items()}
    counts = [alarms(reference, tables.values(), has_summaries) for has_summaries in (False, True)]
    for fault, *both in zip(tables, *counts, strict=True):
        print_row(name, fault, *both)


def main(data):
    print_row("Table", "Days", "Without those summaries", "With them")
    rides = pl.read_csv(data / "taxis" / "taxis.csv", try_parse_dates=True).rename({"pickup": "at"})
    faults = {
        "Zones shuffled": lambda days: days.with_columns(pl.col("pickup_zone", "dropoff_zone").shuffle(0)),
        "Nothing before 10:00": lambda days: days.filter(pl.col("at").dt.hour() >= 10),
    }
    compared("Taxis, after 21 days", rides, pl.date(2019, 3, 22), pl.date(2019, 4, 1), faults)
    hours = pl.read_csv(data / "bikes" / "hour.csv", try_parse_dates=True)
    hours = hours.with_columns(at=pl.col("dteday").cast(pl.Datetime) + pl.duration(hours="hr")).drop("dteday")
    compared("Bikes, after 90 days", hours, pl.date(2011, 4, 1), pl.date(2012, 1, 1), {})
    compared("Bikes, after 365 days", hours, pl.date(2012, 1, 1), pl.date(2013, 1, 1), {})


if __name__ == "__main__":
    arguments = study_parser(__doc__).parse_args()
    if arguments.data is None:
        say_skipped("taxis and bikes")
    else:
        main(arguments.data)
