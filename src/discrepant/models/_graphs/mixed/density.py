"""A fitted mixed graph. In z, a discrete column holds level codes, and any covariates come last."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from ...._errors import InputError
from ...._report.text import listed, quoted
from ...._table.table import Column
from ..._density import State
from ..._domains.product import MixedDomain
from ..._preparation import numbers_schema
from ..._quadratic import Cholesky
from ..._rows import ColumnSurvey, ModelRows
from ..._sampling import Sampler
from ..._sampling.chains import Chains
from ..._sampling.integrable import NotIntegrableError
from ..newton.density import NewtonDensity
from ..sandwich import EdgeStatistics
from . import edges
from .balance import balanced_intercepts, determined_columns
from .columns import MixedCoding
from .constant import enumerated_log_z
from .loss import MixedLoss
from .sampler import MOST_STATES, Enumeration, Potts, fill_in


@dataclass(frozen=True, kw_only=True, eq=False)
class MixedDensity(NewtonDensity):
    FAMILY = "MixedGraph"
    CATEGORIES = True
    MOST_WEIGHT = 1.0

    coding: MixedCoding = field(default_factory=MixedCoding)

    # Columns.

    @classmethod
    def start(cls, settings: dict[str, Any], rows: ModelRows, survey: ColumnSurvey) -> Self:
        graph, d = super().start(settings, rows, survey), len(rows.names) - len(rows.preparation.given)
        coding = MixedCoding.of(rows.whole(), graph._read_as(), settings["categories"])
        features = coding.features(d)
        if features.given:
            lost = Cholesky(MixedLoss(features.given, coding.standardise(survey.sample)[:, d:]).gram).lost
            if lost:
                name = rows.names[d + features.given.owner[lost - 1]]
                raise InputError(f"The covariate {quoted(name)} repeats the others. Leave it out.")
        return replace(
            graph,
            names=rows.names[:d],
            location=np.array(coding.location[:d]),
            scale=np.array(coding.scale[:d]),
            domain=MixedDomain(features.levels),
            notes=graph.notes + coding.notes(rows.n),
            coding=coding,
            features=features,
        )

    def _read_as(self) -> tuple[Column, ...]:
        return (self.preparation.schema or numbers_schema(self.names, named=False)).columns

    @property
    def columns(self) -> tuple[Column, ...]:
        """The type of each modelled column of z."""
        return self.coding.described()[: len(self.names)]

    def standardise(self, x: np.ndarray) -> np.ndarray:
        return self.coding.standardise(x)

    def in_user_units(self, z: np.ndarray) -> np.ndarray:
        return self.coding.in_user_units(z)

    def presented(self, x: np.ndarray) -> Any:
        return self.coding.presented(x)

    # The density.

    def _fields(self, design: np.ndarray) -> np.ndarray:
        return self.features.matrix(self.theta).T @ design

    def log_q(self, z: np.ndarray) -> np.ndarray:
        features = self.features
        design = features.design(z)
        node_fields = features.matrix(self.theta)[: features.lead].T @ design[: features.lead]
        log_q = (design[features.lead :] * (self._fields(design) + node_fields)).sum(axis=0) / 2
        for j, shares in features.shares.items():
            log_q += np.log(shares)[z[:, j].astype(np.intp)]
        return log_q

    def grad(self, z: np.ndarray) -> np.ndarray:
        """Return the gradient, which is zero in the discrete columns."""
        features = self.features
        return np.where(features.numeric, self._fields(features.design(z))[features.starts[:-1]].T, 0.0)

    def curvature(self, z: np.ndarray) -> np.ndarray:
        curvatures = np.zeros(len(self.names))
        curvatures[self.features.numeric] = self.theta[self.features.curvatures]
        return np.tile(curvatures, (len(z), 1))

    def conditionals(self, z: np.ndarray) -> dict[int, np.ndarray]:
        """For each discrete column, [row, level]: the probabilities given the other columns."""
        probabilities = self.loss(z).at(self.theta).probabilities
        return {j: probabilities[:, levels] for j, levels in self.features.levels_of.items()}

    def surprise(self, z: np.ndarray) -> np.ndarray:
        """Z varies with any covariates, so each column's surprise given the rest is added up instead."""
        if not self.features.given:
            return super().surprise(z)
        numeric = self.features.numeric
        total = (self.grad(z)[:, numeric] ** 2 / np.abs(2 * self.curvature(z)[:, numeric])).sum(axis=1)
        for j, probabilities in self.conditionals(z).items():
            total -= np.log(np.maximum(probabilities[np.arange(len(z)), z[:, j].astype(np.intp)], 1e-300))
        return total

    def impossible(self, values: np.ndarray) -> np.ndarray:
        marks = np.isinf(values)
        for j, known in enumerate(self.coding.values):
            if known is not None:
                marks[:, j] = ~np.isin(values[:, j], known) & ~np.isnan(values[:, j])
        return marks

    def total_loss(self, column_losses: np.ndarray) -> float:
        """Keep the numbers standardised, or their units would set their weight against the log losses."""
        return float(column_losses.sum())

    def require_integrable(self) -> None:
        Potts(self.features, self.theta, self.features.numeric)

    def exact_log_z(self, covariates: np.ndarray) -> np.ndarray | None:
        return enumerated_log_z(self.features, self.theta, covariates)

    def sampler(self, rng: np.random.Generator) -> Sampler:
        """Return a sampler that holds any covariates at their means."""
        potts = Potts(self.features, self.theta, self.features.numeric)
        return Enumeration(potts, rng) if potts.n_states <= MOST_STATES else Chains(self, potts, rng)

    def complete(self, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return fill_in(self.features, self.theta, z, rng)

    # Fitting.

    def loss(self, z: np.ndarray, worth: int | None = None) -> MixedLoss:
        return MixedLoss(self.features, z, worth)

    def select(self, rows: ModelRows, z: np.ndarray, *, validate: bool = False, assess: bool = True) -> Self:
        graph = super().select(rows, z, validate=validate, assess=assess)
        return graph._balanced(rows) if assess else graph

    def relearn(self, rows: ModelRows) -> Self:
        return super().relearn(rows)._balanced(rows)

    def _balanced(self, rows: ModelRows) -> Self:
        """Match the model's shares to the data's, for categories that the other columns nearly determine."""
        features, z = self.features, self.standardise(rows.whole())
        columns = determined_columns(features, self.column_losses(z))
        if not columns:
            return self
        try:
            potts = Potts(features, self.theta, features.numeric)
        except NotIntegrableError:
            return self
        fact = f"The other columns nearly determine {listed([self.names[j] for j in columns])}"
        if features.given or potts.n_states > MOST_STATES:
            return self.noting(f"{fact}, so draws may hold those categories in the wrong shares.")
        nodes, shifts = self.nodes.copy(), balanced_intercepts(features, potts, z, columns)
        if not shifts:
            return self
        for j, shift in shifts.items():
            nodes[j, : len(shift)] += shift
        return replace(self, nodes=nodes).noting(f"{fact}, so the model's shares were matched to the data's.")

    def refuse_duplicates(self, z: np.ndarray, columns: np.ndarray) -> None:
        """Allow copies of a discrete column, but refuse a number that a category determines."""
        features = self.features
        numbers = columns[features.numeric]
        super().refuse_duplicates(z, numbers)
        for j in features.shares:
            _, firsts, levels = np.unique(z[:, j], return_index=True, return_inverse=True)
            fixed = numbers[(z[:, numbers] == z[firsts][:, numbers][levels]).all(axis=0)]
            if len(fixed):
                raise InputError(
                    f"Column {quoted(self.names[fixed[0]])} has one value for each category of "
                    f"{quoted(self.names[j])}, so it has no density. Leave it out."
                )

    def edge_terms(self, z: np.ndarray) -> list[np.ndarray]:
        pairs = zip(self.coding.levels, z.T, strict=True)
        return [
            levels.contrasts[cells.astype(np.intp)] if levels else cells[:, None] for levels, cells in pairs
        ]

    def dispersion(self, z: np.ndarray) -> np.ndarray:
        return edges.precisions(self.features, self.theta)

    # Edges.

    def edge_sizes(self) -> np.ndarray:
        return np.outer(self.features.widths, self.features.widths)

    def unbounded_columns(self) -> np.ndarray:
        return self.features.numeric

    def weights(self) -> np.ndarray:
        return edges.edge_weights(self.features, self.theta)

    def edge_statistics(self, z: np.ndarray, freedom: int) -> EdgeStatistics:
        return edges.edge_statistics(
            self.features,
            self.theta,
            z[: self.affordable_rows],
            freedom,
            self._bases(),
            self.known_influences,
        )

    def _bases(self) -> list[np.ndarray]:
        """For each column, [term, feature]: the features' slopes in the terms that users see."""
        bases = [np.array([[1 / scale]]) for scale in self.scale]
        for j, contrasts in self.features.contrasts.items():
            bases[j] = np.diff(contrasts, axis=0) if len(contrasts) == 2 else contrasts
        return bases

    def terms(self) -> tuple[str, ...]:
        names = []
        for column in self.columns:
            shown = column.levels[1:] if len(column.levels) == 2 else column.levels
            names += [f"{column.name}={level}" for level in shown] or [column.name]
        return tuple(names)

    def matrix(self) -> np.ndarray:
        basis = block_diag(*self._bases())
        return basis @ self.features.matrix(self.theta)[self.features.lead :] @ basis.T

    def estimates(self) -> np.ndarray:
        return self.matrix()

    # Files.

    def to_state(self) -> State:
        return super().to_state() | {"coding": self.coding.to_state()}

    @classmethod
    def from_state(cls, settings: dict[str, Any], state: State) -> Self:
        graph = super().from_state(settings, state)
        coding = MixedCoding.from_state(graph._read_as(), state["coding"])
        return replace(graph, coding=coding, features=coding.features(len(graph.names)))
