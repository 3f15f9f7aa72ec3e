"""Which columns of a table are discrete, and how their values x become codes in z."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...._errors import InputError
from ...._notes import Note
from ...._report.text import listed, quoted
from ...._sources.names import match_names
from ...._table.table import Column
from ..._rows import MOST_LEVELS
from ..newton.features import LevelContrasts, MixedFeatures

# Fewer rows than this tell almost nothing of a level.
_RARE = 5


def declared(wanted: Any, names: Sequence[str]) -> set[int]:
    """The places of the columns that the setting `categories` gives by name or position."""
    wanted = [wanted] if isinstance(wanted, str | int) else list(wanted)
    wanted = [names[int(j)] if j in range(len(names)) else str(j) for j in wanted]
    places = match_names(wanted, names)
    if absent := [name for i, name in enumerate(wanted) if i not in places]:
        raise InputError(f"categories names {listed(absent)}, but the columns are {listed(names, 20)}.")
    return set(places.values())


@dataclass(frozen=True, eq=False)
class MixedCoding:
    """The modelled columns, and then any covariates. Rows may lack the covariates.

    Attributes:
        read_as: Each column's type in the table.
        values: For a discrete column, the x of each level in order, and None for a number.
        levels: For a discrete column, its levels' shares and contrasts, and None for a number.
    """

    read_as: tuple[Column, ...] = ()
    values: tuple[np.ndarray | None, ...] = ()
    levels: tuple[LevelContrasts | None, ...] = ()
    location: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()

    @classmethod
    def of(cls, x: np.ndarray, read_as: Sequence[Column], categories: Any) -> Self:
        named = declared(categories, [column.name for column in read_as])
        fields: list[tuple] = []
        for j, (column, cells) in enumerate(zip(read_as, x.T, strict=True)):
            values, counts = np.unique(cells, return_counts=True)
            if column.kind in ("number", "date") and len(values) > 2 and j not in named:
                fields.append((None, None, float(cells.mean()), float(cells.std())))
            elif len(values) <= MOST_LEVELS:
                fields.append((values, LevelContrasts.of(counts), 0.0, 1.0))
            else:
                raise InputError(
                    f"Column {quoted(column.name)} has {len(values):,} categories, and MixedGraph takes at "
                    f"most {MOST_LEVELS}. Merge the rare ones, or leave the column out with --ignore."
                )
        return cls(tuple(read_as), *zip(*fields, strict=True))

    def features(self, d: int) -> MixedFeatures:
        """Return the features of the first d columns, with the rest as covariates."""
        return MixedFeatures(self.levels[:d], MixedFeatures(self.levels[d:]) if self.levels[d:] else None)

    def notes(self, n: int) -> tuple[Note, ...]:
        pairs = zip(self.read_as, self.levels, strict=True)
        rare = [column.name for column, levels in pairs if levels and round(n * levels.shares.min()) < _RARE]
        text = f"Some values of {listed(rare)} occur in fewer than {_RARE} rows, which weakens the tests of "
        return (Note(f"{text}their edges. Merge rare categories if you can."),) if rare else ()

    def described(self) -> tuple[Column, ...]:
        """The type of each column of z."""

        def one(column: Column, values: np.ndarray | None) -> Column:
            if values is None or column.kind == "boolean":
                return column
            return Column(column.name, "category", tuple(_shown(column, value) for value in values))

        return tuple(map(one, self.read_as, self.values))

    def standardise(self, x: np.ndarray) -> np.ndarray:
        width = x.shape[1]
        z = (x - self.location[:width]) / self.scale[:width]
        for j, values in enumerate(self.values[:width]):
            if values is not None:
                z[:, j] = codes = np.searchsorted(values, x[:, j]).clip(max=len(values) - 1)
                unseen, column = x[values[codes] != x[:, j], j], self.read_as[j]
                if len(unseen):
                    raise InputError(
                        f"Column {quoted(column.name)} has the category {quoted(_shown(column, unseen[0]))}, "
                        "which the model has not seen. Leave those rows out, or fit again with them."
                    )
        return z

    def in_user_units(self, z: np.ndarray) -> np.ndarray:
        width = z.shape[1]
        x = z * self.scale[:width] + self.location[:width]
        for j, values in enumerate(self.values[:width]):
            if values is not None:
                x[:, j] = values[z[:, j].astype(np.intp)]
        return x

    def presented(self, x: np.ndarray) -> Any:
        """A data frame, unless the table held only numbers."""
        read_as = self.read_as[: x.shape[1]]
        if all(column.kind == "number" for column in read_as):
            return x
        import polars as pl

        def decoded(column: Column, values: np.ndarray) -> pl.Series:
            if column.kind == "category":
                return pl.Series(column.name, column.levels).gather(values.astype(np.intp))
            return pl.Series(column.name, values.astype(bool) if column.kind == "boolean" else values)

        return pl.DataFrame(list(map(decoded, read_as, x.T)))

    def to_state(self) -> dict[str, Any]:
        """Return every field but `read_as`, which the file holds in its schema."""
        return {"values": self.values, "levels": self.levels, "location": self.location, "scale": self.scale}

    @classmethod
    def from_state(cls, read_as: tuple[Column, ...], state: dict[str, Any]) -> Self:
        levels = tuple(pair and LevelContrasts(*pair) for pair in state["levels"])
        return cls(read_as, state["values"], levels, state["location"], state["scale"])


def _shown(column: Column, value: float) -> str:
    return column.levels[int(value)] if value in range(len(column.levels)) else f"{value:.15g}"
