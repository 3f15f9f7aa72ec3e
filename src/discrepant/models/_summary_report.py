"""The report of a fit."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._report.blocks import (
    MOST_ROWS,
    Block,
    Caption,
    Headline,
    Link,
    NetworkChart,
    Paragraph,
    Row,
    Section,
    TableBlock,
)
from .._report.report import Report
from .._report.text import count, listed, number

if TYPE_CHECKING:
    from ._summary import Centrality, Edge, FitSummary, Parameter, PenaltyPath

_EDGE_LEVEL = 0.05
_LEAST_PVALUE = 1e-10  # An approximation says nothing about digits this far into its tail.
_UNFOLDED_EDGES = 20
_CHOSEN_BY = {"cv": "cross-validation", "ebic": "eBIC"}


def fit_report(summary: "FitSummary", name: str, top: int) -> Report:
    size = f"{count(summary.n_rows, 'row')} and {count(len(summary.columns), 'column')}"
    lines = [] if summary.converged else ["The fit did not converge, so treat these figures with care."]
    lines.append(_settings(summary))
    if summary.held_out_loss is not None:
        against = f"against {number(summary.baseline_loss, 5)} for {summary.baseline}"
        lines.append(f"Held-out loss: {number(summary.held_out_loss, 5)}, {against}. Lower is better.")
    title = f"Fitted {summary.family} to {size} of {name}"
    verdict = Headline(title, blocks=[Paragraph(line) for line in lines], alarm=not summary.converged)

    blocks: list[Block] = []
    if summary.edges is not None and len(summary.columns) > 1:
        blocks += [_edges(summary, top), _centrality(summary, top)]
    if summary.parameters:
        blocks.append(_parameters(summary.parameters, top))
    if summary.path:
        blocks.append(_path(summary.path, summary.penalty))
    columns = [Paragraph(listed(summary.columns, MOST_ROWS, quote=False))]
    folded = summary.edges is not None
    blocks.append(Section(count(len(summary.columns), "column"), columns, folded=folded, only="page"))
    return Report(verdict, blocks, notes=summary.notes)


def weight_name(family: str) -> str:
    return "partial correlation" if family == "GaussianGraph" else "weight"


def _is_tested(summary: "FitSummary") -> bool:
    return not summary.penalty and any(edge.pvalue is not None for edge in summary.edges or ())


def shown_edges(summary: "FitSummary") -> Sequence["Edge"]:
    """Return the edges to show. An unpenalised fit joins every pair, so only significant ones count."""
    edges = summary.edges or ()
    if not _is_tested(summary):
        return edges
    return [edge for edge in edges if edge.pvalue is not None and edge.pvalue <= _EDGE_LEVEL]


def _settings(summary: "FitSummary") -> str:
    parts = []
    for key, value in summary.settings.items():
        if key not in ("penalty", "standardise", "reference") and str(value) not in ("None", "error", "()"):
            shown = f"{value:.3g}" if isinstance(value, float) else value
            parts.append(f"{key.replace('_', ' ')} {shown}")
    if summary.penalty is not None:
        how = f" (chosen by {_CHOSEN_BY[summary.path.method]})" if summary.path else ""
        parts.append(f"penalty {summary.penalty:.3g}{how}")
    if summary.seed is not None:
        parts.append(f"seed {summary.seed}")
    return f"Settings: {', '.join(parts)}."


def _edges(summary: "FitSummary", top: int) -> Section:
    """Text lists the strongest of all edges. A page draws and lists those that were found."""
    edges, d = shown_edges(summary), len(summary.columns)
    rule = f"with an adjusted p-value of at most {_EDGE_LEVEL}" if _is_tested(summary) else "kept"
    pairs = d * (d - 1) // 2 if summary._pairs is None else summary._pairs
    title = f"Edges {rule}: {len(edges):,} of {count(pairs, 'pair')}"
    strongest = _table(summary.family, summary.edges or (), top)
    blocks: list[Block] = [strongest._replace(rest="weaker, which --edges FILE.csv lists", only="text")]
    if edges:
        blocks += [
            Caption(
                "A link joins two columns that depend on each other given all the rest. Thicker is stronger."
            ),
            NetworkChart(summary.columns, [Link(e.names, e.weight) for e in edges[:MOST_ROWS]], len(edges)),
            _table(summary.family, edges, MOST_ROWS)._replace(shown=_UNFOLDED_EDGES, only="page"),
        ]
    return Section(title, blocks)


def _table(family: str, edges: Sequence["Edge"], most: int) -> TableBlock:
    shown = edges[:most]
    columns = {
        "strongest": [edge.names[0] for edge in shown],
        "": [edge.names[1] for edge in shown],
        weight_name(family): [f"{edge.weight:.3f}" for edge in shown],
    }
    errors = [edge.standard_error for edge in shown]
    if any(error is not None for error in errors):
        columns["std. error"] = ["-" if error is None else f"{error:.3f}" for error in errors]
    if any(edge.estimate not in (None, edge.weight) for edge in shown):
        columns["unpenalised"] = [_decimals(edge.estimate, 3) for edge in shown]
    if any(edge.low is not None for edge in shown):
        columns["95% interval"] = [_interval(edge.low, edge.high, 3) for edge in shown]
    if any(edge.pvalue is not None for edge in shown):
        columns["adjusted p"] = [_pvalue(edge.pvalue) for edge in shown]
    if any(edge.stability is not None for edge in shown):
        columns["stability"] = [f"{edge.stability:.0%}" for edge in shown]
    rows = [Row(cells) for cells in zip(*columns.values(), strict=True)]
    return TableBlock(list(columns), rows, numbers=range(2, len(columns)), total=len(edges))


def _decimals(value: float | None, places: int) -> str:
    return "-" if value is None else f"{value:z.{places}f}"


def _interval(low: float | None, high: float | None, places: int) -> str:
    return "-" if low is None else f"[{_decimals(low, places)}, {_decimals(high, places)}]"


def _centrality(summary: "FitSummary", top: int) -> Section:
    ranked = sorted(summary.centrality or (), key=lambda column: -(column.strength or 0))
    shown, stability = ranked[:MOST_ROWS], summary.order_stability or {}

    def cell(column: "Centrality", measure: str) -> str:
        value, low, high = (getattr(column, measure + end) for end in ("", "_low", "_high"))
        return _decimals(value, 2) + ("" if low is None else f" {_interval(low, high, 2)}")

    measures = [measure for measure in stability if any(getattr(c, measure) is not None for c in shown)]
    rows = [Row([column.name, *(cell(column, measure) for measure in measures)]) for column in shown]
    header = ["strongest", *(measure.replace("_", " ") for measure in measures)]
    rest = "weaker, which --centrality FILE.csv lists"
    table = TableBlock(header, rows, range(1, len(header)), top, len(ranked), rest)
    blocks: list[Block] = [table] if measures else []
    if known := [f"{m.replace('_', ' ')} {share:.2f}" for m, share in stability.items() if share is not None]:
        blocks.append(Paragraph(f"Stability of the order (0.5 is good, 0.25 the least): {', '.join(known)}."))
    bracketed = any(column.strength_low is not None for column in shown)
    title = "Centrality" + " without the penalty" * bool(summary.penalty) + ", with 95% intervals" * bracketed
    return Section(title, [*blocks, *map(Paragraph, summary.not_estimated)])


def _parameters(parameters: Sequence["Parameter"], top: int) -> Section:
    def cells(p: "Parameter") -> list[str]:
        if p.standard_error == math.inf:
            return [p.name, number(p.estimate, 4), "undetermined", "-", "-"]
        return [p.name, number(p.estimate, 4), number(p.standard_error), number(p.low, 4), number(p.high, 4)]

    header, rows = (
        ["name", "estimate", "std. error", "2.5%", "97.5%"],
        [Row(cells(p)) for p in parameters[:MOST_ROWS]],
    )
    table = TableBlock(header, rows, range(1, 5), top, len(parameters), "more, which `parameters` lists")
    return Section(count(len(parameters), "parameter"), [table])


def _pvalue(pvalue: float | None) -> str:
    if pvalue is None:
        return "-"
    return f"< {_LEAST_PVALUE:g}" if pvalue < _LEAST_PVALUE else f"{pvalue:.2g}"


def _path(path: "PenaltyPath", chosen: float | None) -> Section:
    rows = [
        Row([number(penalty), number(criterion, 5), str(n_edges)], flagged=penalty == chosen)
        for penalty, criterion, n_edges in zip(path.penalties, path.criterion, path.n_edges, strict=True)
    ]
    header = ["Penalty", "Held-out loss" if path.method == "cv" else "Extended BIC", "Edges"]
    return Section("How the penalty was chosen", [TableBlock(header, rows)], folded=True)
