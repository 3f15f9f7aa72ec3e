"""The samples of a task as typed columns, whether they are held in memory or streamed from files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._arguments import require_two_rows
from .._engine.jit import declare_size
from .._engine.workers import Workers
from .._errors import InputError
from .._report.text import listed
from .._sources.frame import Frame, sample_labels
from .._sources.names import match_columns, select
from .._sources.source import Source, by_table, opened, read_together, should_stream
from .copies import Copies, without_copies
from .counts import Counted, Positions, repeated_sources
from .groups import group_codes
from .items.known import item_columns, knowing, with_items
from .load import build_table, type_columns
from .pairing import with_key
from .roles import Roles
from .schema import Schema
from .stream import HeldSample, Partition, partitions, read_subsample
from .subjects import subject_codes, subjects_of
from .table import ITEM_KINDS, Column, Table
from .weights import survey_weights

# Bounds on the subsample that explanations come from, and on the pool that the views are fitted to.
_SAMPLE_VALUES = 2**23
_SAMPLE_ROWS = 2**13, 2**18  # at least, at most
_POOL_VALUES = 2**22
_POOL_ROWS = 2**11, 2**15
# The same for the leading rows that are searched for dependence between neighbours.
_HEAD_VALUES = 2**21
_HEAD_ROWS = 2**10, 2**14
# A sample this many times smaller than the largest gets extra rows in the subsample, up to this share of it.
_MUCH_SMALLER = 4
_EXTRA_SHARE = 1 / 8


class _Draw(NamedTuple):
    """The rows of the subsample, by their pooled numbers."""

    rows: np.ndarray  # sorted
    blind: np.ndarray  # those drawn without regard to their sample, in the order of the draw

    @classmethod
    def of(cls, sizes: Sequence[int], width: int, rng: np.random.Generator) -> Self:
        total = sum(sizes)
        size = int(np.clip(_SAMPLE_VALUES >> (width - 1).bit_length(), *_SAMPLE_ROWS))
        blind = rng.choice(total, min(size, total), replace=False)
        rows = np.sort(blind)
        small = [sample for sample, count in enumerate(sizes) if _MUCH_SMALLER * count < max(sizes)]
        for sample in small if size < total else ():
            count = min(sizes[sample], int(_EXTRA_SHARE * size / len(small)))
            rows = np.union1d(rows, rng.choice(sizes[sample], count, replace=False) + sum(sizes[:sample]))
        return cls(rows, blind)

    def pool(self, subsample: Table) -> np.ndarray:
        """Return the values of the first blind rows. Only these may shape the test, or it is not exact."""
        count = np.clip(_POOL_VALUES // len(subsample.columns), *_POOL_ROWS)
        return without_copies(subsample.values[np.searchsorted(self.rows, self.blind[:count])])


class SampleRows(NamedTuple):
    """One sample's rows in the subsample."""

    values: np.ndarray
    rows: np.ndarray  # their numbers within that sample


@dataclass(frozen=True)
class Dataset:
    """Any number of samples with the same columns. Pooled rows are numbered one sample after another.

    Attributes:
        sizes: The rows in each sample.
        subsample: All the rows, or a random sample of them, in their own order.
        rows: The pooled number of each row of the subsample.
        pool: The values of shuffled rows that were drawn without regard to their sample.
        whole: All the rows, or None if they are streamed.
        partitions: The pieces of the files, if they are streamed.
        groups: For each sample, the code of each row's cluster. Empty if the rows have no groups.
        subjects: The same for the subjects that a column plainly names, though the user gave no groups.
        correlation_time: The consecutive rows that are worth one, if the rows were found to be a series.
        positions: For each sample, where its rows lie in the user's table, if all are groups of one table.
        weights: For each sample, the survey weight of each row. Empty if the weights do not vary.
        counted: The samples as they were given, if they have counts. All else describes the repeated rows.
        kept: For each sample, where its rows lie among those given, if some of weight 0 were left out.
    """

    roles: Roles
    sizes: tuple[int, ...]
    subsample: Table
    rows: np.ndarray
    pool: np.ndarray
    whole: Table | None
    partitions: Sequence[Partition | HeldSample] = ()
    groups: Sequence[np.ndarray] = ()
    subjects: Sequence[np.ndarray] = ()
    correlation_time: float | None = None
    positions: Sequence[Positions] = ()
    weights: Sequence[np.ndarray] = ()
    counted: Sequence[Counted] = ()
    kept: Sequence[np.ndarray] = ()

    @classmethod
    def open(
        cls,
        inputs: Sequence[Any],
        roles: Roles,
        workers: Workers,
        rng: np.random.Generator,
        every_row: bool = False,
    ) -> Self:
        """Read one sample from each input, or prepare to stream them all if they are large files.

        Rows of weight 0 are no part of their sample, and are left out unless `every_row` is asked for.
        """
        inputs = list(map(opened, inputs))
        stream, labels = should_stream(*inputs), sample_labels(len(inputs))
        sources = [
            Source.of(data, label, workers, stream) for data, label in zip(inputs, labels, strict=True)
        ]
        of_groups = len(by_table(sources)) == 1 and all(source.rows is not None for source in sources)
        counted = [] if roles.counts is None else Counted.read(roles.counts, sources)
        if counted:
            sources = repeated_sources(counted, sources)
        for source in sources:
            require_two_rows(source.title, source.n_rows)
        roles = with_key(roles, sources)
        weights = survey_weights(roles.weights, sources)
        kept = [] if every_row or all(map(np.all, weights)) else list(map(np.flatnonzero, weights))
        if kept:
            if not roles.grouping and (codes := group_codes(roles, sources)) is not None:
                parts = np.split(codes, np.cumsum(list(map(len, weights)))[:-1])
                roles = replace(roles, groups=[part[rows] for part, rows in zip(parts, kept, strict=True)])
            sources = [source.take(rows) for source, rows in zip(sources, kept, strict=True)]
            weights = [weight[rows] for weight, rows in zip(weights, kept, strict=True)]
        declare_size(sum(source.n_rows for source in sources), len(sources[0].head.names))
        if any(source.streamed for source in sources):
            dataset = cls._streamed(sources, roles, rng)
        else:
            dataset = cls.of(build_table([source.frame() for source in sources], roles)[0], roles, rng)
        positions: Sequence[Positions] = (counted or [s.positions for s in sources]) if of_groups else ()
        return replace(dataset, positions=positions, weights=weights, counted=counted, kept=kept)

    @classmethod
    def of(cls, table: Table, roles: Roles, rng: np.random.Generator) -> Self:
        """Wrap a table that is already in memory."""
        declare_size(*table.values.shape)
        draw = _Draw.of(table.sizes, max(len(table.types), len(table.columns)), rng)
        subsample = _some_rows(table, draw.rows) if len(draw.rows) < len(table.values) else table
        pool = draw.pool(subsample)
        columns = with_items(table, pool, roles.embedder, rng)
        groups = () if table.groups is None else table.split(table.groups)
        subsample, whole = (replace(some, columns=columns) for some in (subsample, table))
        return cls(
            roles, table.sizes, subsample, draw.rows, pool, whole, groups=groups, subjects=subjects_of(table)
        )

    @classmethod
    def _streamed(cls, sources: list[Source], roles: Roles, rng: np.random.Generator) -> Self:
        heads, sizes = [source.head for source in sources], tuple(source.n_rows for source in sources)
        _require_known_names(heads, roles)
        draw, starts = _Draw.of(sizes, len(heads[0].names), rng), np.cumsum([0, *sizes])[:-1]
        chosen = np.split(draw.rows, draw.rows.searchsorted(starts[1:]))
        drawn = [s.take(rows - start) for s, rows, start in zip(sources, chosen, starts, strict=True)]
        frames = roles.prepared(read_together(drawn, read_subsample))
        subsample, schema, round_off = type_columns(frames, roles)
        cut, pool = partitions(sources, frames, schema, round_off), draw.pool(subsample)
        columns = with_items(subsample, pool, roles.embedder, rng)
        for partition in cut if item_columns(columns) else ():
            if any(portion.start < _head_rows(len(columns)) for portion in partition.portions):
                for _, table in partition.tables():
                    columns = knowing(columns, table.fields)
        codes = group_codes(roles, sources)
        groups = () if codes is None else np.split(codes, starts[1:])
        subjects = _read_subjects(subsample, sources, frames, schema)
        subsample = replace(subsample, columns=columns)
        return cls(roles, sizes, subsample, draw.rows, pool, None, cut, groups, subjects)

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.subsample.columns

    @property
    def of_groups(self) -> bool:
        """Whether the samples are groups of one table, of which none came before another."""
        return bool(self.positions)

    @property
    def is_subsampled(self) -> bool:
        """Whether the subsample lacks some rows."""
        return len(self.rows) < sum(self.sizes)

    @cached_property
    def copies(self) -> Copies:
        """The equal rows within the subsample."""
        return Copies.of(self.subsample.values, self.subsample.sample)

    def pieces(self) -> Sequence[Partition | HeldSample]:
        """Return pieces that cover every row once, with each sample's rows in order."""
        return self.partitions or [HeldSample(self.rows_in_memory()[0], s) for s in range(len(self.sizes))]

    def rows_in_memory(self) -> tuple[Table, list[np.ndarray]]:
        """Return all the rows that are in memory, and for each sample their numbers within it."""
        if self.whole is not None:
            return self.whole, [np.arange(size) for size in self.sizes]
        return self.subsample, [self.part(sample).rows for sample in range(len(self.sizes))]

    def require_no_weighted_items(self) -> None:
        """Refuse weights for columns whose descriptions could not take them."""
        if self.weights and (names := [c.name for c in self.columns if c.kind in ITEM_KINDS]):
            raise InputError(
                f"weights cannot be combined with texts, vectors or images. Leave out {listed(names)} with "
                "ignore= (--ignore)."
            )

    def part(self, sample: int) -> SampleRows:
        table = self.subsample
        rows = table.split(self.rows)[sample] - sum(self.sizes[:sample])
        return SampleRows(table.split(table.values)[sample], rows)

    @cached_property
    def heads(self) -> list[np.ndarray]:
        """The values of each sample's first rows, which are enough to show dependence between neighbours."""
        count = _head_rows(len(self.columns))
        if self.whole is not None:
            return [values[:count] for values in self.whole.split(self.whole.values)]
        parts: list[list[np.ndarray]] = [[] for _ in self.sizes]
        for piece in self.partitions:
            if any(portion.start < count for portion in piece.portions):
                for portion, table in piece.tables():
                    parts[portion.sample].append(table.values[: max(count - portion.start, 0)].copy())
        return list(map(np.concatenate, parts))

    def values(self, columns: Sequence[int], workers: Workers) -> np.ndarray:
        """Return some compared columns for all the pooled rows. Files are passed over once for this."""
        if self.whole is not None:
            return self.whole.values[:, columns]
        values, starts = np.empty((sum(self.sizes), len(columns))), np.cumsum([0, *self.sizes])
        for portions in workers.map(_load, None, (partition.only(columns) for partition in self.partitions)):
            for (sample, start), rows in portions:
                values[starts[sample] + start :][: len(rows)] = rows
        return values

    def held(self) -> Self:
        """Return the same samples with the values of every row in memory."""
        if self.whole is not None:
            return self
        values, columns = np.empty((sum(self.sizes), len(self.columns))), self.columns
        for partition in self.partitions:
            for (sample, start, *_), table in partition.tables():
                values[sum(self.sizes[:sample]) + start :][: len(table.values)] = table.values
                columns = knowing(columns, table.fields)
        subsample = replace(self.subsample, columns=columns)
        return replace(self, subsample=subsample, whole=replace(subsample, values=values, sizes=self.sizes))

    def narrowed(self, kept: np.ndarray) -> Self:
        """Keep only the sorted rows `kept` of the subsample, with no others at hand."""
        return replace(
            self, subsample=_some_rows(self.subsample, kept), rows=self.rows[kept], whole=None, counted=()
        )

    def numbers(self, sample: int, rows: Any) -> list[int]:
        """Return the numbers by which a reader knows some rows of a sample."""
        rows = np.asarray(rows, np.int64)
        positions = self.positions or self.counted or self.kept
        return list(dict.fromkeys((positions[sample][rows] if positions else rows).tolist()))

    def place(self, sample: int) -> str:
        """Say in words what those numbers count within."""
        return "the table" if self.positions else f"the {('first', 'second')[sample]} sample"


def _read_subjects(
    subsample: Table, sources: list[Source], frames: list[Frame], schema: Schema
) -> list[np.ndarray]:
    """Read the column that names the subjects, for every row of the streamed sources."""
    key = next((column for column in schema.others if column.coding.column.name == subsample.subject), None)
    if key is None:
        return []
    names = {id(s.pieces): frame.names[j] for s, frame, j in zip(sources, frames, key.indices, strict=True)}
    stored = read_together(sources, lambda source: source.frame([names[id(source.pieces)]]))
    return subject_codes([key.read(frame, 0, sample).values for sample, frame in enumerate(stored)])


def _head_rows(width: int) -> int:
    return int(np.clip(_HEAD_VALUES // width, *_HEAD_ROWS))


def _load(_: None, partition: Partition | HeldSample) -> list[tuple[tuple[int, int], np.ndarray]]:
    return [((portion.sample, portion.start), table.values) for portion, table in partition.tables()]


def _some_rows(table: Table, rows: np.ndarray) -> Table:
    sizes = np.diff(np.searchsorted(rows, np.cumsum([0, *table.sizes])))
    return replace(table, values=table.values[rows], sizes=tuple(sizes.tolist()), groups=None)


def _require_known_names(heads: Sequence[Frame], roles: Roles) -> None:
    """Refuse unknown names and mismatched columns now, so that the error need not wait for a pass."""
    for head in heads[1:]:
        match_columns(heads[0], head)
    select(roles.ignore, heads, "to ignore")
    select(roles.include, heads, "to include")
    select(roles.given, heads, "to adjust for")
    select(roles.grouping, heads, "to take the groups from")
