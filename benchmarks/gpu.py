"""`mmd_test` and `mmd_loss` on a CUDA GPU against KeOps and plain PyTorch, and the two-core CPU rows.

    python benchmarks/gpu.py [test] [loss] [cpu]

KeOps is used if it is installed (pip install pykeops, with CUDA_PATH set). Rows are standard normal float32,
already on the device. Times are the median of warm runs.
"""

import contextlib
import io
import statistics
import sys
import time
from importlib.util import find_spec

import numpy as np
import torch
from _common import print_row, seconds

import discrepant as dt

TESTS = [(50_000, 32), (250_000, 32), (50_000, 384), (100_000, 768)]
LOSSES = [(16_384, 256), (256, 256)]
TILE = 8192


def timed(work, budget=0.6):
    """The median seconds of as many runs as fit the budget, and the most extra megabytes that one held."""
    with contextlib.redirect_stdout(io.StringIO()):  # KeOps narrates its compiling.
        work()
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    held, times = torch.cuda.memory_allocated(), []
    while sum(times) < budget:
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times), (torch.cuda.max_memory_allocated() - held) / 1e6


def keops_sum(a, b):
    from pykeops.torch import LazyTensor

    return (-((LazyTensor(a[:, None]) - LazyTensor(b[None])) ** 2).sum(-1)).exp().sum(1).sum()


def dense_sum(a, b):
    return torch.exp(-torch.cdist(a, b).square()).sum()


def tiled_sum(a, b):
    return sum(dense_sum(u, v) for u in a.split(TILE) for v in b.split(TILE))


def statistic(total, x, y, bandwidth):
    """The unbiased MMD^2 of equal samples, from a function that sums exp(-r^2) over all pairs."""
    x, y, n = x / bandwidth, y / bandwidth, len(x)
    return (total(x, x) + total(y, y) - 2 * n) / (n * (n - 1)) - 2 * total(x, y) / n**2


def normal(n, d):
    return torch.randn(2, n, d, device="cuda", generator=torch.Generator("cuda").manual_seed(0))


def against(peer, ours):
    return f"{1000 * peer:.4g} ({peer / ours:.1f}x)" if peer else "not installed"


def test_row(n, d):
    x, y = normal(n, d)
    result = dt.mmd_test(x, y, rng=0)
    ours, megabytes = timed(lambda: dt.mmd_test(x, y, rng=0))
    keops = find_spec("pykeops") and timed(lambda: statistic(keops_sum, x, y, result.bandwidth).item())[0]
    tiled = timed(lambda: statistic(tiled_sum, x, y, result.bandwidth).item())[0]
    error = abs(result.statistic - statistic(tiled_sum, x.double(), y.double(), result.bandwidth).item())
    repeats = dt.mmd_test(x, y, rng=0).to_dict() == result.to_dict()
    cells = f"{1000 * ours:.3g}", against(keops, ours), against(tiled, ours), f"{error:.0e}", repeats
    print_row(f"{n:,} x {d}", *cells, f"{megabytes:.0f}")


def loss_row(n, d):
    x, y = (rows.clone().requires_grad_() for rows in normal(n, d))
    bandwidth = (2 * d) ** 0.5

    def step(loss):
        return timed(lambda: torch.autograd.grad(loss(), (x, y)))

    ours, megabytes = step(lambda: dt.mmd_loss(x, y, kernel=dt.kernels.Gaussian(bandwidth)))
    with_median = step(lambda: dt.mmd_loss(x, y))[0]
    keops = find_spec("pykeops") and step(lambda: statistic(keops_sum, x, y, bandwidth))[0]
    dense, dense_megabytes = step(lambda: statistic(dense_sum, x, y, bandwidth))
    cells = f"{1000 * ours:.3g}", f"{1000 * with_median:.3g}", against(keops, ours), against(dense, ours)
    print_row(f"{n:,} x {d}", *cells, f"{megabytes:.0f}", f"{dense_megabytes:.0f}")


def cpu_rows():
    from threadpoolctl import threadpool_limits

    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 4096, 4096), np.float32)

    def gemm(threads):
        with threadpool_limits(threads):
            return 2 * 4096**3 / seconds(lambda: a @ b)

    x, y = rng.standard_normal((2, 10_000, 384), np.float32)
    rate = 20_000**2 * 384 / seconds(lambda: dt.mmd_test(x, y, rng=0, n_jobs=2), 5)
    one, two = gemm(1), gemm(2)
    print_row(
        "mmd_test at 10,000 x 384", f"{rate / two:.0%} of the float32 GEMM rate, {two / 1e9:.0f} GFLOP/s"
    )
    x, y = rng.standard_normal((2, 1_000_000, 32), np.float32)
    serial, parallel = (seconds(lambda jobs=jobs: dt.compare(x, y, rng=0, n_jobs=jobs), 2) for jobs in (1, 2))
    print_row("compare at 1,000,000 x 32", f"{parallel:.2f} s (for an older revision, see against.py)")
    print_row("Its gain from the second core", f"{serial / parallel:.2f}x, and GEMM's {two / one:.2f}x")


def main(parts):
    if "cpu" in parts:
        print_row("Two cores; rows a sample x columns", "Result")
        cpu_rows()
    if not torch.cuda.is_available():
        print("No CUDA GPU, so its rows are skipped.")
        return
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    if "test" in parts:
        print_row("Rows a sample x columns", "mmd_test, ms", "KeOps", "Tiled", "Error", "Same bits", "MB")
        for n, d in TESTS:
            test_row(n, d)
    if "loss" in parts:
        print_row(
            "Rows a sample x columns", "mmd_loss, ms", "With median", "KeOps", "Dense", "MB", "Dense MB"
        )
        for n, d in LOSSES:
            loss_row(n, d)


if __name__ == "__main__":
    main(sys.argv[1:] or ["test", "loss", "cpu"])
