"""A guard against Polars in a forked process, where it waits for ever on threads that were not copied."""

import importlib
import os
import sys
import threading
from functools import cache
from typing import Any

from .._errors import InputError

_FIRST_PROCESS = os.getpid()
_PATIENCE = 2.0  # seconds, for a query that takes a millisecond


def usable_polars() -> Any:
    """Return the `polars` module, or raise an error if it would hang in this process."""
    if "polars" in sys.modules and not _answers(os.getpid()):
        raise InputError(
            "Files and text cannot be read in a forked process once its parent has used Polars. "
            'Start the process with multiprocessing.get_context("spawn").'
        )
    # Polars refuses a zone such as +05:30, and has only this switch.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    return importlib.import_module("polars")


@cache
def _answers(process: int) -> bool:
    """Whether Polars finishes a trial query. The result is cached for each process."""
    module = sys.modules.get("multiprocessing")  # Its workers have imported it already.
    forked_worker = module and module.parent_process() and module.get_start_method() == "fork"
    if process == _FIRST_PROCESS and not forked_worker:
        return True
    import polars as pl

    query = pl.LazyFrame({"a": [1, 0], "b": [0, 1]}).sort("a", "b")
    trial = threading.Thread(target=query.collect, daemon=True)
    trial.start()
    trial.join(_PATIENCE)
    return not trial.is_alive()
