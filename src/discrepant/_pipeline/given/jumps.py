"""Where the other columns jump along a covariate: at a threshold, or with a date's hour or weekday.

Neither a range nor a smooth function follows a jump. If the mix changes at the same place, what is left of
the jump looks like a difference between the samples. The search does not see the labels.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._inference.ranks import centred_ranks
from .basis import Basis, principal_axes
from .strata import crossed

# The seconds in a phase, and the phases in a cycle: the hour of the day, and the day of the week.
_CYCLES = (3600, 24), (86_400, 7)
_CLEAR = 5.0  # standard errors
_LEAST_HEIGHT = 0.25  # of a step, in standard deviations of its column
# A column with less noise than this share of its variance would show a jump at every stray row.
_LEAST_NOISE = 0.05
_MOST_STEPS, _ITEMS_A_CELL = 32, 32
_SEARCHED_VALUES, _FEWEST_ROWS, _MOST_COLUMNS = 2**16, 2**12, 64


class Cycle(NamedTuple):
    covariate: int
    origin: int
    seconds: int
    n_phases: int

    def phases(self, values: np.ndarray) -> np.ndarray:
        since = values[:, self.covariate] + self.origin % (self.seconds * self.n_phases)
        return np.floor(since / self.seconds) % self.n_phases

    def indicators(self, values: np.ndarray) -> np.ndarray:
        return self.phases(values)[:, None] == np.arange(self.n_phases)


class Jumps(NamedTuple):
    """`steps` holds, by covariate, the sorted thresholds that cut it into stretches."""

    cycles: list[Cycle]
    steps: dict[int, np.ndarray]

    def keys(self, values: np.ndarray) -> np.ndarray:
        """Return [row, key]: each row's phase in every cycle, and its stretch of every number with steps."""
        stretches = [(values[:, [j]] > edges).sum(axis=1) for j, edges in self.steps.items()]
        return np.column_stack([values[:, :0], *(cycle.phases(values) for cycle in self.cycles), *stretches])

    def indicators(self, values: np.ndarray) -> list[np.ndarray]:
        above = [values[:, [j]] > edges for j, edges in self.steps.items()]
        return [*(cycle.indicators(values) for cycle in self.cycles), *above]


def outcome_scores(table: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Return the ranks and the blanks of the columns that are not `covariates`, with a variance near 1."""
    others = np.delete(np.arange(table.shape[1]), covariates)
    blank = np.isnan(table)[:, others]
    ranks = np.nan_to_num(centred_ranks(table[:, others[:: len(others) // _MOST_COLUMNS + 1]]))
    commonest = np.argsort(-blank.var(axis=0), kind="stable")[: min(blank.any(axis=0).sum(), _MOST_COLUMNS)]
    return np.c_[ranks / np.maximum(ranks.std(axis=0), 1e-9), 2.0 * blank[:, commonest]]


class _Fit:
    """The residuals of some scores [row, score], under a regression that takes on one term at a time."""

    def __init__(self, scores: np.ndarray, functions: np.ndarray) -> None:
        self.residuals, self.directions = scores - scores.mean(axis=0), np.empty((len(scores), 0))
        self.add(self.new_directions(functions))

    def new_directions(self, functions: np.ndarray) -> np.ndarray:
        """Return orthonormal columns for the part of the `functions` that the regression lacks."""
        rest = functions - functions.mean(axis=0, dtype=np.float64)
        rest -= self.directions @ (self.directions.T @ rest)
        return rest @ principal_axes(rest) / np.sqrt(len(rest))

    def add(self, directions: np.ndarray) -> None:
        self.residuals -= directions @ (directions.T @ self.residuals)
        self.directions = np.c_[self.directions, directions]

    def is_improved_by(self, directions: np.ndarray) -> bool:
        count, noise = directions.shape[1], np.maximum(self.residuals.var(axis=0), _LEAST_NOISE)
        gains = np.square(directions.T @ self.residuals).sum(axis=0) / noise
        return bool(gains.max() > count + _CLEAR * np.sqrt(2 * count) + 2 * np.log(len(gains)) + 1)


class _Thresholds:
    """All the places between two values of one number, and what a step at each would add to a fit."""

    def __init__(self, number: np.ndarray) -> None:
        self.order = np.argsort(number)[: np.count_nonzero(~np.isnan(number))]
        values = number[self.order]
        self.starts = np.flatnonzero(np.diff(values, prepend=-np.inf) > 0)
        self.places = values[self.starts[1:] - 1] / 2 + values[self.starts[1:]] / 2
        above = len(values) - self.starts[1:]
        # The squared norm of each step's indicator, less its part along the directions that have been seen.
        self.norms, self.n_seen = above * (1 - above / len(number)), 0

    def _sums(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sum the rows of each distinct value, and those above each place."""
        by_value = np.add.reduceat(table[self.order], self.starts, axis=0)
        return by_value, np.cumsum(by_value[:0:-1], axis=0)[::-1]

    def best(self, fit: _Fit) -> tuple[float, float]:
        """Return the standard errors of the clearest step, and its place."""
        self.norms = self.norms - np.square(self._sums(fit.directions[:, self.n_seen :])[1]).sum(axis=1)
        self.n_seen = fit.directions.shape[1]
        by_value, above = self._sums(fit.residuals)
        # Rows with one value may be one subject's, so the noise is that of their sum.
        noise = np.maximum(np.square(by_value).sum(axis=0) / len(self.order), _LEAST_NOISE)
        norms = np.maximum(self.norms, 0.1)[:, None]
        errors = np.abs(above) / np.sqrt(norms * noise) * (np.abs(above) > _LEAST_HEIGHT * norms)
        place = errors.max(axis=1).argmax()
        return float(errors[place].max()), float(self.places[place])


def _steps(fit: _Fit, values: np.ndarray, numbers: np.ndarray) -> Iterator[tuple[int, float]]:
    """Yield the number and the place of each clear step, the clearest first."""
    candidates = {j: _Thresholds(values[:, j]) for j in numbers.tolist()}
    candidates = {j: thresholds for j, thresholds in candidates.items() if len(thresholds.places)}
    for _ in range(_MOST_STEPS if candidates else 0):
        (errors, place), j = max((thresholds.best(fit), j) for j, thresholds in candidates.items())
        if errors < _CLEAR:
            return
        yield j, place
        fit.add(fit.new_directions(values[:, [j]] > place))


def find_jumps(pooled: np.ndarray, given: np.ndarray, numbers: np.ndarray, basis: Basis) -> Jumps:
    """Search the `pooled` rows. `numbers` are the places, among the `given` columns, to search for steps."""
    columns = basis.encoding.columns
    jumps, dates = Jumps([], {}), [j for j, column in enumerate(columns) if column.kind == "date"]
    if not dates and not len(numbers):
        return jumps
    pooled = pooled[: max(_SEARCHED_VALUES // pooled.shape[1], _FEWEST_ROWS)]
    values = pooled[:, given]
    fit = _Fit(outcome_scores(pooled, given), basis(values))
    for cycle in (Cycle(j, columns[j].origin, *cycle) for j in dates for cycle in _CYCLES):
        if fit.is_improved_by(directions := fit.new_directions(cycle.indicators(values))):
            fit.add(directions)
            jumps.cycles.append(cycle)
    for j, place in _steps(fit, values, numbers):
        steps = jumps.steps | {j: np.sort(np.append(jumps.steps.get(j, []), place))}
        if crossed(Jumps([], steps).keys(values)).max() * _ITEMS_A_CELL > basis.n_independent:
            break
        jumps = jumps._replace(steps=steps)
    return jumps
