"""A density's constant Z, and with it the likelihood of rows. Fitting needs neither."""

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .._engine.workers import one_blas_thread
from .._errors import InputError
from .._progress import track
from ._chunks import by_chunks
from ._sampling import GivenCovariates
from ._sampling.bridge import DRAWS, Estimate, bridge_sampling, log_mean

if TYPE_CHECKING:
    from ._density import Density

# Every row shares the error of log Z, and models often differ by less than this for each row.
MOST_ERROR = 0.1
# With covariates: the most error in carrying log Z from an anchor to a row, and the draws that do it.
_CARRYING_ERROR, _CARRYING_DRAWS, _TRIAL_DRAWS = 0.05, 1600, 100
_MOST_ANCHORS = 40


def log_likelihood(density: "Density", x: np.ndarray, log_z: np.ndarray | None = None) -> np.ndarray:
    """For each row x, the log of its density in the user's units, or of its probability, or of both."""
    z = density.standardise(x)
    log_z = row_log_z(density, z, density.log_z) if log_z is None else log_z
    with np.errstate(all="ignore"):
        log_q = by_chunks(density.log_q, z)
    if not np.isfinite(log_q).all():
        raise InputError(
            f"Row {np.isfinite(log_q).argmin()} (counting from 0) has no likelihood: the model's density is "
            "zero or infinite there, as it can be at a bound or at a share of zero. Leave such rows out."
        )
    return log_q - log_z - density.domain.log_volume(density.scale)


def row_log_z(density: "Density", z: np.ndarray, estimate: Estimate) -> np.ndarray:
    """log Z at each row's covariates, or an InputError if it is too uncertain to be of use."""
    at_means, d = usable(estimate).value, len(density.names)
    if z.shape[1] == d:
        return np.full(len(z), at_means)
    covariates, which = np.unique(z[:, d:], axis=0, return_inverse=True)
    exact = density.exact_log_z(covariates)
    return (density.conditional_log_z(covariates) if exact is None else exact)[which.ravel()]


def log_z_at_means(density: "Density", draws: int) -> Estimate:
    """log Z of the standardised rows, with any covariates at their means. The draws need no seed."""
    if transform := density.settings.get("transform"):
        raise InputError(
            f'With transform="{transform}" the model has no likelihood in the data\'s units, since it fits '
            "how the columns depend on each other, and no density of their values. To compare models, fit "
            "them without a transform."
        )
    density.require_integrable()
    if (exact := density.exact_log_z(np.empty((1, 0)))) is not None:
        return Estimate(float(exact[0]), 0.0)
    rng = np.random.default_rng(0)
    with one_blas_thread():
        z, diagnostics = density.sampler(rng).draw(draws)
        density.require_in_support(z)
        estimate = bridge_sampling(partial(by_chunks, density.log_q), density.domain, z, diagnostics, rng)
    if density.GIVEN == "columns" and density.preparation.given:
        return estimate._replace(error=math.hypot(estimate.error, _CARRYING_ERROR))
    return estimate


def usable(estimate: Estimate) -> Estimate:
    if not estimate.error <= MOST_ERROR:
        raise InputError(
            f"This model's likelihood cannot be given: the standard error of log Z is {estimate.error:.2g}, "
            f"and more than {MOST_ERROR} is of no use. Fit fewer columns, or use a larger penalty. `score` "
            "compares fits of one family without Z."
        )
    return estimate


def carried_log_z(density: "Density", covariates: np.ndarray) -> np.ndarray:
    """log Z at each row of covariates.

    It is estimated at one row, the anchor, and carried to the rows near it by reweighting the anchor's draws.
    The most central of the rows that are left becomes the next anchor.
    """
    rng, log_z = np.random.default_rng(0), np.full(len(covariates), np.nan)
    with one_blas_thread():
        source = density.sampler(rng)
        for _ in range(_MOST_ANCHORS):
            left = np.flatnonzero(np.isnan(log_z))
            offsets = covariates[left] - np.median(covariates[left], axis=0)
            anchor = covariates[left[np.linalg.norm(offsets, axis=1).argmin()]]
            z, diagnostics = GivenCovariates(density, source, anchor[None], rng).draw(DRAWS)
            z, log_q = z[:, : len(density.names)], partial(_log_q_given, density, anchor)
            at_anchor = usable(bridge_sampling(log_q, density.domain, z, diagnostics, rng)).value
            heights = log_q(z)
            for i in track(left, "Integrating at each row's covariates", len(left)):
                # A few draws show cheaply that a row is too far from this anchor.
                for part in (slice(-_TRIAL_DRAWS, None), slice(_CARRYING_DRAWS)):
                    ratio = log_mean(_log_q_given(density, covariates[i], z[part]) - heights[part])
                    if ratio.error**2 * len(z[part]) > _CARRYING_ERROR**2 * _CARRYING_DRAWS:
                        break
                else:
                    log_z[i] = at_anchor + ratio.value
            if not np.isnan(log_z).any():
                return log_z
    raise InputError(
        "This model's likelihood cannot be given: Z varies too much with the covariates to be estimated at "
        "every row. Give fewer covariates, or fit fewer columns."
    )


def _log_q_given(density: "Density", covariates: np.ndarray, z: np.ndarray) -> np.ndarray:
    return by_chunks(density.log_q, np.hstack([z, np.tile(covariates, (len(z), 1))]))
