"""Seeded calls of every public function, family and command, through public names only."""

import contextlib
import functools
import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import discrepant as dt
from discrepant._cli import app

SEEDED = {"n_resamples": 199, "rng": 1, "n_jobs": 1}
CASES = {}


def case(name):
    def register(function):
        CASES[name] = function
        return function

    return register


@functools.cache
def outcome(name):
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        warnings.simplefilter("ignore", dt.DiscrepantWarning)
        return CASES[name]()


def stream(seed):
    """NumPy promises that this generator's numbers never change, unlike those of `default_rng`."""
    return np.random.RandomState(seed)


def normal(seed, n=120, shift=0.0):
    rows = stream(seed).normal(size=(n, 3))
    rows[:, 1] += 0.7 * rows[:, 0]
    rows[:, 2] += shift
    return rows


def orders(seed, shift):
    rng, n = stream(seed), 160
    weight = rng.normal(size=n)
    return pl.DataFrame(
        {
            "row": np.arange(n),
            "price": rng.lognormal(shift, size=n),
            "weight": weight,
            "postage": (1 - 2 * shift) * weight + 0.4 * rng.normal(size=n),
            "age": np.where(rng.rand(n) < 0.3 * shift, np.nan, rng.normal(40, 9, n)),
            "channel": rng.choice(["shop", "phone", "web"], n, p=[0.6 - shift / 3, 0.4, shift / 3]),
            "gift": rng.rand(n) < 0.3,
            "day": np.datetime64("2024-01-01") + rng.randint(300, size=n),
        }
    )


X, Y = normal(0), normal(1, shift=0.4)
REAL = normal(2, 400)
POSITIVE = np.exp(0.4 * REAL)
ANGLES = REAL % (2 * np.pi)
KERNELS = ["Gaussian", "Laplace", "IMQ", "Matern", "Energy", "Polynomial"]


@case("kernels")
def kernels():
    found = {}
    for name in KERNELS:
        result = dt.mmd_test(X, Y, kernel=getattr(dt.kernels, name)(), **SEEDED)
        found[name] = {"test": result, "matrix": result.kernel(X[:2], Y[:2])}
    return found


CASES |= {
    "mmd2": lambda: [dt.mmd2(X, Y), dt.mmd2(X, Y, kernel=dt.kernels.Laplace(2.0), biased=True)],
    "witness": lambda: dt.witness(X, Y, REAL[:5]),
    "mmd_test-binned": lambda: dt.mmd_test(normal(3, 700), normal(4, 500, 0.1), **SEEDED),
    "mmd_test-linear": lambda: dt.mmd_test(X, Y, method="linear", **SEEDED),
    "deep_mmd_test": lambda: dt.deep_mmd_test(X, normal(1, shift=2.0), max_steps=5, **SEEDED),
    "compare": lambda: dt.compare(X, Y, **SEEDED),
    "compare-table": lambda: dt.compare(orders(0, 0), orders(1, 0.8), **SEEDED),
    "compare-binned": lambda: dt.compare(normal(3, 700), normal(4, 500, 0.1), **SEEDED),
    "compare-linear": lambda: dt.compare(X, Y, method="linear", **SEEDED),
    "compare-paired": lambda: dt.compare(X, X + 0.3 * Y, paired=True, **SEEDED),
    "compare-ordered": lambda: dt.compare(X + np.roll(X, 1, 0), Y + np.roll(Y, 1, 0), ordered=True, **SEEDED),
    "assert_same_distribution": lambda: dt.testing.assert_same_distribution(X, normal(5), **SEEDED),
    "ksd_test": lambda: dt.ksd_test(X, lambda rows: -rows, **SEEDED),
    "ksd_test-ordered": lambda: dt.ksd_test(REAL, -REAL, ordered=True, bandwidth=1.0, **SEEDED),
    "check": lambda: dt.check(dt.models.GaussianGraph().fit(POSITIVE), POSITIVE, **SEEDED),
    "check-penalised": lambda: dt.check(dt.models.GaussianGraph(0.1).fit(X), X, **SEEDED),
}


@case("compare-groups")
def compare_groups():
    x, y = (
        pl.DataFrame(rows, schema=list("abc")).with_columns(site=first + np.arange(len(rows)) // 4)
        for rows, first in ((X, 0), (Y, 100))
    )
    return dt.compare(x, y, groups="site", **SEEDED)


def with_sentinel(table):
    return table.with_columns(weight=pl.when(pl.col("row") % 8 == 0).then(-999).otherwise("weight"))


def sites():
    """Four sites, of which the last is odd."""
    shifts = {"north": 0, "south": 0, "east": 0, "west": 0.8}
    tables = (
        orders(seed, shift).with_columns(site=pl.lit(site))
        for seed, (site, shift) in enumerate(shifts.items())
    )
    return pl.concat(tables).drop("row")


def rides():
    """Forty days, with every fare doubled on one of the last."""
    rng, day = stream(7), np.arange(40).repeat(40)
    return pl.DataFrame(
        {
            "day": np.datetime64("2024-01-01") + day,
            "fare": rng.normal(20, 4, len(day)) * (1 + (day == 37)),
            "payment": rng.choice(["card", "cash"], len(day)),
        }
    )


def questions(seed, topic):
    rng, words = stream(seed), ["why", "is", "my", "the", "not", "here", "please", "help", "today", *topic]
    return {"question": [" ".join(rng.choice(words, 9)) for _ in range(120)]}


def watch(monitor, steps):
    monitor.save("saved")
    return {"steps": steps, "loaded": dt.load("saved").history, "reach": monitor.false_alarm_every}


@case("Monitor-rows")
def monitor_rows(**options):
    monitor = dt.Monitor(orders(0, 0), false_alarm_every=20, rng=1, **options)
    batches = orders(1, 0), with_sentinel(orders(2, 0)), orders(3, 0.8)
    return watch(monitor, [monitor.update(batch) for batch in batches])


@case("Monitor-periods")
def monitor_periods():
    monitor = dt.Monitor(rides().head(35 * 40), time="day", every="day", false_alarm_every=30, rng=1)
    return watch(monitor, monitor.run(rides()))


@case("audit")
def audit():
    generators = {"copier": orders(0, 0), "honest": orders(2, 0), "poor": with_sentinel(orders(3, 0.8))}
    return dt.audit(orders(0, 0), generators, holdout=orders(1, 0), **SEEDED)


CASES |= {
    "compare-breaks": lambda: dt.compare(orders(0, 0), with_sentinel(orders(1, 0)), **SEEDED),
    "compare-given": lambda: dt.compare(orders(0, 0), orders(1, 0.8), given="channel", **SEEDED),
    "compare-text": lambda: dt.compare(questions(0, ["parcel"]), questions(1, ["invoice"]), **SEEDED),
    "compare_groups": lambda: dt.compare_groups(sites(), "site", **SEEDED),
    "compare_groups-given": lambda: dt.compare_groups(sites(), "site", given="gift", **SEEDED),
    "compare_networks": lambda: dt.compare_networks(X, normal(1) * [1, -1, 1], n_resamples=199, rng=1),
    "Monitor-given": lambda: monitor_rows(given="gift"),
    "mmd_loss": lambda: float(dt.mmd_loss(*map(pytest.importorskip("torch").tensor, (X, Y)))),
    "stein_thin": lambda: dt.stein_thin(REAL, -REAL, 10),
}


def log_q(params, x):
    return -0.5 * (params["precision"] * (x - params["centre"]) ** 2).sum()


def statistics(x):
    return [x, -0.5 * x**2]


PARAMS = {"centre": np.zeros(3), "precision": np.ones(3)}
FAMILIES = {
    "GaussianGraph": lambda: (dt.models.GaussianGraph(), REAL),
    "GaussianGraph-cv": lambda: (dt.models.GaussianGraph("cv"), REAL),
    "GaussianGraph-ebic": lambda: (dt.models.GaussianGraph("ebic"), REAL),
    "NonNegativeGraph": lambda: (dt.models.NonNegativeGraph(), POSITIVE),
    "NonNegativeGraph-sqrt": lambda: (dt.models.NonNegativeGraph(0.02, kind="sqrt"), POSITIVE),
    "NonNegativeGraph-gamma": lambda: (dt.models.NonNegativeGraph(kind="gamma"), POSITIVE),
    "TorusGraph": lambda: (dt.models.TorusGraph(), ANGLES),
    "MixedGraph": lambda: (dt.models.MixedGraph(), np.c_[REAL[:, :2], REAL[:, 2] > REAL[:, 0]]),
    "SimplexGraph": lambda: (dt.models.SimplexGraph(), POSITIVE / POSITIVE.sum(axis=1, keepdims=True)),
    "PairwiseMRF": lambda: (dt.models.PairwiseMRF(), REAL),
    "KernelExponentialFamily": lambda: (dt.models.KernelExponentialFamily(n_landmarks=20), POSITIVE),
    "ExponentialFamily": lambda: (dt.models.ExponentialFamily(statistics), REAL),
    "EnergyModel": lambda: (dt.models.EnergyModel(log_q, PARAMS), REAL),
    "NeuralEnergy": lambda: (dt.models.NeuralEnergy((4,), max_steps=20, progress=False), REAL),
}
FUNCTIONS = {"ExponentialFamily": {"statistics": statistics}, "EnergyModel": {"log_q": log_q}}


def fit(name):
    model, rows = FAMILIES[name]()
    model.fit(pl.DataFrame(rows, schema=list("abc"))).save("saved")
    log_density = dt.load("saved", **FUNCTIONS.get(name, {})).log_q(rows[:5])
    return {
        "model": model,
        "score": model.score(rows),
        "gradient": model.grad_log_density(rows[:3]),
        "loaded_log_q": log_density - log_density[0],
    }


def sample(name):
    """Chains amplify round-off, so their draws are pinned by moments."""
    rows, diagnostics = outcome(name)["model"].sample(2000, rng=1, return_diagnostics=True)
    return {"mean": rows.mean(axis=0), "spread": rows.std(axis=0), "diagnostics": diagnostics}


CASES |= {name: functools.partial(fit, name) for name in FAMILIES}
CASES |= {
    f"sample-{name}": functools.partial(sample, name)
    for name in ("GaussianGraph", "NonNegativeGraph-gamma", "KernelExponentialFamily")
}
CASES["path"] = lambda: dt.models.GaussianGraph().path(REAL, [0.4, 0.02])
CASES["score_matching_loss"] = lambda: float(dt.models.score_matching_loss(log_q, PARAMS, X))


@case("plots")
def plots():
    graph = outcome("GaussianGraph-ebic")["model"]
    figures = {
        "density": dt.plots.density(dt.models.GaussianGraph().fit(X[:, :2]), X[:, :2]),
        "kernel_heatmap": dt.plots.kernel_heatmap(X, Y, rng=1),
        "network": dt.plots.network(graph),
        "null_and_alternative": dt.plots.null_and_alternative(X, Y, rng=1),
        "path": dt.plots.path(graph, REAL),
        "selection": dt.plots.selection(graph),
    }
    return {
        name: {"type": type(figure).__name__, "axes": len(figure.axes)} for name, figure in figures.items()
    }


TESTING = "--json --seed 1 --resamples 199 --jobs 1"
COMMANDS = {
    "compare": f"compare old.csv new.csv {TESTING}",
    "compare-gate-fails": f"compare old.csv new.csv --fail-if-different {TESTING}",
    "compare-gate-passes": f"compare old.csv new.csv --fail-if-different --min-auc 0.999 {TESTING}",
    "compare-by": f"compare old.csv --by gift {TESTING}",
    "compare-kernel": f"compare x.csv y.csv --kernel gaussian {TESTING}",
    "compare-no-file": "compare absent.csv new.csv",
    "compare-no-flag": "compare old.csv new.csv --absent",
    "compare-by-many": f"compare sites.csv --by site {TESTING}",
    "compare-broken": f"compare old.csv broken.csv --fail-if-broken --max-distance 0.9 {TESTING}",
    "compare-networks": "compare-networks x.csv y.csv --json --seed 1 --resamples 199",
    "audit": f"audit old.csv broken.csv --holdout new.csv --fail-if-leaks {TESTING}",
    "monitor": "monitor rides.csv --reference jan.csv --time day --every day --fail-on-alarm --json --seed 1",
    "fit": "fit x.csv --penalty ebic --json --seed 1",
    "fit-no-file": "fit absent.csv",
    "check": f"check x.model x.csv {TESTING}",
    "check-gate-fails": f"check x.model far.csv --fail-if-different {TESTING}",
    "check-draws": f"check --draws x.csv --gradients gradients.csv {TESTING}",
    "check-no-model": "check x.csv x.csv",
    "sample": "sample x.model -n 50 -o drawn.csv --json --seed 1",
    "sample-no-model": "sample x.csv",
    "version": "--version",
}


def command(name):
    for file, rows in {"x": X, "y": Y, "far": Y + 2, "gradients": -X}.items():
        pl.DataFrame(rows, schema=list("abc")).write_csv(f"{file}.csv")
    orders(0, 0).write_csv("old.csv")
    orders(1, 0.8).write_csv("new.csv")
    with_sentinel(orders(0, 0)).write_csv("broken.csv")
    sites().write_csv("sites.csv")
    rides().write_csv("rides.csv")
    rides().head(35 * 40).write_csv("jan.csv")
    dt.models.GaussianGraph().fit(Path("x.csv")).save("x.model")
    run = CliRunner().invoke(app, COMMANDS[name].split(), catch_exceptions=False)
    return {"status": run.exit_code, "json": json.loads(run.stdout) if "--json" in COMMANDS[name] else None}


CASES |= {f"command-{name}": functools.partial(command, name) for name in COMMANDS}
