"""The tables and the figures of a network, as the commands write them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from .._errors import InputError
from .._files import atomic, reserve
from .options import option

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..models._summary import Edge, FitSummary

FigurePath = Annotated[str | None, option("--figure", "FILE.pdf", "Also draw the network: PDF, SVG or PNG.")]
_EDGES_PER_COLUMN, _FEWEST_EDGES = 4, 60


def reserve_figure(path: str | None) -> None:
    if path is not None and Path(path).suffix.lower() not in (".pdf", ".svg", ".png"):
        raise InputError(f"Cannot tell which format {path} should have. End it with .pdf, .svg or .png.")
    reserve(path)


def write_figure(path: str, network: Any, **options: Any) -> None:
    """Draw a fit's summary or a comparison."""
    from .. import plots

    most = max(_EDGES_PER_COLUMN * len(network.columns), _FEWEST_EDGES)
    _save(plots.network(network, max_edges=most, **options), path)


def _save(figure: "Figure", path: str) -> None:
    import matplotlib

    # Journals refuse Type 3 fonts, and ask for text that can be edited.
    with atomic(path) as draft, matplotlib.rc_context({"pdf.fonttype": 42, "svg.fonttype": "none"}):
        figure.savefig(draft)


@dataclass(frozen=True)
class NetworkFiles:
    edges: Annotated[str | None, option("--edges", "FILE.csv", "Also write every edge.")] = None
    centrality: Annotated[
        str | None, option("--centrality", "FILE.csv", "Also write each column's centrality.")
    ] = None
    figure: FigurePath = None
    colour: Annotated[
        list[str] | None,
        option("--colour", "NAME=A,B", "In --figure, colour this group of columns. Repeatable."),
    ] = None
    intervals: Annotated[
        str | None, option("--intervals", "FILE.pdf", "Also plot the intervals of the strongest edges.")
    ] = None

    @property
    def paths(self) -> dict[str, str]:
        """The files that were asked for, by their flags."""
        return {f"--{flag}": path for flag, path in vars(self).items() if isinstance(path, str)}

    def reserve(self) -> None:
        from .._sources.write import check_table_path

        if self.colour and (self.figure is None or not all("=" in group for group in self.colour)):
            raise InputError(
                "--colour needs --figure, and a name with columns, as in --colour body=sleep,energy."
            )
        for flag, path in self.paths.items():
            if flag in ("--figure", "--intervals"):
                reserve_figure(path)
            elif path.lower().endswith(".npy"):
                raise InputError(f"Edges and columns have names, which NPY cannot hold. Use {flag} FILE.csv.")
            else:
                check_table_path(path)

    def write(self, summary: "FitSummary") -> None:
        from .._sources.write import write_table
        from ..models._summary import Centrality

        if self.edges is not None:
            write_table(self.edges, _edge_columns(summary.edges or ()))
        if self.centrality is not None:
            names, columns = [field.name for field in fields(Centrality)], summary.centrality or ()
            write_table(self.centrality, {name: [getattr(c, name) for c in columns] for name in names})
        if self.figure is not None:
            groups = (group.split("=", 1) for group in self.colour or ())
            group_of = {column.strip(): name for name, columns in groups for column in columns.split(",")}
            write_figure(self.figure, summary, groups=group_of)
        if self.intervals is not None:
            from .. import plots

            _save(plots.intervals(summary), self.intervals)


def _edge_columns(edges: Sequence["Edge"]) -> dict[str, list[Any]]:
    names = ["weight", "standard_error", "pvalue"]
    if any(edge.stability is not None for edge in edges):
        names.append("stability")
    pairs = {"first": [edge.names[0] for edge in edges], "second": [edge.names[1] for edge in edges]}
    return pairs | {
        name: [getattr(edge, name) for edge in edges] for name in [*names, "estimate", "low", "high"]
    }
