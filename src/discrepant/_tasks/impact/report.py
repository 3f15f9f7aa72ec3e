"""The report of `impact`: whether the model is worse and by how much, then the metrics, then the causes."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ..._report.blocks import (
    Block,
    Caption,
    Cards,
    Change,
    Faults,
    Headline,
    Interval,
    Paragraph,
    Row,
    Section,
    TableBlock,
)
from ..._report.report import Report
from ..._report.text import count, listed, number, quoted
from ..._table.show import percent, share_change
from ..compare.report import break_fault, types_read
from .metrics import METRICS

if TYPE_CHECKING:
    from .results import ImpactResult, MetricResult

_NOTABLE_UNCOVERED = 0.02
_BASIS = {
    "estimate": "estimated from the inputs",
    "corrected": "estimated from the inputs and the early outcomes",
    "observed": "observed",
}


def impact_report(result: "ImpactResult", names: Sequence[str]) -> Report:
    blocks = [_metrics(result), *_columns(result, names), *_segments(result)]
    facts = _facts(result, names)
    return Report(
        _verdict(result, names),
        [*blocks, types_read(result.types)],
        facts,
        result.notes,
        " against ".join(names),
    )


def formatter(metric: "MetricResult", is_loss: bool) -> Callable[..., str]:
    """Return a function that writes all of a metric's figures with the same decimals."""
    scale = max(metric.reference or 0, abs(metric.change or 0) / 10) if is_loss else 0.5
    decimals = max(2 - math.floor(math.log10(scale)), 0) if scale else 3

    def write(value: float | None, sign: str = "") -> str:
        if value is None:
            return number(None)
        return f"{value:{sign}z,.{decimals}f}" if decimals <= 6 and scale < 1e12 else f"{value:{sign}.3g}"

    return write


def _verdict(result: "ImpactResult", names: Sequence[str]) -> Headline:
    kind, main = METRICS[result.metric], result.metrics[result.metric]
    write = formatter(main, kind.is_loss)
    blocks: list[Block] = []
    if main.reference is None or main.change is None or main.change_low is None or main.change_high is None:
        title, evidence = "Whether the model is worse cannot be told", ""
        blocks.append(Paragraph(main.reason or ""))
    else:
        worst = max(kind.drop(end) for end in (main.change_low, main.change_high))
        title = "The model is better" if worst < 0 else "The model is not clearly worse"
        if result.worse is not False:
            title = "The model is worse" if result.worse else "Whether the model is worse cannot be told"
        now = main.reference + main.change
        evidence = f"{kind.label} {write(main.reference)} -> {write(now)}, {_BASIS[result.basis]}"
        interval = f"95% interval {write(main.change_low, '+')} to {write(main.change_high, '+')}"
        blocks.append(Paragraph(f"That is a change of {write(main.change, '+')} ({interval})."))
        low, high = main.reference + main.change_low, main.reference + main.change_high
        first, last = min(low, main.reference), max(high, main.reference)
        room = (last - first) / 4 or 1.0
        ticks = {main.reference: f"reference {write(main.reference)}"}
        blocks.append(
            Interval(f"The {kind.label} and its interval", now, low, high, first - room, last + room, ticks)
        )
    blocks[:0] = [Paragraph(f"Caution: {doubt}") for doubt in result.doubts]
    sequel = f"{'so' if result.worse is None else 'and'} {title[0].lower()}{title[1:]}"
    if result._loosened:
        title = f"The output no longer follows the inputs, {sequel}"
    if result.breaks:
        broken = count(len({found.column for found in result.breaks}), "column is", "columns are")
        title = f"{broken} broken, {sequel}"
        remedy = Paragraph("Mend the data. If the model does not use such a column, ignore it (--ignore).")
        blocks[:0] = [Faults([break_fault(found, names) for found in result.breaks])]
        blocks.append(remedy)
    if main.estimate is not None and (result.uncovered or 0) >= _NOTABLE_UNCOVERED:
        blocks.append(
            Paragraph(
                f"{percent(result.uncovered or 0)} of the rows are unlike any in the reference. The "
                "estimate's interval allows for the model to fail on them."
            )
        )
    blocks.append(Paragraph(_relation(result, write)))
    return Headline(
        title, evidence, blocks, alarm=bool(result.breaks or result.doubts) or result.worse is not False
    )


def _relation(result: "ImpactResult", write: Callable[..., str]) -> str:
    relation, main = result.relation, result.metrics[result.metric]
    if not result.n_outcomes:
        return "No outcomes have come, so a change in how the inputs relate to the outcome cannot be seen."
    if relation.pvalue is None:
        return f"A change in how the inputs relate to the outcome cannot be seen: {relation.reason}."
    text = "The relation of inputs to outcome " + ("has changed" if relation.reject else "shows no change")
    text += " (p < 0.001)" if relation.pvalue < 0.001 else f" (p = {relation.pvalue:.2g})"
    if main.observed is not None and main.expected is not None:
        text += (
            f": {count(result.n_outcomes, 'outcome')} give {METRICS[result.metric].label} "
            f"{write(main.observed)}, where their inputs foretold {write(main.expected)}"
        )
    return f"{text}."


def _metrics(result: "ImpactResult") -> Section:
    header = ["Metric", "Reference", "Estimate", "95% interval", "Observed", "Expected there"]
    width = 4 if not result.n_outcomes else 5 if result.basis == "observed" else 6
    rows, reasons = [], dict[str | None, list[str]]()
    for name, metric in result.metrics.items():
        label, write = METRICS[name].label, formatter(metric, METRICS[name].is_loss)
        interval = write(None) if metric.low is None else f"{write(metric.low)} to {write(metric.high)}"
        before, after = (metric.reference, metric.estimate), (metric.observed, metric.expected)
        cells = [label, *map(write, before), interval, *map(write, after)]
        rows.append(Row(cells[:width], flagged=name == result.metric))
        reasons.setdefault(metric.reason, []).append(label)
    main = result.metrics[result.metric]
    told = [None, main.reason if main.change is None else None]  # The headline gives that reason.
    remarks = [
        Paragraph(f"For {', '.join(labels)}: {why}") for why, labels in reasons.items() if why not in told
    ]
    return Section("Metrics", [TableBlock(header[:width], rows, numbers=range(1, width)), *remarks])


def _columns(result: "ImpactResult", names: Sequence[str]) -> list[Block]:
    if not result.columns:
        return []
    kind, main = METRICS[result.metric], result.metrics[result.metric]
    write, direction = formatter(main, kind.is_loss), f"({names[0]} -> {names[1]})"
    known = main.estimate is not None
    rows, cards = [], []
    for column in result.columns:
        effect = [f"{kind.label} {write(column.effect, '+')}"] if known else []
        rows.append(Row([column.name, *effect, column.summary]))
        cards.append(
            Change([column.name], None, "; ".join([*effect, column.summary]), True, column._histogram)
        )
    blocks: list[Block] = [TableBlock([], rows, only="text"), Cards(cards, names, only="page")]
    if known:
        blocks.insert(0, Caption("Each effect is what the column adds to those that shifted more."))
    return [Section("Shifts behind the estimate" if known else "What shifted", blocks, direction)]


def _segments(result: "ImpactResult") -> list[Block]:
    if not result.segments:
        return []
    write: Callable[[float], str] = percent if result.classes else number
    rows = [
        Row(
            [
                share_change(segment.share_reference, segment.share_current),
                write(segment.error),
                write(segment.error_elsewhere),
                segment.rule,
            ]
        )
        for segment in result.segments
    ]
    header = ["Share of rows", "Errors" if result.classes else "MAE", "Elsewhere", "Which rows"]
    return [Section("Weak segments that grew", [TableBlock(header, rows, numbers=(1, 2))])]


def _facts(result: "ImpactResult", names: Sequence[str]) -> list[tuple[str, str]]:
    rows = f"{count(result.n_reference, 'row')} of {names[0]} and {result.n_current:,} of {names[1]}"
    if result.n_outcomes:
        rows += f", {result.n_outcomes:,} of them with outcomes"
    inputs = [column.name for column in result.types if not column.left_out]
    model = "Predicts a number"
    if len(result.classes) == 2:
        model = f"Two classes, of which {quoted(result.classes[1])} is positive"
        model += "" if result.threshold is None else f", from a score of {result.threshold:g}"
    elif result.classes:
        model = f"{len(result.classes):,} classes, which count equally in AUC, precision and recall"
    if len(result.scores) > 1:
        pairs = [
            f"{score} for {quoted(name)}" for name, score in zip(result.classes, result.scores, strict=True)
        ]
        model += f"; {listed(pairs, 5, quote=False)}"
    return [
        ("Compared", rows),
        ("Inputs", listed(inputs, quote=False) or "None"),
        ("Model", model),
        ("Method", f"Doubly robust, if the model was not trained on {names[0]}; seed {result.seed}"),
    ]
