"""Candidates in the order of their held-out likelihood, with intervals from the same resamples."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from .._errors import InputError
from .._progress import listening, track
from .._report.text import listed
from ..models._base import Model
from ..models._units import degrees_of_freedom, merged
from .held_out import HeldOut, held_out
from .results import Candidate
from .table import FoldedTable

_RESAMPLES, _MOST_UNITS = 4000, 400


def score_all(
    models: Mapping[str, Model[Any]], table: FoldedTable
) -> tuple[dict[str, HeldOut], dict[str, str]]:
    """Return the results that can be compared, and the reason for each other candidate."""
    scores, reasons = {}, {}
    for name in track(models, "Trying each family", len(models)):
        try:
            with listening(None):
                scores[name] = held_out(models[name], table)
        except InputError as error:
            reasons[name] = str(error)
    if not scores:
        return scores, reasons
    model = max(scores.values(), key=lambda score: (len(score.names), score.surface == table.surface))
    for name, score in list(scores.items()):
        if left_out := [column for column in model.names if column not in score.names]:
            reasons[name] = f"It leaves out {listed(left_out)}, which another candidate describes."
        elif score.surface != model.surface:
            own, other = (
                f"on the {s.surface}" if s.surface else "in every direction" for s in (score, model)
            )
            reasons[name] = f"It is a density {own}, which cannot be set against one {other}."
    return {name: score for name, score in scores.items() if name not in reasons}, reasons


def scored_rows(scores: Mapping[str, HeldOut]) -> np.ndarray:
    return ~np.isnan(np.sum([score.values for score in scores.values()], axis=0))


def ranked(scores: Mapping[str, HeldOut], units: np.ndarray | None) -> list[Candidate]:
    """Return the candidates, highest likelihood first.

    The intervals are percentiles of a Bayesian bootstrap of the units. With a standard error in their place,
    a candidate would tie because of the very rows that it predicts worst, since those widen its interval.
    """
    kept, rng = scored_rows(scores), np.random.default_rng(0)
    values = np.array([score.values[kept] for score in scores.values()])
    units = np.arange(kept.sum()) if units is None else np.unique(units[kept], return_inverse=True)[1]
    labels = merged(units, _MOST_UNITS)
    sizes, totals = np.bincount(labels), np.array([np.bincount(labels, row) for row in values])
    weights = rng.exponential(size=(len(sizes), _RESAMPLES))
    means, errors = values.mean(axis=1), np.array([score.error for score in scores.values()])
    noise = totals @ weights / (sizes @ weights) - means[:, None]
    noise += errors[:, None] * rng.standard_normal(noise.shape)
    # Percentiles are too narrow with few units, so they are widened to match Student's t.
    freedom = degrees_of_freedom(labels)
    tail = ndtr(stdtrit(freedom, 0.025) * math.sqrt(1 + 2 / freedom))
    order, candidates = np.argsort(-means, kind="stable").tolist(), []
    for i in order:
        name, rival = list(scores)[i], next((j for j in order if j != i), None)
        paired = noise[i] if rival is None else noise[i] - noise[rival]
        low, high = (means[i] + np.quantile(paired, [tail, 1 - tail])).tolist()
        tied = i == order[0] or bool(high >= means[order[0]] or math.isclose(means[i], means[order[0]]))
        size, error = scores[name].n_parameters, scores[name].error
        candidates.append(Candidate(name, float(means[i]), low, high, tied, size, error))
    return candidates


def simplest(candidates: list[Candidate], names: list[str]) -> Candidate:
    """Of the tied candidates, the one with the fewest parameters, and then the earliest in `names`."""
    tied = [each for each in candidates if each.tied]
    return min(tied, key=lambda each: (each.n_parameters or math.inf, names.index(each.name)))
