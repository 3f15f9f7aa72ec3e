"""What a report is made of. Every string is plain text, which the renderers escape.

The parts are named tuples, since every command defines them all and a data class takes ten times as long.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    import numpy as np

Medium = Literal["text", "page"]

# No page shows more rows of a table, so a builder need format no more.
MOST_ROWS = 2000
LISTED_ELSEWHERE = "more, which --json and --report list"


class Section(NamedTuple):
    """Blocks under a heading. Text adds `aside` to the heading, and leaves a `folded` section out."""

    title: str
    blocks: Sequence["Block"]
    aside: str = ""
    folded: bool = False
    only: Medium | None = None


class Paragraph(NamedTuple):
    """Prose, on a line of its own."""

    text: str
    only: Medium | None = None


class Caption(NamedTuple):
    """How to read what follows it on a page."""

    text: str
    only: Medium | None = None


class Row(NamedTuple):
    """A table's cells. A page stresses a `flagged` row, and marks it with the colour of its `sample`."""

    cells: Sequence[str]
    flagged: bool = False
    sample: int | None = None


class TableBlock(NamedTuple):
    """Rows under a header.

    Attributes:
        numbers: The columns that hold numbers, which are aligned to the right.
        shown: The rows that text prints and that a page leaves unfolded, if not all.
        total: How many rows there are, if `rows` holds only the first.
        rest: What text calls the rows that it leaves out, and where they can be found.
        samples: The names of the samples that the rows belong to.
    """

    header: Sequence[str]
    rows: Sequence[Row]
    numbers: Sequence[int] = ()
    shown: int | None = None
    total: int | None = None
    rest: str = LISTED_ELSEWHERE
    samples: Sequence[str] = ()
    only: Medium | None = None


class Histogram(NamedTuple):
    """Each sample's share of rows in the same bins."""

    labels: tuple[str, ...]
    x: tuple[float, ...]
    y: tuple[float, ...]
    ordered: bool  # False for categories
    off_axis: int = 0  # how many of the last bins have no place in that order, such as the missing values


class Change(NamedTuple):
    """What was found in one column or in several. `summary` reads from the first sample -> the second."""

    names: Sequence[str]
    pvalue: float | None
    summary: str
    flagged: bool = True
    histogram: Histogram | None = None
    distance: tuple[float, float, float] | None = None  # with the ends of its interval


class Fault(NamedTuple):
    """What broke in one column, in how many rows, and where they are."""

    name: str
    extent: str
    summary: str
    rows: str = ""


class Faults(NamedTuple):
    """Faults, the gravest first."""

    faults: Sequence[Fault]
    only: Medium | None = None


class Changes(NamedTuple):
    """Findings as a table, strongest first. `label` says what their names are."""

    findings: Sequence[Change]
    samples: Sequence[str]
    label: str = "Column"
    only: Medium | None = None


class Cards(Changes):
    """Findings that a page shows one to a card, with their histograms."""


class NullDistribution(NamedTuple):
    """A histogram of resampled statistics, with the observed one marked."""

    title: str
    values: "np.ndarray"
    observed: float
    only: Medium | None = None


class Interval(NamedTuple):
    """An estimate and its interval, as a bar on an axis from `start` to `end` with labelled `ticks`."""

    label: str
    value: float
    low: float
    high: float
    start: float
    end: float
    ticks: dict[float, str]
    only: Medium | None = None


class Link(NamedTuple):
    """Two nodes that are joined. The sign of `weight` picks the colour, and its size the width."""

    names: tuple[str, str]
    weight: float


class NetworkChart(NamedTuple):
    """Nodes and their links, strongest first. `total` counts the links, if `links` holds only the first."""

    nodes: Sequence[str]
    links: Sequence[Link]
    total: int | None = None
    only: Medium | None = None


class Cell(NamedTuple):
    """A square of a heat map, shaded by a `value` from 0 to 1, or hatched for None. `text` is its tooltip."""

    value: float | None
    flagged: bool = False
    text: str = ""


class Heatmap(NamedTuple):
    """Cells by row and column. A page draws the first rows only, so put those that matter most first.

    Attributes:
        cells: Indexed [row][column].
        scale: What the palest and the darkest shade stand for.
        flag: What a flagged cell stands for.
        ordered: Whether the columns lie on an axis, such as time. They then shrink to fit the page.
    """

    rows: Sequence[str]
    columns: Sequence[str]
    cells: Sequence[Sequence[Cell]]
    scale: tuple[str, str] = ("0", "1")
    flag: str = "flagged"
    ordered: bool = False
    only: Medium | None = None


class Timeline(NamedTuple):
    """A bar for each step, of a height from 0 to 1, and a labelled line at the height `threshold`."""

    steps: Sequence[str]
    cells: Sequence[Cell]
    label: str
    threshold: float
    threshold_label: str
    only: Medium | None = None


class Course(NamedTuple):
    """One quantity along an axis. `band` holds the ends of its usual range, if each value sums up many."""

    name: str
    label: str
    places: "np.ndarray"
    values: "np.ndarray"
    band: "np.ndarray | None" = None  # [2, place]
    is_share: bool = False
    points: "np.ndarray | None" = None  # other values at the same places, drawn as dots


class Mark(NamedTuple):
    """A place on an axis, with its interval, and the `courses` that it concerns, by their position."""

    label: str
    place: float
    low: float
    high: float
    courses: Sequence[int] = ()


class Courses(NamedTuple):
    """Charts above one another, on an axis that runs from 0 to 1 and has `ticks` at even steps."""

    courses: Sequence[Course]
    marks: Sequence[Mark]
    ticks: Sequence[str]
    only: Medium | None = None


class Picture(NamedTuple):
    """A thumbnail as a data URI, and what to call it."""

    source: str
    name: str


class Examples(NamedTuple):
    """Typical texts under a `title`. Text lists them too where a page shows `pictures` in their place."""

    title: str
    texts: Sequence[str] = ()
    pictures: Sequence[Picture] = ()
    only: Medium | None = None


# A part of a report. `only` keeps it to one medium. Charts appear only on a page.
Block = (
    Section
    | Paragraph
    | Caption
    | TableBlock
    | Faults
    | Changes
    | NullDistribution
    | Interval
    | NetworkChart
    | Heatmap
    | Timeline
    | Courses
    | Examples
)


class Headline(NamedTuple):
    """The answer, which comes first: `title: evidence.` and then the `blocks` that qualify it."""

    title: str
    evidence: str = ""
    blocks: Sequence[Block] = ()
    alarm: bool = False


def shows_rows(blocks: Sequence[Block], medium: Medium = "page") -> bool:
    """Whether any block that the medium has shows rows, texts or images of the user's samples."""
    return any(
        shows_rows(block.blocks, medium)
        if isinstance(block, Section)
        else isinstance(block, Examples)
        or (isinstance(block, TableBlock) and any(row.sample is not None for row in block.rows))
        for block in blocks
        if block.only in (None, medium)
    )
