"""Reduces texts and vectors to points on at most 128 axes, which roughly keep their distances."""

from typing import Any, Protocol

import numpy as np

from ..._engine.axes import leading_axes
from .embedder import Embedder
from .pieces import MOST_CHARACTERS, TfIdf, runs

# The leading principal axes are kept, and random axes cover the rest, so that no direction goes unseen. The
# random ones are shrunk, since at full size their noise would decide which items are neighbours.
_LEADING, _RANDOM, _SHRUNK = 96, 32, 0.25
_FIT_VECTORS, _FIT_CHARACTERS = 4096, 2**20
_VECTORS_AT_ONCE = 4096
_CLIP = 6.0  # median distances from the centre; otherwise one outlier would dominate every distance


class Reduction(Protocol):
    cheap: bool  # whether reducing an item again is fast enough that its point need not be stored

    def __call__(self, items: Any) -> np.ndarray:
        """Return float32 [item, axis] from a Polars series of texts, or from a matrix."""


def principal_axes(rows: Any, rng: np.random.Generator) -> np.ndarray:
    """Return [column, axis] for dense or sparse rows: all their axes, or leading and random ones."""
    axes, width = leading_axes(rows, _LEADING + _RANDOM, rng)[0], rows.shape[1]
    if width <= _LEADING + _RANDOM:
        return axes
    leading = axes[:, :_LEADING]
    random = rng.standard_normal((width, _RANDOM), np.float32) * np.float32(_SHRUNK / _RANDOM**0.5)
    return np.hstack([leading, random - leading @ (leading.T @ random)])


class OfVectors:
    """Reduces vectors. All their coordinates share one scale, so that relative distances are kept."""

    cheap = True

    def __init__(self, pooled: np.ndarray, rng: np.random.Generator) -> None:
        fitted = pooled[:_FIT_VECTORS].astype(np.float64)
        self.centre, self.scale = np.median(fitted, axis=0), 1.0
        radii = _radii(fitted - self.centre)
        self.scale = float(np.median(radii[radii > 0])) if radii.any() else 1.0
        self.axes = principal_axes(self._scaled(fitted), rng)

    def _scaled(self, vectors: np.ndarray) -> np.ndarray:
        centred = vectors - self.centre
        return (centred / np.maximum(_radii(centred) / _CLIP, self.scale)[:, None]).astype(np.float32)

    def __call__(self, items: np.ndarray) -> np.ndarray:
        starts = range(0, max(len(items), 1), _VECTORS_AT_ONCE)
        return np.concatenate([self._scaled(items[s : s + _VECTORS_AT_ONCE]) @ self.axes for s in starts])


def _radii(centred: np.ndarray) -> np.ndarray:
    largest = np.maximum(np.abs(centred).max(axis=1), 1e-300)  # so that no square overflows
    return largest * np.linalg.norm(centred / largest[:, None], axis=1)


class OfPieces:
    """Latent semantic analysis of the texts' pieces. Points have length 1, so distance follows the cosine."""

    cheap = True

    def __init__(self, pooled: Any, rng: np.random.Generator) -> None:
        lengths = pooled.str.len_chars().clip(1, MOST_CHARACTERS).to_numpy()
        fitted = pooled.head(
            max(int(np.searchsorted(np.cumsum(lengths), _FIT_CHARACTERS)), _FIT_VECTORS // 4)
        )
        self.tf_idf = TfIdf(fitted)
        self.axes = principal_axes(self.tf_idf(fitted), rng)

    def __call__(self, items: Any) -> np.ndarray:
        points = np.empty((len(items), self.axes.shape[1]), np.float32)
        for run in runs(items):
            reduced = self.tf_idf(items[run]) @ self.axes
            points[run] = reduced / np.maximum(np.linalg.norm(reduced, axis=1, keepdims=True), 1e-6)
        return points


class OfModel:
    """Reduces the vectors that an embedder gives the texts. It embeds each distinct text once."""

    cheap = False

    def __init__(self, embedder: Embedder, pooled: Any, rng: np.random.Generator) -> None:
        self.embedder = embedder
        texts = pooled.head(_FIT_VECTORS).to_list()
        vectors = embedder.texts(texts)
        self.reduction = OfVectors(vectors, rng)
        self.fitted = dict(zip(texts, self.reduction(vectors), strict=True))

    def __call__(self, items: Any) -> np.ndarray:
        texts = items.to_list()
        points = np.empty((len(texts), self.reduction.axes.shape[1]), np.float32)
        new = []
        for i, text in enumerate(texts):
            if text in self.fitted:
                points[i] = self.fitted[text]
            else:
                new.append(i)
        for batch, vectors in self.embedder.batches([texts[i] for i in new], len(self.reduction.centre)):
            points[[new[i] for i in batch]] = self.reduction(vectors)
        return points
