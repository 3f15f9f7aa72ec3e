"""The default networks of the deep kernel. Each maps (params, one row) to a vector of features."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Network = Callable[[Any, Any], Any]

_WIDTH = 64
_CHANNELS = (16, 32, 32, 32, 32)
# Strided convolutions halve an image until its longer side is at most this.
_SMALLEST_SIDE = 4


def _layer(shape: tuple[int, ...], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    weights = rng.normal(size=shape) / math.sqrt(math.prod(shape[:-1]))
    return weights.astype(np.float32), np.zeros(shape[-1], np.float32)


def dense(params: Any, row: Any) -> Any:
    row = row.ravel()
    for weights, bias in params:
        row = jax.nn.silu(row @ weights + bias)
    return row


def convolutional(params: Any, image: Any) -> Any:
    """`image` is [height, width] or [height, width, channel]."""
    image = jnp.atleast_3d(image)[None]
    for weights, bias in params[:-1]:
        image = jax.lax.conv_general_dilated(
            image, weights, (2, 2), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        image = jax.nn.silu(image + bias)
    return dense(params[-1:], image)


def channels_first(params: Any, image: Any) -> Any:
    return convolutional(params, jnp.moveaxis(image, 0, -1))


def default_network(shape: tuple[int, ...], rng: np.random.Generator) -> tuple[Network, Any]:
    """A network for rows of this shape, and its starting parameters."""
    network: Network = convolutional
    if len(shape) == 3 and shape[0] < shape[2] and shape[0] <= 4:
        network, shape = channels_first, (*shape[1:], shape[0])
    if len(shape) not in (2, 3) or min(shape[:2]) < _SMALLEST_SIDE:
        return dense, [_layer(sizes, rng) for sizes in pairwise((math.prod(shape), _WIDTH, _WIDTH))]
    height, width, depth = (*shape, 1)[:3]
    params = []
    for channels in _CHANNELS:
        params.append(_layer((3, 3, depth, channels), rng))
        height, width, depth = -(-height // 2), -(-width // 2), channels
        if max(height, width) <= _SMALLEST_SIDE:
            break
    return network, [*params, _layer((height * width * depth, _WIDTH), rng)]
