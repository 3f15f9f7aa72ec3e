"""The files that make up a Delta table now. Its folder also keeps those of earlier versions."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from .._errors import InputError
from .forks import usable_polars
from .local import explaining

LOG = "_delta_log"
_COMMIT, _CHECKPOINT = re.compile(r"\d{20}\.json"), re.compile(r"\d{20}\.checkpoint(\.\d+\.\d+)?\.parquet")


def _refusal(folder: str, reason: str) -> InputError:
    return InputError(f"{folder} is a Delta table {reason}. Export its current version as Parquet.")


def _actions(folder: str) -> Iterator[dict[str, Any]]:
    """Yield the actions of the last checkpoint, and then those of each later commit."""
    log = os.path.join(folder, LOG)
    names = sorted(os.listdir(log))
    checkpoints = list(filter(_CHECKPOINT.fullmatch, names))
    start = int(checkpoints[-1][:20]) if checkpoints else -1
    commits = [name for name in names if _COMMIT.fullmatch(name) and int(name[:20]) > start]
    if [int(name[:20]) for name in commits] != list(range(start + 1, start + 1 + len(commits))):
        raise _refusal(folder, "whose log has gaps")
    for name in checkpoints:
        if int(name[:20]) == start:
            yield from usable_polars().read_parquet(os.path.join(log, name), glob=False).iter_rows(named=True)
    for name in commits:
        with open(os.path.join(log, name), encoding="utf-8") as lines:
            yield from (json.loads(line) for line in lines if line.strip())


def current_files(folder: str) -> set[str]:
    """Replay the log, and return the absolute paths of the files that were added and not removed."""
    added: dict[str, Any] = {}
    with explaining(folder, "a Delta table"):
        for action in _actions(folder):
            if action.get("sidecar"):
                raise _refusal(folder, "whose checkpoint lies in further files")
            if "delta.columnMapping.physicalName" in str(action.get("metaData")):
                raise _refusal(folder, "whose files hold its columns under other names")
            # A commit may remove a file and add it again, in either order, with other rows marked as deleted.
            for kind in ("remove", "add"):
                if entry := action.get(kind):
                    key = json.dumps([unquote(entry["path"]), entry.get("deletionVector")], sort_keys=True)
                    added[key] = entry if kind == "add" else None
    entries = [entry for entry in added.values() if entry]
    if any(entry.get("deletionVector") for entry in entries):
        raise _refusal(folder, "that marks deleted rows within its files")
    paths = {os.path.normpath(os.path.join(folder, unquote(entry["path"]))) for entry in entries}
    if not paths or not all(path.startswith(folder + os.sep) and os.path.isfile(path) for path in paths):
        raise _refusal(folder, "whose files are not all in its folder" if paths else "with no rows")
    return paths
