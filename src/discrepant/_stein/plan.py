"""Which question `check` can answer for a model, by which method, and on which rows."""

import math
from typing import NamedTuple

import numpy as np

from .._errors import InputError
from .._notes import Note
from .._report.text import listed
from ..models._density import Density, RegularDensity
from .moments import KINDS
from .rounding import unround

CORRECTED, PARAMETRIC, HELD_OUT = "corrected-bootstrap", "parametric-bootstrap", "held-out"
FEWEST_ROWS = 20

# The correction is asymptotic. It needs this many rows for each coefficient in one column's gradient.
_ROWS_PER_COEFFICIENT = 8
_MOST_PARAMETERS = 6000  # The correction holds the whole Hessian, here 300 MB.
# All pairs of rows are summed, so these bound the time: to seconds, or a minute where there are refits.
_MOST_ROWS = {CORRECTED: 20_000, PARAMETRIC: 2_000, HELD_OUT: 50_000}
_MOST_PRODUCTS = 2e10
_ROWS_PER_COLUMN = 10  # Wide tables keep this many whatever the time, so that refits exist.


class CheckPlan(NamedTuple):
    method: str
    density: Density  # the one to test
    z: np.ndarray  # standardised rows, shuffled
    same_rows: bool  # whether the rows that were given are its training rows
    notes: list[Note]


def _correctable(density: RegularDensity) -> bool:
    """Whether random signs can imitate the fit. Its influences know nothing of ranks."""
    if density.domain.kind in KINDS or density.preparation.margins:
        return False
    return density.estimator == "regular" and density.n_parameters <= _MOST_PARAMETERS


def most_rows(density: Density) -> int:
    """Return the most rows that a check of this density could use."""
    method = CORRECTED if isinstance(density, RegularDensity) and _correctable(density) else PARAMETRIC
    return max(_MOST_ROWS[method], _ROWS_PER_COLUMN * len(density.names))


def _refitted(density: Density, z: np.ndarray) -> Density:
    try:
        return density.refit(density.in_user_units(z))
    except InputError as error:
        raise InputError(
            f"This fit cannot be checked, as it cannot be repeated on the {len(z):,} rows that the check "
            f"takes. {error}"
        ) from None


def _method(density: Density, z: np.ndarray, can_sample: bool) -> tuple[str, int, list[Note]]:
    """The method, the most rows that it can afford, and any doubts about it."""
    refits = can_sample and density.cheap_refit
    if isinstance(density, RegularDensity) and _correctable(density):
        widths = [len(index) for index, _ in density.jacobians(z[:2])]
        most = min(math.isqrt(int(_MOST_PRODUCTS / sum(widths))), _MOST_ROWS[CORRECTED])
        needed = _ROWS_PER_COEFFICIENT * max(widths)
        if min(len(z), density.n_rows) >= needed:
            return CORRECTED, max(most, needed), []
        if not refits:
            note = Note(f"With fewer than {needed:,} rows, this model's p-value may be too small.")
            return CORRECTED, max(most, needed), [note]
    method = PARAMETRIC if refits else HELD_OUT
    return method, max(_MOST_ROWS[method], _ROWS_PER_COLUMN * z.shape[1]), []


def _unseen(density: Density, x: np.ndarray, rng: np.random.Generator) -> tuple[Density, np.ndarray, str]:
    """A density, and those of the training rows `x` that it has not been fitted to."""
    held = x[density.held_out(x)]
    if len(held) >= FEWEST_ROWS and density.was_fitted_to(x):
        return density, held, f"Only the {len(held):,} rows that the fit kept for validation were tested."
    if len(x) < 2 * FEWEST_ROWS:
        raise InputError(
            f"This model can only be checked on rows that it has not seen, and {len(x)} are too few to "
            f"split. Check it on at least {FEWEST_ROWS} fresh rows."
        )
    training, rest = np.array_split(x[rng.permutation(len(x))], 2)
    how = "A copy of the model was fitted to half of the rows, and tested on the other half."
    return density.fit_anew(training), rest, how


def plan(
    density: Density, x: np.ndarray, same_rows: bool, can_sample: bool, rng: np.random.Generator
) -> CheckPlan:
    method, most, notes = _method(density, density.standardise(x), can_sample)
    if method == HELD_OUT and same_rows:
        density, x, how = _unseen(density, x, rng)
        notes.append(Note(f"{how} Fresh rows would give a more powerful check."))
    if len(x) > most:
        notes.append(Note(f"The test used {most:,} of the {len(x):,} rows, chosen at random."))
    z = density.standardise(x[rng.choice(len(x), min(len(x), most), replace=False)])
    d, rounded = len(density.names), np.empty(0, int)  # Any further columns are covariates.
    if density.domain.kind != "simplex":  # Closing shares to a sum of 1 takes them off any grid.
        z[:, :d], rounded = unround(z[:, :d], density.domain, rng)
    if len(rounded):
        names = listed([density.names[j] for j in rounded])
        notes.append(
            Note(f"The values in {names} are rounded, so they were spread out within their precision.")
        )
    if method == PARAMETRIC and same_rows and (len(x) > most or len(rounded) or not density.was_fitted_to(x)):
        density = _refitted(density, z)
    return CheckPlan(method, density, z, same_rows, notes)
