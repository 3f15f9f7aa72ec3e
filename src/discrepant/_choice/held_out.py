"""A candidate's likelihood of rows that it has not seen, in a measure that all candidates share.

A density cannot be set against the probability of a count or a category, and can win without limit by a
spike on a value that repeats. So a value stands for its cell, the values that round to it, and every
candidate gives that cell's probability over its width. For steps of 1 that is a probability.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp
from scipy.stats import qmc

from .._errors import InputError
from .._report.text import listed
from ..models._base import Model
from ..models._density import Density, RegularDensity
from ..models._graphs.network import GraphDensity
from ..models._likelihood import log_likelihood, row_log_z
from ..models._sampling.bridge import DRAWS, Estimate
from .table import N_FOLDS, FoldedTable

_POINTS = 64  # in each cell
# In a few columns, so many draws already put the error of log Z below that of the held-out rows.
_DRAWS_PER_COLUMN, _FEWEST_DRAWS = 300, 1024
_SURFACES = ("simplex", "sphere")
_TURN = 2 * np.pi * 1.01


class HeldOut(NamedTuple):
    """One candidate's results.

    Attributes:
        values: For each row, or NaN if it has a category that the other folds lack.
        error: Of log Z. The folds' errors are taken to add up, since their draws share a stream.
        names, surface: The columns that it describes, and any surface among them on which it lies.
        n_parameters: None for a flexible family.
    """

    values: np.ndarray
    error: float
    names: tuple[str, ...]
    surface: str | None
    n_parameters: int | None


def held_out(model: Model[Any], table: FoldedTable) -> HeldOut:
    """Fit and score each fold in turn. An InputError says why the candidate cannot be ranked."""
    values, errors, sizes = np.full(len(table.folds), np.nan), [], []
    for fold in range(N_FOLDS):
        density, rows = table.fit(model, fold), np.flatnonzero(table.folds == fold)
        sizes.append(_n_parameters(density))
        columns = [table.names.index(name) for name in density.names]
        if density.domain.kind == "torus":
            _require_one_turn(density, table.values[:, columns])
        log_z = density.estimate_log_z(min(max(_DRAWS_PER_COLUMN * len(columns), _FEWEST_DRAWS), DRAWS))
        errors.append(log_z.error)
        x = density.values(table.frame.take(rows), strict=False)
        seen = ~density.impossible(x).any(axis=1) if density.CATEGORIES else np.ones(len(x), bool)
        if seen.any():
            x = density.preparation.apply(x[seen])[0]
            values[rows[seen]] = cell_log_likelihood(density, x, table.steps[columns], log_z)
    if np.isnan(values).mean() > 0.5:
        raise InputError(
            "Most held-out rows have a category that the other rows lack. Leave that column out."
        )
    surface = density.domain.kind if density.domain.kind in _SURFACES else None
    return HeldOut(
        values, float(np.mean(errors)), density.names, surface, max(size or 0 for size in sizes) or None
    )


def cell_log_likelihood(density: Density, x: np.ndarray, steps: np.ndarray, estimate: Estimate) -> np.ndarray:
    """The log of the mean density over a box around each row, whose sides are the `steps`."""
    domain, d = density.domain, len(steps)
    # A category has its cell to itself. Counts in tens share theirs with nine others, each of them one wide.
    counts = domain.discrete & np.isinf(domain.high) & (steps > 1)
    atoms = domain.discrete & ~counts
    widths, log_steps = np.where(atoms | (domain.kind == "sphere"), 0, steps), np.log(steps[atoms]).sum()
    log_z = row_log_z(density, density.standardise(x), estimate)
    if not widths.any():
        return log_likelihood(density, x, log_z) - log_steps
    low, high = x[:, :d] - widths / 2, x[:, :d] + widths / 2
    if domain.kind in ("box", "simplex"):
        least, most = np.array([domain.low, domain.high]) * density.scale + density.location
        low = np.where(widths, np.maximum(low, least), low)
        high = np.where(widths * (domain.kind == "box"), np.minimum(high, most), high)
    low = np.where(counts, np.maximum(low, -0.5), low)
    log_inside = np.log((high - low)[:, widths > 0] / widths[widths > 0]).sum(axis=1)
    # Each row shifts the same even pattern of points, so that the rows' errors cancel.
    shifts, points = np.random.default_rng(0).random(low.shape), x.copy()
    heights = []
    for offset in qmc.Sobol(d, scramble=False).random(_POINTS):
        points[:, :d] = low + (high - low) * ((shifts + offset) % 1)
        points[:, :d][:, counts] = np.floor(points[:, :d][:, counts] + 0.5)
        heights.append(log_likelihood(density, points, log_z))
    return logsumexp(heights, axis=0) - np.log(_POINTS) + log_inside - log_steps


def _n_parameters(density: Density) -> int | None:
    if not isinstance(density, RegularDensity):
        return None
    if not isinstance(density, GraphDensity):
        return density.n_parameters
    return density.n_parameters - int(np.triu(density.edge_sizes() * (density.weights() == 0), 1).sum())


def _require_one_turn(density: Density, x: np.ndarray) -> None:
    wide = np.flatnonzero(np.ptp(x, axis=0) / density.scale > _TURN)
    if len(wide):
        raise InputError(
            f"The values of {listed([density.names[j] for j in wide])} cover more than one turn, so a "
            "density of angles would count its mass twice. Wrap them into one turn."
        )
