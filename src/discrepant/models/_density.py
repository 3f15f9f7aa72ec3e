"""A fit: one frozen object, which is all that checks, samplers, reports and files see of a model.

Rows `x` are in the user's units, after any ranks and adjustment, and rows `z` are standardised.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np

from .._errors import InputError
from .._notes import Note, NoteKind
from .._report.text import quoted
from .._sources.frame import positions
from .._sources.source import as_frame
from .._table.numeric import numeric_table
from .._table.roles import Roles
from .._table.schema import Schema
from ._chunks import by_chunks, slices
from ._domains import Domain, real_line
from ._domains.box import loss_terms
from ._likelihood import carried_log_z, log_z_at_means
from ._preparation import Preparation, numbers_schema
from ._quadratic import Cholesky
from ._reading import RowReader
from ._rows import ColumnSurvey, ModelRows, fingerprint, in_memory, is_matrix, survey_columns
from ._sampling import Sampler
from ._sampling.bridge import DRAWS, Estimate
from ._sampling.integrable import NotIntegrableError
from ._tails import Tails

State = dict[str, Any]
Estimator = Literal["regular", "penalised", "flexible"]
# The fields that a model file holds. Their names belong to the format, and never change.
_SAVED = ("names", "location", "scale", "domain", "fingerprint", "n_rows", "converged")
# `tails` come from a random part of a large table, so that they add little to the cost of its fit.
_TAIL_VALUES, _FEWEST_TAIL_ROWS, _MOST_TAIL_ROWS = 2**17, 500, 10_000


def unset() -> np.ndarray:
    """Stands for an array that fitting fills in."""
    return np.empty(0)


@dataclass(frozen=True, kw_only=True, eq=False)
class Density:
    """q(z) / Z, whose constant Z is computed only for a likelihood.

    Attributes:
        settings: The estimator's settings when it was fitted.
        location, scale: z is `(x - location) / scale`.
        validation: The held-out loss and its baseline, if they were asked for.
        tails: The `Tails` of the training rows' surprises, unless the rows were too few or the file is old.
    """

    FAMILY: ClassVar[str]  # the estimator's name
    SAVED: ClassVar[tuple[str, ...]] = ()  # the further fields that a file holds for this family
    SAVED_IF_SET: ClassVar[tuple[str, ...]] = ()  # those that it holds unless they are None
    HOLDS_ROWS: ClassVar[bool] = False  # whether some of those fields are training rows
    STREAMS: ClassVar[bool] = True
    MODELS_BLANKS: ClassVar[bool] = False
    SURVEY_WEIGHTS: ClassVar[bool] = False  # whether the fit uses `ModelRows.weights`
    NONNEGATIVE: ClassVar[bool] = False
    CATEGORIES: ClassVar[bool] = False  # whether x may hold the codes of categories
    # Covariates are regressed out of x, or are its last columns.
    GIVEN: ClassVar[Literal["refuse", "adjust", "columns"]] = "refuse"
    # What becomes of columns that have a constant sum.
    COMPOSITIONS: ClassVar[Literal["refuse", "warn", "fit"]] = "warn"
    cheap_refit: ClassVar[bool] = True

    settings: dict[str, Any]
    names: tuple[str, ...]
    location: np.ndarray
    scale: np.ndarray
    domain: Domain
    n_rows: int
    fingerprint: int
    preparation: Preparation = field(default_factory=Preparation)
    notes: tuple[Note, ...] = ()
    converged: bool = True
    validation: tuple[float | None, float | None] = (None, None)
    tails: np.ndarray | None = None

    # What a family supplies.

    @classmethod
    def covariates(cls, settings: dict[str, Any]) -> tuple[str, ...]:
        """The columns that these settings make covariates, besides any that the user gives."""
        return ()

    @classmethod
    def denoised(cls, rows: ModelRows) -> ModelRows:
        """Return the rows to fit or to test, where a table's values only estimate them."""
        return rows

    def prepare(self, survey: ColumnSurvey) -> Self:
        """Choose another location, scale or domain than the mean, standard deviation and real line."""
        return self

    def learn(self, rows: ModelRows, survey: ColumnSurvey, validate: bool) -> Self:
        """Tune, fit and assess a prepared density."""
        raise NotImplementedError

    def relearn(self, rows: ModelRows) -> Self:
        """Fit with every choice of the last fit held fixed, and no standard errors."""
        raise NotImplementedError

    def log_q(self, z: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def grad(self, z: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def curvature(self, z: np.ndarray) -> np.ndarray:
        """The diagonal of the Hessian of log q."""
        raise NotImplementedError

    def conditionals(self, z: np.ndarray) -> dict[int, np.ndarray]:
        """For each discrete column, [row, level]: the probabilities given the other columns."""
        return {}

    def level_codes(self, z: np.ndarray) -> np.ndarray:
        """[row, column]: each discrete column's level, among those of `conditionals`."""
        return z

    def weight(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss's weight h and its derivative."""
        return np.ones_like(z), np.zeros_like(z)

    def sampler(self, rng: np.random.Generator) -> Sampler:
        """A source of rows z. Raises NotIntegrableError if there is none."""
        raise NotImplementedError

    def require_integrable(self) -> None:
        """Raise NotIntegrableError if q is found to have infinite mass."""

    def require_in_support(self, z: np.ndarray) -> None:
        """Raise an InputError if the draws `z` show that q reaches beyond where the rows can lie."""

    def exact_log_z(self, covariates: np.ndarray) -> np.ndarray | None:
        """log Z at each row of covariates, if it has a closed form. No columns stand for their means."""
        return None

    def estimate_log_z(self, draws: int) -> Estimate:
        """The log of q's mass over z, with any covariates at their means. `draws` is for bridge sampling."""
        return log_z_at_means(self, draws)

    def conditional_log_z(self, covariates: np.ndarray) -> np.ndarray:
        """An estimate of log Z at each row of covariates, where it has no closed form."""
        return carried_log_z(self, covariates)

    def surprise(self, z: np.ndarray) -> np.ndarray:
        """How unusual each row is, on a scale that all values of any covariates share."""
        return -self.log_q(z)

    def impossible(self, values: np.ndarray) -> np.ndarray:
        """Mark the cells of a table's values that the model rules out, such as new categories."""
        d, marks, schema = len(self.names), np.isinf(values), self.preparation.schema
        with np.errstate(invalid="ignore"):
            marks[:, :d] |= self.domain.outside((values[:, :d] - self.location) / self.scale)
        if schema:
            marks |= values >= [len(column.levels) or np.inf for column in schema.columns]
        if self.domain.kind == "simplex" or self.preparation.log_ratios:
            marks[:, :d] |= (values[:, :d] < 0) | ~values[:, :d].any(axis=1, keepdims=True)
        return marks & ~np.isnan(values)

    def complete(self, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw each NaN of z, given the rest of its row."""
        raise InputError(f"{self.FAMILY} cannot fill in blanks. Use a graph family, such as GaussianGraph.")

    @property
    def estimator(self) -> Estimator:
        """Only a `RegularDensity` can be "regular", which means unpenalised and converged."""
        return "flexible"

    def held_out(self, x: np.ndarray) -> np.ndarray:
        """Which of the training rows `x` the fit kept for validation."""
        return np.zeros(len(x), bool)

    def findings(self) -> dict[str, Any]:
        """The fields of `FitSummary` that this family fills in."""
        return {}

    @cached_property
    def log_z(self) -> Estimate:
        return self.estimate_log_z(DRAWS)

    # Fitting.

    @classmethod
    def start(cls, settings: dict[str, Any], rows: ModelRows, survey: ColumnSurvey) -> Self:
        """Return a density that has its standardisation and domain, but no parameters yet."""
        density = cls(
            settings=settings,
            names=rows.names,
            location=survey.mean,
            scale=survey.sd,
            domain=real_line(len(rows.names)),
            n_rows=rows.n,
            fingerprint=survey.fingerprint,
            preparation=rows.preparation,
            notes=rows.notes,
        ).prepare(survey)
        # The columns' extremes make no possible row where the columns constrain each other, or hold codes.
        if density.domain.kind not in ("sphere", "simplex") and not cls.CATEGORIES:
            density.standardise(np.array([survey.low, survey.high]))  # Refuses impossible values.
        return density

    @classmethod
    def fit(cls, settings: dict[str, Any], rows: ModelRows, validate: bool = False) -> Self:
        survey = survey_columns(rows)
        density = cls.start(settings, rows, survey).learn(rows, survey, validate)
        try:
            density.require_integrable()
        except NotIntegrableError as error:
            return density.noting(str(error), "doubt")
        size = min(max(_TAIL_VALUES // len(rows.names), _FEWEST_TAIL_ROWS), _MOST_TAIL_ROWS)
        x = survey.sample if rows.blanks is None else survey.sample[~rows.blanks[survey.numbers].any(axis=1)]
        tails = Tails.of(by_chunks(density.surprise, density.standardise(x[:size]))) if len(x) else None
        return replace(density, tails=None if tails is None else np.array(tails))

    def fit_anew(self, x: np.ndarray) -> Self:
        """Fit `x` from scratch, with the same settings."""
        return self.fit(self.settings, replace(in_memory(x, self.names), preparation=self.preparation))

    def refit(self, x: np.ndarray) -> Self:
        """Fit `x` with the same standardisation and tuning."""
        blank = replace(self, n_rows=len(x), fingerprint=fingerprint(x), notes=(), converged=True)
        return blank.relearn(in_memory(x, self.names))

    def noting(self, text: str, kind: NoteKind = "method") -> Self:
        return replace(self, notes=(*self.notes, Note(text, kind)))

    # Rows.

    def rows(self, source: Any) -> np.ndarray:
        """Return `source` as rows x. Columns are matched by name if both have names, else by position."""
        d, fitted = len(self.names), self.preparation
        named = any(isinstance(role, str) for role in (fitted.groups, fitted.weights, fitted.counts))
        holds_roles = named and is_matrix(source) and source.shape[1] > d
        if fitted.given or holds_roles or (self.CATEGORIES and fitted.schema and not is_matrix(source)):
            values = self.values(source)
            if (blank := np.isnan(values).any(axis=0)).any():
                name = quoted((*self.names, *fitted.given)[blank.argmax()])
                raise InputError(f"Column {name} has a missing value (NaN). Fill it in, or remove its row.")
            return fitted.apply(values)[0]
        if isinstance(source, np.ndarray) and source.ndim == 1 and d > 1:
            raise InputError("A vector is read as one column. Reshape your data: for one row, pass x[None].")
        if not is_matrix(source):
            source = numeric_table(source, columns=self.names)[0]
        if source.shape[1] != d:
            raise InputError(
                f"X has {source.shape[1]} features, but {self.FAMILY} is expecting "
                f"{d} features as input. Pass rows with the columns that it was fitted to."
            )
        return fitted.apply(np.ascontiguousarray(source, dtype=np.float64))[0]

    def values(self, source: Any, *, strict: bool = True) -> np.ndarray:
        """Return `source` before any ranks or adjustment, with NaN for blanks and any covariates last.

        Unless `strict`, infinite values and new categories are let through, for `impossible` to mark.
        """
        frame, preparation = as_frame(source, "x"), self.preparation
        # An array may hold just the model's columns, though the training table had others.
        bare = not frame.named and len(frame.names) == len(self.names) and not preparation.given
        if preparation.schema is None or (bare and not self.CATEGORIES):
            named = list(self.names) != positions(len(self.names))
            preparation = replace(preparation, schema=numbers_schema(self.names, named))
        if not strict:
            return cast(Schema, preparation.schema).encode(frame, "x").values
        values = preparation.encode(frame)
        if np.isinf(values).any():
            raise InputError("x has an infinite value (inf). Correct it, or blank it.")
        return values

    def read(
        self,
        source: Any,
        groups: Any = None,
        ordered: bool = False,
        *,
        infer: bool = False,
        against_model: bool = False,
    ) -> ModelRows:
        """Read `source` as the training rows were read. By default its units are found in the same way.

        With `infer`, rows that have no units are searched for their `dependence`.
        """
        fitted = self.preparation
        source = fitted.unweighted(source, "a check or a test of stability")
        if fitted.counts is not None:
            Roles.checked(
                groups=groups, ordered=ordered, counts=fitted.counts
            )  # Refuses what counts rule out.
        if groups is None and fitted.groups is True:
            raise InputError(
                "This model was fitted with labels for its groups. Pass them again, as groups= (--groups "
                "COLUMN). If these rows are independent, give each a label of its own."
            )
        roles = Roles(groups=fitted.groups if groups is None else groups, ordered=ordered or fitted.ordered)
        roles = replace(roles, infers_design=infer and roles.groups is None and not roles.ordered)
        reader = RowReader(type(self), self.settings, roles)
        return self.denoised(reader.reopen(source, self, against_model=against_model))

    def standardise(self, x: np.ndarray) -> np.ndarray:
        z = x - self.location
        z /= self.scale
        if self.domain.kind != "real" and (outside := self.domain.outside(z)).any():
            i, j = np.argwhere(outside)[0]
            low, high = np.array([self.domain.low[j], self.domain.high[j]]) * self.scale[j] + self.location[j]
            raise InputError(
                f"Column {self.names[j]!r} has the value {x[i, j]:g}, outside this model's support from "
                f"{low:g} to {high:g}. Correct that value, or widen `support`."
            )
        return z

    def standardise_blanks(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """As `standardise`, keeping NaN. A draw stands in for each blank, as a family may refuse NaN."""
        stand_ins, blanks = self.in_user_units(self.sampler(rng).rows(1)), np.isnan(x)
        stand_ins = np.pad(stand_ins, ((0, 0), (0, x.shape[1] - len(self.names))))
        return np.where(blanks, np.nan, self.standardise(np.where(blanks, stand_ins, x)))

    def in_user_units(self, z: np.ndarray) -> np.ndarray:
        return self.domain.fold(z) * self.scale + self.location

    def presented(self, x: np.ndarray) -> Any:
        """Return drawn rows in the form that users get."""
        return x

    def was_fitted_to(self, x: np.ndarray) -> bool:
        return len(x) == self.n_rows and fingerprint(x) == self.fingerprint

    # The loss.

    def column_losses(self, z: np.ndarray) -> np.ndarray:
        def totals(part: np.ndarray) -> np.ndarray:
            terms = loss_terms(self.grad(part), self.curvature(part), *self.weight(part))
            return terms.sum(axis=0, keepdims=True)

        return by_chunks(totals, z).sum(axis=0) / len(z)

    def total_loss(self, column_losses: np.ndarray) -> float:
        """Return the sum of the columns' losses, in the user's units."""
        return float(column_losses @ self.scale**-2.0)

    # Files.

    def saved_settings(self) -> dict[str, Any]:
        return self.settings

    def to_state(self) -> State:
        state = {name: getattr(self, name) for name in _SAVED + self.SAVED}
        optional = ("tails", *self.SAVED_IF_SET)
        state |= {name: value for name in optional if (value := getattr(self, name)) is not None}
        kinds = [note.kind for note in self.notes]
        return state | {"notes": self.notes, "note_kinds": kinds, "preparation": self.preparation.to_state()}

    @classmethod
    def from_state(cls, settings: dict[str, Any], state: State) -> Self:
        notes = map(Note, state["notes"], state.get("note_kinds", repeat("method")))
        fields = {name: state[name] for name in _SAVED + cls.SAVED}
        fields |= {name: state[name] for name in ("tails", *cls.SAVED_IF_SET) if name in state}
        if "preparation" in state:
            fields["preparation"] = Preparation.from_state(state["preparation"])
        return cls(settings=settings, notes=tuple(notes), **fields)


def _solver(hessian: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    factor = Cholesky(hessian, overwrite=True)
    if factor.lost is not None:
        raise InputError("These rows do not determine every parameter of the model. Use more rows.")
    return factor.solve


class RegularDensity(Density):
    """A density with a sandwich covariance: row i moves the estimate by `psi_i / n = -Gamma^-1 r_i / n`.

    Here r_i is the gradient of row i's loss, and Gamma the Hessian of the mean loss. That holds for a fit
    whose `estimator` is "regular". The defaults serve a log q that is linear in theta.
    """

    # Whether bounded terms give the influences light tails.
    bounded_influence: ClassVar[bool] = False

    @property
    def n_parameters(self) -> int:
        raise NotImplementedError

    @property
    def affordable_rows(self) -> int:
        """The most rows whose influence can be found in a few seconds."""
        return max(10_000, int(1e11 / self.n_parameters**2))

    def designs(self, z: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each column: the parameters on which its gradient depends, with F and F' for those."""
        raise NotImplementedError

    def jacobians(self, z: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each column: those parameters, and its gradient's derivatives in them, [row, parameter]."""
        return ((index, first) for index, first, _ in self.designs(z))

    def hessian(self, z: np.ndarray) -> np.ndarray:
        return self._weighted_hessian(z, np.ones(len(z)))

    def _weighted_hessian(self, z: np.ndarray, weights: np.ndarray) -> np.ndarray:
        gamma = np.zeros((self.n_parameters,) * 2)
        for part in slices(len(z), 16 * z.shape[1]):
            h = self.weight(z[part])[0] * (weights[part, None] / weights.mean())
            for j, (index, first, _) in enumerate(self.designs(z[part])):
                gamma[np.ix_(index, index)] += first.T @ (first * h[:, j, None]) / len(z)
        return gamma

    def hessian_solver(self, z: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function that multiplies each row of an array by the inverse of Gamma."""
        return _solver(self.hessian(z))

    def row_gradients(self, z: np.ndarray) -> np.ndarray:
        h, dh = self.weight(z)
        pull = h * self.grad(z) + dh
        gradients = np.zeros((self.n_parameters, len(z)))
        for j, (index, first, second) in enumerate(self.designs(z)):
            gradients[index] += (first * pull[:, j, None] + second * h[:, j, None]).T
        return gradients.T

    def influences(self, z: np.ndarray, solve: Callable | None = None) -> Iterator[np.ndarray]:
        """Yield psi, a chunk of rows at a time. `solve` is the `hessian_solver`, if it is at hand."""
        solve = solve or self.hessian_solver(z)
        return (-solve(self.row_gradients(z[part])) for part in slices(len(z), self.n_parameters))

    def weighted_influences(self, z: np.ndarray, weights: np.ndarray) -> Iterator[np.ndarray]:
        """Yield psi times the weights. Its mean square over the effective rows is the estimate's variance."""
        solve, factors = _solver(self._weighted_hessian(z, weights)), weights / np.sqrt(np.mean(weights**2))
        for part in slices(len(z), self.n_parameters):
            yield -solve(self.row_gradients(z[part])) * factors[part, None]

    def influence(self, z: np.ndarray) -> np.ndarray:
        """Return psi as one array [row, parameter]."""
        return np.concatenate(list(self.influences(z)))
