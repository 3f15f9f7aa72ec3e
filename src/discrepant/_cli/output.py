"""How a command hands over its result: as text or JSON, and as a page."""

import json
import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Protocol

from .._files import atomic, reserve
from .._report.text import safe
from .options import Json, option
from .running import show

if TYPE_CHECKING:
    from .._report.report import Report
    from .._sources.frame import File


class Reportable(Protocol):
    """A test's result, or the summary of a fit."""

    @property
    def seed(self) -> int | None: ...

    def to_dict(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class OutputFlags:
    report: Annotated[
        str | None, option("--report", "FILE.html", "Also write a self-contained web page.")
    ] = None
    as_json: Json = False

    def reserve(self) -> None:
        """Fail before the work if a file that `deliver` will write cannot be written, or is in use."""
        reserve(self.report)

    def deliver(self, outcome: Reportable, report: "Report", remarks: Sequence[str] = ()) -> None:
        """Write the page, and then print. `remarks` are last lines about the run, for people only."""
        from .._report import terminal
        from .._report.blocks import shows_rows

        if self.report is not None:
            with atomic(self.report, private=shows_rows(report.blocks)) as draft:
                draft.write_text(report.to_html(_command_line(outcome.seed)), encoding="utf-8")
            remarks = [*remarks, f"Wrote {self.report}"]
        if self.as_json:
            print_json(outcome.to_dict())
            return
        text = terminal.render(report)
        show("\n".join([text, "", *map(safe, remarks)]) if remarks else text)


def print_json(data: dict[str, Any]) -> None:
    show(json.dumps(data, allow_nan=False))


def short_names(files: Sequence["File"]) -> list[str]:
    """Name the files for a report, without their folders unless only those tell them apart."""
    names = [str(replace(file, path=os.path.basename(os.path.normpath(file.path)))) for file in files]
    return names if len(set(names)) == len(names) else [str(file) for file in files]


def _command_line(seed: int | None) -> str:
    """Return the command as typed, with the seed that replays it."""
    words = sys.argv[1:]
    if seed is not None and not any(word.partition("=")[0] == "--seed" for word in words):
        end = words.index("--") if "--" in words else len(words)
        words[end:end] = ["--seed", str(seed)]
    return shlex.join(["discrepant", *words])
