"""A report as GitHub's Markdown, for a pull request or a chat message. It shows what the terminal does."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from .blocks import Block, Changes, Examples, Faults, Paragraph, Section, TableBlock
from .gates import gate_blocks, passed
from .terminal import LONGEST_EXAMPLE, MOST_EXAMPLES, MOST_FINDINGS, MOST_NOTES
from .text import safe

if TYPE_CHECKING:
    from .report import Report

OPENING = "## discrepant: "
_LONGEST_CELL = 300
# An underscore within a word is no emphasis, and is common in columns' names.
_MARKUP = re.compile(r"[\\`*\[\]#]|(?<![^\W_])_|_(?![^\W_])|^[-+]")
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
_REFERENCES = str.maketrans({character: f"&#{ord(character)};" for character in "&<>|~$"})
# Hosts find mentions, issues, emoji and addresses once escapes are undone. A zero-width space hides them.
_LINKED = re.compile(r"@|(?<=\\)#|:(?=\S)|www(?=\.)|GH(?=-\d)", re.IGNORECASE)


def render(report: "Report") -> str:
    verdict, gates = report.verdict, report.gates
    title = ("passed" if passed(gates) else "failed") if gates else verdict.title
    parts = [OPENING + _escaped(title), _escaped(report.subject), *_parts(gate_blocks(gates))]
    if gates:
        parts.append(f"### {_escaped(verdict.title)}")
    parts += [
        _escaped(verdict.evidence and f"{verdict.evidence}."),
        *_parts([*verdict.blocks, *report.blocks]),
    ]
    if report.notes:
        parts += ["### Notes", _list(report.notes[:MOST_NOTES]), _rest(len(report.notes) - MOST_NOTES)]
    if report.facts:
        parts += ["### This run", _list([f"{label}: {text}" for label, text in report.facts])]
    return "\n\n".join(filter(None, parts)) + "\n"


def unfinished(reason: str) -> str:
    return f"{OPENING}no result\n\n{_escaped(reason)}\n"


def _escaped(text: str, limit: int | None = None) -> str:
    text = safe(text, limit).strip().replace(" -> ", " \N{RIGHTWARDS ARROW} ")
    text = _NUMBERED.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", text)).translate(_REFERENCES)
    return _LINKED.sub(r"\g<0>&#8203;", text)


def _parts(blocks: Sequence[Block]) -> Iterator[str]:
    for block in blocks:
        if block.only == "page":
            continue
        match block:
            case Section(folded=False):
                yield f"### {_escaped(f'{block.title} {block.aside}')}"
                yield from _parts(block.blocks)
            case Paragraph():
                yield _escaped(block.text)
            case Changes():
                rows: list[Sequence[str]] = [
                    (
                        " & ".join(found.names),
                        "" if found.pvalue is None else f"{found.pvalue:.2g}",
                        f"{found.distance[0]:.2f}" if found.distance else "",
                        found.summary,
                    )
                    for found in block.findings[:MOST_FINDINGS]
                ]
                yield _table([block.label, "p", "Distance", "Change"], rows)
                yield _rest(len(block.findings) - MOST_FINDINGS)
            case Faults():
                rows = [(f.name, f.summary, f.extent, f.rows) for f in block.faults[:MOST_FINDINGS]]
                yield _table(["Column", "What broke", "Extent", "Rows"], rows)
                yield _rest(len(block.faults) - MOST_FINDINGS)
            case Examples():
                yield _escaped(block.title)
                yield _list([safe(text, LONGEST_EXAMPLE) for text in block.texts[:MOST_EXAMPLES]])
            case TableBlock() if rows := [row.cells for row in block.rows[: block.shown]]:
                yield _table(block.header or [""] * len(rows[0]), rows, block.numbers)
                yield _rest((block.total or len(block.rows)) - len(rows), block.rest)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> str:
    filled = [j for j, column in enumerate(zip(*rows, strict=True)) if any(column)]
    lines = [[_escaped(row[j], _LONGEST_CELL) for j in filled] for row in (header, *rows)]
    lines.insert(1, ["---:" if j in right else "---" for j in filled])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if filled else ""


def _list(items: Sequence[str]) -> str:
    return "\n".join(f"- {_escaped(item)}" for item in items)


def _rest(left_out: int, description: str = "more") -> str:
    return _escaped(f"and {left_out:,} {description}") if left_out > 0 else ""
