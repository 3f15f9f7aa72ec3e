"""What lies behind an estimated change: the columns that shifted, and the weak segments that grew."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from ..._explain.histogram import histogram
from ..._explain.rules import Rule, describe, find_rule
from ..._explain.sentences import summary
from ..._inference.flips import effective_rows
from ..._table.table import ITEM_KINDS, Column
from ..._table.tally import Pooled, Tally
from .bins import Bins
from .estimator import MOST_UNCOVERED, Forecast
from .metrics import UndefinedError
from .results import ColumnImpact, WeakSegment
from .rows import Rows

_BINS = 24
_MOST_COLUMNS, _MOST_SEGMENTS = 8, 3
_LEVEL = 0.01  # for naming any column that has not shifted
_CORE = 0.1  # the share of the current rows, those that add the most error, which a segment starts from
_SEARCHED_ROWS = 10_000
_CERTAIN = 20.0  # a surprise, -log p, that leaves a sentence in no doubt
_GROWN = 1.1
_CLEARLY_WEAK = 3  # standard errors


class Step(NamedTuple):
    """One feature that the reference was matched on: how far apart the tables still were, and the effect."""

    feature: int
    distance: float
    effect: float


def matching_steps(forecast: Forecast, metric: str) -> list[Step]:
    """Reweight the reference to the batch one feature at a time, always by the one that differs most.

    A column that only followed another has no difference left by its turn. The model's outputs come last,
    so they get only what no input accounts for.
    """
    estimator, batch = forecast.estimator, forecast.batch
    reference, features = estimator.reference, np.r_[estimator.reference.features, batch.features]
    codes = Bins.of(features, estimator.is_category, _BINS)(features).T.copy()
    before, after = codes[:, : len(reference)], codes[:, len(reference) :]
    wanted = [np.bincount(column, batch.shares, _BINS + 2) for column in after]
    weight, steps = reference.shares, list[Step]()

    def measure() -> float:
        return estimator.problem.measure(metric, weight[:, None] * estimator.outcomes, reference).value

    def mismatch(c: int) -> tuple[float, float]:
        """Return the chi-square less its mean, or 0 within chance, and the total variation."""
        held = np.bincount(before[c], weight, _BINS + 2)
        squares = np.bincount(before[c], weight**2, _BINS + 2)
        used, gap = held + wanted[c] > 0, held - wanted[c]
        typical = np.divide(squares, held, out=np.full(len(held), weight @ weight), where=held > 0)
        variance = (held + wanted[c]) / 2 * (typical + 1 / effective_rows(batch.weight))
        statistic, degrees = (gap[used] ** 2 / variance[used]).sum(), max(used.sum() - 1, 1)
        is_clear = chdtrc(degrees, statistic) * len(codes) <= _LEVEL
        return statistic - degrees if is_clear else 0.0, float(np.abs(gap).sum() / 2)

    value, n_inputs = measure(), reference.inputs.shape[1]
    for waiting in (list(range(n_inputs)), list(range(n_inputs, len(codes)))):
        for _ in range(min(len(waiting), _MOST_COLUMNS)):
            (excess, distance), c = max((mismatch(c), c) for c in waiting)
            if excess <= 0:
                break
            waiting.remove(c)
            if wanted[c][np.bincount(before[c], weight, _BINS + 2) == 0].sum() > MOST_UNCOVERED:
                return [*steps, Step(c, distance, 0.0)]  # No weights can match this one.
            for matched in [c, *(step.feature for step in steps), c]:
                held = np.bincount(before[matched], weight, _BINS + 2)
                weight = weight * (wanted[matched] / np.maximum(held, 1e-300))[before[matched]]
                weight = weight / (weight.sum() or 1)
            try:
                earlier, value = value, measure() if weight.any() else value
            except UndefinedError:
                earlier = value
            steps.append(Step(c, distance, value - earlier))
    return steps


def column_impacts(
    forecast: Forecast, steps: Sequence[Step], columns: Sequence[Column]
) -> tuple[ColumnImpact, ...]:
    """Add up the steps by column, and describe each shift. `columns` holds that of each feature."""
    effects: dict[str, float] = {}
    for step in steps:
        name = columns[step.feature].name
        effects[name] = effects.get(name, 0.0) + step.effect
    impacts, tables = [], (forecast.estimator.reference, forecast.batch)
    for name in effects:
        c = [column.name for column in columns].index(name)
        if columns[c].kind in ITEM_KINDS:
            impacts.append(ColumnImpact(name, effects[name], f"other kinds of {columns[c].kind}"))
            continue
        pooled = Pooled.of(*(Tally.of(rows.features[rows.representatives, c]) for rows in tables))
        impacts.append(
            ColumnImpact(name, effects[name], _sentence(columns[c], pooled), histogram(columns[c], pooled))
        )
    return tuple(impacts)


def _sentence(column: Column, pooled: Pooled) -> str:
    """Describe a column that is known to have shifted, by its blanks or its values as they moved more."""
    blanks = float(np.ptp(pooled.missing / pooled.sizes))
    shares = pooled.below[:2] / np.maximum(pooled.present, 1)[:, None]
    values = float(np.abs(shares[0] - shares[1]).max()) if pooled.present.all() else 0.0
    evidence = dict.fromkeys(("missing", "location", "ties", "spread", "shape"), 0.0)
    if 2 * blanks > values:
        evidence["missing"] = _CERTAIN
    if 2 * values > blanks:
        # A median says little of a few codes, and nothing where it stayed.
        has_moved = len(pooled.values) > _BINS and np.ptp(
            [pooled.quantiles(s, np.array([0.5])) for s in (0, 1)]
        )
        evidence["location" if has_moved else "shape"] = _CERTAIN
    return summary(column, pooled, evidence, max(values, blanks), False)


def _is_weaker(rows: np.ndarray, others: np.ndarray, reference: Rows, errors: np.ndarray) -> bool:
    """Whether the errors of some rows of the reference are clearly larger than those of others."""
    if not (rows.any() and others.any()):
        return False
    means = [np.average(errors[r], weights=reference.weight[r]) for r in (rows, others)]
    noise = sum(1 / effective_rows(reference.weight[r]) for r in (rows, others)) ** 0.5
    return bool(means[0] - means[1] > _CLEARLY_WEAK * noise * errors[rows | others].std())


def _pruned(rule: Rule, reference: Rows, errors: np.ndarray) -> Rule:
    """Drop the conditions that only say where the rows grew, and not where the model is weak."""
    for condition in reversed(rule.conditions):
        wider = rule._replace(conditions=tuple(c for c in rule.conditions if c is not condition))
        inside = rule.holds(reference.inputs)
        if wider.conditions and not _is_weaker(
            inside, wider.holds(reference.inputs) & ~inside, reference, errors
        ):
            rule = wider
    return rule


def weak_segments(forecast: Forecast, columns: tuple[Column, ...]) -> tuple[WeakSegment, ...]:
    """Find rules for the rows that are both new and likely to be wrong, and keep those that hold up."""
    estimator, batch = forecast.estimator, forecast.batch
    problem, reference = estimator.problem, estimator.reference
    errors = problem.errors(reference, estimator.outcomes)
    usual = reference.shares @ errors
    added = forecast.weights.new * (problem.errors(batch, forecast.on_batch) - usual)
    before, after = (rows.representatives[:: len(rows) // _SEARCHED_ROWS + 1] for rows in (reference, batch))
    segments = []
    for _ in range(_MOST_SEGMENTS if columns else 0):
        core = after[np.argsort(-added[after], kind="stable")[: int(_CORE * len(after))]]
        core = core[added[core] > 0]
        if not (len(core) and len(before)):
            break
        rule = find_rule(columns, batch.inputs[core], batch.inputs[after], reference.inputs[before])
        rule = _pruned(rule, reference, errors)
        inside, now_inside = rule.holds(reference.inputs), rule.holds(batch.inputs)
        if rule.evidence <= 0 or inside.all() or not inside.any():
            break
        error, elsewhere = (np.average(errors[r], weights=reference.weight[r]) for r in (inside, ~inside))
        shares = float(reference.shares @ inside), float(batch.shares @ now_inside)
        if _is_weaker(inside, ~inside, reference, errors) and shares[1] > _GROWN * shares[0]:
            words = describe(rule, columns, np.r_[reference.inputs, batch.inputs])
            segments.append(WeakSegment(words, *shares, float(error), float(elsewhere)))
        before, after = before[~inside[before]], after[~now_inside[after]]
    return tuple(segments)
