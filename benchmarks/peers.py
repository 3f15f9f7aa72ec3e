"""Time the peers and `discrepant` side by side, warm, at 999 permutations. `make bench` runs this.

Each measurement gets a process of its own, so that memory peaks and thread pools do not mix.
"""

import json
import subprocess
import sys
from functools import cache

import numpy as np
from _common import peak_megabytes, print_row, seconds

import discrepant as dt


def pted(x, y):
    from pted import pted

    return pted(x, y, permutations=999)


def ctt(x, y):
    from goodpoints.ctt import ctt

    return ctt(x.astype(np.float64), y.astype(np.float64), g=4, B=999, lam=(2 * x.shape[1]) ** 0.5)


def hyppo(x, y):
    from hyppo.ksample import MMD

    return MMD().test(x, y, auto=True)  # Its chi-square approximation, with no permutations at all.


def alibi(x, y):
    from alibi_detect.cd import MMDDrift

    return MMDDrift(x, backend="pytorch", n_permutations=999, device="cpu").predict(y)


TOOLS = {
    "pted": pted,
    "goodpoints CTT": ctt,
    "hyppo": hyppo,
    "alibi-detect": alibi,
    "mmd_test": dt.mmd_test,
    "compare": dt.compare,
}
# Ours and its rows a sample, the peer and its rows, and the least ratio of their times that we aim for.
RACES = (
    ("mmd_test", 5000, "pted", 5000, 50),
    ("mmd_test", 5000, "goodpoints CTT", 5000, 5),
    ("mmd_test", 5000, "hyppo", 5000, 200),
    ("mmd_test", 1000, "alibi-detect", 1000, 500),
    ("compare", 5000, "pted", 5000, 8),
    ("compare", 1_000_000, "pted", 10_000, 1),
)


def measure(tool, rows, columns):
    x, y = np.random.default_rng(0).standard_normal((2, rows, columns), np.float32)
    y[:, 0] += 0.02
    TOOLS[tool](x[:300], y[:300])
    before = peak_megabytes()
    times = [seconds(lambda: TOOLS[tool](x, y), 1)]
    extra = peak_megabytes() - before
    while sum(times) < 4 and len(times) < 7:
        times.append(seconds(lambda: TOOLS[tool](x, y), 1))
    return min(times), extra


@cache
def in_process(tool, rows, columns=32):
    done = subprocess.run(
        [sys.executable, __file__, tool, str(rows), str(columns)], stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def main():
    print_row("Ours", "Seconds", "MB", "Peer", "Seconds", "MB", "Ratio", "Target")
    for ours, our_rows, peer, peer_rows, target in RACES:
        (fast, light), (slow, heavy) = in_process(ours, our_rows), in_process(peer, peer_rows)
        print_row(
            f"{ours}, {our_rows:,}",
            f"{fast:.3g}",
            f"{light:.0f}",
            f"{peer}, {peer_rows:,}",
            f"{slow:.3g}",
            f"{heavy:.0f}",
            f"{slow / fast:.1f}",
            target,
        )

    matrix = np.ones((4096, 4096), np.float32)
    other = matrix.copy()
    rate = 2 * 4096**3 / seconds(lambda: matrix @ other, 4)
    wide = in_process("mmd_test", 10_000, 384)[0]
    print(
        f"10,000 + 10,000 x 384: {wide:.2f} s, {20_000**2 * 384 / wide / rate:.0%} of {rate / 1e9:.0f} "
        "GFLOP/s (target 60%)"
    )
    print(
        "50,000 + 50,000 x 32: {:.2f} s and {:.0f} MB more (target 300)".format(
            *in_process("mmd_test", 50_000)
        )
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))))
    else:
        main()
