"""Which parameters of a sampler's draws are off.

For any fixed direction v and smooth f, `v's f(x_j) + v_j f'(x_j)` has mean zero under the target. Here v
regresses -x_j on the gradient s. For a Gaussian target v's is then exactly the mean less x_j, so the test
is of that parameter's own margin, and its correlated neighbours are not blamed with it.
"""

from typing import Any, NamedTuple

import numpy as np

from .._engine.features import unit_sums
from .._engine.spread import centre_and_scale
from .._engine.tensors import beside, is_tensor, namespace, on_host
from .._inference.pvalues import step_down_pvalues, surprise
from .results import ColumnCheck
from .signs import Signs, after_gaps

# Radians per standard deviation. Longer waves act like powers, whose skew random signs imitate poorly.
_FREQUENCY = 1.0
# With fewer rows a column, or more columns, the regression is too noisy or too slow, and v is the column.
_ROWS_PER_COLUMN, _MOST_REGRESSED = 8, 500
_COLUMNS_AT_ONCE = 64
# Stein's estimate of a spread is rough away from the normal, so smaller changes are called a shape.
_LEAST_SPREAD_CHANGE = 1.05


class ParameterTests(NamedTuple):
    statistics: np.ndarray  # [column, 1 + resample]
    zscores: np.ndarray  # [moment, column]: of the centre, the spread and the skew
    shifts: np.ndarray  # [column]: the draws' centre less the target's, in the units of the draws
    spreads: np.ndarray  # [column]: the draws' spread over the target's; NaN if there is no estimate


def _regressed(rows: np.ndarray, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """v's and v_j, [row, column]. Each half of the rows takes its directions from the other half."""
    xp, (n, d) = namespace(rows), rows.shape
    slopes = xp.ones_like(rows)
    if d > _MOST_REGRESSED or n < _ROWS_PER_COLUMN * d:
        return gradients, slopes
    along, first, second = xp.empty_like(rows), slice(None, n // 2), slice(n // 2, None)
    for fitted, used in ((first, second), (second, first)):
        s, x = gradients[fitted], rows[fitted]
        # Rows with steep gradients, as in a funnel's neck, would otherwise decide the directions.
        norms = xp.linalg.norm(s, axis=1, keepdims=True)
        typical = np.median(on_host(norms)) + np.finfo(float).tiny
        weights = typical / norms.clip(typical)
        # The triangle of a QR decomposition poses the same least-squares problem in few rows.
        factored = xp.linalg.qr(xp.hstack([s * weights, weights, -x * weights]), mode="r")
        triangle = on_host(factored.R) if is_tensor(rows) else factored
        cutoff = np.finfo(float).eps * len(s)
        directions = np.linalg.lstsq(triangle[: d + 1, : d + 1], triangle[: d + 1, d + 1 :], cutoff)[0][:d]
        stuck = on_host((x == x[0]).all(axis=0))  # No direction predicts a constant, so it keeps its axis.
        directions[:, stuck] = np.eye(d)[:, stuck]
        directions = beside(rows, directions)
        along[used], slopes[used] = gradients[used] @ directions, directions.diagonal()
    return along, slopes


def _by_unit(terms: Any, offsets: np.ndarray) -> np.ndarray:
    if is_tensor(terms):
        return on_host(namespace(terms).segment_reduce(terms, "sum", offsets=beside(terms, offsets)))
    return unit_sums(terms, offsets)


def parameter_tests(rows: np.ndarray, gradients: np.ndarray, signs: Signs, gap: int) -> ParameterTests:
    """The first `gap` rows of each unit are left out, so that the units of a chain are nearly independent.

    Tensors stay on their device until they are summed by unit.
    """
    xp, (centre, scale) = namespace(rows), centre_and_scale(rows)
    rows, gradients = (rows - centre) / scale, gradients * scale
    along, slopes = _regressed(rows, gradients)
    kept = beside(rows, after_gaps(signs.offsets, gap))
    d, values = rows.shape[1], signs.values.astype(np.float64)
    statistics, zscores = np.zeros((d, values.shape[1])), np.zeros((3, d))
    for start in range(0, d, _COLUMNS_AT_ONCE):
        part = slice(start, start + _COLUMNS_AT_ONCE)
        cos, sin = xp.cos(_FREQUENCY * rows[:, part]), xp.sin(_FREQUENCY * rows[:, part])
        drift, slope = along[:, part], _FREQUENCY * slopes[:, part]
        moments = [drift, drift * sin + slope * cos, drift * cos - slope * sin]
        centre_sums, spread_sums, skew_sums = (
            _by_unit(terms * kept[:, None], signs.offsets) for terms in moments
        )
        # Only what the cosine adds to the constant tells of skew. Products of two sums do not change with
        # the signs, so the overlap is the same in every resample.
        overlap = (skew_sums * centre_sums).sum(axis=0) / ((centre_sums**2).sum(axis=0) + 1e-300)
        for moment, sums in enumerate((centre_sums, spread_sums, skew_sums - overlap * centre_sums)):
            z = (sums / (np.linalg.norm(sums, axis=0) + 1e-300)).T @ values
            statistics[part] += z**2
            zscores[moment, part] = z[:, 0]

    # Exact for a Gaussian target, whose gradient is linear.
    variances, centred = slopes.mean(axis=0), rows - rows.mean(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = -(centred * along).mean(axis=0) / variances
        shifts = -along.mean(axis=0) * (centred**2).mean(axis=0) / (ratios * variances) * scale
        return ParameterTests(statistics, zscores, on_host(shifts), np.sqrt(on_host(ratios)))


def _summary(tests: ParameterTests, j: int) -> str:
    moment, spread, shift = np.abs(tests.zscores[:, j]).argmax(), tests.spreads[j], tests.shifts[j]
    if spread == 0:
        return "never moves"
    if np.isnan(spread):
        return "runs against its gradient: check the gradient's sign, and that it is this column's"
    if moment == 0:
        return f"lies about {abs(shift):.2g} too {'high' if shift > 0 else 'low'}"
    if moment == 1 and abs(np.log(spread)) >= np.log(_LEAST_SPREAD_CHANGE):
        return f"is too {'wide' if spread > 1 else 'narrow'}: about {spread:.2g} times the target's spread"
    return "has another shape than in the target"


def parameter_checks(
    names: tuple[str, ...], tests: ParameterTests, overall: float, alpha: float
) -> tuple[ColumnCheck, ...]:
    """Return every parameter, strongest evidence first. None has a p-value below the `overall` one."""
    evidence = surprise(tests.statistics)
    pvalues = step_down_pvalues(evidence, overall)
    columns = []
    for j in np.lexsort((-evidence[:, 0], pvalues)):
        reject = bool(pvalues[j] <= alpha)
        summary = _summary(tests, j) if reject else "no clear fault"
        columns.append(ColumnCheck(names[j], float(pvalues[j]), reject, summary))
    return tuple(columns)
