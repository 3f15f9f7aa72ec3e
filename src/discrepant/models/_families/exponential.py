"""Any exponential family, in closed form."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from ..._errors import InputError
from .._base import Model, density_of
from .._chunks import slices
from .._density import Estimator
from .._domains.box import loss_terms
from .._quadratic import Cholesky, QuadraticSums, accumulate
from .._rows import ColumnSurvey, ModelRows
from .autodiff import CHUNK_ROWS
from .loss import as_scalar
from .objective import check_weight
from .parameters import ParametricDensity


def _flat(values: Any) -> Any:
    return jnp.concatenate([jnp.ravel(leaf) * 1.0 for leaf in jax.tree.leaves(values)])


@dataclass(frozen=True, kw_only=True, eq=False)
class ExponentialDensity(ParametricDensity):
    FAMILY = "ExponentialFamily"
    SAVED = ("theta", "standard_errors")

    standard_errors: np.ndarray | None = None

    @property
    def estimator(self) -> Estimator:
        return "regular"

    @property
    def n_parameters(self) -> int:
        return len(self.theta)

    def terms(self) -> Callable[[Any], Any]:
        """The statistics and then the base, as one vector."""
        statistics, base = self.settings["statistics"], self.settings["base"] or (lambda x: 0.0)
        return lambda x: _flat([statistics(x), as_scalar(base(x), "base")])

    def row_function(self) -> Callable[[Any, Any], Any]:
        terms = self.terms()
        return lambda theta, x: terms(x) @ jnp.append(theta, 1.0)

    def _derivatives(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and second derivatives of the terms along each column, indexed [row, column, term]."""
        terms = self.terms()

        def at_row(arguments: Any, row: Any) -> Any:
            _, location, scale = arguments

            def along(v: Any) -> Any:
                def slope(r: Any) -> Any:
                    return jax.jvp(lambda r: terms(self.user_row(r, location, scale)), (r,), (v,))[1]

                return jax.jvp(slope, (row,), (v,))

            return jax.vmap(along)(jnp.eye(len(row)))

        return self._over_rows("derivatives", at_row, z)

    def designs(self, z: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        first, second = self._derivatives(z)
        return ((np.arange(len(self.theta)), first[:, j, :-1], second[:, j, :-1]) for j in range(z.shape[1]))

    def sums(self, z: np.ndarray) -> QuadraticSums:
        p = len(self.theta)
        sums = QuadraticSums(len(z), np.zeros((1, p, p)), np.zeros((1, p)), np.zeros(1))
        for part in slices(len(z), p * z.shape[1]):
            (first, second), (h, dh) = self._derivatives(z[part]), self.weight(z[part])
            self._refuse_non_finite(first + second, z[part], "statistics or base")
            weighted = (first[..., :-1] * np.sqrt(h)[..., None]).reshape(-1, p)
            sums.gamma += weighted.T @ weighted
            sums.g -= np.tensordot(h * first[..., -1] + dh, first[..., :-1])
            sums.g -= np.tensordot(h, second[..., :-1])
            sums.constant += loss_terms(first[..., -1], second[..., -1], h, dh).sum()
        return sums

    def learn(self, rows: ModelRows, survey: ColumnSurvey, validate: bool) -> Self:
        p = len(self.compiled.once("terms", self.terms())(survey.sample[0])) - 1
        if p == 0:
            raise InputError("statistics returned nothing. Return at least one number for each row.")
        if self.domain.kind == "sphere":
            self._refuse_constants(self.standardise(survey.sample[:CHUNK_ROWS]))
        fit = replace(self, theta=np.zeros(p)).relearn(rows)
        z = fit.standardise(survey.sample[: fit.affordable_rows])
        fit._refuse_other_draws(survey.sample[0])
        fit._refuse_unstated_bounds(z)
        if rows.units is None:
            products = sum(psi.T @ psi for psi in fit.influences(z))
            fit = replace(fit, covariance=np.asarray(products / len(z) / rows.n))
        else:
            fit = fit._with_jackknife(rows.affordable())
        return replace(fit, standard_errors=fit._errors())._noting_kinks(z)

    def findings(self) -> dict[str, Any]:
        with jax.enable_x64(True):
            shapes = jax.eval_shape(self.settings["statistics"], self.location)
        parameters = self._table(shapes if isinstance(shapes, dict) else self.theta, self.standard_errors)
        return {"settings": {"support": self.settings["support"]}, "parameters": parameters}

    def _refuse_constants(self, z: np.ndarray) -> None:
        """Refuse a statistic such as x'x. Round-off in its derivatives would hide that it is constant."""
        values = self.compiled.once("all terms", jax.vmap(self.terms()))(z)[:, :-1]
        constant = np.ptp(values, axis=0) <= 1e-13 * np.abs(values).max(axis=0)
        if constant.any():
            raise InputError(
                f"Statistic {constant.argmax()} (counting from 0) is constant on the sphere. Leave it out."
            )

    def relearn(self, rows: ModelRows) -> Self:
        (sums,) = accumulate(rows, self.standardise, self.sums, split=False)
        factor = Cholesky(sums.gamma[0])
        if factor.lost is not None:
            raise InputError(
                f"On these rows, statistic {factor.lost} (counting from 0) is constant or a combination of "
                "the earlier ones, so its coefficient is undetermined. Leave it out, centre the data, or "
                "use more rows."
            )
        return replace(self, theta=factor.solve(sums.g[0]), standard_errors=None, covariance=None)


@dataclass(eq=False, repr=False)
class ExponentialFamily(Model[ExponentialDensity]):
    """log q(x) = params_' statistics(x) + base(x).

    Args:
        statistics: A JAX function of one row, which is a vector even if there is one column. It returns an
            array, or a list of arrays, and these are flattened in order. A dict of arrays is flattened in the
            order of its sorted keys, which name the parameters in `summary()`.
        base: A JAX function of one row, for a part of log q that has no parameter.
        support: "real", "nonnegative", "sphere" for unit vectors, or `(low, high)`, each a number or one for
            each column.
        weight: Replaces the loss's weight h; see `score_matching_loss`.
        incomplete: What to do with rows that have blanks: "error" or "drop".

    Examples:
        >>> from discrepant.models import ExponentialFamily
        >>> ExponentialFamily(lambda x: [x, -x * x / 2]).fit([1.0, 3.0]).params_.round(6)
        array([2., 1.])

    References:
        Hyvärinen (2007), Some extensions of score matching, Computational Statistics & Data Analysis 51.
    """

    _DENSITY = ExponentialDensity

    statistics: Callable[[Any], Any]
    _: KW_ONLY
    base: Callable[[Any], Any] | None = None
    support: Any = "real"
    weight: Callable[[Any], Any] | None = None
    incomplete: str = "error"

    @property
    def params_(self) -> np.ndarray:
        """One coefficient for each statistic."""
        return density_of(self).theta.copy()

    @property
    def standard_errors_(self) -> np.ndarray | None:
        """Of `params_`. They hold even if the data are not from this family."""
        return density_of(self).standard_errors

    @property
    def covariance_(self) -> np.ndarray | None:
        """The covariance matrix of `params_`, where they have standard errors."""
        return density_of(self).covariance

    def _check_settings(self) -> None:
        check_weight(self.weight, self.support)
        if not callable(self.statistics) or not (self.base is None or callable(self.base)):
            raise InputError("statistics, and base if it is given, must be functions of one row.")
