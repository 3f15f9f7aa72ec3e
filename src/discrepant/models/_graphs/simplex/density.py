"""A fitted simplex graph. z holds the shares u.

Column j's derivative is taken towards its corner of the simplex, along `v_j = e_j - u`, whose divergence is
`1 - p`. That keeps the sum at 1, and crosses no face but `u_j = 0`, where the weight h_j vanishes. The loss
is then the usual sum over columns. With `h_j = h u_j` it is Scealy and Wood's, as
`sum_j u_j v_j v_j' = diag(u) - uu'`.

`nodes[j]` holds the coefficients of `(u_j / spreads_j)^2` and `log u_j`, and `couplings` those of the
products of two such scaled shares.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import xlogy

from ...._errors import InputError
from ...._report.text import listed, quoted
from ...._sources.names import match_names
from ..._chunks import slices
from ..._counts import with_drawn_shares
from ..._density import unset
from ..._domains.box import loss_terms
from ..._domains.simplex import Simplex, as_composition
from ..._quadratic import Cholesky, QuadraticSums
from ..._rows import N_FOLDS, ColumnSurvey, ModelRows, refuse_negative
from ..._sampling.chains import Chains
from ..._sampling.gibbs import Exchanges
from ..network import MOST_BYTES, GraphDensity
from .problem import SimplexProblem

# Zeros are moved here. The loss has a finite limit at zero, though its factors have none.
_NEARLY_ZERO = 1e-60
_SMALL_SHARE = 0.01  # of a part's mean
# The density does not integrate with a power of -1 or less, so one that falls there is pinned at this.
_LEAST_POWER = -0.95


@dataclass(frozen=True, kw_only=True, eq=False)
class SimplexDensity(GraphDensity[QuadraticSums]):
    """`means` and `spreads` are of the training shares, and `unit` scales a capped weight to about 1."""

    FAMILY = "SimplexGraph"
    JACKKNIFE_ROWS = 1000
    COMPOSITIONS = "fit"
    NONNEGATIVE = True
    MODELS_BLANKS = False
    SAVED = (*GraphDensity.SAVED, "reference", "means", "spreads", "unit")

    reference: int = -1
    means: np.ndarray = field(default_factory=unset)
    spreads: np.ndarray = field(default_factory=unset)
    unit: float = 1.0

    @classmethod
    def denoised(cls, rows: ModelRows) -> ModelRows:
        return with_drawn_shares(rows)

    def prepare(self, survey: ColumnSurvey) -> Self:
        d = len(self.names)
        if d < 2:
            raise InputError("SimplexGraph needs every part of the whole, and the data have 1 feature(s).")
        graph = replace(self, location=np.zeros(d), scale=np.ones(d), domain=Simplex(d))
        u = graph.standardise(survey.sample)
        means, spreads = u.mean(axis=0), u.std(axis=0)
        if (fixed := spreads <= 1e-12 * means).any():
            raise InputError(
                f"Column {quoted(self.names[fixed.argmax()])} is the same share of nearly every row, so it "
                "has no density. Add it to another part, or leave it out."
            )
        graph = replace(graph, means=means, spreads=spreads, reference=self._reference())
        if self.settings["cap"] is not None:
            if not u.all(axis=1).any():
                raise InputError(
                    "Every row holds a zero, and with a cap such rows tell nothing of the interactions. "
                    "Leave cap unset, or merge the rarest parts."
                )
            graph = replace(graph, unit=1 / (graph.weight(u)[0] / spreads**2).mean())
        graph = graph.noting(
            "An edge here is a departure from the Dirichlet distribution, which shares of unrelated amounts "
            'can have too. To find which amounts are related, use GaussianGraph(transform="log-ratio") '
            "(--transform log-ratio)."
        )
        return graph._with_total(survey.sample)._noting_reference()

    def _reference(self) -> int:
        wanted, d = self.settings["reference"], len(self.names)
        if wanted in range(-d, d):
            return int(wanted) % d
        places = match_names([str(wanted)], self.names)
        if not places:
            raise InputError(f"reference is {wanted!r}, but the columns are {listed(self.names, 20)}.")
        return places[0]

    def _with_total(self, x: np.ndarray) -> Self:
        whole, sums = as_composition(x, np.arange(x.shape[1])), x.sum(axis=1)
        if whole:
            return replace(self, scale=self.scale * whole.total)
        return self.noting(
            f"The rows' sums run from {sums.min():.4g} to {sums.max():.4g}, so each row was divided by its "
            "own. If a column is no part of the whole, leave it out; if a part is missing, add it.",
            "method" if np.allclose(sums, sums.round(), rtol=1e-12) else "doubt",
        )

    def _noting_reference(self) -> Self:
        text = f"{quoted(self.names[self.reference])} is the reference part, which has no edges."
        largest = self.means.argmax()
        if self.means[largest] > 2 * self.means[self.reference]:
            text += f" A large part suits best: consider reference={self.names[largest]!r} (--reference)."
        return self.noting(text)

    def standardise(self, x: np.ndarray) -> np.ndarray:
        refuse_negative(x, self.names, "so it is no part of a whole. Leave it out, or undo any logarithm")
        sums = x.sum(axis=1, keepdims=True)
        if not sums.all():
            raise InputError("A row is zero in every column, so it has no shares. Remove such rows.")
        return x / sums

    # The density.

    @property
    def powers(self) -> np.ndarray:
        return self.nodes[:, 1]

    def reported(self, couplings: np.ndarray) -> np.ndarray:
        return couplings[:, :, 0, 0] / np.outer(self.spreads, self.spreads) / 2

    def matrix(self) -> np.ndarray:
        return self.reported(self.couplings) + np.diag(self.nodes[:, 0] / self.spreads**2)

    def log_q(self, z: np.ndarray) -> np.ndarray:
        return (z @ self.matrix() * z).sum(axis=1) + xlogy(self.powers, z).sum(axis=1)

    def surprise(self, z: np.ndarray) -> np.ndarray:
        """A zero stands for a small share, since the density at zero itself is zero or infinite."""
        return super().surprise(np.where(z > 0, z, _SMALL_SHARE * self.means))

    def _quadratic(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return Ku and u'Ku, where K is the matrix of interactions."""
        field = u @ self.matrix()
        return field, (field * u).sum(axis=1, keepdims=True)

    def grad(self, z: np.ndarray) -> np.ndarray:
        field, form = self._quadratic(z)
        return 2 * (field - form) + self.powers / np.maximum(z, _NEARLY_ZERO) - self.powers.sum()

    def drift(self, z: np.ndarray) -> np.ndarray:
        """`(diag(u) - uu') s`, which is finite at zeros."""
        return np.maximum(z, _NEARLY_ZERO) * self.grad(z)

    def curvature(self, z: np.ndarray) -> np.ndarray:
        (field, form), u = self._quadratic(z), np.maximum(z, _NEARLY_ZERO)
        return 2 * self.matrix().diagonal() - 6 * field + 4 * form - self.powers * (1 - u) / u**2

    def weight(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """h_j, and the divergence of `h_j v_j`."""
        u, cap = np.maximum(z, _NEARLY_ZERO), self.settings["cap"]
        if cap is None:
            # Like u^2 near zero, which keeps a power's variance finite, and like u for large shares.
            t, size = u / self.means, 2 * self.spreads**2
            h, slope = size * t**2 / (1 + t), size * t * (2 + t) / (1 + t) ** 2 / self.means * (1 - u)
        else:
            least = u.min(axis=1, keepdims=True)
            ties, common = u == least, np.minimum(least, cap**2)
            along = (least < cap**2) * (ties / ties.sum(axis=1, keepdims=True) - least)
            h, slope = self.unit * common * u, self.unit * (along * u + common * (1 - u))
        return h, slope - (u.shape[1] - 1) * h

    def total_loss(self, column_losses: np.ndarray) -> float:
        return float(column_losses.sum())

    def sampler(self, rng: np.random.Generator) -> Chains:
        return Chains(self, Exchanges(self.matrix(), self.powers, int(self.means.argmax())), rng)

    def complete(self, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        raise InputError("SimplexGraph cannot fill in blanks, as the total of such a row is unknown.")

    # Fitting. theta lists each free node term, and then the edges between `pairs`.

    @cached_property
    def free(self) -> np.ndarray:
        """Which node terms are parameters."""
        free = np.ones((len(self.names), 2), bool)
        free[self.reference, 0], free[:, 1] = False, self.settings["powers"] is None
        return free

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        first, second = np.nonzero(np.triu(self.edge_sizes(), 1))
        return first, second

    @property
    def n_parameters(self) -> int:
        return int(self.free.sum()) + len(self.pairs[0])

    def edge_sizes(self) -> np.ndarray:
        others = (np.arange(len(self.names)) != self.reference).astype(int)
        return np.outer(others, others)

    def blank(self, split: bool) -> Self:
        d, powers = len(self.names), self.settings["powers"]
        needed = 2 * d**4 * (N_FOLDS + 4 if split else 4)
        if needed > MOST_BYTES:
            raise InputError(
                f"SimplexGraph would need about {needed / 1e9:.0f} GB for {d:,} parts. Merge the rarest."
            )
        nodes = np.zeros((d, 2))
        if powers is not None:
            if np.size(powers) not in (1, d):
                raise InputError(f"powers has {np.size(powers)} values, and there are {d} columns to match.")
            nodes[:, 1] = powers
        return replace(self, nodes=nodes, couplings=np.zeros((d, d, 1, 1)), pinned=np.zeros((d, 2), bool))

    def refuse_duplicates(self, z: np.ndarray, columns: np.ndarray) -> None:
        if len(columns) > 2:  # One of two shares always determines the other.
            super().refuse_duplicates(z, columns)

    @cached_property
    def _monomials(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each parameter: the two parts that it multiplies, and whether it is a power instead."""
        part, term = np.nonzero(self.free)
        logarithm = np.r_[term == 1, np.zeros(len(self.pairs[0]), bool)]
        return np.r_[part, self.pairs[0]], np.r_[part, self.pairs[1]], logarithm

    def _common(self, u: np.ndarray) -> np.ndarray:
        """[row, parameter]: u times the gradient of each term, which every column's derivative subtracts."""
        first, second, logarithm = self._monomials
        scaled = u / self.spreads
        return np.where(logarithm, 1.0, 2 * scaled[:, first] * scaled[:, second])

    def _local(self, u: np.ndarray, j: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The terms that hold part j, their partial derivatives in it, and what those add to F'."""
        first, second, logarithm = self._monomials
        index = np.flatnonzero((first == j) | (second == j))
        other = first[index] + second[index] - j
        factor = np.where(other == j, 2, 1) / (self.spreads[j] * self.spreads[other])
        share, logarithm = np.maximum(u[:, j, None], _NEARLY_ZERO), logarithm[index]
        slopes = np.where(logarithm, 1 / share, factor * u[:, other])
        return index, slopes, np.where(logarithm, (share - 1) / share**2, factor * (other == j) - 3 * slopes)

    def row_gradients(self, z: np.ndarray) -> np.ndarray:
        h, dh = self.weight(z)
        pull, logarithm = h * self.grad(z) + dh, self._monomials[2]
        gradients = self._common(z) * (2 * h.sum(axis=1)[:, None] * ~logarithm - pull.sum(axis=1)[:, None])
        for j in range(z.shape[1]):
            index, slopes, bends = self._local(z, j)
            gradients[:, index] += slopes * pull[:, j, None] + bends * h[:, j, None]
        return gradients

    def hessian(self, z: np.ndarray) -> np.ndarray:
        gamma = np.zeros((self.n_parameters,) * 2)
        for part in slices(len(z), self.n_parameters):
            u = z[part]
            h, common = self.weight(u)[0], self._common(u)
            crossed = common * h.sum(axis=1, keepdims=True) / 2
            for j in range(u.shape[1]):
                index, slopes, _ = self._local(u, j)
                gamma[np.ix_(index, index)] += slopes.T @ (slopes * h[:, j, None])
                crossed[:, index] -= slopes * h[:, j, None]
            half = crossed.T @ common
            gamma += half + half.T
        return gamma / len(z)

    def sums(self, z: np.ndarray) -> QuadraticSums:
        base = replace(self, nodes=self.nodes * ~self.free, couplings=np.zeros_like(self.couplings))
        g = -sum(base.row_gradients(z[part]).sum(axis=0) for part in slices(len(z), self.n_parameters))
        constant = loss_terms(base.grad(z), base.curvature(z), *self.weight(z)).sum()
        return QuadraticSums(len(z), self.hessian(z)[None] * len(z), np.array([g]), np.array([constant]))

    def problem(self, sums: QuadraticSums, pinned: np.ndarray | None = None) -> SimplexProblem:
        m = self.free.sum()
        if (lost := Cholesky(sums.gamma[0, :m, :m]).lost) is not None:
            raise InputError(
                f"Column {quoted(self.names[self._monomials[0][lost]])} has too few distinct values above "
                "zero for SimplexGraph. Merge it with another part, or use more rows."
            )
        held = np.where(self.free, np.nan, self.nodes)
        if pinned is not None:
            # The loss as a function of the other parameters.
            held[pinned] = _LEAST_POWER
            moving = np.r_[~pinned[self.free], np.ones(len(self.pairs[0]), bool)]
            gamma = sums.gamma[:, moving]
            g = sums.g[:, moving] - _LEAST_POWER * gamma[:, :, ~moving].sum(axis=2)
            sums = replace(sums, gamma=gamma[:, :, moving], g=g)
        return SimplexProblem(sums, held, self.pairs)

    def must_pin(self, nodes: np.ndarray) -> np.ndarray:
        return (nodes <= -1) & [False, True]

    def losses(self, sums: QuadraticSums) -> np.ndarray:
        """Divide the loss equally among the columns, since the sums do not tell them apart."""
        theta, d = np.r_[self.nodes[self.free], self.couplings[*self.pairs, 0, 0]], len(self.names)
        loss = theta @ (sums.gamma[0] @ theta / 2 - sums.g[0]) + sums.constant[0]
        return np.full(d, loss / sums.n / d)

    def dispersion(self, z: np.ndarray) -> np.ndarray:
        """Return one value for all columns, as `losses` does."""
        h, dh = self.weight(z)
        ratios = ((h * self.grad(z) + dh) ** 2).sum(axis=0) / h.sum(axis=0)
        return np.full(len(ratios), np.delete(ratios, self.reference).mean())

    def findings(self) -> dict[str, Any]:
        return super().findings() | {"baseline": "no edges", "_pairs": len(self.pairs[0])}

    def with_remarks(self) -> Self:
        if not self.pinned.any():
            return self
        names = listed([self.names[j] for j in np.flatnonzero(self.pinned[:, 1])])
        return self.noting(
            f"The power of {names} is held at {_LEAST_POWER}, as the density would not integrate otherwise. "
            "The part is mostly zero, or too far from zero to determine a power. You can give `powers`."
        )
