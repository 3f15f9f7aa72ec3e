"""Detecting how a text file marks its fields and its comments."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import polars as pl

from .._notes import Note
from .frame import MAX_CELL_CHARACTERS, File, reading_note
from .layout.find import HEAD_LINES
from .layout.grid import long_cell
from .spelling import is_value

_SAMPLE_CHARACTERS = 2**17
_SEPARATORS = "\t;|,"  # the first wins a tie, since commas are also decimal marks
_EVEN_AND_MOSTLY_VALUES = 1.26  # the score if all rows have one width and just over half the cells are values
_COMMENT = re.compile(r"(?<![^\r\n])#(?![^\s#])[^\r\n]*")  # not #1 or #N/A
_ONLY_HEADER_ENDS_IN_CRLF = re.compile(r'(?:"[^"]*"|[^"\r\n])*\r\n(?:"[^"]*"|[^"\r\n])*\n')
_STAN_WARM_UP = re.compile(r"^#\s+save_warmup ?= ?(?:1|true)\b", re.MULTILINE)


@dataclass(frozen=True)
class Dialect:
    separator: str
    comments: bool = False  # Lines that start with # are comments only in a file that opens with one.
    header: str | None = None  # the comment that names the columns
    # Our own files put an apostrophe before a formula, and say so by ending the header alone in CR LF.
    escaped: bool = False

    def uncommented(self, text: str) -> str:
        """Return the text with its comments emptied, so that line numbers stay right."""
        if not self.comments or "#" not in text:
            return text
        return _COMMENT.sub(lambda line: line[0].lstrip("# \t") if line[0] == self.header else "", text)

    def notes(self, file: File) -> list[Note]:
        return [reading_note(f"Skipped the lines of {file} that start with #.")] if self.comments else []


def choose_dialect(head: str, file: File) -> tuple[Dialect, File]:
    """Return the dialect, and the file's options, which now skip a first line such as Excel's "sep=;"."""
    if declared := re.match(r'"?sep=(.)"?[,;]*[\r\n]', head, re.IGNORECASE):
        return Dialect(file.separator or declared[1]), replace(file, skip_lines=max(file.skip_lines, 1))
    lines = head[:_SAMPLE_CHARACTERS].splitlines(keepends=True)[file.skip_lines :]
    body = [line for line in lines if not _COMMENT.match(line)]
    first = next((line for line in body if line.strip()), None)
    # A single line that starts with # is treated as a title or a header, and not as a comment.
    if first is None or len(lines) - len(body) < 2 or not _COMMENT.match("".join(lines).lstrip()):
        escaped = bool(_ONLY_HEADER_ENDS_IN_CRLF.match(head))
        return Dialect(file.separator or _choose_separator(lines[:HEAD_LINES]), escaped=escaped), file
    separator = file.separator or _choose_separator(body[:HEAD_LINES])
    above = [line.rstrip("\r\n") for line in lines[: lines.index(first)] if line.strip("#-= \t\r\n")]
    header = above[-1] if above and _names_fields(above[-1].lstrip("# \t"), first, separator) else None
    return Dialect(separator, True, header), file


def _names_fields(comment: str, row: str, separator: str) -> bool:
    """Whether a comment holds a name for each field of the row below it, and is not a remark."""
    (_, names), (_, cells) = next(records_of(comment, separator)), next(records_of(row, separator))
    worded = not comment.endswith(".") and not {":", "="} & set(comment) and _value_share(names) == 0
    return len(names) == len(cells) > 1 and worded and _value_share(cells) > 0


def has_warm_up(head: str) -> bool:
    """Whether this is Stan's output, saved with its warm-up draws."""
    return head.startswith("#") and bool(_STAN_WARM_UP.search(head))


def without_warm_up(text: str, file: File) -> tuple[str, list[Note]]:
    before, mark, after = text.partition("# Adaptation terminated")
    if not mark:
        return text, []
    before, count = re.subn(r"(?m)^[-0-9][^\r\n]*", "#", before)
    return before + mark + after, [reading_note(f"Skipped the {count:,} warm-up draws of {file}.")]


def records_of(text: str, separator: str, line: int = 1, label: str = "") -> Iterator[tuple[int, list[str]]]:
    """Yield each record's line number and its cells. The text starts at `line` of the file `label`."""
    if csv.field_size_limit() < MAX_CELL_CHARACTERS:
        csv.field_size_limit(MAX_CELL_CHARACTERS)
    lines: Iterator[str] = io.StringIO(text, newline="")
    if separator == " ":
        lines = (raw.replace("\t", " ").strip().removeprefix("# ") + "\n" for raw in lines)
    reader, before = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    try:
        for record in reader:
            yield line + before, record
            before = reader.line_num
    except csv.Error:
        raise long_cell(label, line + before) from None


def _choose_separator(lines: list[str]) -> str:
    """Return the separator that gives rows of the most even width, with the most numbers and dates."""
    sample = "".join(lines[:-1] if len(lines) > 10 else lines)
    whole = [line.strip() for line in lines if line.strip()]
    # A single column of values such as 1,5 or 1,234.5 must not be split. A tab splits nothing here.
    if len(whole) > 1 and not any(mark in whole[0] for mark in _SEPARATORS) and _value_share(whole[1:]) > 0.9:
        return "\t"
    fits = {mark: _fit(sample, mark) for mark in _SEPARATORS if mark in sample}
    if "," in fits and _has_decimal_commas(sample, fits):
        del fits[","]
    scores = {mark: fit.score for mark, fit in fits.items() if fit.score}
    # Spaces divide fields only where nothing else does well, and the fields are then mostly values.
    spaced = " " in sample and max(scores.values(), default=0) < 0.9 and _value_share(whole) < 0.5
    if spaced and _fit(sample, " ").score > _EVEN_AND_MOSTLY_VALUES:
        return " "
    if scores:
        return max(scores, key=scores.__getitem__)
    # The file has one column, and a comma in a cell is part of that cell, unless the header has one too.
    return next((mark for mark in _SEPARATORS if whole and mark in whole[0]), "\t")


def _value_share(cells: list[str]) -> float:
    """Return the share of the filled cells that are numbers or dates."""
    cells = [cell.strip() for cell in cells[:2000] if cell.strip()]
    return float(is_value(pl.Series(cells, dtype=pl.String)).mean()) if cells else 0.0


class _SeparatorFit(NamedTuple):
    """How well a separator suits some text. Both shares are 0 if it gives one column."""

    even: float = 0.0  # the share of rows that have the usual width
    values: float = 0.0  # the share of their cells that are numbers or dates

    @property
    def score(self) -> float:
        return self.even + self.values / 2


def _has_decimal_commas(sample: str, fits: dict[str, _SeparatorFit]) -> bool:
    """Whether another separator splits the rows as evenly. Commas score well by splitting 1,5 in two."""
    other = max((fit.even for mark, fit in fits.items() if mark != ","), default=0.0)
    in_numbers = len(re.findall("(?<=[0-9]),[0-9]", sample)) >= 0.9 * sample.count(",")
    return other > 0.9 and (other > fits[","].even or (other == fits[","].even and in_numbers))


def _fit(sample: str, separator: str) -> _SeparatorFit:
    records = [record for _, record in islice(records_of(sample, separator), HEAD_LINES) if record]
    widths = Counter(len(record) for record in records if len(record) > 1)
    if not widths or 2 * widths.total() < len(records) - 4:
        return _SeparatorFit()
    width, count = widths.most_common(1)[0]
    cells = [cell for record in records if len(record) == width for cell in record]
    return _SeparatorFit(count / len(records), _value_share(cells[-2000:]))
