"""Whether the points that were found among independent rows only cut up a series.

The detector that `compare` uses cannot say. To it, rows with changes in them are dependent, and a column that
only rises is sorted. So the question is asked here between the points, where true changes leave nothing.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from ..._arguments import ceil_div
from ..._inference.changepoints.search import Point
from ..._inference.ranks import centred_ranks
from .rows import IndependentRows, clear_move

# Taking independent rows for a series costs little power in one column and more in many, so these chances of
# doing so are not tiny, and shrink with the columns.
_CHANCE_MEMORY, _CHANCE_LOCAL_MEMORY, _CHANCE_SLOPE = 0.25, 1e-3, 0.01
_LEAST_MEMORY, _LEAST_LOCAL_MEMORY = 0.1, 0.3  # A weaker correlation of neighbours makes few false points.
# The points were chosen to fit, so the typical step must beat a line by this much. A weaker one goes to the
# series' own test, which allows for that choice.
_STEP_MARGIN = 14.0
_STAIR_MARGIN = 7.0  # what each further step of a stair must gain
_SHORT_REGIME = 30  # Several regimes of fewer steps, on average, are too short to show their memory.
_CLEAR_LINE = 20.0  # A line that fits so much better decides alone.
_SLOPE_ROWS = 2048
_normal_score = NormalDist().inv_cdf


def cut_up_series(rows: IndependentRows, points: Sequence[Point]) -> bool:
    """Whether the regimes are short, a line fits about as well as a step, or memory or a trend is left."""
    sides = [rows.sides(point) for point in points]
    margins = np.array([_step_over_line(levels, split) for _, levels, split in sides])
    return bool(
        (len(points) > 2 and rows.size < _SHORT_REGIME * (len(points) + 1))
        or np.median(margins) < _STEP_MARGIN
        or margins.min() < -_CLEAR_LINE
        or _have_memory([np.split(scores, [split]) for scores, _, split in sides], rows)
        or _have_memory([np.split(_moving_level(levels, split), [split]) for _, levels, split in sides], rows)
        or _have_trend(rows, [point.span.place for point in points])
    )


def _have_memory(scores: Sequence[list[np.ndarray]], rows: IndependentRows) -> bool:
    """Whether neighbours are alike on the sides of one point, or of all together.

    It is asked of the scores that tell the sides apart, since only memory in those can have made the point.
    """
    sizes, correlations = np.array([sum(map(len, sides)) for sides in scores]), np.empty(len(scores))
    for p, sides in enumerate(scores):
        centred = [side - side.mean() for side in sides]
        correlations[p] = sum(c[1:] @ c[:-1] for c in centred) / (sum(c @ c for c in centred) + 1e-12)
    correlations += 2 / sizes  # what the two means took
    # Neighbouring points share their rows, which count once.
    pooled = _normal_score(1 - _CHANCE_MEMORY / len(rows.columns) ** 2) / math.sqrt(
        min(sizes.sum(), rows.size)
    )
    local = _normal_score(1 - _CHANCE_LOCAL_MEMORY / len(scores)) / np.sqrt(sizes)
    return bool(
        correlations @ sizes / sizes.sum() > max(pooled, _LEAST_MEMORY)
        or (correlations > np.maximum(local, _LEAST_LOCAL_MEMORY)).any()
    )


def _moving_level(levels: np.ndarray, split: int) -> np.ndarray:
    """Return the levels along the direction of their step. A fitted score shows less of their memory."""
    return levels @ (levels[split:].mean(axis=0) - levels[:split].mean(axis=0))


def _step_over_line(levels: np.ndarray, split: int) -> float:
    """Return how much better a step fits than a line, in the levels that move. It is large if none does."""
    n = len(levels)
    shapes = np.array([np.arange(n) >= split, np.arange(n)], np.float64)
    shapes -= shapes.mean(axis=1, keepdims=True)
    explained = np.square(shapes @ levels) / np.square(shapes).sum(axis=1, keepdims=True)
    totals = np.square(levels - levels.mean(axis=0)).sum(axis=0) + 1e-9
    step, line = -n * np.log(np.maximum(1 - explained / totals, 1e-6))
    moving = np.maximum(step, line) > clear_move(levels)
    return float((step - line)[moving].sum()) if moving.any() else _STEP_MARGIN


def _have_trend(rows: IndependentRows, places: Sequence[int]) -> bool:
    """Whether some column has a slope that the regimes only approximate, as the treads of a stair do.

    Either it keeps the slope within them, or a line with one of the steps fits about as well as all of them.
    """
    numbers = np.flatnonzero([column.kind in ("number", "date", "boolean") for column in rows.columns])
    # One row of each step, since the rows of one time may be alike.
    steps = np.arange(0, rows.size, ceil_div(rows.size, _SLOPE_ROWS))
    ranks = np.nan_to_num(centred_ranks(rows.values[np.ix_(rows.starts[steps], numbers)]))
    n, after = len(steps), steps[:, None] >= np.array(places)

    def left(values: np.ndarray, *terms: np.ndarray) -> np.ndarray:
        basis = np.linalg.qr(np.column_stack([np.ones(n), *terms]))[0]
        return values - basis @ (basis.T @ values)

    def cost(*terms: np.ndarray) -> np.ndarray:
        return n * np.log(np.square(left(ranks, *terms)).sum(axis=0) + 1e-9)

    # Each product stands for its own variance, since one regime may vary far more than another.
    products = left(ranks, after) * left(steps[:, None], after)
    limit = _normal_score(1 - _CHANCE_SLOPE / 2 / max(len(numbers), 1) ** 2) ** 2
    if (np.square(products.sum(axis=0)) > limit * np.square(products).sum(axis=0) + 1e-9).any():
        return True
    level, sloped = (np.min([cost(step, *line) for step in after.T], axis=0) for line in ([], [steps]))
    spared = _STAIR_MARGIN * (len(places) - 1)
    is_stair = (level - sloped > _CLEAR_LINE + 3 * spared) & (sloped - cost(after) < spared)
    return len(places) > 2 and bool(is_stair.any())
