"""The default networks of the deep kernel. Each maps (params, one row) to a vector of features."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._arguments import ceil_div

Network = Callable[[Any, Any], Any]

_WIDTH = 64
# Larger images are averaged down to the first size. Convolutions then halve them down to the second.
_LARGEST_SIDE, _SMALLEST_SIDE = 32, 4
# The dense layer can memorise rows, so it starts with less weight than the pooled channels.
_DENSE_WIDTH, _DENSE_SHARE = 32, 0.3


def _layer(shape: tuple[int, ...], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    weights = rng.normal(size=shape) / math.sqrt(math.prod(shape[:-1]))
    return weights.astype(np.float32), np.zeros(shape[-1], np.float32)


def dense(params: Any, row: Any) -> Any:
    row = row.ravel()
    for weights, bias in params:
        row = jax.nn.silu(row @ weights + bias)
    return row


def _shrunk(image: Any) -> Any:
    down, across = (ceil_div(side, _LARGEST_SIDE) for side in image.shape[:2])
    image = jnp.pad(image, ((0, -image.shape[0] % down), (0, -image.shape[1] % across), (0, 0)), "edge")
    return image.reshape(len(image) // down, down, -1, across, image.shape[2]).mean(axis=(1, 3))


def _patches(image: Any, stride: int) -> Any:
    """Return each 3 x 3 neighbourhood as a vector. On a CPU this is four times as fast as `lax.conv`."""
    (height, width, _), padded = image.shape, jnp.pad(image, ((1, 1), (1, 1), (0, 0)))
    shifted = [padded[i : i + height : stride, j : j + width : stride] for i in range(3) for j in range(3)]
    return jnp.concatenate(shifted, axis=2)


def convolutional(params: Any, image: Any) -> Any:
    """`image` is [height, width] or [height, width, channel]. A channel's maximum finds a shape anywhere."""
    image, maxima = _shrunk(jnp.atleast_3d(image)), []
    for depth, (weights, bias) in enumerate(params[:-1]):
        image = jax.nn.silu(_patches(image, 2 if depth else 1) @ weights + bias)
        maxima.append(image.max(axis=(0, 1)))
    return jnp.concatenate([*maxima, _DENSE_SHARE * dense(params[-1:], image)])


def channels_first(params: Any, image: Any) -> Any:
    return convolutional(params, jnp.moveaxis(image, 0, -1))


def default_network(shape: tuple[int, ...], rng: np.random.Generator) -> tuple[Network, Any]:
    """Return a network for rows of this shape, and its starting parameters."""
    network: Network = convolutional
    if len(shape) == 3 and shape[0] < shape[2] and shape[0] <= 4:
        network, shape = channels_first, (*shape[1:], shape[0])
    if len(shape) not in (2, 3) or min(shape[:2]) < _SMALLEST_SIDE:
        return dense, [_layer(sizes, rng) for sizes in pairwise((math.prod(shape), _WIDTH, _WIDTH))]
    height, width, depth = jax.eval_shape(_shrunk, np.zeros((*shape, 1)[:3], np.float32)).shape
    params, depth = [_layer((9 * depth, 8), rng)], 8
    while max(height, width) > _SMALLEST_SIDE:
        params.append(_layer((9 * depth, 16), rng))
        height, width, depth = ceil_div(height, 2), ceil_div(width, 2), 16
    return network, [*params, _layer((height * width * depth, _DENSE_WIDTH), rng)]
