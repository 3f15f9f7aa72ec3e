"""What the models written in JAX share. They compute in float64, whatever JAX's global setting."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import jax
import numpy as np
from scipy.integrate import simpson

from .._errors import InputError
from ._base import Model
from ._domain import Domain, boundary_weight, bounds
from ._loss import POWER, custom_weight, derivatives
from ._rows import Survey

# A function of (theta, location, scale) and one standardised row.
Density = Callable[[Any, Any], Any]
CHUNK_ROWS = 2048


def padded(array: np.ndarray) -> np.ndarray:
    """Repeat the last row up to one of a few lengths, since each new shape costs a compilation."""
    length = 256 if len(array) <= 256 else max(CHUNK_ROWS, 1 << (len(array) - 1).bit_length())
    return array if length == len(array) else array[np.minimum(np.arange(length), len(array) - 1)]


class Compiled:
    """A model's compiled functions. Each fit has its own, as the user's code may read changed variables."""

    def __init__(self, log_q: Callable[[Any, Any], Any]) -> None:
        def density(arguments: Any, z: Any) -> Any:
            theta, location, scale = arguments
            return log_q(theta, z * scale + location)

        self.density: Density = density
        self._functions: dict[str, Any] = {}

    def once(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        """Compile the first `function` given under `name`, to take and return NumPy arrays."""
        if name not in self._functions:
            self._functions[name] = jax.jit(function)

        def call(*arguments: Any) -> Any:
            with jax.enable_x64(True):
                try:
                    return jax.tree.map(np.asarray, self._functions[name](*arguments))
                except jax.errors.JAXTypeError as error:
                    raise InputError(
                        "JAX cannot differentiate your function. Write it with jax.numpy in place of NumPy "
                        "or math, and with jnp.where in place of `if`."
                    ) from error

        return call


class AutodiffModel(Model):
    """A model whose log q is a JAX function of a flat parameter vector `_theta` and one row."""

    _theta: np.ndarray
    support: Any = "real"
    weight: Callable[[Any], Any] | None = None

    def _row_function(self) -> Callable[[Any, Any], Any]:
        """log q as a function of theta and one row in the user's units."""
        raise NotImplementedError

    @cached_property
    def _compiled(self) -> Compiled:
        return Compiled(self._row_function())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_compiled"}

    def __copy__(self) -> Any:
        other = object.__new__(type(self))
        other.__dict__.update(vars(self), _compiled=self._compiled)
        return other

    def _jax_pair(self) -> tuple[Density, tuple[np.ndarray, ...]]:
        return self._compiled.density, (self._theta, self._location, self._scale)

    def _over_rows(self, name: str, function: Density, z: np.ndarray) -> Any:
        """`function(arguments, row)` for every row."""
        call, arguments = self._compiled.once(name, jax.vmap(function, (None, 0))), self._jax_pair()[1]
        parts = [
            call(arguments, padded(z[start : start + CHUNK_ROWS])) for start in range(0, len(z), CHUNK_ROWS)
        ]
        return jax.tree.map(lambda *arrays: np.concatenate(arrays)[: len(z)], *parts)

    def _log_q(self, z: np.ndarray) -> np.ndarray:
        return self._over_rows("log_q", self._compiled.density, z)

    def _grad(self, z: np.ndarray) -> np.ndarray:
        return self._over_rows("grad", jax.grad(self._compiled.density, 1), z)

    def _curvature(self, z: np.ndarray) -> np.ndarray:
        density = self._compiled.density
        return self._over_rows("curvature", lambda a, row: derivatives(lambda r: density(a, r), row)[1], z)

    def _weight(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if (weight := self.weight) is None:
            return boundary_weight(z, self._domain.low, self._domain.high, POWER)
        call = self._compiled.once("weight", lambda x: custom_weight(weight, x))
        h, dh = (values[: len(z)] for values in call(padded(z * self._scale + self._location)))
        if not ((h >= 0).all() and np.isfinite(h + dh).all()):
            raise InputError("weight must be finite and not negative at every row, with a finite derivative.")
        return h, dh * self._scale

    def _check_settings(self) -> None:
        if self.weight is not None and not callable(self.weight):
            raise InputError(f"weight must be a function of one row, or None, not {self.weight!r}.")

    def _set_units(self, found: Survey) -> None:
        low, high = bounds(self.support, len(found.sd))
        self._location = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high, found.mean))
        distance = np.hypot(found.mean - self._location, found.sd)
        self._scale = np.where(np.isfinite(high - low), found.sd, distance)
        self._domain = Domain((low - self._location) / self._scale, (high - self._location) / self._scale)

    def _saved_settings(self) -> dict[str, Any]:
        settings = super()._saved_settings()
        if not isinstance(settings.get("rng"), int | None):
            settings["rng"] = vars(self).get("seed_")
        return settings

    def _refuse_non_finite(self, values: np.ndarray, z: np.ndarray, what: str) -> None:
        """`values` has one or more entries for each row of `z`."""
        finite = np.isfinite(values).reshape(len(z), -1).all(axis=1)
        if not finite.all():
            row = np.array2string(z[finite.argmin()] * self._scale + self._location, precision=4, threshold=8)
            raise InputError(
                f"The derivatives of {what} are not finite at the row {row}. Look for logarithms, roots or "
                "divisions that fail there, and give `support` if the data are bounded."
            )

    def _warn_of_kinks(self, z: np.ndarray) -> None:
        """Along short segments, a smooth model's curvature integrates to the change in its gradient."""
        reach = np.linspace(-0.05, 0.05, 9)
        z = z[: 4 * CHUNK_ROWS // len(reach)]
        rows = np.arange(len(z))
        columns = rows % z.shape[1]
        room = np.minimum(z - self._domain.low, self._domain.high - z)[rows, columns]
        rows, columns = rows[room > 0.25], columns[room > 0.25]
        if not len(rows):
            return
        points = np.repeat(z[rows, None], len(reach), axis=1)
        points[np.arange(len(rows)), :, columns] += reach
        grad, curvature = (
            f(points.reshape(-1, z.shape[1])).reshape(points.shape)[np.arange(len(rows)), :, columns]
            for f in (self._grad, self._curvature)
        )
        change = grad[:, -1] - grad[:, 0]
        missed = np.abs(change - simpson(curvature, x=reach)).sum()
        if missed > 0.05 * np.abs(change).sum() + 1e-9 * np.abs(grad).sum():
            self._note(
                "The gradient of log q jumps, as it does with abs, max or ReLU. The loss cannot see a jump, "
                'so this fit is biased. Use a smooth function, or EnergyModel with method="denoising".',
                doubt=True,
            )
