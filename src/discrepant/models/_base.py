"""The scikit-learn shell that every family shares. It holds settings, and one frozen `Density`."""

import os
import warnings
from dataclasses import replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import NotFittedError

from .._arguments import Seed, one_of, resolve_seed
from .._errors import DiscrepantWarning, InputError
from .._sources.frame import positions
from .._table.roles import Roles, is_column_name
from ._chunks import by_chunks
from ._density import Density
from ._likelihood import log_likelihood
from ._reading import RowReader
from ._sampling import sample
from ._sampling.diagnostics import Diagnostics
from ._storage import save
from ._summary import FitSummary

D = TypeVar("D", bound=Density)
# These settings change the loss itself, so `score` cannot compare their values.
_CHANGING_THE_LOSS = ("kind", "support", "weight", "units", "transform", "powers", "cap")


class _NoLikelihoodError(InputError, AttributeError):
    """To `hasattr`, a model without a likelihood has no `log_z_error_`."""


class Model(DensityMixin, BaseEstimator, Generic[D]):
    """A density q(x) / Z which is fitted without its constant Z."""

    _DENSITY: type[D]
    _fitted: D | None = None
    _searched: tuple[str, ...] = ()

    def fit(
        self,
        x: Any,
        y: None = None,
        *,
        groups: Any = None,
        ordered: bool = False,
        independent: bool = False,
        given: Any = (),
        weights: Any = None,
        counts: Any = None,
    ) -> Self:
        """Fit the model. A fit that fails changes nothing.

        Without `groups` or `ordered`, the rows themselves show whether they need groups or blocks, and
        `notes_` says what was chosen.

        Args:
            x: An array, a data frame or the path of a file.
            y: Ignored.
            groups: A column's name, or a label for each row. Rows of one group, such as a subject's, may
                depend on each other. Standard errors, p-values and any tuning then follow the groups.
            ordered: Whether the rows are a time series, whose blocks then take the place of groups.
            independent: Take the rows as independent, whatever they look like.
            given: The names of covariates to adjust for. They get no edges.
            weights: A column's name, or a survey weight for each row, with any clusters as `groups`. The
                Gaussian, non-negative and torus graphs and `PairwiseMRF` take them.
            counts: A column's name, or the number of equal rows that each row stands for.

        Returns:
            The model itself.

        Examples:
            >>> from discrepant.models import GaussianGraph
            >>> GaussianGraph().fit([1.0, 2.0, 6.0]).location_
            array([3.])
        """
        weights, counts = (
            role if role is None or is_column_name(role) else [role] for role in (weights, counts)
        )
        roles = Roles.checked(
            groups=groups,
            ordered=ordered,
            independent=independent,
            given=given,
            weights=weights,
            counts=counts,
        )
        for note in fit_quietly(self, x, roles).notes:
            if note.kind in ("doubt", "left_out"):
                warnings.warn(str(note), DiscrepantWarning, stacklevel=2)
        return self

    def log_q(self, x: Any) -> np.ndarray:
        """The log density, up to one unknown constant.

        Args:
            x: Rows with the model's columns.

        Returns:
            One value for each row.

        Examples:
            >>> from discrepant.models import GaussianGraph
            >>> GaussianGraph().fit([-1.0, 1.0]).log_q([1.0, 2.0])
            array([-0.5, -2. ])
        """
        density = density_of(self)
        return by_chunks(density.log_q, density.standardise(density.rows(x)))

    def log_likelihood(self, x: Any) -> np.ndarray:
        """The normalised log density in the data's units, given any covariates. Higher is better.

        Unlike `score`, it compares different families, on rows that neither was fitted to. Categories
        contribute their probability. The first call computes log Z, which can take some seconds. An
        `InputError` says why if the model has no likelihood, or if `log_z_error_` is above 0.1.

        Args:
            x: Rows with the model's columns, and any covariates.

        Returns:
            One value for each row.

        Examples:
            >>> from discrepant.models import GaussianGraph
            >>> GaussianGraph().fit([-1.0, 1.0]).log_likelihood([0.0, 2.0]).round(3)
            array([-0.919, -2.919])
        """
        density = density_of(self)
        return log_likelihood(density, density.rows(x))

    def grad_log_density(self, x: Any) -> np.ndarray:
        """The gradient of the log density.

        Args:
            x: Rows with the model's columns.

        Returns:
            One row for each of `x`, in the model's order of columns.

        Examples:
            >>> from discrepant.models import GaussianGraph
            >>> GaussianGraph().fit([-1.0, 1.0]).grad_log_density([2.0])
            array([[-2.]])
        """
        density = density_of(self)
        return by_chunks(density.grad, density.standardise(density.rows(x))) / density.scale

    def score(self, x: Any, y: None = None) -> float:
        """Minus the score matching loss, so that higher is better.

        The loss is the mean over rows of `sum_j h_j s_j^2 / 2 + h_j ds_j/dx_j + s_j dh_j/dx_j`, where
        s is `grad_log_density` in the units of `x`, and h is 1 except on a bounded domain.

        Args:
            x: Rows with the model's columns.
            y: Ignored.

        Returns:
            The score.

        Examples:
            >>> from discrepant.models import GaussianGraph
            >>> GaussianGraph().fit([-1.0, 1.0]).score([-1.0, 1.0])
            0.5

        References:
            Hyvärinen (2005), Estimation of non-normalized statistical models by score matching, JMLR 6.
        """
        density = density_of(self)
        if self._searched:
            doubt = (
                f"The loss itself depends on {' and '.join(self._searched)}, so a search cannot choose that "
                "by `score`. For a NonNegativeGraph's kind, pass scoring=NonNegativeGraph.comparable_score. "
                "Otherwise test each fit with `check`."
            )
            warnings.warn(doubt, DiscrepantWarning, stacklevel=2)
        return -density.total_loss(density.column_losses(complete_rows(density, x)))

    def set_params(self, **params: Any) -> Self:
        """Change settings, for the next fit.

        Args:
            **params: Any arguments of the constructor.

        Returns:
            The model itself.
        """
        if self._fitted is None:  # as in a grid search
            self._searched = tuple(name for name in _CHANGING_THE_LOSS if name in params)
        return super().set_params(**params)

    def impute(self, x: Any, rng: Seed = None) -> Any:
        """Fill each blank with a draw from a graph model, given the rest of its row.

        Draws keep the columns' spread. Average several for a best guess.

        Args:
            x: Rows with the model's columns, and any covariates.
            rng: A seed or a NumPy generator.

        Returns:
            The model's columns, with the values that were present unchanged, in the form that `sample` gives.

        Examples:
            >>> import numpy as np
            >>> from discrepant.models import GaussianGraph
            >>> x = np.array([[2, 1.99], [0, 0], [3, 3], [0.9, 0.91], [4.0, np.nan]])
            >>> GaussianGraph(incomplete="drop").fit(x).impute(x, rng=0)[-1].round(1)
            array([4., 4.])
        """
        density, generator = density_of(self), np.random.default_rng(resolve_seed(rng))
        preparation, values = density.preparation, density.values(x)
        if np.isnan(values[:, values.shape[1] - len(preparation.given) :]).any():
            raise InputError("A covariate is blank, and the model cannot fill it in. Remove those rows.")
        prepared, design = preparation.apply(values)
        blanks, filled = np.isnan(prepared), values[:, : prepared.shape[1]].copy()
        if len(gappy := np.flatnonzero(blanks.any(axis=1))):
            z = density.standardise_blanks(prepared[gappy], generator)
            drawn = density.in_user_units(density.complete(z, generator))
            filled[blanks] = preparation.restore(drawn, None if design is None else design[gappy])[
                blanks[gappy]
            ]
        return density.presented(filled[:, : len(density.names)])

    def sample(
        self, n: int, rng: Seed = None, *, return_diagnostics: bool = False
    ) -> np.ndarray | tuple[np.ndarray, Diagnostics]:
        """Draw rows: exactly where that is possible, and otherwise by Markov chains.

        Args:
            n: The number of rows.
            rng: A seed or a NumPy generator.
            return_diagnostics: Whether to also return how well the chains mixed.

        Returns:
            `n` rows, or those and their diagnostics. The rows are an array, or a Polars data frame for a
            `MixedGraph` that was fitted to categories or booleans.

        Examples:
            >>> from discrepant.models import GaussianGraph
            >>> GaussianGraph().fit([-1.0, 1.0]).sample(5, rng=0).shape
            (5, 1)
        """
        rows, diagnostics = sample(density_of(self), n, rng)
        rows = density_of(self).presented(density_of(self).preparation.restore(rows))
        return (rows, diagnostics) if return_diagnostics else rows

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `discrepant.load` opens. It holds no code.

        Args:
            path: The file, which is replaced whole or not at all.

        Examples:
            >>> import tempfile
            >>> from discrepant.models import GaussianGraph
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     GaussianGraph().fit([-1.0, 1.0]).save(f"{folder}/my.model")
        """
        save(density_of(self), path)

    def summary(self) -> FitSummary:
        """What `discrepant fit` prints or reports.

        Returns:
            The family, its settings, its edges or parameters, and its notes.

        Examples:
            >>> from discrepant.models import GaussianGraph
            >>> GaussianGraph().fit([-1.0, 1.0]).summary().to_dict()["n_rows"]
            2
        """
        density = density_of(self)
        return FitSummary(
            family=type(self).__name__,
            n_rows=density.n_rows,
            effective_rows=density.preparation.effective_rows,
            columns=density.names,
            held_out_loss=density.validation[0],
            baseline_loss=density.validation[1],
            converged=density.converged,
            given=density.preparation.given,
            notes=density.notes,
            model=self,
            **density.findings(),
        )

    @property
    def n_rows_(self) -> int:
        """The number of training rows."""
        return density_of(self).n_rows

    @property
    def converged_(self) -> bool:
        """Whether the solver reached a minimum. If not, `fit` also warns."""
        return density_of(self).converged

    @property
    def log_z_error_(self) -> float:
        """The standard error that all values of `log_likelihood` share. It is 0 for a closed form."""
        try:
            return density_of(self).log_z.error
        except InputError as error:
            raise _NoLikelihoodError(*error.args) from None

    @property
    def notes_(self) -> tuple[str, ...]:
        """What a user of the fit should know."""
        return density_of(self).notes

    @property
    def n_features_in_(self) -> int:
        """The number of columns."""
        return len(density_of(self).names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns' names, if they had any."""
        names = density_of(self).names
        if list(names) == positions(len(names)):
            raise AttributeError("The model was fitted to columns without names.")
        return np.array(names, dtype=object)

    def __dir__(self) -> list[str]:
        # Notebooks and debuggers read every attribute that is listed, and log Z can take minutes.
        return [name for name in object.__dir__(self) if name != "log_z_error_" and hasattr(self, name)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self._DENSITY.NONNEGATIVE
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def _check_settings(self) -> None:
        """Refuse settings that make no sense, before any data are read."""


def density_of(model: Model[D]) -> D:
    """Return the model's fitted density."""
    if model._fitted is None:
        raise NotFittedError(f"This {type(model).__name__} is not fitted yet. Call `fit` first.")
    return model._fitted


def complete_rows(density: Density, source: Any) -> np.ndarray:
    """Return `source` standardised. Rows with blanks are dropped, if the model was told to expect any."""
    source = density.preparation.unweighted(source, "a score")
    if density.settings.get("incomplete", "error") == "error":
        return density.standardise(density.rows(source))
    values = density.values(source)
    values = values[~np.isnan(values).any(axis=1)]
    if not len(values):
        raise InputError("A score needs complete rows, and x has none. Fill in its blanks with `impute`.")
    return density.standardise(density.preparation.apply(values)[0])


def checked_settings(model: Model[D]) -> dict[str, Any]:
    model._check_settings()
    settings = model.get_params(deep=False)
    incomplete = settings.get("incomplete", "error")
    one_of(incomplete, "incomplete", ("error", "drop", "model"))
    if incomplete == "model" and not model._DENSITY.MODELS_BLANKS:
        raise InputError(
            f'{model._DENSITY.FAMILY} cannot model blanks. Use incomplete="drop" (--incomplete drop), or a '
            "family that can: any graph but SimplexGraph."
        )
    return settings


def fit_quietly(model: Model[D], source: Any, roles: Roles, *, validate: bool = False) -> D:
    """Fit without warnings, for callers that show the notes."""
    settings = checked_settings(model)
    rows = RowReader(model._DENSITY, settings, roles).open(source)
    if not (roles.infers_design or rows.units is not None):
        rows = replace(rows, preparation=replace(rows.preparation, independent=True))
    if rows.dependence:
        try:
            model._fitted = model._DENSITY.fit(settings, rows.as_inferred(), validate)
            return model._fitted
        except InputError as error:
            rows = replace(rows, notes=(*rows.notes, rows.dependence.not_allowed_for(error)))
    model._fitted = model._DENSITY.fit(settings, rows, validate)
    return model._fitted
