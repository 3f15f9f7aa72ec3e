"""Each column's negative binomial regression, and the cells in which a count graph holds its counts.

A column's counts are cut into `CELLS` runs of consecutive values: single values where counts are small, and
about a fifth of a standard deviation where they are large. The model is constant within a cell, so a sum over
every count is exact, and costs the same whatever their size.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import betaln

from ...._engine.jit import callee, compiled

MOST_COUNT = 1e15  # Floating point holds every whole number up to here.
# Where cells start, in standard deviations from a row's typical count. Two more start at 0 and at 1.
_GRID = 2 * np.sinh(np.linspace(-2, 2, 46))
CELLS = len(_GRID) + 2
# Rows share their cells if their typical counts round to the same multiple of this many standard deviations.
_SHARED = 0.2
# Scores level off at this many standard deviations, so that an outlier has a bounded influence.
_BOUND = 4.0
_LEAST_SPREAD = 1e-3
_LOG_SIZES = (math.log(1e-3), math.log(1e9))
_ROUNDS, _MOST_STEPS, _TOLERANCE = 2, 50, 1e-4
# It keeps a slope finite where a category has only zeros.
_RIDGE = 0.1


def _stabilised(x: np.ndarray | float, size: np.ndarray | float) -> np.ndarray:
    """The transformation under which a negative binomial's variance hardly depends on its mean."""
    return 2 * np.sqrt(size) * np.arcsinh(np.sqrt(x / size))


def _log_choose(x: np.ndarray, size: np.ndarray | float) -> np.ndarray:
    return -np.log(x + size) - betaln(size, x + 1)


def _means(design: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(design @ slopes, -math.log(MOST_COUNT), math.log(MOST_COUNT)))


def _surprise(log_size: float, x: np.ndarray, means: np.ndarray) -> float:
    size = math.exp(log_size)
    return float((x * np.log1p(size / means) + size * np.log1p(means / size) - _log_choose(x, size)).sum())


def _regression(x: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the slopes of the log mean and the size, fitted in turn by maximum likelihood."""
    slopes, size = design.T @ np.log(x + 0.5) / len(x), 1.0
    slopes[0] += math.log(np.mean(x / _means(design, slopes)))
    ridge = np.r_[0, np.full(len(slopes) - 1, _RIDGE)]
    for _ in range(_ROUNDS if len(slopes) > 1 else 1):
        for _ in range(_MOST_STEPS):
            means = _means(design, slopes)
            damping = size / (size + means)
            hessian = design.T * (means * damping * (size + x) / (size + means)) @ design + np.diag(ridge)
            step = np.linalg.solve(hessian, design.T @ ((x - means) * damping) - ridge * slopes)
            # No mean may move by more than a factor of e, beyond which Newton's steps overshoot.
            largest = np.abs(design @ step).max()
            slopes += step / max(largest, 1)
            if largest < _TOLERANCE:
                break
        arguments, options = (x, _means(design, slopes)), {"xatol": 0.01}
        size = math.exp(minimize_scalar(_surprise, bounds=_LOG_SIZES, args=arguments, options=options).x)
    return slopes, size


class Margins(NamedTuple):
    """A count's residual is its stabilised value less that of its mean, less `shifts`, over `spreads`.

    Its score is `units` times a bounded function of the residual, and has unit variance in the training rows.
    """

    slopes: np.ndarray  # [term, column]: of the log mean
    sizes: np.ndarray  # the variance is mean + mean^2 / size
    shifts: np.ndarray
    spreads: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, design: np.ndarray) -> "Margins":
        """`design` is [row, term]: a 1, and then terms with mean zero and identity covariance."""
        slopes, sizes = map(np.array, zip(*(_regression(column, design) for column in x.T), strict=True))
        residuals = _stabilised(x, sizes) - _stabilised(_means(design, slopes.T), sizes)
        shifts, spreads = residuals.mean(axis=0), residuals.std(axis=0).clip(_LEAST_SPREAD)
        u = (residuals - shifts) / spreads / _BOUND
        return cls(slopes.T, sizes, shifts, spreads, 1 / (u / np.hypot(1, u)).std(axis=0).clip(_LEAST_SPREAD))


@callee
def fill(cells: tuple, i: int, j: int, field: float, scores: np.ndarray, logits: np.ndarray) -> float:
    """Write the scores and logits of column j's cells in row i, and return the largest logit.

    `cells` comes from `Cells.tilted`, and `field` multiplies the score.
    """
    layouts, centres, log_odds, middles, places, log_weights, units, squares, zeros = cells
    layout, centre, odds, peak = layouts[i, j], centres[i, j], log_odds[i, j], -math.inf
    for k in range(CELLS):
        u = places[layout, k] - centre
        scores[k] = t = units[j] * u / math.sqrt(1 + u * u)
        logits[k] = log_weights[layout, k] + middles[layout, k] * odds + t * (field + squares[j] * t / 2)
    logits[0] += zeros[j]
    for k in range(CELLS):
        peak = max(peak, logits[k])
    return peak


@compiled
def tables(cells: tuple, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores and logits [row, column, cell] under these `fields` [row, column]."""
    n, d = fields.shape
    scores, logits = np.empty((n, d, CELLS)), np.empty((n, d, CELLS))
    for i in range(n):
        for j in range(d):
            fill(cells, i, j, fields[i, j], scores[i, j], logits[i, j])
    return scores, logits


class Cells:
    """The cells of rows with this `design`.

    `layouts` [row, column] points into tables [layout, cell], such as `starts` and `widths`. The last cell
    has no end: it falls off geometrically, and its width is its mass over that of its first count.
    """

    def __init__(self, margins: Margins, design: np.ndarray) -> None:
        means, sizes, spreads = _means(design, margins.slopes), margins.sizes, margins.spreads
        typical = (_stabilised(means, sizes) + margins.shifts) / spreads
        self.layouts, anchors, count = np.empty(means.shape, np.intp), [], 0
        for j, column in enumerate(np.round(typical / _SHARED).T):
            distinct, which = np.unique(column, return_inverse=True)
            self.layouts[:, j], count = count + which, count + len(distinct)
            anchors.append(_SHARED * distinct)
        size, spread = (np.repeat(each, list(map(len, anchors)))[:, None] for each in (sizes, spreads))
        cuts = np.clip((np.concatenate(anchors)[:, None] + _GRID) * spread, 0, _stabilised(MOST_COUNT, size))
        starts = np.pad(np.ceil(size * np.sinh(cuts / np.sqrt(4 * size)) ** 2), ((0, 0), (2, 0)))
        steps = np.arange(CELLS)  # Every cell holds at least one count.
        self.starts = steps + np.maximum.accumulate(starts - steps, axis=1)
        gaps = np.diff(self.starts)
        self.widths = np.column_stack([gaps, gaps[:, -1] + 1])
        self.middles = self.starts + (self.widths - 1) / 2
        self.log_weights = np.log(self.widths) + _log_choose(self.middles, size)
        self.places, self.centres = _stabilised(self.middles, size) / spread / _BOUND, typical / _BOUND
        self.log_odds, self.log_zeros = -np.log1p(sizes / means), -sizes * np.log1p(means / sizes)
        self.units = margins.units

    def tilted(self, squares: np.ndarray, zeros: np.ndarray) -> tuple:
        """What the compiled loops take, with each column's coefficients of t^2 / 2 and of a zero count."""
        by_row, by_layout = (self.layouts, self.centres, self.log_odds), (self.middles, self.places)
        return tuple(
            map(np.ascontiguousarray, (*by_row, *by_layout, self.log_weights, self.units, squares, zeros))
        )

    def codes(self, x: np.ndarray) -> np.ndarray:
        """[row, column]: the cell of each count."""
        codes = np.zeros(x.shape, np.intp)
        for step in 2 ** np.arange(CELLS.bit_length())[::-1]:  # A bisection of every count at once.
            trial = np.minimum(codes + step, CELLS - 1)
            codes = np.where(self.starts[self.layouts, trial] <= x, trial, codes)
        return codes

    def scores(self, codes: np.ndarray) -> np.ndarray:
        u = self.places[self.layouts, codes] - self.centres
        return self.units * u / np.hypot(1, u)

    def log_base(self, codes: np.ndarray) -> np.ndarray:
        """The log of each cell's weight before any tilt, which is `log_zeros` above what `fill` gives."""
        place = self.layouts, codes
        return self.log_weights[place] + self.middles[place] * self.log_odds + self.log_zeros

    def log_within(self, codes: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The log probability of each count, given its cell."""
        widths, beyond = self.widths[self.layouts, codes], x - self.starts[self.layouts, codes]
        return beyond * np.log1p(-((codes == CELLS - 1) / widths)) - np.log(widths)

    def counts(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a count from each cell."""
        widths = self.widths[self.layouts, codes]
        inside, beyond = np.floor(widths * rng.random(codes.shape)), rng.geometric(1 / widths) - 1
        return self.starts[self.layouts, codes] + np.where(codes < CELLS - 1, inside, beyond)
