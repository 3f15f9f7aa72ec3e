import math


def assert_rate(hits, runs, rate=0.05, *, at_most=False):
    """Fail if `hits` is more than 3.5 standard errors from `rate` (about 1 time in 2,000 by chance)."""
    margin = 3.5 * math.sqrt(rate * (1 - rate) / runs)
    assert hits / runs <= rate + margin, f"{hits} of {runs} is above {rate}"
    assert at_most or hits / runs >= rate - margin, f"{hits} of {runs} is below {rate}"
