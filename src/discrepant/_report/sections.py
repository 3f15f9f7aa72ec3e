"""Sections that several kinds of report share."""

from collections.abc import Sequence

from .blocks import Block, Caption, Cards, Change, Changes, Section
from .text import count

_CLOSEST = 3


def columns_sections(
    columns: Sequence[Change], samples: Sequence[str], title: str, aside: str, *, closest_in_text: bool
) -> list[Block]:
    """Show the flagged columns under `title`, or else those that come closest. A page also lists all."""
    flagged = [column for column in columns if column.flagged]
    if flagged:
        first = Section(title, [Cards(flagged, samples)], aside)
    else:
        caption = Caption("None of these differs by more than chance would explain.")
        blocks = [caption, Cards(columns[:_CLOSEST], samples)]
        first = Section(
            "The columns that come closest", blocks, aside, only=None if closest_in_text else "page"
        )
    if len(columns) <= _CLOSEST and len(flagged) in (0, len(columns)):
        return [first]
    title = f"All {count(len(columns), 'column')}, strongest evidence first"
    return [first, Section(title, [Changes(columns, samples)], folded=True)]
