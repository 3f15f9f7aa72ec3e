"""A graph whose loss has no sufficient sums, and whose covariates are the last columns of z."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...._errors import InputError
from ..._rows import ModelRows
from ..network import MOST_BYTES, GraphDensity
from .features import MixedFeatures
from .problem import NewtonProblem, SmoothLoss, whole_hessian


@dataclass
class KeptRows:
    """The rows themselves stand in for their sums."""

    n: int
    z: np.ndarray

    def add(self, other: "KeptRows") -> "KeptRows":
        return KeptRows(self.n + other.n, np.concatenate([self.z, other.z]))


@dataclass(frozen=True, kw_only=True, eq=False)
class NewtonDensity(GraphDensity[KeptRows]):
    """A family sets `features` and writes `loss`. Penalties, groups and blanks then need nothing more."""

    STREAMS = False
    GIVEN = "columns"
    NEWTON = True

    features: MixedFeatures = field(default_factory=MixedFeatures)

    def loss(self, z: np.ndarray, worth: int | None = None) -> SmoothLoss:
        """The mean loss of the rows z. If they are several fillings of one table, `worth` is its length."""
        raise NotImplementedError

    @cached_property
    def theta(self) -> np.ndarray:
        return self.features.theta(self.nodes, self.couplings)

    @property
    def n_parameters(self) -> int:
        return self.features.n_parameters

    def blank(self, split: bool) -> Self:
        features = self.features
        needed = 8 * int((features.widths**2).sum()) * (features.lead + features.size) ** 2
        if needed > MOST_BYTES:
            merge = f", or merge their {features.levels.sum():,} categories" if features.shares else ""
            raise InputError(
                f"{self.FAMILY} would need about {needed / 1e9:.0f} GB for {features.d:,} columns. "
                f"Fit fewer{merge}."
            )
        theta = np.zeros(features.n_parameters)
        nodes = features.nodes(theta)
        return replace(self, nodes=nodes, couplings=features.couplings(theta), pinned=nodes != 0)

    def sums(self, z: np.ndarray) -> KeptRows:
        return KeptRows(len(z), z)

    def imputed_sums(self, z: np.ndarray, n: int) -> KeptRows:
        return KeptRows(n, z)

    def problem(self, sums: KeptRows, pinned: np.ndarray | None = None) -> NewtonProblem:
        return NewtonProblem(self.loss(sums.z, sums.n), self.theta)

    def column_losses(self, z: np.ndarray) -> np.ndarray:
        return self.loss(z).at(self.theta).losses

    def losses(self, sums: KeptRows) -> np.ndarray:
        return self.column_losses(sums.z)

    def effective_rows(self, rows: ModelRows) -> np.ndarray:
        features = self.features
        counts = max(rows.n + 1.0 - features.lead, 1) * rows.shared_shares()[: features.d]
        if rows.units is None:
            return counts
        effects = rows.design_effects(self.loss(self.standardise(rows.whole())).design[features.lead :].T)
        return np.maximum(counts / np.maximum.reduceat(effects, features.starts[:-1]), 1)

    def hessian(self, z: np.ndarray) -> np.ndarray:
        return whole_hessian(self.loss(z), self.theta)

    def row_gradients(self, z: np.ndarray) -> np.ndarray:
        loss = self.loss(z)
        return loss.row_gradients(loss.at(self.theta))
