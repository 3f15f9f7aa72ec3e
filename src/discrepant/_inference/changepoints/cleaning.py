"""What is taken out of a series before it is searched, since it is no change: outliers and cycles."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .lines import SHORTEST_REGIME

_REACH = SHORTEST_REGIME - 1  # of the running median, which then keeps every regime that is long enough
_CLIP, _WILD = 3.0, 1.5  # in standard deviations, and in multiples of that
_USUAL_MOVE, _USUAL_MOVE_SDS = 0.8, 1.81  # a quantile of the moves, and its size in independent normal noise
_END = 12  # values from which a line is carried past each end
_WILD_MISS = 6.0  # times the median miss of that line
_FEWEST_CYCLES, _FEWEST_KNOWN_CYCLES = 6, 3
_FEWEST_YEARS, _YEAR_STEPS = 1.75, 16  # the span that shows a season, and the places tried for a step
_FEWEST_FOR_YEAR, _MOST_FOR_YEAR = 48, 500  # values
_YEAR_LEAVES = 0.6  # the most of the variation that a season may leave
_MOST_WAVES = 12
_BAND = 15  # frequencies on each side, among which a peak must stand out
_CHANCE_PEAK, _CHANCE_HARMONIC = 1e-3, 1.0  # One wave makes others likely, so they need less evidence.
_NOISE_PARTS, _CLEAR_GROWTH = 5, 3.0  # the parts whose noise is measured, and a normal score
_MOST_ON_MEDIAN = 0.3
_CLEARLY_LIKELIER = 2.0  # in log likelihood


def _robust_line(values: np.ndarray) -> tuple[float, float]:
    """Return the first level and the slope of a Theil-Sen line through the values that are not wild.

    Wild values side by side would tilt that line, so they are first found by Siegel's repeated median.
    """
    steps = np.arange(len(values))
    others = (steps[:, None] + steps[1:]) % len(values)
    slopes = (values[others] - values[:, None]) / (others - steps[:, None])
    levels = values - np.median(np.median(slopes, axis=1)) * steps
    misses = np.abs(levels - np.median(levels))
    is_kept = misses <= _WILD_MISS * np.median(misses)
    slope = np.median(slopes[is_kept[:, None] & is_kept[others]])
    return float(np.median((values - slope * steps)[is_kept])), float(slope)


def _padded(values: np.ndarray) -> np.ndarray:
    """Carry a line past each end, so that neither a trend nor the last few wild values mislead."""
    ends = []
    for end in (values[:_END], values[: -_END - 1 : -1]):
        level, slope = _robust_line(end)
        ends.append(level - slope * np.arange(1, _REACH + 1))
    return np.concatenate([ends[0][::-1], values, ends[1]])


def running_median(values: np.ndarray) -> np.ndarray:
    return np.sort(sliding_window_view(_padded(values), 2 * _REACH + 1), axis=1)[:, _REACH]


def without_outliers(values: np.ndarray, least_sd: float, slack: float = 1.0) -> np.ndarray:
    """Pull each value to within a few usual moves of the running median, which steps and bends survive.

    A wild one is replaced by that median, since two of them side by side would still pass for a bend.
    """
    middle, limit = running_median(values), slack * _outlier_limit(values, least_sd)
    return np.where(
        np.abs(values - middle) > _WILD * limit, middle, values.clip(middle - limit, middle + limit)
    )


def _outlier_limit(values: np.ndarray, least_sd: float) -> float:
    return _CLIP * max(float(np.quantile(np.abs(np.diff(values)), _USUAL_MOVE)) / _USUAL_MOVE_SDS, least_sd)


def between_wild_ends(values: np.ndarray, least_sd: float) -> slice:
    """Leave out wild values at either end. Whatever replaced them would be a guess, and might seem a bend."""
    is_wild = np.abs(values - running_median(values)) > _WILD * _outlier_limit(values, least_sd)
    first, last = (int(np.cumprod(end[:_REACH]).sum()) for end in (is_wild, is_wild[::-1]))
    return slice(first, len(values) - last)


def is_smooth(values: np.ndarray) -> bool:
    """Whether a series often lies on its own running median, as independent values do once in seven."""
    return bool(np.mean(values == running_median(values)) > _MOST_ON_MEDIAN)


def suits_logarithm(values: np.ndarray) -> bool:
    """Whether a series moves in proportion to its level. A smooth one must also grow at a steady rate.

    The noise of a count grows with the root of its level, which suits neither scale, so it takes the
    straighter one.
    """
    if values.min() <= 0:
        return False
    logs = np.log(values)
    plain, root, relative = (_mean_move(each) for each in (values, 2 * np.sqrt(values), logs))
    if plain <= 1e-9 * np.ptp(values) or relative <= 1e-9 * np.ptp(logs):
        return bool(plain > 1e-9 * np.ptp(values))
    # These are the log likelihoods of the moves on each scale, less that on the plain one.
    of_root = len(values) * (np.log(plain / root) - logs.mean() / 2)
    of_logs = len(values) * (np.log(plain / relative) - logs.mean())
    if max(of_root, of_logs) <= _CLEARLY_LIKELIER:
        return False
    plain, relative = (1 - np.corrcoef(each, np.arange(len(values)))[0, 1] ** 2 for each in (values, logs))
    if is_smooth(values):
        return bool(relative < plain / 2)
    return bool(of_logs > of_root or relative < plain)


def _mean_move(values: np.ndarray) -> float:
    moves = np.diff(values)
    return float(np.abs(moves - np.median(moves)).mean())


def least_noise(values: np.ndarray) -> float:
    """Return the variance of the series' roughness, apart from its few largest steps.

    A quiet stretch is judged by at least this noise, so that no change is far below the series' own jitter.
    """
    bends = np.sort(np.square(np.diff(values, 2)))
    return float(bends[: -max(len(bends) // 50, 4)].mean() / 6)


def noise_growth(times: np.ndarray, values: np.ndarray) -> float:
    """Return how much the logarithm of the noise's variance rises in a unit of time, or 0 if not clearly."""
    bends, times = np.abs(np.diff(values, 2)), times[1:-1]
    bends = np.minimum(bends, np.quantile(bends, 0.95))  # A few steps are no noise.
    sizes, middles = ([part.mean() for part in np.array_split(row, _NOISE_PARTS)] for row in (bends, times))
    if min(sizes) <= 1e-9 or not np.ptp(bends):
        return 0.0
    if abs(np.corrcoef(bends, times)[0, 1]) * np.sqrt(len(bends)) < _CLEAR_GROWTH:
        return 0.0
    return float(2 * np.polyfit(middles - times[0], np.log(sizes), 1)[0])


def without_phases(values: np.ndarray, cycles: Sequence[np.ndarray]) -> np.ndarray:
    """Take out the usual effect of each phase of known cycles, such as each weekday, where it is clear."""
    for phases in cycles:
        _, phase, counts = np.unique(phases, return_inverse=True, return_counts=True)
        length = len(counts)
        if length < 2 or np.median(counts) < _FEWEST_KNOWN_CYCLES:
            continue
        level = np.convolve(values, np.ones(length) / length, "valid")
        swings = values - np.pad(level, (length // 2, (length - 1) // 2), "edge")
        effects = np.array([np.median(swings[phase == p]) for p in range(length)])[phase]
        if np.abs(swings - effects).mean() < np.abs(swings - np.median(swings)).mean() * (
            1 - 2 * length / len(values)
        ):
            values = values - effects + effects.mean()
    return values


def without_year(years: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Take out a smooth yearly season, if it has come round again and is a large part of the variation."""
    if len(values) < _FEWEST_FOR_YEAR or years[-1] - years[0] < _FEWEST_YEARS:
        return values
    years = years - years[0]
    waves = np.array([wave(2 * np.pi * turns * years) for turns in (1, 2, 3) for wave in (np.cos, np.sin)]).T
    probed = np.linspace(0, len(values) - 1, min(len(values), _MOST_FOR_YEAR)).astype(np.int64)

    def best_fit(terms: np.ndarray) -> tuple[float, np.ndarray]:
        """A step is fitted too, since the waves would otherwise take part of it and leave a ripple."""
        fits = []
        for step in np.linspace(0, years[-1], _YEAR_STEPS, endpoint=False):
            design = np.c_[terms, np.ones(len(probed)), years[probed], years[probed] >= step]
            weights = np.linalg.lstsq(design.T @ design, design.T @ values[probed], 1e-9)[0]
            fits.append(
                (float(np.square(values[probed] - design @ weights).sum()), weights[: terms.shape[1]])
            )
        return min(fits, key=lambda fit: fit[0])

    left, weights = best_fit(waves[probed])
    return values - waves @ weights if left < _YEAR_LEAVES * best_fit(waves[probed, :0])[0] else values


def strongest_wave(places: np.ndarray, values: np.ndarray, fewest_cycles: int, chance: float) -> float:
    """Return the frequency whose power stands far above that of its neighbours, or 0 if none does."""
    size = int(places[-1] - places[0])
    if size < 4 * fewest_cycles:
        return 0.0
    moves = np.diff(np.interp(np.arange(size + 1), places - places[0], values))
    moves -= np.median(moves)
    # A step is one large move, and a few regular steps must not pass for a cycle.
    limit = np.quantile(np.abs(moves), 0.95)
    moves = np.clip(moves, -limit, limit)
    if limit <= 1e-9:
        return 0.0
    padded = 1 << (2 * size - 1).bit_length()
    power = np.square(np.abs(np.fft.rfft(moves - moves.mean(), padded)))
    # Both white noise and a random walk must look flat, so the background is the larger of two medians.
    width = min(round(_BAND * padded / size), len(power) // 2)
    bands = np.median(power[: len(power) // width * width].reshape(-1, width), axis=1)
    bands = np.maximum(bands, np.r_[bands[1:], bands[-1]])
    heights = power / np.maximum(bands[np.minimum(np.arange(len(power)) // width, len(bands) - 1)], 1e-12)
    heights[: int(fewest_cycles * padded / size)] = 0
    peak = int(heights.argmax())
    if heights[peak] < 2 * np.log(size / chance):
        return 0.0
    return peak / padded


def has_short_cycle(values: np.ndarray) -> bool:
    """Whether a series with gaps comes round too often for each turn to be a regime of its own."""
    places = np.flatnonzero(np.isfinite(values))
    return len(places) > 1 and bool(strongest_wave(places, values[places], 2 * _FEWEST_CYCLES, _CHANCE_PEAK))


def without_waves(places: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Take out cycles of any length, one wave at a time. A wave may swell or fade along the series."""
    swell = np.linspace(-1, 1, len(values))
    for taken in range(_MOST_WAVES):
        chance = _CHANCE_HARMONIC if taken else _CHANCE_PEAK
        if not (frequency := strongest_wave(places, values, _FEWEST_CYCLES, chance)):
            break
        wave = np.exp(2j * np.pi * frequency * (places - places[0]))
        terms = np.array([part * swell**power for part in (wave.real, wave.imag) for power in range(3)])
        # Fitted to the moves, so that a trend does not leak in.
        moves = np.diff(terms)
        moves -= moves.mean(axis=1, keepdims=True)
        values = values - np.linalg.lstsq(moves @ moves.T, moves @ np.diff(values), 1e-9)[0] @ terms
    return values
