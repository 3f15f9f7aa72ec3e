"""How far the latest week lies from the reference, which a monitor that follows would otherwise hide."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._engine.workers import Threads
from ..._table.show import DAY
from ..._table.table import Table
from ..._views.cells import CELLS, cells_of
from ..gates.evidence import LARGEST_ERROR, share_error
from .calendar import Every
from .coarse import blurred
from .contents import FEWEST_ROWS
from .steps import Drifted
from .summaries import Cut

_BINS = 40  # of each column's values. One more holds the blanks.
_LONGEST_WINDOW = 168  # periods
_ERRORS = 2  # standard errors by which a distance must exceed those of the reference's own windows


def window_length(every: Every) -> int:
    """Return the periods in a week, so that weekends weigh as in the reference. Short ones fill a day."""
    if every.unit != "second":
        return 7 if every.unit == "number" else 1
    span = 7 * DAY if 7 * DAY / every.length <= _LONGEST_WINDOW else DAY
    return min(math.ceil(span / every.length), _LONGEST_WINDOW)


def _edges(_: None, values: np.ndarray) -> list[float]:
    # Sorting first is quicker than selecting so many quantiles.
    kept = np.sort(blurred(values[np.isfinite(values)], FEWEST_ROWS)[0])
    cuts = np.unique(np.quantile(kept, np.linspace(0, 1, _BINS - 2), method="lower"))
    return [np.nextafter(cuts[0], -np.inf).item(), *cuts.tolist()]


@dataclass(frozen=True)
class Binning:
    """The upper edges of each number's bins, and each category's commonest levels. The rest share a bin."""

    edges: dict[str, list[float]]
    levels: dict[str, list[str]]

    @classmethod
    def fit(cls, table: Table, given: Collection[str], seen: Mapping[str, Collection[str]]) -> Self:
        """Bin the numbers and categories that are not `given`, by no value or level that few rows have."""
        numbers, levels = {}, {}
        for field in table.fields:
            column, part = field.column, field.parts[0]
            if part is None or field.role != "compared" or column.name in given:
                continue
            if column.kind == "category":
                codes = part.values[np.isfinite(part.values)].astype(np.int64)
                ranked = np.argsort(-np.bincount(codes), kind="stable")
                common = set(seen.get(column.name, ()))
                levels[column.name] = [column.levels[k] for k in ranked if column.levels[k] in common][
                    : _BINS - 1
                ]
            elif column.kind in ("number", "boolean") and np.isfinite(part.values).any():
                numbers[column.name] = part.values
        return cls(dict(zip(numbers, Threads().map(_edges, None, numbers.values()), strict=True)), levels)

    @property
    def names(self) -> list[str]:
        return [*self.edges, *self.levels]

    def __call__(self, table: Table, cut: Cut) -> np.ndarray:
        """Count the rows [period, column, bin]."""
        fields = {field.column.name: field for field in table.fields}
        counts = np.zeros((len(cut.starts), len(self.names), _BINS + 1), np.int32)
        offsets = cut.period * (_BINS + 1)
        for c, name in enumerate(self.names):
            if (part := fields[name].parts[0] if name in fields else None) is None:
                bins = np.array(_BINS)
            elif name in self.edges:
                starts = np.full((1, CELLS), np.nan)  # of the bins after the first
                starts[0, : len(self.edges[name])] = np.nextafter(self.edges[name], np.inf)
                bins = np.minimum(cells_of(np.ascontiguousarray(part.values)[:, None], starts)[:, 0], _BINS)
            else:
                place = {level: k for k, level in enumerate(self.levels[name])}
                of_level = np.array([*(place.get(k, _BINS - 1) for k in fields[name].column.levels), _BINS])
                bins = of_level[np.fmax(part.values, -1).astype(np.int64)]
            cells = np.bincount(offsets + bins, minlength=counts[:, c].size)
            counts[:, c] = cells.reshape(-1, _BINS + 1)
        return counts

    def distances(self, counts: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return the distance of `compare` between counts [..., column, bin], as far as the bins show it."""
        shares, other_shares = (each / each.sum(axis=-1, keepdims=True).clip(1) for each in (counts, others))
        gaps = shares - other_shares
        below = np.abs(gaps[..., :-1].cumsum(axis=-1)).max(axis=-1)
        above = np.abs(gaps[..., -2::-1].cumsum(axis=-1)).max(axis=-1)
        is_number = np.arange(len(self.names)) < len(self.edges)
        return np.where(is_number, np.maximum(below, above), np.abs(gaps).sum(axis=-1) / 2)


@dataclass(frozen=True)
class Drift:
    """Counts by bin in the whole `reference` [column, bin], and in a `window` of the periods up to `last`.

    Attributes:
        usual: For each column, the distance that a window may reach while nothing changes.
    """

    binning: Binning
    reference: np.ndarray
    usual: np.ndarray
    window: np.ndarray
    last: int

    @classmethod
    def start(cls, binning: Binning, counts: np.ndarray, every: Every, last: int) -> Self:
        """Take the counts [period, column, bin] of the reference."""
        length, total = min(window_length(every), len(counts) // 2), counts.sum(axis=0)
        sums = np.cumsum([np.zeros_like(total), *counts], axis=0)
        windows = sums[length:] - sums[:-length]
        # A week of an outage is far from the rest for its want of rows, and would excuse any drift.
        sizes = windows[:, :1].sum(axis=(1, 2))
        windows = windows[sizes >= np.median(sizes[sizes > 0] if sizes.any() else 0) / 2]
        farthest = binning.distances(windows, total - windows).max(axis=0)
        # The fewer windows the reference holds, the further a later one may pass them by chance.
        usual = farthest * (1 + math.sqrt(length / len(counts)))
        return cls(binning, total, usual, counts[-length:], last)

    def with_period(self, period: int, counts: np.ndarray | None) -> Self:
        """Move the window on to a new period, or correct one within it. None stands for no rows."""
        ahead = min(max(period - self.last, 0), len(self.window))
        window = np.concatenate([self.window[ahead:], np.zeros_like(self.window[:ahead])])
        last = max(period, self.last)
        if last - period < len(window):
            window[period - last - 1] = 0 if counts is None else counts
        return replace(self, window=window, last=last)

    def drifted(self) -> tuple[Drifted, ...] | None:
        """Return the columns that lie far from the reference, or None if the window has too few rows."""
        counts = self.window.sum(axis=0)
        n_rows, n_reference = (int(each[:1].sum()) for each in (counts, self.reference))
        error = share_error(n_rows, n_reference)
        if error > LARGEST_ERROR:
            return None
        distances, names = self.binning.distances(counts, self.reference), self.binning.names
        far = np.flatnonzero(distances > self.usual + _ERRORS * error)
        return tuple(Drifted(names[c], float(distances[c])) for c in far[np.argsort(-distances[far])])
