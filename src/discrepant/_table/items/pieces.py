"""Texts as TF-IDF vectors of their pieces of 3 to 5 letters, which need no model and no list of words."""

from typing import Any

import numpy as np

from ..._engine.jit import compiled
from .keys import without_numbers

_BUCKETS = 2**18
# Only so many characters of a text are read, which bounds its cost.
MOST_CHARACTERS = 5000
_CHARACTERS_AT_ONCE = 2**20
# From this code point on, one character means as much as a few letters: Chinese, Japanese, Korean and emoji.
_FIRST_DENSE = 0x2E80
_SPACE = ord(" ")


@compiled
def _pieces(letters: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hash each text's pieces, and return their distinct buckets as CSR indices and pointers."""
    buckets, pointers = np.empty(3 * len(letters), np.int32), np.zeros(len(starts), np.int32)
    last_text, count = np.full(_BUCKETS, -1, np.int32), 0
    for t in range(len(starts) - 1):
        for i in range(starts[t], starts[t + 1]):
            shortest, longest = (1, 2) if letters[i] >= _FIRST_DENSE else (3, 5)
            state = np.uint64(0)
            for j in range(i, min(i + longest, starts[t + 1])):
                state = (state + np.uint64(letters[j]) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
                state ^= state >> np.uint64(32)
                bucket = state % np.uint64(_BUCKETS)
                if j - i + 1 >= shortest and last_text[bucket] != t:
                    last_text[bucket], buckets[count] = t, bucket
                    count += 1
                if j > i and letters[j] == _SPACE:
                    break
        pointers[t + 1] = count
    return buckets[:count].copy(), pointers


def plain_form(texts: Any) -> Any:
    """Return a Polars series of texts with case folded and every number replaced by 0."""
    from ..._sources.spelling import folded

    return without_numbers(folded(texts.str.head(MOST_CHARACTERS)))


def _presence(texts: Any) -> Any:
    """Return sparse [text, bucket]. Punctuation is split off, so that it does not change a word's pieces."""
    from scipy.sparse import csr_array

    spaced = " " + plain_form(texts).str.replace_all(r"[\p{P}\p{S}]", " $0 ").str.replace_all(" +", " ") + " "
    starts = np.r_[0, np.cumsum(spaced.str.len_chars().to_numpy(), dtype=np.int64)]
    buckets, pointers = _pieces(np.frombuffer(spaced.str.join("")[0].encode("utf-32-le"), "<u4"), starts)
    return csr_array((np.ones(len(buckets), np.float32), buckets, pointers), (len(texts), _BUCKETS))


def runs(texts: Any) -> list[slice]:
    """Return slices of the texts whose pieces fit in memory together."""
    ends = np.cumsum(texts.str.len_chars().clip(1, MOST_CHARACTERS).to_numpy(), dtype=np.int64)
    cuts = [0, *(np.flatnonzero(np.diff(ends // _CHARACTERS_AT_ONCE)) + 1).tolist(), len(texts)]
    return list(map(slice, cuts[:-1], cuts[1:])) if len(texts) else []


class TfIdf:
    """Maps texts to sparse TF-IDF rows of length at most 1. A piece that only one text has is dropped."""

    def __init__(self, texts: Any) -> None:
        counts = np.bincount(_presence(texts).indices, minlength=_BUCKETS)
        self.weights = (1 + np.log((1 + len(texts)) / (1 + counts))).astype(np.float32)
        self.shared = np.flatnonzero(counts > 1)

    def __call__(self, texts: Any) -> Any:
        rows = _presence(texts)
        norms = np.sqrt(rows @ self.weights**2)
        rows.data = self.weights[rows.indices] / np.repeat(norms, np.diff(rows.indptr))
        return rows[:, self.shared]
