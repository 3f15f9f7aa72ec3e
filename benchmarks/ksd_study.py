"""False alarms and power of `ksd_test`: python benchmarks/ksd_study.py [RUNS]"""

import sys
import warnings

import numpy as np
from _common import print_row
from scipy.signal import lfilter

import discrepant as dt

# Schrab, Guedj and Gretton (2022), wild bootstrap, 200 runs a cell.
KSDAGG = {0.0: 0.02, 0.1: 0.17, 0.2: 0.43, 0.3: 0.75, 0.4: 0.915}


def rate(samples, gradient, **options):
    results = (
        dt.ksd_test(x, gradient, n_resamples=199, rng=seed, n_jobs=1, **options)
        for seed, x in enumerate(samples)
    )
    return f"{np.mean([result.reject for result in results]):.3f}"


def main(runs):
    rng = np.random.default_rng(1)
    print_row("Shift", "ksd_test", "KSDAgg")
    for shift, published in KSDAGG.items():
        print_row(shift, rate(rng.gamma(5 + shift, 5, size=(runs, 500)), lambda x: 4 / x - 1 / 5), published)

    print_row("Correlation", "Rows", "Columns", "Shift", "Ordered")
    for rho, n, d, shift in ((0, 500, 2, 0), (0.5, 500, 2, 0), (0.9, 1000, 1, 0), (0.9, 1000, 5, 0),
                             (0.9, 300, 2, 0), (0.9, 1000, 1, 0.4)):  # fmt: skip
        noise = rng.normal(size=(runs, n + 200, d))
        chains = lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise, axis=1)[:, 200:] + shift
        print_row(rho, n, d, shift, rate(chains, np.negative, ordered=True))


if __name__ == "__main__":
    warnings.simplefilter("ignore", dt.DiscrepantWarning)
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 600)
