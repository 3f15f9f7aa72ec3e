"""Drawing from a fitted model: exactly where that is possible, and otherwise by Markov chains."""

import warnings
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from ..._arguments import Seed, resolve_seed, whole_number
from ..._engine.workers import one_blas_thread
from ..._errors import DiscrepantWarning
from .._gaussian import GaussianGraph
from .._graph import Graph
from .._nonnegative import NonNegativeGraph
from .chains import Chains
from .diagnostics import Diagnostics
from .gibbs import Gibbs
from .hamiltonian import Hamiltonian
from .integrable import check_nonnegative, check_tails, refusal


class _Gaussian:
    def __init__(self, model: GaussianGraph, rng: np.random.Generator) -> None:
        precision = -model._couplings[:, :, 0, 0]
        try:
            self.root = np.linalg.cholesky(precision)
        except np.linalg.LinAlgError:
            raise refusal("its precision matrix is not positive definite") from None
        self.mean, self.rng = np.linalg.solve(precision, model._nodes[:, 0]), rng

    def rows(self, n: int) -> np.ndarray:
        noise = self.rng.standard_normal((n, len(self.mean)))
        return self.mean + solve_triangular(self.root, noise.T, trans="T", lower=True).T

    def draw(self, n: int) -> tuple[np.ndarray, Diagnostics]:
        return self.rows(n), Diagnostics("exact", n, None, float(n), True)


Sampler = Chains | _Gaussian


def sampler(model: Any, rng: np.random.Generator) -> Sampler:
    """A source of standardised rows. It raises NotIntegrableError for a model that has none."""
    if isinstance(model, GaussianGraph):
        return _Gaussian(model, rng)
    if isinstance(model, NonNegativeGraph):
        check_nonnegative(model)
    elif hasattr(model, "_jax_pair"):
        check_tails(model)
    return Chains(model, Gibbs(model) if isinstance(model, Graph) else Hamiltonian(model), rng)


def in_user_units(model: Any, z: np.ndarray) -> np.ndarray:
    """Undo the standardisation, with angles in the turn that the training rows used."""
    domain = model._domain
    if domain.periodic:
        z = (z - domain.low) % (2 * np.pi) + domain.low
    return z * model._scale + model._location


def unmixed(diagnostics: Diagnostics) -> str:
    return (
        f"The Markov chains have not mixed: R-hat is {diagnostics.r_hat:.3g} (at most 1.05 is good), and "
        f"{diagnostics.n:,} draws are worth {diagnostics.effective_size:,.0f} independent ones. The model "
        f"has separated modes or very strong dependence, so the draws may misrepresent it."
    )


def sample(model: Any, n: int, rng: Seed = None, return_diagnostics: bool = False) -> Any:
    """What `Model.sample` returns."""
    n, generator = whole_number(n, "n", 1), np.random.default_rng(resolve_seed(rng))
    with one_blas_thread():
        z, diagnostics = sampler(model, generator).draw(n)
    if not diagnostics.mixed:
        warnings.warn(unmixed(diagnostics), DiscrepantWarning, stacklevel=3)
    rows = in_user_units(model, z)
    return (rows, diagnostics) if return_diagnostics else rows
