"""What `unusual_rows` returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._report.blocks import MOST_ROWS, Block, Headline, Paragraph, Row, Section, TableBlock
from .._report.report import Report
from .._report.text import count, number
from .._results import NOT_IN_JSON, SCHEMA, plain


@dataclass(frozen=True)
class UnusualRow:
    """A row whose tail probability is at most alpha.

    Attributes:
        row: Its position, counted from 0.
        columns: Those that make it unusual, the weightiest first.
        remark: What is impossible in it, if anything is.
    """

    row: int
    pvalue: float
    columns: tuple[str, ...]
    remark: str


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class UnusualRows:
    """The outcome of `unusual_rows`.

    Attributes:
        model: The name of the family.
        pvalues: Each row's tail probability. It is 0 for an impossible row, and NaN if it cannot be scored.
        remarks: For each row, why it is impossible or cannot be scored, or else "".
        n_scored: The rows that have a tail probability.
        rows: The unusual rows, the most unusual first.
        seed: Pass it as `rng` to replay the run.
    """

    model: str
    alpha: float
    pvalues: np.ndarray
    remarks: tuple[str, ...] = field(metadata=NOT_IN_JSON)
    n_scored: int
    rows: tuple[UnusualRow, ...]
    seed: int
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON-ready data, with a `schema` number and no NaN."""
        return {"schema": SCHEMA, **plain(self)}

    def table(self) -> dict[str, Any]:
        """Return columns with one entry for each row, in the input's order, as a data frame takes them."""
        columns = [""] * len(self.pvalues)
        for row in self.rows:
            columns[row.row] = "; ".join(row.columns)
        table = {
            "row": np.arange(len(columns)),
            "pvalue": self.pvalues,
            "unusual": self.pvalues <= self.alpha,
        }
        return table | {"columns": columns, "remark": list(self.remarks)}

    def report(self, name: str = "the data", *, top: int = 10) -> Report:
        """Return the report, with at most `top` rows in the text."""
        title = (
            f"{len(self.rows):,} of {count(self.n_scored, 'row')} {'is' if len(self.rows) == 1 else 'are'}"
        )
        chance = f"About {number(self.alpha * self.n_scored)} would be, if all were like the training rows."
        verdict = Headline(
            f"{title} unusual", f"tail probability at most {self.alpha:g}", [Paragraph(chance)]
        )
        blocks: list[Block] = []
        if self.rows:
            cells = [
                Row([str(row.row), f"{row.pvalue:.2g}", ", ".join(row.columns), row.remark])
                for row in self.rows[:MOST_ROWS]
            ]
            header = ["row", "tail probability", "columns", ""]
            table = TableBlock(header, cells, (0, 1), top, len(self.rows), "more, which -o FILE.csv lists")
            blocks.append(Section("The most unusual, counting rows from 0", [table]))
        return Report(
            verdict, blocks, [("Scored", f"{name} under {self.model}; seed {self.seed}")], self.notes, name
        )

    def __repr__(self) -> str:
        return str(self.report())

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()
