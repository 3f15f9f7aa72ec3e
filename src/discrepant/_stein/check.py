"""`check`: a Stein test that allows for fitting, and a comparison with the model's draws."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from .._arguments import Seed, check_level, resolve_seed
from .._engine.workers import Threads, one_blas_thread
from .._errors import DiscrepantWarning, InputError
from .._inference.autocorrelation import looks_autocorrelated
from .._inference.pvalues import combine, log_mean_exp, step_down, surprise
from .._io.table import Column, Table
from .._twosample.compare import compare_columns
from .._twosample.results import ColumnResult
from ..models._base import Model, density_of
from ..models._sampling import Sampler, unmixed
from ..models._sampling.diagnostics import Diagnostics
from ..models._sampling.integrable import NotIntegrableError
from .calibration import Statistics, parametric_bootstrap, sign_bootstrap
from .plan import CORRECTED, FEWEST_ROWS, HELD_OUT, PARAMETRIC, Plan, plan
from .results import CheckResult, ColumnCheck

# The Stein test's share of alpha. The comparison with draws has the rest.
_STEIN_SHARE = 0.8
# Within the Stein test: the kernels together, the columns' shapes, and their dependence.
_WEIGHTS = (0.6, 0.25, 0.15)
_MOST_COMPARED_ROWS = 2_000
# Against fresh rows, few enough draws that their own noise covers the error of the fit.
_TRAINING_ROWS_PER_DRAW = 6
_REFITS = 199


class _Comparison(NamedTuple):
    pvalue: float | None = None
    columns: dict[str, ColumnResult] = {}  # noqa: RUF012
    diagnostics: Diagnostics | None = None


def _compare_with_draws(
    chosen: Plan,
    source: Sampler,
    same_rows: bool,
    n_resamples: int,
    alpha: float,
    rng: Any,
    n_jobs: int | None,
) -> _Comparison:
    model, z = chosen.model, chosen.z[:_MOST_COMPARED_ROWS]
    count = len(z)
    if not same_rows and chosen.method != HELD_OUT:
        count = min(count, max(model.n_rows // _TRAINING_ROWS_PER_DRAW, 8))
    draws, diagnostics = source.draw(count)
    if not diagnostics.mixed:
        return _Comparison(diagnostics=diagnostics)
    values = model.in_user_units(np.concatenate([draws, z]))
    table = Table(tuple(Column(name, "number") for name in model.names), values, (count, len(z)))
    pvalue, columns = compare_columns(table, n_resamples, alpha, rng, n_jobs)
    return _Comparison(pvalue, {column.name: column for column in columns}, diagnostics)


def _merged(stein: float, samples: float | None) -> float:
    # Rounded, so that a p-value of exactly alpha is not pushed past it.
    return (
        stein if samples is None else round(min(stein / _STEIN_SHARE, samples / (1 - _STEIN_SHARE), 1.0), 12)
    )


def stein_evidence(statistics: Statistics) -> tuple[np.ndarray, float]:
    """All the Stein statistics as one, and its p-value."""
    ladder, (shape, dependence, _) = statistics
    counts = [len(ladder), len(shape), len(shape)]
    values = np.vstack([ladder, shape, dependence])
    return combine(values, 1e-12 * np.abs(values).max(axis=1), np.repeat(np.divide(_WEIGHTS, counts), counts))


def _columns(
    names: tuple[str, ...], statistics: Statistics, comparison: _Comparison, overall: float, alpha: float
) -> tuple[ColumnCheck, ...]:
    shape, dependence, partners = statistics.columns
    surprises = np.stack([surprise(shape), surprise(dependence)])
    evidence = log_mean_exp(surprises)
    stein = (1 + step_down(evidence)) / evidence.shape[1]
    found = []
    for j in np.argsort(-evidence[:, 0], kind="stable"):
        margin = comparison.columns.get(names[j])
        # Nothing is named more firmly than the verdict itself.
        pvalue = max(_merged(float(stein[j]), margin.pvalue if margin else None), overall)
        if pvalue > alpha:
            summary = "no clear fault"
        elif margin and margin.pvalue <= alpha:
            summary = margin.summary
        elif surprises[1, j, 0] > surprises[0, j, 0]:
            summary = f"depends on {names[partners[j]]} in a way that the model misses"
        else:
            summary = "has another shape than in the model" + ", given the other columns" * (len(names) > 1)
        histogram = margin._histogram if margin else None
        found.append(ColumnCheck(names[j], pvalue, pvalue <= alpha, summary, histogram))
    return tuple(sorted(found, key=lambda column: column.pvalue))


def _check_arguments(model: Any, same_rows: Any, n_resamples: int, alpha: float) -> None:
    if not isinstance(model, Model):
        raise InputError(
            f"model must be a fitted model from discrepant.models, not {type(model).__name__}. Open a saved "
            f"one with discrepant.load. For a density of your own, use ksd_test."
        )
    if not model.__sklearn_is_fitted__():
        raise InputError(f"This {type(model).__name__} is not fitted yet. Call `fit` first.")
    if not (same_rows is None or isinstance(same_rows, bool | np.bool_)):
        raise InputError(f"same_rows must be True, False or None, not {same_rows!r}.")
    check_level(alpha, n_resamples)
    if 1 / (1 + n_resamples) / _STEIN_SHARE > alpha:
        raise InputError(
            f"Too few resamples: the Stein test gets {_STEIN_SHARE} of alpha={alpha}, which {n_resamples} "
            f"cannot reach. Use at least {math.ceil(1 / (_STEIN_SHARE * alpha))} resamples, or raise alpha."
        )


def check(
    model: Any,
    x: Any,
    *,
    same_rows: bool | None = None,
    n_resamples: int = 999,
    alpha: float = 0.05,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> CheckResult:
    """Test whether a fitted model fits independent rows, and name the columns that it gets wrong.

    A Stein test, calibrated for the fitting, gets 0.8 of alpha. Gradients cannot reveal wrong weights on
    separated modes, so a comparison of the rows with the model's draws gets the rest. The level is
    approximate. The result's `question` and `method` say what was tested, and how.

    Args:
        model: A fitted model from `discrepant.models`.
        x: The rows that it was fitted to, or fresh ones: an array, a data frame or the path of a file.
        same_rows: Whether the model was fitted to these rows. By default a fingerprint of its training rows
            decides. Pass True if they have since been rounded or thinned.
        n_resamples: The number of resamples. Where each needs a refit, at most 199 are made, or as many
            as a small alpha needs.
        alpha: The false-alarm rate to allow.
        rng: A seed or a NumPy generator. The result's `seed` replays the run.
        n_jobs: The most threads to use. The default is every core.
    """
    _check_arguments(model, same_rows, n_resamples, alpha)
    family, model = type(model).__name__, density_of(model)
    seed, threads, rows = resolve_seed(rng), Threads(n_jobs), model.rows(x)
    if len(rows) < FEWEST_ROWS:
        raise InputError(f"A check needs at least {FEWEST_ROWS} rows, and there are {len(rows)}. Add rows.")
    planning, drawing, signing, comparing = np.random.default_rng(seed).spawn(4)
    notes, doubts = [], []
    if same_rows is None:
        same_rows = model.was_fitted_to(rows)
        if not same_rows and len(rows) == model.n_rows:
            notes.append(
                "These rows differ from the training rows, though they are as many. If they are the same "
                "rows after rounding, pass same_rows=True (--same-rows)."
            )
    same_rows = bool(same_rows)
    if looks_autocorrelated(rows):
        doubts.append(
            "Neighbouring rows resemble each other. If they form a time series or come in groups, this "
            "p-value is too small, as `check` needs independent rows. If they were only sorted, it stands."
        )

    def open_sampler(model: Any) -> Sampler | None:
        try:
            return model.sampler(drawing)
        except NotIntegrableError as error:
            doubts.append(f"The rows were not compared with draws. {error}")
            return None

    with one_blas_thread():
        source = open_sampler(model)
        chosen = plan(model, rows, same_rows, source is not None, planning)
        if source and chosen.method == HELD_OUT and chosen.model is not model:
            source = open_sampler(chosen.model)
        comparison = _Comparison()
        if source:
            comparison = _compare_with_draws(chosen, source, same_rows, n_resamples, alpha, comparing, n_jobs)
        if source and chosen.method == PARAMETRIC:
            count = min(n_resamples, max(_REFITS, math.ceil(5 / alpha) - 1))
            statistics = parametric_bootstrap(chosen.model, chosen.z, same_rows, source, count, threads)
        else:
            fitted_to = ("these" if same_rows else "other") if chosen.method == CORRECTED else None
            trusted = None if comparison.pvalue is None else source
            statistics = sign_bootstrap(
                chosen.model, chosen.z, fitted_to, n_resamples, signing, threads, trusted
            )

    diagnostics = comparison.diagnostics
    if diagnostics and not diagnostics.mixed:
        effect = "The p-value rests on them" if chosen.method == PARAMETRIC else "They were left out"
        doubts.append(f"{unmixed(diagnostics)} {effect}, and wrong weights on modes would go unseen.")
    if comparison.pvalue is not None and 1 / (1 + n_resamples) / (1 - _STEIN_SHARE) > alpha * (1 + 1e-9):
        notes.append("With so few resamples, the comparison with the model's draws can never reject.")
    for doubt in doubts:
        warnings.warn(doubt, DiscrepantWarning, stacklevel=2)
    evidence, stein_pvalue = stein_evidence(statistics)
    pvalue = _merged(stein_pvalue, comparison.pvalue)
    return CheckResult(
        method=chosen.method,
        statistic=float(evidence[0]),
        pvalue=pvalue,
        reject=bool(pvalue <= alpha),
        alpha=float(alpha),
        exact=False,
        n_resamples=len(evidence) - 1,
        seed=seed,
        notes=(*doubts, *notes, *chosen.notes),
        null_distribution=evidence[1:],
        question="density" if chosen.method == HELD_OUT else "family",
        same_rows=same_rows,
        model=family,
        n=len(chosen.z),
        stein_pvalue=stein_pvalue,
        samples_pvalue=comparison.pvalue,
        columns=_columns(model.names, statistics, comparison, pvalue, float(alpha)),
        r_hat=diagnostics.r_hat if diagnostics else None,
        effective_size=diagnostics.effective_size if diagnostics and diagnostics.r_hat else None,
    )
