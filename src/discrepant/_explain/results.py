"""The parts of an explanation, as users see them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .._report.blocks import Histogram, Picture
from .._results import NOT_IN_JSON


@dataclass(frozen=True)
class Effect:
    """The chance that the witness ranks a new row of x above a new row of y, with a 95% interval.

    0.5 means that it cannot tell the samples apart, and 1 that it always can. All three are None if
    the AUC cannot be estimated, and the notes then say why.
    """

    auc: float | None
    low: float | None
    high: float | None


class Precision(NamedTuple):
    """How much the rows can show of one column, which a gate needs to know."""

    error: float  # a bound on the standard error of the difference in the share of any set of values
    units: tuple[int, int]  # the independent rows, groups, blocks or pairs in x and in y


@dataclass(frozen=True)
class ColumnResult:
    """One column. `pvalue` is adjusted for the number of columns, and `summary` reads x -> y.

    Attributes:
        distance: How far it moved, from 0 to 1: the largest gap between the distribution functions or, for
            categories, the total variation beyond chance. None if it cannot be estimated.
        low, high: The 95% interval of the distance.
    """

    name: str
    pvalue: float
    reject: bool
    summary: str
    _histogram: Histogram | None = field(default=None, repr=False, metadata=NOT_IN_JSON)
    distance: float | None = None
    low: float | None = None
    high: float | None = None
    _precision: Precision | None = field(default=None, repr=False, compare=False, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class PairResult:
    """Two columns whose dependence may have changed. `pvalue` is adjusted for the number of pairs."""

    names: tuple[str, str]
    pvalue: float
    reject: bool
    summary: str


@dataclass(frozen=True)
class Segment:
    """A kind of row that appeared or vanished.

    Attributes:
        summary: Which rows these are, and their share x -> y.
        share_x, share_y: Their share of each sample. The segment was chosen for the contrast, so fresh rows
            would show a little less of it.
        pvalue: Adjusted for all the neighbourhoods that were searched.
        rows_x, rows_y: Their positions from 0, up to 10,000 in each sample.
        examples: A few typical texts or image files, if the segment is one of texts or the rows are images.
    """

    summary: str
    share_x: float
    share_y: float
    pvalue: float
    rows_x: tuple[int, ...] = field(repr=False)
    rows_y: tuple[int, ...] = field(repr=False)
    examples: tuple[str, ...] = field(default=(), repr=False)
    _pictures: tuple[Picture, ...] = field(default=(), repr=False, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class Adjustment:
    """What the covariates of `given` account for.

    Attributes:
        given: Their names.
        explained: The share of the plain difference in the other columns that their mix explains. Below 0
            the mix hid a difference, and above 1 it reversed one. None if there is no clear plain difference.
        reversed: The columns that moved one way overall, and the other way among like rows.
        unmatched_x, unmatched_y: The rows that have no counterpart in the other sample.
    """

    given: tuple[str, ...]
    explained: float | None
    reversed: tuple[str, ...]
    unmatched_x: int
    unmatched_y: int


@dataclass(frozen=True)
class TypicalRow:
    """A row that the witness places firmly on its own side.

    Attributes:
        sample: "x" or "y".
        index: Its position in that sample, from 0.
        witness: The cross-fitted witness, positive for x.
        values: Its values as text, in the columns that differ most.
    """

    sample: str
    index: int
    witness: float
    values: dict[str, str]
    _pictures: tuple[Picture, ...] = field(default=(), repr=False, metadata=NOT_IN_JSON)
