"""Whether the order of the rows shows that they depend on each other, or only that they were sorted."""

from collections.abc import Sequence
from statistics import harmonic_mean
from typing import Any, NamedTuple

import numpy as np

from .autocorrelation import correlation_times
from .likeness import Likeness, bounded_scores, centred_within, skewness_of, standardised
from .probes import Series, probed_views

_FEWEST_ROWS = 16  # that can show dependence
# Runs of so many consecutive rows are tried, while a series holds several of them.
_RUN_LENGTHS, _FEWEST_RUNS = (2, 8, 32, 128, 512), 4
_MOST_SORT_KEYS = 4
# A column is still sorted if its exceptions lie within this share of the rows, as one broken run does.
_MOST_DISORDER = 0.25
# Rows sorted by a number are alike at every short lag. In a series they are less alike at this lag than at 1,
# by at least so much correlation.
_FADING_LAG, _LEAST_FADING = 4, 0.05
_QUIET = 2.3  # A normal score below this shows no dependence.
# Samples that are cut into so many stretches run in step if, in this share of their dependent columns, their
# means agree about as well as independent rows' would, and vary so many times more from stretch to stretch.
_STRETCHES, _IN_STEP, _MOST_DISAGREEMENT, _LEAST_COURSE = 16, 0.75, 2.5, 4.0
_REFINEMENTS = 3  # of the ends of one run
_FEWEST_MEANS, _ALIKE_MEANS = 24, 3.0  # to estimate a correlation time, and the normal score that shows one


class SerialDependence(NamedTuple):
    column: int  # that shows it most clearly
    time: float  # how many consecutive rows are worth one independent row


def serial_dependence(
    views: Sequence[Sequence[Series]],
    is_time: np.ndarray,
    is_category: np.ndarray,
    *,
    is_measured: np.ndarray | None = None,
    against_model: bool = False,
) -> SerialDependence | None:
    """Return the dependence between neighbouring rows that sorting does not explain, if there is any.

    Args:
        views: Each holds a series from every sample, such as their first rows, or rows spread over them.
        is_time: For each column, whether it tells the time. Sorting by such a column explains nothing.
        is_category: For each column, whether its codes have no order, so that sorting only groups them.
        is_measured: For each column, whether its dependence matters. The others can only explain it, by
            having been sorted. By default all matter.
        against_model: The rows are tested against a model, whose draws count as independent samples. So one
            run of odd rows is a misfit, and no series.
    """
    counted = np.tile(np.ones(len(is_time), bool) if is_measured is None else is_measured, 2)
    n_tests = len(views) * len(_RUN_LENGTHS) * int(counted.sum())
    strongest, time = np.zeros(len(counted)), 1.0
    for view in views:
        view = [series for series in view if len(series.values) >= _FEWEST_ROWS]
        scores = [standardised(_unexplained(series, is_time, is_category)) for series in view]
        evidence = _evidence(scores, n_tests) * counted
        if not evidence.any():
            continue
        dependent = [rows[:, evidence > 0] for rows in scores]
        if (against_model or _are_mostly_quiet(dependent)) and _is_one_run(dependent, n_tests):
            continue
        if _run_in_step(view, scores, evidence > 0, np.tile(is_time, 2)):
            continue
        strongest = np.maximum(strongest, evidence)
        for series, rows in zip(view, dependent, strict=True):
            time = max(time, series.step * _reach(rows))
    return SerialDependence(int(strongest.argmax()) % len(is_time), time) if strongest.any() else None


def dependence_in_arrays(samples: Sequence[Any]) -> SerialDependence | None:
    """Apply `serial_dependence` to samples of plain numbers [row, column], which may be arrays or tensors."""
    width = samples[0].shape[1]
    return serial_dependence(probed_views(samples, width), np.zeros(width, bool), np.zeros(width, bool))


def _by_length(scores: np.ndarray) -> Likeness:
    """Measure the likeness within runs of each length, as [length, column]."""
    n, lengths = len(scores), np.array(_RUN_LENGTHS)[:, None]
    squares, sums, length = np.zeros((len(lengths), scores.shape[1])), scores, 1
    while length < _RUN_LENGTHS[-1] and n >= _FEWEST_RUNS * 2 * length:
        # Runs are joined in twos, and the last may be short.
        joined = sums[::2].copy("K")
        joined[: len(sums) // 2] += sums[1::2]
        sums, length = joined, 2 * length
        if length in _RUN_LENGTHS:
            squares[_RUN_LENGTHS.index(length)] = np.einsum("ij,ij->j", sums, sums)
    whole, rest = np.divmod(n, lengths)
    pairs = whole * lengths * (lengths - 1) + rest * (rest - 1)
    triples = whole * lengths * (lengths - 1) * (lengths - 2) + rest * (rest - 1) * (rest - 2)
    return Likeness.of(squares, n, pairs, triples, skewness_of(scores))


def _evidence(samples: Sequence[np.ndarray], n_tests: int) -> np.ndarray:
    """Return for each column of scores its normal score, or 0 unless the dependence is clear."""
    if not samples:
        return np.zeros(1)
    total = Likeness.total([_by_length(scores) for scores in samples])
    clear = total.is_clear(n_tests)
    return np.max(total.z * clear, axis=0) if clear.any() else np.zeros(clear.shape[1])


def _are_mostly_quiet(samples: Sequence[np.ndarray]) -> bool:
    """Say whether at least half of the samples show no dependence."""
    quiet = [_by_length(scores).z.max() < _QUIET + np.log10(scores.shape[1]) for scores in samples]
    return 2 * sum(quiet) >= len(samples)


def _is_one_run(samples: Sequence[np.ndarray], n_tests: int) -> bool:
    """Say whether one run of unusual rows in each column explains all its dependence.

    Beside samples that show none, such a run is a change or a fault, which blocks would hide.
    """
    rest = []
    for scores in samples:
        parts = [centred_within(column[:, None], _stretches(column)) for column in scores.T]
        rest.append(standardised(np.hstack(parts)))
    return not _evidence(rest, n_tests).any()


def _run_in_step(
    view: Sequence[Series], samples: Sequence[np.ndarray], dependent: np.ndarray, is_time: np.ndarray
) -> bool:
    """Say whether the samples rise and fall together, as parts of one ordered table do and two series do not.

    Such samples are at least as alike as independent rows, so blocks would only hide a difference.
    """
    cover = min(series.cover for series in view)
    # Two series may well share their calendar.
    columns = np.flatnonzero(dependent & ~is_time if (dependent & ~is_time).any() else dependent)
    samples = [
        scores[: round(len(scores) * cover / series.cover), columns]
        for series, scores in zip(view, samples, strict=True)
    ]
    if len(samples) < 2 or min(map(len, samples)) < 2 * _STRETCHES:
        return False
    means = np.array(
        [
            [rows.mean(axis=0) for rows in np.array_split(standardised(scores), _STRETCHES)]
            for scores in samples
        ]
    )
    # A two-way analysis of variance, in which independent rows give mean squares of 1.
    rows, freedom = harmonic_mean([len(scores) / _STRETCHES for scores in samples]), len(samples) - 1
    shared = rows * len(samples) * np.square(means.mean(axis=0)).mean(axis=0)
    disagreement = rows * means.var(axis=0, ddof=1)
    # A sharp step falls a little earlier in one sample by chance, so the typical stretch is what counts.
    typical = np.median(disagreement, axis=0) / (1 - 2 / (9 * freedom)) ** 3  # the median of such a square
    in_step = (typical <= _MOST_DISAGREEMENT) & (shared >= _LEAST_COURSE * disagreement.mean(axis=0))
    return bool(in_step.mean() >= _IN_STEP)


def _stretches(scores: np.ndarray) -> np.ndarray:
    """Label the rows before, within and after the run whose centred scores are most unlike the rest."""
    walk = np.r_[0, np.cumsum(scores)]
    lengths = 2 ** np.arange(int(np.log2(len(scores))))
    sums = [np.abs(walk[length:] - walk[:-length]) / np.sqrt(length) for length in lengths]
    best = np.argmax([each.max() for each in sums])
    start, end = sums[best].argmax(), sums[best].argmax() + lengths[best]
    # The best run whose length is a power of two then has its ends refitted by least squares.
    for _ in range(_REFINEMENTS):
        level = (walk[end] - walk[start]) / max(end - start, 1)
        others = (walk[start] - walk[end]) / max(len(scores) - end + start, 1)
        gain = level * (walk - np.arange(len(walk)) * (level + others) / 2)
        end = np.argmax(gain - np.minimum.accumulate(gain))
        start = np.argmin(gain[: end + 1])
    return np.searchsorted([start, end], np.arange(len(scores)), "right")


def _reach(scores: np.ndarray) -> float:
    """Return the columns' longest correlation time. Weak and slow dependence shows only in means of runs."""
    time = float(correlation_times(scores).max())
    for length in (length for length in _RUN_LENGTHS[1:] if len(scores) >= _FEWEST_MEANS * length):
        means = scores[: len(scores) // length * length].reshape(-1, length, scores.shape[1]).mean(axis=1)
        means = standardised(means)
        alike = (means[1:] * means[:-1]).sum(axis=0) > _ALIKE_MEANS * np.sqrt(len(means))
        if alike.any():
            time = max(time, length * float(correlation_times(means[:, alike]).max() - 1))
    return time


def _unexplained(series: Series, is_time: np.ndarray, is_category: np.ndarray) -> np.ndarray:
    """Return bounded scores, less all that follows from the columns by which the rows were sorted.

    A time explains only itself, and so does a key by which the rows of each time were then sorted.
    """
    values, scores = series.values, bounded_scores(series.values)
    if series.strata is not None:
        scores = centred_within(scores, series.strata)
    runs, unused, by_time = np.zeros(len(values), int), np.ones(len(is_time), bool), False
    for _ in range(_MOST_SORT_KEYS):
        keys = np.flatnonzero(unused & _is_sorted(values, runs, is_category))
        if by_time:
            keys = keys[[_restarts(values[:, key], runs) for key in keys]]
        scores[:, keys], scores[:, keys + len(is_time)], unused[keys] = 0, 0, False
        if not len(keys):
            break
        by_time = by_time or bool(is_time[keys].all())
        keys = keys if by_time else keys[~is_time[keys]]
        changes = (np.abs(np.diff(values[:, keys], axis=0)) > 0).any(axis=1) | (np.diff(runs) > 0)
        runs = np.r_[0, np.cumsum(changes)]
        if 4 * runs[-1] > len(runs):  # There are too few ties for the mean of each to be known.
            return scores if by_time else scores * _fades(standardised(scores))
        scores = scores if by_time else centred_within(scores, runs)
    return scores


def _is_sorted(values: np.ndarray, runs: np.ndarray, is_category: np.ndarray) -> np.ndarray:
    """Say for each column whether it varies within the `runs`, and is in order within each."""
    up, down, within = values[1:] > values[:-1], values[1:] < values[:-1], runs[1:] == runs[:-1]
    if not within.all():
        up, down = up[within], down[within]
    rises, falls = up.sum(axis=0, dtype=np.int32), down.sum(axis=0, dtype=np.int32)
    in_order = np.zeros(values.shape[1], bool)
    for c in np.flatnonzero((rises + falls > 0) & (4 * np.minimum(rises, falls) < len(up))):
        column, present = values[:, c], ~np.isnan(values[:, c])
        against = np.flatnonzero(down[:, c] if rises[c] >= falls[c] else up[:, c])
        n_values = len(np.unique(np.c_[runs, column][present], axis=0)) - runs[-1] - 1
        # Rare values among a common one are in no order, though they take few steps.
        each_once = rises[c] + falls[c] <= 1.1 * n_values
        confined = not len(against) or np.ptp(against) <= _MOST_DISORDER * len(up)
        in_order[c] = each_once and (confined or is_category[c])
    return in_order


def _restarts(column: np.ndarray, runs: np.ndarray) -> bool:
    """Say whether a column starts afresh after runs in which it varies. A sort key does, and a series not."""
    changes, ends = np.abs(np.diff(column)) > 0, np.diff(runs) > 0
    after_varied = ends & np.isin(runs[:-1], runs[:-1][changes & ~ends])
    return bool(after_varied.sum() > 1 and changes[after_varied].mean() > 0.5)


def _fades(scores: np.ndarray) -> np.ndarray:
    """Say for each column whether neighbours are clearly more alike than rows that lie a little apart."""
    near, far = (
        np.square(scores[lag:] - scores[:-lag])[: len(scores) - _FADING_LAG] / 2 for lag in (1, _FADING_LAG)
    )
    excess = far - near
    return excess.mean(axis=0) > np.maximum(_LEAST_FADING, 5 * excess.std(axis=0) / np.sqrt(len(excess)))
