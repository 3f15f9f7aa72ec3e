"""Keeping rare words and categories, and the columns that name people, out of a monitor of periods."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from ..._notes import Note
from ..._report.text import listed
from ..._table.identifiers import is_called_person
from ..._table.schema import Schema, SchemaColumn
from ..._table.table import Column, Table
from .batches import Feed
from .coarse import long_integers_rounded, middle_half
from .contents import FEWEST_ROWS, Forms
from .reference import ReferencePeriods
from .settings import Settings, places_of
from .summaries import MOST_LEVELS, Key, Summariser
from .unlinked import UnlinkedColumns

_PEOPLE = "it identifies people"
_OF_IDENTIFIERS = "missing", "unreadable", "stuck", "unseen"  # the summaries that a compared column has too


def people_as_identifiers(feed: Feed, settings: Settings) -> tuple[Schema, list[Note]]:
    """Leave out columns such as `customer_id`, whose values recur and so would be kept as categories."""
    schema, names = feed.schema, [column.name for column in feed.schema.columns]
    wanted = {j for entry in (*settings.include, *settings.given) for j in places_of(entry, names)}

    def names_people(j: int, column: Column) -> bool:
        if j in wanted or column.kind not in ("category", "number") or not is_called_person(column.name):
            return False
        distinct = np.unique(feed.table.values[:, j])
        return len(distinct) > MOST_LEVELS and not (distinct > np.floor(distinct)).any()

    people = [column.name for j, column in enumerate(schema.columns) if names_people(j, column)]
    if not people or len(people) == len(names):
        return schema, []

    def identifier(source: SchemaColumn) -> SchemaColumn:
        column = source.coding.column
        column = column if column.kind == "number" and not column.origin else Column(column.name, "text")
        coding = replace(source.coding, column=column, keys=(), lenient=True)
        return replace(source, coding=coding, role="identifier", left_out=_PEOPLE)

    sources = tuple(source for name, source in zip(names, schema.sources, strict=True) if name not in people)
    others = (*schema.others, *(identifier(schema.sources[names.index(name)]) for name in people))
    types = tuple(replace(t, left_out=_PEOPLE) if t.name in people else t for t in schema.types)
    text = (
        f"Only breaks are watched in {listed(people)}, so that the state holds nothing that identifies "
        "people. To watch and keep the values, use include= (--include)."
    )
    return replace(schema, sources=sources, others=others, types=types), [Note(text, "left_out")]


def without_rare_levels(schema: Schema, reference: ReferencePeriods) -> tuple[Schema, ReferencePeriods]:
    """Drop the categories that are not among those `seen`, and the summaries that name them."""
    summariser = reference.summariser
    categories = [column.name for column in schema.columns if column.kind == "category"]
    seen = {name: set(summariser.seen.get(name, ())) for name in categories}

    def is_common(name: str, level: str | None) -> bool:
        return name not in seen or level is None or level in seen[name]

    def pruned(source: SchemaColumn) -> SchemaColumn:
        coding, column = source.coding, source.coding.column
        kept = [k for k, level in enumerate(column.levels) if is_common(column.name, level)]
        levels, keys = (tuple(each[k] for k in kept) for each in (column.levels, coding.keys))
        return replace(source, coding=replace(coding, column=replace(column, levels=levels), keys=keys))

    keys = [k for k in summariser.keys if is_common(k.column, k.level) and is_common(k.other, k.other_level)]
    return replace(schema, sources=tuple(map(pruned, schema.sources))), reference.keeping(keys)


class Remnant(NamedTuple):
    """What is kept of the latest period that raised an alarm, so that `accept` can make it the reference.

    Attributes:
        common: The words, categories, spellings and units that enough of them hold.
        unseen: For each column, the share of further rows like these that will still have an unseen one.
    """

    columns: UnlinkedColumns
    common: dict[str, list[str]]
    unseen: dict[str, float]

    @classmethod
    def of(cls, table: Table, summariser: Summariser) -> Self:
        common, unseen, seen = {}, {}, {}
        for field in table.fields:
            name, part = field.column.name, field.parts[0]
            if name not in summariser.seen or part is None:
                continue
            forms, known = Forms.of(field), set(summariser.seen[name])
            counts = np.bincount(forms.places, minlength=len(forms.names))
            is_new = np.array([form not in known for form in forms.names], bool)
            common[name] = [forms.names[k] for k in np.flatnonzero(is_new & (counts >= FEWEST_ROWS))]
            seen[name] = [*known, *common[name]]
            # Each row is measured against the others, as a later one is against them all.
            rows = np.unique(forms.rows[(is_new & (counts <= FEWEST_ROWS))[forms.places]])
            unseen[name] = len(rows) / max(int(np.count_nonzero(~np.isnan(part.values))), 1)
        return cls(UnlinkedColumns.of(table, replace(summariser, seen=seen)), common, unseen)

    def taught(self, reference: ReferencePeriods, changed: Collection[str]) -> ReferencePeriods:
        """Add the common forms to those seen, and expect the rare ones in the `changed` columns."""
        summariser, summaries = reference.summariser, reference.summaries.copy()
        seen = {name: sorted({*forms, *self.common.get(name, ())}) for name, forms in summariser.seen.items()}
        for s in reference.scorer.places("unseen", "new words"):
            name, angles = summariser.keys[s].column, np.arcsin(np.sqrt(summaries[:, s]))
            if name in changed and name in self.unseen and not np.isnan(angles).all():
                rise = max(np.arcsin(np.sqrt(self.unseen[name])) - np.nanmean(angles), 0)
                summaries[:, s] = (
                    np.sin(np.minimum(angles + rise, np.pi / 2)) ** 2 if rise else summaries[:, s]
                )
        return replace(reference, summariser=replace(summariser, seen=seen), summaries=summaries)


def _forms_of_summaries(reference: ReferencePeriods) -> dict[str, list[str]]:
    """Return the categories and words that, by their shares, enough rows of the reference held."""
    totals = np.nansum(reference.summaries * reference.summaries[:, reference.scorer.of["rows"]], axis=0)
    forms: dict[str, list[str]] = {key.column: [] for key in reference.summariser.keys if key.names_forms}
    for s in reference.scorer.places("share", "word", "given"):
        key = reference.summariser.keys[s]
        if key.column in forms and key.level is not None and round(totals[s]) >= FEWEST_ROWS:
            forms[key.column].append(key.level)
    return forms


def without_rows(
    rows: Feed, reference: ReferencePeriods, recent: Mapping[int, np.ndarray], settings: Settings
) -> tuple[Schema, ReferencePeriods, UnlinkedColumns, dict[int, np.ndarray], list[Note]]:
    """Reduce what format 1 kept, which was a sample of whole `rows` and every word and category."""
    old, (schema, notes) = reference, people_as_identifiers(rows, settings)
    table = Feed(rows.source, schema).table
    people = {column.name for column in rows.schema.columns} - {column.name for column in schema.columns}
    reference = reference.keeping(
        [k for k in old.summariser.keys if not {k.column, k.other} & people or k.aspect in _OF_IDENTIFIERS]
    )
    reference = replace(
        reference, summariser=replace(reference.summariser, seen=_forms_of_summaries(reference))
    )
    remnant = Remnant.of(table, reference.summariser)
    seen = remnant.taught(reference, ()).summariser.seen
    lost_some = [name for name in seen if set(old.summariser.seen.get(name, ())) - set(seen[name])]
    schema, reference = without_rare_levels(schema, remnant.taught(reference, lost_some))

    places = [old.scorer.place[key] for key in reference.summariser.keys]
    summaries = np.vstack([reference.summaries, *(summary[places] for summary in recent.values())])
    for column, values in zip(table.columns, table.values.T, strict=True):
        for aspect in ("least", "median", "greatest") if column.kind == "number" else ():
            if (s := reference.scorer.place.get(Key(aspect, column.name))) is not None:
                summaries[:, s] = long_integers_rounded(summaries[:, s], middle_half(np.sort(values)))
    n_periods = len(reference.periods)
    recent = dict(zip(recent, summaries[n_periods:], strict=True))
    return schema, replace(reference, summaries=summaries[:n_periods]), remnant.columns, recent, notes
