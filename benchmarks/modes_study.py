"""The weights of separated modes, with and without the search for them, and what one mode pays for it."""

import sys
import time
import warnings
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
from _common import print_row, study_parser

from discrepant import InputError, models

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from models.modal import Separated, two_modes, two_modes_log_q

ROWS = 2000
FAMILIES = {"kernel": models.KernelExponentialFamily, "neural": lambda: models.NeuralEnergy(progress=False)}


@contextmanager
def without_search(family):
    with mock.patch(f"discrepant.models._families.{family}.find_modes", return_value=None):
        yield


def _judge(family, truth, x, fresh):
    """The worst error in a mode's share of the draws, and the KL divergence from the truth."""
    model = FAMILIES[family]().fit(x)
    miss = np.abs(truth.shares_of(model.sample(8000, rng=0)) - truth.shares_of(x)).max()
    try:
        return miss, np.mean(truth.log_density(fresh) - model.log_likelihood(fresh))
    except InputError:  # log Z is too uncertain
        return miss, np.nan


def _problem(d, count, gap, freedom, run):
    rng = np.random.default_rng([d, count, gap, run])
    truth = Separated.at_random(rng, count, d, gap, freedom)
    return truth, truth.draw(rng, ROWS), truth.draw(rng, 10_000)


def weights(family, cases, runs):
    """The fit without the search is made for the first run alone."""
    print_row("Columns", "Modes", "Gap", "Tails", "Share error", "KL", "Share error without", "KL without")
    for *shape, freedom in cases:
        figures = np.max([_judge(family, *_problem(*shape, freedom, run)) for run in range(runs)], axis=0)
        with without_search(family):
            figures = [*figures, *_judge(family, *_problem(*shape, freedom, 0))]
        print_row(*shape, "normal" if freedom == np.inf else f"t({freedom})", *(f"{f:.3f}" for f in figures))


def kernel():
    normal = [(d, count, 8, np.inf) for d in (2, 6) for count in (2, 3, 4)]
    weights("kernel", [*normal, (2, 3, 4, np.inf), (6, 3, 5, np.inf), (6, 3, 10, 5)], 2)


def neural():
    weights("neural", [(2, 4, 8, np.inf)], 1)


def _ring(rng, shape):
    x = rng.normal(size=shape)
    return x / np.linalg.norm(x, axis=1, keepdims=True) * rng.normal(3, 0.5, (len(x), 1))


def _banana(rng, shape):
    x = rng.normal(size=shape)
    return np.c_[x[:, :-1], (x[:, 0] ** 2 + x[:, -1]) / 2]


ONE_MODE = {
    "Gaussian": lambda rng, shape: rng.normal(size=shape),
    "Banana": _banana,
    "Ring": _ring,
    "Student's t(3)": lambda rng, shape: rng.standard_t(3, shape),
    "Log-normal": lambda rng, shape: rng.lognormal(size=shape),
    "Uniform": lambda rng, shape: rng.random(shape),
    "Ratings": lambda rng, shape: rng.binomial(4, 0.4, shape).astype(float),
}


def one_mode(runs=5):
    """A fit in which the search finds one mode is the same as without the search, to the last bit."""
    from discrepant.models._families.modes import find_modes

    sizes = [(200, 2), (ROWS, 2), (ROWS, 6)]
    print_row(
        "Data", *(f"Split, {n:,} x {d}" for n, d in sizes), "Search, CPU seconds", "Kernel fit, CPU seconds"
    )
    models.KernelExponentialFamily().fit(_ring(np.random.default_rng(0), (200, 2)))  # loads the libraries
    for name, draw in ONE_MODE.items():
        cells = []
        for size in sizes:
            tables, start = (
                [draw(np.random.default_rng(run), size) for run in range(runs)],
                time.process_time(),
            )
            cells.append(f"{sum(bool(find_modes((x - x.mean(0)) / x.std(0))) for x in tables)} of {runs}")
        search, start = (time.process_time() - start) / runs, time.process_time()
        models.KernelExponentialFamily().fit(tables[0])
        print_row(name, *cells, f"{search:.2f}", f"{time.process_time() - start:.2f}")


def own_weight(runs=5):
    print_row("Gap", "Runs", "Undetermined", "Interval holds the log odds", "Interval misses")
    for gap in (4, 5, 6, 8):
        outcomes = np.zeros(3, int)
        for run in range(runs):
            model = models.EnergyModel(two_modes_log_q, {"odds": 0.0, "left": -gap / 2, "right": gap / 2})
            odds = model.fit(two_modes(np.random.default_rng([gap, run]), ROWS, gap)).summary().parameters[1]
            known = odds.standard_error is not None and np.isfinite(odds.standard_error)
            outcomes[(1 if odds.low < np.log(4) < odds.high else 2) if known else 0] += 1
        print_row(gap, runs, *outcomes)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    studies = {"kernel": kernel, "neural": neural, "one-mode": one_mode, "own-weight": own_weight}
    parser = study_parser(__doc__)
    parser.add_argument("study", choices=studies)
    studies[parser.parse_args().study]()
