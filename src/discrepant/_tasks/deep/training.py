"""Training the deep kernel to maximise MMD^2 over its estimated standard deviation.

From a random start that ratio is flat and noisy. So the network first learns to classify the samples,
which takes time linear in the rows, and the two bandwidths start from the best point of a grid.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ..._arguments import ceil_div
from ..._errors import InputError
from ..._progress import track
from .networks import Network

_OUTPUTS = 8
_BATCH = 128
_JUDGED_ROWS = 1024
_VALIDATION = 0.2
_STEPS_PER_ROUND = 20
_PATIENCE = 25  # rounds
_EMBEDDED_AT_ONCE = 256


class Weights(NamedTuple):
    """phi(row) = network(body, row) @ head. The bandwidths are logarithms, and eps a logit."""

    body: Any
    head: Any
    kappa: Any
    q: Any
    eps: Any


class TrainingRows(NamedTuple):
    """A sample in the shape that the network takes, and flat for the kernel q."""

    shaped: Any
    flat: Any

    def take(self, which: Any) -> "TrainingRows":
        return TrainingRows(self.shaped[which], self.flat[which])


@partial(jax.jit, static_argnums=0)
def _phi(network: Network, weights: Weights, shaped: Any) -> Any:
    return jax.vmap(lambda row: jnp.ravel(network(weights.body, row)))(shaped) @ weights.head


def features(network: Network, weights: Weights, shaped: np.ndarray) -> np.ndarray:
    """Return phi of any number of rows, in batches of one size so that it compiles once."""
    parts = []
    for start in range(0, len(shaped), _EMBEDDED_AT_ONCE):
        batch = shaped[np.arange(start, start + _EMBEDDED_AT_ONCE).clip(max=len(shaped) - 1)]
        parts.append(np.asarray(_phi(network, weights, batch), dtype=np.float64))
    values = np.concatenate(parts)[: len(shaped)]
    if not np.isfinite(values).all():
        raise InputError("The network returned NaN or infinity. Rescale the data, or change the network.")
    return values


def _squared_distances(x: Any, y: Any) -> Any:
    """Return the distances within x, within y and across, for samples of one size."""
    left, right = jnp.stack([x, y, x]), jnp.stack([x, y, y])
    r2 = (left**2).sum(2)[:, :, None] + (right**2).sum(2)[:, None] - 2 * left @ right.mT
    return jnp.maximum(r2, 0)


def _ratio(weights: Weights, deep: Any, plain: Any) -> Any:
    """Return the criterion of Liu et al. (2020), from squared distances between features and rows."""
    eps, n = jax.nn.sigmoid(weights.eps), deep.shape[1]
    kappa = jnp.exp(-deep * jnp.exp(-2 * weights.kappa))
    k = ((1 - eps) * kappa + eps) * jnp.exp(-plain * jnp.exp(-2 * weights.q)) * (1 - jnp.eye(n))
    by_row = ((k[0] + k[1] - k[2]).sum(1) - k[2].sum(0)) / (n - 1)
    return by_row.mean() / jnp.sqrt(4 * by_row.var() + 1e-8)


def _distances(network: Network, weights: Weights, x: TrainingRows, y: TrainingRows) -> tuple[Any, Any]:
    deep = _squared_distances(_phi(network, weights, x.shaped), _phi(network, weights, y.shaped))
    return deep, _squared_distances(x.flat, y.flat)


@partial(jax.jit, static_argnums=0)
def _kernel_loss(network: Network, weights: Weights, x: TrainingRows, y: TrainingRows) -> Any:
    return -_ratio(weights, *_distances(network, weights, x, y))


def _logistic_loss(network: Network, weights: Weights, x: TrainingRows, y: TrainingRows) -> Any:
    logits = [_phi(network, weights, rows.shaped)[:, 0] for rows in (x, y)]
    return (jax.nn.softplus(-logits[0]) + jax.nn.softplus(logits[1])).mean()


@partial(jax.jit, static_argnums=0)
def _overlap(network: Network, weights: Weights, x: TrainingRows, y: TrainingRows) -> Any:
    """Return minus the standardised gap between the samples' predictions, which ignores overconfidence."""
    a, b = (jnp.tanh(_phi(network, weights, rows.shaped)[:, 0] / 2) for rows in (x, y))
    return (b.mean() - a.mean()) / jnp.sqrt(a.var() + b.var() + 1e-12)


@partial(jax.jit, static_argnums=0)
def _grid_ratios(network: Network, weights: Weights, x: TrainingRows, y: TrainingRows, grid: Any) -> Any:
    deep, plain = _distances(network, weights, x, y)
    return jax.lax.map(lambda at: _ratio(weights._replace(kappa=at[0], q=at[1]), deep, plain), grid)


class _Stage(NamedTuple):
    description: str
    loss: Callable[..., Any]
    judge: Callable[..., Any]
    optimiser: Any


_CLASSIFY = _Stage("Learning features", _logistic_loss, _overlap, optax.adamw(3e-3, weight_decay=0.1))
_SHARPEN = _Stage("Learning the kernel", _kernel_loss, _kernel_loss, optax.adam(5e-4))


@partial(jax.jit, static_argnums=(0, 1))
def _round(
    stage: _Stage, network: Network, state: Any, x: TrainingRows, y: TrainingRows, batches: Any
) -> Any:
    def step(state: Any, batch: Any) -> Any:
        weights, moments = state
        gradient = jax.grad(stage.loss, 1)(network, weights, x.take(batch[0]), y.take(batch[1]))
        updates, moments = stage.optimiser.update(gradient, moments, weights)
        return (optax.apply_updates(weights, updates), moments), None

    return jax.lax.scan(step, state, batches)[0]


def _descend(
    stage: _Stage,
    network: Network,
    weights: Weights,
    x: TrainingRows,
    y: TrainingRows,
    steps: int,
    rng: np.random.Generator,
) -> Weights:
    """Take up to `steps` steps, and return the weights that did best on each sample's first rows."""
    fewer = min(len(x.flat), len(y.flat))
    held = min(round(_VALIDATION * fewer), _JUDGED_ROWS)
    judged = jax.device_put([rows.take(slice(held)) for rows in (x, y)])
    x, y = jax.device_put([rows.take(slice(held, None)) for rows in (x, y)])
    size, rounds = min(_BATCH, fewer - held), ceil_div(steps, _STEPS_PER_ROUND)
    state = weights, stage.optimiser.init(weights)
    best, best_round = float(stage.judge(network, weights, *judged)), 0
    for done in track(range(rounds), stage.description, rounds):
        # Without replacement, since a repeated row would count as a close pair.
        batches = [
            [rng.choice(len(rows.flat), size, replace=False) for rows in (x, y)]
            for _ in range(_STEPS_PER_ROUND)
        ]
        state = _round(stage, network, state, x, y, np.array(batches, np.int32))
        loss = float(stage.judge(network, state[0], *judged))
        if loss < best:
            weights, best, best_round = state[0], loss, done
        if not np.isfinite(loss) or done - best_round >= _PATIENCE:
            break
    return weights


def _output_size(network: Network, params: Any, row: np.ndarray) -> int:
    try:
        return int(jax.eval_shape(network, params, row).size)
    except (TypeError, ValueError, IndexError, KeyError, AttributeError) as error:
        raise InputError(
            f"network(params, row) must be written in jax.numpy, take one row of shape {row.shape} and "
            f"return an array of features. It failed with: {str(error).splitlines()[0]}"
        ) from error


def train(
    network: Network,
    params: Any,
    x: TrainingRows,
    y: TrainingRows,
    median: float,
    steps: int,
    rng: np.random.Generator,
) -> Weights:
    """Learn the kernel from shuffled rows. `median` is the median distance between their `flat` forms."""
    params = jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), params)
    size = _output_size(network, params, x.shaped[0])
    head = (0.1 * rng.normal(size=(size, _OUTPUTS)) / np.sqrt(size)).astype(np.float32)
    zero = np.float32(0)
    weights = _descend(_CLASSIFY, network, Weights(params, head, zero, zero, zero), x, y, steps, rng)

    # The logit is scaled to unit spread. The other outputs start small, and are free to grow.
    judged = slice(min(len(x.flat), len(y.flat), _JUDGED_ROWS))
    spread = features(network, weights, np.concatenate([x.shaped[judged], y.shaped[judged]])).std(axis=0)
    factors = np.r_[1, np.full(_OUTPUTS - 1, 0.05)] / np.where(spread > 0, spread, 1)
    weights = weights._replace(head=weights.head * factors.astype(np.float32), eps=np.float32(-4))
    grid = np.log([(kappa, median * 2.0**q) for kappa in (1, 3, 30) for q in range(-5, 4)], dtype=np.float32)
    ratios = np.asarray(_grid_ratios(network, weights, x.take(judged), y.take(judged), grid))
    kappa, q = grid[np.nan_to_num(ratios, nan=-np.inf).argmax()]
    weights = _descend(_SHARPEN, network, weights._replace(kappa=kappa, q=q), x, y, ceil_div(steps, 10), rng)
    return jax.tree.map(np.asarray, weights)
