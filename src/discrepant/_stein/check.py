"""`check`: a Stein test that allows for fitting, and a comparison with the model's draws."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._arguments import Resampling, Seed
from .._engine.workers import Threads, one_blas_thread
from .._errors import InputError
from .._explain.results import ColumnResult
from .._inference.pvalues import combine, log_mean_exp, step_down_pvalues, surprise
from .._notes import Note, design_note, warn_of_doubts
from .._table.roles import Roles
from .._table.table import Column, Table
from .._tasks.compare.compare import compare_columns
from ..models._base import Model, density_of
from ..models._density import Density, RegularDensity
from ..models._graphs.mixed.density import MixedDensity
from ..models._rows import ModelRows
from ..models._sampling import GivenCovariates, Sampler, unmixed
from ..models._sampling.diagnostics import Diagnostics
from ..models._sampling.integrable import NotIntegrableError
from .calibration import (
    corrected_bootstrap,
    parametric_bootstrap,
    parametric_moments,
    sign_bootstrap,
    signed_moments,
)
from .columns import SteinStatistics
from .estimation import fit_error
from .inputs import CheckInput, prepare_input, read_rows
from .moments import KINDS
from .plan import CORRECTED, FEWEST_ROWS, HELD_OUT, PARAMETRIC, CheckPlan, plan
from .points import points_of
from .results import CheckResult, ColumnCheck
from .signs import ROUND_OFF, Signs

# The Stein test's share of alpha. The comparison with draws has the rest.
_STEIN_SHARE = 0.8
# Within the Stein test: the kernels together, the columns' shapes, and their dependence.
_WEIGHTS = (0.6, 0.25, 0.15)
_MOST_COMPARED_ROWS = 2_000  # Wrong weights on modes are plain by then, and draws are costly.
# Fresh rows are compared with so few draws that the draws' noise outweighs the error of the fit.
_TRAINING_ROWS_PER_DRAW, _FEWEST_DRAWS = 6, 8
# Refits are slow, so there are only this many, or for a small alpha enough to expect five in its tail.
_REFITS, _REFITS_IN_TAIL = 199, 5


class _Comparison(NamedTuple):
    pvalue: float | None = None
    columns: tuple[ColumnResult, ...] = ()
    diagnostics: Diagnostics | None = None


def _pooled(density: Density, draws: np.ndarray, z: np.ndarray) -> tuple[tuple[Column, ...], np.ndarray]:
    """The types and the values of the draws and then of the rows."""
    pooled = np.concatenate([draws, z])[:, : len(density.names)]
    values = density.in_user_units(pooled)
    if isinstance(density, MixedDensity):
        return density.columns, np.where(density.features.levels, pooled, values)
    if density.domain.kind == "simplex" and not z.all():
        # Zeros show that the shares are rounded, about as finely as the least one. Draws are not.
        step = z[z > 0].min()
        values = np.maximum(np.round(values / step), 1) * step
    return tuple(Column(name, "number") for name in density.names), values


def _compare_with_draws(
    chosen: CheckPlan, source: Sampler, resampling: Resampling, rng: np.random.Generator, n_jobs: int | None
) -> _Comparison:
    density, z = chosen.density, chosen.z[:_MOST_COMPARED_ROWS]
    count = len(z)
    if not chosen.same_rows and chosen.method != HELD_OUT:
        count = min(count, max(density.n_rows // _TRAINING_ROWS_PER_DRAW, _FEWEST_DRAWS))
    draws, diagnostics = source.draw(count)
    if not diagnostics.mixed:
        return _Comparison(diagnostics=diagnostics)
    table = Table(*_pooled(density, draws, z), (count, len(z)))
    pvalue, columns = compare_columns(table, resampling.n_resamples, resampling.alpha, rng, n_jobs)
    return _Comparison(pvalue, columns, diagnostics)


def resample(
    chosen: CheckPlan,
    source: Sampler | None,
    resampling: Resampling,
    rng: np.random.Generator,
    threads: Threads,
) -> SteinStatistics:
    density, z = chosen.density, chosen.z
    if source and chosen.method == PARAMETRIC:
        count = min(resampling.n_resamples, max(_REFITS, math.ceil(_REFITS_IN_TAIL / resampling.alpha) - 1))
        if density.domain.kind in KINDS:
            return parametric_moments(density, z, chosen.same_rows, source, count, rng)
        return parametric_bootstrap(density, z, chosen.same_rows, source, count, threads)
    signs = Signs.draw(len(z), resampling.n_resamples, rng)
    if density.domain.kind in KINDS:
        return signed_moments(density, z, signs, rng)
    if chosen.method != CORRECTED:
        return sign_bootstrap(points_of(density, z), signs, None, threads)
    assert isinstance(density, RegularDensity)
    if chosen.same_rows:
        return corrected_bootstrap(density, z, signs, threads)
    # The error of fitting gets signs of its own, on draws that stand in for the training rows.
    weights = Signs.draw(len(z), resampling.n_resamples, rng).values * np.sqrt(len(z) / density.n_rows)
    weights[:, 0] = 0
    points, training = points_of(density, z), source.rows(len(z)) if source else z
    fit = fit_error(density, z, points, Signs(signs.offsets, weights), training)
    return sign_bootstrap(points, signs, fit, threads)


def _merged(stein: float, samples: float | None) -> float:
    if samples is None:
        return stein
    # Rounded, so that a p-value of exactly alpha is not pushed past it.
    return round(min(stein / _STEIN_SHARE, samples / (1 - _STEIN_SHARE), 1.0), 12)


def stein_evidence(statistics: SteinStatistics) -> tuple[np.ndarray, float]:
    """Combine all the Stein statistics into one, and return it with its p-value."""
    parts = statistics.joint, statistics.shape, statistics.dependence
    values, counts = np.vstack(parts), [len(part) for part in parts]
    weights = np.repeat(np.divide(_WEIGHTS, counts), counts)
    return combine(values, ROUND_OFF * np.abs(values).max(axis=1), weights)


def _columns(
    names: tuple[str, ...], statistics: SteinStatistics, comparison: _Comparison, overall: float, alpha: float
) -> tuple[ColumnCheck, ...]:
    shape, dependence = surprise(statistics.shape), surprise(statistics.dependence)
    evidence = log_mean_exp(np.stack([shape, dependence]))
    stein = step_down_pvalues(evidence)
    margins, checks = {column.name: column for column in comparison.columns}, []
    for j in np.argsort(-evidence[:, 0], kind="stable"):
        margin = margins.get(names[j])
        # No column gets a smaller p-value than the whole test.
        pvalue = max(_merged(float(stein[j]), margin.pvalue if margin else None), overall)
        if pvalue > alpha:
            summary = "no clear fault"
        elif margin and margin.pvalue <= alpha:
            summary = margin.summary
        elif dependence[j, 0] > shape[j, 0]:
            summary = f"depends on {names[statistics.partners[j]]} in a way that the model misses"
        else:
            given = ", given the other columns" if len(names) > 1 else ""
            summary = f"has another shape than in the model{given}"
        histogram = margin._histogram if margin else None
        checks.append(ColumnCheck(names[j], pvalue, pvalue <= alpha, summary, histogram))
    return tuple(sorted(checks, key=lambda column: column.pvalue))


def require_fitted(model: object) -> None:
    if not isinstance(model, Model):
        raise InputError(
            f"model must be a fitted model from discrepant.models, not {type(model).__name__}. Open a saved "
            f"one with discrepant.load. For a density of your own, use ksd_test."
        )
    if not model.__sklearn_is_fitted__():
        raise InputError(f"This {type(model).__name__} is not fitted yet. Call `fit` first.")


def _check_arguments(model: object, same_rows: object, resampling: Resampling) -> None:
    require_fitted(model)
    if not (same_rows is None or isinstance(same_rows, bool | np.bool_)):
        raise InputError(f"same_rows must be True, False or None, not {same_rows!r}.")
    alpha, n_resamples = resampling.alpha, resampling.n_resamples
    if _merged(1 / (1 + n_resamples), 1.0) > alpha:
        raise InputError(
            f"Too few resamples: the Stein test gets {_STEIN_SHARE} of alpha={alpha}, which {n_resamples} "
            f"cannot reach. Use at least {math.ceil(1 / (_STEIN_SHARE * alpha))} resamples, or raise alpha."
        )


def _notes_on_draws(comparison: _Comparison, method: str, resampling: Resampling) -> list[Note]:
    if comparison.diagnostics and not comparison.diagnostics.mixed:
        effect = "The p-value rests on them" if method == PARAMETRIC else "They were left out"
        text = f"{unmixed(comparison.diagnostics)} {effect}, and wrong weights on modes would go unseen."
        return [Note(text, "doubt")]
    if comparison.pvalue is not None and _merged(1.0, 1 / (1 + resampling.n_resamples)) > resampling.alpha:
        return [Note("With so few resamples, the comparison with the model's draws can never reject.")]
    return []


def _question(prepared: CheckInput, chosen: CheckPlan) -> str:
    if chosen.method == HELD_OUT or prepared.shrunk:
        return "density"
    return "copula" if prepared.density.preparation.margins else "family"


def _open_sampler(density: Density, rng: np.random.Generator, notes: list[Note]) -> Sampler | None:
    try:
        return density.sampler(rng)
    except NotIntegrableError as error:
        notes.append(Note(f"The rows were not compared with draws. {error}", "doubt"))
        return None


def check(
    model: Model,
    x: Any,
    *,
    same_rows: bool | None = None,
    groups: Any = None,
    ordered: bool = False,
    independent: bool = False,
    n_resamples: int = 999,
    alpha: float = 0.05,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> CheckResult:
    """Test whether a fitted model fits the rows, and name the columns that it gets wrong.

    A Stein test, calibrated for the fitting, gets 0.8 of alpha. Gradients cannot reveal wrong weights on
    separated modes, so a comparison of the rows with the model's draws gets the rest. The level is
    approximate. The result's `question` and `method` say what was tested, and how.

    Args:
        model: A fitted model from `discrepant.models`.
        x: The rows that it was fitted to, or fresh ones: an array, a data frame or the path of a file.
        same_rows: Whether the model was fitted to these rows. By default a fingerprint of its training rows
            decides. Pass True if they have since been rounded or thinned.
        groups: A column's name, or a label for each row. One row of each group is then tested. By default
            the column that the fit used.
        ordered: Whether the rows are a time series, which is then thinned. A fit with `ordered` implies it.
        independent: Take the rows as independent, whatever they look like. If neither the check nor the fit
            names a design, the rows themselves show whether they must be thinned.
        n_resamples: The number of resamples. Where each needs a refit, at most 199 are made, or as many
            as a small alpha needs.
        alpha: The false-alarm rate to allow.
        rng: A seed or a NumPy generator. The result's `seed` replays the run.
        n_jobs: The most threads to use. The default is every core.

    Returns:
        The verdict, and every column with the strongest evidence first.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> rng = np.random.default_rng(0)
        >>> x = np.column_stack([rng.normal(size=300), rng.exponential(size=300)])
        >>> result = dt.check(dt.models.GaussianGraph().fit(x), x, rng=0)
        >>> result.reject, result.columns[0].name
        (True, '1')

    References:
        Chwialkowski, Strathmann and Gretton (2016), A kernel test of goodness of fit.
        Key, Gretton, Briol and Fernandez (2025), Composite goodness-of-fit tests with kernels.
    """
    resampling, threads = Resampling.checked(alpha, n_resamples, rng), Threads(n_jobs)
    _check_arguments(model, same_rows, resampling)
    roles = Roles.checked(groups=groups, ordered=bool(ordered), independent=independent)
    rows, how = read_rows(density_of(model), x, roles), (same_rows, resampling, threads, n_jobs)
    result = _check_rows(model, rows, *how)
    if rows.dependence:
        try:
            thinned = _check_rows(model, rows.as_inferred(), *how)
        except InputError as error:
            result = replace(result, notes=(rows.dependence.not_allowed_for(error), *result.notes))
        else:
            note = design_note(rows.dependence.reason, thinned.pvalue, result.pvalue, resampling.alpha)
            result = replace(thinned, pvalue_if_independent=result.pvalue, notes=(note, *thinned.notes))
        subjects, time = rows.dependence.groups, rows.dependence.time
        worth = rows.n / (time or 1) if subjects is None else len(np.unique(subjects))
        if worth < FEWEST_ROWS and not result.reject:
            text = f"The rows are worth only about {worth:.0f} independent ones, too few to judge. Add rows."
            result = replace(result, conclusive=False, notes=(Note(text, "doubt"), *result.notes))
    warn_of_doubts(note for note in result.notes if isinstance(note, Note))
    return result


def _check_rows(
    model: Model,
    rows: ModelRows,
    same_rows: bool | None,
    resampling: Resampling,
    threads: Threads,
    n_jobs: int | None,
) -> CheckResult:
    """Run `check` under one design."""
    planning, drawing, signing, comparing, preparing = resampling.streams(5)
    with one_blas_thread():
        prepared = prepare_input(density_of(model), rows, same_rows, preparing)
        density, notes = prepared.density, prepared.notes
        source = _open_sampler(density, drawing, notes)
        chosen = plan(
            density, prepared.x, prepared.same_rows or prepared.refitted, source is not None, planning
        )
        if source and chosen.method == HELD_OUT and chosen.density is not density:
            source = _open_sampler(chosen.density, drawing, notes)
        covariates = chosen.z[:, len(density.names) :]
        if source and covariates.size:
            source = GivenCovariates(chosen.density, source, covariates, drawing)
        comparison = _Comparison()
        if source:
            comparison = _compare_with_draws(chosen, source, resampling, comparing, n_jobs)
        if comparison.pvalue is None and chosen.method != PARAMETRIC:
            source = None  # Chains that have not mixed cannot stand in for the training rows.
        statistics = resample(chosen, source, resampling, signing, threads)

    notes = chosen.notes + notes + _notes_on_draws(comparison, chosen.method, resampling)
    notes.sort(key=lambda note: note.kind != "doubt")
    evidence, stein_pvalue = stein_evidence(statistics)
    pvalue, diagnostics = _merged(stein_pvalue, comparison.pvalue), comparison.diagnostics
    return CheckResult(
        method=chosen.method,
        **resampling.outcome(evidence, pvalue),
        exact=False,
        notes=tuple(notes),
        question=_question(prepared, chosen),
        same_rows=prepared.same_rows,
        model=type(model).__name__,
        n=len(chosen.z),
        stein_pvalue=stein_pvalue,
        samples_pvalue=comparison.pvalue,
        columns=_columns(density.names, statistics, comparison, pvalue, resampling.alpha),
        r_hat=diagnostics.r_hat if diagnostics else None,
        effective_size=diagnostics.effective_size if diagnostics and diagnostics.r_hat else None,
    )
