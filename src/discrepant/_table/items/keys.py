"""The number that stands for a text, vector or image in a table.

Its whole part is the item's size and its fraction is a hash, so equal items get equal keys. Keys reach saved
monitors and pass between workers, so no hash here may change with a library's version, as Polars' own does.
"""

from typing import Any

import numpy as np

from ..factorise import factorise

# A vector's size grows by this much when its norm doubles. Coarse steps are not moved by round-off.
_STEPS_PER_DOUBLING = 16
_NORMS = 2.0**-64, 2.0**64  # at least, at most
_VECTORS_AT_ONCE = _TEXTS_AT_ONCE = 4096
_FEW_TEXTS = 1024  # Fewer are hashed sooner than their repeats are found.


def without_numbers(text: Any) -> Any:
    """Replace each number by 0. Dates and serial numbers within texts would tell any periods apart."""
    return text.str.replace_all(r"\d+", "0")


def _keys(sizes: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    # The hash fills only half a unit, so that rounding never carries into the size.
    return sizes + hashes * 2.0**-65


def text_hashes(text: Any) -> np.ndarray:
    """Return the XXH3 hash of each cell of a Polars series of text. A null counts as empty."""
    import polars as pl
    from xxhash import xxh3_64_intdigest

    cells = (text.fill_null("") if text.has_nulls() else text).cast(pl.Binary)
    hashes = np.empty(len(cells), np.uint64)
    for start in range(0, len(cells), _TEXTS_AT_ONCE):
        batch = cells.slice(start, _TEXTS_AT_ONCE).to_list()
        hashes[start : start + len(batch)] = np.fromiter(map(xxh3_64_intdigest, batch), np.uint64, len(batch))
    return hashes


def repeated_text_hashes(text: Any) -> np.ndarray:
    """Return `text_hashes`, several times sooner if few cells are distinct."""
    if len(text) < _FEW_TEXTS:
        return text_hashes(text)
    firsts, which = factorise(text)
    return text_hashes(text[firsts])[which]


def text_keys(folded: Any) -> np.ndarray:
    """A text's size is its length, in which a number counts as one character."""
    sizes = without_numbers(folded).str.len_chars().cast(float).to_numpy()
    return _keys(sizes, text_hashes(folded))


def vector_keys(vectors: np.ndarray, sized: bool) -> np.ndarray:
    """A vector's size is the logarithm of its norm. One that is not finite throughout is missing."""
    odd = np.random.PCG64(0).random_raw(vectors.shape[1]) | 1  # NumPy promises never to change this stream.
    keys = np.empty(len(vectors))
    for start in range(0, len(vectors), _VECTORS_AT_ONCE):
        batch = vectors[start : start + _VECTORS_AT_ONCE].astype(np.float64, order="C") + 0.0
        bits = batch.view(np.uint64)
        # Multiplying moves bits only upward, and a widened float32 has no low bits, so high ones move down.
        hashes = (bits ^ (bits >> 29)) @ odd
        with np.errstate(over="ignore", invalid="ignore"):
            norms = np.clip(np.linalg.norm(batch, axis=1), *_NORMS)
        batch_keys = _keys(sized * np.rint(_STEPS_PER_DOUBLING * np.log2(norms)), hashes)
        keys[start : start + len(batch)] = np.where(np.isfinite(batch).all(axis=1), batch_keys, np.nan)
    return keys


def size_of(norm: float) -> float:
    return _STEPS_PER_DOUBLING * float(np.log2(norm))


def norm_of(size: float) -> float:
    """Return the norm of the vectors of that size, to about 2%."""
    norm = 2 ** (size / _STEPS_PER_DOUBLING)
    return norm if norm > _NORMS[0] else 0.0
