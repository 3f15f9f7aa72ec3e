"""The real rows settle which columns count, so that every generator is judged on the same ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._arguments import require_two_rows
from ..._engine.workers import Workers
from ..._errors import InputError
from ..._report.text import count, listed, quoted
from ..._sources.frame import Frame, as_file
from ..._sources.names import by_name, lookup, match_columns, select
from ..._sources.source import Source
from ..._table.load import build_table
from ..._table.roles import Roles
from ..._table.subjects import subject_codes, subjects_of
from ..._table.table import ITEM_KINDS, Field, Table
from .matches import Real
from .values import MOSTLY_DISTINCT


def named_sources(synthetic: Any) -> dict[str, Any]:
    """Return the generators' tables by name. A mapping is never read as the columns of one table."""
    if isinstance(synthetic, Mapping):
        sources = {str(name): source for name, source in synthetic.items()}
        if not sources or len(sources) < len(synthetic):
            raise InputError('Give at least one synthetic table, each under its own name: {"name": table}.')
        return sources
    if isinstance(synthetic, list | tuple) and any(as_file(e) or len(np.shape(e)) > 1 for e in synthetic[:1]):
        raise InputError('Give several synthetic tables by name, as in {"first": table, "second": table}.')
    return {str(as_file(synthetic) or "synthetic"): synthetic}


def open_source(data: Any, label: str, workers: Workers, like: Source | None = None) -> Source:
    """Open a table. Columns that are matched by position take the names of `like`."""
    source = Source.of(data, label, workers)
    require_two_rows(source.title, source.n_rows)
    if like is None or by_name(like.head.names, like.head.named, source.head.names, source.head.named):
        return source
    match_columns(like.head, source.head)
    return source.named_like(like.head)


def added_columns(names: Sequence[str], real: list[Source], synthetic: list[Source]) -> tuple[str, ...]:
    """Return those of `names` that only generators have."""
    absent = [name for name in names if not any(_has(source.head, name) for source in real)]
    return tuple(name for name in absent if any(_has(source.head, name) for source in synthetic))


@dataclass(frozen=True)
class Candidate:
    """One generator's rows after the training rows and the holdout.

    Attributes:
        searched: The columns of `table` in which rows are matched.
        personal: The columns whose cells are matched one by one, such as identifiers, texts and numbers.
        gone: The compared columns that it lacks.
        roles: Those under which it is compared with the holdout, on the columns that the real rows use.
        subjects: Those of the holdout's rows and of its own, if a real column plainly names subjects.
    """

    table: Table
    roles: Roles
    searched: list[int]
    personal: list[Field]
    gone: list[str]
    subjects: Sequence[np.ndarray]


@dataclass(frozen=True)
class RealRows:
    """The training rows and the holdout. `given` and `grouping` hold names as `table` spells them."""

    train: Frame
    holdout: Frame
    table: Table
    roles: Roles
    given: list[str]
    grouping: list[str]
    n_generators: int
    added: tuple[str, ...] = ()  # ignored columns that only generators have

    @classmethod
    def of(cls, train: Frame, holdout: Frame, roles: Roles, n_generators: int) -> "RealRows":
        if roles.groups is not None and not roles.grouping:
            raise InputError("groups must be the name of a column. Add the labels to the tables as a column.")
        table = build_table([train, holdout], roles)[0]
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
            for wanted in (roles.given, roles.grouping)
        )
        return cls(train, holdout, table, roles, given_names, grouping, n_generators)

    @property
    def real(self) -> Real:
        subjects = subjects_of(self.table)
        return Real(self.table.sample == 0, self.table.groups, np.concatenate(subjects) if subjects else None)

    @property
    def ignored(self) -> list[str]:
        read = {field.column.name for field in self.table.fields}.union(self.grouping)
        return [column.name for column in self.table.types if column.name not in read]

    def _roles_for(self, frame: Frame) -> Roles:
        """Return roles under which a generator uses the columns that the real rows use, and no others."""
        frames = self.holdout, frame
        columns = [column for column in self.table.columns if _has(frame, column.name)]
        # Identifiers and the like are checked for breaks, but a generator is free to leave them out.
        left_out = {
            field.column.name: (field.role, field.left_out)
            for field in self.table.fields
            if field.left_out and all(field.parts) and _has(frame, field.column.name)
        }
        unused = [c.name for c in self.table.types if c.left_out and c.name not in left_out]
        text = tuple(column.name for column in columns if column.kind == "text")
        # A generator may lack every column that the embedder is for.
        embeds = text or any(column.kind == "image" for column in self.table.columns)
        return Roles(
            ignore=tuple(name for name in (*unused, *self.added) if any(_has(f, name) for f in frames)),
            include=tuple(column.name for column in columns if column.kind not in ITEM_KINDS),
            given=tuple(self.given),
            text=text,
            items=True,
            embedder=self.roles.embedder if embeds else None,
            left_out=left_out,
        )

    def candidate(self, frame: Frame) -> Candidate:
        roles = self._roles_for(frame)
        compared = [column.name for column in self.table.columns]
        gone = [name for name in compared if not _has(frame, name)]
        if set(compared) <= {*gone, *self.given}:
            raise InputError(
                f"{frame.label} has none of the columns to judge: {listed(compared)}. Give its columns the "
                "names that the training rows have."
            )
        if lacking := [name for name in self.given if name in gone]:
            raise InputError(f"{frame.label} lacks {quoted(lacking[0])}, so that column cannot be given.")
        table = build_table([self.train, self.holdout, frame], replace(roles, ignore=tuple(self.ignored)))[0]

        wanted = set(compared) - set(self.given)
        searched = [c for c, column in enumerate(table.columns) if column.name in wanted]
        names = {field.column.name for field in self.table.fields if self._is_personal(field)}
        if len(searched) == 1:
            names -= wanted  # Its cells are the rows.
        personal = [field for field in table.fields if field.column.name in names.union(self.grouping)]
        personal += _renamed(personal, table)
        groups = None if self.table.groups is None else self._subjects(table, self.grouping[0])
        subjects = self._subjects(table, self.table.subject) if self.table.subject else ()
        roles = replace(roles, groups=groups, infers_design=self.roles.infers_design)
        return Candidate(table, roles, searched, personal, gone, subjects)

    def _is_personal(self, field: Field) -> bool:
        if field.role != "compared":
            return field.role in ("identifier", "text", "row_number", "period")
        named = len(field.column.levels) >= MOSTLY_DISTINCT * len(self.table.values)
        kinds = "number", "date", *ITEM_KINDS
        return field.column.name not in self.given and (named or field.column.kind in kinds)

    def _subjects(self, table: Table, key: str) -> list[np.ndarray]:
        """Return the subjects of the holdout and of the generator, with no code in common between them."""
        parts = next(field.parts for field in table.fields if field.column.name == key)
        sides = zip(parts[1:], table.sizes[1:], strict=True)
        return subject_codes([part.values if part else np.full(size, np.nan) for part, size in sides])


def _renamed(personal: Sequence[Field], table: Table) -> list[Field]:
    """Pair each real column that the generator lacks with each that only it has, which may be its alias."""
    added = [field for field in table.fields if not any(field.parts[:-1])]
    return [
        replace(new, role="lone", parts=(*lacked.parts[:-1], new.parts[-1]))
        for lacked in personal
        for new in added
        if lacked.parts[-1] is None and new.column.kind == lacked.column.kind
    ]


def _has(frame: Frame, name: str) -> bool:
    return bool(lookup(name, frame.names))


def _require_whole_groups(groups: list[np.ndarray]) -> None:
    shared = len(np.intersect1d(groups[0], groups[1]))
    if shared:
        raise InputError(
            f"{count(shared, 'group is', 'groups are')} in both the training rows and the holdout. Hold out "
            "whole groups or, if rows were held out at random, leave out groups= (--groups)."
        )
