"""Hashes that tell whether rows have been fed before, and the spellings that go into them."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._engine.median import row_hashes
from ..._table.factorise import factorise
from ..._table.table import Field, Table

# Where fewer rows than this are distinct, two batches may hold the same rows by chance.
_MOSTLY_DISTINCT = 0.5


def _codes(strings: Sequence[str]) -> np.ndarray:
    return np.array([zlib.crc32(text.encode(errors="replace")) for text in strings], np.float64)


def fingerprints(table: Table) -> np.ndarray:
    """Return a hash of each row that ignores the file's format, its order of columns and its row numbers."""
    hashes = np.zeros(table.sizes[0], np.uint64)
    for field in table.fields:
        part = field.parts[0]
        if part is None or field.role == "row_number":
            continue
        part, which = part.condensed()
        values = np.ascontiguousarray(part.values)
        if field.column.kind == "category":
            values = np.r_[_codes(field.column.levels), np.nan][_level_places(values)]
        forms, form = written_forms(replace(field, parts=(part,)))
        # A cell's hash is that of a row of three: the column's name, the value, and how it is written.
        fixed = row_hashes(np.r_[_codes(forms), -1][:, None], 2)
        fixed += row_hashes(_codes([field.column.name])[:, None])
        values = values if np.isfinite(values).all() else np.nan_to_num(values, nan=-np.pi)
        cells = row_hashes(values[:, None], 1)
        cells += fixed[form] if forms else fixed
        hashes += cells if which is None else cells[which]
    return hashes


def _level_places(codes: np.ndarray) -> np.ndarray:
    """Return a category's codes as integers, with -1 for missing."""
    return np.fmax(codes, -1).astype(np.int64)


def digest(hashes: np.ndarray) -> str:
    """Return one hash of a batch, which is the same if its rows come again in another order."""
    ordered = np.sort(hashes)
    if 1 + np.count_nonzero(ordered[1:] != ordered[:-1]) > _MOSTLY_DISTINCT * len(hashes):
        hashes = ordered
    return hashlib.sha256(np.ascontiguousarray(hashes, "<u8").data).hexdigest()[:32]


def written_forms(field: Field) -> tuple[list[str], np.ndarray]:
    """Return the distinct spellings of categories or units, and each row's place among them, or -1."""
    assert field.parts[0] is not None
    part, which = field.parts[0].condensed()
    if field.column.kind == "category":
        names, places = list(field.column.levels), _level_places(part.values)
        if part.text is not None:  # Programs write the code 1 as "1" or "1.0" at will.
            firsts, text = factorise(part.text)
            texts = part.text[firsts]
            has_case = texts.str.contains(r"\p{L}").fill_null(False).to_numpy()
            places = np.where(has_case[text] & (places >= 0), len(names) + text, places)
            names += texts.to_list()
    elif field.column.kind == "number" and part.units is not None:
        firsts, unit = factorise(part.units)
        names, places = part.units[firsts].to_list(), np.where(part.units.is_null().to_numpy(), -1, unit)
    else:
        return [], np.broadcast_to(-1, len(field.parts[0].values))
    used = np.flatnonzero(np.bincount(places + 1, minlength=1)[1:]).tolist()
    forms = sorted({names[k] for k in used})
    form_places, renumbered = {form: k for k, form in enumerate(forms)}, np.full(len(names) + 1, -1)
    renumbered[used] = [form_places[names[k]] for k in used]
    return forms, renumbered[places] if which is None else renumbered[places][which]
