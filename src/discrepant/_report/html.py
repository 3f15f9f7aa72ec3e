"""A report as one self-contained page, or as a piece of a notebook: no script, and nothing fetched."""

import functools
from typing import TYPE_CHECKING

import jinja2
from markupsafe import Markup

from .. import __version__
from . import charts
from .blocks import MOST_ROWS, Section
from .gates import gate_blocks
from .network import lay_out
from .text import count, number, safe

if TYPE_CHECKING:
    from .report import Report

_PAGE_CARDS, _NOTEBOOK_CARDS = 24, 6
_NOTEBOOK_ROWS = 50


def render(report: "Report", command: str = "", *, page: bool) -> str:
    """Return a whole page, or a shorter fragment for a notebook, whose styles reach nothing outside it."""
    cards, rows = (_PAGE_CARDS, MOST_ROWS) if page else (_NOTEBOOK_CARDS, _NOTEBOOK_ROWS)
    return _template().render(report=report, command=command, page=page, most_cards=cards, most_rows=rows)


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 or share == 0 else "<1%"


def _printable(value: object) -> object:
    """Escape the control characters in users' text, but leave the markup that macros return as it is."""
    return safe(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "arrows": lambda summary: summary.replace(" -> ", " \N{RIGHTWARDS ARROW} "),
        "cut": safe,
        "kind": lambda block: type(block).__name__,
        "number": number,
        "on_axis": charts.on_axis,
        "percent": _percent,
    }
    environment.tests["section"] = lambda block: isinstance(block, Section)
    environment.globals |= {"charts": charts, "count": count, "lay_out": lay_out, "version": __version__}
    environment.globals["gate_blocks"] = gate_blocks
    return environment.get_template("page.html")
