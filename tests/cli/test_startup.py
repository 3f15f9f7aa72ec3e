import os

import numpy as np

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
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(20, 2)))
    program = COMMAND % ["compare", "x.npy", "x.npy", "--kernel", "gaussian", "--seed", "0"]
    options = {"cwd": tmp_path, "env": {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}}
    first, second = python(program, **options), python(program, **options)
    assert first.stderr.startswith("Compiling") and second.stderr == ""
    assert first.stdout == second.stdout and "No difference" in first.stdout
