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
        low: The lower end of a 95% interval for `y - x`, which is not adjusted for the number of pairs.
        high: Its upper end.
    """

    names: tuple[str, str]
    x: float
    y: float
    pvalue: float
    reject: bool
    low: float
    high: float


@dataclass(frozen=True)
class StrengthDifference:
    """The networks' overall strengths. This is a test of its own, and has no part in the verdict.

    Attributes:
        x: The sum of the absolute weights in the first sample.
        y: That in the second sample.
        difference: `y - x`, had both samples been as noisy. Noise alone makes a small sample look stronger.
        pvalue: For the hypothesis that the strengths are equal.
        reject: Whether `pvalue <= alpha`.
    """

    x: float
    y: float
    difference: float
    pvalue: float
    reject: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class NetworksResult(Result):
    """The outcome of `compare_networks`. `statistic` combines the largest difference with the sum of all.

    Attributes:
        edges: Every pair of columns, strongest evidence first.
        strength: Whether one network is stronger overall.
        columns: The names of the networks' nodes.
        model: The name of the family.
        n_x: The rows used from the first sample.
        n_y: The rows used from the second sample.
        unit: What was permuted: "row", "bin", "group", "pair" or "block".
        effective_rows: With survey weights, the number of unweighted rows that each sample is worth.
    """

    edges: tuple[EdgeDifference, ...] = field(repr=False)
    strength: StrengthDifference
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
            parts: list[blocks.Block] = [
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
        sections.append(blocks.Paragraph(self._strength_in_words(samples)))
        if len(self.edges) > (len(different) or _CLOSEST):
            title = f"All {count(len(self.edges), 'edge')}, strongest evidence first"
            sections.append(blocks.Section(title, [_table(self.edges, samples)], folded=True))
        return sections

    def _strength_in_words(self, samples: Sequence[str]) -> str:
        strength = self.strength
        found = (
            f"is greater in {samples[strength.difference > 0]}" if strength.reject else "shows no difference"
        )
        return (
            f"Overall strength, tested by itself, {found}: p = {strength.pvalue:.2g}. The absolute weights "
            f"add up to {strength.x:.2f} in {samples[0]} and {strength.y:.2f} in {samples[1]}, a change of "
            f"{strength.difference:+z.2f} once their noise is allowed for."
        )


def _table(edges: Sequence[EdgeDifference], samples: Sequence[str]) -> blocks.TableBlock:
    rows = [
        blocks.Row(
            [
                " & ".join(edge.names),
                f"{edge.x:z.2f}",
                f"{edge.y:z.2f}",
                f"{edge.y - edge.x:+z.2f} ({edge.low:z.2f} to {edge.high:z.2f})",
                f"{edge.pvalue:.2g}",
            ],
            edge.reject,
        )
        for edge in edges[: blocks.MOST_ROWS]
    ]
    headings = ["Edge", *samples, "Change (95% interval)", "p"]
    return blocks.TableBlock(headings, rows, (1, 2, 3, 4), _SHOWN_EDGES, len(edges))
