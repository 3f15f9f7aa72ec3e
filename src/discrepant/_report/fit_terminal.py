"""A fit, for the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .text import count, notes_section, safe, styled, table, wrap

if TYPE_CHECKING:
    from ..models._summary import FitSummary

_WEIGHTS = {"GaussianGraph": "partial correlation"}
_CHOSEN_BY = {"cv": "cross-validation", "ebic": "eBIC"}


def render(summary: "FitSummary", name: str = "the data", top: int = 10, written: Sequence[str] = ()) -> str:
    size = f"{count(summary.n_rows, 'row')} and {count(len(summary.columns), 'column')}"
    head = [styled(wrap(f"Fitted {summary.family} to {size} of {name}."), "bold")]
    if not summary.converged:
        head.append(styled("The fit did not converge.", "red"))
    head += [wrap(line) for line in (_settings(summary), _loss(summary)) if line]
    wrote = "\n".join(f"Wrote {safe(path)}" for path in written)
    sections = ("\n".join(head), _edges(summary, top), notes_section(summary.notes), wrote)
    return "\n\n".join(filter(None, sections))


def _settings(summary: "FitSummary") -> str:
    parts = [
        f"{key.replace('_', ' ')} {value:.3g}"
        if isinstance(value, float)
        else f"{key.replace('_', ' ')} {value}"
        for key, value in summary.settings.items()
        if key not in ("penalty", "standardise")
    ]
    if summary.penalty is not None:
        how = f" (chosen by {_CHOSEN_BY[summary.path.method]})" if summary.path else ""
        parts.append(f"penalty {summary.penalty:.3g}{how}")
    if summary.seed is not None:
        parts.append(f"seed {summary.seed}")
    return f"Settings: {', '.join(parts)}."


def _loss(summary: "FitSummary") -> str:
    if summary.held_out_loss is None:
        return ""
    against = f"against {summary.baseline_loss:.5g} for {summary.baseline}"
    return f"Held-out loss: {summary.held_out_loss:.5g}, {against}. Lower is better."


def _edges(summary: "FitSummary", top: int) -> str:
    d = len(summary.columns)
    if summary.edges is None or d < 2:
        return ""
    edges, pairs = summary.edges, count(d * (d - 1) // 2, "pair")
    tested = [edge.pvalue for edge in edges if edge.pvalue is not None]
    clear = sum(pvalue <= 0.05 for pvalue in tested)
    if tested and not summary.penalty:
        title = f"Edges with an adjusted p-value of at most 0.05: {clear:,} of {pairs}"
    else:
        title = f"Edges kept: {len(edges):,} of {pairs}"
    shown = edges[:top]
    if not shown:
        return styled(title, "bold")

    columns = {
        "strongest": [edge.names[0] for edge in shown],
        "": [edge.names[1] for edge in shown],
        _WEIGHTS.get(summary.family, "weight"): [f"{edge.weight:.3f}" for edge in shown],
    }
    if any(edge.standard_error is not None for edge in shown):
        errors = [edge.standard_error for edge in shown]
        columns["std. error"] = ["-" if error is None else f"{error:.3f}" for error in errors]
    if tested:
        columns["adjusted p"] = [_p(edge.pvalue or 0.0) for edge in shown]
    lines = [
        styled(title, "bold"),
        table(list(zip(*columns.values(), strict=True)), list(columns), (2, 3, 4)),
    ]
    if len(edges) > top:
        lines.append(f"  and {len(edges) - top:,} weaker, which --edges FILE.csv lists")
    return "\n".join(lines)


def _p(pvalue: float) -> str:
    # An approximation says nothing about digits this far into its tail.
    return "< 1e-10" if pvalue < 1e-10 else f"{pvalue:.2g}"
