"""What `compare_networks` returns, and its report."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..._report import blocks
from ..._report.report import Report
from ..._report.sections import headline
from ..._report.text import count, p_value
from ..._results import Result

_SHOWN_EDGES, _CLOSEST, _DRAWN_EDGES = 15, 3, 200


@dataclass(frozen=True)
class EdgeDifference:
    """One pair of columns.

    Attributes:
        names: The two columns.
        x: The edge's weight in the first sample, as that sample's unpenalised fit gives it.
        y: Its weight in the second sample.
        pvalue: Adjusted for the number of pairs, and never below the overall p-value.
        reject: Whether `pvalue <= alpha`.
    """

    names: tuple[str, str]
    x: float
    y: float
    pvalue: float
    reject: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class NetworksResult(Result):
    """The outcome of `compare_networks`. `statistic` combines the largest difference with the sum of all.

    Attributes:
        edges: Every pair of columns, strongest evidence first.
        columns: The names of the networks' nodes.
        model: The name of the family.
        n_x: The rows used from the first sample.
        n_y: The rows used from the second sample.
        unit: What was permuted: "row", "bin", "group", "pair" or "block".
        effective_rows: With survey weights, the number of unweighted rows that each sample is worth.
    """

    edges: tuple[EdgeDifference, ...] = field(repr=False)
    columns: tuple[str, ...] = field(repr=False)
    model: str
    n_x: int
    n_y: int
    unit: str
    effective_rows: tuple[float, ...] | None = None

    def report(self, names: Sequence[str] = ()) -> Report:
        samples = names or ("x", "y")
        title = "The networks differ" if self.reject else "No difference between the networks was found"
        evidence = p_value(self.pvalue, self.n_resamples)
        verdict = headline(title, evidence, self.reject, self.alpha, "difference")
        weight = "partial correlations" if self.model == "GaussianGraph" else "as in its fit"
        resamples = "sign flips" if self.effective_rows else "permutations"
        permutations = f"{self.n_resamples:,} {resamples} of {self.unit}s"
        facts = [
            ("Compared", f"{self.n_x:,} rows of {samples[0]} with {self.n_y:,} of {samples[1]}"),
            ("Networks", f"{self.model} on {count(len(self.columns), 'column')}; weights are {weight}"),
            ("Test", f"{permutations}; approximate level; seed {self.seed}"),
        ]
        chance = blocks.NullDistribution("The test against chance", self.null_distribution, self.statistic)
        return Report(verdict, [*self._sections(samples), chance], facts, self.notes, " against ".join(names))

    def _sections(self, samples: Sequence[str]) -> list[blocks.Block]:
        different = [edge for edge in self.edges if edge.reject]
        sections: list[blocks.Block] = []
        if different:
            links = [blocks.Link(edge.names, edge.y - edge.x) for edge in different[:_DRAWN_EDGES]]
            caption = blocks.Caption(f"Each line is the weight in {samples[1]} less that in {samples[0]}.")
            parts = [
                _table(different, samples),
                caption,
                blocks.NetworkChart(self.columns, links, len(different)),
            ]
            verb = "differs" if len(different) == 1 else "differ"
            title = f"{len(different):,} of {count(len(self.edges), 'edge')} {verb}"
            sections.append(blocks.Section(title, parts))
        else:
            if self.reject:
                sections.append(blocks.Paragraph("No one edge accounts for it: many differ a little."))
            sections.append(
                blocks.Section("The edges that come closest", [_table(self.edges[:_CLOSEST], samples)])
            )
        if len(self.edges) > (len(different) or _CLOSEST):
            title = f"All {count(len(self.edges), 'edge')}, strongest evidence first"
            sections.append(blocks.Section(title, [_table(self.edges, samples)], folded=True))
        return sections


def _table(edges: Sequence[EdgeDifference], samples: Sequence[str]) -> blocks.TableBlock:
    rows = [
        blocks.Row(
            [" & ".join(edge.names), f"{edge.x:z.2f}", f"{edge.y:z.2f}", f"{edge.pvalue:.2g}"], edge.reject
        )
        for edge in edges[: blocks.MOST_ROWS]
    ]
    return blocks.TableBlock(["Edge", *samples, "p"], rows, (1, 2, 3), _SHOWN_EDGES, len(edges))
