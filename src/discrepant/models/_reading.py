"""From a user's table to the `Rows` that a density is fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._errors import InputError
from .._inference.autocorrelation import correlation_times
from .._inference.designs.blocks import count_blocks
from .._notes import Note
from .._report import text
from .._report.text import listed
from .._sources.frame import Frame, positions
from .._sources.names import lookup, select
from .._sources.pieces import Piece
from .._sources.source import Source, as_frame, places_in_piece, should_stream
from .._table.cells import read_cells
from .._table.coding import encode
from .._table.groups import group_codes
from .._table.kinds import decide
from .._table.load import build_table
from .._table.numeric import FILL_OR_IGNORE, numeric_columns, refuse_non_finite
from .._table.roles import Roles, is_column_name
from .._table.schema import Schema, SchemaColumn
from .._table.stream import overview
from .._table.table import Column, Table
from ._cautions import CAUTION_ROWS, Glance, cautions, dependent_rows, too_slow
from ._preparation import Preparation
from ._rows import N_FOLDS, Rows, in_memory, is_matrix, refuse_constant
from ._units import FEWEST_UNITS, MOST_UNITS, merged

if TYPE_CHECKING:
    from ._density import Density

_FEWEST_SHARED_ROWS = 3
_ENOUGH_BLOCKS = 20  # A short series gets shorter blocks, until there are this many.


@dataclass(frozen=True)
class Request:
    """What a caller says of a table: `fit`'s arguments, and the command's choice of columns."""

    groups: Any = None
    ordered: bool = False
    given: Any = ()
    ignore: Any = ()
    include: Any = ()

    def __post_init__(self) -> None:
        if not isinstance(self.ordered, bool | np.bool_):
            raise InputError(f"ordered must be True or False, not {self.ordered!r}.")
        given = np.asarray(self.given)
        if given.size and (given.ndim > 1 or given.dtype.kind in "fb"):
            raise InputError("given takes the names of columns, not their values. Add the covariates to x.")

    @property
    def has_units(self) -> bool:
        return self.groups is not None or bool(self.ordered)

    @property
    def has_covariates(self) -> bool:
        return self.given is not None and (isinstance(self.given, str) or np.size(self.given) > 0)


def open_rows(source: Any, family: "type[Density]", settings: dict[str, Any], request: Request) -> Rows:
    """Read training rows. They stay on disk if they are many, and need no preparation."""
    if request.has_covariates and family.GIVEN == "refuse":
        raise InputError(
            f"{family.FAMILY} cannot adjust for covariates. Fit them as columns, fit each category apart, "
            "or use GaussianGraph, PairwiseMRF or MixedGraph."
        )
    prepared = request.has_covariates or settings.get("transform") or _incomplete(settings) != "error"
    plain = not (prepared or request.has_units)
    if plain and is_matrix(source):
        rows = in_memory(source, positions(source.shape[1]))
    elif plain and family.STREAMS and not family.CATEGORIES and should_stream(source):
        rows = _streamed(source, settings, request)
    else:
        is_matrix(source)  # Refuses a sparse one.
        return open_samples([as_frame(source, "x")], family, settings, request)[0].rows
    head = np.asarray(rows.loaders[0]()[:CAUTION_ROWS], np.float64)
    notes = cautions(Glance(rows.names, head, settings, family.COMPOSITIONS)) + dependent_rows(
        head, rows.names
    )
    return replace(rows, notes=(*rows.notes, *notes))


def reopen_rows(source: Any, density: "Density", groups: Any = None, ordered: bool = False) -> Rows:
    """Rows prepared as the training rows were, and by default with units found in the same way."""
    was, frame = density.preparation, as_frame(source, "x")
    groups = was.groups if groups is None and isinstance(was.groups, str) else groups
    codes = group_codes(Roles(groups=groups), [Source.of(frame, "x")])
    values = density.values(source if isinstance(source, np.ndarray) else frame)
    kept, notes = _usable(values, len(was.given), density.settings, frame.label)
    codes = None if codes is None else codes[kept]
    return _assembled(values[kept], density.names, was, codes, ordered or was.ordered, notes)


def _incomplete(settings: dict[str, Any]) -> str:
    return settings.get("incomplete", "error")


def _streamed(source: Any, settings: dict[str, Any], request: Request) -> Rows:
    opened = Source.of(source, "x", stream=True)
    typed, n = overview(opened), opened.n_rows
    _, schema, notes = numeric_columns(typed, request.ignore, request.include)
    stored = [typed.names[column.indices[0]] for column in schema.sources]

    def load(piece: Piece, finite: bool = True) -> np.ndarray:
        frame = piece.read()
        indices = places_in_piece(frame, stored)
        values = schema.values(frame, indices)
        if finite and not np.isfinite(values).all():
            kept = np.sum([_kept(load(other, False), 0).sum(axis=1) for other in opened.pieces], axis=0)
            options = f". {_options(kept, n, settings)}" if kept[0] < n else ""
            refuse_non_finite(values, frame, indices, FILL_OR_IGNORE + options)
        return values

    loaders = [partial(load, piece) for piece in opened.pieces if piece.n_rows]
    return Rows(tuple(column.name for column in schema.columns), n, loaders, tuple(notes))


class Sample(NamedTuple):
    rows: Rows
    groups: np.ndarray | None  # each row's code, which one name has in all samples


def open_samples(
    frames: Sequence[Frame], family: "type[Density]", settings: dict[str, Any], request: Request
) -> list[Sample]:
    """Tables with their shared columns coded alike. Each is ranked and adjusted by itself."""
    values, preparation, codes, notes = _columns(frames, family, request)
    samples, start = [], 0
    for sample, frame in enumerate(frames):
        own = slice(start, start + frame.n_rows)
        coded = _Coded(values[own], preparation, None if codes is None else codes[own], list(notes))
        samples.append(_prepared(frame, sample, coded, family, settings, request))
        start = own.stop
    return samples


class _Coded(NamedTuple):
    """The values of the usable columns and then of the covariates, how they are coded, and the groups."""

    values: np.ndarray
    preparation: Preparation
    groups: np.ndarray | None
    notes: list[Note]


def _prepared(
    frame: Frame,
    sample: int,
    coded: _Coded,
    family: "type[Density]",
    settings: dict[str, Any],
    request: Request,
) -> Sample:
    values, preparation, codes, notes = coded
    assert preparation.schema is not None
    columns, count = preparation.schema.columns, len(preparation.given)
    indices = [source.indices[sample] for source in preparation.schema.sources]
    if _incomplete(settings) == "error" and np.isnan(values).any():
        options = _options(_kept(values, count).sum(axis=1), len(values), settings)
        refuse_non_finite(values, frame, indices, f"Fill it in, or leave the column out. {options}")
    if np.isinf(values).any():
        refuse_non_finite(np.where(np.isnan(values), 0, values), frame, indices, "Correct it, or blank it")
    kept, dropped = _usable(values, count, settings, frame.label)
    if not kept.all():
        values, codes = values[kept], None if codes is None else codes[kept]

    for column, some in zip(columns, values.T, strict=True):
        if family.CATEGORIES and column.levels and len(some) > 1 and not np.ptp(some):
            raise InputError(
                f"Column {column.name!r} is always {column.levels[int(some[0])]!r}. Leave it out."
            )
    modelled = columns[: len(columns) - count]
    names = [column.name for column in (modelled if family.GIVEN == "adjust" else columns)]
    numbers = [j for j, column in enumerate(modelled) if column.kind != "category"]
    head = values[:CAUTION_ROWS, numbers]
    notes += dropped + cautions(Glance([names[j] for j in numbers], head, settings, family.COMPOSITIONS))
    if len(values) > 1 and (count or _incomplete(settings) == "model"):
        _refuse_unfit(values[:, : len(modelled)], modelled)
    if settings.get("transform"):
        preparation = preparation.ranking(values, columns)
    if count and family.GIVEN == "adjust":
        preparation = preparation.adjusting(values, codes)
    rows = _assembled(values, names, preparation, codes, request.ordered, notes)
    if rows.covariates is not None:
        _refuse_explained(rows, preparation)
    if not request.has_units:
        rows = replace(rows, notes=(*rows.notes, *dependent_rows(rows.loaders[0](), names)))
    return Sample(rows, codes)


def _columns(frames: Sequence[Frame], family: "type[Density]", request: Request) -> _Coded:
    frame = frames[0]
    (given,), (included,) = (
        select(names, [frame], purpose)
        for names, purpose in ((request.given, "to adjust for"), (request.include, "to include"))
    )
    names_groups = [request.groups] if is_column_name(request.groups) else ()
    within = given & select(names_groups, [frame], "to take the groups from")[0]
    wanted = [frame.names[j] for j in (given - within) | included]
    table, schema = build_table(
        frames, Roles.checked(ignore=request.ignore, include=wanted, groups=request.groups)
    )
    if within:
        table, schema = _with_category(table, schema, frames, frame.names[min(within)])
    places = [source.indices[0] for source in schema.sources]
    if lost := given - set(places):
        raise InputError(
            f"{listed([frame.names[j] for j in sorted(lost)])} cannot be adjusted for: a covariate must have "
            "values, in every table."
        )
    kinds = ("number", "boolean", "category") if family.CATEGORIES else ("number", "boolean")
    covariates = [j for j, place in enumerate(places) if place in given]
    usable = [j for j, place in enumerate(places) if place not in given and table.columns[j].kind in kinds]
    others, notes = sorted(set(range(len(places))) - {*covariates, *usable}), list(table.notes)
    if others:
        names = listed([table.columns[j].name for j in others], 30)
        taken = "numbers and categories" if family.CATEGORIES else "numbers"
        categories = any(table.columns[j].kind == "category" for j in others)
        remedy = " To fit categories, use MixedGraph (--family mixed)." if categories else ""
        if not usable or included & {places[j] for j in others}:
            what = "dates" if family.CATEGORIES else "text or dates"
            raise InputError(f"{frame.label} has {what} in {names}, and only {taken} can be used.{remedy}")
        notes.append(Note(f"Left out {names}: only {taken} can be used.{remedy}", "left_out"))
    if not usable:
        raise InputError("Every column is a covariate, so none is left to fit. Adjust for fewer.")

    order = usable + covariates
    groups = str(request.groups) if is_column_name(request.groups) else request.groups is not None or None
    preparation = Preparation(
        replace(schema, sources=tuple(schema.sources[j] for j in order), others=()),
        tuple(table.columns[j].name for j in covariates),
        groups,
        bool(request.ordered),
    )
    values = table.values[:, order] if others or covariates else table.values
    return _Coded(values, preparation, table.groups, notes)


def _with_category(table: Table, schema: Schema, frames: Sequence[Frame], name: str) -> tuple[Table, Schema]:
    """Add the column that names the groups, as a category even if it holds numbers."""
    indices = tuple(lookup(name, frame.names)[0] for frame in frames)
    cells = list(map(read_cells, frames, indices))
    coding, _ = decide(name, cells, category=True)
    source = SchemaColumn(coding, indices, tuple(some.conventions for some in cells))
    schema = replace(schema, sources=(*schema.sources, source))
    codes = np.concatenate([encode(coding, some).values for some in cells])
    return replace(table, columns=schema.columns, values=np.column_stack([table.values, codes])), schema


def _kept(values: np.ndarray, n_given: int) -> np.ndarray:
    """[option, row]: the rows that "drop" keeps, and those that "model" keeps."""
    modelled, covariates = np.split(np.isnan(values), [values.shape[1] - n_given], axis=1)
    return np.array([~modelled.any(axis=1), ~modelled.all(axis=1)]) & ~covariates.any(axis=1)


def _options(kept: np.ndarray, n: int, settings: dict[str, Any]) -> str:
    family = "" if "transform" in settings else " in GaussianGraph"
    return (
        f'Or say what to do with blanks: incomplete="drop" (--incomplete drop) keeps {kept[0]:,} of the '
        f'{n:,} rows, and incomplete="model" (--incomplete model){family} keeps {kept[1]:,}'
    )


def _usable(
    values: np.ndarray, n_given: int, settings: dict[str, Any], label: str
) -> tuple[np.ndarray, list[Note]]:
    """The rows to keep, and what became of the incomplete ones."""
    n, incomplete, (complete, informative) = len(values), _incomplete(settings), _kept(values, n_given)
    if complete.all():
        return complete, []
    kept = informative if incomplete == "model" else complete
    if incomplete == "error" or not kept.any():
        options = _options(np.array([complete.sum(), informative.sum()]), n, settings)
        raise InputError(f"{label} has blanks (NaN). Fill them in, or leave their columns out. {options}.")
    notes, partial_rows = [], np.count_nonzero(kept & ~complete)
    if not kept.all():
        why = "are empty or lack a covariate" if incomplete == "model" else "have blanks"
        notes.append(Note(f"Dropped {n - kept.sum():,} of {n:,} rows, which {why}."))
    if partial_rows:
        assumption = "This assumes that whether a value is blank depends only on values that are present."
        notes.append(Note(f"The blanks in {partial_rows:,} rows were modelled. {assumption}"))
    return kept, notes


def _refuse_unfit(x: np.ndarray, columns: Sequence[Column]) -> None:
    """What would derail a regression, or EM, before the survey could name it."""
    present = ~np.isnan(x)
    if not present.all():
        shared = present.T.astype(np.float64) @ present
        j, k = np.unravel_index(shared.argmin(), shared.shape)
        if shared[j, k] < _FEWEST_SHARED_ROWS:
            names = " and ".join(dict.fromkeys(repr(columns[i].name) for i in (j, k)))
            raise InputError(
                f"Only {shared[j, k]:.0f} rows hold {names}, too few to model. Leave a column out."
            )
    for column, least, most in zip(columns, np.nanmin(x, axis=0), np.nanmax(x, axis=0), strict=True):
        refuse_constant(column.name, least, most)


def _refuse_explained(rows: Rows, preparation: Preparation) -> None:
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
) -> Rows:
    x, design = preparation.apply(values)
    units = folds = None
    if groups is not None:
        units = np.unique(groups, return_inverse=True)[1]
        folds = merged(units, N_FOLDS)
    elif ordered:
        count = min(count_blocks(len(x), correlation_times(x).max(), _ENOUGH_BLOCKS), MOST_UNITS)
        units, folds = np.arange(len(x)) * count // len(x), np.arange(len(x)) * N_FOLDS // len(x)
    if preparation.given:
        curved = [
            name for name, k in zip(preparation.given, preparation.knots, strict=False) if k is not None
        ]
        how = f", with a spline in {listed(curved, 30)}" if curved else ""
        notes = [*notes, Note(f"Adjusted for {listed(preparation.given, 30)}{how}.")]
    if units is not None:
        what = text.count(int(units.max()) + 1, "group" if groups is not None else "consecutive block")
        notes = [*notes, Note(f"The evidence comes from {what}, taken as independent.")]
        if groups is None and units.max() + 1 < FEWEST_UNITS:
            notes.append(too_slow(x, names))
    blanks = np.isnan(x) if np.isnan(x).any() else None
    if blanks is not None:
        x = np.where(blanks, np.ma.masked_array(x, blanks).mean(axis=0).filled(0), x)
    rows = replace(in_memory(x, names, notes), preparation=preparation, covariates=design, blanks=blanks)
    return replace(rows, units=units, fold_labels=folds)
