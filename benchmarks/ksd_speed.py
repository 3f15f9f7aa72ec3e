"""`ksd_test` beside `mmd_test` and a dense NumPy Stein test: python benchmarks/ksd_speed.py [ROWS]"""

import sys

import numpy as np
from _common import peak_megabytes, print_row, seconds

import discrepant as dt


def dense_test(x, s, bandwidth, n_resamples, rng):
    """The usual implementation, with whole matrices. It is given its bandwidth, which saves it the median."""
    n, d = x.shape
    norms, own = (x**2).sum(axis=1), (s * x).sum(axis=1)
    r2, crossed = np.maximum(norms[:, None] + norms - 2 * x @ x.T, 0), s @ x.T
    inverse = 1 / (bandwidth**2 + r2)
    h = own[:, None] + own - crossed - crossed.T + d - 3 * r2 * inverse
    h = (s @ s.T + h * inverse) * np.sqrt(inverse) * bandwidth
    np.fill_diagonal(h, 0)
    signs = rng.choice([-1.0, 1.0], size=(n, n_resamples))
    resampled, observed = ((h @ signs) * signs).sum(axis=0), h.sum()
    return observed / (n * (n - 1)), (1 + (resampled >= observed).sum()) / (1 + n_resamples)


def main(n):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 32))
    s = 0.1 - x
    result = dt.ksd_test(x, s, bandwidth="median")
    dt.mmd_test(x[: n // 2], x[n // 2 :])
    one = seconds(lambda: dt.ksd_test(x, s, bandwidth="median"))
    times = {
        "ksd_test, one bandwidth": one,
        "ksd_test, four bandwidths": seconds(lambda: dt.ksd_test(x, s)),
        "mmd_test": seconds(lambda: dt.mmd_test(x[: n // 2], x[n // 2 :])),
    }
    lean, found = peak_megabytes(), []
    times["dense NumPy"] = seconds(lambda: found.append(dense_test(x, s, *result.bandwidths, 999, rng)), 2)
    np.testing.assert_allclose(result.ksd2[0], found[0][0], rtol=1e-4)
    print_row(f"{n:,} x 32, 999 resamples", "Seconds", "Over ksd_test with one bandwidth")
    for name, time in times.items():
        print_row(name, f"{time:.3f}", f"{time / one:.2f}")
    print(f"Peak memory: {lean:.0f} MB before the dense version, and {peak_megabytes():.0f} MB with it.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
