"""`choose_model`."""

import warnings
from collections.abc import Iterable, Mapping
from copy import copy
from inspect import signature
from typing import Any

from .._arguments import Seed, one_of, resolve_seed
from .._errors import DiscrepantWarning, InputError
from .._notes import Note, warn_of_doubts
from .._report.text import count, listed
from .._sources.frame import Frame
from .._sources.source import as_frame
from .._stein.check import check
from .._stein.results import CheckResult
from .._table.roles import Roles
from ..models._base import Model, checked_settings, fit_quietly
from ..models._graphs.gaussian import GaussianGraph
from .ranking import ranked, score_all, scored_rows, simplest
from .results import ModelChoice, Refusal
from .suitable import suitable_models
from .table import FoldedTable

_CHECK_RESAMPLES = 99  # The fewest with which both parts of a check can reject. Each may cost a refit.
_SHOWN_TYPES = (str, int, float, list, tuple)


def choose_model(
    x: Any,
    *,
    candidates: Iterable[Model[Any]] | Mapping[str, Model[Any]] | None = None,
    penalty: float | str = 0.0,
    incomplete: str = "error",
    groups: Any = None,
    ordered: bool = False,
    independent: bool = False,
    given: Any = (),
    ignore: Any = (),
    include: Any = (),
    rng: Seed = None,
) -> ModelChoice:
    """Find the family that best predicts held-out rows, fit it to all rows, and check it.

    Of the candidates that tie with the best, the one with the fewest parameters is chosen. A rounded value
    stands for all the values that round to it, so a density is never set against a probability. Subjects
    and blocks are held out whole, and are found as `fit` finds them.

    Args:
        x: An array, a data frame or the path of a file.
        candidates: Models to compare, or a dictionary of them by name. They are left as they are. By default
            the families that suit the columns.
        penalty: For the default graph families: a number, "cv" or "ebic".
        incomplete: What to do with rows that have blanks: "error", "drop" or "model". The candidates are
            compared on complete rows, and the setting then applies to the fit of the best.
        groups: A column's name, or a label for each row. Rows of one group may depend on each other.
        ordered: Whether the rows are a time series.
        independent: Take the rows as independent, whatever they look like.
        given: The names of covariates to adjust for.
        ignore: Columns to leave out.
        include: Columns to keep although they look like identifiers.
        rng: A seed or a NumPy generator, for the check.

    Returns:
        The fitted `best`, the ranked `candidates`, those that were `refused` and why, and the `check`.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> x = np.random.default_rng(0).exponential(size=(300, 2))
        >>> candidates = [dt.models.GaussianGraph(), dt.models.NonNegativeGraph(kind="sqrt")]
        >>> dt.choose_model(x, candidates=candidates, rng=0).chosen
        'NonNegativeGraph(kind=sqrt)'
    """
    roles = Roles.checked(
        ignore=ignore, include=include, given=given, groups=groups, ordered=ordered, independent=independent
    )
    choice = choose(as_frame(x, "x"), roles, candidates, penalty, incomplete, resolve_seed(rng))
    warn_of_doubts(note for note in (*choice.notes, *choice.fit.notes) if isinstance(note, Note))
    return choice


def choose(
    frame: Frame, roles: Roles, candidates: Any, penalty: float | str, incomplete: str, seed: int
) -> ModelChoice:
    """Choose without warnings, for callers that show the notes."""
    one_of(incomplete, "incomplete", ("error", "drop", "model"))
    checked_settings(GaussianGraph(penalty))
    if candidates is not None and penalty:
        raise InputError("penalty applies to the default candidates. Give each of your own its penalty.")
    models = None if candidates is None else named(candidates, incomplete)
    table = FoldedTable.read(frame, roles, incomplete)
    models = models or named(suitable_models(table, penalty), incomplete)
    scores, reasons = score_all(models, table)
    while scores:
        ranking = ranked(scores, table.units)
        chosen = simplest(ranking, list(models)).name
        try:
            fit_quietly(models[chosen], frame, roles, validate=True).require_integrable()
            break
        except InputError as error:
            reasons[chosen] = str(error)
            del scores[chosen]
    else:
        why = dict.fromkeys(reasons.values())
        told = " ".join(f"{', '.join(n for n in reasons if reasons[n] == text)}: {text}" for text in why)
        raise InputError(f"No candidate could be ranked, when fitted to two thirds of the rows. {told}")

    kept, notes = scored_rows(scores), list(table.notes)
    if not kept.all():
        rows = count(int((~kept).sum()), "row")
        notes.append(Note(f"No candidate was scored on {rows} with a category that the other folds lack."))
    if candidates is None and (words := [c.name for c in table.columns if c.kind == "category"]):
        remedy = "To try the other families, leave such columns out (--ignore) or adjust for them (--given)."
        notes.append(Note(f"Only MixedGraph can fit the categories of {listed(words)}. {remedy}"))
    whole = [c.name for c, w in zip(table.columns, table.whole, strict=True) if w and c.kind == "number"]
    if whole and len(ranking) > 1:
        text = "so each density was turned into the probability of rounding to them."
        notes.append(Note(f"The values of {listed(whole)} are whole numbers, {text}"))
    result = _checked(models[chosen], frame, roles, seed, notes)
    return ModelChoice(
        best=models[chosen],
        chosen=chosen,
        candidates=tuple(ranking),
        refused=tuple(Refusal(name, reasons[name]) for name in models if name in reasons),
        n_held_out=int(kept.sum()),
        check=result,
        fit=models[chosen].summary(),
        seed=seed,
        notes=tuple(notes),
    )


def named(candidates: Any, incomplete: str) -> dict[str, Model[Any]]:
    """Return a copy of each candidate, under a name of its own."""
    given = candidates.values() if isinstance(candidates, Mapping) else candidates
    models = list(given) if isinstance(given, Iterable) else []
    if not models or not all(isinstance(model, Model) for model in models):
        raise InputError("candidates must be a list of models, such as [GaussianGraph(), PairwiseMRF()].")
    names = list(map(str, candidates)) if isinstance(candidates, Mapping) else list(map(_name, models))
    copies = {}
    for number, (name, model) in enumerate(zip(names, map(copy, models), strict=True), 1):
        if incomplete != "error" and hasattr(model, "incomplete"):
            model.incomplete = incomplete if model._DENSITY.MODELS_BLANKS else "drop"
        checked_settings(model)
        copies[name if names.count(name) == 1 else f"{name} #{number}"] = model
    return copies


def _name(model: Model[Any]) -> str:
    """The family, with the settings that differ from its defaults."""
    defaults, parts = signature(type(model)).parameters, []
    for key, value in model.get_params(deep=False).items():
        if (
            key != "incomplete"
            and isinstance(value, _SHOWN_TYPES)
            and str(value) != str(defaults[key].default)
        ):
            parts.append(f"{key}={listed(value, 3, quote=False) if isinstance(value, list) else value}")
    return type(model).__name__ + (f"({', '.join(parts)})" if parts else "")


def _checked(
    model: Model[Any], frame: Frame, roles: Roles, seed: int, notes: list[Note]
) -> CheckResult | None:
    try:
        with warnings.catch_warnings(action="ignore", category=DiscrepantWarning):  # The notes hold them.
            result = check(model, frame, groups=roles.groups, n_resamples=_CHECK_RESAMPLES, rng=seed)
    except InputError as error:
        notes.append(Note(f"The chosen model could not be checked. {error}", "doubt"))
        return None
    notes += [note for note in result.notes if isinstance(note, Note) and note.kind == "doubt"]
    return result
