"""Texts, vectors and images as measurements of each row, whose means summarise a period.

`compare` fits its points to the pooled rows. A period is ranked among summaries that were taken long before,
so these measurements are fixed. Only means are taken: on axes fitted to the reference, its own periods vary a
little more than new ones, which errs toward no alarm.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from ..._explain.words import words_of
from ..._table.items.embedder import Embedder
from ..._table.items.reduction import principal_axes
from ..._table.table import Field
from .fingerprints import written_forms

# A word, category or value that fewer rows hold could identify someone, so no monitor of periods keeps it.
FEWEST_ROWS = 5
_MOST_WORDS = 300  # whose shares are followed
# Principal axes of the reference, and random ones for what it never held.
_LEADING, _RANDOM = 24, 24
_FIT_ROWS = 4096
_CLIP = 6.0  # standard deviations
SPREAD = "spread"  # names the last measurement of `Axes`


def _shapes(identifiers: Any) -> Any:
    """Return how each is written, in a list of one: "Ann_1990@x.org" has the shape "Aa_0@a.a"."""
    for run, mark in ((r"\p{Lu}+", "A"), (r"[\p{L}\p{M}&&[^A]]+", "a"), (r"\p{N}+", "0")):
        identifiers = identifiers.str.replace_all(run, mark)
    return identifiers.reshape((-1, 1)).arr.to_list()


class Usage(NamedTuple):
    """Each pair of a row and a word that its text has. `words` is a Polars series."""

    rows: np.ndarray
    words: Any

    @classmethod
    def of(cls, field: Field, split: Callable[[Any], Any] = words_of) -> Self:
        import polars as pl

        part = field.parts[0]
        if part is None or part.text is None or np.isnan(part.values).all():
            return cls(np.empty(0, np.int64), pl.Series(dtype=pl.String))
        rows = np.flatnonzero(~np.isnan(part.values))
        lists = split(part.text.gather(rows))
        return cls(np.repeat(rows, lists.list.len().to_numpy()), lists.explode().drop_nulls())

    def commonest(self) -> list[str]:
        counts = self.words.alias("word").value_counts().sort("count", "word", descending=[True, False])
        return counts.filter(counts["count"] >= FEWEST_ROWS)["word"].head(_MOST_WORDS).to_list()

    def counts(self, words: list[str], period: np.ndarray, n_periods: int) -> np.ndarray:
        """Return the number of texts that have each of these words, as [word, period]."""
        import polars as pl

        code = self.words.cast(pl.Enum(words), strict=False).to_physical().cast(int).fill_null(len(words))
        cells = code.to_numpy() * n_periods + period[self.rows]
        return np.bincount(cells, minlength=(len(words) + 1) * n_periods).reshape(-1, n_periods)[:-1]


class Forms(NamedTuple):
    """Each pair of a row and something written in it: a word, a spelling, a unit or an identifier's shape."""

    rows: np.ndarray
    names: list[str]
    places: np.ndarray  # among the `names`, for each pair

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0, np.int64), [], np.empty(0, np.int64))

    @classmethod
    def of(cls, field: Field) -> Self:
        if field.column.kind == "text":
            return cls.of_words(Usage.of(field, _shapes if field.role == "identifier" else words_of))
        if field.parts[0] is None:
            return cls.none()
        names, places = written_forms(field)
        if not names:
            return cls.none()
        rows = np.flatnonzero((places >= 0) & ~np.isnan(field.parts[0].values))
        return cls(rows, names, places[rows])

    @classmethod
    def of_words(cls, usage: Usage) -> Self:
        import polars as pl

        names = usage.words.unique().sort()
        return cls(
            usage.rows, names.to_list(), usage.words.cast(pl.Enum(names)).to_physical().cast(int).to_numpy()
        )


def vectors_of(
    field: Field, embedder: Embedder | None, width: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that have an item, and their vectors. Texts get vectors only from an `embedder`."""
    part = field.parts[0]
    rows = np.empty(0, np.int64) if part is None else np.flatnonzero(~np.isnan(part.values))
    if part is not None and part.vectors is not None:
        return rows, part.vectors[rows]
    if part is None or part.text is None or embedder is None or not len(rows):
        return rows[:0], np.empty((0, width or 0))
    texts = part.text.gather(rows)
    distinct = texts.unique().sort()
    return rows, embedder.texts(distinct.to_list(), width)[distinct.search_sorted(texts).to_numpy()]


class Axes(NamedTuple):
    """Measures vectors along fixed axes, and by the log of their distance from the centre.

    `usual` holds each measurement's centre and spread in the reference, by which it is standardised.
    """

    centre: np.ndarray
    directions: np.ndarray
    usual: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray, rng: np.random.Generator) -> Self:
        fitted = vectors[rng.permutation(len(vectors))[:_FIT_ROWS]].astype(np.float64)
        centre = np.median(fitted, axis=0)
        lengths = np.maximum(np.abs(fitted - centre).max(axis=1, keepdims=True), np.finfo(float).tiny)
        leading = principal_axes(((fitted - centre) / lengths).astype(np.float32), rng)[:, :_LEADING]
        directions = np.c_[leading, rng.standard_normal((len(centre), _RANDOM)) / len(centre) ** 0.5]
        low, middle, high = np.quantile(_measured(fitted - centre, directions), [0.025, 0.5, 0.975], axis=0)
        # A measurement that does not vary is judged on the scale of its round-off.
        least = 1e-4 * np.r_[np.full(directions.shape[1], np.abs(centre).max() or 1), 1]
        return cls(centre, directions, np.array([middle, np.maximum((high - low) / 4, least)]))

    @property
    def names(self) -> list[str]:
        return [*map(str, range(self.directions.shape[1])), SPREAD]

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        starts = range(0, max(len(vectors), 1), _FIT_ROWS)
        measured = [_measured(vectors[s : s + _FIT_ROWS] - self.centre, self.directions) for s in starts]
        return np.clip((np.concatenate(measured) - self.usual[0]) / self.usual[1], -_CLIP, _CLIP)


def _measured(centred: np.ndarray, directions: np.ndarray) -> np.ndarray:
    centred = centred.clip(-1e100, 1e100)  # so that squares stay finite
    return np.c_[centred @ directions, np.log(np.linalg.norm(centred, axis=1) + 1e-12)]
