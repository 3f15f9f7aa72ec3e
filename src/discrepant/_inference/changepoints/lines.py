"""The likelihood ratio of a broken line against a smooth curve, where the noise is autoregressive.

A cost is minus twice a log likelihood, plus a price for each term of the curve. Every model is fitted by
generalised least squares at each of a grid of lag-one correlations, so each takes the one that suits it.
"""

import functools
import math

import numpy as np

from ..._engine.jit import callee, compiled_or_interpreted, new_job

SHORTEST_REGIME = 4
_CORRELATIONS = np.sin(np.linspace(0, 1.5, 11))  # evenly spaced in the standard error of an estimate
# The models of a change, as the degree of the curve, whether it steps, and whether it bends.
MODELS = np.array([[0, 1, 0], [1, 1, 0], [2, 1, 0], [3, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 1]])
_STEP_MODELS = 4  # the first, one for each degree
_SECOND_LINE = 5  # which both steps and bends
SLIDE = 6  # the last, whose line bends back after one of these numbers of steps
_SLIDE_LENGTHS = np.array([2, 3, 5, 8, 12, 18, 27])
# The price of a slope is high, or a line would pass for every small step. Likewise a curve for every bend.
SLOPE_PRICE, _CURVE_PRICE, _TERM_PRICE = 5.0, 7.0, 4.0
_WANDERS = np.geomspace(1e-3, 0.5, 6)  # the variance of a hidden level's moves, as a share of the noise's
_TAIL_FREEDOM = 5.0  # of the Student's t by which one sudden move is judged
NO_GAINS = np.empty((0, 0))
_SIMULATIONS, _SIMULATED_TAIL = 999, 0.1
_SIMULATED_LENGTHS = np.array([8, 10, 12, 16, 22, 32, 50, 90, 180])
_SIMULATED_CORRELATIONS = np.array([0, 0.5, 0.8, 0.92, 0.98, 1])


@callee
def _whitened_terms(
    t: np.ndarray, y: np.ndarray, rho: float, model: np.ndarray, place: int, end: int
) -> np.ndarray:
    """Return a model's terms with the memory taken out, made orthonormal, and then what they leave of y.

    The last row holds y's coefficient on each term. A bend lasts from `place` until `end`.
    """
    m, count = len(y), model[0] + 1 + model[1] + model[2]
    rows = np.zeros((count + 2, m))
    for j in range(m):
        rows[0, j], rows[count, j] = 1.0, y[j]
        for degree in range(model[0]):
            rows[degree + 1, j] = rows[degree, j] * t[j]
        if j >= place and model[1]:
            rows[model[0] + 1, j] = 1.0
        if j >= place and model[2]:
            rows[count - 1, j] = t[min(j, end - 1)] - t[place - 1]
    for a in range(count + 1):
        for j in range(m - 1, 0, -1):
            rows[a, j] -= rho * rows[a, j - 1]
        rows[a, 0] *= math.sqrt(1 - rho * rho)
        for b in range(a):
            product = 0.0
            for j in range(m):
                product += rows[a, j] * rows[b, j]
            for j in range(m):
                rows[a, j] -= product * rows[b, j]
            rows[count + 1, b] = product
        if a < count:
            scale = 1 / math.sqrt(max(_squares(rows[a]), 1e-18))
            for j in range(m):
                rows[a, j] *= scale
    return rows


@callee
def _squares(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += value * value
    return total


@callee
def _residual_sums(
    t: np.ndarray, y: np.ndarray, rho: float, smooth: np.ndarray, broken: np.ndarray, ends: np.ndarray
) -> None:
    """Fill in the residual sums of squares of each `smooth` degree, and of each `broken` [model, place].

    `ends` gets the end of the best slide from each place.
    """
    m, fading = len(y), 1 - rho
    rows = _whitened_terms(t, y, rho, np.array([3, 0, 0]), m, m)
    weights = rows[5]
    smooth[3] = _squares(rows[4])
    for degree in range(2, -1, -1):
        smooth[degree] = smooth[degree + 1] + weights[degree + 1] ** 2
    # Sums from each place to the end give the products of a step and of a ramp with the rows.
    sums, moments, steps, ramps = np.zeros(5), np.zeros(5), np.zeros(5), np.zeros(5)
    slope_sum = slope_squares = 0.0
    later = np.empty((m, 6))  # what a slide needs of the ramp that ends it
    for k in range(m - 1, SHORTEST_REGIME - 1, -1):
        slope, hinge, after = t[k] - rho * t[k - 1], fading * t[k - 1], m - k
        slope_sum, slope_squares = slope_sum + slope, slope_squares + slope * slope
        for a in range(5):
            steps[a] = rows[a, k] + fading * sums[a]
            sums[a] += rows[a, k]
            moments[a] += slope * rows[a, k]
            ramps[a] = moments[a] - hinge * sums[a]
        if after < SHORTEST_REGIME:
            continue
        norm = 1 + fading * fading * (after - 1)
        product = steps[4] + weights[0] * steps[0] + weights[1] * steps[1]
        product += weights[2] * steps[2] + weights[3] * steps[3]
        step_norm = step_product = 0.0
        for degree in range(4):
            norm, product = max(norm - steps[degree] ** 2, 1e-9), product - weights[degree] * steps[degree]
            broken[degree, k] = smooth[degree] - product * product / norm
            if degree == 1:
                step_norm, step_product = norm, product
        norm = slope_squares - 2 * hinge * slope_sum + hinge * hinge * after - ramps[0] ** 2 - ramps[1] ** 2
        product = ramps[4] + weights[2] * ramps[2] + weights[3] * ramps[3]
        broken[4, k] = smooth[1] - product * product / max(norm, 1e-12)
        ramp_norm, ramp_product = norm, product
        shared = rho * (slope - hinge) + fading * (slope_sum - hinge * after)
        shared -= steps[0] * ramps[0] + steps[1] * ramps[1]
        norm, product = norm - shared * shared / step_norm, product - shared * step_product / step_norm
        broken[_SECOND_LINE, k] = broken[1, k] - product * product / max(norm, 1e-12)
        # A slide is this ramp less a later one.
        broken[SLIDE, k], ends[k] = smooth[1], m
        for length in _SLIDE_LENGTHS:
            if k + length > m - SHORTEST_REGIME:
                break
            end = later[k + length]
            shared = end[0] - hinge * end[1] - ramps[0] * end[2] - ramps[1] * end[3]
            left = smooth[1] - (ramp_product - end[4]) ** 2 / max(ramp_norm - 2 * shared + end[5], 1e-12)
            if left < broken[SLIDE, k]:
                broken[SLIDE, k], ends[k] = left, k + length
        end = later[k]
        end[0], end[1] = slope_squares - hinge * slope_sum, slope_sum - hinge * after
        end[2], end[3], end[4], end[5] = ramps[0], ramps[1], ramp_product, ramp_norm


@callee
def _cost(squares: float, m: int, rho: float, least_noise: float) -> float:
    variance = max(squares / m, least_noise)
    return m * math.log(variance) + max(squares, 0.0) / variance - math.log(1 - rho * rho)


@callee
def _slow_excess(innovations: np.ndarray, least_noise: float) -> float:
    """Return how many times more sums of neighbours vary than independent values would, or 1 if less."""
    m = len(innovations)
    length, running, total = int(m ** (1 / 3) + 0.5), 0.0, 0.0
    for j in range(m + length):
        running += (innovations[j] if j < m else 0.0) - (innovations[j - length] if j >= length else 0.0)
        total += running * running
    return max(total / length / max(_squares(innovations), m * least_noise), 1.0)


@callee
def _wandering_cost(t: np.ndarray, y: np.ndarray, least_noise: float, slope_price: float) -> float:
    """Return the cost of a level that wanders slowly under independent noise, with or without a drift.

    One autoregression takes such a series for independent values, and every swell of it for a change.
    """
    m, least = len(y), np.inf
    for wander in _WANDERS:
        # A Kalman filter, run on the time as well so that the drift can be fitted to the innovations.
        level, clock, doubt = y[0], t[0], 1.0
        yy = ty = tt = 0.0
        determinant = 1.0 / m
        for j in range(1, m):
            variance, error, tick = doubt + wander + 1, y[j] - level, t[j] - clock
            yy, ty, tt = (
                yy + error * error / variance,
                ty + error * tick / variance,
                tt + tick * tick / variance,
            )
            doubt, determinant = 1 - 1 / variance, determinant * variance
            level, clock = level + doubt * error, clock + doubt * tick
        cost = min(
            _cost(yy, m, 0.0, least_noise), _cost(yy - ty * ty / tt, m, 0.0, least_noise) + _TERM_PRICE
        )
        least = min(least, cost + math.log(determinant))
    return least + slope_price


@compiled_or_interpreted
def weigh(
    times: np.ndarray,
    y: np.ndarray,
    least_noise: float,
    slope_price: float,
    may_bend: bool,
    gains: np.ndarray,
) -> tuple[float, float, int, int, int, float]:
    """Return the best change's gain, `_slow_excess`, place, end and model, and the correlation without it.

    `least_noise` bounds the variance of the innovations from below. Unless `gains` [model, place] is empty,
    it is filled in.
    """
    m = len(y)
    t = 2 * (times - times[0]) / (times[-1] - times[0]) - 1
    curve, both = slope_price + _CURVE_PRICE, slope_price + _TERM_PRICE
    prices = np.array([0, slope_price, curve, curve + _TERM_PRICE, slope_price, both, both])
    smooth, broken, ends, end = np.empty(4), np.empty((len(MODELS), m)), np.empty(m, np.int64), m
    null_cost, null_rho, null_degree = np.inf, 0.0, 0
    best_cost, best_rho, best_model, place = np.inf, 0.0, 0, SHORTEST_REGIME
    gains[:] = -np.inf
    for rho in _CORRELATIONS:
        _residual_sums(t, y, rho, smooth, broken, ends)
        for model in range(len(MODELS) if may_bend else _STEP_MODELS):
            if model < _STEP_MODELS:
                cost = _cost(smooth[model], m, rho, least_noise) + prices[model]
                if cost < null_cost:
                    null_cost, null_rho, null_degree = cost, rho, model
            # A step pays for a curve twice, since it may only stand in for one more term of the curve.
            price, best = prices[model] + _CURVE_PRICE * (MODELS[model, 0] > 1), SHORTEST_REGIME
            for k in range(SHORTEST_REGIME, m - SHORTEST_REGIME + 1):
                if broken[model, k] < broken[model, best]:
                    best = k
                if len(gains):
                    cost = _cost(broken[model, k], m, rho, least_noise) + price
                    gains[model, k] = max(gains[model, k], -cost)
            cost = _cost(broken[model, best], m, rho, least_noise) + price
            if cost < best_cost:
                best_cost, best_rho, best_model, place = cost, rho, model, best
                end = ends[best] if model == SLIDE else m

    # A series with memory keeps one wild shock for long, so such a shock counts only as under heavy tails.
    unbroken = _whitened_terms(t, y, null_rho, np.array([null_degree, 0, 0]), m, m)[-2]
    last = end if best_model == SLIDE else place + 1
    total, shock = _squares(unbroken), np.square(unbroken[place:last]).max()
    as_normal = _cost(total, m, null_rho, least_noise) - _cost(total - shock, m, null_rho, least_noise)
    variance = max((total - shock) / m, least_noise)
    as_heavy = (_TAIL_FREEDOM + 1) * math.log(1 + shock / variance / _TAIL_FREEDOM)
    excess = _slow_excess(_whitened_terms(t, y, best_rho, MODELS[best_model], place, end)[-2], least_noise)
    gains += null_cost
    gains /= excess
    null_cost = min(
        null_cost - max(as_normal - as_heavy, 0.0), _wandering_cost(t, y, least_noise, slope_price)
    )
    return null_cost - best_cost, excess, place, end, best_model, null_rho


@compiled_or_interpreted
def explained_by_break(times: np.ndarray, y: np.ndarray, place: int) -> float:
    """Return the squares that a second line, from `place` on, takes from those about one line."""
    t = 2 * (times - times[0]) / (times[-1] - times[0]) - 1
    weights = _whitened_terms(t, y, 0.0, MODELS[_SECOND_LINE], place, len(y))[-1]
    return weights[2] ** 2 + weights[3] ** 2


@functools.cache
def _simulated(length: int, rho: float) -> tuple[np.ndarray, float]:
    """Return the sorted gains of unbroken series that rise steeply, and the scale of their upper tail."""
    noise = np.random.default_rng([length, round(100 * rho)]).normal(size=(length, _SIMULATIONS))
    noise[0] /= math.sqrt(1 - rho * rho) if rho < 1 else 1
    for j in range(1, length):
        noise[j] += rho * noise[j - 1]
    times = np.arange(float(length))
    with new_job(small=False):  # The interpreter would take many seconds, and all jobs share the result.
        paths = (path + 10 * times for path in noise.T)
        gains = np.sort([weigh(times, path, 1e-9, SLOPE_PRICE, True, NO_GAINS)[0] for path in paths])
    tail = gains[-round(_SIMULATED_TAIL * _SIMULATIONS) - 1 :]
    return gains, max(float(np.mean(tail[1:] - tail[0])), 2.0)  # No tail is lighter than a chi-square's.


def chance_gains(length: int, rho: float) -> tuple[np.ndarray, float]:
    """Return `_simulated` for the nearest length, and for the correlation of which `rho` is an estimate."""
    unbiased = min(rho + (5 + 8 * rho) / length, 1.0)
    nearest = np.abs(np.arcsin(_SIMULATED_CORRELATIONS) - math.asin(unbiased)).argmin()
    shorter = _SIMULATED_LENGTHS[_SIMULATED_LENGTHS.searchsorted(length, "right") - 1]
    return _simulated(int(shorter), float(_SIMULATED_CORRELATIONS[nearest]))


def chance_of(gain: float, length: int, rho: float) -> float:
    """Return the p-value of a gain. Beyond most of the simulations, it follows an exponential tail."""
    gains, scale = chance_gains(length, rho)
    threshold = gains[-round(_SIMULATED_TAIL * _SIMULATIONS) - 1]
    if gain <= threshold:
        return float(np.mean(gains >= gain))
    return _SIMULATED_TAIL * math.exp(-min((gain - threshold) / scale, 600))
