"""From a user's table to the `ModelRows` that a density is fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from .._engine.median import row_hashes
from .._errors import InputError
from .._inference.autocorrelation import correlation_times
from .._notes import Note
from .._report.text import listed
from .._sources.frame import Frame, positions
from .._sources.names import lookup, select
from .._sources.pieces import Piece
from .._sources.source import Source, as_frame, opened, places_in_piece, should_stream
from .._table.cells import read_cells
from .._table.coding import encode
from .._table.counts import repeated_frames
from .._table.groups import group_codes
from .._table.kinds import decide
from .._table.load import build_table
from .._table.numeric import FILL_OR_IGNORE, refuse_non_finite
from .._table.roles import Roles, is_column_name
from .._table.schema import Schema, SchemaColumn
from .._table.stream import overview
from .._table.table import Column, Table
from .._table.weights import survey_weights
from ._cautions import CAUTION_ROWS, TableHead, cautions, too_slow
from ._dependence import (
    Dependence,
    along_series,
    among_copies,
    among_subjects,
    infer_dependence,
    number_columns,
    typed_table,
)
from ._hidden.ratios import require_network
from ._preparation import Preparation
from ._rows import ModelRows, in_memory, is_matrix, refuse_constant, shared_rows
from ._units import FEWEST_UNITS

if TYPE_CHECKING:
    from ._density import Density

_FEWEST_SHARED_ROWS = 3


@dataclass(frozen=True)
class RowReader:
    """Reads tables for a family with these settings, as the `roles` say.

    Attributes:
        coefficients_only: No notes or tests will be given, as along a path. The same columns are fitted and
            the same tables refused, but nothing looks for the rows' dependence or for other doubts.
    """

    family: "type[Density]"
    settings: dict[str, Any]
    roles: Roles
    coefficients_only: bool = False

    def __post_init__(self) -> None:
        given = dict.fromkeys((*self.roles.given, *self.family.covariates(self.settings)))
        object.__setattr__(self, "roles", replace(self.roles, given=tuple(given)))

    @property
    def incomplete(self) -> str:
        return self.settings.get("incomplete", "error")

    @property
    def seeks_dependence(self) -> bool:
        return self.roles.infers_design and not self.coefficients_only

    def open(self, data: Any) -> ModelRows:
        """Read training rows. They stay on disk if they are many, and need no preparation."""
        return self.family.denoised(self._open(data))

    def _open(self, data: Any) -> ModelRows:
        family, roles = self.family, self.roles
        if roles.given and family.GIVEN == "refuse":
            raise InputError(
                f"{family.FAMILY} cannot adjust for covariates. Fit them as columns, fit each category "
                "apart, or use GaussianGraph, PairwiseMRF or MixedGraph."
            )
        prepared = roles.given or self.settings.get("transform") or self.incomplete != "error"
        described = any(role is not None for role in (roles.groups, roles.weights, roles.counts))
        plain = not (prepared or described or roles.ordered)
        rows = None
        if is_matrix(data) and plain:
            rows = in_memory(data, positions(data.shape[1]))
            if self.seeks_dependence:
                rows = replace(rows, dependence=infer_dependence(data, number_columns(rows.names)))
        elif plain and family.STREAMS and should_stream(data := opened(data)):
            rows = self._streamed(Source.of(data, "x"))
        if rows is None:
            return self.samples([as_frame(data, "x")])[0]
        head = np.asarray(rows.loaders[0]()[:CAUTION_ROWS], np.float64)
        return replace(rows, notes=(*rows.notes, *self._cautions(rows.names, head)))

    def _cautions(self, names: Sequence[str], head: np.ndarray) -> list[Note]:
        compositions = "fit" if self.settings.get("transform") == "log-ratio" else self.family.COMPOSITIONS
        table = TableHead(names, head, self.settings, compositions)
        return cautions(table, refusals_only=self.coefficients_only)

    def samples(self, frames: Sequence[Frame]) -> list[ModelRows]:
        """Read tables with their shared columns coded alike. Each is ranked and adjusted by itself."""
        if self.roles.counts is not None:
            frames = repeated_frames(self.roles.counts, frames)
        weights = self._weights(frames) or [None] * len(frames)
        whole, table, preparation = self._columns(frames)
        return [
            self._prepared(frame, whole, table, i, preparation, weights[i]) for i, frame in enumerate(frames)
        ]

    def _weights(self, frames: Sequence[Frame]) -> Sequence[np.ndarray | None]:
        if self.roles.weights is None:
            return []
        if not self.family.SURVEY_WEIGHTS:
            raise InputError(
                f"{self.family.FAMILY} cannot take survey weights. Use PairwiseMRF, or GaussianGraph with "
                'transform="rank" (--transform rank) for skew and ratings. If the numbers count equal rows, '
                "give counts= (--counts)."
            )
        if self.incomplete == "model":
            raise InputError(
                'Blanks cannot be modelled with survey weights. Use incomplete="drop" (--incomplete drop).'
            )
        return survey_weights(self.roles.weights, [Source.of(frame, frame.label) for frame in frames])

    def reopen(self, data: Any, density: "Density", *, against_model: bool = False) -> ModelRows:
        """Read rows, and prepare them just as the training rows of `density` were."""
        frame, preparation = as_frame(data, "x"), density.preparation
        groups = group_codes(self.roles, [Source.of(frame, "x")])
        values = density.values(frame)
        kept, notes = self._usable(values, len(preparation.given), frame.label)
        groups = None if groups is None else groups[kept]
        rows = _assembled(values[kept], density.names, preparation, groups, self.roles.ordered, notes)
        if not self.roles.infers_design:
            return rows
        columns = preparation.schema.columns if preparation.schema else number_columns(density.names)
        x, table = rows.with_blanks(), typed_table(frame, density.names, preparation.given)
        dependence = infer_dependence(x, columns[: x.shape[1]], table, 0, kept, against_model=against_model)
        return replace(rows, dependence=dependence)

    def _streamed(self, source: Source) -> ModelRows | None:
        """Return None if a column names subjects and has blanks, which can only be read in memory."""
        typed, n = overview(source), source.n_rows
        whole, table, preparation = self._columns([typed])
        schema = cast(Schema, preparation.schema)
        stored = [typed.names[column.indices[0]] for column in schema.sources]

        def load(piece: Piece, finite: bool = True) -> np.ndarray:
            frame = piece.read()
            indices = places_in_piece(frame, stored)
            values = schema.values(frame, indices)
            if finite and not np.isfinite(values).all():
                kept = np.sum([_kept(load(other, False), 0).sum(axis=1) for other in source.pieces], axis=0)
                options = f". {self._options(kept, n)}" if kept[0] < n else ""
                refuse_non_finite(values, frame, indices, FILL_OR_IGNORE + options)
            return values

        loaders = [partial(load, piece) for piece in source.pieces if piece.n_rows]
        names = tuple(column.name for column in schema.columns)
        rows = ModelRows(names, n, loaders, table.notes, preparation, streamed=True)
        if not self.seeks_dependence:
            return rows
        if table.subject:
            try:
                groups = cast(np.ndarray, group_codes(Roles(groups=table.subject), [source]))
            except InputError:
                return None
            return replace(rows, dependence=Dependence.of_subjects(table.subject, groups))
        head, columns = loaders[0](), schema.columns
        if spread := along_series(table.values, columns, whole):
            spread = spread._replace(time=(spread.time or 1) * n / len(table.values))
        dependence = (
            spread
            or along_series(head, columns, typed_table(source.pieces[0].read(), stored))
            or among_copies(head, lambda: np.concatenate([row_hashes(x) for _, x in rows.chunks("Reading")]))
        )
        return replace(rows, dependence=dependence)

    def _columns(self, frames: Sequence[Frame]) -> tuple[Table, Table, Preparation]:
        """Return all the columns, then those that the family can fit and the covariates, and their coding."""
        frame, roles, mixed = frames[0], self.roles, self.family.CATEGORIES
        table, schema = build_table(frames, roles)
        given, included, grouping = (
            select(names, frames, "to use")[0] for names in (roles.given, roles.include, roles.grouping)
        )
        if given & grouping:
            table, schema = _with_category(table, schema, frames, frame.names[min(grouping)])
        places, columns = [source.indices[0] for source in schema.sources], table.columns
        if lost := given - set(places):
            raise InputError(
                f"{listed([frame.names[j] for j in sorted(lost)])} cannot be adjusted for: a covariate must "
                "have values, in every table."
            )
        kinds = ("number", "boolean", "category") if mixed else ("number", "boolean")
        covariates = [j for j, place in enumerate(places) if place in given]
        usable = [j for j, place in enumerate(places) if place not in given and columns[j].kind in kinds]
        order, notes = usable + covariates, table.notes
        if others := sorted(set(range(len(places))) - set(order)):
            names = listed([columns[j].name for j in others], 30)
            rule = f"only {'numbers and categories' if mixed else 'numbers'} can be used."
            if any(columns[j].kind == "category" for j in others):
                rule += " To fit categories, use MixedGraph (--family mixed)."
            if not usable or included & {places[j] for j in others}:
                what = "dates" if mixed else "text or dates"
                raise InputError(f"{frame.label} has {what} in {names}, and {rule}")
            notes += (Note(f"Left out {names}: {rule}", "left_out"),)
        if not usable:
            raise InputError("Every column is a covariate, so none is left to fit. Adjust for fewer.")

        schema = replace(schema, sources=tuple(schema.sources[j] for j in order), others=())
        groups, weights, counts = map(_saved_role, (roles.groups, roles.weights, roles.counts))
        values = table.values[:, order] if others or covariates else table.values
        preparation = Preparation(schema, tuple(columns[j].name for j in covariates), groups, roles.ordered)
        preparation = replace(preparation, weights=weights, counts=counts)
        fitted = replace(table, columns=schema.columns, values=values, notes=notes, fields=())
        return table, fitted, preparation

    def _prepared(
        self,
        frame: Frame,
        whole: Table,
        table: Table,
        sample: int,
        preparation: Preparation,
        weights: np.ndarray | None,
    ) -> ModelRows:
        """Check one sample of the table, then rank it and adjust it. `whole` also has the unused columns."""
        family, columns, count = self.family, table.columns, len(preparation.given)
        values = table.split(table.values)[sample]
        indices = [source.indices[sample] for source in cast(Schema, preparation.schema).sources]
        if self.incomplete == "error" and np.isnan(values).any():
            options = self._options(_kept(values, count).sum(axis=1), len(values))
            options += f" of those with {frame.title}" if frame.title else ""
            refuse_non_finite(values, frame, indices, f"Fill it in, or leave the column out. {options}")
        if np.isinf(values).any():
            refuse_non_finite(
                np.where(np.isinf(values), values, 0), frame, indices, "Correct it, or blank it"
            )
        kept, dropped = self._usable(values, count, frame.label)
        if weights is not None:
            kept = kept & (weights > 0)
            if not kept.any():
                raise InputError(f"Every row of {frame.label} that has a weight has blanks. Fill them in.")
            weights = weights[kept]
        values = values if kept.all() else values[kept]
        groups = None if table.groups is None else table.split(table.groups)[sample][kept]

        for column, cells in zip(columns, values.T, strict=True):
            if family.CATEGORIES and column.levels and len(cells) > 1 and not np.ptp(cells):
                level = column.levels[int(cells[0])]
                raise InputError(f"Column {column.name!r} is always {level!r}. Leave it out.")
        modelled = columns[: len(columns) - count]
        names = [column.name for column in (modelled if family.GIVEN == "adjust" else columns)]
        numbers = [j for j, column in enumerate(modelled) if column.kind != "category"]
        head = values[:CAUTION_ROWS, numbers]
        doubts = self._cautions([names[j] for j in numbers], head)
        notes = [*table.notes, *dropped, *doubts]
        if len(values) > 1 and (count or self.incomplete == "model"):
            _refuse_unfit(values[:, : len(modelled)], modelled)
        if self.settings.get("transform") == "log-ratio":
            require_network(values[:, : len(names)], names)
            preparation = replace(preparation, log_ratios=True)
        elif self.settings.get("transform"):
            preparation = preparation.ranking(values, columns, weights)
        if count and family.GIVEN == "adjust":
            subjects = among_subjects(whole, sample, kept)
            preparation = preparation.adjusting(values, subjects.groups if subjects else groups)
        rows = _assembled(values, names, preparation, groups, self.roles.ordered, notes).weighted(weights)
        if rows.covariates is not None:
            _refuse_explained(rows, preparation)
        if not self.seeks_dependence:
            return rows
        x = values if rows.covariates is None and not preparation.log_ratios else rows.with_blanks()
        return replace(rows, dependence=infer_dependence(x, columns[: x.shape[1]], whole, sample, kept))

    def _options(self, kept: Sequence[int] | np.ndarray, n: int) -> str:
        family = "" if self.family.MODELS_BLANKS else " in GaussianGraph"
        return (
            f'Or say what to do with blanks: incomplete="drop" (--incomplete drop) keeps {kept[0]:,} of the '
            f'{n:,} rows, and incomplete="model" (--incomplete model){family} keeps {kept[1]:,}'
        )

    def _usable(self, values: np.ndarray, n_given: int, label: str) -> tuple[np.ndarray, list[Note]]:
        """Return a mask of the rows to keep, and notes on what became of the incomplete ones."""
        if not np.isnan(values).any():
            return np.ones(len(values), bool), []
        n, (complete, informative) = len(values), _kept(values, n_given)
        kept = informative if self.incomplete == "model" else complete
        if self.incomplete == "error" or not kept.any():
            options = self._options([complete.sum(), informative.sum()], n)
            raise InputError(
                f"{label} has blanks (NaN). Fill them in, or leave their columns out. {options}."
            )
        notes = []
        if not kept.all():
            why = "are empty or lack a covariate" if self.incomplete == "model" else "have blanks"
            notes.append(Note(f"Dropped {n - kept.sum():,} of {n:,} rows, which {why}."))
        return kept, notes


def _saved_role(role: Any) -> str | bool | None:
    """Return the column's name, True for an array, or None if there is neither."""
    return str(role) if is_column_name(role) else role is not None or None


def _with_category(table: Table, schema: Schema, frames: Sequence[Frame], name: str) -> tuple[Table, Schema]:
    """Add the column that names the groups, as a category even if it holds numbers."""
    indices = tuple(lookup(name, frame.names)[0] for frame in frames)
    cells = list(map(read_cells, frames, indices))
    coding, _ = decide(name, cells, category=True)
    source = SchemaColumn(coding, indices, tuple(sample.conventions for sample in cells))
    schema = replace(schema, sources=(*schema.sources, source))
    codes = np.concatenate([encode(coding, sample).values for sample in cells])
    return replace(table, columns=schema.columns, values=np.column_stack([table.values, codes])), schema


def _kept(values: np.ndarray, n_given: int) -> np.ndarray:
    """Return two masks: of the rows that "drop" keeps, and of those that "model" keeps."""
    modelled, covariates = np.split(np.isnan(values), [values.shape[1] - n_given], axis=1)
    return np.array([~modelled.any(axis=1), ~modelled.all(axis=1)]) & ~covariates.any(axis=1)


def _refuse_unfit(x: np.ndarray, columns: Sequence[Column]) -> None:
    """Refuse constant or nearly empty columns now, since a regression or EM would fail on them obscurely."""
    present = ~np.isnan(x)
    if not present.all():
        shared = shared_rows(~present)
        j, k = np.unravel_index(shared.argmin(), shared.shape)
        if shared[j, k] < _FEWEST_SHARED_ROWS:
            names = " and ".join(dict.fromkeys(repr(columns[i].name) for i in (int(j), int(k))))
            raise InputError(
                f"Only {shared[j, k]:.0f} rows hold {names}, too few to model. Leave a column out."
            )
    for column, least, most in zip(columns, np.nanmin(x, axis=0), np.nanmax(x, axis=0), strict=True):
        refuse_constant(column.name, least, most)


def _refuse_explained(rows: ModelRows, preparation: Preparation) -> None:
    explained = np.linalg.norm(np.asarray(preparation.slopes), axis=0)
    for name, left, part in zip(rows.names, rows.whole().std(axis=0), explained, strict=True):
        if left < 1e-7 * part:
            raise InputError(f"The covariates determine column {name!r}, so it has no density. Leave it out.")


def _assembled(
    values: np.ndarray,
    names: Sequence[str],
    preparation: Preparation,
    groups: np.ndarray | None,
    ordered: bool,
    notes: list[Note],
) -> ModelRows:
    """Apply the preparation, and divide the rows into independent units and folds."""
    x, design = preparation.apply(values)
    if preparation.given:
        curved, batched = (
            list(compress(preparation.given, (each is not None for each in terms)))
            for terms in (preparation.knots, preparation.batches)
        )
        curved = [name for name in curved if name not in batched]
        how = f", with a spline in {listed(curved, 30)}" if curved else ""
        how += f", taking each value of {listed(batched, 30)} as a batch" if batched else ""
        notes = [*notes, Note(f"Adjusted for {listed(preparation.given, 30)}{how}.")]
    blanks = np.isnan(x) if np.isnan(x).any() else None
    if blanks is not None:
        # With ties, each pair of columns uses just the rows that hold it.
        causes = "chance and any covariates" if preparation.tied else "values that are present"
        assumption = f"This assumes that whether a value is blank depends only on {causes}."
        notes = [*notes, Note(f"The blanks in {blanks.any(axis=1).sum():,} rows were modelled. {assumption}")]
    filled = (
        x if blanks is None else np.where(blanks, np.ma.masked_array(x, blanks).mean(axis=0).filled(0), x)
    )
    rows = replace(in_memory(filled, names, notes), preparation=preparation, covariates=design, blanks=blanks)
    rows = replace(rows, unadjusted=preparation.unadjusted(values))
    if groups is None and not ordered:
        return rows
    rows = rows.in_blocks(correlation_times(x).max()) if groups is None else rows.in_groups(groups)
    doubts = [too_slow(x, names)] if groups is None and rows.has_fewer_units(FEWEST_UNITS) else []
    return replace(rows, notes=(*notes, Note(rows.describe_units()), *doubts))
