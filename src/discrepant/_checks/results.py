"""A break, as users see it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Break:
    """A fault in one column, or in whole rows.

    Attributes:
        kind: Such as "gone", "missing", "range" or "stuck". The manual lists them all.
        column: The column's name. It may be one that was left out of the comparison, or "(whole rows)".
        share: `n_rows` as a share of that sample's rows.
        summary: What broke. Shares in it read x -> y.
        sample: The one that holds the rows: "y", or "x" for what y has lost.
        n_rows: How many rows are affected.
        rows: The positions of the first 100 of them, from 0. None are listed for a gone or a new column.
    """

    kind: str
    column: str
    share: float
    summary: str
    sample: str
    n_rows: int
    rows: tuple[int, ...] = field(repr=False)
