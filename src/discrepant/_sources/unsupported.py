"""Formats that are known by their first bytes only so that the refusal can name them."""

import re

from .._errors import InputError
from .frame import File

_UNPACK = "Unpack it first"
_EXPORT = "Save its table as CSV or Parquet"
_FORMATS = (
    (rb"\x04\x22\x4d\x18", "compressed with LZ4", _UNPACK),
    (rb"7z\xbc\xaf", "a 7-Zip archive", _UNPACK),
    (rb"Rar!\x1a", "a RAR archive", _UNPACK),
    (rb"SQLite format 3\0|(?s:.{8})DUCK", "a database that is packed, piped or remote", "Give a local file"),
    (rb"\x89HDF", "an HDF5 file", _EXPORT),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", _EXPORT),
    (rb"RD[XA][23]\n|X\n\0\0\0", "an R data file", _EXPORT),
    (rb"ORC[\0-\x08\x0e-\x1f]|ORC\n.?[\0-\x08]", "an ORC file", _EXPORT),
    (rb"Obj\x01", "an Avro file", _EXPORT),
    (rb"FEA1\0", "in Feather version 1", _EXPORT),
    (rb"PARE\x15", "encrypted Parquet", "Save it without encryption"),
    (rb"\x80[\x04\x05]\x95|\x80[\x02\x03][c(\]}]", "a Python pickle", _EXPORT),
    (rb"%PDF-", "a PDF document", _EXPORT),
    (rb"(?i)(\s|%.*)*+@relation\s", "in Weka's ARFF format", _EXPORT),
    (rb"version https://git-lfs", "only a Git LFS pointer", "Fetch the data with git lfs pull"),
)


def refuse_unsupported(head: bytes, file: File) -> None:
    for signature, what, remedy in _FORMATS:
        if re.match(signature, head):
            raise InputError(f"{file} is {what}, which is not read. {remedy}.")
