"""From a fit and a user's table to complete, independent rows and the density that they should follow."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._errors import InputError
from .._inference.autocorrelation import correlation_times
from .._notes import Note
from .._sources.frame import Frame
from .._sources.source import as_frame
from .._table.roles import Roles
from ..models._density import Density
from ..models._dependence import infer_dependence, number_columns, typed_table
from ..models._graphs.gaussian import GaussianDensity
from ..models._graphs.network import GraphDensity
from ..models._hidden.draws import draw_unseen
from ..models._rows import ModelRows, in_memory
from ..models._sampling.integrable import NotIntegrableError
from .latent import normal_scores, rank_bounds
from .plan import FEWEST_ROWS, most_rows
from .rounding import unround

# Rows of a series this many correlation times apart correlate at about 0.05.
_TIMES_APART = 1.5
# If more than this share of a column's pairs are tied, ties weaken its fitted correlations noticeably.
_TIED_PAIRS = 0.01
_DRAWN_BLANKS = Note(
    "Blanks were drawn from the model, so a misfit in the values that they hide goes unseen."
)

_AS_MANY = Note(
    "These rows differ from the training rows, though they are as many. If they are the same "
    "rows after rounding, pass same_rows=True (--same-rows)."
)
_RELAXED = Note(
    "A fixed penalty shrinks the weights on purpose, which is no misfit. So the edges that it chose were "
    "tested with their weights fitted freely."
)
_SHRUNK = Note(
    "A fixed penalty shrinks the weights on purpose, and on fresh rows that counts against the fit. To ask "
    "about the family and the edges, check the training rows, or fit these."
)
_FRESH_TIES = Note(
    "Ties weaken the correlations of a fit to ranks, so its weights cannot be checked on fresh rows. They "
    "were fitted again to these. To test whether they have changed, use compare_networks."
)


class CheckInput(NamedTuple):
    density: Density
    x: np.ndarray
    same_rows: bool  # whether the user's model was fitted to these rows
    refitted: bool  # whether `density` was, though the user's model was not
    shrunk: bool  # whether a penalty's shrinkage counts against the density
    notes: list[Note]


def needs_table(density: Density, groups: Any, ordered: bool) -> bool:
    """Whether a check needs more of a table than complete numbers in the model's columns."""
    fitted = density.preparation
    has_units = groups is not None or ordered or fitted.groups is not None or fitted.ordered
    has_blanks = density.settings.get("incomplete", "error") != "error"
    has_weights = fitted.weights is not None or fitted.counts is not None
    return bool(has_units or has_blanks or has_weights or fitted.given or density.CATEGORIES)


def read_rows(density: Density, source: Any, roles: Roles) -> ModelRows:
    """Read the rows to check, with their units or else with any dependence that they show."""
    if density.preparation.log_ratios:
        raise InputError(
            "A fit of log-ratios cannot be checked, as it describes amounts that the table does not "
            "show. To compare its draws with the shares, pass both to `compare`."
        )
    infer = roles.infers_design and not density.preparation.independent
    if needs_table(density, roles.groups, roles.ordered):
        rows = density.read(source, roles.groups, roles.ordered, infer=infer, against_model=True)
    else:
        source = source if isinstance(source, np.ndarray) else as_frame(source, "x")
        x = density.rows(source)
        rows = density.denoised(in_memory(x, density.names))
        if infer:
            table = typed_table(source, density.names) if isinstance(source, Frame) else None
            dependence = infer_dependence(x, number_columns(density.names), table, against_model=True)
            rows = replace(rows, dependence=dependence)
    if rows.n < FEWEST_ROWS:
        raise InputError(f"A check needs at least {FEWEST_ROWS} rows, and there are {rows.n}. Add rows.")
    return rows


def _independent(rows: ModelRows, rng: np.random.Generator) -> tuple[np.ndarray, list[Note]]:
    """The numbers of some rows that do not depend on each other, shuffled if they are not all."""
    if rows.units is None:
        return np.arange(rows.n), []
    grouped = rows.groups is not None
    if grouped:
        shuffled = rng.permutation(rows.n)
        kept, which = shuffled[np.unique(rows.units[shuffled], return_index=True)[1]], "one from each group"
    else:
        time = rows.dependence.time if rows.dependence else correlation_times(rows.whole()).max()
        step = math.ceil(_TIMES_APART * (time or 1))
        step = min(step, rows.n // FEWEST_ROWS) if rows.dependence else step
        kept, which = np.arange(0, rows.n, step), f"one in every {step:,}"
    # A design that the user did not ask for must not cause a refusal.
    if len(kept) < FEWEST_ROWS and not rows.dependence:
        raise InputError(
            f"This fit cannot be checked. A check needs {FEWEST_ROWS} independent rows, and taking {which} "
            f"leaves {len(kept)}. Add {'groups' if grouped else 'a longer series'}."
        )
    text = f"A check needs independent rows, so it took {which}: {len(kept):,} of {rows.n:,}."
    return kept, [Note(text)]


def _has_ties(x: np.ndarray) -> bool:
    for column in x.T:
        counts = np.unique(column[~np.isnan(column)].round(9), return_counts=True)[1]
        if counts @ (counts - 1) > _TIED_PAIRS * counts.sum() ** 2:
            return True
    return False


def _is_shrunk(density: Density) -> bool:
    """Whether a penalty that the user fixed shrinks a density which can be drawn from."""
    if (
        not isinstance(density, GraphDensity)
        or not density.penalty
        or isinstance(density.settings["penalty"], str)
    ):
        return False
    try:
        density.require_integrable()
    except NotIntegrableError:
        return False
    return True


def _completed(
    prepared: CheckInput, rows: ModelRows, kept: np.ndarray, rng: np.random.Generator
) -> CheckInput:
    """Replace ranks and blanks by draws from the model that agree with them."""
    density, values, design = prepared.density, rows.with_blanks(), rows.covariates
    assert isinstance(density, GaussianDensity)
    ranked, notes = bool(density.preparation.margins), list(prepared.notes)
    if design is not None:
        values = values + design @ density.preparation.slopes
    refitted = ranked and not prepared.same_rows and _has_ties(values)
    if ranked:
        low, high = rank_bounds(values)
        notes += [_FRESH_TIES] if refitted else []
    else:
        values = unround(values, density.domain, rng)[0]
        low, high = np.where(np.isnan(values), -np.inf, values), np.where(np.isnan(values), np.inf, values)
    if rows.blanks is not None:
        notes.append(_DRAWN_BLANKS)
    most = most_rows(density)
    if len(kept) > most:
        notes.append(Note(f"The test used {most:,} of the {len(kept):,} rows, chosen at random."))
        kept = rng.choice(kept, most, replace=False)
    density.require_integrable()
    refit, design = prepared.same_rows or refitted, None if design is None else design[kept]
    density, x = draw_unseen(density, (low[kept], high[kept]), design, refit, rng)
    if ranked:
        x = density.in_user_units(normal_scores(x))
        density = density.refit(x) if refit else density
    return prepared._replace(density=density, x=x, refitted=refitted, notes=notes)


def _filled(prepared: CheckInput, x: np.ndarray, rng: np.random.Generator) -> CheckInput:
    """Draw the blanks of x from the model. If it was fitted to these rows, it is fitted to the draws too."""
    density, d = prepared.density, len(prepared.density.names)
    z = density.standardise_blanks(x, rng)
    z[:, :d] = unround(z[:, :d], density.domain, rng)[0]
    x = density.in_user_units(density.complete(z, rng))
    density = density.refit(x) if prepared.same_rows else density
    return prepared._replace(density=density, x=x, notes=[*prepared.notes, _DRAWN_BLANKS])


def prepare_input(
    density: Density, rows: ModelRows, same_rows: bool | None, rng: np.random.Generator
) -> CheckInput:
    x, (kept, notes) = rows.whole(), _independent(rows, rng)
    if same_rows is None:
        same_rows = density.was_fitted_to(x)
        if not same_rows and rows.n == density.n_rows:
            notes.append(_AS_MANY)
    shrunk = _is_shrunk(density)
    if shrunk and same_rows:
        # With "ebic", a refit chooses edges at the penalty and then frees their weights.
        density = replace(density, settings=density.settings | {"penalty": "ebic"})
        density = density.refit(x) if rows.blanks is None else density
    if shrunk:
        notes.append(_RELAXED if same_rows else _SHRUNK)
    if not same_rows:
        # The training rows are not at hand. They are taken to be as dependent, and as incomplete, as these.
        worth = len(kept) / rows.n if density.preparation.has_units else 1.0
        worth *= 1.0 if rows.blanks is None else (1 - rows.blanks.mean()) ** 2
        density = replace(density, n_rows=math.ceil(worth * density.n_rows))

    prepared = CheckInput(density, x[kept], bool(same_rows), False, shrunk and not same_rows, notes)
    if rows.blanks is not None and not isinstance(density, GaussianDensity):
        return _filled(prepared, rows.with_blanks()[kept], rng)
    if density.preparation.margins or rows.blanks is not None:
        return _completed(prepared, rows, kept, rng)
    return prepared
