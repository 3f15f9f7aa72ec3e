"""The report of `compare_groups`: who differs from whom, in what, and a map of groups by columns."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby, islice
from typing import TYPE_CHECKING

from ..._report.blocks import (
    Block,
    Caption,
    Cell,
    Faults,
    Headline,
    Heatmap,
    Paragraph,
    Row,
    Section,
    TableBlock,
)
from ..._report.report import Report
from ..._report.sections import columns_sections, headline
from ..._report.text import count, first_rows, listed, p_value
from ..compare.report import (
    against_chance,
    break_fault,
    column_finding,
    columns_read,
    doubts_first,
    method_used,
    types_read,
)

if TYPE_CHECKING:
    from .results import GroupDifference, GroupResult, GroupsResult

_DIRECTION = "(the rest -> the group)"
_NAMED_COLUMNS, _NAMED_PAIRS, _NAMED_GROUPS, _SHOWN_SETS = 3, 2, 4, 8
# The darkest shade is at least this distance, so that noise alone gives a pale map.
_LEAST_DARK = 0.3


def groups_report(result: "GroupsResult", names: Sequence[str]) -> Report:
    blocks: list[Block] = [*_who_differs(result)]
    if result.breaks:
        faults = [break_fault(found, ("the rest", found.group), in_table=True) for found in result.breaks]
        caption = Caption("Shares read the typical groups \N{RIGHTWARDS ARROW} the group. Rows count from 0.")
        blocks.append(Section("Breaks: values far more common in one group", [Faults(faults), caption]))
    blocks.append(_map(result))
    columns = [column_finding(column) for column in result.columns]
    changed = sum(column.flagged for column in columns)
    title = f"{changed:,} of {count(len(columns), 'column')} {'differs' if changed == 1 else 'differ'}"
    sides = "the rest", "the group named"
    blocks += columns_sections(
        columns, sides, title, "(in the group that differs most)", closest_in_text=False
    )
    blocks += _within_groups(result)
    blocks.append(Section(f"All {count(len(result.groups), 'group')}", [_table(result.groups)], folded=True))
    blocks += [against_chance(result), types_read(result.types)]

    rows = count(sum(group.n_rows for group in result.groups), "row")
    facts = [("Compared", f"{rows} in {count(len(result.groups), 'group')} by {result.by}")]
    effective = [group.effective_rows for group in result.groups if group.effective_rows]
    if effective:
        worth = f"{min(effective):,.0f} to {max(effective):,.0f}"
        facts.append(("Weighted", f"each group is worth {worth} unweighted rows"))
    if result.given:
        facts.append(("Given", ", ".join(result.given)))
    facts.append(("Columns", columns_read(result.types)))
    test = method_used(result, "Several kernel views, in linear time", f"{result.unit}s", bool(effective))
    facts.append(("Test", test))
    subject = " ".join([*names, f"by {result.by}"])
    return doubts_first(Report(_verdict(result), blocks, facts, result.notes, subject))


def _who_differs(result: "GroupsResult") -> list[Section]:
    """Groups stand apart only from a majority that is alike. Without one, the pairs come first."""
    apart = [group for group in result.groups if group.reject]
    rest = {group.name for group in result.groups if not group.reject}
    pairs = [_differences(result)] if result.reject and len(result.groups) > 2 else []
    if not apart:
        return pairs
    some = f"{len(apart):,} of {len(result.groups):,} groups"
    alike = not any(pair.reject and rest.issuperset(pair.names) for pair in result.differences)
    if not rest or (alike and len(rest) > len(apart)):
        title = f"{some} {'stands' if len(apart) == 1 else 'stand'} apart"
        return [Section(title, [_table(apart)], _DIRECTION), *pairs]
    title = f"{some}, each beside {listed(sorted(rest), _NAMED_GROUPS, quote=False)}"
    return [*pairs, Section(title, [_table(apart)], _DIRECTION)]


def _differences(result: "GroupsResult") -> Section:
    """List each pair that differs once. Groups that differ from the same others share a row."""
    found = [pair for pair in result.differences if pair.reject]
    unlisted: dict[str, dict[str, GroupDifference]] = {name: {} for pair in found for name in pair.names}
    for pair in found:
        first, second = pair.names
        unlisted[first][second] = unlisted[second][first] = pair
    rows = []
    while any(unlisted.values()):
        others = frozenset(unlisted[max(sorted(unlisted), key=lambda name: len(unlisted[name]))])
        alike = [name for name in sorted(unlisted) if unlisted[name].keys() == others]
        pairs = [unlisted[other].pop(name) for name in alike for other in sorted(others)]
        for name in alike:
            del unlisted[name]
        columns = [name for name, _ in Counter(pair.column for pair in pairs if pair.column).most_common()]
        sides = (listed(side, _NAMED_GROUPS, quote=False) for side in (alike, sorted(others)))
        largest = max(pair.pvalue for pair in pairs)
        rows.append(Row([*sides, f"{largest:.2g}", listed(columns, _NAMED_COLUMNS, quote=False)]))
    title = f"{len(found):,} of {len(result.differences):,} pairs of groups"
    if not found:
        return Section(f"{title} differ", [Paragraph("No two groups show the difference by themselves.")])
    header = ["Each of", "Differs from", "Largest p", "Most clearly in"]
    table = TableBlock(header, rows, numbers=(2,), shown=_SHOWN_SETS)
    return Section(f"{title} {'differs' if len(found) == 1 else 'differ'}", [table])


def _within_groups(result: "GroupsResult") -> list[Section]:
    pairs = [
        Row([pair.group, " and ".join(pair.names), pair.summary])
        for _, of_group in groupby(result.pairs, lambda pair: pair.group)
        for pair in islice(of_group, _NAMED_PAIRS)
    ]
    segments = []
    for segment in result.segments:
        rows = segment.rows_y if segment.share_y > segment.share_x else segment.rows_x
        segments.append(Row([segment.group, first_rows(rows, len(rows)), segment.summary]))
    tables = {
        "The strongest differences in how columns depend on each other": (
            ["Group", "Columns", "Difference"],
            pairs,
        ),
        "Kinds of row that a group has or lacks": (
            ["Group", "Rows of the table, from 0", "Which rows, and their share"],
            segments,
        ),
    }
    return [Section(title, [TableBlock(*table)], _DIRECTION) for title, table in tables.items() if table[1]]


def _verdict(result: "GroupsResult") -> Headline:
    evidence = p_value(result.pvalue, result.n_resamples)
    beyond = f" beyond the mix of {listed(result.given)}" if result.given else ""
    if result.breaks and not result.reject:
        broken = count(len({found.column for found in result.breaks}), "column is", "columns are")
        values = Paragraph(f"The compared values show no difference{beyond}: {evidence}.")
        return Headline(f"{broken} broken", blocks=[values], alarm=True)
    if not result.reject:
        return headline(f"No difference was found{beyond}", evidence, False, result.alpha, "difference")
    blocks = []
    if not any(group.reject for group in result.groups):
        blocks.append(Paragraph("No one group stands apart, so the difference may be spread over several."))
    elif all(group.reject for group in result.groups):
        blocks.append(Paragraph("No two groups were found alike, so each is set beside all the others."))
    return Headline(f"The groups differ{beyond}", evidence, blocks, alarm=True)


def _table(groups: Sequence["GroupResult"]) -> TableBlock:
    rows = []
    for group in groups:
        auc = "not estimated"
        if group.auc is not None and group.low is not None and group.high is not None:
            auc = f"{group.auc:.2f} ({group.low:.2f} to {group.high:.2f})"
        words = [f"{column.name}: {column.summary}" for column in group.columns[:_NAMED_COLUMNS]]
        if len(group.columns) > _NAMED_COLUMNS:
            words.append(f"and {len(group.columns) - _NAMED_COLUMNS:,} more")
        if group.reject and not words:
            words = ["no one column stands out"]
        first, *others = words or [""]
        rows.append(Row([group.name, f"{group.n_rows:,}", f"{group.pvalue:.2g}", auc, first]))
        rows += [Row(["", "", "", "", more]) for more in others]
    return TableBlock(["Group", "Rows", "p", "AUC", "Where"], rows, numbers=(1, 2))


def _map(result: "GroupsResult") -> Section:
    """Shaded by the lower end of each distance's interval, which a small group does not reach by chance."""
    names = [column.name for column in max((group._cells for group in result.groups), key=len)]
    darkest = max([_LEAST_DARK, *(cell.low or 0 for group in result.groups for cell in group._cells)])
    cells = []
    for group in result.groups:
        own = [
            Cell(None if cell.low is None else cell.low / darkest, cell.reject, cell.summary)
            for cell in group._cells
        ]
        cells.append(own or [Cell(None, text="no rows to compare with")] * len(names))
    scale = "like the rest", f"a distance of at least {darkest:.2f}"
    chart = Heatmap([group.name for group in result.groups], names, cells, scale, "differs beyond chance")
    caption = Caption("How far each group lies from the groups that do not stand apart, column by column.")
    return Section("Groups by columns", [caption, chart], only="page")
