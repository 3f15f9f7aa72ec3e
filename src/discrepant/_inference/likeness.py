"""Whether rows that belong together, such as neighbours or a subject's visits, are alike beyond chance."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from .._arguments import ceil_div

# About one table of independent rows in this many is taken for dependent, over all its columns.
_RARITY = 500
# Likeness matters once it makes the mean of a set of rows vary this many times more than independence would.
_LEAST_INFLATION = 1.2
_SCALE_ROWS, _CLIP = 256, 2.0


def bounded_scores(values: np.ndarray) -> np.ndarray:
    """Return [row, 2 * column]: each value's clipped distance from the median, signed and then unsigned.

    The unsigned half shows a spread that changes. A missing value scores 0.
    """
    ordered, width = np.sort(values[:: len(values) // _SCALE_ROWS + 1], axis=0), values.shape[1]
    present, columns = len(ordered) - np.isnan(ordered).sum(axis=0), np.arange(width)
    scores = np.empty((len(values), 2 * width), np.float32, order="F")
    signed = scores[:, :width]
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        centre = ordered[present // 2, columns]
        # The three quarters of the values that lie nearest the centre are consecutive, so no sort is needed.
        firsts = np.arange(ceil_div(len(ordered), 4))
        lasts = ordered[firsts[:, None] + present * 3 // 4, columns]
        scale = np.fmin.reduce(np.maximum(centre - ordered[firsts], lasts - centre), axis=0)
        distances = values - centre
        distances /= scale
        signed[...] = distances
    signed.clip(-_CLIP, _CLIP, out=signed)
    np.copyto(signed, 0, where=np.isnan(signed))
    np.abs(signed, out=scores[:, width:])
    return scores


def set_sums(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Add up [row, column] to [set, column], where `labels` numbers each row's set from 0."""
    order = np.argsort(labels, kind="stable")
    return np.add.reduceat(scores[order], np.flatnonzero(np.diff(labels[order], prepend=-1)), axis=0)


def centred_within(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Subtract from each row the mean of its set."""
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return scores - (set_sums(scores, labels) / counts[:, None]).astype(scores.dtype)[labels]


def standardised(scores: np.ndarray) -> np.ndarray:
    scores = scores - scores.sum(axis=0) / len(scores)
    sd = np.sqrt(np.einsum("ij,ij->j", scores, scores) / len(scores))
    scores *= np.divide(1, sd, out=np.zeros_like(sd), where=sd > 1e-4)
    return scores


class Likeness(NamedTuple):
    """For each column, the sum of the products of standardised scores over all pairs of rows within a set.

    With its second and third cumulants under independence, it adds up over samples.
    """

    products: np.ndarray
    variance: np.ndarray
    third: np.ndarray
    n_rows: np.ndarray

    @classmethod
    def of(
        cls, squares: np.ndarray, n: int, pairs: np.ndarray, triples: np.ndarray, skewness: np.ndarray
    ) -> Self:
        """`squares` adds up the squared sums of the sets, into which all `n` rows are divided.

        The sets hold so many ordered `pairs` and `triples` of distinct rows.
        """
        varies = squares > 0
        # Centring has made all pairs of rows disagree a little.
        products = squares - n + pairs / max(n - 1, 1)
        return cls(
            *(varies * part for part in (products, 2 * pairs, 8 * triples + 4 * pairs * skewness**2, n))
        )

    @classmethod
    def total(cls, parts: Sequence["Likeness"]) -> Self:
        return cls(*(sum(field[1:], field[0]) for field in zip(*parts, strict=True)))

    @property
    def inflation(self) -> np.ndarray:
        """How many times more a set's mean varies than it would if the rows were independent."""
        return 1 + self.products / np.maximum(self.n_rows, 1)

    @property
    def z(self) -> np.ndarray:
        """The evidence as a normal score, by Wilson and Hilferty's cube root of a matching chi-square."""
        variance = np.maximum(self.variance, 1e-9)
        skew = np.maximum(self.third / (variance * np.sqrt(variance)), 1e-3)
        return 6 / skew * (np.cbrt(1 + skew * self.products / np.sqrt(variance) / 2) - 1) + skew / 6

    def is_clear(self, n_tests: int) -> np.ndarray:
        """Say for each column whether its likeness matters, and is beyond chance among so many tests."""
        limit = -NormalDist().inv_cdf(1 / (_RARITY * n_tests))
        matters = self.inflation >= _LEAST_INFLATION
        return matters & (self.z >= limit) if matters.any() else matters


def likeness_within(scores: np.ndarray, labels: np.ndarray) -> Likeness:
    """Measure how alike the rows with one label are."""
    scores = standardised(scores)
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    squares = np.square(set_sums(scores, labels), dtype=np.float64).sum(axis=0)
    pairs = sizes * (sizes - 1.0)
    return Likeness.of(squares, len(scores), pairs.sum(), pairs @ (sizes - 2), skewness_of(scores))


def skewness_of(scores: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", np.square(scores), scores) / len(scores)
