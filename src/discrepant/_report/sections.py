"""Sections that several kinds of report share."""

from collections.abc import Sequence

from .blocks import Block, Caption, Cards, Change, Changes, Headline, Paragraph, Section
from .text import count

_CLOSEST = 3


def headline(title: str, evidence: str, reject: bool, alpha: float, sought: str) -> Headline:
    """Return a test's verdict. If it found nothing, a caveat says that the `sought` thing may remain."""
    if reject:
        return Headline(title, evidence, alarm=True)
    caveat = Paragraph(f"A {sought} too small for these rows to show may remain.")
    return Headline(title, f"{evidence}, above alpha = {alpha:g}", [caveat])


def columns_sections(
    columns: Sequence[Change], samples: Sequence[str], title: str, aside: str, *, closest_in_text: bool
) -> list[Block]:
    """Show the flagged columns under `title`, or else those that come closest. A page also lists all."""
    flagged = [column for column in columns if column.flagged]
    if flagged:
        first = Section(title, [Cards(flagged, samples)], aside)
    else:
        caption = Caption("None of these differs by more than chance would explain.")
        blocks: list[Block] = [caption, Cards(columns[:_CLOSEST], samples)]
        first = Section(
            "The columns that come closest", blocks, aside, only=None if closest_in_text else "page"
        )
    if len(columns) <= _CLOSEST and len(flagged) in (0, len(columns)):
        return [first]
    title = f"All {count(len(columns), 'column')}, strongest evidence first"
    return [first, Section(title, [Changes(columns, samples)], folded=True)]
