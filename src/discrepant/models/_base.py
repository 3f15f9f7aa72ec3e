"""What every model shares. Public methods use the user's units; private ones use standardised rows z."""

import copy
import os
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import NotFittedError

from .._arguments import Seed
from .._errors import DiscrepantWarning, InputError
from .._io.frame import positions
from .._io.numeric import numeric_table
from ._domain import Domain, loss_terms, real_line
from ._rows import Rows, Survey, fingerprint, in_memory, is_matrix, open_rows, slices, survey
from ._summary import FitSummary


class Model(DensityMixin, BaseEstimator):
    """A density q(x) / Z whose constant Z is never computed.

    Attributes:
        n_rows_: The number of training rows.
        converged_: Whether the solver reached a minimum. If not, `fit` also warns.
        notes_: What a user of the fit should know.
    """

    _STREAMS: ClassVar[bool] = True
    _cheap_refit: ClassVar[bool] = True

    _location: np.ndarray
    _scale: np.ndarray
    _domain: Domain

    def fit(self, x: Any, y: None = None) -> Self:
        """Fit to an array, a data frame or the path of a file. A fit that fails changes nothing."""
        for doubt in self._fit_source(x, validate=False):
            warnings.warn(doubt, DiscrepantWarning, stacklevel=2)
        return self

    def log_q(self, x: Any) -> np.ndarray:
        """The log density of each row, up to one unknown constant."""
        return self._by_chunks(self._log_q, self._standardise(self._rows(x)))

    def grad_log_density(self, x: Any) -> np.ndarray:
        """The gradient of the log density at each row, in the model's order of columns."""
        return self._by_chunks(self._grad, self._standardise(self._rows(x))) / self._scale

    def score(self, x: Any, y: None = None) -> float:
        """Minus the score matching loss on `x`, so that higher is better.

        The loss is the mean over rows of `sum_j h_j s_j^2 / 2 + h_j ds_j/dx_j + s_j dh_j/dx_j`, where
        s is `grad_log_density` in the units of `x`, and h is 1 except on a bounded domain.
        """
        return -self._in_user_units(self._column_losses(self._standardise(self._rows(x))))

    def sample(self, n: int, rng: Seed = None, *, return_diagnostics: bool = False) -> Any:
        """Draw `n` rows. With `return_diagnostics`, also return how well the chains mixed."""
        from ._sampling import sample

        self._require_fit()
        return sample(self, n, rng, return_diagnostics)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `discrepant.load` opens. It holds no code."""
        from ._storage import save

        self._require_fit()
        save(self, path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_rows_")

    # What a family supplies.

    def _check_settings(self) -> None:
        """Refuse settings that make no sense, before any data are read."""

    def _set_units(self, found: Survey) -> None:
        """Choose the standardisation and the domain."""
        self._location, self._scale, self._domain = found.mean, found.sd, real_line(len(found.sd))

    def _learn(self, rows: Rows, found: Survey, validate: bool) -> None:
        """Fit. With `validate`, also set `_validation` to the held-out loss and its baseline."""
        raise NotImplementedError

    def _learn_again(self, rows: Rows) -> None:
        """Fit with every choice of the last fit held fixed, replacing arrays and never changing them."""
        raise NotImplementedError

    def _log_q(self, z: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _grad(self, z: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _curvature(self, z: np.ndarray) -> np.ndarray:
        """The diagonal of the Hessian of log q."""
        raise NotImplementedError

    def _weight(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss's weight h and its derivative."""
        return np.ones_like(z), np.zeros_like(z)

    @property
    def _estimator(self) -> str:
        """Either "regular" (unpenalised and parametric), "penalised" or "flexible"."""
        return "flexible"

    def _findings(self) -> dict[str, Any]:
        """The fields of `FitSummary` that this family fills in."""
        return {}

    def _to_state(self) -> dict[str, Any]:
        """What a model file holds. The keys belong to the format, and never change."""
        return {
            "names": self._names,
            "location": self._location,
            "scale": self._scale,
            "domain": self._domain,
            "fingerprint": self._fingerprint,
            "n_rows": self.n_rows_,
            "converged": self.converged_,
            "notes": self.notes_,
        }

    def _from_state(self, state: dict[str, Any]) -> None:
        self._names = state["names"]
        self._location = state["location"]
        self._scale = state["scale"]
        self._domain = state["domain"]
        self._fingerprint = state["fingerprint"]
        self.n_rows_ = state["n_rows"]
        self.converged_ = state["converged"]
        self.notes_ = state["notes"]
        self._name_columns(self._names)

    def _saved_settings(self) -> dict[str, Any]:
        return self.get_params(deep=False)

    def _restore(self, params: Any) -> None:
        """Finish loading, once the saved attributes are in place."""

    # Fitting.

    def _fit_source(self, source: Any, *, validate: bool, ignore: Any = (), include: Any = ()) -> list[str]:
        """Fit, and return the reasons to doubt the result."""
        self._check_settings()
        rows = open_rows(source, may_stream=self._STREAMS, ignore=ignore, include=include)
        found = survey(rows)
        fresh = type(self)(**self.get_params(deep=False))
        fresh._begin(rows, found.fingerprint)
        fresh._set_units(found)
        fresh._standardise(np.array([found.low, found.high]))
        fresh._learn(rows, found, validate)
        self._forget()
        self.__dict__.update(vars(fresh))
        return self._doubts

    def _begin(self, rows: Rows, mark: int) -> None:
        self._name_columns(rows.names)
        self.n_rows_, self._fingerprint = rows.n, mark
        self.notes_, self.converged_ = rows.notes, True
        self._doubts = [note for note in rows.notes if note.startswith("Left out")]
        self._validation: tuple[float | None, float | None] = (None, None)

    def _name_columns(self, names: tuple[str, ...]) -> None:
        self._names, self.n_features_in_ = names, len(names)
        if list(names) != positions(len(names)):
            self.feature_names_in_ = np.array(names, dtype=object)

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") or name == "_compiled"]:
            delattr(self, name)

    def _note(self, text: str, *, doubt: bool = False) -> None:
        self.notes_ += (text,)
        if doubt:
            self._doubts.append(text)

    def _refit(self, x: np.ndarray) -> Self:
        """A copy fitted to `x`, with the same standardisation and tuning, and no standard errors."""
        other, rows = copy.copy(self), in_memory(x, self._names)
        other._begin(rows, fingerprint(x))
        other._learn_again(rows)
        return other

    def _summary(self) -> FitSummary:
        self._require_fit()
        loss, baseline_loss = getattr(self, "_validation", (None, None))
        fields: dict[str, Any] = dict.fromkeys(("baseline", "penalty", "edges", "path", "seed"))
        fields |= {"settings": {}} | self._findings()
        return FitSummary(
            family=type(self).__name__,
            n_rows=self.n_rows_,
            columns=self._names,
            held_out_loss=loss,
            baseline_loss=baseline_loss,
            converged=self.converged_,
            notes=self.notes_,
            model=self,
            **fields,
        )

    # Using a fit.

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call `fit` first.")

    def _rows(self, source: Any) -> np.ndarray:
        """`source` with the model's columns: matched by name if both have names, else by position."""
        self._require_fit()
        if isinstance(source, np.ndarray) and source.ndim == 1 and self.n_features_in_ > 1:
            raise InputError("A vector is read as one column. Reshape your data: for one row, pass x[None].")
        if not is_matrix(source):
            return np.ascontiguousarray(numeric_table(source, columns=self._names)[0])
        if source.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {source.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Pass rows with the columns that it was fitted to."
            )
        return np.ascontiguousarray(source, dtype=np.float64)

    def _standardise(self, x: np.ndarray) -> np.ndarray:
        z = (x - self._location) / self._scale
        if self._domain.kind == "bounded":
            outside = (z < self._domain.low) | (z > self._domain.high)
            if outside.any():
                i, j = np.argwhere(outside)[0]
                low, high = np.array([self._domain.low[j], self._domain.high[j]]) * self._scale[j]
                raise InputError(
                    f"Column {self._names[j]!r} has the value {x[i, j]:g}, outside this model's support from "
                    f"{low + self._location[j]:g} to {high + self._location[j]:g}. "
                    "Correct that value, or widen `support`."
                )
        return z

    def _was_fitted_to(self, x: np.ndarray) -> bool:
        return len(x) == self.n_rows_ and fingerprint(x) == self._fingerprint

    def _by_chunks(self, function: Callable[[np.ndarray], np.ndarray], z: np.ndarray) -> np.ndarray:
        return np.concatenate([function(z[part]) for part in slices(len(z), 8 * z.shape[1] + 256)])

    def _column_losses(self, z: np.ndarray) -> np.ndarray:
        def totals(part: np.ndarray) -> np.ndarray:
            terms = loss_terms(self._grad(part), self._curvature(part), *self._weight(part))
            return terms.sum(axis=0, keepdims=True)

        return self._by_chunks(totals, z).sum(axis=0) / len(z)

    def _in_user_units(self, column_losses: np.ndarray) -> float:
        return float(column_losses @ self._scale**-2.0)
