"""What the user says about the columns and the rows, checked once for every task."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np

from .._engine.workers import Threads
from .._errors import InputError
from .._notes import Note
from .._report.text import quoted
from .._sources.frame import IMAGE, Frame
from .._sources.names import names_of
from .identifiers import Reason
from .items.embedder import Embedder
from .items.vectors import gathered, vector_names, written_vector_names


def is_column_name(value: Any) -> bool:
    return isinstance(value, str | Integral) and not isinstance(value, bool)


def _refuse_beside(name: str, **others: Any) -> None:
    for other, is_given in others.items():
        if is_given:
            raise InputError(f"{name} cannot be combined with {other}. Leave one of them out.")


@dataclass(frozen=True)
class Roles:
    """Names are as the user wrote them, so an entry may be "a,b" or differ from its column in case.

    Attributes:
        ignore: Columns that are never read.
        include: Columns that are used although they look like identifiers.
        given: Covariates to adjust for. They are included too.
        text: Columns that are free text, whatever they look like.
        groups: The column that names each row's cluster, or arrays of such labels.
        paired: The same clusters, or rows, are in both samples.
        key_found: `groups` is a key that paired samples were found to share. A blank key has no partner.
        ordered: The rows are a time series.
        infers_design: The user has said nothing of how the rows depend on each other, so they are searched.
        items: Whether the task compares tables as they come, with texts, vectors and images. If not, free
            text is left out, a list is one column for each of its places, and a word among numbers is an
            error in place of a break.
        embedder: What turns texts or images into vectors.
        left_out: Columns that other rows have shown to be identifiers or the like, each with the reason.
            They are checked for breaks, and never compared.
        weights: The column of survey weights, or for each sample an array of them or None.
        counts: The same for the number of equal rows that each row stands for.
    """

    ignore: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    given: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    groups: Any = None
    paired: bool = False
    ordered: bool = False
    items: bool = False
    embedder: Embedder | None = None
    infers_design: bool = False
    left_out: Mapping[str, Reason] = field(default_factory=dict)
    weights: Any = None
    counts: Any = None
    key_found: bool = False

    @classmethod
    def checked(
        cls,
        *,
        ignore: Any = (),
        include: Any = (),
        given: Any = (),
        text: Any = (),
        groups: Any = None,
        paired: Any = False,
        ordered: Any = False,
        independent: Any = None,
        weights: Any = None,
        counts: Any = None,
        items: bool = False,
        embed: Any = None,
        n_jobs: int | None = None,
    ) -> Self:
        """Take the arguments of a public function, in any form that it accepts.

        Only a task that passes `independent` lets the rows choose its design.
        """
        for name, flag in (("paired", paired), ("ordered", ordered), ("independent", independent or False)):
            if not isinstance(flag, bool | np.bool_):
                raise InputError(f"{name} must be True or False, not {flag!r}.")
        named = groups is not None or paired or ordered
        if independent and named:
            raise InputError("independent contradicts groups, paired and ordered. Give one or the other.")
        infers = independent is not None and not (independent or named) and counts is None
        values = np.asarray(given)
        if values.size and (values.ndim > 1 or values.dtype.kind in "fb"):
            raise InputError("given takes the names of columns, not their values. Add them as columns.")
        ignore, include, given, text = (tuple(names_of(names)) for names in (ignore, include, given, text))
        if weights is not None:
            _refuse_beside("weights", counts=counts is not None, given=given, paired=paired)
        if counts is not None:
            _refuse_beside("counts", ordered=ordered, paired=paired)
            if groups is not None and not is_column_name(groups):
                raise InputError("With counts, groups must name a column. Add the labels to the tables.")
        embedder = None if embed is None else Embedder.of(embed, Threads(n_jobs).count)
        return cls(
            ignore=ignore,
            include=include,
            given=given,
            text=text,
            groups=groups,
            paired=bool(paired),
            ordered=bool(ordered),
            items=items,
            embedder=embedder,
            infers_design=infers,
            weights=weights,
            counts=counts,
        )

    @property
    def grouping(self) -> list[str]:
        """The name of the column that holds the groups, in a list that is empty if there is none."""
        return [str(self.groups)] if is_column_name(self.groups) else []

    @property
    def weighting(self) -> list[str]:
        """The same for the column that holds the weights or the counts."""
        return [str(name) for name in (self.weights, self.counts) if is_column_name(name)]

    @property
    def notes(self) -> tuple[Note, ...]:
        """What a reader must be told of the roles that the user did not give."""
        return (Note(f"Rows were paired by {quoted(self.groups)}."),) if self.key_found else ()

    def prepared(self, frames: Sequence[Frame]) -> list[Frame]:
        """Gather each long list into one column of vectors, unless the user has named a part of it."""
        if not self.items:
            return list(frames)
        named = " ".join([*self.ignore, *self.include, *self.given, *self.grouping])
        vectors = vector_names(frames) | written_vector_names(frames)
        vectors = {name for name in vectors if f"{name}[" not in named and name not in self.grouping}
        return [self.with_vectors(frame, vectors) for frame in frames]

    def with_vectors(self, frame: Frame, vectors: Iterable[str]) -> Frame:
        """Gather each of these lists into one column, and embed any images that have just been read."""
        fresh_images = frame.origin == "images" and IMAGE in frame.lists
        frame = gathered(frame, sorted(vectors))
        if fresh_images and self.embedder and IMAGE in frame.names:
            return self.embedder.with_images(frame)
        return frame
