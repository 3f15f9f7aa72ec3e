"""Breaks among many groups of real tables: false ones, shared faults, and groups unlike by nature.

python benchmarks/group_break_study.py --data FOLDER [--runs N]
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from _common import print_row, say_skipped, study_parser
from broken_tables import tables

from discrepant._checks import find
from discrepant._engine.hardware import hardware
from discrepant._table.dataset import Dataset
from discrepant._table.load import build_table, read_samples
from discrepant._table.roles import Roles

ROLES = Roles(items=True)
FAULTS = {
    "In cents": ("total", lambda cells: cells * 100),
    "-999": ("fare", lambda cells: -999.0),
    "Blanks": ("tip", lambda cells: np.nan),
    "Stuck": ("distance", lambda cells: 2.37),
    "Another category": ("payment", lambda cells: "app"),
}
CLASSES = {
    "penguins/penguins.csv": "species",
    "classes/iris.csv": -1,
    "classes/glass.csv": -1,
    "taxis/taxis.csv": "pickup_borough",
}


def typed(frame):
    return build_table(read_samples([frame]), ROLES)[0]


def broken(whole, labels, thinned=False):
    """The groups and columns with a break. Thinned tallies are those of streamed files."""
    positions = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    fields = tuple(replace(f, parts=tuple(map(f.parts[0].take, positions))) for f in whole.fields)
    values, sizes = whole.values[np.concatenate(positions)], tuple(map(len, positions))
    table = replace(whole, values=values, sizes=sizes, fields=fields)
    dataset = Dataset(ROLES, sizes, table, np.arange(len(labels)), values, table, positions=positions)
    find._MOST_EXACT = 0 if thinned else np.inf
    with hardware(1) as machine:
        breaks = find.find_breaks(dataset, find.Inspection(range(len(positions))), 0.05, machine)
    return {(group, found.column) for group, some in breaks.by_sample.items() for found in some}


def dealt(rng, n_rows, count):
    """Random labels, for groups whose sizes differ up to tenfold."""
    weights = 10 ** rng.random(count)
    return rng.choice(count, n_rows, p=weights / weights.sum())


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--runs", type=int, default=40)
    options = parser.parse_args()
    if options.data is None:
        return say_skipped("the study")
    real, runs = tables(options.data), options.runs

    print_row("Dealt into 3, 5 or 10 groups", "Runs", "With a break", "Runs as if streamed", "With a break")
    for t, (name, frame) in enumerate(real.items()):
        cells, table = [], typed(frame)
        for thinned in (False, True):
            rngs = (np.random.default_rng([t, thinned, seed]) for seed in range(runs))
            labels = (dealt(rng, len(frame), rng.choice([3, 5, 10])) for rng in rngs)
            cells += [runs, sum(bool(broken(table, some, thinned)) for some in labels)]
        print_row(name, *cells)

    print()
    print_row("Fault in sites of ten", "Share of their rows", "Faulty sites", "Broken", "Other breaks")
    rides = real["taxis"][[column for column, _ in FAULTS.values()]]
    for f, (name, (column, fault)) in enumerate(FAULTS.items()):
        for share in (0.1, 1):
            totals = np.zeros(3, int)
            for seed in range(12):
                rng, count = np.random.default_rng([f, seed]), 2 + seed % 3
                labels = rng.integers(10, size=len(rides))
                rows = (labels < count) & (rng.random(len(rides)) < share)
                frame = rides.assign(**{column: rides[column].mask(rows, fault(rides[column]))})
                found, wanted = broken(typed(frame), labels, seed % 2), {(g, column) for g in range(count)}
                totals += count, len(found & wanted), len(found - wanted)
            print_row(name, f"{share:.0%}", *totals)

    print()
    print_row("Unlike by nature", "Groups", "Broken columns")
    for path, by in CLASSES.items():
        frame = pd.read_csv(options.data / path)
        by = by if isinstance(by, str) else frame.columns[by]
        frame = frame.dropna(subset=by)
        names = {column for _, column in broken(typed(frame.drop(columns=by)), frame[by].to_numpy())}
        print_row(f"{path} by {by}", frame[by].nunique(), ", ".join(sorted(names)) or "none")


if __name__ == "__main__":
    main()
