"""Any log q that JAX can differentiate."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import jax
import numpy as np

from .._arguments import Seed, resolve_seed, whole_number
from .._errors import InputError
from .._io.frame import listed
from ._autodiff import CHUNK_ROWS, AutodiffModel, padded
from ._loss import as_scalar, check_method, numpy_draws, row_losses
from ._optimise import FLAT, newton, quasi_newton, spectrum
from ._quadratic import Parametric
from ._rows import Rows, Survey

# Newton's method alone up to the first number of parameters; after L-BFGS up to the second.
_FEW, _MANY = 50, 1000
_POLISHING_STEPS = 30


def _unflatten(structure: Any, shapes: list[tuple[int, ...]], theta: Any) -> Any:
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    leaves = [theta[end - math.prod(s) : end].reshape(s) for s, end in zip(shapes, ends, strict=True)]
    return jax.tree.unflatten(structure, leaves)


def _is_plain(tree: Any) -> bool:
    """Whether a model file can hold this tree's structure."""
    if type(tree) is dict:
        return all(isinstance(key, str | int) and _is_plain(item) for key, item in tree.items())
    if type(tree) in (list, tuple):
        return all(map(_is_plain, tree))
    return tree is None or isinstance(tree, np.ndarray)


class EnergyModel(AutodiffModel, Parametric):
    """The density proportional to `exp(log_q(params, x))`.

    The loss is taken on standardised columns, so that the fit does not depend on their units.
    Your function sees the rows as they are.

    Args:
        log_q: A JAX function of the parameters and one row, which is a vector even if there is one column.
        params: The starting values, as any pytree of numbers.
        method: "exact", "sliced" or "denoising"; see `score_matching_loss`.
        support: "real", "nonnegative" or `(low, high)`, each a number or one for each column.
        weight: Replaces the loss's weight h; see `score_matching_loss`.
        noise: For "denoising", the noise in standard deviations of each column.
        n_draws: For "sliced" and "denoising", the random vectors for each row. They are drawn once.
        max_iter: The most steps of the optimiser.
        rng: Seeds those draws.

    Attributes:
        params_: The estimate, shaped like `params`.
        standard_errors_: Shaped like `params`, and infinite for a parameter that the data do not determine.
            None unless the method is "exact", the fit converged, and there are at most 1,000 parameters.
        seed_: Pass it as `rng` to replay the fit.
    """

    _STREAMS = False
    _cheap_refit = False

    _shapes: list[tuple[int, ...]]
    _structure: Any
    _errors: np.ndarray | None

    def __init__(
        self,
        log_q: Callable[[Any, Any], Any],
        params: Any,
        method: str = "exact",
        *,
        support: Any = "real",
        weight: Callable[[Any], Any] | None = None,
        noise: float = 0.1,
        n_draws: int = 4,
        max_iter: int = 1000,
        rng: Seed = 0,
    ) -> None:
        self._function = log_q
        self.params = params
        self.method = method
        self.support = support
        self.weight = weight
        self.noise = noise
        self.n_draws = n_draws
        self.max_iter = max_iter
        self.rng = rng

    # `log_q` names both a setting and every model's method, so the setting is kept under another name.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | {"log_q": self._function}

    def set_params(self, **params: Any) -> Self:
        self._function = params.pop("log_q", self._function)
        return super().set_params(**params)

    @property
    def params_(self) -> Any:
        self._require_fit()
        return _unflatten(self._structure, self._shapes, self._theta.copy())

    @property
    def standard_errors_(self) -> Any:
        self._require_fit()
        return (
            None if self._errors is None else _unflatten(self._structure, self._shapes, self._errors.copy())
        )

    @property
    def _estimator(self) -> str:
        return (
            "regular"
            if self.method == "exact" and self.converged_ and len(self._theta) <= _MANY
            else "flexible"
        )

    @property
    def _n_parameters(self) -> int:
        return len(self._theta)

    def _to_state(self) -> dict[str, Any]:
        return super()._to_state() | {
            "theta": self._theta,
            "errors": self._errors,
            "shapes": self._shapes,
            "seed": self.seed_,
        }

    def _from_state(self, state: dict[str, Any]) -> None:
        super()._from_state(state)
        self._theta = state["theta"]
        self._errors = state["errors"]
        self._shapes = state["shapes"]
        self.seed_ = state["seed"]

    def _check_settings(self) -> None:
        super()._check_settings()
        if not callable(self._function):
            raise InputError(f"log_q must be a function of (params, x), not {self._function!r}.")
        real = isinstance(self.support, str) and self.support == "real"
        check_method(self.method, self.noise, self.n_draws, not real or self.weight is not None)
        whole_number(self.max_iter, "max_iter", 1)
        self._start()

    def _start(self) -> list[np.ndarray]:
        try:
            leaves = [np.asarray(leaf, dtype=np.float64) for leaf in jax.tree.leaves(self.params)]
        except (TypeError, ValueError):
            leaves = []
        if not sum(leaf.size for leaf in leaves) or not all(np.isfinite(leaf).all() for leaf in leaves):
            raise InputError(
                'params must be a pytree of finite numbers, such as {"mean": 0.0, "scale": 1.0}.'
            )
        return leaves

    def _row_function(self) -> Callable[[Any, Any], Any]:
        function, structure, shapes = self._function, self._structure, self._shapes
        return lambda theta, x: as_scalar(function(_unflatten(structure, shapes, theta), x), "log_q")

    def _saved_settings(self) -> dict[str, Any]:
        start = jax.tree.unflatten(self._structure, self._start())
        return super()._saved_settings() | {"params": start if _is_plain(start) else None}

    def _restore(self, params: Any) -> None:
        self.params = self.params if params is None else params
        if self.params is None:
            raise InputError(
                "This model's parameters were held in classes that a file does not hold. "
                "Also pass params=..., with the structure that it was fitted with."
            )
        if [leaf.shape for leaf in self._start()] != self._shapes:
            raise InputError(f"params must have leaves of the shapes {self._shapes}, as when it was fitted.")
        self._structure = jax.tree.structure(self.params)

    # The loss and its derivatives in theta.

    def _losses(self) -> Callable[..., Any]:
        """Each row's loss, as a function of theta and a chunk from `_chunks`."""
        density, method, noise = self._compiled.density, self.method, self.noise

        def losses(theta: Any, units: Any, z: Any, h: Any, dh: Any, draws: Any) -> Any:
            return row_losses(lambda row: density((theta, *units), row), method, z, h, dh, draws, noise)

        return losses

    def _chunks(self, z: np.ndarray) -> list[tuple[np.ndarray, tuple]]:
        """For each chunk: every row's share of the mean, which is 0 for padding, and the loss's arguments."""
        rng, chunks = np.random.default_rng(self.seed_), []
        for start in range(0, len(z), CHUNK_ROWS):
            part = z[start : start + CHUNK_ROWS]
            rows = part[np.arange(CHUNK_ROWS) % len(part)] if start else padded(part)
            draws = numpy_draws(self.method, rng, (len(rows), self.n_draws, z.shape[1]))
            shares = (np.arange(len(rows)) < len(part)) / len(z)
            chunks.append((shares, ((self._location, self._scale), rows, *self._weight(rows), draws)))
        return chunks

    def _mean_hessian(self, theta: np.ndarray, chunks: list[tuple[np.ndarray, tuple]]) -> np.ndarray:
        losses = self._losses()

        def hessian(theta: Any, shares: Any, chunk: Any) -> Any:
            gradient = jax.grad(lambda theta: losses(theta, *chunk) @ shares)
            # A few directions at a time bound the memory.
            batch = max(b for b in range(1, 17) if len(theta) % b == 0)
            directions = jax.numpy.eye(len(theta))
            return jax.lax.map(lambda v: jax.jvp(gradient, (theta,), (v,))[1], directions, batch_size=batch)

        call = self._compiled.once("hessian", hessian)
        return np.sum([call(theta, *chunk) for chunk in chunks], axis=0)

    def _hessian(self, z: np.ndarray) -> np.ndarray:
        return self._mean_hessian(self._theta, self._chunks(z))

    def _row_gradients(self, z: np.ndarray) -> np.ndarray:
        losses = self._losses()

        def gradients(theta: Any, units: Any, *rows: Any) -> Any:
            def one(*row: Any) -> Any:
                return jax.grad(lambda theta: losses(theta, units, *(a[None] for a in row), None)[0])(theta)

            return jax.vmap(one)(*rows)

        call = self._compiled.once("row_gradients", gradients)
        return np.concatenate(
            [call(self._theta, *chunk[:-1])[shares > 0] for shares, chunk in self._chunks(z)]
        )

    def _jacobians(self, z: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        density = self._compiled.density

        def at_row(arguments: Any, row: Any, j: Any) -> Any:
            theta, *units = arguments
            return jax.grad(lambda theta: jax.grad(density, 1)((theta, *units), row)[j])(theta)

        call = self._compiled.once("jacobian", jax.vmap(at_row, (None, 0, None)))
        index, arguments, rows = np.arange(len(self._theta)), self._jax_pair()[1], padded(z)
        return ((index, call(arguments, rows, j)[: len(z)]) for j in range(z.shape[1]))

    def _inverse_hessian(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its inverse on the directions that change the loss, and the parameters that lie along others."""
        unit, curvatures, axes = spectrum(self._hessian(z))
        flat = np.abs(curvatures) < 100 * FLAT
        kept = axes[:, ~flat] * unit[:, None]
        return kept / curvatures[~flat] @ kept.T, (axes[:, flat] ** 2).sum(axis=1) > 1e-6

    def _influences(self, z: np.ndarray, inverse: np.ndarray | None = None) -> Iterator[np.ndarray]:
        inverse = self._inverse_hessian(z)[0] if inverse is None else inverse
        for start in range(0, len(z), CHUNK_ROWS):
            yield -self._row_gradients(z[start : start + CHUNK_ROWS]) @ inverse

    # Fitting.

    def _learn(self, rows: Rows, found: Survey, validate: bool) -> None:
        leaves = self._start()
        self._structure, self._shapes = jax.tree.structure(self.params), [leaf.shape for leaf in leaves]
        self._theta, self.seed_ = np.concatenate([leaf.ravel() for leaf in leaves]), resolve_seed(self.rng)
        z = self._minimise(rows)
        if self.method != "denoising":
            self._warn_of_kinks(self._standardise(found.sample))
        if self._estimator == "regular":
            self._estimate_errors(z)
        elif self.method == "exact" and self.converged_:
            self._note(f"There are no standard errors for more than {_MANY:,} parameters.")

    def _learn_again(self, rows: Rows) -> None:
        self._minimise(rows)

    def _minimise(self, rows: Rows) -> np.ndarray:
        """Descend from `_theta`, and return the standardised rows."""
        z = np.concatenate([self._standardise(x) for _, x in rows.chunks("Reading")])
        chunks, losses = self._chunks(z), self._losses()

        def total(theta: Any, shares: Any, chunk: Any) -> Any:
            values = losses(theta, *chunk)
            return values @ shares, values

        call = self._compiled.once("objective", jax.value_and_grad(total, has_aux=True))

        def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
            parts = [call(theta, *chunk) for chunk in chunks]
            with np.errstate(all="ignore"):
                value = sum(float(part[0][0]) for part in parts)
                gradient = np.sum([part[1] for part in parts], axis=0)
            return (value if math.isfinite(value) and np.isfinite(gradient).all() else math.inf), gradient

        theta, p = self._theta, len(self._theta)
        if objective(theta)[0] == math.inf:
            for shares, chunk in chunks:
                self._refuse_non_finite(
                    call(theta, shares, chunk)[0][1], chunk[1], "log_q at the starting params"
                )
            raise InputError(
                "The loss has no finite gradient at the starting params. Start from other values."
            )
        converged = False
        if p > _FEW:
            theta, converged = quasi_newton(objective, theta, self.max_iter)
        if p <= (_MANY if self.method == "exact" else _FEW):
            steps = self.max_iter if p <= _FEW else min(self.max_iter, _POLISHING_STEPS)
            theta, converged = newton(
                objective, lambda theta: self._mean_hessian(theta, chunks), theta, steps
            )
        self._theta, self.converged_, self._errors = theta, converged, None
        if not converged:
            self._note(
                "The fit did not converge, so params_ is not an estimate. Start nearer the answer or raise "
                "max_iter. If neither helps, the loss may have no minimum for this log_q on these rows.",
                doubt=True,
            )
        return z

    def _estimate_errors(self, z: np.ndarray) -> None:
        inverse, undetermined = self._inverse_hessian(z)
        squares = sum((psi**2).sum(axis=0) for psi in self._influences(z, inverse))
        self._errors = np.where(undetermined, np.inf, np.sqrt(squares) / len(z))
        if undetermined.any():
            flags = jax.tree.leaves_with_path(_unflatten(self._structure, self._shapes, undetermined))
            names = ["params" + jax.tree_util.keystr(path) for path, leaf in flags if leaf.any()]
            self._note(
                f"The data do not determine all of {listed(names)}: other values give the same density. "
                "Those standard errors are infinite.",
                doubt=True,
            )
