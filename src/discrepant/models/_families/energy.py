"""Any log q that JAX can differentiate."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import numpy as np
from jax.flatten_util import ravel_pytree

from ..._arguments import resolve_seed
from ..._errors import InputError
from ..._report.text import listed
from .._density import Estimator, State
from .._rows import ColumnSurvey, ModelRows
from .._units import members
from .autodiff import CHUNK_ROWS, AtRow, SeededDensity, padded
from .loss import as_scalar, numpy_draws, row_losses
from .modes import Modes, find_modes
from .optimise import FLAT, newton, quasi_newton, spectrum
from .parameters import ParametricDensity

# Newton's method alone up to the first number of parameters; after L-BFGS up to the second.
_FEW, _MANY = 50, 1000
_POLISHING_STEPS = 30
_FEWEST_ROWS = 15  # between two modes, for a standard error of their weights


def as_floats(params: Any) -> Any:
    """A copy of the starting values, in float64."""
    try:
        params = jax.tree.map(lambda leaf: np.array(leaf, dtype=np.float64), params)
    except (TypeError, ValueError):
        params = None
    leaves = jax.tree.leaves(params)
    if not sum(leaf.size for leaf in leaves) or not all(np.isfinite(leaf).all() for leaf in leaves):
        raise InputError('params must be a pytree of finite numbers, such as {"mean": 0.0, "scale": 1.0}.')
    return params


def _is_plain(tree: Any) -> bool:
    """Whether a model file can hold this tree's structure."""
    if type(tree) is dict:
        return all(isinstance(key, str | int) and _is_plain(item) for key, item in tree.items())
    if type(tree) in (list, tuple):
        return all(map(_is_plain, tree))
    return tree is None or isinstance(tree, np.ndarray)


@dataclass(frozen=True, kw_only=True, eq=False)
class EnergyDensity(SeededDensity, ParametricDensity):
    FAMILY = "EnergyModel"
    SAVED = ("theta", "errors", "seed")

    errors: np.ndarray | None = None

    @property
    def estimator(self) -> Estimator:
        regular = self._exact and self.converged and len(self.theta) <= _MANY and not self.modes
        return "regular" if regular else "flexible"

    @property
    def n_parameters(self) -> int:
        return len(self.theta)

    @property
    def _exact(self) -> bool:
        return self.settings["method"] == "exact"

    def shaped(self, values: np.ndarray) -> Any:
        """One value for each parameter, in the structure of `params`."""
        with jax.enable_x64(True):
            return jax.tree.map(np.array, ravel_pytree(self.settings["params"])[1](values))

    def row_function(self) -> Callable[[Any, Any], Any]:
        function, unravel = self.settings["log_q"], ravel_pytree(self.settings["params"])[1]
        return lambda theta, x: as_scalar(function(unravel(theta), x), "log_q")

    def standard_log_q(self) -> AtRow:
        log_q, modes = super().standard_log_q(), self.modes
        if modes is None:
            return log_q

        def reweighed(arguments: Any, z: Any) -> Any:
            after, before = (m.log_density(z[None], jax.numpy)[0] for m in (modes.weighed, modes.mixture))
            return log_q(arguments, z) + after - before

        return reweighed

    # The loss and its derivatives in theta.

    def _losses(self) -> Callable[..., Any]:
        """Each row's loss, as a function of theta and a chunk from `_chunks`."""
        log_q, method, noise = self.standard_log_q(), self.settings["method"], self.settings["noise"]

        def losses(theta: Any, units: Any, z: Any, h: Any, dh: Any, draws: Any) -> Any:
            return row_losses(lambda row: log_q((theta, *units), row), method, z, h, dh, draws, noise)

        return losses

    def _chunks(self, z: np.ndarray) -> list[tuple[np.ndarray, tuple]]:
        """For each chunk: every row's share of the mean, which is 0 for padding, and the loss's arguments."""
        rng, chunks = np.random.default_rng(self.seed), []
        for start in range(0, len(z), CHUNK_ROWS):
            part = z[start : start + CHUNK_ROWS]
            rows = part[np.arange(CHUNK_ROWS) % len(part)] if start else padded(part)
            draws = numpy_draws(
                self.settings["method"], rng, (len(rows), self.settings["n_draws"], z.shape[1])
            )
            shares = (np.arange(len(rows)) < len(part)) / len(z)
            chunks.append((shares, ((self.location, self.scale), rows, *self.weight(rows), draws)))
        return chunks

    def _mean_hessian(self, theta: np.ndarray, chunks: list[tuple[np.ndarray, tuple]]) -> np.ndarray:
        losses = self._losses()

        def hessian(theta: Any, shares: Any, chunk: Any) -> Any:
            gradient = jax.grad(lambda theta: losses(theta, *chunk) @ shares)
            # A few directions at a time bound the memory.
            batch = max(b for b in range(1, 17) if len(theta) % b == 0)
            directions = jax.numpy.eye(len(theta))
            return jax.lax.map(lambda v: jax.jvp(gradient, (theta,), (v,))[1], directions, batch_size=batch)

        call = self.compiled.once("hessian", hessian)
        return np.sum([call(theta, *chunk) for chunk in chunks], axis=0)

    def hessian(self, z: np.ndarray) -> np.ndarray:
        return self._mean_hessian(self.theta, self._chunks(z))

    def row_gradients(self, z: np.ndarray) -> np.ndarray:
        losses = self._losses()

        def gradients(theta: Any, units: Any, *rows: Any) -> Any:
            def one(*row: Any) -> Any:
                return jax.grad(lambda theta: losses(theta, units, *(a[None] for a in row), None)[0])(theta)

            return jax.vmap(one)(*rows)

        call = self.compiled.once("row_gradients", gradients)
        return np.concatenate(
            [call(self.theta, *chunk[:-1])[shares > 0] for shares, chunk in self._chunks(z)]
        )

    def jacobians(self, z: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        log_q = self.standard_log_q()

        def at_row(arguments: Any, row: Any, j: Any) -> Any:
            theta, *units = arguments
            return jax.grad(lambda theta: jax.grad(log_q, 1)((theta, *units), row)[j])(theta)

        call = self.compiled.once("jacobian", jax.vmap(at_row, (None, 0, None)))
        index, arguments, rows = np.arange(len(self.theta)), self.arguments, padded(z)
        return ((index, call(arguments, rows, j)[: len(z)]) for j in range(z.shape[1]))

    def _inverse_hessian(self, z: np.ndarray) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
        """Return a solver that ignores flat directions of the loss, and a mask of the parameters in those."""
        unit, curvatures, axes = spectrum(self.hessian(z))
        flat = np.abs(curvatures) < 100 * FLAT
        kept = axes[:, ~flat] * unit[:, None]
        inverse = kept / curvatures[~flat] @ kept.T
        return (lambda rows: rows @ inverse), (axes[:, flat] ** 2).sum(axis=1) > 1e-6

    def hessian_solver(self, z: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        return self._inverse_hessian(z)[0]  # A user's parameters may be redundant.

    # Fitting.

    def learn(self, rows: ModelRows, survey: ColumnSurvey, validate: bool) -> Self:
        params = as_floats(self.settings["params"])
        theta = np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(params)])
        settings = self.settings | {"params": params}
        fit = replace(self, settings=settings, theta=theta, seed=resolve_seed(settings["rng"])).relearn(rows)
        fit._refuse_other_draws(survey.sample[0])
        z = self.standardise(survey.sample)
        fit._refuse_unstated_bounds(z)
        if settings["method"] != "denoising":
            fit = fit._noting_kinks(z)
        modes = find_modes(z, None if rows.groups is None else rows.groups[survey.numbers])
        if fit.estimator == "regular":
            fit = fit._with_errors(rows, modes)
        elif self._exact and fit.converged:
            fit = fit.noting(f"There are no standard errors for more than {_MANY:,} parameters.")
        if modes and settings["weigh_modes"]:
            fit = fit._with_modes(modes.matched(fit, [z])).noting(modes.remark())
        return fit

    def relearn(self, rows: ModelRows) -> Self:
        """Descend from `theta`."""
        z, max_iter = self.standardise(rows.whole()), self.settings["max_iter"]
        chunks, losses = self._chunks(z), self._losses()

        def total(theta: Any, shares: Any, chunk: Any) -> Any:
            values = losses(theta, *chunk)
            return values @ shares, values

        call = self.compiled.once("objective", jax.value_and_grad(total, has_aux=True))

        def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
            parts = [call(theta, *chunk) for chunk in chunks]
            with np.errstate(all="ignore"):
                value = sum(float(part[0][0]) for part in parts)
                gradient = np.sum([part[1] for part in parts], axis=0)
            return (value if math.isfinite(value) and np.isfinite(gradient).all() else math.inf), gradient

        theta, p = self.theta, len(self.theta)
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
            theta, converged = quasi_newton(objective, theta, max_iter)
        if p <= (_MANY if self._exact else _FEW):
            steps = max_iter if p <= _FEW else min(max_iter, _POLISHING_STEPS)
            theta, converged = newton(
                objective, lambda theta: self._mean_hessian(theta, chunks), theta, steps
            )
        fit = replace(self, theta=theta, converged=converged, errors=None, covariance=None)
        if not converged:
            return fit.noting(
                "The fit did not converge, so params_ is not an estimate. Start nearer the answer or raise "
                "max_iter. If neither helps, the loss may have no minimum for this log_q on these rows.",
                "doubt",
            )
        return fit

    def _with_errors(self, rows: ModelRows, modes: Modes | None) -> Self:
        z = self.standardise(rows.whole())
        solve, redundant = self._inverse_hessian(z)
        if rows.units is None:
            products = sum(psi.T @ psi for psi in self.influences(z, solve))
            fit = replace(self, covariance=np.asarray(products / len(z) ** 2))
        else:
            fit = self._with_jackknife(rows.affordable())
        fit = fit._undetermined(redundant, "other values give the same density.")
        if modes:
            remedy = "The modes got their shares of the rows all the same."
            fit = fit._undetermined(
                self._weighing(z, modes) & self._from_few_rows(z, solve) & ~redundant,
                "too few rows lie between the modes for score matching to weigh them. "
                + (
                    remedy
                    if self.settings["weigh_modes"]
                    else "For a density that does, give weigh_modes=True."
                ),
            )
        return replace(fit, errors=fit._errors())

    def _weighing(self, z: np.ndarray, modes: Modes) -> np.ndarray:
        """Mark the parameters whose effect on log q differs more between the modes than within them."""
        effects = self._over_rows("effects", jax.grad(self.standard_log_q()), z)[0]
        labels = modes.labels[modes.mixture.log_terms(z).argmax(axis=0)]
        within = sum(len(part) * effects[part].var(axis=0) for part in members(labels) if len(part))
        return 2 * within < len(z) * effects.var(axis=0)

    def _from_few_rows(self, z: np.ndarray, solve: Callable) -> np.ndarray:
        """Mark the parameters whose variance a handful of rows decide, by Kish's effective number."""
        squares, fourths = np.sum(
            [((psi**2).sum(axis=0), (psi**4).sum(axis=0)) for psi in self.influences(z, solve)], axis=0
        )
        return squares**2 <= fourths * min(_FEWEST_ROWS, len(z) / _FEWEST_ROWS)

    def _undetermined(self, mask: np.ndarray, reason: str) -> Self:
        """Give the marked parameters an infinite variance, and a note with the reason."""
        if not mask.any():
            return self
        flags = jax.tree.leaves_with_path(self.shaped(mask.astype(float)))
        names = ["params" + jax.tree_util.keystr(path) for path, leaf in flags if leaf.any()]
        text = (
            f"The data do not determine all of {listed(names)}: {reason} Those standard errors are infinite."
        )
        if self.covariance is None:
            return self.noting(text, "doubt")
        covariance = np.where(mask | mask[:, None], np.nan, self.covariance)
        np.fill_diagonal(covariance, np.where(mask, np.inf, self.covariance.diagonal()))
        return replace(self, covariance=covariance).noting(text, "doubt")

    def findings(self) -> dict[str, Any]:
        settings = {name: self.settings[name] for name in ("method", "support")}
        return {"settings": settings, "parameters": self._table(self.settings["params"], self.errors)}

    # Files.

    def saved_settings(self) -> dict[str, Any]:
        params = self.settings["params"]
        return super().saved_settings() | {"params": params if _is_plain(params) else None}

    def to_state(self) -> State:
        shapes = [leaf.shape for leaf in jax.tree.leaves(self.settings["params"])]
        return super().to_state() | {"shapes": shapes}

    @classmethod
    def from_state(cls, settings: dict[str, Any], state: State) -> Self:
        if settings["params"] is None:
            raise InputError(
                "This model's parameters were held in classes that a file does not hold. "
                "Also pass params=..., with the structure that it was fitted with."
            )
        params, shapes = as_floats(settings["params"]), state["shapes"]
        if [leaf.shape for leaf in jax.tree.leaves(params)] != shapes:
            raise InputError(f"params must have leaves of the shapes {shapes}, as when it was fitted.")
        return super().from_state(settings | {"params": params}, state)
