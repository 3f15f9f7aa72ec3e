"""Telling free text from categories and identifiers, in any script."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

# Scripts that set no space between words.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# In those scripts, two characters count as a word.
_WORD = rf"[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]+"
_JUDGED = 1000
# Phrases have on average at least 4 words, of which 2 have letters.
_PHRASE, _LETTERED = 4, 2
_SEVERAL = 1.5
# At least 500 distinct texts of 7 words are free text however often they recur, as frequent questions do.
_SENTENCES, _SENTENCE = 500, 7
# Texts recur by sample if at least 8 recur, those that stay in one sample fill 2% of each sample's rows, and
# no more than a quarter as many as chance would give appear in several samples.
_FEWEST_RECURRING, _RECURRING_SHARE, _CROSSING = 8, 0.02, 0.25


def mean_words(texts: Sequence[str]) -> tuple[float, float]:
    """Return the mean number of words in a text, and the mean number that have a letter."""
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
    by_sample = np.split(item, np.cumsum(sizes)[:-1])
    counts = np.array([np.bincount(items, minlength=len(distinct))[recurring] for items in by_sample])
    confined = counts == totals[recurring]
    expected = (1 - ((sizes / sizes.sum())[:, None] ** totals[recurring]).sum(axis=0)).sum()
    crossing = len(recurring) - confined.sum()
    common = (counts * confined).sum(axis=1) >= _RECURRING_SHARE * sizes
    return bool(len(recurring) >= _FEWEST_RECURRING and common.all() and crossing <= _CROSSING * expected)
