"""`unusual_rows`."""

from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from .._arguments import Seed, resolve_seed
from .._engine.workers import one_blas_thread
from .._errors import InputError
from .._notes import Note, warn_of_doubts
from .._report.text import count
from .._stein.check import require_fitted
from ..models._base import Model, density_of
from ..models._chunks import by_chunks
from ..models._density import Density
from ..models._sampling import GivenCovariates
from .calibration import tails_for_new_rows
from .columns import culprits
from .results import UnusualRow, UnusualRows

_FILLINGS = 8
_USUAL_DRAWS = 1000
_MOST_EXPLAINED = 2000
_IMPOSSIBLE = "a value or category that the model rules out"
_NO_COVARIATE = "not scored: a covariate is blank, new or impossible"
_BLANK = "not scored: it has blanks"


def unusual_rows(model: Model[Any], x: Any, *, alpha: float = 0.01, rng: Seed = None) -> UnusualRows:
    """Give each new row a tail probability, and name the columns that make a row unusual.

    The tail probability is the chance that a row like the training rows has as low a density, given any
    covariates. It is read from a summary of the training rows, so it does not rest on the model being right.
    A row with blanks gets the mean over several draws of them, which errs on the large side.

    Args:
        model: A fitted model from `discrepant.models`.
        x: Rows with the model's columns, and any covariates.
        alpha: The share of ordinary rows that may be called unusual.
        rng: A seed or a NumPy generator. The result's `seed` replays the run.

    Returns:
        `pvalues` for all rows, and the unusual `rows` with their columns.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> model = dt.models.GaussianGraph().fit(np.random.default_rng(0).normal(size=(1000, 3)))
        >>> result = dt.unusual_rows(model, [[0, 1, 0], [1, 0, 8]], rng=0)
        >>> [(row.row, row.columns) for row in result.rows]
        [(1, ('2',))]
    """
    require_fitted(model)
    if not isinstance(alpha, Real) or not 0 < float(alpha) < 1:
        raise InputError(f"alpha must lie strictly between 0 and 1, such as 0.01, not {alpha!r}.")
    density, seed = density_of(model), resolve_seed(rng)
    values, d = density.values(x, strict=False), len(density.names)
    blanks, impossible = np.isnan(values), density.impossible(values)
    pvalues, remarks = np.full(len(values), np.nan), np.full(len(values), "", object)
    remarks[blanks[:, :d].all(axis=1)] = _BLANK
    remarks[(blanks | impossible)[:, d:].any(axis=1)] = _NO_COVARIATE
    ruled_out = impossible[:, :d].any(axis=1)
    pvalues[ruled_out], remarks[ruled_out] = 0, _IMPOSSIBLE
    columns = {i: np.flatnonzero(impossible[i, :d]).tolist() for i in np.flatnonzero(ruled_out).tolist()}
    notes: list[Note] = []
    if len(usable := np.flatnonzero(remarks == "")):
        with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
            pvalues[usable], found = _scored(
                density, values[usable], alpha, np.random.default_rng(seed), notes
            )
        columns |= {int(usable[i]): names for i, names in found.items()}
        remarks[usable[np.isnan(pvalues[usable])]] = _BLANK
    for remark, why in (
        (_BLANK, "blanks that the model cannot draw"),
        (_NO_COVARIATE, "a blank, new or impossible covariate"),
    ):
        if n := int((remarks == remark).sum()):
            notes.append(Note(f"There is no tail probability for {count(n, 'row')} with {why}.", "doubt"))
    order = np.argsort(pvalues, kind="stable")[: np.count_nonzero(pvalues <= alpha)].tolist()
    rows = tuple(
        UnusualRow(i, float(pvalues[i]), tuple(density.names[j] for j in columns.get(i, ())), remarks[i])
        for i in order
    )
    warn_of_doubts(notes)
    return UnusualRows(
        model=type(model).__name__,
        alpha=float(alpha),
        pvalues=pvalues,
        remarks=tuple(remarks),
        n_scored=int(np.isfinite(pvalues).sum()),
        rows=rows,
        seed=seed,
        notes=tuple(notes),
    )


def _scored(
    density: Density, values: np.ndarray, alpha: float, rng: np.random.Generator, notes: list[Note]
) -> tuple[np.ndarray, dict[int, list[int]]]:
    """Return the tail probabilities of possible rows, and the columns of those that are unusual."""
    d, source = len(density.names), density.sampler(rng)
    x, draws = _prepared(density, values), source.rows(_USUAL_DRAWS)
    blanks = np.isnan(x)
    z = density.standardise_blanks(x, rng) if blanks.any() else density.standardise(x)
    if z.shape[1] > d:
        source = GivenCovariates(density, source, z[:, d:], rng)
    tails, doubts = tails_for_new_rows(density, source)
    notes += doubts

    def probabilities(z: np.ndarray) -> np.ndarray:
        return tails.probability(by_chunks(density.surprise, z))

    pvalues, gappy = np.full(len(z), np.nan), blanks.any(axis=1)
    if not gappy.all():
        pvalues[~gappy] = probabilities(z[~gappy])
    if gappy.any():
        with suppress(InputError):  # Only the graphs can draw a blank given the rest of its row.
            filled = np.array([density.complete(z[gappy], rng) for _ in range(_FILLINGS)])
            each = np.array(list(map(probabilities, filled)))
            # The columns are named from the most ordinary filling, so that no draw gets the blame.
            pvalues[gappy], z[gappy] = each.mean(axis=0), filled[each.argmax(axis=0), np.arange(gappy.sum())]
    n = np.count_nonzero(pvalues <= alpha)
    if n > _MOST_EXPLAINED:
        notes.append(Note(f"Columns are named for the {_MOST_EXPLAINED:,} most unusual rows only."))
    worst = np.argsort(pvalues, kind="stable")[: min(n, _MOST_EXPLAINED)]
    found = culprits(density, tails, z[worst], ~blanks[worst], draws)
    return pvalues, dict(zip(worst.tolist(), found, strict=True))


def _prepared(density: Density, values: np.ndarray) -> np.ndarray:
    """Return the rows x. Normal scores stop at the training range, so a line extends them."""
    x = density.preparation.apply(values)[0].copy()
    for j, margin in enumerate(density.preparation.margins[: len(density.names)]):
        if margin:
            beyond = values[:, j] - values[:, j].clip(margin.values[0], margin.values[-1])
            x[:, j] += beyond * np.ptp(margin.scores) / np.ptp(margin.values)
    return x
