import math

import numpy as np


def assert_rate(hits, runs, rate=0.05, *, at_most=False):
    """Fail if `hits` is more than 3.5 standard errors from `rate` (about 1 time in 2,000 by chance)."""
    margin = 3.5 * math.sqrt(rate * (1 - rate) / runs)
    assert hits / runs <= rate + margin, f"{hits} of {runs} is above {rate}"
    assert at_most or hits / runs >= rate - margin, f"{hits} of {runs} is below {rate}"


def assert_uniform(pvalues, *, at_most=False):
    """Fail if the p-values stray from uniform by more than chance allows (about 1 time in 1,000).

    `at_most` accepts a conservative test. The bound is Kolmogorov and Smirnov's, and the rate at 0.2
    watches the lower tail, where that bound is wide.
    """
    ranked = np.sort(pvalues)
    runs = len(ranked)
    margin = math.sqrt(math.log(2 / 0.0005) / (2 * runs))
    too_small = (np.arange(1, runs + 1) / runs - ranked).max()
    too_large = (ranked - np.arange(runs) / runs).max()
    assert too_small <= margin, f"the p-values are too small, by {too_small:.3f}"
    assert at_most or too_large <= margin, f"the p-values are too large, by {too_large:.3f}"
    assert_rate(np.count_nonzero(ranked <= 0.2), runs, 0.2, at_most=at_most)
