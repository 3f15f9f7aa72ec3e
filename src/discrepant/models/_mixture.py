"""Mixtures of Gaussians: densities that can take many shapes, and whose constant is known."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

_MOST_COMPONENTS = 10
LEAST_VARIANCE = 1e-8
# The search for the number of components ends after this many that were no better.
_PATIENCE = 2
# With fewer rows for each entry of a covariance matrix, the components share one.
_ROWS_PER_COVARIANCE = 10


class Mixture(NamedTuple):
    """`(z - means[k]) @ whiteners[k]` is standard normal in component k. The whiteners are triangular."""

    log_weights: np.ndarray
    means: np.ndarray
    whiteners: np.ndarray

    def whitened(self, z: Any) -> Any:
        """[component, row, column]."""
        return (z - self.means[:, None]) @ self.whiteners

    def log_terms(self, z: Any, xp: Any = np) -> Any:
        """[component, row]: the log of each weight times its density. `xp` is NumPy or jax.numpy."""
        log_volumes = xp.log(xp.diagonal(self.whiteners, axis1=1, axis2=2) / math.sqrt(2 * math.pi))
        squares = xp.einsum("kij,kij->ki", *[self.whitened(z)] * 2)
        return (self.log_weights + log_volumes.sum(axis=1))[:, None] - squares / 2

    def log_density(self, z: Any, xp: Any = np) -> Any:
        terms = self.log_terms(z, xp)
        peak = terms.max(axis=0)
        return peak + xp.log(xp.exp(terms - peak).sum(axis=0))

    def responsibilities(self, z: np.ndarray) -> np.ndarray:
        """[component, row]: the probability that each component drew the row."""
        return softmax(self.log_terms(z), axis=0)

    def derivatives(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of the log density, and the diagonal of its Hessian."""
        shares, slopes = self.responsibilities(z)[:, :, None], -self.whitened(z) @ self.whiteners.mT
        grad, precisions = (shares * slopes).sum(axis=0), (self.whiteners**2).sum(axis=2)
        return grad, (shares * ((slopes - grad) ** 2 - precisions[:, None])).sum(axis=0)

    def placed(self, components: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Turn each row of standard normal `noise` into a draw from its component."""
        z = self.means[components]
        for k, root in enumerate(np.linalg.inv(self.whiteners)):
            z[components == k] += noise[components == k] @ root
        return z


def fit_mixture(z: np.ndarray, effective_rows: int) -> Mixture:
    """Fit standardised rows, with the number of components chosen by BIC. It needs no seed."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    d = z.shape[1]
    shared = effective_rows < _ROWS_PER_COVARIANCE * d**2
    per_component = 1 + d + (0 if shared else d * (d + 1) // 2)
    fits, criteria = [], []
    for k in range(1, min(_MOST_COMPONENTS, effective_rows) + 1):
        fit = GaussianMixture(
            k, covariance_type="tied" if shared else "full", reg_covar=LEAST_VARIANCE, random_state=0
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # A rough fit serves.
            fits.append(fit.fit(z))
        criteria.append(k * per_component * math.log(effective_rows) - 2 * effective_rows * fit.lower_bound_)
        if len(fits) - 1 - np.argmin(criteria) == _PATIENCE:
            break
    best = fits[np.argmin(criteria)]
    whiteners = np.broadcast_to(best.precisions_cholesky_, (best.n_components, d, d))
    return Mixture(np.log(best.weights_), best.means_, whiteners.copy())
