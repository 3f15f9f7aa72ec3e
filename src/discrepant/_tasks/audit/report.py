"""The report of `audit`: who copies, the ranking, and then each generator's faults."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..._notes import Note
from ..._report.blocks import (
    Block,
    Caption,
    Cards,
    Change,
    Changes,
    Examples,
    Faults,
    Headline,
    Paragraph,
    Row,
    Section,
    TableBlock,
)
from ..._report.report import Report
from ..._report.text import count, listed, p_value, safe
from ..._table.show import percent
from ..compare.report import auc_text, break_fault, column_finding, columns_read, types_read

if TYPE_CHECKING:
    from .results import AuditResult, Copying, GeneratorResult

NO_GUARANTEE = (
    "Passing is no guarantee of privacy: a generator can reveal much about its training rows without "
    "repeating one."
)
_WAYS = {
    "exact": "equal",
    "near": "nearly equal",
    "noisy": "nearly equal, with few cells the same",
    "partial": "nearly equal but for one column",
}
_CELLS = {"value": "the same", "similar": "nearly the same"}
_UNKNOWN = "\N{EN DASH}"
_SHOWN_PAIRS, _LONGEST_VALUE, _MOST_NAMED = 5, 60, 4


def audit_report(result: "AuditResult", names: Sequence[str]) -> Report:
    blocks: list[Block] = [_ranking(result)]
    for generator in result.generators:
        blocks += _generator(generator, names)
    blocks.append(types_read(result.types))
    rows = f"{count(result.n_train, 'row')} of {names[0]} and {count(result.n_holdout, 'row')} of {names[1]}"
    rows += f"; that they are alike, {p_value(result.holdout_pvalue)}"
    facts = [("Real rows", rows), ("Columns", columns_read(result.types))]
    if result.given:
        facts.append(("Given", ", ".join(result.given)))
    test = f"Permutations of the split; alpha = {result.alpha:g} over all generators; seed {result.seed}"
    facts.append(("Test", test))
    doubts = [note for note in result.notes if isinstance(note, Note) and note.kind == "doubt"]
    notes = [note for note in result.notes if note not in doubts]
    return Report(_verdict(result, doubts), blocks, facts, notes, f"Synthetic data from {names[0]}")


def failures(result: "AuditResult") -> list[str]:
    """Return the reasons that the audit is not passed, as phrases."""
    leaking = [generator.name for generator in result.generators if generator.leaks]
    unknown = [g.name for g in result.generators if g.rank is None and not g.leaks]
    reasons = []
    if leaking:
        reasons.append(
            f"{listed(leaking, quote=False)} {'copies' if len(leaking) == 1 else 'copy'} training rows"
        )
    if unknown:
        reasons.append(f"{listed(unknown, quote=False)} cannot be judged")
    return reasons


def _verdict(result: "AuditResult", doubts: Sequence[str]) -> Headline:
    blocks = [Paragraph(f"Caution: {doubt}") for doubt in doubts]
    best, *others = result.generators
    if others and best.rank is None:
        blocks.append(Paragraph("No generator is ranked."))
    elif others:
        level = [g.name for g in others if g.rank and g.gone == best.gone and _overlap(best, g)]
        tie = f" The interval of its AUC overlaps that of {listed(level, quote=False)}." if level else ""
        blocks.append(Paragraph(f"{best.name} ranks first.{tie}"))
    for g in result.generators:
        if g.leaks is False and g.n_equal_train:
            blocks.append(
                Paragraph(
                    f"{g.name} has {count(g.n_equal_train, 'row')} equal to a training row and "
                    f"{g.n_equal_holdout:,} equal to a holdout row, which the test cannot tell from chance."
                )
            )
    blocks.append(Paragraph(NO_GUARANTEE))
    title = "; ".join(failures(result)) or "No copying was found"
    return Headline(title, blocks=blocks, alarm=not result.passed)


def _overlap(first: "GeneratorResult", second: "GeneratorResult") -> bool:
    return first.high is not None and second.low is not None and second.low <= first.high


def _auc(auc: float | None, low: float | None, high: float | None) -> str:
    return "not estimated" if auc is None else f"{auc:.2f} ({low:.2f} to {high:.2f})"


def _copies(generator: "GeneratorResult") -> str:
    if generator.leaks is None:
        return "cannot be judged"
    if not generator.leaks:
        return "not beyond chance" if generator.n_equal_train else "none found"
    if not generator.copied:
        return "yes"
    return f"yes, {'at least ' if generator.copied < 1 else ''}{percent(generator.copied)} of its rows"


def _ranking(result: "AuditResult") -> Section:
    rows = []
    for g in result.generators:
        cells = [str(g.rank or _UNKNOWN), g.name, f"{g.n_rows:,}", _auc(g.auc, g.low, g.high), _copies(g)]
        rows.append(Row(cells, flagged=g.rank is None))
    caption = Caption(
        "The AUC says how well rows can be told from the holdout: 0.5 is not at all, and 1 always. The rank "
        "goes by the top of its 95% interval, and a generator that lacks columns comes after the others."
    )
    return Section(
        "Ranking", [caption, TableBlock(["Rank", "Generator", "Rows", "AUC", "Copies"], rows, (2,))]
    )


def _generator(generator: "GeneratorResult", names: Sequence[str]) -> list[Block]:
    sides = names[1], generator.name
    equal = (
        f"Of its {count(generator.n_rows, 'row')}, equal to a training row: {generator.n_equal_train:,}; "
        f"to a holdout row: {generator.n_equal_holdout:,}."
    )
    blocks = [*_copying(generator), Paragraph(equal), Paragraph(_likeness(generator))]
    if generator.breaks:
        blocks.append(Faults([break_fault(found, sides) for found in generator.breaks]))
    if generator.columns:
        blocks.append(Cards([column_finding(column) for column in generator.columns], sides))
    if generator.pairs:
        pairs = [Change(pair.names, pair.pvalue, pair.summary) for pair in generator.pairs]
        blocks.append(Changes(pairs, sides, "Columns"))
    if generator.lacks:
        blocks.append(Examples("What it never or seldom produces", generator.lacks))
    for segment in generator.comparison.segments:
        if segment.examples and segment.share_y < segment.share_x:
            blocks.append(Examples(f"In the holdout: {segment.summary}", segment.examples, segment._pictures))
    aside = f"({sides[0]} -> {sides[1]})" if generator.comparison.reject else ""
    return [Section(generator.name, blocks, aside), *_closest(generator, names[0])]


def _way(test: "Copying") -> str:
    if test.kind in _CELLS:
        return f"{_CELLS[test.kind]} {test.columns[0]}"
    return _WAYS[test.kind] + (
        f", allowing for changes to {listed(test.columns, _MOST_NAMED, quote=False)}" if test.columns else ""
    )


def _copying(generator: "GeneratorResult") -> list[Block]:
    if generator.leaks is None or generator.pvalue is None:
        return [Paragraph(f"Copying cannot be judged. {generator.reason}")]
    if not generator.leaks:
        reach = "Its rows match so many real rows by chance that verbatim copies could hide among them."
        if generator.limit:
            copies = count(generator.limit, "more verbatim copy", "more verbatim copies")
            reach = f"It would take about {copies} to flag it."
        return [Paragraph(f"No copying was found: {p_value(generator.pvalue)}. {reach}")]
    rows = [
        Row(
            [_way(test), f"{test.n_rows:,}", f"{test.n_train:,}", f"{test.n_holdout:,}", f"{test.pvalue:.2g}"]
        )
        for test in generator.copying
        if test.reject
    ]
    header = ["Match", "Its rows", "Training rows hit", "Holdout rows hit", "p"]
    first = ", ".join(map(str, generator.copying[0].rows[:_SHOWN_PAIRS]))
    claim = f"It copies: {p_value(generator.pvalue)}. Rows to look at, from 0: {first}."
    if len(rows) > 1:
        claim += " A row can match in several ways, so the counts below do not add up."
    return [Paragraph(claim), TableBlock(header, rows, (1, 2, 3, 4))]


def _likeness(generator: "GeneratorResult") -> str:
    comparison, auc, low, high = generator.comparison, generator.auc, generator.low, generator.high
    claim = "It differs from the holdout" if comparison.reject else "No difference from the holdout was found"
    size = "The AUC cannot be estimated from so few rows or groups"
    if auc is not None and low is not None and high is not None:
        size = f"AUC {auc_text(auc, low, high)}"
    design = ""
    if comparison.pvalue_if_independent is not None:
        design = (
            f" by {comparison.unit}s, and {p_value(comparison.pvalue_if_independent)} for independent rows"
        )
    return f"{claim}: {p_value(comparison.pvalue)}{design}. {size}."


def _closest(generator: "GeneratorResult", train: str) -> list[Block]:
    """Show the closest rows: their positions in the text report, and their cells too on the page."""
    closest = generator.closest[:_SHOWN_PAIRS]
    if not closest:
        return []
    rows = []
    for pair in closest:
        sides = (1, pair.row, f"{pair.ratio:.2f}", pair.values), (0, pair.train_row, "", pair.train_values)
        for sample, row, ratio, values in sides:
            cells = [safe(value, _LONGEST_VALUE) for value in values.values()]
            rows.append(Row([str(row), ratio, *cells], sample=sample))
    caption = Caption(
        "Each stands above its nearest training row, so this page holds real rows. The ratio is their "
        "distance over that to the second nearest real row. Rows count from 0."
    )
    table = TableBlock(["Row", "Ratio", *closest[0].values], rows, samples=(train, generator.name))
    title = f"The closest rows of {generator.name}"
    copies_rows = any(test.reject and test.kind in _WAYS for test in generator.copying)
    cleared = generator.leaks is not None and not copies_rows
    blocks: list[Block] = [Section(title, [caption, table], folded=cleared, only="page")]
    if not cleared:
        pairs = ", ".join(f"{pair.row} and {pair.train_row}" for pair in closest)
        blocks.append(
            Paragraph(f"Closest rows of {generator.name} and {train}, from 0: {pairs}.", only="text")
        )
    return blocks
