"""The values that stand for items in a table."""

from typing import Any

import numpy as np

# Steps of a vector's size for each doubling of its norm. They are coarse, so that round-off changes none.
_STEPS_PER_DOUBLING = 16
_NORMS = 2.0**-64, 2.0**64  # at least, at most
_VECTORS_AT_ONCE = 4096


def without_numbers(text: Any) -> Any:
    """Every number as 0. Dates and serial numbers within texts would tell any two periods apart."""
    return text.str.replace_all(r"\d+", "0")


def _keys(sizes: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    # Half a unit, so that rounding never carries into the size.
    return sizes + hashes * 2.0**-65


def text_keys(folded: Any) -> np.ndarray:
    """A text's size is its length, in which a number counts as one character."""
    sizes = without_numbers(folded).str.len_chars().cast(float).to_numpy()
    return _keys(sizes, folded.hash().to_numpy())


def vector_keys(vectors: np.ndarray, sized: bool) -> np.ndarray:
    """A vector's size is the logarithm of its norm. One that is not finite throughout is missing."""
    odd = np.random.default_rng(0).integers(2**63, size=vectors.shape[1], dtype=np.uint64) * 2 + 1
    keys = np.empty(len(vectors))
    for start in range(0, len(vectors), _VECTORS_AT_ONCE):
        some = vectors[start : start + _VECTORS_AT_ONCE].astype(np.float64, order="C") + 0.0
        bits = some.view(np.uint64)
        # A product carries bits only upward, and a short float has none at the low end.
        hashes = (bits ^ (bits >> 29)) @ odd
        with np.errstate(over="ignore", invalid="ignore"):
            norms = np.clip(np.linalg.norm(some, axis=1), *_NORMS)
        own = _keys(sized * np.rint(_STEPS_PER_DOUBLING * np.log2(norms)), hashes)
        keys[start : start + len(some)] = np.where(np.isfinite(some).all(axis=1), own, np.nan)
    return keys


def size_of(norm: float) -> float:
    return _STEPS_PER_DOUBLING * float(np.log2(norm))


def norm_of(size: float) -> float:
    """The norm of the vectors of that size, to about 2%."""
    norm = 2 ** (size / _STEPS_PER_DOUBLING)
    return norm if norm > _NORMS[0] else 0.0
