"""Absurd values, repeated rows and constant factors: how often they are found, and how often in error.

    python benchmarks/plain_breaks.py real --data FOLDER
    python benchmarks/plain_breaks.py tails
    python benchmarks/plain_breaks.py faults --data FOLDER

Only the checks are run, since breaks do not depend on the rest of a comparison.
"""

import warnings
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
from _common import print_row, study_parser

from discrepant._checks.find import Inspection, find_breaks
from discrepant._engine.hardware import Hardware
from discrepant._engine.workers import Threads
from discrepant._sources.source import Source
from discrepant._table.dataset import Dataset
from discrepant._table.load import build_table
from discrepant._table.roles import Roles
from discrepant._table.table import Column, Field, Part, Table

MACHINE = Hardware(Threads(1), Threads(1))
SUFFIXES = ".csv", ".csv.gz", ".parquet", ".xls", ".dta", ".data", ".tra", ".tes"
FEWEST_ROWS = 20


def breaks(table):
    dataset = Dataset(Roles(), table.sizes, table, np.arange(len(table.values)), table.values[:0], table)
    return find_breaks(dataset, Inspection(), 0.05, MACHINE).by_sample[1]


def read(path):
    data = pd.read_stata(path) if path.suffix == ".dta" else path
    return build_table([Source.of(data, "x").frame()], Roles())[0]


def two_samples(table, x, y):
    """Some rows of a table as the first sample, and some as the second."""
    fields = tuple(replace(f, parts=(f.parts[0].take(x), f.parts[0].take(y))) for f in table.fields)
    return replace(table, values=table.values[np.r_[x, y]], sizes=(len(x), len(y)), fields=fields)


def halves(table, rng):
    return np.array_split(rng.permutation(len(table.values)), 2)


def of_numbers(x, y):
    parts = [(Part(a), Part(b)) for a, b in zip(*(v.reshape(len(v), -1).T for v in (x, y)), strict=True)]
    fields = tuple(Field(Column(str(c), "number"), "compared", None, pair) for c, pair in enumerate(parts))
    values = np.concatenate([x, y]).reshape(len(x) + len(y), -1)
    return Table(tuple(field.column for field in fields), values, (len(x), len(y)), fields=fields)


def real(options):
    print_row("Table", "Rows", "Runs", "With a break")
    for t, path in enumerate(sorted(p for p in options.data.glob("*/*") if p.name.endswith(SUFFIXES))):
        table, rng = read(path), np.random.default_rng(t)
        if len(table.values) >= FEWEST_ROWS:
            runs = [breaks(two_samples(table, *halves(table, rng))) for _ in range(options.runs)]
            columns = Counter(found.column for run in runs for found in run)
            name = path.relative_to(options.data)
            print_row(name, len(table.values), len(runs), sum(map(bool, runs)), *columns)


TAILS = {
    **{f"Pareto, index {a}": lambda rng, n, a=a: 1 + rng.pareto(a, n) for a in (0.1, 0.5, 1, 2, 5)},
    **{f"Log-normal, sigma {s}": lambda rng, n, s=s: rng.lognormal(0, s, n) for s in (1, 2, 4)},
    "Cauchy": lambda rng, n: rng.standard_cauchy(n),
    "Zipf counts": lambda rng, n: rng.zipf(1.7, n).astype(float),
    "Pareto, 95% zeros": lambda rng, n: (rng.random(n) < 0.05) * rng.pareto(1, n),
    "Log-normal, rounded, 70% zeros": lambda rng, n: (rng.random(n) < 0.3) * rng.lognormal(0, 2, n).round(),
    "Normal, with two outliers of 100 sd": lambda rng, n: rng.permutation(
        np.r_[rng.normal(size=n - 2), 95, 105]
    ),
}
SIZES = (50, 50), (1000, 1000), (2000, 50), (100, 2000)


def tails(options):
    print_row("Column", "Runs", "With a break")
    for t, (name, draw) in enumerate(TAILS.items()):
        rng = np.random.default_rng(t)
        pairs = (np.split(draw(rng, m + n), [m]) for m, n in SIZES for _ in range(options.runs))
        print_row(name, len(SIZES) * options.runs, sum(bool(breaks(of_numbers(*pair))) for pair in pairs))


def _written(count, value):
    return lambda y: np.r_[np.full(count, value), y[count:]]


def _ages(rng, n):
    return rng.normal(40, 12, n).round(1)


def _amounts(rng, n):
    return rng.lognormal(1, 0.9, n).round(2)


def _rows(rng, n):
    return rng.normal(size=(n, 3)).round(4)


# For each: the first sample, the change to the second, and words that a break must have to count.
MADE_UP = {
    "Ages, five of 999,999": (_ages, _written(5, 999_999), "far"),
    "Ages, three of -999": (_ages, _written(3, -999), "far"),
    "Ages, one of 999,999": (_ages, _written(1, 999_999), "far"),
    "Amounts, five of 999,999": (_amounts, _written(5, 999_999), "far"),
    "All rows twice": (_rows, lambda y: np.r_[y, y], "copy"),
    "A tenth of the rows twice": (_rows, lambda y: np.r_[y, y[: len(y) // 10]], "copy"),
    **{
        f"Amounts times {c}": (_amounts, lambda y, c=c: y * c, "by about")
        for c in (1.609, 2.2, 2.54, 100, 0.001)
    },
    "Ages times 1.609": (_ages, lambda y: (y * 1.609).round(1), "by about"),
    "No factor: amounts rise by 5%": (_amounts, lambda y: y * 1.05, "by about"),
    "No factor: amounts rise by 20%": (_amounts, lambda y: y * 1.2, "by about"),
    "No factor: ages plus 24": (_ages, lambda y: y + 24, "by about"),
    "No factor: ages plus 60": (_ages, lambda y: y + 60, "by about"),
    "No factor: ages, twice the spread": (_ages, lambda y: 2 * y - 40, "by about"),
    "No factor: amounts squared": (_amounts, lambda y: y**2, "by about"),
    "No factor: twice the spread about 0": (lambda rng, n: rng.normal(size=n), lambda y: 2 * y, "by about"),
}


def faults(options):
    sizes = 100, 300, 1000, 5000
    print_row("Share of runs with that break", *(f"{n:,} rows" for n in sizes))
    for f, (name, (draw, change, words)) in enumerate(MADE_UP.items()):
        rng = np.random.default_rng(f)

        def share(n, draw=draw, change=change, words=words, rng=rng):
            runs = (breaks(of_numbers(draw(rng, n), change(draw(rng, n)))) for _ in range(options.runs))
            return f"{np.mean([any(words in found.summary for found in run) for run in runs]):.2f}"

        print_row(name, *map(share, sizes))
    if options.data is None:
        return
    print()
    print_row("Real halves", "Number columns", "Five absurd", "Times 1.609", "Times 100", "All rows twice")
    for name in ("taxis/taxis.csv", "wine/winequality-white.csv", "bikes/hour.csv", "classes/abalone.csv"):
        table, rng = read(options.data / name), np.random.default_rng(0)
        x, y = halves(table, rng)
        numbers = table.values[:, [column.kind == "number" for column in table.columns]].T
        changes = (
            (_written(5, 999_999), "far"),
            (lambda v: 1.609 * v, "by about"),
            (lambda v: 100 * v, "by about"),
        )
        named = [
            sum(any(words in b.summary for b in breaks(of_numbers(v[x], change(v[y])))) for v in numbers)
            for change, words in changes
        ]
        twice = any(found.kind == "duplicates" for found in breaks(two_samples(table, x, np.r_[y, y])))
        print_row(name, len(numbers), *named, "found" if twice else "missed")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (real, tails, faults)}
    parser = study_parser(__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--runs", type=int, default=200, help="Runs for each cell.")
    options = parser.parse_args()
    if options.data is None and options.study == "real":
        parser.error("this study needs --data FOLDER")
    warnings.simplefilter("ignore")
    studies[options.study](options)
