"""Tests on counts. A candidate is a set of rows that was chosen without the labels.

It is a break in one sample if it is grossly more common there, and too much so for chance. Each test also
gives its chance of firing when the samples are alike, which is what the checks' common level adds up.
"""

import math

import numpy as np

from .._engine.jit import callee, compiled_or_interpreted

# No larger p-value is a break. It takes 16 rows against none, in samples of one size.
LARGEST_PVALUE = 2e-5
_NEGLIGIBLE = 1e-12  # of a sum, for the next term
_TILTS = np.geomspace(0.02, 40, 60)[:, None]  # the Chernoff bound is flat enough between these


@callee
def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@compiled_or_interpreted
def upper_tail(count: int, total: int, n_here: int, other: int) -> float:
    """Return the chance that `count` or more of `total` marked rows fall among `n_here` rows, not `other`."""
    if count > min(total, n_here):
        return 0.0
    if count * (n_here + other) <= total * n_here:
        return 1.0  # No more than expected. The exact value is of no use, and slow to sum.
    term = math.exp(
        _log_choose(n_here, count) + _log_choose(other, total - count) - _log_choose(n_here + other, total)
    )
    tail = term
    while term > _NEGLIGIBLE * tail:
        term *= (n_here - count) / (count + 1) * (total - count) / (other - total + count + 1)
        tail += term
        count += 1
    return float(min(tail, 1.0))


@callee
def _is_gross(count: int, total: int, n_here: int, other: int, ratio: float) -> bool:
    rest = total - count
    return count > 1 and float(count) * (other - rest) >= ratio * rest * (n_here - count)


@callee
def _chance(total: int, n_here: int, other: int, ratio: float) -> float:
    """Return the chance of the least count that fires."""
    low, high, chance = max(total - other, 0), min(total, n_here) + 1, 0.0
    while low < high:
        middle = (low + high) // 2
        gross = _is_gross(middle, total, n_here, other, ratio)
        tail = upper_tail(middle, total, n_here, other) if gross else 1.0
        if tail <= LARGEST_PVALUE:
            high, chance = middle, tail
        else:
            low = middle + 1
    return chance


@compiled_or_interpreted
def fisher_tests(counts: np.ndarray, sizes: np.ndarray, ratio: float) -> tuple[np.ndarray, np.ndarray]:
    """Fisher's one-sided test of each candidate, where the odds in one sample are `ratio` times the other's.

    Args:
        counts: [sample, candidate], the marked rows.
        sizes: [sample], the rows that could have been marked.

    Returns:
        The p-values [sample, candidate], with 1 where the test does not fire. And [chance or number, test]:
        the tests' chances of firing, and how many tests have each.
    """
    pvalues = np.ones(counts.shape)
    totals = counts[0] + counts[1]
    chances = np.zeros((2, 2 * len(totals)))
    filled = 0
    order = np.argsort(totals)
    for sample in range(2):
        # Without Numba, Python's integers are several times faster than NumPy's.
        n_here, other, previous = int(sizes[sample]), int(sizes[1 - sample]), -1
        for c in order:
            if totals[c] != previous:
                previous = int(totals[c])
                chances[0, filled] = _chance(previous, n_here, other, ratio)
                filled += 1
            chances[1, filled - 1] += 1
            count = int(counts[sample, c])
            if _is_gross(count, previous, n_here, other, ratio):
                tail = upper_tail(count, previous, n_here, other)
                pvalues[sample, c] = tail if tail <= LARGEST_PVALUE else 1.0
    return pvalues, chances[:, :filled].copy()


def chernoff_tail(count: int, chances: np.ndarray, numbers: np.ndarray) -> float:
    """Bound the chance of `count` or more events, of which `numbers` have each of the `chances`.

    It holds for independent events, and for negatively associated ones, such as "all rows of this level fell
    in y" under a random split.
    """
    logs = np.log1p(chances * np.expm1(_TILTS)) @ numbers - _TILTS[:, 0] * count
    return min(math.exp(logs.min()), 1.0)


def fewest_rows(sizes: np.ndarray) -> int:
    """Return a number of rows below which no set of rows can be a break, in samples of these sizes."""
    m, n = sizes.tolist()  # Python's integers are several times faster, and a wide table calls this often.
    smaller = min(m, n) / (m + n)
    # Drawing without replacement can beat the binomial bound, but not by half.
    return max(int(math.log(LARGEST_PVALUE) / math.log(smaller) / 2), 2)
