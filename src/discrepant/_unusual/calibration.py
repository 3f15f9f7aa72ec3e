"""From a row's surprise to the probability that a new row like the training rows is as surprising."""

import math

import numpy as np

from .._errors import InputError
from .._notes import Note
from .._progress import listening, track
from ..models._chunks import by_chunks
from ..models._density import Density, RegularDensity
from ..models._sampling import Sampler
from ..models._tails import Tails

_DRAWS = 10_000
# A fit hardly favours its own rows once it has this many for each parameter of a column.
_ENOUGH_ROWS = 400
_FLEXIBLE_PARAMETERS = 20  # for each column
_MOST_REFITS, _MOST_VALUES = 20, 2e7


def tails_for_new_rows(density: Density, source: Sampler) -> tuple[Tails, list[Note]]:
    """The training rows' tails hold whether or not the model is right. Draws serve if it has none."""
    if density.tails is not None:
        return _for_unseen_rows(density, Tails(*density.tails), source), []
    tails = Tails.of(by_chunks(density.surprise, source.rows(_DRAWS)))
    if tails is None:
        raise InputError("This model finds every row equally likely, so none can be unusual.")
    text = (
        "This model does not record how surprising its training rows were, so the probabilities come from "
        "its draws, and hold only if it is right. Fit it again, to at least 20 complete rows."
    )
    return tails, [Note(text, "doubt")]


def _for_unseen_rows(density: Density, tails: Tails, source: Sampler) -> Tails:
    """A fit finds its own rows less surprising than new ones. Refits to its draws show by how much."""
    n, d = density.n_rows, len(density.names)
    width = density.n_parameters / d if isinstance(density, RegularDensity) else _FLEXIBLE_PARAMETERS
    if n > _ENOUGH_ROWS * width or n * d > _MOST_VALUES or not density.cheap_refit:
        return tails
    pairs, count = [], min(math.ceil(_DRAWS / n), _MOST_REFITS)
    for _ in track(range(count), "Refitting", count):
        with listening(None):
            training, fresh = source.rows(n), source.rows(n)
            try:
                refit = density.refit(density.in_user_units(training))
            except InputError:  # as when the draws lack a rare category
                continue
        pair = np.array([by_chunks(refit.surprise, z) for z in (training, fresh)])
        pairs.append(pair - np.median(pair[0]))
    if not pairs:
        return tails
    # The fresh rows' quantiles are nearly a straight line in those of the training rows.
    seen, unseen = np.quantile(np.hstack(pairs), np.linspace(0.005, 0.995, 199), axis=1).T
    stretch = max(unseen.std() / seen.std(), 1.0) if seen.std() else 1.0
    shift = max(unseen.mean() - stretch * seen.mean(), 0.0)
    median = np.interp(0.5, tails.probabilities[::-1], tails.knots[::-1])
    return tails._replace(knots=median + shift + stretch * (tails.knots - median))
