import os

import numpy as np
import polars as pl

COMMAND = """
import atexit, sys
from discrepant._cli import main
atexit.register(lambda: print(sorted({"numba", "numpy", "polars", "sklearn"} & set(sys.modules))))
sys.argv[1:] = %r
main()
"""


def test_help_imports_no_numerical_library(python):
    for words in (["--help"], ["fit", "--help"]):
        run = python(COMMAND % words)
        assert "Usage" in run.stdout and run.stdout.endswith("[]\n")


def test_only_the_first_run_compiles_and_it_says_so(python, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(1100, 2)))
    program = COMMAND % ["compare", "x.npy", "x.npy", "--kernel", "gaussian", "--seed", "0"]
    options = {"cwd": tmp_path, "env": {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}}
    first, second = python(program, **options), python(program, **options)
    assert first.stderr.startswith("Compiling") and second.stderr == ""
    assert first.stdout == second.stdout and "No difference" in first.stdout


SMALL_JOBS = """
import sys
from discrepant._cli import app
for words in ("x.csv y.parquet --jobs 2", "x.csv --by kind", "x.csv x.csv --kernel gaussian --ignore kind"):
    app(["compare", *words.split(), "--seed", "0"], standalone_mode=False)
app("compare x.csv y.parquet --given column_0 --seed 0".split(), standalone_mode=False)
app("audit x.csv y.parquet --holdout z.csv --seed 0 --resamples 99".split(), standalone_mode=False)
large = "numba llvmlite scipy sklearn matplotlib pandas jinja2 rich pydantic msgspec multiprocessing"
print(sorted({*large.split(), "discrepant._cli.monitor", "discrepant.models"} & set(sys.modules)))
"""


SMALL_MONITORS = """
import sys
from discrepant._cli import app
for words in (
    "all.csv --time day --every day",
    "late.csv --reference early.csv --time day --every day --state periods",
    "--state periods --accept",
    "early.csv --reference late.csv --ignore day --every 200 --state rows",
    "all.csv --state rows",
):
    app(["monitor", *words.split(), "--seed", "0"], standalone_mode=False)
print(sorted({"numba", "scipy", "sklearn", "pandas"} & set(sys.modules)))
"""


def test_small_monitors_import_no_large_library(python, tmp_path):
    rng, day = np.random.default_rng(0), np.arange(40).repeat(10)
    values = rng.normal(size=(len(day), 8))  # Among so many, one looks worth a search for a change.
    values[day == 39, 1] = np.nan
    table = pl.DataFrame(values).fill_nan(None)
    table = table.with_columns(day=np.datetime64("2024-01-01") + day, kind=rng.choice(list("abc"), len(day)))
    for name, rows in (("all", table), ("early", table[:200]), ("late", table[200:])):
        rows.write_csv(tmp_path / f"{name}.csv")
    run = python(SMALL_MONITORS, cwd=tmp_path)
    assert "missing" in run.stdout and run.stdout.endswith("[]\n"), run.stdout[-200:] + run.stderr


def test_small_jobs_import_no_large_library_and_no_other_command(python, tmp_path):
    rng = np.random.default_rng(0)
    x, y, z = (pl.DataFrame(rng.normal(shift, size=(200, 3))) for shift in (0, 1, 0))
    x.with_columns(kind=rng.choice(list("abc"), 200)).write_csv(tmp_path / "x.csv")
    y.with_columns(kind=rng.choice(list("abc"), 200)).write_parquet(tmp_path / "y.parquet")
    z.with_columns(kind=rng.choice(list("abc"), 200)).write_csv(tmp_path / "z.csv")
    run = python(SMALL_JOBS, cwd=tmp_path)
    assert "Where rows appeared" in run.stdout and run.stdout.endswith("[]\n"), run.stdout[-200:] + run.stderr
