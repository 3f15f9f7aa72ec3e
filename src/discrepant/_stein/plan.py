"""Which question `check` can answer for a model, by which method, and on which rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._errors import InputError
from .._io.frame import listed
from .rounding import unround

CORRECTED, PARAMETRIC, HELD_OUT = "corrected-bootstrap", "parametric-bootstrap", "held-out"
FEWEST_ROWS = 20

# The correction is asymptotic. It needs this many rows for each coefficient in one column's gradient.
_ROWS_PER_COEFFICIENT = 8
_MOST_PARAMETERS = 6000
# All pairs of rows are summed, so these bound the time: to seconds, or a minute where there are refits.
_MOST_ROWS = {CORRECTED: 20_000, PARAMETRIC: 2_000, HELD_OUT: 50_000}
_MOST_PRODUCTS = 2e10


class Plan(NamedTuple):
    method: str
    model: Any  # the one to test
    z: np.ndarray  # standardised rows, shuffled
    notes: list[str]


def _method(model: Any, z: np.ndarray, can_sample: bool) -> tuple[str, int, list[str]]:
    """The method, the most rows that it can afford, and any doubts about it."""
    refits = can_sample and model.cheap_refit
    if model.estimator == "regular" and model.n_parameters <= _MOST_PARAMETERS:
        widths = [len(index) for index, _ in model.jacobians(z[:2])]
        most = min(math.isqrt(int(_MOST_PRODUCTS / sum(widths))), _MOST_ROWS[CORRECTED])
        needed = _ROWS_PER_COEFFICIENT * max(widths)
        if min(len(z), model.n_rows) >= needed:
            return CORRECTED, max(most, needed), []
        if not refits:
            doubt = f"With fewer than {needed:,} rows, this model's p-value may be too small."
            return CORRECTED, max(most, needed), [doubt]
    method = PARAMETRIC if refits else HELD_OUT
    return method, max(_MOST_ROWS[method], 10 * z.shape[1]), []


def _unseen(model: Any, x: np.ndarray, rng: np.random.Generator) -> tuple[Any, np.ndarray, str]:
    """A model, and those of the training rows `x` that it has not been fitted to."""
    held = model.held_out(x) if model.was_fitted_to(x) else []
    if np.sum(held) >= FEWEST_ROWS:
        return model, x[held], f"Only the {np.sum(held):,} rows that the fit kept for validation were tested."
    if len(x) < 2 * FEWEST_ROWS:
        raise InputError(
            f"This model can only be checked on rows that it has not seen, and {len(x)} are too few to "
            f"split. Check it on at least {FEWEST_ROWS} fresh rows."
        )
    training, rest = np.array_split(x[rng.permutation(len(x))], 2)
    other = model.fit_anew(training)
    return other, rest, "A copy of the model was fitted to half of the rows, and tested on the other half."


def plan(model: Any, x: np.ndarray, same_rows: bool, can_sample: bool, rng: np.random.Generator) -> Plan:
    method, most, notes = _method(model, model.standardise(x), can_sample)
    if method == HELD_OUT and same_rows:
        model, x, note = _unseen(model, x, rng)
        notes.append(f"{note} Fresh rows would give a more powerful check.")
    if len(x) > most:
        notes.append(f"The test used {most:,} of the {len(x):,} rows, chosen at random.")
    z = model.standardise(x[rng.choice(len(x), min(len(x), most), replace=False)])
    z, rounded = unround(z, model.domain, rng)
    if len(rounded):
        names = listed([model.names[j] for j in rounded])
        notes.append(f"The values in {names} are rounded, so they were spread out within their precision.")
    if method == PARAMETRIC and same_rows and (len(x) > most or len(rounded)):
        model = model.refit(model.in_user_units(z))
    return Plan(method, model, z, notes)
