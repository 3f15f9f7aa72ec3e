"""Any exponential family, in closed form."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._errors import InputError
from ._autodiff import AutodiffModel
from ._domain import loss_terms
from ._loss import as_scalar
from ._quadratic import Factor, Parametric, Sums, accumulate
from ._rows import Rows, Survey, slices


def _flat(values: Any) -> Any:
    return jnp.concatenate([jnp.ravel(leaf) * 1.0 for leaf in jax.tree.leaves(values)])


class ExponentialFamily(AutodiffModel, Parametric):
    """log q(x) = params_' statistics(x) + base(x).

    Args:
        statistics: A JAX function of one row, which is a vector even if there is one column. It returns an
            array, or a list of arrays, and these are flattened in order.
        base: A JAX function of one row, for a part of log q that has no parameter.
        support: "real", "nonnegative" or `(low, high)`, each a number or one for each column.
        weight: Replaces the loss's weight h; see `score_matching_loss`.

    Attributes:
        params_: One coefficient for each statistic.
        standard_errors_: Their standard errors, which hold even if the data are not from this family.
    """

    def __init__(
        self,
        statistics: Callable[[Any], Any],
        *,
        base: Callable[[Any], Any] | None = None,
        support: Any = "real",
        weight: Callable[[Any], Any] | None = None,
    ) -> None:
        self.statistics = statistics
        self.base = base
        self.support = support
        self.weight = weight

    @property
    def params_(self) -> np.ndarray:
        self._require_fit()
        return self._theta.copy()

    @property
    def _estimator(self) -> str:
        return "regular"

    @property
    def _n_parameters(self) -> int:
        return len(self._theta)

    def _to_state(self) -> dict[str, Any]:
        return super()._to_state() | {"theta": self._theta, "standard_errors": self.standard_errors_}

    def _from_state(self, state: dict[str, Any]) -> None:
        super()._from_state(state)
        self._theta = state["theta"]
        self.standard_errors_ = state["standard_errors"]

    def _check_settings(self) -> None:
        super()._check_settings()
        if not callable(self.statistics) or not (self.base is None or callable(self.base)):
            raise InputError("statistics, and base if it is given, must be functions of one row.")

    def _terms(self) -> Callable[[Any], Any]:
        """The statistics and then the base, as one vector."""
        statistics, base = self.statistics, self.base or (lambda x: 0.0)
        return lambda x: _flat([statistics(x), as_scalar(base(x), "base")])

    def _row_function(self) -> Callable[[Any, Any], Any]:
        terms = self._terms()
        return lambda theta, x: terms(x) @ jnp.append(theta, 1.0)

    def _derivatives(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and second derivatives of the terms along each column, indexed [row, column, term]."""
        terms = self._terms()

        def at_row(arguments: Any, row: Any) -> Any:
            _, location, scale = arguments

            def along(v: Any) -> Any:
                def slope(r: Any) -> Any:
                    return jax.jvp(lambda r: terms(r * scale + location), (r,), (v,))[1]

                return jax.jvp(slope, (row,), (v,))

            return jax.vmap(along)(jnp.eye(len(row)))

        return self._over_rows("derivatives", at_row, z)

    def _designs(self, z: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        first, second = self._derivatives(z)
        return ((np.arange(len(self._theta)), first[:, j, :-1], second[:, j, :-1]) for j in range(z.shape[1]))

    def _sums(self, z: np.ndarray) -> Sums:
        p = len(self._theta)
        sums = Sums(len(z), np.zeros((1, p, p)), np.zeros((1, p)), np.zeros(1))
        for part in slices(len(z), p * z.shape[1]):
            (first, second), (h, dh) = self._derivatives(z[part]), self._weight(z[part])
            self._refuse_non_finite(first + second, z[part], "statistics or base")
            weighted = (first[..., :-1] * np.sqrt(h)[..., None]).reshape(-1, p)
            sums.gamma += weighted.T @ weighted
            sums.g -= np.tensordot(h * first[..., -1] + dh, first[..., :-1])
            sums.g -= np.tensordot(h, second[..., :-1])
            sums.constant += loss_terms(first[..., -1], second[..., -1], h, dh).sum()
        return sums

    def _learn(self, rows: Rows, found: Survey, validate: bool) -> None:
        p = len(self._compiled.once("terms", self._terms())(found.sample[0])) - 1
        if p == 0:
            raise InputError("statistics returned nothing. Return at least one number for each row.")
        self._theta = np.zeros(p)
        self._learn_again(rows)
        z = self._standardise(found.sample[: max(10_000, int(1e11 / p**2))])
        squares = sum((psi**2).sum(axis=0) for psi in self._influences(z))
        self.standard_errors_: np.ndarray | None = np.sqrt(squares / len(z) / rows.n)
        self._warn_of_kinks(z)

    def _learn_again(self, rows: Rows) -> None:
        (sums,) = accumulate(self, rows, self._sums, split=False)
        factor = Factor(sums.gamma[0])
        if factor.lost is not None:
            raise InputError(
                f"On these rows, statistic {factor.lost} (counting from 0) is constant or a combination of "
                "the earlier ones, so its coefficient is undetermined. Leave it out, centre the data, or "
                "use more rows."
            )
        self._theta, self.standard_errors_ = factor.solve(sums.g[0]), None
