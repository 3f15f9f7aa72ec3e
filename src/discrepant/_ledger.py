"""The paths that one command reads and writes, so that no output replaces an input or another output.

Readers call `note_input`, and every write goes through `_files.atomic`, which calls `note_write`. So a new
command or flag is covered without code of its own. `note_output` only moves the refusal before the work.
Outside `keeping_ledger`, as in a user's own program, all three do nothing.
"""

import fnmatch
import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from ._errors import InputError

# No reader takes these for a part of a folder, so they may lie beside the data.
_NEVER_ROWS = (".html", ".htm", ".xml", ".md", ".model", ".monitor")


@dataclass
class _Ledger:
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)


_current: ContextVar[_Ledger | None] = ContextVar("ledger", default=None)


@contextmanager
def keeping_ledger() -> Iterator[None]:
    token = _current.set(_Ledger())
    try:
        yield
    finally:
        _current.reset(token)


def note_input(path: str | os.PathLike[str]) -> None:
    """Record a file, a folder or a glob that the command reads. "-" is standard input."""
    if ledger := _current.get():
        source = "/dev/stdin" if path == "-" else os.path.expanduser(path)
        ledger.inputs.append(source)
        for output in ledger.outputs:
            _keep_apart(output, source)


def note_output(path: str | os.PathLike[str]) -> None:
    """Record a file that the command will write."""
    if ledger := _current.get():
        _add(os.fspath(path), ledger.outputs, ledger.inputs)


def note_write(path: str | os.PathLike[str]) -> None:
    """Record a file that the command is writing now."""
    if ledger := _current.get():
        _add(os.fspath(path), ledger.written, ledger.inputs)


def _add(output: str, others: list[str], inputs: list[str]) -> None:
    if any(_same(output, other) for other in others):
        raise InputError(f"{output} is named for two outputs. Give each a file of its own.")
    for source in inputs:
        _keep_apart(output, source)
    others.append(output)


def _same(first: str | Path, second: str | Path) -> bool:
    with suppress(OSError):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)  # One of them does not exist yet.


def _keep_apart(output: str, source: str) -> None:
    target = Path(os.path.realpath(output))
    is_glob = not os.path.exists(source)
    places = list(_with_links(glob.glob(source, recursive=True) if is_glob else [source]))
    if any(_same(target, place) for place in places):
        raise InputError(f"{output} is also an input, and would be overwritten. Choose another path.")
    folders = [] if target.suffix.lower() in _NEVER_ROWS else list(filter(os.path.isdir, places))
    in_folder = any(_same(parent, folder) for folder in folders for parent in target.parents)
    if in_folder or (is_glob and fnmatch.fnmatch(str(target), os.path.realpath(source))):
        raise InputError(
            f"{output} would be a part of {source}, which is an input. Choose a path outside it."
        )


def _with_links(paths: list[str]) -> Iterator[str]:
    """Yield the real path of each of `paths`, and of whatever a link in one of those folders leads to."""
    waiting, seen = list(paths), set()
    while waiting:
        place = os.path.realpath(waiting.pop())
        if place not in seen:
            seen.add(place)
            yield place
            for folder, folders, files in os.walk(place):
                waiting += filter(os.path.islink, (os.path.join(folder, name) for name in folders + files))
