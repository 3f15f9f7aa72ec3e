"""The estimator for any log q that JAX can differentiate."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ..._arguments import Seed, whole_number
from ..._errors import InputError
from .._base import Model, density_of
from .._domains.sphere import is_sphere
from .energy import EnergyDensity, as_floats
from .objective import check_method, check_weight


class EnergyModel(Model[EnergyDensity]):
    """The density proportional to `exp(log_q(params, x))`.

    The loss is taken on standardised columns, so that the fit does not depend on their units.
    Your function sees the rows as they are.

    Args:
        log_q: A JAX function of the parameters and one row, which is a vector even if there is one column.
        params: The starting values, as any pytree of numbers.
        method: "exact", "sliced" or "denoising"; see `score_matching_loss`.
        support: "real", "nonnegative", "sphere" for unit vectors, or `(low, high)`, each a number or one for
            each column.
        weight: Replaces the loss's weight h; see `score_matching_loss`.
        weigh_modes: If the rows have separated modes, scale the fitted density in each so that it holds its
            share of the rows. `params_` stay as they are.
        noise: For "denoising", the noise in standard deviations of each column.
        n_draws: For "sliced" and "denoising", the random vectors for each row. They are drawn once.
        max_iter: The most steps of the optimiser.
        rng: Seeds those draws.
        incomplete: What to do with rows that have blanks: "error" or "drop".

    Examples:
        >>> from discrepant.models import EnergyModel
        >>> model = EnergyModel(lambda p, x: -((x - p["mean"]) ** 2) / 2, {"mean": 0.0})
        >>> round(float(model.fit([1.0, 2.0, 6.0]).params_["mean"]), 4)
        3.0
    """

    _DENSITY = EnergyDensity

    def __init__(
        self,
        log_q: Callable[[Any, Any], Any],
        params: Any,
        method: str = "exact",
        *,
        support: Any = "real",
        weight: Callable[[Any], Any] | None = None,
        weigh_modes: bool = False,
        noise: float = 0.1,
        n_draws: int = 4,
        max_iter: int = 1000,
        rng: Seed = 0,
        incomplete: str = "error",
    ) -> None:
        self._function = log_q
        self.params = params
        self.method = method
        self.support = support
        self.weight = weight
        self.weigh_modes = weigh_modes
        self.noise = noise
        self.n_draws = n_draws
        self.max_iter = max_iter
        self.rng = rng
        self.incomplete = incomplete

    # `log_q` names both a setting and every model's method, so the setting is kept under another name.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | {"log_q": self._function}

    def set_params(self, **params: Any) -> Self:
        self._function = params.pop("log_q", self._function)
        return super().set_params(**params)

    @property
    def params_(self) -> Any:
        """The estimate, shaped like `params`."""
        return density_of(self).shaped(density_of(self).theta)

    @property
    def standard_errors_(self) -> Any:
        """Shaped like `params`, and infinite for a parameter that the data do not determine.

        None unless the method is "exact", the fit converged, and there are at most 1,000 parameters.
        """
        density = density_of(self)
        return None if density.errors is None else density.shaped(density.errors)

    @property
    def covariance_(self) -> np.ndarray | None:
        """The parameters' covariance matrix, in the order of `summary().parameters`, if they have errors."""
        return density_of(self).covariance

    @property
    def seed_(self) -> int:
        """Pass it as `rng` to replay the fit."""
        return density_of(self).seed

    def _check_settings(self) -> None:
        check_weight(self.weight, self.support)
        if not callable(self._function):
            raise InputError(f"log_q must be a function of (params, x), not {self._function!r}.")
        real = isinstance(self.support, str) and self.support == "real"
        check_method(self.method, self.noise, self.n_draws, not real or self.weight is not None)
        if not isinstance(self.weigh_modes, bool | np.bool_):
            raise InputError(f"weigh_modes must be True or False, not {self.weigh_modes!r}.")
        if self.weigh_modes and is_sphere(self.support):
            raise InputError("Modes on a sphere cannot be weighed. Leave `weigh_modes` out.")
        whole_number(self.max_iter, "max_iter", 1)
        as_floats(self.params)
