"""Made-up people, and the copying test without the comparisons."""

import numpy as np

from discrepant._engine.workers import Threads
from discrepant._table.load import read_samples
from discrepant._table.roles import Roles
from discrepant._tasks.audit.copying import judge_copying
from discrepant._tasks.audit.holdout import Split
from discrepant._tasks.audit.inputs import RealRows


def people(rng, n):
    age = rng.normal(45, 12, n)
    return {
        "email": np.array([f"{rng.bytes(6).hex()}@example.org" for _ in range(n)]),
        "age": age,
        "income": np.exp(rng.normal(10 + age / 100, 0.5)),
        "height": rng.normal(1.7, 0.1, n),
        "weight": np.where(rng.random(n) < 0.1, np.nan, rng.normal(75, 12, n)),
        "pulse": rng.normal(70, 9, n),
        "score": rng.normal(0, 1, n),
        "region": rng.choice(["north", "south", "east", "west"], n),
        "member": rng.random(n) < 0.3,
    }


def rows(table, chosen):
    return {name: column[chosen] for name, column in table.items()}


def joined(*tables):
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def copying(train, synthetic, holdout, *, groups=None, alpha=0.05, comparable=True, seed=0):
    frames = read_samples([train, holdout, synthetic])
    reference = RealRows.of(*frames[:2], Roles(groups=groups, items=True), 1)
    rng = np.random.default_rng(seed)
    return judge_copying(reference, reference.candidate(frames[2]), alpha, Split(comparable), rng, Threads(1))
