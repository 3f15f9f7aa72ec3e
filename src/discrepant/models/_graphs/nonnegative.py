"""Graphs for columns that cannot be negative (Yu, Drton and Shojaie 2019)."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..._arguments import one_of
from ..._errors import InputError
from ..._report.text import listed
from .._base import complete_rows, density_of
from .._density import State, unset
from .._domains import Domain
from .._domains.box import boundary_weight, loss_terms
from .._rows import ColumnSurvey, refuse_negative
from .._sampling.gibbs import LOGARITHM, Gibbs
from .._sampling.integrable import negative_direction, refusal
from .base import InteractionGraph
from .pairwise import PairwiseDensity, Terms, stack_terms

# For each kind: the powers of x in the interactions, in the linear term (0 is the logarithm) and in h.
# With a power of 1.5, a gamma column's estimate would have infinite variance at shapes of 1 or less.
_POWERS = {"gaussian": (1.0, 1.0, 1.0), "sqrt": (0.5, 0.5, 1.5), "gamma": (0.5, 0.0, 2.0)}
# Zeros are moved here. The loss has a finite limit at zero, though its factors have none.
_NEARLY_ZERO = 1e-60
# A column this many standard deviations from zero is scaled by its spread, or it would dominate the loss.
_FAR_FROM_ZERO = 4.0
# The gamma kind's three node terms are so alike that noise or a heavy tail can take its shape or its rate to
# zero, where it would not integrate. One that falls below this share of its plain value is held.
_LEAST_SHARE = 0.25
# Beyond this shape a column is too narrow to tell three terms apart at all.
_NARROW = 1000
# In means of an exponential tail: how far the largest value lies beyond its usual place in a heavy-tailed
# column, and how far above the median such a column's rows begin to count less.
_HEAVY, _FENCE = 4.0, 4.0


def _power(z: np.ndarray, a: float) -> tuple:
    value = z**a if a else np.log(z)
    slope = a * value / z if a else 1 / z
    return value, slope, (a - 1) * slope / z


def _fence(column: np.ndarray, largest: float, n: int, d: int) -> float:
    """Where a column's outliers begin, or infinity if an exponential tail could give its `largest` of n."""
    positive = column[column > 0]
    median, high = np.quantile(positive, [0.5, 0.9]) if len(positive) else (0, 0)
    tail = (high - median) / np.log(5)
    if not tail or largest < median + (np.log(n) + _HEAVY) * tail:
        return np.inf
    # However many columns there are, most rows must pass no fence.
    return float(max(median + _FENCE * tail, np.quantile(column, 1 - 0.5 / d)))


def _refuse_exclusive(x: np.ndarray, names: Sequence[str]) -> None:
    """The loss has no curvature along such a pair's interaction, so it falls without limit."""
    if x.all():
        return
    present = (x != 0).astype(np.float32)
    if len(pairs := np.argwhere(np.triu(present.T @ present == 0, 1))):
        raise InputError(
            f"Columns {names[pairs[0, 0]]!r} and {names[pairs[0, 1]]!r} are never above zero together, so "
            "NonNegativeGraph has no finite estimate of their edge. For columns that are mostly zero, use "
            'GaussianGraph(transform="rank") (--transform rank).'
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class NonNegativeDensity(PairwiseDensity):
    """`nodes[j]` holds the coefficients of f(z) and y^2, and in the gamma kind that of y.

    A row counts less in the loss for each column in which it is beyond the `fences`. `plain` holds the shape
    and the rate of the gamma distribution with each column's mean and variance.
    """

    FAMILY = "NonNegativeGraph"
    NONNEGATIVE = True
    SAVED = (*PairwiseDensity.SAVED, "fences", "plain")

    fences: np.ndarray = field(default_factory=unset)
    plain: np.ndarray = field(default_factory=unset)

    @property
    def kind(self) -> str:
        return self.settings["kind"]

    def prepare(self, survey: ColumnSurvey) -> Self:
        _refuse_exclusive(survey.sample, self.names)
        zeros, size = np.zeros(len(self.names)), np.hypot(survey.mean, survey.sd)
        scale = np.where(size > _FAR_FROM_ZERO * survey.sd, survey.sd, size)
        columns = zip(survey.sample.T, survey.high, strict=True)
        fences = np.array([_fence(*column, self.n_rows, len(scale)) for column in columns]) / scale
        plain = np.c_[survey.mean / survey.sd, scale / survey.sd] * (survey.mean / survey.sd)[:, None]
        domain = Domain(zeros, zeros + np.inf)
        graph = replace(self, location=zeros, scale=scale, domain=domain, fences=fences, plain=plain)
        if heavy := [self.names[j] for j in np.flatnonzero(np.isfinite(fences))]:
            return graph.noting(
                f"Rows far out in the heavy tails of {listed(heavy)} count less, so that a few of them "
                "cannot decide the edges."
            )
        return graph

    def gibbs(self) -> Gibbs:
        # z = exp(power t), whose Jacobian adds power t to the log density.
        nodes, power = np.zeros((len(self.names), 4)), 1 if self.kind == "gaussian" else 2
        nodes[:, 2], nodes[:, 3] = power, self.nodes[:, 1]
        if self.kind == "gamma":
            nodes[:, 0] = self.nodes[:, 2]
            nodes[:, 2] += power * self.nodes[:, 0]
        else:
            nodes[:, 0] = self.nodes[:, 0]
        return Gibbs(LOGARITHM, nodes, self.couplings, power)

    def _rising(self) -> np.ndarray:
        """A direction in which the density does not fall, or zeros."""
        direction = negative_direction(-np.diag(self.nodes[:, 1]) - self.couplings[:, :, 0, 0] / 2)
        return np.zeros(len(self.names)) if direction is None else direction

    def require_integrable(self) -> None:
        """Refuse a density that rises without limit, at zero or towards infinity."""
        if self.kind == "gamma" and (self.nodes[:, 0] <= -1).any():
            raise refusal(f"column {self.names[self.nodes[:, 0].argmin()]!r} has infinite mass near zero")
        if (direction := self._rising()).any():
            names = [repr(self.names[j]) for j in np.argsort(-direction)[:3] if direction[j] > 0.05]
            raise refusal(f"its density keeps rising with {' and '.join(names) or 'all columns together'}")

    def standardise(self, x: np.ndarray) -> np.ndarray:
        remedy = "Shift or leave out that column, or fit a family on the real line, such as PairwiseMRF"
        refuse_negative(x, self.names, f"which this family cannot have. {remedy}")
        z = super().standardise(x)
        if self.kind == "gamma" and not z.all():
            raise InputError(
                f"Column {self.names[np.argmin(z.all(axis=0))]!r} holds zeros, which the gamma kind "
                'cannot have. Use the kind "sqrt" or "gaussian", or leave those rows out.'
            )
        return z

    def impossible(self, values: np.ndarray) -> np.ndarray:
        return super().impossible(values) | ((values == 0) & (self.kind == "gamma"))

    def terms(self, z: np.ndarray, orders: int = 3) -> Terms:
        a, b, _ = _POWERS[self.kind]
        z = np.maximum(z, _NEARLY_ZERO)
        edge, square = _power(z, a), _power(z, 2 * a)
        node = [edge, square] if a == b else [_power(z, b), square, edge]
        return stack_terms(z, orders, node=node, edge=[edge])

    def must_pin(self, nodes: np.ndarray) -> np.ndarray:
        pinned = super().must_pin(nodes)
        if self.kind == "gamma":
            pinned[:, :2] = np.c_[1 + nodes[:, 0], -nodes[:, 1]] < _LEAST_SHARE * self.plain
            if not pinned.any():
                pinned[:, 1] |= self._rising() > 0
        return pinned

    def always_pinned(self) -> np.ndarray:
        pinned = super().always_pinned()
        if self.kind == "gamma":
            pinned[:, 0] = self.plain[:, 0] > _NARROW
        return pinned

    def held(self) -> np.ndarray:
        held = super().held()
        # A rate must also outweigh the column's positive interactions.
        rates = self.plain[:, 1] + np.maximum(self.couplings[:, :, 0, 0], 0).sum(axis=1) / 2
        held[:, 0], held[:, 1] = self.plain[:, 0] - 1, -rates
        return held

    def weight(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z = np.maximum(z, _NEARLY_ZERO)
        h, dh = boundary_weight(z, 0.0, np.inf, _POWERS[self.kind][2])
        # Score matching is consistent under any weight, and a product keeps independent columns independent.
        taper = np.minimum(self.fences / z, 1).prod(axis=1, keepdims=True) ** 2
        return h * taper, (dh - 2 * h / z * (z > self.fences)) * taper

    def reported(self, couplings: np.ndarray) -> np.ndarray:
        unit = self.scale ** _POWERS[self.kind][0]
        return couplings[:, :, 0, 0] / np.outer(unit, unit)

    def matrix(self) -> np.ndarray:
        return self.reported(self.couplings + np.diag(2 * self.nodes[:, 1])[:, :, None, None])

    @classmethod
    def from_state(cls, settings: dict[str, Any], state: State) -> Self:
        nodes = state["nodes"]
        earlier = {"fences": np.full(len(nodes), np.inf), "plain": np.c_[1 + nodes[:, 0], -nodes[:, 1]]}
        graph = super().from_state(settings, earlier | state)
        if graph.kind != "gamma" or graph.nodes.shape[1] == 3:
            return graph
        # Files of formats 1 and 2 have no term in y, so it is held at zero.
        last = (0, 0), (0, 1)
        pinned = np.pad(graph.pinned, last, constant_values=True)
        return replace(graph, nodes=np.pad(graph.nodes, last), pinned=pinned)


@dataclass(eq=False, repr=False)
class NonNegativeGraph(InteractionGraph[NonNegativeDensity]):
    """log q(x) = linear_' f(x) + y' interactions_ y / 2 on x >= 0, where y = x^a.

    | kind       | a   | f(x)    | Without edges, a column is |
    |------------|-----|---------|----------------------------|
    | "gaussian" | 1   | x       | a truncated Gaussian       |
    | "sqrt"     | 1/2 | sqrt(x) | exponential, if f has no weight |
    | "gamma"    | 1/2 | log(x)  | gamma, so never exactly 0  |

    The gamma kind adds `roots_' y`, which is zero for gamma columns. Without it, the interactions would make
    up for margins of another shape. If a column's shape or rate falls so low that the density would
    barely integrate, or not at all, it is held at what the column's mean and variance imply.

    Columns are divided by their root mean square or, if that is over four times as large, by their standard
    deviation. The loss is weighted by `min(x, 3)^c` with c = 1, 1.5 and 2 for the three kinds. An edge's
    weight is its interaction on those scaled columns, positive when they rise together. In a column whose
    tail is heavier than an exponential's, a value x beyond a fence t multiplies its row's weight by
    (t / x)^2.

    Args:
        penalty: A number, "cv" or "ebic". `2 * penalty * sum |weight|` is added to the loss.
        incomplete: What to do with rows that have blanks: "error", "drop", or "model", which uses every
            value that is present, by multiple imputation.

    Examples:
        >>> import numpy as np
        >>> from discrepant.models import NonNegativeGraph
        >>> x = np.random.default_rng(0).exponential(size=(500, 3))
        >>> x[:, 2] += x[:, 0]
        >>> NonNegativeGraph().fit(x).edges_[0].names
        ('0', '2')

    References:
        Yu, Drton and Shojaie (2019), Generalized score matching for non-negative data, JMLR 20.
    """

    _DENSITY = NonNegativeDensity

    penalty: float | str = 0.0
    _: KW_ONLY
    kind: str = "gaussian"
    incomplete: str = "error"

    @property
    def linear_(self) -> np.ndarray:
        """The coefficients of f(x), in the units of the data."""
        graph = density_of(self)
        return graph.nodes[:, 0] / graph.scale ** _POWERS[graph.kind][1]

    @property
    def roots_(self) -> np.ndarray:
        """The gamma kind's coefficients of sqrt(x), in the units of the data. Zeros for the other kinds."""
        graph = density_of(self)
        return graph.nodes[:, 2:].sum(axis=1) / np.sqrt(graph.scale)

    def comparable_score(self, x: Any, y: None = None) -> float:
        """Like `score`, but with the weight `min(x, 3)^2` for every kind, so that kinds can be compared.

        Args:
            x: Rows with the model's columns.
            y: Ignored.

        Returns:
            Minus the loss on the scaled columns. Higher is better.
        """
        graph = density_of(self)
        z = np.maximum(complete_rows(graph, x), _NEARLY_ZERO)
        terms = loss_terms(graph.grad(z), graph.curvature(z), *boundary_weight(z, 0.0, np.inf, 2.0))
        return -float(terms.sum(axis=1).mean())

    def _check_settings(self) -> None:
        super()._check_settings()
        one_of(self.kind, "kind", tuple(_POWERS))
