"""Telling free text from categories and identifiers, in any script."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

# Scripts that set no space between words.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# Two of their characters count as a word.
_WORD = rf"[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]+"
_JUDGED = 1000
# The mean words of a phrase, and how many of them hold more than a number does.
_PHRASE, _LETTERED = 4, 2
_SEVERAL = 1.5
# So many different texts of so many words are free text however often they recur, as frequent questions do.
_SENTENCES, _SENTENCE = 500, 7
# Texts keep to their own sample if so many recur, in this share of each sample's rows, and of those that
# chance would put in two samples, no more than this share are.
_FEWEST_RECURRING, _RECURRING_SHARE, _CROSSING = 8, 0.02, 0.25


def mean_words(texts: Sequence[str]) -> tuple[float, float]:
    """The mean number of words, and of those that have a letter."""
    import polars as pl

    words = pl.Series(texts[:: math.ceil(len(texts) / _JUDGED)], dtype=pl.String).str.extract_all(_WORD)
    flat: Any = words.explode()
    lettered = flat.str.contains(r"[\p{L}&&[^eE]]").sum()  # e may be an exponent
    return len(flat.drop_nulls()) / len(words), lettered / len(words)


def are_phrases(texts: Sequence[str]) -> bool:
    words, lettered = mean_words(texts)
    return words >= _PHRASE and lettered >= _LETTERED


def have_words(texts: Sequence[str]) -> bool:
    """Whether the texts are too short to be taken for free text unasked, but not single tokens."""
    return bool(texts) and mean_words(texts)[1] >= _SEVERAL


def are_sentences(levels: Sequence[str]) -> bool:
    return len(levels) >= _SENTENCES and mean_words(levels)[1] >= _SENTENCE


def recur_by_sample(samples: Sequence[np.ndarray]) -> bool:
    """Whether items recur within every sample but not between them, as one customer's address does.

    The rows of such a column are not independent, though those of the other columns may be.
    """
    present = [values[~np.isnan(values)] for values in samples]
    sizes = np.array([len(values) for values in present])
    if len(samples) < 2 or not sizes.all():
        return False
    distinct, item = np.unique(np.concatenate(present), return_inverse=True)
    totals = np.bincount(item)
    recurring = np.flatnonzero(totals > 1)
    owns = np.split(item, np.cumsum(sizes)[:-1])
    counts = np.array([np.bincount(own, minlength=len(distinct))[recurring] for own in owns])
    kept = counts == totals[recurring]
    expected = (1 - ((sizes / sizes.sum())[:, None] ** totals[recurring]).sum(axis=0)).sum()
    crossing = len(recurring) - kept.sum()
    common = (counts * kept).sum(axis=1) >= _RECURRING_SHARE * sizes
    return bool(len(recurring) >= _FEWEST_RECURRING and common.all() and crossing <= _CROSSING * expected)
