"""What `compare` names, and its false alarms on real tables and dependent rows.

python benchmarks/compare_study.py [naming] [dependent] [subjects] [tables] [digits] [sorted] [--data FOLDER]
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from _common import in_parallel, print_row, say_skipped, study_parser
from scipy.signal import lfilter

import discrepant as dt
from discrepant._sources import source as sources
from discrepant._sources.source import as_frame
from discrepant._table.load import build_table
from discrepant._table.roles import Roles

PARTS = ("naming", "dependent", "subjects", "tables", "digits", "sorted")
TABLES = (
    "angles/*.csv bikes/*.csv chain/*.csv digits/* formats/*.xlsx parkinsons/* penguins/*.csv "
    "sachs/*.xls sachs/*data.csv synthetic/*.csv wine/*.csv"
)


def compare(x, y, rng, n_resamples=199, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dt.DiscrepantWarning)
        return dt.compare(x, y, n_resamples=n_resamples, rng=rng, n_jobs=1, **options)


def report(title, function, runs, *arguments, first=0):
    outcomes = in_parallel(
        function,
        [(*arguments, np.random.default_rng([seed, *title.encode()])) for seed in range(first, first + runs)],
    )
    print_row(
        title, runs, ", ".join(f"{name} {np.mean([o[name] for o in outcomes]):.1%}" for name in outcomes[0])
    )


def level(result):
    return {"rejected": result.reject, "interval covers 0.5": result.effect.low <= 0.5 <= result.effect.high}


def one_column(rng):
    x, y = rng.normal(size=(2, 200, 20))
    result = compare(x, y + np.eye(20)[4], rng, 999)
    return {
        "ranked first": result.columns[0].name == "4",
        "another column named": any(column.reject for column in result.columns if column.name != "4"),
        "a pair named": result.pairs[0].reject,
        "mean AUC": result.effect.auc,
    }


def flipped(rng):
    x, y = rng.normal(size=(2, 200, 10))
    x[:, 1], y[:, 1] = 0.6 * x[:, 0] + 0.8 * x[:, 1], -0.6 * y[:, 0] + 0.8 * y[:, 1]
    result = compare(x, y, rng, 999)
    named = [pair.names for pair in result.pairs if pair.reject]
    return {
        "named": ("0", "1") in named,
        "another pair named": bool(set(named) - {("0", "1")}),
        "p <= 0.002": result.pvalue <= 0.002,
    }


def two_shifted(m, n, rho, rng):
    rows = rng.normal(size=(m + n, 2)) @ np.array([[1, rho], [0, (1 - rho**2) ** 0.5]])
    return {"pair named": compare(rows[:m], rows[m:] + 1, rng, 99).pairs[0].reject}


def hidden_dependence(rng):
    """Two of 30 columns grow and shrink together, with no correlation and unchanged margins."""
    x, y = rng.normal(size=(2, 300, 30))
    y[:, 1] = np.sort(np.abs(y[:, 1]))[np.abs(y[:, 0]).argsort().argsort()] * rng.choice([-1, 1], 300)
    return {"p <= 0.002": compare(x, y, rng, 999).pvalue <= 0.002}


def series(rho, n, d, rng):
    x, y = lfilter([1], [1, -rho], rng.normal(size=(2, n + 500, d)), axis=1)[:, 500:]
    try:
        return level(compare(x, y, rng, ordered=True)) | {"refused": False}
    except dt.InputError:
        return {"rejected": False, "interval covers 0.5": True, "refused": True}


def read(path):
    """The file as a frame of typed columns, identifiers included, so that its rows can be split."""
    frame = as_frame(path, "x")
    table = build_table([frame], Roles(include=tuple(frame.names)))[0]
    columns = {}
    for column, values in zip(table.columns, table.values.T, strict=True):
        cells = pl.Series(values, nan_to_null=True)
        if column.kind == "category":
            cells = pl.Series(column.levels).gather(cells.cast(int))
        columns[column.name] = pl.from_epoch(cells.cast(int)) if column.kind == "date" else cells
    return pl.DataFrame(columns)


def halves(path, rng):
    table = read(path)
    first = rng.permutation(len(table)) < len(table) // 2
    return level(compare(table.filter(first), table.filter(~first), rng, 99))


def subjects(folder, rng):
    table = read(folder / "parkinsons/parkinsons_updrs.data")
    first = np.isin(table["subject#"], rng.permutation(np.arange(1, 43))[:21])
    return level(compare(table.filter(first), table.filter(~first), rng, groups="subject#"))


def sorted_files(rng):
    sources.STREAM_ABOVE = 0
    with tempfile.TemporaryDirectory() as folder:
        for name, n in (("x", 1500), ("y", 1101)):
            (Path(folder) / name).mkdir()
            table = pl.DataFrame(rng.normal(size=(n, 2)), schema=["a", "b"]).sort("a")
            for part, rows in enumerate(table.iter_slices(400)):
                rows.write_parquet(Path(folder) / name / f"{part}.parquet")
        return level(compare(Path(folder) / "x", Path(folder) / "y", rng, 99, method="linear"))


def main(parts, folder):
    if folder is None and {"subjects", "tables", "digits"} & set(parts):
        say_skipped("the real tables")
    if "naming" in parts:
        report("One column of 20 shifted by 1 sd, 200 + 200", one_column, 500)
        report("One correlation of 45 flipped from 0.6, 200 + 200", flipped, 100)
        for m, n, rho in ((200, 200, 0), (320, 80, 0), (320, 80, 0.8)):
            report(f"Two columns shifted by 1 sd, correlation {rho}, {m} + {n}", two_shifted, 200, m, n, rho)
        report("The sizes of two columns of 30 go together, 300 + 300", hidden_dependence, 50)
    if "dependent" in parts:
        for rho, n, d, runs in (
            (0.9, 1000, 1, 1000),
            (0.9, 1000, 10, 300),
            (0.9, 300, 3, 200),
            (0.5, 300, 3, 1000),
        ):
            report(f"AR(1), rho {rho}, {n} + {n} rows, {d} columns", series, runs, rho, n, d)
    if "subjects" in parts and folder:
        report("Parkinson's, split by subject", subjects, 300, folder)
    if "tables" in parts and folder:
        for pattern in TABLES.split():
            for path in sorted(folder.glob(pattern)):
                report(f"Halves of {path.name}", halves, 100 if len(read(path)) < 2000 else 40, path)
    if "digits" in parts and folder:
        report("Halves of optdigits.tes", halves, 2000, folder / "digits/optdigits.tes", first=100)
    if "sorted" in parts:
        report("Streamed files sorted by a column", sorted_files, 2000)


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", default=PARTS)
    arguments = parser.parse_args()
    if not set(arguments.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    main(arguments.parts, arguments.data)
