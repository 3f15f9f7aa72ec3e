"""The parameters of a user's own density, with their covariance and intervals."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import numpy as np
from scipy.special import stdtrit

from ..._errors import InputError
from ..._progress import listening, track
from .._density import RegularDensity
from .._rows import ModelRows
from .._summary import Parameter
from .._units import FEWEST_UNITS, MOST_UNITS, degrees_of_freedom, jackknife_parts, merged
from .autodiff import AutodiffDensity


@dataclass(frozen=True, kw_only=True, eq=False)
class ParametricDensity(AutodiffDensity, RegularDensity):
    """`covariance` is that of theta. From groups or blocks, it has `freedom` degrees of freedom."""

    SAVED_IF_SET = (*AutodiffDensity.SAVED_IF_SET, "covariance", "freedom")

    covariance: np.ndarray | None = None
    freedom: int | None = None

    def _with_jackknife(self, rows: ModelRows) -> Self:
        """Take the covariance from refits that leave out each unit, or else note why there is none."""
        assert rows.units is not None
        x, labels, refits = rows.whole(), merged(rows.units, MOST_UNITS), []
        count, without = labels.max() + 1, replace(self, covariance=None)
        if count < FEWEST_UNITS:
            return without.noting(f"Standard errors need {FEWEST_UNITS} independent groups or blocks.")
        for unit in track(range(count), "Leaving out each unit", count):
            with listening(None), suppress(InputError):
                refit = self.refit(x[labels != unit])
                if refit.converged:
                    refits.append(refit.theta)
                    continue
            return without.noting("There are no standard errors: the fit depends on one group or block.")
        parts = jackknife_parts(refits)
        return replace(self, covariance=parts.T @ parts, freedom=degrees_of_freedom(labels))

    def _errors(self) -> np.ndarray | None:
        return None if self.covariance is None else np.sqrt(self.covariance.diagonal())

    def _table(self, tree: Any, errors: np.ndarray | None) -> tuple[Parameter, ...]:
        """One row for each entry of theta, named by its place in `tree`."""
        names, reach = parameter_names(tree), float(stdtrit(self.freedom or np.inf, 0.975))
        estimates = zip(names, self.theta.tolist(), strict=True)
        if errors is None:
            return tuple(Parameter(name, value) for name, value in estimates)
        return tuple(
            Parameter(name, value, error, value - reach * error, value + reach * error)
            for (name, value), error in zip(estimates, errors.tolist(), strict=True)
        )


def parameter_names(tree: Any) -> list[str]:
    """Name each number in a pytree: "scale", "mean[1]", or "params[0]" where it has no key."""
    names = []
    for path, leaf in jax.tree.leaves_with_path(tree):
        name = jax.tree_util.keystr(path, simple=True, separator=".")
        if not path or isinstance(path[0], jax.tree_util.SequenceKey):
            name = "params" + jax.tree_util.keystr(path)
        names += [f"{name}{list(index) or ''}" for index in np.ndindex(leaf.shape)]
    return names
