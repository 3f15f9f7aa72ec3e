"""What the user says about the items, and the frames made ready for it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from ..._errors import InputError
from ..._sources.frame import IMAGE, Frame
from ..table import Column
from .embedder import Embedder
from .vectors import gathered, vector_names, written_vector_names


@dataclass(frozen=True)
class Contents:
    """Asks for texts, vectors and images to be compared. `text` names columns that are text for sure."""

    text: Any = ()
    embedder: Embedder | None = None

    @classmethod
    def checked(cls, text: Any, embed: Any, threads: int | None = None) -> Self:
        return cls(() if text is None else text, None if embed is None else Embedder.of(embed, threads))

    def prepared(self, frames: Sequence[Frame], *wishes: Any, groups: Any = None) -> list[Frame]:
        """Each list as one column, unless one of the `wishes`, such as `ignore`, names a part of it."""
        named = " ".join(name for wish in (*wishes, groups) for name in _names(wish))
        vectors = vector_names(frames) | written_vector_names(frames)
        vectors = {name for name in vectors if f"{name}[" not in named and name not in _names(groups)}
        return [self.with_vectors(frame, vectors) for frame in frames]

    def with_vectors(self, frame: Frame, vectors: Iterable[str]) -> Frame:
        """Each of these lists as one column, and images as the embedder sees them."""
        fresh_images = frame.origin == "images" and IMAGE in frame.lists
        frame = gathered(frame, sorted(vectors))
        if fresh_images and self.embedder and IMAGE in frame.names:
            return self.embedder.with_images(frame)
        return frame

    def require_use(self, columns: Sequence[Column]) -> None:
        if self.embedder and not any(column.kind in ("text", "image") for column in columns):
            raise InputError(
                "No compared column holds text or images, so there is nothing to embed. "
                "Name a column of text with text= (--text), or leave out embed= (--embed)."
            )


def _names(wish: Any) -> list[str]:
    entries = wish if isinstance(wish, list | tuple | set | frozenset) else [wish]
    return [entry for entry in entries if isinstance(entry, str)]
