"""One self-contained page for any result: no script, and nothing fetched."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jinja2

from .. import __version__
from .._files import atomic
from .._results import Result
from .._twosample.results import CompareResult, MMDResult
from . import charts, wording
from .text import count, safe

_PAGE_CHARTS, _NOTEBOOK_CHARTS = 24, 6
_PAGE_ROWS, _NOTEBOOK_ROWS = 2000, 50


def _number(value: Any, digits: int = 3) -> str:
    if value is None or not math.isfinite(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.{digits}g}"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 or share == 0 else "<1%"


def _arrows(summary: str) -> str:
    return summary.replace(" -> ", " \N{RIGHTWARDS ARROW} ")


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        # Marked-up output of macros passes as it is, and users' text loses its control characters.
        finalize=lambda value: (
            safe(value) if isinstance(value, str) and not hasattr(value, "__html__") else value
        ),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": _number,
        "percent": _percent,
        "arrows": _arrows,
        "cut": safe,
        "on_scale": charts.on_scale,
    }
    environment.globals |= {"charts": charts, "count": count, "version": __version__}
    return environment


def _comparison(result: CompareResult | MMDResult, inputs: Sequence[str]) -> dict[str, Any]:
    x, y = inputs if len(inputs) == 2 else "xy"
    facts = [("Compared", wording.rows_compared(result, (x, y)))]
    if isinstance(result, CompareResult):
        facts.append(("Columns", wording.columns_read(result.types)))
    return {
        "template": "compare.html",
        "subject": f"{x} against {y}",
        "title": wording.verdict(result),
        "tone": "alarm" if result.reject else "calm",
        "lines": [f"{wording.evidence(result)}.", wording.size(result)],
        "facts": [*facts, ("Test", wording.method(result))],
        "names": (x, y),
        "tabular": isinstance(result, CompareResult),
        "unexplained": isinstance(result, CompareResult) and wording.unexplained(result),
    }


def _check(result: Any, inputs: Sequence[str]) -> dict[str, Any]:
    from . import check_terminal

    title, _, rest = check_terminal.verdict(result).partition(": ")
    return {
        "template": "check.html",
        "subject": " against ".join(inputs),
        "title": title,
        "tone": "alarm" if result.reject else "calm",
        "lines": [rest] if result.reject else [rest, "A fault too small for these rows to show may remain."],
        "facts": check_terminal.facts(result),
        "names": ("the model", "the data"),
    }


def _fit(summary: Any, inputs: Sequence[str]) -> dict[str, Any]:
    edges, lines = summary.edges, []
    # An unpenalised fit has a weight for every pair, so its network is the pairs that its test finds.
    tested = not summary.penalty and any(edge.pvalue is not None for edge in edges or ())
    found = [e for e in edges or () if not tested or (e.pvalue is not None and e.pvalue <= 0.05)]
    if edges is not None:
        rule = "at p \N{LESS-THAN OR EQUAL TO} 0.05, adjusted for all pairs" if tested else "in the fit"
        lines.append(f"{count(len(found), 'pair')} of columns linked {rule}.")
    if summary.held_out_loss is not None:
        against = (
            f", against {_number(summary.baseline_loss, 4)} for {summary.baseline}"
            if summary.baseline
            else ""
        )
        lines.append(f"Held-out loss {_number(summary.held_out_loss, 4)}{against}. Lower is better.")
    if not summary.converged:
        lines.append("The fit did not converge, so treat these figures with care.")
    settings = {name: _number(v, 4) if isinstance(v, float) else v for name, v in summary.settings.items()}
    facts = [("Model", summary.family), *((name, str(value)) for name, value in settings.items())]
    rows, columns = count(summary.n_rows, "row"), count(len(summary.columns), "column")
    return {
        "template": "fit.html",
        "subject": ", ".join(inputs),
        "title": f"{summary.family} fitted to {rows} of {columns}",
        "tone": "calm" if summary.converged else "alarm",
        "lines": lines,
        "facts": facts if summary.seed is None else [*facts, ("Seed", str(summary.seed))],
        "found": found,
    }


def _render(result: Any, inputs: Sequence[str], command: str, page: bool) -> str:
    if isinstance(result, CompareResult | MMDResult):
        content = _comparison(result, inputs)
    else:
        content = _check(result, inputs) if isinstance(result, Result) else _fit(result, inputs)
    most_charts, most_rows = (_PAGE_CHARTS, _PAGE_ROWS) if page else (_NOTEBOOK_CHARTS, _NOTEBOOK_ROWS)
    template = _templates().get_template(content.pop("template"))
    return template.render(
        result=result, command=command, page=page, most_charts=most_charts, most_rows=most_rows, **content
    )


def fragment(result: Any) -> str:
    """The result as a piece of a notebook, whose styles reach nothing outside it."""
    return _render(result, (), "", page=False)


def write_report(path: Any, result: Any, *, inputs: Sequence[str], command: str) -> None:
    """Write the page for a test's result or a fit's summary. `command` repeats the run."""
    text = _render(result, [str(name) for name in inputs], command, page=True)
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")
