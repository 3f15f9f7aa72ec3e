"""Each unit's influence on a graph's edges, in terms that ignore the columns' units and means."""

import numpy as np

from ..._engine.features import unit_sums
from .._em import with_ones
from .._graphs.gaussian import GaussianDensity
from .._graphs.mixed.density import MixedDensity
from .._graphs.mixed.edges import precisions
from .._graphs.network import GraphDensity
from .._graphs.partials import Partials, present_shares
from .._rows import ModelRows
from .._units import visible_shares
from .statistic import EdgeInfluence


def _gaussian(graph: GaussianDensity, z: np.ndarray, offsets: np.ndarray) -> EdgeInfluence:
    partials = Partials(-graph.couplings[:, :, 0, 0])
    influence = partials.influence(z - graph.standardise(graph.mean()), offsets)
    return EdgeInfluence(partials.rho, influence, np.ones(len(partials.rho), int))


def _mixed(graph: MixedDensity, z: np.ndarray, offsets: np.ndarray) -> EdgeInfluence:
    """Coefficients are taken per standard deviation of each number, given the other columns."""
    features, theta = graph.features, graph.theta
    psi = unit_sums(np.ascontiguousarray(graph.influence(z)), offsets)
    sizes, start = features.sizes[features.d :], features.bounds[features.d]
    first, second = (np.repeat(ends, sizes) for ends in features.pairs)
    roots = np.sqrt(precisions(features, theta))
    on_log_root = np.zeros((len(psi), features.d))
    on_log_root[:, features.numeric] = psi[:, features.curvatures] / theta[features.curvatures] / 2
    influence = psi[:, start:] - theta[start:] * (on_log_root[:, first] + on_log_root[:, second])
    unit = roots[first] * roots[second]
    return EdgeInfluence(theta[start:] / unit, influence / unit, sizes)


def linearise(graph: GraphDensity, z: np.ndarray, offsets: np.ndarray) -> EdgeInfluence:
    """Unit u holds the rows offsets[u] to offsets[u + 1] of z, in which a Gaussian allows NaN."""
    if isinstance(graph, MixedDensity):
        return _mixed(graph, z, offsets)
    assert isinstance(graph, GaussianDensity)
    return _gaussian(graph, z, offsets)


def visible(graph: GraphDensity, z: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return [unit, 1]: one less each unit's leverage on the graph's terms."""
    design = graph.features.design(z).T if isinstance(graph, MixedDensity) else with_ones(np.nan_to_num(z))
    return visible_shares(design, offsets)


def unit_parts(fit: GraphDensity, rows: ModelRows, labels: np.ndarray) -> EdgeInfluence:
    """Return a sample's own coefficients, and each label's part in their errors, with any survey weights."""
    order, offsets = np.argsort(labels, kind="stable"), np.r_[0, np.bincount(labels).cumsum()]
    weights = np.ones(rows.n) if rows.weights is None else rows.weights
    # A Gaussian's influence is quadratic in the centred row, so this weights it.
    z = (fit.standardise(rows.with_blanks()) * np.sqrt(weights)[:, None])[order]
    if rows.hidden is None:
        coefficients, sums, sizes = linearise(fit, z, offsets)
        parts = sums / (weights.sum() * present_shares(z))
    else:
        partials = Partials(np.linalg.inv(rows.hidden.correlation))
        coefficients, sizes = partials.rho, np.ones(len(partials.rho), int)
        parts = rows.hidden.totals(labels, partials.moved)
    return EdgeInfluence(coefficients, parts / np.sqrt(visible(fit, z, offsets)), sizes)


def least_variance(rows: ModelRows) -> np.ndarray | float:
    """Return the variance of each partial correlation's Fisher's z, were the rows independent Gaussians."""
    freedom = rows.effective - len(rows.names) - rows.n_covariates - 1
    return rows.hidden.least_inflation() / freedom + rows.hidden.ambiguity if rows.hidden else 1 / freedom
