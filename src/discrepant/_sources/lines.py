"""Recognising and reading a file that holds one text on each line."""

import csv
import os
from collections import Counter

import numpy as np
import polars as pl

from .frame import NO_SEPARATOR, File, Frame
from .layout.grid import Grid
from .prose import mean_words

_TABLES = ".csv", ".tsv", ".tab", ".psv"
_JUDGED_CHARACTERS, _JUDGED_LINES = 2**16, 200
# An average line of text has at least 2 words with letters, and they are at least 70% of its words.
_WORDS, _LETTERED = 2, 0.7
# In a table, this share of the lines have the same number of fields. Spaces need the larger share.
_REGULAR, _REGULAR_WORDS = 0.6, 0.9


def are_texts(head: str, file: File) -> bool:
    """Whether the lines are words that no separator cuts into the same number of fields."""
    if file.separator is not None:
        return file.separator == NO_SEPARATOR
    if any(ending in os.path.basename(file.path).lower() for ending in _TABLES):
        return False
    lines = [line for line in head[:_JUDGED_CHARACTERS].splitlines()[file.skip_lines :] if line.strip()]
    lines = [line for line in lines if not line.startswith("#")][:_JUDGED_LINES]
    if not lines:
        return False
    words, lettered = mean_words(lines)
    if lettered < max(_WORDS, _LETTERED * words) or all(line.startswith('"') for line in lines[1:]):
        return False
    return all(_reads_as_prose(lines, mark) or not _is_regular(lines, mark) for mark in ",\t;| ")


def _is_regular(lines: list[str], separator: str) -> bool:
    records = (next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines)
    width, count = Counter(map(len, records)).most_common(1)[0]
    return width > 1 and count >= (_REGULAR_WORDS if separator == " " else _REGULAR) * len(lines)


def _reads_as_prose(lines: list[str], separator: str) -> bool:
    """Whether the first lines are sentences, which can split evenly by chance, and not a row of names."""
    if separator == " ":
        return all(line.rstrip().endswith((".", "?", "!")) for line in lines[:2])
    return separator == "," and ", " in lines[0] and len(lines[0].split()) > 2 * (lines[0].count(",") + 1)


def read_lines(text: str, file: File) -> Frame:
    """Return one column, called "text" unless `file.header` is set. Blank lines are skipped."""
    cells = pl.DataFrame([pl.Series(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"))])
    grid = Grid.tidied(cells, np.arange(1, len(cells) + 1), np.ones(len(cells), int), str(file))
    rows = np.flatnonzero((grid.filled() > 0) & (grid.lines > file.skip_lines))
    name, rows = (grid.cells.item(rows[0], 0), rows[1:]) if file.header and len(rows) else ("text", rows)
    texts = grid.cells.to_series().gather(rows)
    return Frame(str(file), [name], [texts], len(texts), origin="lines", lines=rows + 1, line_word="line")
