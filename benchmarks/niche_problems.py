"""Changes that few views can see, including changes in texts and vectors. Each function draws one sample.

`size` is 0 for the unchanged sample. Otherwise it varies from run to run around 1, so that every problem has
runs in which the change is only just visible.
"""

from functools import cache

import numpy as np
import polars as pl

PROBLEMS = {}
NEEDING_DATA = ("new_topic", "typos", "cut_short", "topics_reweighted")


def problem(function):
    PROBLEMS[function.__name__] = function
    return function


def draw(name, seed, changed=True, folder=None):
    rng = np.random.default_rng([seed, *name.encode()])
    size, options = changed * rng.uniform(0.6, 1.4), {"folder": folder} if name in NEEDING_DATA else {}
    return PROBLEMS[name](rng, 0.0, **options), PROBLEMS[name](rng, size, **options)


def _fixed(*shape):
    """The same random numbers in every run."""
    return np.random.default_rng(shape).normal(size=shape)


def _manifold(rng, n, width, noise):
    return np.tanh(rng.normal(size=(n, 4)) @ _fixed(4, width) / 2) + noise * rng.normal(size=(n, width))


@problem
def shell(rng, size):
    """Distances from the centre vary less, as when rows are partly normalised."""
    rows = rng.normal(size=(200, 30))
    return rows * (30**0.5 / np.linalg.norm(rows, axis=1, keepdims=True)) ** (0.3 * size)


@problem
def few_far_rows(rng, size):
    return rng.normal(size=(250, 40)) * np.where(rng.random((250, 1)) < 0.07 * size, 1.4, 1)


@problem
def near_copies(rng, size):
    """Some rows are noisy copies of other rows of their sample, as from a generator that collapses."""
    rows, count = rng.normal(size=(250, 10)), int(25 * size)
    rows[:count] = rows[-1 - rng.integers(12, size=count)] + 0.3 * rng.normal(size=(count, 10))
    return rng.permutation(rows)


@problem
def between_clusters(rng, size):
    centres = 3 * _fixed(10, 6)[rng.integers(10, size=(2, 250))]
    mixed = rng.random((250, 1)) < 0.07 * size
    return np.where(mixed, centres.mean(axis=0), centres[0]) + 0.7 * rng.normal(size=(250, 6))


@problem
def tighter_clusters(rng, size):
    return 3 * _fixed(15, 6)[rng.integers(15, size=250)] + (1 - 0.1 * size) * rng.normal(size=(250, 6))


@problem
def every_cluster_moves(rng, size):
    return (4 * _fixed(8, 3) + 0.25 * size * _fixed(3, 8).T)[rng.integers(8, size=250)] + rng.normal(
        size=(250, 3)
    )


@problem
def checkerboard(rng, size):
    rows = rng.random((1500, 2))
    kept = rng.random(1500) < (1 + 0.6 * size * np.sin(4 * np.pi * rows).prod(axis=1)) / 2
    return rows[kept][:300]


@problem
def total_disagrees(rng, size):
    """The last column is the sum of the others, and gains a little noise."""
    parts = rng.normal(size=(200, 12))
    return np.c_[parts, parts.sum(axis=1) + (0.6 + 0.2 * size) * rng.normal(size=200)]


@problem
def total_is_biased(rng, size):
    parts = rng.normal(size=(200, 25))
    return np.c_[parts, parts.sum(axis=1) + rng.normal(0.4 * size, 1, 200)]


@problem
def correlation_by_class(rng, size):
    """Two classes gain opposite correlations, which cancel in the whole sample."""
    kind, rows = rng.choice([-1, 1], 300), rng.normal(size=(300, 10))
    rho = 0.35 * size * kind
    rows[:, 1] = rho * rows[:, 0] + np.sqrt(1 - rho**2) * rows[:, 1]
    rows[:, 2:] += kind[:, None]
    return rows


@problem
def shared_volatility(rng, size):
    rows = rng.normal(size=(300, 12))
    scales = np.exp(0.5 * rng.normal(size=(300, 12)))
    together = rng.random(300) < 0.7 * size
    scales[together, :4] = scales[together, :1]
    return rows * scales


@problem
def wide_blur(rng, size):
    return _manifold(rng, 120, 300, 0.3 + 0.005 * size)


@problem
def wide_column_disagrees(rng, size):
    rows = _manifold(rng, 120, 300, 0.2)
    rows[:, 7] += 0.13 * size
    return rows


@problem
def many_levels(rng, size):
    weights = np.exp(0.45 * size * _fixed(120)) / np.arange(10, 130)
    levels = rng.choice(120, 600, p=weights / weights.sum())
    return pl.DataFrame({"shop": [f"shop {level}" for level in levels], "x": rng.normal(size=600)})


@problem
def rare_levels_grow(rng, size):
    weights = np.arange(1, 19) ** (-2 + 0.4 * size)
    levels = rng.choice(list("abcdefghijklmnopqr"), 300, p=weights / weights.sum())
    return pl.DataFrame({"kind": levels, **{f"x{c}": rng.normal(size=300) for c in range(4)}})


@problem
def heaping(rng, size):
    rows = rng.normal(40, 10, (250, 5)).round(1)
    heaped = rng.random(250) < 0.12 * size
    rows[heaped, 0] = (rows[heaped, 0] / 5).round() * 5
    return rows


def _vectors(rows, **columns):
    return pl.DataFrame({"vector": rows, **columns})


@problem
def vectors_shift(rng, size):
    return _vectors(_manifold(rng, 150, 64, 0.5) + 0.055 * size * _fixed(64))


@problem
def vectors_blur(rng, size):
    rows = _manifold(rng, 150, 64, 0.5 + 0.025 * size)
    return _vectors(rows / np.linalg.norm(rows, axis=1, keepdims=True))


@problem
def vectors_stretch(rng, size):
    rows = rng.normal(size=(150, 64)) * np.r_[3 + size, np.linspace(2.5, 0.5, 63)]
    return _vectors(rows / np.linalg.norm(rows, axis=1, keepdims=True))


@problem
def vector_clusters_move(rng, size):
    centres = (4 * _fixed(8, 3) + 0.25 * size * _fixed(3, 8).T)[rng.integers(8, size=200)]
    return _vectors((centres + rng.normal(size=(200, 3))) @ _fixed(3, 32) + rng.normal(size=(200, 32)) / 2)


@problem
def vectors_in_wrong_rows(rng, size):
    topic = rng.integers(4, size=200)
    shown = np.where(rng.random(200) < 0.4 * size, rng.integers(4, size=200), topic)
    return _vectors(
        _fixed(4, 32)[shown] + 2 * rng.normal(size=(200, 32)), topic=np.array(list("abcd"))[topic]
    )


@cache
def _questions(folder):
    table = pl.read_csv(folder / "banking/train.csv")
    return table["text"].to_numpy(), np.unique(table["category"].to_numpy(), return_inverse=True)[1]


def _texts(rng, weights, folder):
    texts, topics = _questions(folder)
    return rng.choice(texts, 200, replace=False, p=weights[topics] / weights[topics].sum())


@problem
def new_topic(rng, size, folder):
    weights = np.ones(77)
    weights[rng.integers(77)] += 9 * size
    return {"text": _texts(rng, weights, folder)}


@problem
def topics_reweighted(rng, size, folder):
    return {"text": _texts(rng, np.exp(0.7 * size * rng.normal(size=77)), folder)}


@problem
def typos(rng, size, folder):
    texts = _texts(rng, np.ones(77), folder)
    return {"text": ["".join(np.where(rng.random(len(t)) < 0.03 * size, "e", list(t))) for t in texts]}


@problem
def cut_short(rng, size, folder):
    return {
        "text": [
            text[:25] if rng.random() < 0.15 * size else text for text in _texts(rng, np.ones(77), folder)
        ]
    }
