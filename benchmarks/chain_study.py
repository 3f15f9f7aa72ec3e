"""`ksd_test` on several chains and many parameters: false alarms, power, and which parameter is named.

python benchmarks/chain_study.py [--runs N] [--only PATTERN]
"""

import argparse
import re
import warnings

import numpy as np
from _common import print_row
from scipy.signal import lfilter

import discrepant as dt


def chains(rng, n_chains, n, d, rho):
    """AR(1) chains with standard normal margins, [chain, draw, column]."""
    noise = rng.normal(size=(n_chains, n + 100, d))
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise, axis=1)[:, 100:]


def normal(n_chains, n, d, rho, spread=1.0, shift=0.0, correlation=0.0):
    """Neighbouring parameters have this `correlation`. Any fault is in the one numbered 0."""
    covariance = correlation ** np.abs(np.arange(d) - np.arange(d)[:, None])

    def draw(rng):
        x = chains(rng, n_chains, n, d, rho) @ np.linalg.cholesky(covariance).T
        x[..., 0] = x[..., 0] * spread + shift
        x = x if rho else x[0]
        return x, -x @ np.linalg.inv(covariance), {}

    return draw


def interleaved(n_chains, n, rho):
    def draw(rng):
        x = chains(rng, n_chains, n, 5, rho).transpose(1, 0, 2).reshape(-1, 5)
        return x, -x, {"ordered": True}

    return draw


def log_gamma(n, d):
    def draw(rng):
        x = np.log(rng.gamma(2, size=(n, d)))
        return x, 2 - np.exp(x), {}

    return draw


def student(rng):
    x = rng.standard_t(3, size=(500, 20))
    return x, -4 * x / (3 + x**2), {}


def funnel(rng):
    """The first parameter is the log variance of the other nine."""
    x = chains(rng, 4, 250, 10, 0.3)
    log_variance = x[..., :1]
    x[..., 1:] *= np.exp(log_variance / 2)
    gradients = -x * np.exp(-log_variance)
    gradients[..., 0] = -x[..., 0] - 9 / 2 - (x * gradients)[..., 1:].sum(axis=2) / 2
    return x, gradients, {}


CASES = {
    "Right: 1,000 independent draws of 50": normal(1, 1000, 50, 0),
    "Right: 4 chains of 250 at 0.5, 50 parameters": normal(4, 250, 50, 0.5),
    "Right: 4 chains of 500 at 0.9, 5 correlated parameters": normal(4, 500, 5, 0.9, correlation=0.8),
    "Right: 4 chains of 250 at -0.3, 10 parameters": normal(4, 250, 10, -0.3),
    "Right: 4 interleaved chains of 250 at 0.7": interleaved(4, 250, 0.7),
    "Right: 32 interleaved chains of 60 at 0.5": interleaved(32, 60, 0.5),
    "Right: 100 draws of 20 log-gamma parameters": log_gamma(100, 20),
    "Right: 1,000 draws of 20 log-gamma parameters": log_gamma(1000, 20),
    "Right: 500 draws of 20 t(3) parameters": student,
    "Right: 4 chains of 250 in a funnel of 10": funnel,
    "One of 50 has 1.5 times the spread, 1,000 independent draws": normal(1, 1000, 50, 0, spread=1.5),
    "The same in 4 chains of 250 at 0.5": normal(4, 250, 50, 0.5, spread=1.5),
    "The same, with neighbours correlated at 0.9": normal(4, 250, 50, 0.5, spread=1.5, correlation=0.9),
    "One of 50 is 0.3 sd too high, 4 chains of 250 at 0.5": normal(4, 250, 50, 0.5, shift=0.3),
}


def main(runs, only):
    print_row("Draws", "Rejected", "The first is named", "Another is named", "Warned", "Runs")
    for case, draw in CASES.items():
        if not re.search(only, case):
            continue
        rng, outcomes = np.random.default_rng(1), []
        for seed in range(runs):
            x, gradients, options = draw(rng)
            result = dt.ksd_test(x, gradients, n_resamples=199, rng=seed, n_jobs=1, **options)
            named = {column.name for column in result.columns if column.reject}
            warned = any(note.kind == "doubt" for note in result.notes)
            outcomes.append((result.reject, "0" in named, bool(named - {"0"}), warned))
        print_row(case, *(f"{share:.1%}" for share in np.mean(outcomes, axis=0)), runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--only", default="", help="run only the cases whose name matches this pattern")
    options = parser.parse_args()
    warnings.simplefilter("ignore", dt.DiscrepantWarning)
    main(options.runs, options.only)
