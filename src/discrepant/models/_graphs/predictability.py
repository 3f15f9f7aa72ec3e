"""How well the other columns predict each one: `1 - exp(-2 I)`, where I is their mutual information.

For a Gaussian column that is R^2.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._rows import ModelRows
from .._units import degrees_of_freedom, jackknife_parts, members, merged

if TYPE_CHECKING:
    from .network import GraphDensity

_BLOCKS = 25  # Each costs two calls of the loss.


class Unexplained(NamedTuple):
    """One less each column's predictability, and [unit, column] the parts in the error of its logarithm.

    As in an adjusted R^2, `shares` get back what the noise in the edges has explained by chance.
    """

    shares: np.ndarray
    parts: np.ndarray
    freedom: int


def from_losses(full: "GraphDensity", empty: "GraphDensity", rows: ModelRows) -> Unexplained:
    """Compare each column's loss with that in the graph without edges, by a jackknife of blocks.

    A discrete column's loss must be its log loss. Any other is Gaussian, and its loss is minus half of its
    precision.
    """
    z = full.standardise(rows.whole())
    labels = np.arange(rows.n) % _BLOCKS if rows.units is None else merged(rows.units, _BLOCKS)
    blocks, sizes = members(labels), np.bincount(labels)[:, None]
    sums = np.array([[graph.column_losses(z[block]) for block in blocks] for graph in (full, empty)]) * sizes

    def log_shares(losses: np.ndarray) -> np.ndarray:
        discrete = full.domain.discrete
        return np.where(discrete, 2 * (losses[0] - losses[1]), np.log(np.abs(losses[1] / losses[0])))

    refits = log_shares((sums.sum(axis=1, keepdims=True) - sums) / (rows.n - sizes))
    coefficients = full.edge_sizes().sum(axis=1) - full.edge_sizes().diagonal()
    shares = np.exp(log_shares(sums.sum(axis=1) / rows.n) + coefficients / full.effective_rows(rows))
    return Unexplained(shares, jackknife_parts(refits), degrees_of_freedom(labels))
