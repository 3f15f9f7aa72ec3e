"""The reports of the two-sample tests: the verdict and its size, then what changed, then what was read."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..._notes import Note
from ..._report.blocks import (
    Block,
    Caption,
    Change,
    Changes,
    Examples,
    Fault,
    Faults,
    Headline,
    Interval,
    NullDistribution,
    Paragraph,
    Row,
    Section,
    TableBlock,
)
from ..._report.report import Report
from ..._report.sections import columns_sections
from ..._report.text import count, first_rows, listed, p_value, safe
from ..._table.table import ColumnType

if TYPE_CHECKING:
    from ..._checks.results import Break
    from ..._explain.results import Adjustment, ColumnResult, Segment
    from ..._results import Result
    from ..._table.counts import Positions
    from ..mmd.results import MMDResult
    from .results import CompareResult

# The limits are the AUCs of normal shifts by 0.2, 0.5, 0.8 and 1.8 standard deviations.
_SIZES = {"very small": 0.56, "small": 0.64, "moderate": 0.71, "large": 0.9, "very large": math.inf}
_PLURALS = {
    "number": "numbers",
    "category": "categories",
    "boolean": "booleans",
    "date": "dates",
    "text": "texts",
    "vector": "vectors",
    "image": "images",
}
_LINEAR_METHODS = ("compare-linear", "mmd-linear")
_NARROW_INTERVAL = 0.04  # Two decimals would hide most of an interval narrower than this.
# The share that a mix explains is told to the nearest step.
_STEP = 0.05
_MOST_LEFT_OUT, _LONGEST_VALUE, _LONGEST_ROW = 6, 40, 100


def mmd_report(result: "MMDResult", names: Sequence[str], trained: Sequence[int] = ()) -> Report:
    """Report on one kernel. `trained` holds the rows of each sample that it was learned from."""
    size = f"MMD^2 = {result.statistic:.4g}; the test rejects above {result.critical_value:.4g}."
    if result.statistic < 0:
        size += " A negative value is no error: this unbiased estimate scatters around zero."
    if not result.reject:
        size += " A difference too small for these rows may remain."
    compared = _rows_compared(result, names)
    if trained:
        compared += f", after training on another {trained[0]:,} and {trained[1]:,}"
    test = f"MMD with the {result.kernel_name} kernel"
    if result.bandwidth is not None:
        test += f" of bandwidth {result.bandwidth:.4g}"
    moved = (
        "rows"
        if result.bin_size == 1
        else f"{'bins' if result.exact else 'blocks'} of {result.bin_size:,} rows"
    )
    facts = [
        ("Compared", compared),
        *_weighted(result.effective_rows),
        ("Test", method_used(result, test, moved, bool(result.effective_rows))),
    ]
    verdict = _verdict(result, [Paragraph(size)])
    return Report(verdict, [against_chance(result)], facts, result.notes, " against ".join(names))


def segment_in_table(segment: "Segment", positions: Sequence["Positions"]) -> "Segment":
    """Number a segment's rows by their `positions` in the table, and no longer within each sample."""
    return replace(
        segment, rows_x=_placed(segment.rows_x, positions[0]), rows_y=_placed(segment.rows_y, positions[1])
    )


def _placed(rows: Sequence[int], positions: "Positions") -> tuple[int, ...]:
    """Return each position once, since the copies of a counted row share one."""
    return tuple(dict.fromkeys(positions[list(rows)].tolist()))


def renumbered(result: "CompareResult", positions: Sequence["Positions"]) -> "CompareResult":
    """Number the rows as the reader will find them, in a table that holds both groups or counts rows."""
    of = dict(zip("xy", positions, strict=True))
    return replace(
        result,
        breaks=tuple(replace(b, rows=_placed(b.rows, of[b.sample])) for b in result.breaks),
        segments=tuple(segment_in_table(segment, positions) for segment in result.segments),
        rows=tuple(replace(row, index=int(of[row.sample][row.index])) for row in result.rows),
    )


def _samples(result: "CompareResult") -> str:
    return "groups" if result._positions else "samples"


def _counted(result: "CompareResult") -> str:
    return f"Rows count from 0 {'in the table' if result._positions else 'within each sample'}."


def compare_report(result: "CompareResult", names: Sequence[str]) -> Report:
    result = renumbered(result, result._positions) if result._positions else result
    moved = f"{result.unit}s"
    if (result.unit_size or 1) > 1:
        moved += f" of {result.unit_size:,} rows"
    facts = [
        ("Compared", _rows_compared(result, names)),
        *_weighted(result.effective_rows),
        ("Columns", columns_read(result.types)),
        ("Test", method_used(result, "Several kernel views", moved, bool(result.effective_rows))),
    ]
    blocks = _changes(result, names)
    if result.rows:
        blocks.append(_typical_rows(result, names))
    blocks += [against_chance(result), types_read(result.types)]
    verdict = _verdict(result, _size(result), _samples(result))
    if result.adjustment:
        title = f"{verdict.title} beyond the mix of {listed(result.adjustment.given)}"
        verdict = verdict._replace(
            title=title, blocks=[*verdict.blocks, _mix(result.adjustment, result.reject)]
        )
        facts.insert(
            1, ("Given", f"{', '.join(result.adjustment.given)}; figures are for rows matched on these")
        )
    if result.breaks:
        blocks.insert(0, _beside_the_breaks(result, verdict))
        verdict = _broken(result, names)
    return doubts_first(Report(verdict, blocks, facts, result.notes, " against ".join(names), result.gates))


def doubts_first(report: Report) -> Report:
    """Move any reason to distrust an alarm from the notes up to the headline."""
    doubts = [note for note in report.notes if isinstance(note, Note) and note.kind == "doubt"]
    if not (doubts and report.verdict.alarm):
        return report
    blocks = [*(Paragraph(f"Caution: {doubt}") for doubt in doubts), *report.verdict.blocks]
    others = [note for note in report.notes if note not in doubts]
    return replace(report, verdict=report.verdict._replace(blocks=blocks), notes=others)


def _mix(adjustment: "Adjustment", differ: bool) -> Paragraph:
    explained = adjustment.explained
    if explained is None:
        words = "Without the adjustment, no column's values have clearly moved."
    elif differ and adjustment.reversed:
        words = (
            f"Without the adjustment {listed(adjustment.reversed)} moves the other way: the mix reverses it."
        )
    elif differ and explained < -2 * _STEP:
        words = "Without the adjustment the difference is smaller: the mix hides part of it."
    else:
        share = min(max(round(explained / _STEP) * _STEP, 0), 1)
        words = f"The mix explains about {share:.0%} of the difference that shows without the adjustment."
        if differ and share >= 1 - 2 * _STEP:
            words += " What differs beyond the mix is small beside that, or lies elsewhere."
    return Paragraph(words)


def _broken(result: "CompareResult", names: Sequence[str]) -> Headline:
    columns = count(len({found.column for found in result.breaks}), "column is", "columns are")
    title = f"The {_samples(result)} differ: {columns} broken" if result.reject else f"{columns} broken"
    blocks: list[Block] = [Faults([break_fault(b, names, bool(result._positions)) for b in result.breaks])]
    if any(found.rows for found in result.breaks):
        direction = f"{names[0]} \N{RIGHTWARDS ARROW} {names[1]}"
        shares = "Shares are of rows, unweighted, and" if result.effective_rows else "Shares"
        blocks.append(Caption(f"{shares} read {direction}. {_counted(result)}"))
    if result.adjustment:
        blocks.append(Paragraph("Breaks are counted on all rows, those without a counterpart too."))
    return Headline(title, blocks=blocks, alarm=True)


def break_fault(found: "Break", names: Sequence[str], in_table: bool = False) -> Fault:
    """Word a break. `in_table` says that its rows count in a table of several groups."""
    if found.kind in ("gone", "new"):
        return Fault(found.column, "", f"{found.summary}: only {names[found.kind == 'new']} has it")
    extent = f"{count(found.n_rows, 'row')} of {names[found.sample == 'y']}"
    rows = ("the table's rows " if in_table else "rows ") + first_rows(found.rows, found.n_rows)
    return Fault(found.column, extent, found.summary, "all" if found.share == 1 else rows)


def _beside_the_breaks(result: "CompareResult", verdict: Headline) -> Section:
    """Give the test's verdict and the size of the difference, where breaks have taken the headline."""
    claim = "They differ" if result.reject else "Their values show no difference"
    if result.adjustment:
        claim += f" beyond the mix of {listed(result.adjustment.given)}"
    whole = f"The {'groups' if result._positions else 'tables'} as a whole"
    title = whole if result.reject else "The columns that were compared"
    understated = result.reject and (result.effect.auc or 1.0) < _SIZES["small"]
    caveat = " A few broken rows hardly move the AUC." if understated else ""
    return Section(title, [Paragraph(f"{claim}: {verdict.evidence}.{caveat}"), *verdict.blocks])


def column_finding(column: "ColumnResult") -> Change:
    size = None
    if column.distance is not None and column.low is not None and column.high is not None:
        size = column.distance, column.low, column.high
    return Change([column.name], column.pvalue, column.summary, column.reject, column._histogram, size)


def _verdict(result: "Result", size: Sequence[Block], samples: str = "samples") -> Headline:
    evidence = p_value(result.pvalue, result.n_resamples)
    if result.reject:
        return Headline(f"The {samples} differ", evidence, size, alarm=True)
    return Headline("No difference was found", f"{evidence}, above alpha = {result.alpha:g}", size)


def _size(result: "CompareResult") -> list[Block]:
    """Say how large the difference is, or how large one could have gone unseen."""
    auc, low, high = result.effect.auc, result.effect.low, result.effect.high
    if result.effective_rows:
        return []
    if auc is None or low is None or high is None:
        return [Paragraph("The size of a difference could not be estimated: see the notes.")]
    if result.reject:
        claim = "The difference is " + " to ".join(dict.fromkeys([_size_name(low), _size_name(high)]))
    else:
        claim = "A difference that these rows cannot show may remain"
    scale = "0.5 means that rows cannot be told apart, and 1 that they always can."
    ticks = {0.5: "0.5 alike", 1.0: "1 distinct"}
    bar = Interval("The AUC and its interval", auc, low, high, 0.4, 1.0, ticks)
    return [Paragraph(f"{claim}: AUC {auc_text(auc, low, high)}. {scale}"), bar]


def _size_name(auc: float) -> str:
    return next(name for name, limit in _SIZES.items() if auc < limit)


def auc_text(auc: float, low: float, high: float) -> str:
    digits = 3 if high - low < _NARROW_INTERVAL else 2
    return f"{auc:.{digits}f} (95% interval {low:.{digits}f} to {high:.{digits}f})"


def _changes(result: "CompareResult", names: Sequence[str]) -> list[Block]:
    columns = [column_finding(column) for column in result.columns]
    pairs = [Change(pair.names, pair.pvalue, pair.summary) for pair in result.pairs if pair.reject]
    changed = sum(column.flagged for column in columns)
    unexplained = result.reject and not changed and not (pairs or result.breaks or result.segments)
    direction = f"({names[0]} -> {names[1]})"

    blocks: list[Block] = []
    if unexplained:
        blocks.append(
            Paragraph("No one column or pair stands out, so the change may be spread over several.")
        )
    verb = "changed" if not result._positions else "differs" if changed == 1 else "differ"
    title = f"{changed:,} of {count(len(columns), 'column')} {verb}"
    blocks += columns_sections(columns, names, title, direction, closest_in_text=unexplained)
    if result.segments:
        blocks.append(_segments(result, names))
    if pairs:
        title = (
            f"The dependence {'differs' if result._positions else 'changed'} in {count(len(pairs), 'pair')}"
        )
        blocks.append(Section(title, [Changes(pairs, names, "Columns")], "" if changed else direction))
    return blocks


def _segments(result: "CompareResult", names: Sequence[str]) -> Section:
    rows, shown = [], []
    for segment in result.segments:
        sample = int(segment.share_y > segment.share_x)
        positions = segment.rows_y if sample else segment.rows_x
        numbers = first_rows(positions, len(positions))
        if segment.examples:
            title = f"{segment.summary} (in {names[sample]}, rows {numbers})"
            shown.append(Examples(title, segment.examples, segment._pictures))
        else:
            which = f"{names[sample]}: {numbers}" if result._positions else f"{numbers} of {names[sample]}"
            rows.append(Row([which, segment.summary]))
    heading, title = "Rows to look at, from 0", "Where rows appeared or vanished"
    if result._positions:
        heading, title = "Rows of the table, from 0", "Kinds of row that a group has or lacks"
    tables = [TableBlock([heading, "Which rows, and their share"], rows)] if rows else []
    return Section(title, [*shown, *tables])


def _typical_rows(result: "CompareResult", names: Sequence[str]) -> Section:
    caption = Caption(
        "The rows that most clearly belong to their own sample, in the columns that differ most. "
        + _counted(result)
    )
    rows = []
    for row in result.rows:
        values = [
            safe(value, max(_LONGEST_VALUE, _LONGEST_ROW // len(row.values))) for value in row.values.values()
        ]
        rows.append(Row([str(row.index), *values], sample="xy".index(row.sample)))
    table = TableBlock(["Row", *result.rows[0].values], rows, samples=names)
    pictures = [[p for row in result.rows if row.sample == side for p in row._pictures] for side in "xy"]
    shown = [Examples(name, pictures=images) for name, images in zip(names, pictures, strict=True) if images]
    return Section("Typical rows", [caption, *shown, table], only="page")


def against_chance(result: "Result") -> NullDistribution:
    return NullDistribution("Against chance", result.null_distribution, result.statistic)


def types_read(types: Sequence[ColumnType]) -> Section:
    rows = [Row([column.name, column.kind, column.left_out or ""]) for column in types]
    table = TableBlock(["Column", "Type", "Left out because"], rows)
    return Section("How each column was read", [table], folded=True)


def _rows_compared(result: "CompareResult | MMDResult", names: Sequence[str]) -> str:
    return f"{count(result.n_x, 'row')} of {names[0]} and {count(result.n_y, 'row')} of {names[1]}"


def _weighted(effective: Sequence[float] | None) -> list[tuple[str, str]]:
    if not effective:
        return []
    return [
        ("Weighted", f"the samples are worth {effective[0]:,.0f} and {effective[1]:,.0f} unweighted rows")
    ]


def columns_read(types: Sequence[ColumnType]) -> str:
    kinds = Counter(column.kind for column in types if not column.left_out)
    parts = ", ".join(count(kinds[kind], kind, plural) for kind, plural in _PLURALS.items() if kinds[kind])
    text = f"{kinds.total():,} compared: {parts}" if len(kinds) > 1 else parts
    left_out = [column.name for column in types if column.left_out]
    if left_out:
        text += f"; left out: {', '.join(left_out[:_MOST_LEFT_OUT])}"
    if len(left_out) > _MOST_LEFT_OUT:
        text += f" and {len(left_out) - _MOST_LEFT_OUT:,} more"
    return text


def method_used(result: "Result", test: str, moved: str, weighted: bool = False) -> str:
    if result.method in _LINEAR_METHODS:
        test += ", in linear time"
    level = "exact" if result.exact else "approximate"
    resamples = "sign flips" if weighted else "permutations"
    return f"{test}; {result.n_resamples:,} {resamples} of {moved}; {level} level; seed {result.seed}"
