"""Many fillings of a table's blanks, and each row's influence on a fit to all of them together.

A blank is filled with a value that its column holds, from a bin that a `BinnedField` draws. That field is
fitted by stochastic EM. The influences are those of Robins and Wang (2000). Unlike Rubin's rules, they hold
for rows in groups, and when neither the field nor the family is right.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...._errors import InputError
from ...._progress import track
from ..._chunks import slices
from ..._quadratic import Cholesky
from ..._rows import shared_rows
from .bins import Binned, BinningHarm
from .field import BinnedField

# Finite draws add a share of 1 / draws to the missing variance, and the influences count that too.
_FEWEST_DRAWS, _MOST_DRAWS, _HELD_VALUES = 5, 20, 2**23
_NEWTON_STEPS = 8  # which a field with strong edges needs even without blanks
_MOST_PARAMETERS = 4000
# Finer bins are slower, so they are used only if the first would bias an edge by this many standard errors.
_FINENESS, _SMALL_BIAS = (1, 4), 0.3


def _stochastic_em(
    field: BinnedField, codes: np.ndarray, blanks: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of the parameters once they have settled, and the last draw."""
    # A step closes about that share of the distance which the emptiest pair has of the rows.
    time = len(codes) / shared_rows(blanks).min()
    settling, averaged = _NEWTON_STEPS + math.ceil(3 * time), math.ceil(10 * time)
    eta, total = np.zeros((2, field.size))
    for step in track(range(settling + averaged), "Modelling the blanks", settling + averaged):
        hessian = np.zeros((field.size,) * 2) if step < _NEWTON_STEPS or step % _NEWTON_STEPS == 0 else None
        before, gradient = field.loss(eta, codes, blanks, hessian)
        if hessian is not None:
            factor = Cholesky(hessian, overwrite=True)
        move = factor.solve(gradient)
        for share in 0.5 ** np.arange(20):
            if field.loss(eta - share * move, codes, blanks)[0] <= before - share * (move @ gradient) / 4:
                eta = eta - share * move
                break
        total += eta * (step >= settling)
        (codes,) = field.draw(eta, codes, blanks, 1, rng)
    return total / averaged, codes


@dataclass(frozen=True, eq=False)
class Imputations:
    """`x` and `codes` are [draw, row, column]: the filled tables, and their values' bins."""

    x: np.ndarray
    codes: np.ndarray
    blanks: np.ndarray
    field: BinnedField
    eta: np.ndarray
    harm: BinningHarm

    @classmethod
    def of(cls, x: np.ndarray, terms_of: Callable[[np.ndarray], Sequence[np.ndarray]]) -> Self:
        """`x` is NaN where it is blank. `terms_of` gives each column's edge terms in a filled table."""
        # With sorted rows and a fixed stream, the fit needs no seed and does not depend on their order.
        order, rng = np.lexsort(x.T), np.random.default_rng(0)
        x, blanks, back = x[order], np.isnan(x[order]), np.argsort(order)
        for column, blank in zip(x.T, blanks.T, strict=True):
            column[blank] = rng.choice(column[~blank], blank.sum())
        terms = terms_of(x)
        best = None
        for fineness in _FINENESS:
            columns = [
                Binned.of(x[~blank, j], terms[j][~blank], fineness) for j, blank in enumerate(blanks.T)
            ]
            field = BinnedField(
                [each.terms for each in columns], [each.shares for each in columns], blanks.any(axis=0)
            )
            if field.size > _MOST_PARAMETERS:
                break
            codes = np.column_stack([each.codes(cells) for each, cells in zip(columns, x.T, strict=True)])
            eta, codes = _stochastic_em(field, codes, blanks, rng)
            count = min(max(_HELD_VALUES // x.size, _FEWEST_DRAWS), _MOST_DRAWS)
            codes, filled = field.draw(eta, codes, blanks, count, rng), np.repeat(x[None], count, axis=0)
            for j, blank in enumerate(blanks.T):
                filled[:, blank, j] = columns[j].draw(codes[:, blank, j], rng)
            harm = BinningHarm.of(columns, codes[0], blanks)
            best = cls(filled[:, back], codes[:, back], blanks[back], field, eta, harm)
            if harm.bias.max() < _SMALL_BIAS:
                break
        if best is None:
            raise InputError(
                f"These blanks need {field.size:,} parameters, and the limit is {_MOST_PARAMETERS:,}. "
                'Fit fewer columns, use GaussianGraph, or use incomplete="drop" (--incomplete drop).'
            )
        return best

    @property
    def stacked(self) -> np.ndarray:
        """The filled tables, one below another."""
        return self.x.reshape(-1, self.x.shape[2])

    def gradients(
        self, row_gradients: Callable[[np.ndarray], np.ndarray], size: int, labels: np.ndarray
    ) -> np.ndarray:
        """Return [label, parameter]: all that the rows with each label add to the gradient of a fit's loss.

        A row adds its own gradient, averaged over its fillings. It also moves the field, and so the fillings
        of all other rows. `row_gradients` gives `size` values for each row x.
        """
        field, (n_draws, _, d) = self.field, self.x.shape
        # Both kinds of gradient, side by side. Their slope in eta is their covariance with its statistics.
        totals, slopes = (
            np.zeros((labels.max() + 1, size + field.size)),
            np.zeros((size + field.size, field.size)),
        )
        gappy = self.blanks.any(axis=1)
        for rows, draws in (np.flatnonzero(~gappy), 1), (np.flatnonzero(gappy), n_draws):
            for part in slices(len(rows), draws * totals.shape[1]):
                x, codes = (array[:draws, rows[part]].reshape(-1, d) for array in (self.x, self.codes))
                blanks = np.tile(self.blanks[rows[part]], (draws, 1))
                both = np.hstack([row_gradients(x), field.row_gradients(self.eta, codes, blanks)])
                np.add.at(totals, labels[rows[part]], both.reshape(draws, -1, both.shape[1]).mean(axis=0))
                if draws > 1:
                    statistics = field.statistics(codes).reshape(draws, -1, field.size)
                    statistics -= statistics.mean(axis=0)
                    slopes += both.T @ statistics.reshape(len(both), -1) / (draws - 1)
        hessian = np.zeros((field.size,) * 2)
        for codes in self.codes[:_FEWEST_DRAWS]:
            field.loss(self.eta, codes, self.blanks, hessian)
        carried = np.linalg.solve((hessian / _FEWEST_DRAWS + slopes[size:]).T, slopes[:size].T)
        # The ridge is a prior. Its noise matters only where no row informs the field, as when a column is
        # blank throughout one category. The edges that rest on such a guess then get no evidence.
        noise = np.random.default_rng(0).standard_normal((len(totals), field.size)) * np.sqrt(
            field.ridge / len(totals)
        )
        return totals[:, :size] - (totals[:, size:] + noise) @ carried
