"""Known members of each family, from which the studies of `check` draw their rows."""

from dataclasses import replace

import numpy as np

from discrepant import models

FAMILIES = {
    "gaussian": models.GaussianGraph,
    "truncated": lambda **settings: models.NonNegativeGraph(kind="gaussian", **settings),
    "sqrt": lambda **settings: models.NonNegativeGraph(kind="sqrt", **settings),
    "gamma": lambda **settings: models.NonNegativeGraph(kind="gamma", **settings),
    "torus": models.TorusGraph,
    "mrf": models.PairwiseMRF,
}

# Each column's own coefficients, and those that join it to the next column.
_CHAINS = {
    "gaussian": ([0.0], [[0.4]]),
    "truncated": ([0.5, -0.6], [[-0.4]]),
    "sqrt": ([0.5, -1.2], [[0.4]]),
    "gamma": ([1.0, -2.5], [[0.8]]),
    "torus": ([1.0, 0.3], [[0.6, 0.0], [0.0, 0.6]]),
    "mrf": ([0.0, 1.0, 0.1, -0.1], [[0.25, 0.1], [0.0, 0.1]]),
}


def truth(family, d):
    """A model of that family whose graph is a chain."""
    model = FAMILIES[family]().fit(np.random.default_rng(0).uniform(0.1, 3, size=(40 * d + 200, d)))
    node, edge = _CHAINS[family]
    forward = np.eye(d, k=1)[:, :, None, None] * np.array(edge)
    nodes, couplings = np.tile(node, (d, 1)), forward + forward.transpose(1, 0, 3, 2)
    if family == "gaussian":
        couplings -= np.eye(d)[:, :, None, None]
    model._fitted = replace(model._fitted, nodes=nodes, couplings=couplings)
    if family == "mrf":
        # Its functions are of standardised columns, so a true member has mean 0 and variance 1 in them.
        model._fitted = replace(model._fitted, location=np.zeros(d), scale=np.ones(d))
        for step, n in enumerate((5_000, 5_000, 20_000, 50_000)):
            z = model.sample(n, step)
            moments = np.hstack([z, (1 - z**2) / 2])
            nodes[:, :2] -= np.linalg.solve(np.cov(moments.T), moments.mean(axis=0)).reshape(2, d).T
    return model
