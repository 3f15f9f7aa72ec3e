"""The sizes of a Parquet file's row groups, for which Polars has no public call.

They stand in the footer, which is a struct in Thrift's compact protocol.
"""

import io
import os
from collections.abc import Iterator
from typing import BinaryIO

# Thrift's types. A boolean field has its value in its type.
_TRUE, _FALSE, _BYTE, _INT16, _INT32, _INT64, _DOUBLE, _BINARY, _LIST, _SET = range(1, 11)
_STRUCT = 12
# The numbers of the fields FileMetaData.row_groups and RowGroup.num_rows.
_ROW_GROUPS, _NUM_ROWS = 4, 3
_TAIL_BYTES = 8  # the footer's length, and the magic bytes
# Python parses a few MB a second. A longer footer would take more time than knowing it saves.
_MOST_FOOTER_BYTES = 2**22


def row_group_sizes(path: str, n_rows: int) -> list[int]:
    """Return the rows in each row group of a file of `n_rows`, or one group if the footer does not tell."""
    with open(path, "rb") as stream:
        stream.seek(-_TAIL_BYTES, os.SEEK_END)
        length = int.from_bytes(stream.read(4), "little")
        if length > _MOST_FOOTER_BYTES:
            return [n_rows]
        stream.seek(-_TAIL_BYTES - length, os.SEEK_END)
        footer = io.BytesIO(stream.read(length))
    try:
        sizes = list(_sizes(footer))
    except (IndexError, ValueError):
        return [n_rows]
    return sizes if sum(sizes) == n_rows else [n_rows]


def _sizes(footer: BinaryIO) -> Iterator[int]:
    for _ in _at_field(footer, _ROW_GROUPS):
        for _ in range(_list_header(footer)[0]):
            # A signed integer has its sign in its lowest bit.
            yield from (_varint(footer) >> 1 for _ in _at_field(footer, _NUM_ROWS))


def _at_field(stream: BinaryIO, wanted: int | None) -> Iterator[None]:
    """Pass over a struct, and pause at the `wanted` field, whose value the caller must read."""
    number = 0
    while header := stream.read(1)[0]:
        step, kind = divmod(header, 16)
        number = number + step if step else _varint(stream) >> 1
        if number == wanted:
            yield
        elif kind not in (_TRUE, _FALSE):
            _skip(stream, kind)


def _skip(stream: BinaryIO, kind: int) -> None:
    if kind in (_INT16, _INT32, _INT64):
        _varint(stream)
    elif kind == _STRUCT:
        next(_at_field(stream, None), None)
    elif kind == _BINARY:
        stream.read(_varint(stream))
    elif kind in (_LIST, _SET):
        length, element = _list_header(stream)
        for _ in range(length):
            _skip(stream, element)
    elif kind in (_TRUE, _FALSE, _BYTE, _DOUBLE):
        stream.read(8 if kind == _DOUBLE else 1)
    else:
        raise ValueError(f"Parquet's footer has no use for Thrift's type {kind}.")


def _list_header(stream: BinaryIO) -> tuple[int, int]:
    """Return the length of a list, and the type of its elements."""
    length, element = divmod(stream.read(1)[0], 16)
    return _varint(stream) if length == 15 else length, element


def _varint(stream: BinaryIO) -> int:
    value = shift = 0
    while (byte := stream.read(1)[0]) >= 128:
        value |= (byte - 128) << shift
        shift += 7
    return value | byte << shift
