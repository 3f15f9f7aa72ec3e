"""What the models written in JAX share. They compute in float64, whatever JAX's global setting."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import subjaxprs
from scipy.integrate import simpson

from ..._errors import InputError
from .._density import unset
from .._domains import Domain
from .._domains.box import boundary_weight, bounds
from .._domains.sphere import Sphere, direction, is_sphere, log_shell, unit_rows
from .._rows import ColumnSurvey
from .._sampling.chains import Chains
from .._sampling.hamiltonian import Hamiltonian, nuts
from .._sampling.integrable import check_tails
from .loss import custom_weight, derivatives
from .modes import ModalDensity, Modes
from .objective import POWER

# A function of (theta, location, scale) and one standardised row.
AtRow = Callable[[Any, Any], Any]
CHUNK_ROWS = 2048
# A bound matters if this share of the rows lie within so many standard deviations of it. That is so for a
# gamma density up to a shape of about 3.
_OUTER_SHARE, _NEAR = 0.005, 0.2


def padded(array: np.ndarray) -> np.ndarray:
    """Repeat the last row up to one of a few lengths, since each new shape costs a compilation."""
    length = 256 if len(array) <= 256 else max(CHUNK_ROWS, 1 << (len(array) - 1).bit_length())
    return array if length == len(array) else array[np.minimum(np.arange(length), len(array) - 1)]


def _draw_widths(jaxpr: Any) -> Iterator[int]:
    """The bits in each random number that a traced function draws."""
    yield from (step.params["bit_width"] for step in jaxpr.eqns if step.primitive.name == "random_bits")
    for inner in subjaxprs(jaxpr):
        yield from _draw_widths(inner)


class CompiledFunctions:
    """A model's compiled functions. Each fit has its own, as the user's code may read changed variables."""

    def __init__(self) -> None:
        self._functions: dict[str, Any] = {}

    def __reduce__(self) -> tuple:
        return CompiledFunctions, ()  # Compiled code cannot be pickled.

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
                except TypeError as error:
                    raise InputError(
                        f"Your function fails on rows and parameters in float64: {error} "
                        "If it holds float32 constants, convert them with .astype(x.dtype)."
                    ) from error

        return call


@dataclass(frozen=True, kw_only=True, eq=False)
class AutodiffDensity(ModalDensity):
    """A density whose log q is a JAX function of a flat parameter vector `theta` and one row."""

    theta: np.ndarray = field(default_factory=unset)
    compiled: CompiledFunctions = field(default_factory=CompiledFunctions)

    def row_function(self) -> Callable[[Any, Any], Any]:
        """log q as a function of theta and one row in the user's units."""
        raise NotImplementedError

    @property
    def arguments(self) -> tuple[np.ndarray, ...]:
        return self.theta, self.location, self.scale

    def standard_log_q(self) -> AtRow:
        def log_q(arguments: Any, z: Any) -> Any:
            theta, location, scale = arguments
            value = self.row_function()(theta, self.user_row(z, location, scale))
            return value + log_shell(z, jnp) if self.domain.kind == "sphere" else value

        return log_q

    def require_integrable(self) -> None:
        check_tails(self)

    def require_in_support(self, z: np.ndarray) -> None:
        if (weight := self.settings.get("weight")) is None:
            return
        if not (self.compiled.once("heights", jax.vmap(weight))(self.in_user_units(z)) > 0).all():
            raise InputError(
                "This model has no likelihood, because q has mass outside the region that `weight` marks. "
                "Z can be found only over a `support`, so state the region that way if you can."
            )

    def user_row(self, z: Any, location: Any, scale: Any) -> Any:
        """Return the row that the user's function gets for the standardised row z."""
        return direction(z, jnp) if self.domain.kind == "sphere" else z * scale + location

    def standardise(self, x: np.ndarray) -> np.ndarray:
        return unit_rows(x) if self.domain.kind == "sphere" else super().standardise(x)

    def sampler(self, rng: np.random.Generator) -> Chains:
        self.require_integrable()
        return self.chains(Hamiltonian("nuts", nuts(self), self.domain.line), rng)

    def _with_modes(self, modes: Modes) -> Self:
        return replace(self, modes=modes, compiled=CompiledFunctions())  # Compiled code holds the old ones.

    def _over_rows(self, name: str, function: AtRow, z: np.ndarray) -> Any:
        """`function(arguments, row)` for every row."""
        call = self.compiled.once(name, jax.vmap(function, (None, 0)))
        parts = [call(self.arguments, padded(z[i : i + CHUNK_ROWS])) for i in range(0, len(z), CHUNK_ROWS)]
        return jax.tree.map(lambda *arrays: np.concatenate(arrays)[: len(z)], *parts)

    def log_q(self, z: np.ndarray) -> np.ndarray:
        return self._over_rows("log_q", self.standard_log_q(), z)

    def grad(self, z: np.ndarray) -> np.ndarray:
        return self._over_rows("grad", jax.grad(self.standard_log_q(), 1), z)

    def curvature(self, z: np.ndarray) -> np.ndarray:
        log_q = self.standard_log_q()
        return self._over_rows("curvature", lambda a, row: derivatives(lambda r: log_q(a, r), row)[1], z)

    def weight(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if (weight := self.settings.get("weight")) is None:
            return boundary_weight(z, self.domain.low, self.domain.high, POWER)
        call = self.compiled.once("weight", lambda x: custom_weight(weight, x))
        h, dh = (values[: len(z)] for values in call(padded(z * self.scale + self.location)))
        if not ((h >= 0).all() and np.isfinite(h + dh).all()):
            raise InputError("weight must be finite and not negative at every row, with a finite derivative.")
        return h, dh * self.scale

    def prepare(self, survey: ColumnSurvey) -> Self:
        support, d = self.settings.get("support", "real"), len(survey.sd)
        if is_sphere(support):
            return replace(self, location=np.zeros(d), scale=np.ones(d), domain=Sphere(d))
        low, high = bounds(support, d)
        location = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high, survey.mean))
        scale = np.where(np.isfinite(high - low), survey.sd, np.hypot(survey.mean - location, survey.sd))
        domain = Domain((low - location) / scale, (high - location) / scale)
        return replace(self, location=location, scale=scale, domain=domain)

    def _refuse_other_draws(self, row: np.ndarray) -> None:
        """Refuse a function that draws from a JAX key, since the key gives other numbers in float64."""

        def widths() -> list[int]:
            return list(_draw_widths(jax.make_jaxpr(self.row_function())(self.theta, row).jaxpr))

        with jax.enable_x64(True):
            in_float64 = widths()
        if 64 in in_float64 and widths() != in_float64:
            raise InputError(
                "Your function draws from a JAX key, which gives other numbers in the float64 that models "
                "use. Draw them once, outside the function, or give the draw dtype=jnp.float32."
            )

    def _refuse_unstated_bounds(self, z: np.ndarray) -> None:
        """Refuse a log q that ends just beyond the rows, inside the domain, which biases the loss."""
        if self.settings["weight"] is not None:
            return
        d, outer = z.shape[1], int(_OUTER_SHARE * len(z))
        order, steps = z.argsort(axis=0), _NEAR * np.diag(z.std(axis=0))
        probes = np.r_[z[order[outer]] - steps, z[order[-1 - outer]] + steps]
        undefined = ~np.isfinite(self.log_q(probes)) & ~self.domain.outside(probes).any(axis=1)
        if undefined.any():
            i = undefined.argmax()
            raise InputError(
                f"log q is not finite where column {self.names[i % d]!r} is "
                f"{self.in_user_units(probes)[i, i % d]:.3g}, just {'below' if i < d else 'above'} the rows. "
                'If the density ends there, say so: give support="nonnegative" or support=(low, high).'
            )

    def _refuse_non_finite(self, values: np.ndarray, z: np.ndarray, what: str) -> None:
        """`values` has one or more entries for each row of `z`."""
        finite = np.isfinite(values).reshape(len(z), -1).all(axis=1)
        if not finite.all():
            row = np.array2string(z[finite.argmin()] * self.scale + self.location, precision=4, threshold=8)
            raise InputError(
                f"The derivatives of {what} are not finite at the row {row}. Look for logarithms, roots or "
                "divisions that fail there, and give `support` if the data are bounded."
            )

    def _noting_kinks(self, z: np.ndarray) -> Self:
        """Add a doubt if the curvature does not integrate to the change in the gradient, as at a kink."""
        reach = np.linspace(-0.05, 0.05, 9)
        z = z[: 4 * CHUNK_ROWS // len(reach)]
        rows = np.arange(len(z))
        columns = rows % z.shape[1]
        room = np.minimum(z - self.domain.low, self.domain.high - z)[rows, columns]
        rows, columns = rows[room > 0.25], columns[room > 0.25]
        if not len(rows):
            return self
        points = np.repeat(z[rows, None], len(reach), axis=1)
        points[np.arange(len(rows)), :, columns] += reach
        grad, curvature = (
            f(points.reshape(-1, z.shape[1])).reshape(points.shape)[np.arange(len(rows)), :, columns]
            for f in (self.grad, self.curvature)
        )
        change = grad[:, -1] - grad[:, 0]
        missed = np.abs(change - simpson(curvature, x=reach)).sum()
        if missed > 0.05 * np.abs(change).sum() + 1e-9 * np.abs(grad).sum():
            return self.noting(
                "The gradient of log q jumps, as it does with abs, max or ReLU. The loss cannot see a jump, "
                'so this fit is biased. Use a smooth function, or EnergyModel with method="denoising".',
                "doubt",
            )
        return self


@dataclass(frozen=True, kw_only=True, eq=False)
class SeededDensity(AutodiffDensity):
    """A density whose fit draws random numbers, from the setting `rng`."""

    STREAMS = False
    cheap_refit = False

    seed: int = 0

    def saved_settings(self) -> dict[str, Any]:
        is_plain = isinstance(self.settings["rng"], int | None)
        return self.settings if is_plain else self.settings | {"rng": self.seed}
