"""The weights of a mixed graph's edges, their tests, and the tables that users see."""

from typing import NamedTuple

import numpy as np

from ...._errors import InputError
from ..._chunks import slices
from ..._quadratic import Cholesky
from ..centrality import ColumnParts, column_sums
from ..newton.features import MixedFeatures
from ..newton.problem import whole_hessian
from ..sandwich import EdgeMoments, EdgeStatistics
from .loss import MixedLoss


def precisions(features: MixedFeatures, theta: np.ndarray) -> np.ndarray:
    """Each number's precision given the rest, and 1 for each discrete column."""
    result = np.ones(features.d)
    result[features.numeric] = np.abs(theta[features.curvatures])
    return result


def _effects(features: MixedFeatures, theta: np.ndarray) -> np.ndarray:
    """[column, column]: each edge's norm, with numbers in their standard deviations given the rest."""
    roots = np.sqrt(precisions(features, theta))
    return features.edge_norms(theta) / np.outer(roots, roots)


def edge_weights(features: MixedFeatures, theta: np.ndarray) -> np.ndarray:
    effects = _effects(features, theta)
    weights = np.where(np.outer(features.numeric, features.numeric), effects, effects / np.hypot(1, effects))
    first, single = features.starts[:-1], features.widths == 1
    negative = features.matrix(theta)[np.ix_(features.lead + first, first)] < 0
    return np.where(negative & np.outer(single, single) & (weights > 0), -weights, weights)


class _EdgeBatch(NamedTuple):
    """The edges that have one number of coefficients."""

    edges: np.ndarray
    places: np.ndarray  # [edge, coefficient], into theta
    moments: EdgeMoments


def _batches(features: MixedFeatures, theta: np.ndarray, freedom: int) -> list[_EdgeBatch]:
    sizes, firsts, batches = features.sizes[features.d :], features.bounds[features.d : -1], []
    for size in np.unique(sizes):
        edges = np.flatnonzero(sizes == size)
        index = firsts[edges, None] + np.arange(size)
        batches.append(_EdgeBatch(edges, index, EdgeMoments(theta[index], freedom)))
    return batches


def _weight_influences(features: MixedFeatures, theta: np.ndarray, psi: np.ndarray) -> np.ndarray:
    """[edge, row]: the influence on the size of each weight, from that on theta, [parameter, row]."""
    (first, second), start = features.pairs, features.bounds[features.d]
    squares = np.maximum(features.edge_norms(theta)[first, second] ** 2, 1e-300)
    on_log = np.add.reduceat(psi[start:] * theta[start:, None], features.bounds[features.d : -1] - start)
    on_log_precision = np.zeros((features.d, psi.shape[1]))
    on_log_precision[features.numeric] = psi[features.curvatures] / theta[features.curvatures, None]
    on_log = on_log / squares[:, None] - (on_log_precision[first] + on_log_precision[second]) / 2
    effects = _effects(features, theta)[first, second]
    slopes = np.where(features.numeric[first] & features.numeric[second], 1, (1 + effects**2) ** -1.5)
    return on_log * (effects * slopes)[:, None]


def _at_least(covariance: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Each covariance matrix, raised to its floor in every direction in which it falls short."""
    root = np.linalg.cholesky(floor)
    inverse = np.linalg.inv(root)
    values, axes = np.linalg.eigh(inverse @ covariance @ inverse.mT)
    axes = root @ axes
    return axes * np.maximum(values, 1)[:, None] @ axes.mT


def edge_statistics(
    features: MixedFeatures,
    theta: np.ndarray,
    z: np.ndarray,
    freedom: int,
    bases: list[np.ndarray],
    influences: np.ndarray | None = None,
) -> EdgeStatistics:
    """Sandwich tests from the rows `z`. `bases[j]` turns column j's features into the terms shown.

    Any `influences` [unit, parameter] replace those of the rows.
    """
    factor = Cholesky(whole_hessian(MixedLoss(features, z), theta), overwrite=True)
    if factor.lost is not None:
        raise InputError("These rows do not determine every parameter of the model. Use more rows.")
    inverse = factor.inverse()
    to_columns, sums = column_sums(edge_weights(features, theta), of_sizes=True), []
    batches, (first, second) = _batches(features, theta, freedom), features.pairs
    weight_squares, own_squares = np.zeros(len(first)), np.zeros(features.d)
    losses = (MixedLoss(features, z[part]) for part in slices(len(z), features.n_parameters))
    by_row = (-(inverse @ loss.row_gradients(loss.at(theta)).T) for loss in losses)
    n = len(z if influences is None else influences)
    for psi in by_row if influences is None else [influences.T]:
        for batch in batches:
            batch.moments.add(psi[batch.places])
        on_weights = _weight_influences(features, theta, psi)
        weight_squares += (on_weights**2).sum(axis=1)
        sums.append(on_weights.T @ to_columns)
        own_squares[features.numeric] += (psi[features.curvatures] ** 2).sum(axis=1)

    wald, dispersions = np.empty(len(first)), precisions(features, theta)
    ends = np.cumsum([len(basis) for basis in bases])
    terms = list(map(slice, np.r_[0, ends], ends))
    errors = np.zeros((ends[-1], ends[-1]))
    for edges, index, moments in batches:
        # A rare pair of levels can leave tiny residuals, and a skewed number a sandwich that is small by
        # chance. So the test never uses less than the variance that the model expects of an absent edge.
        spread = (dispersions[first[edges]] + dispersions[second[edges]]) / freedom
        floor = inverse[index[:, :, None], index[:, None]] * spread[:, None, None]
        covariance = moments.covariance()
        wald[edges] = moments.wald(_at_least(covariance, floor))
        # Half the floor leaves an ordinary standard error alone, and still raises one that has collapsed.
        for j, k, block in zip(first[edges], second[edges], _at_least(covariance, floor / 2), strict=True):
            basis = np.einsum("ia,jb->ijab", bases[j], bases[k]).reshape(-1, len(block))
            errors[terms[j], terms[k]].flat = np.sqrt((basis @ block * basis).sum(axis=1))
    errors += errors.T
    for j in np.flatnonzero(features.numeric):
        errors[terms[j], terms[j]] = bases[j] ** 2 * np.sqrt(own_squares[j] / (n * freedom))
    parts = ColumnParts(np.concatenate(sums) / np.sqrt(n * freedom), weight_squares / (n * freedom))
    return EdgeStatistics(wald, np.sqrt(parts.variances), errors, parts)
