"""How often gates pass unchanged batches and stop faulty ones.

evidence   The gates of `compare`, by the size of the batch.
commands   The gates of the other commands, likewise.
suggested  Rules from `suggest_rules`, on later batches.
"""

import tempfile
from contextlib import chdir

import numpy as np
import polars as pl
from _common import in_parallel, print_row, say_skipped, study_parser
from click.testing import CliRunner

import discrepant as dt
from discrepant._cli import app

SIZES = 2, 5, 10, 30, 100, 1000
REFERENCE = 1000
RESAMPLES = 199
EVERY_GATE = {"fail_if_different": True, "defaults": {"max_distance": 0.2}}


def simulated(rng, n, spread=0.0):
    """Four numbers and a category. `spread` is the sd of the whole batch's own shift in each number."""
    a, b, c, d = rng.normal(rng.normal(0, spread, (4, 1)), size=(4, n))
    kind = rng.choice(list("uvwx"), n, p=[0.5, 0.3, 0.15, 0.05])
    return pl.DataFrame(
        {"a": a, "b": a + b, "amount": np.exp(c / 2), "items": np.exp(d).round(), "kind": kind}
    )


def blanked(rows, column, share, rng):
    return rows.with_columns(pl.when(rng.permutation(len(rows)) >= share * len(rows)).then(column))


def shifted(rows, column, reference):
    """Move a number up until its distance from the reference is a half."""
    values = np.sort(reference[column].to_numpy())
    half = len(values) // 2
    return rows.with_columns(pl.col(column) + float(np.min(values[half:][:half] - values[:half])))


def shares(outcomes):
    return " / ".join(f"{share:.0%}" for share in np.mean(outcomes, axis=0))


def one_size(table, number, n, run):
    """Return whether each gate passes an unchanged batch, and stops each of two faults."""
    rng = np.random.default_rng([n, run])
    rows = (
        simulated(rng, REFERENCE + n)
        if table is None
        else table[rng.permutation(len(table))[: REFERENCE + n]]
    )
    x, y = rows[:REFERENCE], rows[REFERENCE:]
    stopped = []
    for batch in y, blanked(y, str(rng.choice(y.columns)), 0.5, rng), shifted(y, number, x):
        gates = dt.compare(x, batch, rules=EVERY_GATE, n_resamples=RESAMPLES, rng=run, n_jobs=1).gates
        stopped.append(
            [any(g.stops for g in gates if g.gate == k) for k in ("distance", "breaks", "difference")]
        )
    return np.logical_not(stopped[0]), stopped[1], stopped[2][::2]


def evidence(options):
    tables = {"Simulated": (None, "a")}
    if options.data:
        tables["Taxis"] = taxis(options.data).drop("pickup", "dropoff"), "fare"
        tables["Bikes"] = bikes(options.data).drop("instant", "dteday", *CALENDAR), "temp"
    print_row("Table", "Rows", "Unchanged: pass", "Half blank: fail", "Shifted: fail")
    for name, (table, number) in tables.items():
        for n in SIZES:
            runs = in_parallel(one_size, [(table, number, n, run) for run in range(options.runs)])
            print_row(name, f"{n:,}", *map(shares, zip(*runs, strict=True)))


COMMANDS = {
    "`compare --by --max-distance 0.2`": "compare sites.csv --by site --max-distance 0.2 --resamples 199",
    "`monitor --fail-on-alarm`": "monitor y.csv --reference x.csv --fail-on-alarm",
    "`monitor --max-distance 0.2`": "monitor y.csv --reference x.csv --max-distance 0.2",
    "`changes --fail-if-changed`": "changes joined.csv --fail-if-changed --resamples 199",
    "`check --fail-if-different`": "check --draws y.csv --gradients g.csv --independent --fail-if-different",
    "`impact --max-drop 30%`": "impact tested.csv live.csv --target b --prediction guess --max-drop 30%",
    "`audit --fail-if-leaks`": "audit x.csv made.csv --holdout holdout.csv --fail-if-leaks --resamples 199",
}


def one_command(command, n, run):
    """Return whether the command passes an unchanged batch, and does not pass a grossly changed one."""
    rng, passed = np.random.default_rng([n, run]), []
    x, holdout, fresh = (
        pl.DataFrame(rng.normal(size=(size, 2)), ["a", "b"], orient="row") for size in (300, 300, n)
    )
    for is_changed in False, True:
        y = fresh.with_columns(pl.col("a") + 1.35 * is_changed)  # a distance of a half
        tables = {
            "x": x,
            "y": y,
            "holdout": holdout,
            "sites": pl.concat([x, holdout, y]).with_columns(site=np.repeat(list("pqr"), [300, 300, n])),
            "joined": pl.concat([fresh[: n // 2], y[n // 2 :]]),
            "g": y.select(-pl.all()),
            "tested": x.with_columns(guess=pl.col("a") / 10),
            "live": fresh.with_columns(guess=pl.col("a") / 10, b=pl.col("b") * (1 + is_changed)),
            "made": pl.concat([x[: min(n // 2, 300) * is_changed], fresh])[:n],
        }
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for name, table in tables.items():
                table.write_csv(f"{name}.csv")
            done = CliRunner().invoke(app, [*command.split(), "--seed", str(run)], catch_exceptions=False)
        passed.append(done.exit_code == 0)
    return passed[0], not passed[1]


def commands(options):
    print_row("Command", *(f"{n:,} rows" for n in SIZES))
    for name, command in COMMANDS.items():
        cells = (in_parallel(one_command, [(command, n, run) for run in range(options.runs)]) for n in SIZES)
        print_row(name, *map(shares, cells))


CALENDAR = "season", "yr", "mnth", "holiday", "weekday", "workingday"


def taxis(folder):
    return pl.read_csv(folder / "taxis" / "taxis.csv", try_parse_dates=True)


def bikes(folder):
    return pl.read_csv(folder / "bikes" / "hour.csv", try_parse_dates=True, infer_schema_length=None)


def periods(table, time, length):
    return [rows for _, rows in table.sort(time).group_by_dynamic(time, every=length) if len(rows) > 1]


def later_batches(trusted, later, amount, rng):
    """Return whether the rules pass each later batch, and stop a new unit, and blanks in one column."""
    rules, reference = dt.suggest_rules(trusted, n_jobs=1), pl.concat(trusted)

    def passes(batch):
        return dt.compare(reference, batch, rules=rules, n_resamples=RESAMPLES, rng=rng, n_jobs=1).passed

    names = rng.permutation(reference.columns).tolist()
    return (
        [passes(batch) for batch in later],
        [not passes(batch.with_columns(pl.col(amount) * 1.6)) for batch in later],
        [not passes(blanked(batch, names[i % len(names)], 0.2, rng)) for i, batch in enumerate(later)],
    )


def one_history(n_trusted, spread, run):
    rng = np.random.default_rng([n_trusted, run])
    batches = [simulated(rng, 200, spread) for _ in range(n_trusted + 5)]
    return later_batches(batches[:n_trusted], batches[n_trusted:], "amount", rng)


def suggested(options):
    def row(name, outcomes):
        print_row(name, *(f"{sum(each)} of {len(each)}" for each in outcomes))

    print_row(
        "Trusted batches, and those judged", "Unchanged: pass", "An amount x 1.6: stop", "A fifth blank: stop"
    )
    if options.data:
        rng, days = np.random.default_rng(0), periods(taxis(options.data), "pickup", "1d")
        row("Taxis: 14 days, and the next 17", later_batches(days[:14], days[14:], "fare", rng))
        hours = bikes(options.data).drop(CALENDAR)
        days, weeks = (periods(hours, "dteday", length) for length in ("1d", "1w"))
        row("Bikes: 28 days, and the next 14", later_batches(days[:28], days[28:42], "cnt", rng))
        row("Bikes: 8 weeks, and the next 12", later_batches(weeks[1:9], weeks[9:21], "cnt", rng))
        row(
            "Bikes: every fourth week, and those halfway",
            later_batches(weeks[1:-1:4], weeks[3:-1:4], "cnt", rng),
        )
    for n_trusted, spread in (5, 0.0), (14, 0.0), (5, 0.15), (14, 0.15):
        runs = in_parallel(one_history, [(n_trusted, spread, run) for run in range(options.runs)])
        name = f"Simulated: {n_trusted} batches, {'each with its own shifts' if spread else 'all alike'}"
        row(name, [np.concatenate(each) for each in zip(*runs, strict=True)])


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("study", choices=["evidence", "commands", "suggested"])
    parser.add_argument("runs", type=int)
    arguments = parser.parse_args()
    if arguments.data is None and arguments.study != "commands":
        say_skipped("the real tables")
    globals()[arguments.study](arguments)
