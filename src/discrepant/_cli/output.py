"""How a command hands over its result: as text or JSON, as files, and as an exit status."""

import json
import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Protocol

from click.exceptions import Exit

from .._files import atomic, reserve
from .._report.text import without_secrets
from .options import Json, option
from .running import GATE_FAILED, show

if TYPE_CHECKING:
    from .._report.gates import GateResult
    from .._report.report import Report
    from .._sources.frame import File


class Reportable(Protocol):
    """A test's result, or the summary of a fit."""

    @property
    def seed(self) -> int | None: ...

    def to_dict(self) -> dict[str, Any]: ...


class OutputFlags(NamedTuple):
    report: Annotated[
        str | None, option("--report", "FILE.html", "Also write a self-contained web page.")
    ] = None
    markdown: Annotated[
        str | None, option("--markdown", "FILE.md", "Also write Markdown, for a pull request or a chat.")
    ] = None
    junit: Annotated[
        str | None,
        option("--junit", "FILE.xml", "Also write the gates as JUnit test cases, for a CI server."),
    ] = None
    as_json: Json = False

    def reserve(self) -> None:
        """Fail before the work if a file that `deliver` will write cannot be written, or is in use."""
        for path in (self.report, self.markdown, self.junit):
            reserve(path)

    def deliver(
        self,
        outcome: Reportable,
        report: "Report",
        remarks: Sequence[str] = (),
        gates: Sequence["GateResult"] = (),
    ) -> None:
        """Write the files, print, and exit if a gate stops the run. `remarks` are for people only."""
        from .._report import terminal
        from .._report.blocks import shows_rows
        from .._report.gates import passed
        from .._results import gates_dict

        report, remarks = replace(report, gates=gates), list(remarks)
        for path, render, private in (
            (self.report, lambda: report.to_html(_command_line(outcome.seed)), shows_rows(report.blocks)),
            (self.markdown, report.to_markdown, shows_rows(report.blocks, "text")),
            (self.junit, report.to_junit, False),
        ):
            if path is not None:
                with atomic(path, private=private) as draft:
                    draft.write_text(render(), encoding="utf-8")
                remarks.append(f"Wrote {path}")
        if self.as_json:
            print_json(outcome.to_dict() | gates_dict(gates))
        else:
            show(terminal.render(report, remarks))
        if not passed(gates):
            raise Exit(GATE_FAILED)


def print_json(data: dict[str, Any]) -> None:
    show(json.dumps(data, allow_nan=False))


def short_names(files: Sequence["File"]) -> list[str]:
    """Name the files for a report, without their folders unless only those tell them apart."""
    names = [str(replace(file, path=os.path.basename(os.path.normpath(file.path)))) for file in files]
    return names if len(set(names)) == len(names) else [str(file) for file in files]


def _command_line(seed: int | None) -> str:
    """Return the command as typed, with the seed that replays it."""
    words = list(map(without_secrets, sys.argv[1:]))
    if seed is not None and not any(word.partition("=")[0] == "--seed" for word in words):
        end = words.index("--") if "--" in words else len(words)
        words[end:end] = ["--seed", str(seed)]
    return shlex.join(["discrepant", *words])
