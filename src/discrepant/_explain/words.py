"""The words that one set of texts uses more than another."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._arguments import ceil_div
from .._inference.scan import log_ratio
from .._sources.prose import UNSPACED
from .._table.items.pieces import plain_form

# So much of each set is read. More would change no share by a digit that is shown.
_MOST_TEXTS, _MOST_CHARACTERS = 20_000, 2**22
_SPACED = rf"[\p{{L}}\p{{M}}&&[^{UNSPACED}]]+"
_WORD = rf"{_SPACED}(?:['\x{{2019}}]{_SPACED})?|\p{{Extended_Pictographic}}|\x{{FFFD}}"
# Where no spaces mark the words, any two characters in a row may be one.
_PAIR = rf"(?:[{UNSPACED}]\p{{M}}*){{2}}"
_FIRST_OF_RUN = rf"(^|[^{UNSPACED}])[{UNSPACED}]\p{{M}}*"
# A word stands out if its log likelihood ratio exceeds log(number of words) by this much. Some word does so
# by chance in one run of fifty.
_MARGIN = 1.5


class Word(NamedTuple):
    """A word, and the share of each set's texts that have it."""

    text: str
    first: float
    second: float
    stands_out: bool


def words_of(texts: Any) -> Any:
    """Return each text's list of distinct words. Both argument and result are Polars series."""
    plain = plain_form(texts)
    shifted = plain.str.replace_all(_FIRST_OF_RUN, "$1").str.extract_all(_PAIR)
    return plain.str.extract_all(f"{_WORD}|{_PAIR}").list.concat(shifted).list.unique()


def _counts(texts: Any) -> tuple[Any, int]:
    """Return a frame of each word and the number of texts that have it, and how many texts were read."""
    size = texts.str.len_chars().sum()
    texts = texts.gather_every(max(ceil_div(len(texts), _MOST_TEXTS), ceil_div(size, _MOST_CHARACTERS), 1))
    return words_of(texts).explode().drop_nulls().alias("word").value_counts(), len(texts)


def changed_words(first: Any, second: Any, most: int) -> list[Word]:
    """Return up to `most` words that rose and as many that fell from one series to the other, best first."""
    (one, m), (other, n) = _counts(first), _counts(second)
    both = one.join(other, "word", "full", coalesce=True).fill_null(0).sort("word")
    a, b = (both[name].to_numpy().astype(np.float64) for name in ("count", "count_right"))
    evidence = log_ratio(a, b, m, n)
    order = np.argsort(-evidence, kind="stable")
    change = (b / n - a / m)[order]
    kept = order[np.union1d(np.flatnonzero(change > 0)[:most], np.flatnonzero(change < 0)[:most])]
    least = math.log(1 + np.count_nonzero(a + b > 2)) + _MARGIN
    return [Word(both["word"][i], a[i] / m, b[i] / n, bool(evidence[i] > least)) for i in kept.tolist()]
