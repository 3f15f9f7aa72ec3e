"""The user's model or function, which turns texts or images into vectors."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..._errors import InputError
from ..._progress import track
from ..._report.text import quoted
from ..._sources.arrays import as_array
from ..._sources.forks import usable_polars
from ..._sources.frame import IMAGE, Frame
from .sentence_model import Pin, SentenceModel

# The most texts in a batch, and the most characters.
_BATCH_TEXTS, _BATCH_CHARACTERS = 64, 2**14
# The most images in a batch, and the most pixels.
_BATCH_IMAGES, _BATCH_PIXELS = 32, 2**25
_MOST_REMEMBERED = 2**16


@dataclass(frozen=True)
class Embedder:
    """`name` is the model's name or folder, and None for a function of the user's."""

    function: Callable[[list[Any]], Any]
    name: str | None = None
    # Vectors by text, for a caller that meets the same texts again and again.
    remembered: dict[str, np.ndarray] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, embed: Any, threads: int | None = None, pin: Pin | None = None) -> Self:
        if isinstance(embed, str | os.PathLike):
            model = SentenceModel(os.fsdecode(embed), threads, pin)
            return cls(model, model.name)
        if not callable(embed):
            raise InputError(
                "embed takes the name of a model on Hugging Face, a model's folder, or a function from a "
                f"list of texts or images to a matrix, not {type(embed).__name__}."
            )
        return cls(embed)

    def pinned(self) -> Pin | None:
        return self.function.pinned() if isinstance(self.function, SentenceModel) else None

    def remembering(self) -> Self:
        return replace(self, remembered={})

    def batches(
        self, texts: Sequence[str], width: int | None = None
    ) -> Iterator[tuple[list[int], np.ndarray]]:
        """Yield positions in the distinct `texts`, and their vectors.

        A batch holds texts of similar length, in an order that the texts alone decide.
        """
        if self.remembered and len(self.remembered) > _MOST_REMEMBERED:
            self.remembered.clear()
        known = self.remembered or {}
        if old := [i for i, text in enumerate(texts) if text in known]:
            yield old, np.array([known[texts[i]] for i in old])
        new = sorted(set(range(len(texts))) - set(old), key=lambda i: (len(texts[i]), texts[i]))
        batches = _batches([len(texts[i]) for i in new], _BATCH_TEXTS, _BATCH_CHARACTERS)
        for batch in track(batches, "Embedding texts", len(batches)):
            strings = [texts[new[i]] for i in batch]
            vectors = self._vectors(list(strings), strings, width)
            width = vectors.shape[1]
            if self.remembered is not None:
                self.remembered.update(zip(strings, vectors, strict=True))
            yield [new[i] for i in batch], vectors

    def texts(self, texts: Sequence[str], width: int | None = None) -> np.ndarray:
        """Return the vectors [text, dimension] of distinct texts."""
        places, vectors = zip(*self.batches(texts, width), strict=True)
        return np.concatenate(vectors)[np.argsort(np.concatenate(places))]

    def with_images(self, frame: Frame) -> Frame:
        """Return a folder's frame with the function's vectors in place of the built-in ones."""
        from ..._sources.images import open_image

        if self.name is not None:
            raise InputError(
                f"A named model embeds only text, and {frame.label} holds images. Leave out --embed, or in "
                "Python pass embed= a function from a list of Pillow images to a matrix."
            )
        by_name = dict(zip(frame.names, frame.columns, strict=True))
        files, pixels = by_name[IMAGE].struct.field("file"), by_name["width"] * by_name["height"]
        readable = np.flatnonzero(~np.isnan(pixels))
        parts: list[np.ndarray] = []
        batches = _batches(pixels[readable].tolist(), _BATCH_IMAGES, _BATCH_PIXELS)
        for batch in track(batches, "Embedding images", len(batches)):
            paths = files.gather(readable[batch]).to_list()
            width = parts[0].shape[1] if parts else None
            parts.append(self._vectors([open_image(path) for path in paths], paths, width))
        vectors = np.full((frame.n_rows, parts[0].shape[1]), np.nan, np.float32)
        vectors[readable] = np.concatenate(parts)
        pl = usable_polars()
        by_name[IMAGE] = pl.DataFrame({"file": files, "vector": pl.Series(vectors)}).to_struct()
        return replace(frame, columns=list(by_name.values()))

    def _vectors(self, items: list[Any], names: Sequence[str], width: int | None) -> np.ndarray:
        made = self.function(items)
        if hasattr(made, "detach"):  # a tensor, perhaps on a GPU
            made = made.detach().cpu()
        vectors = as_array(made, "What the embed function returned")
        shaped = vectors.ndim == 2 and len(vectors) == len(names) and vectors.shape[1] > 0
        if not shaped or vectors.dtype.kind not in "biuf" or width not in (None, vectors.shape[1]):
            raise InputError(
                f"For {len(names)} items, the embed function returned {vectors.dtype} of shape "
                f"{vectors.shape}. It must return numbers of shape ({len(names)}, {width or 'any width'}): "
                "a row for each item, of one width in every call."
            )
        with np.errstate(over="ignore"):
            vectors = vectors.astype(np.float32)
        finite = np.isfinite(vectors).all(axis=1)
        if not finite.all():
            raise InputError(
                f"The embedder gave NaN or infinity for {quoted(names[finite.argmin()])}. "
                "Give one that returns finite numbers for every item."
            )
        return vectors


def _batches(sizes: Sequence[float], most: int, room: int) -> list[list[int]]:
    """Cut items into runs of at most `most`, with sizes that sum to at most `room` unless one exceeds it."""
    batches: list[list[int]] = []
    used = 0.0
    for i, size in enumerate(sizes):
        if not batches or len(batches[-1]) == most or used + size > room:
            batches.append([])
            used = 0.0
        batches[-1].append(i)
        used += size
    return batches
