"""Items as points of a modest width, at about the distances that their vectors have."""

from typing import Any, Protocol

import numpy as np

from .embedder import Embedder
from .pieces import MOST_CHARACTERS, Pieces, runs

# Leading principal axes, which are kept as they are, and random ones for all the rest, so that no direction
# goes unseen. Those are shrunk: at full size their noise would decide who is a neighbour.
_LEADING, _RANDOM, _SHRUNK = 96, 32, 0.25
_POWER_STEPS = 2
_FIT_VECTORS, _FIT_CHARACTERS = 4096, 2**20
_VECTORS_AT_ONCE = 4096
# In median distances from the centre. One wild vector must not set the scale of every distance.
_CLIP = 6.0


class Reduction(Protocol):
    cheap: bool  # whether an item may as well be reduced again as kept

    def __call__(self, items: Any) -> np.ndarray:
        """float32 [item, axis] from a Polars series of texts, or from a matrix."""


def principal_axes(rows: Any, rng: np.random.Generator) -> np.ndarray:
    """[place, axis] for dense or sparse rows, by Halko, Martinsson and Tropp's randomised SVD."""
    count, width = rows.shape
    if width <= _LEADING + _RANDOM:
        gram = rows.T @ rows
        return np.linalg.eigh(gram if isinstance(gram, np.ndarray) else gram.toarray())[1][:, ::-1].copy()
    basis = rng.standard_normal((count, min(_LEADING + _RANDOM, count)), np.float32)
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(rows @ (rows.T @ basis))[0]
    spanned = rows.T @ basis
    variances, rotation = np.linalg.eigh((spanned.T @ spanned).astype(np.float64))
    # Weaker directions hold mostly round-off.
    kept = np.flatnonzero(variances > 1e-6 * variances[-1])[::-1][:_LEADING]
    leading = spanned @ (rotation[:, kept] / np.sqrt(variances[kept])).astype(np.float32)
    random = rng.standard_normal((width, _RANDOM), np.float32) * np.float32(_SHRUNK / _RANDOM**0.5)
    return np.hstack([leading, random - leading @ (leading.T @ random)])


class OfVectors:
    """One centre and one scale serve all the places, so the geometry is kept."""

    cheap = True

    def __init__(self, pooled: np.ndarray, rng: np.random.Generator) -> None:
        some = pooled[:_FIT_VECTORS].astype(np.float64)
        self.centre, self.scale = np.median(some, axis=0), 1.0
        radii = _radii(some - self.centre)
        self.scale = float(np.median(radii[radii > 0])) if radii.any() else 1.0
        self.axes = principal_axes(self._scaled(some), rng)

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
        some = pooled.head(max(int(np.searchsorted(np.cumsum(lengths), _FIT_CHARACTERS)), _FIT_VECTORS // 4))
        self.pieces = Pieces(some)
        self.axes = principal_axes(self.pieces(some), rng)

    def __call__(self, items: Any) -> np.ndarray:
        points = np.empty((len(items), self.axes.shape[1]), np.float32)
        for run in runs(items):
            some = self.pieces(items[run]) @ self.axes
            points[run] = some / np.maximum(np.linalg.norm(some, axis=1, keepdims=True), 1e-6)
        return points


class OfModel:
    """The vectors that an embedder gives the texts."""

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
