"""A two-sample result as plain text: the verdict and its size, then what changed, then what was read."""

from collections.abc import Sequence
from typing import Any

from .._twosample.results import CompareResult, MMDResult
from . import wording
from .text import count, notes_section, safe, styled, table, wrap

_MOST_LISTED = 15


def render(
    result: CompareResult | MMDResult, names: Sequence[str] = ("x", "y"), types: Sequence[Any] = ()
) -> str:
    """`types` are the columns that were read, for a result that does not carry them."""
    verdict = styled(wording.verdict(result), "red" if result.reject else "bold")
    sections = [f"{verdict}: {wording.evidence(result)}.\n{wrap(wording.size(result))}"]
    if isinstance(result, CompareResult):
        sections += _changes(result, names)
        types = result.types
    facts = [wrap(wording.rows_compared(result, names), "Compared  ", " " * 10)]
    if types:
        facts.append(wrap(wording.columns_read(types), "Columns   ", " " * 10))
    facts.append(wrap(wording.method(result), "Test      ", " " * 10))
    sections += ["\n".join(facts), notes_section(result.notes)]
    return "\n\n".join(section for section in sections if section)


def _changes(result: CompareResult, names: Sequence[str]) -> list[str]:
    direction = f"({safe(names[0])} -> {safe(names[1])})"
    columns = [(column.name, column) for column in result.columns if column.reject]
    pairs = [
        (" & ".join(safe(name, 22) for name in pair.names), pair) for pair in result.pairs if pair.reject
    ]
    sections = []
    if columns:
        sections.append(
            _listing(
                f"{len(columns):,} of {count(len(result.columns), 'column')} changed", direction, columns
            )
        )
    if pairs:
        title = f"The dependence changed in {count(len(pairs), 'pair')}"
        sections.append(_listing(title, "" if columns else direction, pairs))
    if spread := wording.unexplained(result):
        nearest = [(column.name, column) for column in result.columns[:3]]
        sections += [wrap(spread), _listing("The columns that come closest", direction, nearest)]
    return sections


def _listing(title: str, direction: str, found: Sequence[tuple[str, Any]]) -> str:
    rows = [(name, f"p = {item.pvalue:.2g}", item.summary) for name, item in found[:_MOST_LISTED]]
    lines = [f"{styled(title, 'bold')} {direction}".rstrip(), table(rows)]
    if len(found) > _MOST_LISTED:
        lines.append(f"  and {len(found) - _MOST_LISTED:,} more, which --json and --report list")
    return "\n".join(lines)
