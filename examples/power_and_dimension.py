"""The power of the median-bandwidth test decays with dimension, even when the difference does not.

This follows Ramdas, Reddi, Poczos, Singh and Wasserman (2015): one coordinate of d differs, so the
Kullback-Leibler divergence is the same at every d.

python examples/power_and_dimension.py [FIGURE.png] [RUNS]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import discrepant as dt

ROWS = 50
DIMENSIONS = (1, 4, 16, 64, 256, 1024)
TESTS = {"median-bandwidth MMD": dt.mmd_test, "compare": dt.compare}


def rejections(test, dimension, shift, runs):
    rng, hits = np.random.default_rng(dimension), 0
    for _ in range(runs):
        x, y = rng.normal(size=(2, ROWS, dimension))
        y[:, 0] += shift
        hits += test(x, y, n_resamples=199, rng=rng.spawn(1)[0]).reject
    return hits / runs


def main(path="power_and_dimension.png", runs="100"):
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    ax = figure.subplots()
    for (name, test), colour in zip(TESTS.items(), ("#d6604d", "#2166ac"), strict=True):
        for shift, style, label in ((1, "o-", name), (0, ":", f"{name}, no change")):
            rates = [rejections(test, dimension, shift, int(runs)) for dimension in DIMENSIONS]
            print(label, dict(zip(DIMENSIONS, rates, strict=True)))
            ax.plot(DIMENSIONS, rates, style, color=colour, label=label)
    ax.set(xscale="log", xlabel="dimension", ylabel="share of runs rejected", ylim=(0, 1.03))
    ax.set_xticks(DIMENSIONS, map(str, DIMENSIONS))
    ax.set_title(f"One coordinate shifted by 1 sd, {ROWS} rows a sample")
    ax.minorticks_off()
    ax.legend(frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
