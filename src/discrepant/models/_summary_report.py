"""The report of a fit."""

import math
from collections.abc import Sequence
from dataclasses import replace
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
    from ._summary import Edge, FitSummary, Parameter, PenaltyPath

_EDGE_LEVEL = 0.05
_LEAST_PVALUE = 1e-10  # An approximation says nothing about digits this far into its tail.
_UNFOLDED_EDGES = 20
_WEIGHTS = {"GaussianGraph": "partial correlation"}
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
        blocks.append(_edges(summary, top))
    if summary.parameters:
        blocks.append(_parameters(summary.parameters, top))
    if summary.path:
        blocks.append(_path(summary.path, summary.penalty))
    columns = [Paragraph(listed(summary.columns, MOST_ROWS, quote=False))]
    folded = summary.edges is not None
    blocks.append(Section(count(len(summary.columns), "column"), columns, folded=folded, only="page"))
    return Report(verdict, blocks, notes=summary.notes)


def found_network(summary: "FitSummary", most_links: int) -> NetworkChart:
    edges = _shown_edges(summary)
    return NetworkChart(summary.columns, [Link(e.names, e.weight) for e in edges[:most_links]], len(edges))


def _is_tested(summary: "FitSummary") -> bool:
    return not summary.penalty and any(edge.pvalue is not None for edge in summary.edges or ())


def _shown_edges(summary: "FitSummary") -> Sequence["Edge"]:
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
    edges, d = _shown_edges(summary), len(summary.columns)
    rule = f"with an adjusted p-value of at most {_EDGE_LEVEL}" if _is_tested(summary) else "kept"
    pairs = d * (d - 1) // 2 if summary._pairs is None else summary._pairs
    title = f"Edges {rule}: {len(edges):,} of {count(pairs, 'pair')}"
    strongest = _table(summary.family, summary.edges or (), top)
    blocks: list[Block] = [replace(strongest, rest="weaker, which --edges FILE.csv lists", only="text")]
    if edges:
        blocks += [
            Caption(
                "A link joins two columns that depend on each other given all the rest. Thicker is stronger."
            ),
            found_network(summary, MOST_ROWS),
            replace(_table(summary.family, edges, MOST_ROWS), shown=_UNFOLDED_EDGES, only="page"),
        ]
    return Section(title, blocks)


def _table(family: str, edges: Sequence["Edge"], most: int) -> TableBlock:
    shown = edges[:most]
    columns = {
        "strongest": [edge.names[0] for edge in shown],
        "": [edge.names[1] for edge in shown],
        _WEIGHTS.get(family, "weight"): [f"{edge.weight:.3f}" for edge in shown],
    }
    errors = [edge.standard_error for edge in shown]
    if any(error is not None for error in errors):
        columns["std. error"] = ["-" if error is None else f"{error:.3f}" for error in errors]
    if any(edge.pvalue is not None for edge in shown):
        columns["adjusted p"] = [_pvalue(edge.pvalue) for edge in shown]
    if any(edge.stability is not None for edge in shown):
        columns["stability"] = [f"{edge.stability:.0%}" for edge in shown]
    rows = [Row(cells) for cells in zip(*columns.values(), strict=True)]
    return TableBlock(list(columns), rows, numbers=range(2, len(columns)), total=len(edges))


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
