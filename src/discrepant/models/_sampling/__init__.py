"""Drawing from a fitted model: exactly where that is possible, and otherwise by Markov chains."""

import warnings
from typing import TYPE_CHECKING

import numpy as np

from ..._arguments import Seed, resolve_seed, whole_number
from ..._engine.workers import one_blas_thread
from ..._errors import DiscrepantWarning, InputError
from .diagnostics import Diagnostics

if TYPE_CHECKING:
    from .._density import Density

_MOST_VALUES = 10**9  # The rows are held in memory, and these take 8 GB.


class Sampler:
    """A source of standardised rows."""

    def rows(self, n: int) -> np.ndarray:
        """Return n more rows, without the cost of diagnostics."""
        raise NotImplementedError

    def draw(self, n: int) -> tuple[np.ndarray, Diagnostics]:
        """Return n rows with their diagnostics, which by default say that the draws are exact."""
        return self.rows(n), Diagnostics("exact", n, None, float(n), True)


class GivenCovariates(Sampler):
    """Draws of a density's own columns at each row of `covariates` in turn, which follow them in z."""

    def __init__(
        self, density: "Density", source: Sampler, covariates: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.density, self.source, self.covariates, self.rng = density, source, covariates, rng

    def rows(self, n: int) -> np.ndarray:
        unknown = np.full((n, len(self.density.names)), np.nan)
        return self.density.complete(
            np.hstack([unknown, self.covariates[np.arange(n) % len(self.covariates)]]), self.rng
        )

    def draw(self, n: int) -> tuple[np.ndarray, Diagnostics]:
        """Return rows, with the diagnostics of draws at the covariates' means."""
        return self.rows(n), self.source.draw(n)[1]


def unmixed(diagnostics: Diagnostics) -> str:
    return (
        f"The Markov chains have not mixed: R-hat is {diagnostics.r_hat:.3g} (at most 1.05 is good), and "
        f"{diagnostics.n:,} draws are worth {diagnostics.effective_size:,.0f} independent ones. The model "
        f"has separated modes or very strong dependence, so the draws may misrepresent it."
    )


def sample(density: "Density", n: int, rng: Seed) -> tuple[np.ndarray, Diagnostics]:
    """Rows in the user's units."""
    n, generator = whole_number(n, "n", 1), np.random.default_rng(resolve_seed(rng))
    if n > (most := _MOST_VALUES // len(density.names)):
        raise InputError(
            f"n is too large: one run draws at most {most:,} rows of this model ({_MOST_VALUES:,} values). "
            "Draw the rest in other runs, with other seeds."
        )
    with one_blas_thread():
        z, diagnostics = density.sampler(generator).draw(n)
    if not diagnostics.mixed:
        warnings.warn(unmixed(diagnostics), DiscrepantWarning, stacklevel=3)
    return density.in_user_units(z), diagnostics
