"""What a report is made of. Every string is plain text, which the renderers escape."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import numpy as np

Medium = Literal["text", "page"]

# No page shows more rows of a table, so a builder need format no more.
MOST_ROWS = 2000


@dataclass(frozen=True)
class Block:
    """A part of a report. `only` keeps it to one medium. Charts appear only on a page."""

    only: Medium | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Section(Block):
    """Blocks under a heading. Text adds `aside` to the heading, and leaves a `folded` section out."""

    title: str
    blocks: Sequence[Block]
    aside: str = ""
    folded: bool = False


@dataclass(frozen=True)
class Paragraph(Block):
    """Prose, on a line of its own."""

    text: str


@dataclass(frozen=True)
class Caption(Block):
    """How to read what follows it on a page."""

    text: str


@dataclass(frozen=True)
class Row:
    """A table's cells. A page stresses a `flagged` row, and marks it with the colour of its `sample`."""

    cells: Sequence[str]
    flagged: bool = False
    sample: int | None = None


@dataclass(frozen=True)
class TableBlock(Block):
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
    rest: str = "more, which --json and --report list"
    samples: Sequence[str] = ()


@dataclass(frozen=True)
class Histogram:
    """Each sample's share of rows in the same bins."""

    labels: tuple[str, ...]
    x: tuple[float, ...]
    y: tuple[float, ...]
    ordered: bool  # False for categories
    off_axis: int = 0  # how many of the last bins have no place in that order, such as the missing values


@dataclass(frozen=True)
class Change:
    """What was found in one column or in several. `summary` reads from the first sample -> the second."""

    names: Sequence[str]
    pvalue: float | None
    summary: str
    flagged: bool = True
    histogram: Histogram | None = None
    distance: tuple[float, float, float] | None = None  # with the ends of its interval


@dataclass(frozen=True)
class Fault:
    """What broke in one column, in how many rows, and where they are."""

    name: str
    extent: str
    summary: str
    rows: str = ""


@dataclass(frozen=True)
class Faults(Block):
    """Faults, the gravest first."""

    faults: Sequence[Fault]


@dataclass(frozen=True)
class Changes(Block):
    """Findings as a table, strongest first. `label` says what their names are."""

    findings: Sequence[Change]
    samples: Sequence[str]
    label: str = "Column"


@dataclass(frozen=True)
class Cards(Changes):
    """Findings that a page shows one to a card, with their histograms."""


@dataclass(frozen=True)
class NullDistribution(Block):
    """A histogram of resampled statistics, with the observed one marked."""

    title: str
    values: "np.ndarray"
    observed: float


@dataclass(frozen=True)
class Interval(Block):
    """An estimate and its interval, as a bar on an axis from `start` to `end` with labelled `ticks`."""

    label: str
    value: float
    low: float
    high: float
    start: float
    end: float
    ticks: dict[float, str]


@dataclass(frozen=True)
class Link:
    """Two nodes that are joined. The sign of `weight` picks the colour, and its size the width."""

    names: tuple[str, str]
    weight: float


@dataclass(frozen=True)
class NetworkChart(Block):
    """Nodes and their links, strongest first. `total` counts the links, if `links` holds only the first."""

    nodes: Sequence[str]
    links: Sequence[Link]
    total: int | None = None


@dataclass(frozen=True)
class Cell:
    """A square of a heat map, shaded by a `value` from 0 to 1, or hatched for None. `text` is its tooltip."""

    value: float | None
    flagged: bool = False
    text: str = ""


@dataclass(frozen=True)
class Heatmap(Block):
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


@dataclass(frozen=True)
class Timeline(Block):
    """A bar for each step, of a height from 0 to 1, and a labelled line at the height `threshold`."""

    steps: Sequence[str]
    cells: Sequence[Cell]
    label: str
    threshold: float
    threshold_label: str


@dataclass(frozen=True)
class Course:
    """One quantity along an axis. `band` holds the ends of its usual range, if each value sums up many."""

    name: str
    label: str
    places: "np.ndarray"
    values: "np.ndarray"
    band: "np.ndarray | None" = None  # [2, place]
    is_share: bool = False
    points: "np.ndarray | None" = None  # other values at the same places, drawn as dots


@dataclass(frozen=True)
class Mark:
    """A place on an axis, with its interval, and the `courses` that it concerns, by their position."""

    label: str
    place: float
    low: float
    high: float
    courses: Sequence[int] = ()


@dataclass(frozen=True)
class Courses(Block):
    """Charts above one another, on an axis that runs from 0 to 1 and has `ticks` at even steps."""

    courses: Sequence[Course]
    marks: Sequence[Mark]
    ticks: Sequence[str]


@dataclass(frozen=True)
class Picture:
    """A thumbnail as a data URI, and what to call it."""

    source: str = field(repr=False)
    name: str


@dataclass(frozen=True)
class Examples(Block):
    """Typical texts under a `title`. Text lists them too where a page shows `pictures` in their place."""

    title: str
    texts: Sequence[str] = ()
    pictures: Sequence[Picture] = ()


@dataclass(frozen=True)
class Headline:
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
