"""The report of `changes`: each point with what changed there, and the changed columns through time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..._report.blocks import Block, Caption, Row, Section, TableBlock
from ..._report.report import Report
from ..._report.sections import headline
from ..._report.text import count, p_value
from ..compare.report import columns_read, doubts_first, types_read

if TYPE_CHECKING:
    from .results import ChangePoint, ChangesResult

_NAMED_COLUMNS = 4


def changes_report(result: "ChangesResult", names: Sequence[str]) -> Report:
    points, blocks = result.points, list[Block]()
    if points:
        header = ["From", "95% interval", "p", "What changed"]
        table = TableBlock(header, [row for point in points for row in _rows(point)])
        blocks.append(Section("Where each new regime starts", [table], "(before -> after)"))
    if result._chart.courses:
        caption = Caption(
            "A red line marks a change in that column, and the shade around it is the interval."
        )
        title = "The changed columns through time" if points else "The first columns through time"
        blocks.append(Section(title, [caption, result._chart] if points else [result._chart], only="page"))
    blocks.append(types_read(result.types))

    searched = count(result.n_rows, "row")
    if result.every:
        searched += f" in {count(result.n_steps, 'period')}, by {result.every} of {result.time}"
    else:
        searched += f", in the order of {result.time}" if result.time else ", in their own order"
    test = "Steps and bends in a series, which may have trends, cycles and memory"
    if result.model == "rows":
        test = f"Independent rows; {count(result.n_resamples, 'permutation')}; seed {result.seed}"
    facts = [("Searched", searched), ("Columns", columns_read(result.types)), ("Test", test)]

    title = count(len(points), "change") + " were found" if points else "No change was found"
    if len(points) == 1:
        title = f"One change was found, at {points[0].when or f'row {points[0].row:,}'}"
    evidence = p_value(result.pvalue, result.n_resamples if result.model == "rows" else None)
    verdict = headline(title, evidence, result.reject, result.alpha, "change")
    return doubts_first(Report(verdict, blocks, facts, result.notes, " ".join(names)))


def _rows(point: "ChangePoint") -> list[Row]:
    words = [f"{c.name}: {c.summary}" if c.name else c.summary for c in point.columns[:_NAMED_COLUMNS]]
    if len(point.columns) > _NAMED_COLUMNS:
        words.append(f"and {len(point.columns) - _NAMED_COLUMNS:,} more, which --json lists")
    first, *others = words or ["no one column stands out"]
    ends = dict.fromkeys([point.earliest or f"{point.low:,}", point.latest or f"{point.high:,}"])
    cells = [point.when or f"row {point.row:,}", " to ".join(ends), f"{point.pvalue:.2g}", first]
    return [Row(cells), *(Row(["", "", "", more]) for more in others)]
