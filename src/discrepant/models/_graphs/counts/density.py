"""A fitted count graph. z holds the counts as they are, and then any covariates, with the exposure."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, softmax

from ...._errors import InputError
from ...._progress import track
from ...._report.text import listed, quoted
from ...._sources.names import lookup
from ..._chunks import slices
from ..._density import State
from ..._domains.product import MixedDomain
from ..._em import with_ones
from ..._likelihood import usable
from ..._preparation import Preparation
from ..._rows import ColumnSurvey, ModelRows, derived_columns, refuse_negative
from ..._sampling import Sampler
from ..._sampling.bridge import Estimate
from ..._sampling.chains import Chains
from ..newton.density import NewtonDensity
from ..sandwich import EdgeStatistics, sandwich
from .loss import CountLoss, layout, node_terms
from .margins import CELLS, MOST_COUNT, Cells, Margins, tables
from .sampler import CellField, CountChains

# A check tells apart a column's zeros, and its other counts by where their scores lie among these.
_LEVEL_CUTS = (-1.3, -0.5, 0.0, 0.5, 1.3)
_LEVELS = len(_LEVEL_CUTS) + 2
# The draws for log Z, tried in turn until its standard error is small enough. Rows with covariates each have
# a Z of their own, whose errors are independent and so average out.
_DRAWS, _SHARED_ERROR, _ROW_ERROR = (400, 3200, 25_600, 204_800), 0.005, 0.05


def _levels(codes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return (codes > 0) * (1 + np.searchsorted(_LEVEL_CUTS, scores))


@dataclass(frozen=True, kw_only=True, eq=False)
class CountDensity(NewtonDensity):
    """`terms` turns the covariates into a design, with splines and batches where a line will not do."""

    FAMILY = "CountGraph"
    NONNEGATIVE = True

    margins: Margins = field(default_factory=lambda: Margins(*np.empty((5, 0))))
    terms: Preparation = field(default_factory=Preparation)

    # Columns.

    @classmethod
    def covariates(cls, settings: dict[str, Any]) -> tuple[str, ...]:
        return () if settings["exposure"] is None else (str(settings["exposure"]),)

    @cached_property
    def _exposure(self) -> int | None:
        """The exposure's place in z."""
        wanted = self.covariates(self.settings)
        return len(self.names) + lookup(wanted[0], self.preparation.given)[0] if wanted else None

    def prepare(self, survey: ColumnSurvey) -> Self:
        d = len(self.names) - len(self.preparation.given)
        domain = MixedDomain(np.full(d, np.inf))
        return replace(self, names=self.names[:d], location=np.zeros(d), scale=np.ones(d), domain=domain)

    @classmethod
    def start(cls, settings: dict[str, Any], rows: ModelRows, survey: ColumnSurvey) -> Self:
        graph = super().start(settings, rows, survey)
        z = graph.standardise(rows.whole())
        x = z[:, : len(graph.names)]
        if rows.preparation.given:
            graph = replace(graph, terms=rows.preparation.adjusting(graph._logged(z), rows.groups))
        return graph._with(Margins.of(x, graph._design(z)))

    def refuse_duplicates(self, z: np.ndarray, columns: np.ndarray) -> None:
        """Also refuse a total, whether it is a count, the exposure or a covariate. Its scores hide it."""
        super().refuse_duplicates(z, columns)
        if (derived := derived_columns(z)) and derived[0] < len(self.names):
            names = (*self.names, *self.preparation.given)
            total = derived.pop(z[:, derived].mean(axis=0).argmax())
            raise InputError(
                f"Column {quoted(names[total])} follows exactly from {listed([names[j] for j in derived])}, "
                "as a sum of the counts does. Given their sum, counts must trade off against each other, so "
                "edges would be false. Leave it out, give an exposure that covers far more than these "
                'columns, or use GaussianGraph(transform="log-ratio") (--transform log-ratio).'
            )

    def _with(self, margins: Margins) -> Self:
        return replace(self, margins=margins, features=layout(len(self.names), len(margins.slopes)))

    def standardise(self, x: np.ndarray) -> np.ndarray:
        counts, place = x[:, : len(self.names)], self._exposure
        refuse_negative(counts, self.names, "which is no count. Correct it, or use GaussianGraph")
        if (wrong := (counts > np.floor(counts)) | (counts > MOST_COUNT)).any():
            i, j = np.argwhere(wrong)[0]
            raise InputError(
                f"Column {quoted(self.names[j])} has the value {x[i, j]:.15g}, but counts are whole numbers "
                f"up to {MOST_COUNT:g}. Give the raw counts, with any divisor as exposure= (--exposure). "
                'For amounts, use GaussianGraph(transform="rank") (--transform rank).'
            )
        if place is not None and place < x.shape[1]:
            assert self.preparation.schema is not None
            column, least = self.preparation.schema.columns[place], x[:, place].min()
            if column.kind != "number" or least <= 0:
                found = f"has the value {least:g}" if column.kind == "number" else "does not hold numbers"
                raise InputError(
                    f"The exposure {quoted(column.name)} {found}. It must be a size above 0, and not its "
                    "logarithm. Leave out rows without exposure, and pass other covariates as given=."
                )
        return x.astype(np.float64)

    def impossible(self, values: np.ndarray) -> np.ndarray:
        marks, d = super().impossible(values), len(self.names)
        marks[:, :d] |= values[:, :d] > MOST_COUNT
        if self._exposure is not None:
            marks[:, self._exposure] |= values[:, self._exposure] <= 0
        return marks

    def in_user_units(self, z: np.ndarray) -> np.ndarray:
        return z

    def presented(self, x: np.ndarray) -> np.ndarray:
        return x.astype(np.int64)

    def _logged(self, z: np.ndarray) -> np.ndarray:
        """Return z with the counts and the exposure on a log scale."""
        logged = np.hstack([np.log1p(z[:, : len(self.names)]), z[:, len(self.names) :]])
        if self._exposure is not None:
            logged[:, self._exposure] = np.log(z[:, self._exposure])
        return logged

    def _design(self, z: np.ndarray) -> np.ndarray:
        """[row, term]: a 1 and the covariates' terms. Absent covariates are at their means."""
        if z.shape[1] > len(self.names):
            return with_ones(np.asarray(self.terms.apply(self._logged(z))[1]))
        return np.tile(np.eye(1, max(len(self.margins.slopes), 1)), (len(z), 1))

    # The density.

    def log_q(self, z: np.ndarray) -> np.ndarray:
        loss, (slopes, squares, zeros) = self.loss(z), node_terms(self.features, self.theta)
        cells, codes, t = loss.cells, loss.codes, loss.scores
        fields = loss.design[: len(slopes)].T @ slopes + (t * squares + t @ self.weights()) / 2
        base = cells.log_base(codes) + cells.log_within(codes, z[:, : len(self.names)])
        return (base + t * fields + (codes == 0) * zeros).sum(axis=1)

    def surprise(self, z: np.ndarray) -> np.ndarray:
        """Z varies with any covariates, so add up each cell's surprise given the rest, less its usual one."""
        if not self.preparation.given:
            return super().surprise(z)
        loss = self.loss(z)
        logs = log_softmax(tables(*loss.conditioned(self.theta))[1], axis=2)
        observed = np.take_along_axis(logs, loss.codes[:, :, None], axis=2)[:, :, 0]
        return ((np.exp(logs) * logs).sum(axis=2) - observed).sum(axis=1)

    def grad(self, z: np.ndarray) -> np.ndarray:
        """Return zeros, as for any discrete column."""
        return np.zeros((len(z), len(self.names)))

    curvature = grad

    def level_codes(self, z: np.ndarray) -> np.ndarray:
        loss = self.loss(z)
        return _levels(loss.codes, loss.scores)

    def conditionals(self, z: np.ndarray) -> dict[int, np.ndarray]:
        cells, fields = self.loss(z).conditioned(self.theta)
        scores, logits = tables(cells, fields)
        firsts = _LEVELS * np.arange(fields.size).reshape(*fields.shape, 1)
        places = firsts + _levels(np.arange(CELLS), scores)
        shares = np.bincount(places.ravel(), softmax(logits, axis=2).ravel(), _LEVELS * fields.size)
        return dict(enumerate(shares.reshape(*fields.shape, _LEVELS).swapaxes(0, 1)))

    def column_losses(self, z: np.ndarray) -> np.ndarray:
        loss = self.loss(z)
        within = loss.cells.log_within(loss.codes, z[:, : len(self.names)])
        return loss.at(self.theta).losses - within.mean(axis=0)

    def _field(self, design: np.ndarray) -> tuple[Cells, CellField]:
        """Return the cells of the rows with this design, and their joint distribution."""
        cells, (slopes, squares, zeros) = Cells(self.margins, design), node_terms(self.features, self.theta)
        scores, logits = tables(cells.tilted(squares, zeros), design @ slopes)
        return cells, CellField(scores, logits + cells.log_zeros[:, :, None], self.weights())

    def _at_means(self) -> np.ndarray:
        return self._design(np.empty((1, len(self.names))))

    def sampler(self, rng: np.random.Generator) -> Sampler:
        """Return a sampler that holds any covariates at their means."""
        cells, mover = self._field(self._at_means())
        return CountChains(Chains(self, mover, rng), cells)

    def complete(self, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        filled, d = z.copy(), len(self.names)
        for part in slices(len(z), d * CELLS):
            (cells, mover), x = self._field(self._design(z[part])), z[part, :d]
            blanks = np.isnan(x)
            start = np.where(blanks, mover.starts(len(x), rng), cells.codes(x))
            (codes,) = mover.advance(start, 1, mover.warm_up_steps, rng, blanks)
            filled[part, :d] = np.where(blanks, cells.counts(codes, rng), x)
        return filled

    def _log_z(self, design: np.ndarray, error: float, rng: np.random.Generator) -> Estimate:
        mover = self._field(design)[1]
        for n in _DRAWS:
            if (estimate := mover.log_z(n, rng)).error <= error:
                break
        return estimate

    def estimate_log_z(self, draws: int) -> Estimate:
        return self._log_z(self._at_means(), _SHARED_ERROR, np.random.default_rng(0))

    def conditional_log_z(self, covariates: np.ndarray) -> np.ndarray:
        design = self._design(np.pad(covariates, ((0, 0), (len(self.names), 0))))
        rng = np.random.default_rng(0)
        rows = track(design, "Integrating at each row's covariates", len(design))
        return np.array([usable(self._log_z(row[None], _ROW_ERROR, rng)).value for row in rows])

    # Fitting.

    def loss(self, z: np.ndarray, worth: int | None = None) -> CountLoss:
        design = self._design(z)
        return CountLoss(self.features, Cells(self.margins, design), design, z[:, : len(self.names)], worth)

    def edge_terms(self, z: np.ndarray) -> list[np.ndarray]:
        """A score depends on the exposure too. It is near a root for small counts, and a log for large."""
        counts = [np.c_[np.sqrt(x), np.log1p(x)] for x in z.T[: len(self.names)]]
        return counts + [self._design(z)[:, 1:]] * len(self.preparation.given)

    def dispersion(self, z: np.ndarray) -> np.ndarray:
        return np.ones(len(self.names))

    # Edges.

    def joined_columns(self, z: np.ndarray) -> np.ndarray:
        return self.loss(z).scores

    def reported(self, couplings: np.ndarray) -> np.ndarray:
        return couplings[:, :, 0, 0].copy()

    def edge_statistics(self, z: np.ndarray, freedom: int) -> EdgeStatistics:
        """Test by the sandwich, but never with less than the variance that the model itself expects.

        Two rare counts that never meet leave tiny residuals, and so a sandwich that is far too small.
        """
        z = z[: self.affordable_rows]
        statistics, weights = sandwich(self, z, freedom), self.weights()[self.features.pairs]
        count, total = len(weights), self.n_parameters
        inverse = self.hessian_solver(z)(np.eye(count, total, total - count))[:, -count:]
        # The loss counts each edge twice, once in each of its columns.
        variances = np.maximum(statistics.weight_errors**2, 2 * inverse.diagonal() / freedom)
        return statistics._replace(wald=weights**2 / variances)

    # Files.

    def to_state(self) -> State:
        return super().to_state() | {"margins": self.margins, "terms": self.terms.to_state()}

    @classmethod
    def from_state(cls, settings: dict[str, Any], state: State) -> Self:
        graph = super().from_state(settings, state)
        return replace(graph, terms=Preparation.from_state(state["terms"]))._with(Margins(*state["margins"]))
