"""The real rows settle which columns count, so that every generator is judged on the same ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._arguments import require_two_rows
from ..._errors import InputError
from ..._report.text import count, listed, quoted
from ..._sources.frame import Frame, as_file
from ..._sources.names import by_name, lookup, match_columns, names_of, select
from ..._sources.source import as_frame
from ..._table.groups import is_column_name
from ..._table.items.contents import Contents
from ..._table.items.embedder import Embedder
from ..._table.load import build_table
from ..._table.table import ITEM_KINDS, Field, Table
from .matches import Real

# Categories that are this many for each row are names, although they are compared.
_MOSTLY_DISTINCT = 0.5


def named_sources(synthetic: Any) -> dict[str, Any]:
    """The generators' tables by name. A mapping is always names to tables, and never one table's columns."""
    if isinstance(synthetic, Mapping):
        sources = {str(name): source for name, source in synthetic.items()}
        if not sources or len(sources) < len(synthetic):
            raise InputError('Give at least one synthetic table, each under its own name: {"name": table}.')
        return sources
    if isinstance(synthetic, list | tuple) and any(as_file(e) or len(np.shape(e)) > 1 for e in synthetic[:1]):
        raise InputError('Give several synthetic tables by name, as in {"first": table, "second": table}.')
    return {str(as_file(synthetic) or "synthetic"): synthetic}


def read_frame(source: Any, label: str, like: Frame | None = None) -> Frame:
    """Columns that are matched by position take the names of `like`."""
    frame = as_frame(source, label)
    require_two_rows(frame.label, frame.n_rows)
    if like is None or by_name(like.names, like.named, frame.names, frame.named):
        return frame
    match_columns(like, frame)
    return replace(frame, names=like.names, named=like.named)


def added_columns(names: list[str], real: list[Frame], synthetic: list[Frame]) -> tuple[str, ...]:
    """Those of `names` that only generators have."""
    absent = [name for name in names if not any(_has(frame, name) for frame in real)]
    return tuple(name for name in absent if any(_has(frame, name) for frame in synthetic))


@dataclass(frozen=True)
class Choice:
    """The arguments of `compare` that say which columns to use, and how."""

    ignore: list[str]
    include: list[str]
    text: list[str]


@dataclass(frozen=True)
class Candidate:
    """One generator's rows after the training rows and the holdout.

    Attributes:
        searched: The columns of `table` in which rows are matched.
        personal: The columns whose cells are matched one by one, such as identifiers and texts.
        gone: The compared columns that it lacks.
        groups: The groups of the holdout's rows and of its own, if there are groups.
    """

    frame: Frame
    table: Table
    choice: Choice
    searched: list[int]
    personal: list[Field]
    gone: list[str]
    groups: tuple[np.ndarray, np.ndarray] | None


@dataclass(frozen=True)
class RealRows:
    """The training rows and the holdout. `given` and `grouping` hold names as `table` spells them."""

    train: Frame
    holdout: Frame
    table: Table
    contents: Contents
    given: list[str]
    grouping: list[str]
    n_generators: int
    added: tuple[str, ...] = ()  # ignored columns that only generators have

    @classmethod
    def of(
        cls,
        train: Frame,
        holdout: Frame,
        choice: Choice,
        groups: Any,
        given: Any,
        contents: Contents,
        n_generators: int,
    ) -> "RealRows":
        if groups is not None and not is_column_name(groups):
            raise InputError("groups must be the name of a column. Add the labels to the tables as a column.")
        include = [*choice.include, *names_of(given)]
        table = build_table([train, holdout], choice.ignore, include, groups, contents)[0]
        unmatched = [f.column.name for f in table.fields if f.role == "lone" and f.parts[0] is not None]
        if unmatched:
            raise InputError(
                f"{holdout.label} lacks {listed(unmatched)}, so copies there could not be judged. Give it "
                "the columns of the training rows, or ignore those."
            )
        if table.groups is not None:
            _require_whole_groups(table.split(table.groups))
        given_names, grouping = (
            [train.names[j] for j in sorted(select(wanted, [train], "to use")[0])]
            for wanted in (given, groups)
        )
        return cls(train, holdout, table, contents, given_names, grouping, n_generators)

    @property
    def real(self) -> Real:
        return Real(self.table.sample == 0, self.table.groups)

    @property
    def ignored(self) -> list[str]:
        read = {field.column.name for field in self.table.fields}.union(self.grouping)
        return [column.name for column in self.table.types if column.name not in read]

    def choice(self, *frames: Frame) -> Choice:
        """What makes a table of these frames use the columns that the real rows use, and no others."""
        columns = [column for column in self.table.columns if all(_has(f, column.name) for f in frames)]
        unused = [column.name for column in self.table.types if column.left_out]
        return Choice(
            [name for name in (*unused, *self.added) if any(_has(frame, name) for frame in frames)],
            [column.name for column in columns if column.kind not in ITEM_KINDS],
            [column.name for column in columns if column.kind == "text"],
        )

    def candidate(self, frame: Frame) -> Candidate:
        choice = self.choice(self.holdout, frame)
        compared = [column.name for column in self.table.columns]
        gone = [name for name in compared if not _has(frame, name)]
        if set(compared) <= {*gone, *self.given}:
            raise InputError(
                f"{frame.label} has none of the columns to judge: {listed(compared)}. Give its columns the "
                "names that the training rows have."
            )
        if lacking := [name for name in self.given if name in gone]:
            raise InputError(f"{frame.label} lacks {quoted(lacking[0])}, so that column cannot be given.")
        frames, contents = [self.train, self.holdout, frame], Contents(choice.text, self.embedder(choice))
        table = build_table(frames, self.ignored, choice.include, None, contents)[0]

        wanted = set(compared) - set(self.given)
        searched = [c for c, column in enumerate(table.columns) if column.name in wanted]
        names = {field.column.name for field in self.table.fields if self._is_personal(field)}
        if len(searched) == 1:
            names -= wanted  # Its cells are the rows.
        personal = [field for field in table.fields if field.column.name in names.union(self.grouping)]
        return Candidate(frame, table, choice, searched, personal, gone, self._groups(table))

    def embedder(self, choice: Choice) -> Embedder | None:
        """None for a generator that lacks every column that the embedder is for."""
        images = any(column.kind == "image" for column in self.table.columns)
        return self.contents.embedder if choice.text or images else None

    def _is_personal(self, field: Field) -> bool:
        if field.role != "compared":
            return field.role in ("identifier", "text", "row_number")
        named = len(field.column.levels) >= _MOSTLY_DISTINCT * len(self.table.values)
        return field.column.name not in self.given and (named or field.column.kind in ITEM_KINDS)

    def _groups(self, table: Table) -> tuple[np.ndarray, np.ndarray] | None:
        """A generator's groups are its own, whatever it calls them. A row without one is a group."""
        if self.table.groups is None:
            return None
        part = next(field.parts[-1] for field in table.fields if field.column.name in self.grouping)
        labels = np.full(table.sizes[-1], np.nan) if part is None else part.values
        own = np.unique(labels, return_inverse=True, equal_nan=False)[1]
        return self.table.split(self.table.groups)[1], own + self.table.groups.max() + 1


def _has(frame: Frame, name: str) -> bool:
    return bool(lookup(name, frame.names))


def _require_whole_groups(groups: list[np.ndarray]) -> None:
    shared = len(np.intersect1d(groups[0], groups[1]))
    if shared:
        raise InputError(
            f"{count(shared, 'group is', 'groups are')} in both the training rows and the holdout. Hold out "
            "whole groups or, if rows were held out at random, leave out groups= (--groups)."
        )
