"""The columns of the outcome and of the model's output: what kind of problem they pose, and their codes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from ..._arguments import one_of
from ..._errors import InputError
from ..._report.text import count, listed, quoted
from ..._sources.names import lookup, names_of, one_column, select
from ..._sources.source import Source
from ..._table.cells import Cells, read_cells
from ..._table.coding import FALSE, TRUE, Coding, encode, with_levels
from ..._table.kinds import decide
from ..._table.roles import is_column_name
from ..._table.show import show
from ..._table.table import Column
from .metrics import Problem

_MOST_CLASSES = 200
_MOST_NUMBERED_CLASSES = 20  # More whole numbers than this are amounts, unless each has a score.
_FEWEST_OF_CLASS = 5  # rows of the reference, for a class to count in an average
_ROUND_OFF = 1e-6
_LARGEST = 1e50
RARE_CLASS = "(rare)"  # in place of a name that a monitor's state may not hold
_CLEAR = 3  # standard errors by which a score must favour a class to outweigh the labels' names


@dataclass(frozen=True)
class ModelRoles:
    """What the user says of the model's columns. `score_classes` holds the class of each score, if given."""

    target: str
    score: tuple[str, ...] = ()
    score_classes: tuple[Any, ...] = ()
    prediction: str | None = None
    positive: Any = None
    threshold: float | None = None
    task: str | None = None

    @classmethod
    def checked(
        cls, *, target: Any, score: Any, prediction: Any, positive: Any, threshold: Any, task: Any
    ) -> Self:
        score_classes = tuple(score) if isinstance(score, Mapping) else ()
        scores = list(score.values()) if isinstance(score, Mapping) else score
        scores = [] if scores is None else scores if isinstance(scores, list | tuple) else [scores]
        predictions = [] if prediction is None else [prediction]
        for role, names in (("target", [target]), ("score", scores), ("prediction", predictions)):
            if not all(map(is_column_name, names)):
                raise InputError(f"{role} takes the name of a column, not its values. Add them as a column.")
        if not scores and prediction is None:
            raise InputError(
                "Name the model's output: score= (--score) for its probabilities, or prediction= "
                "(--prediction) for its classes or numbers."
            )
        if task is not None:
            one_of(task, "task", ("classification", "regression"))
        if task == "regression" and scores:
            raise InputError("A regression has no score. Name its output with prediction= (--prediction).")
        if threshold is not None and not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
            raise InputError(f"threshold must lie between 0 and 1, such as 0.3, not {threshold!r}.")
        if threshold is not None and prediction is not None:
            raise InputError("threshold and prediction both say which class is chosen. Give one of them.")
        named = None if prediction is None else str(prediction)
        cut = None if threshold is None else float(threshold)
        return cls(str(target), tuple(names_of(scores)), score_classes, named, positive, cut, task)


class Outputs(NamedTuple):
    """One table's outcomes and outputs in every row, coded as in `Rows`. Any of them may be NaN."""

    target: np.ndarray
    score: np.ndarray
    prediction: np.ndarray


class ModelColumns(NamedTuple):
    """The problem, each table's outputs, and the columns as the reference spells them."""

    problem: Problem
    tables: list[Outputs]
    target: str
    score: tuple[str, ...]  # by class, if there are many
    prediction: str | None
    threshold: float | None  # None unless it chose the classes


def read_model_columns(sources: Sequence[Source], roles: ModelRoles) -> ModelColumns:
    """Read and check these few columns in all rows of the reference and of the current table."""
    head = sources[0].head
    target = one_column(roles.target, head, f"with the outcome in {head.label}")
    prediction = roles.prediction
    if prediction is not None:
        prediction = one_column(prediction, head, f"with the prediction in {head.label}")
    places = (j for entry in roles.score for j in sorted(select([entry], [head], "with the score")[0]))
    scores = [head.names[j] for j in places]
    names = [*scores, *filter(None, [prediction])]
    if len({target, *names}) <= len(names):
        raise InputError("The target, the score and the prediction must be different columns.")

    tables = []
    for source in sources:
        label = source.head.label
        wanted = {
            name: one_column(name, source.head, f"with the model's output in {label}") for name in names
        }
        if lookup(target, source.head.names):
            wanted[target] = one_column(target, source.head, f"with the outcome in {label}")
        frame = source.frame(list(wanted.values()))
        tables.append({name: read_cells(frame, j) for j, name in enumerate(wanted)})
    labels = _Labels.of(tables, target, prediction)
    if np.isnan(labels.target[0]).all():
        raise InputError(
            f"{head.label} has no outcome in {quoted(target)}. The reference needs its outcomes."
        )

    if roles.task == "regression" or (roles.task is None and not scores and labels.are_amounts()):
        if roles.positive is not None:
            raise InputError("A regression has no positive class. Leave out positive= (--positive).")
        labels.require_amounts()
        pairs = zip(labels.target, labels.prediction, strict=True)
        outputs = [Outputs(outcome, np.empty((len(outcome), 0)), guess) for outcome, guess in pairs]
        return ModelColumns(Problem(), outputs, target, (), prediction, None)

    chances = [
        np.reshape([_chances(t[name]) for name in scores], (len(scores), -1)).T for t in tables if scores
    ]
    classes = labels.classes(len(scores))
    threshold = None
    if len(classes) > 2 and (roles.positive is not None or roles.threshold is not None):
        raise InputError(f"positive and threshold need two classes, and {quoted(target)} has {len(classes)}.")
    if len(scores) > 1:
        order = _score_order(labels, classes, scores, roles.score_classes, chances[0])
        scores, chances = [scores[j] for j in order], [_normalised(table[:, order]) for table in chances]
    if len(classes) == 2:
        said = roles.score_classes[0] if len(roles.score_classes) == 1 else roles.positive
        positive = _positive(labels, classes, said, chances[0][:, 0] if len(scores) == 1 else None)
        classes = classes[[1 - positive, positive]]
        if len(scores) == 2:
            scores, chances = (
                [*scores[::-1]] if positive == 0 else scores,
                [c[:, [positive]] for c in chances],
            )
        chances = [np.c_[1 - table, table] for table in chances]
        if prediction is None:
            threshold = 0.5 if roles.threshold is None else roles.threshold

    outputs = []
    for t, values in enumerate(labels.target):
        score = chances[t] if scores else np.empty((len(values), 0))
        if prediction is not None:
            chosen = _codes(labels.prediction[t], classes)
        else:
            chosen = score.argmax(axis=1) if threshold is None else score[:, 1] >= threshold
        outputs.append(
            Outputs(_codes(values, classes), score, np.where(np.isnan(score).any(axis=1), np.nan, chosen))
        )
    counts = np.array([np.count_nonzero(outputs[0].target == k) for k in range(len(classes))])
    common = np.flatnonzero(counts >= min(_FEWEST_OF_CLASS, counts.max())).tolist()
    problem = Problem(
        tuple(labels.names(classes)), (1,) if len(classes) == 2 else tuple(common), bool(scores)
    )
    return ModelColumns(problem, outputs, target, tuple(scores), prediction, threshold)


def read_later_columns(source: Source, model: ModelColumns) -> tuple[Outputs, np.ndarray]:
    """Code later rows as the reference was, and say which outcomes are unreadable.

    Nothing is refused, since a monitor must go on. What is absent or invalid is NaN.
    """
    classes, head = model.problem.classes, source.head
    wanted = (model.target, *model.score, *filter(None, [model.prediction]))
    held = {name: head.names[places[0]] for name in wanted if (places := lookup(name, head.names))}
    frame = source.frame(list(held.values())) if held else head
    cells = {name: read_cells(frame, j) for j, name in enumerate(held)}

    def coded(name: str, classes: Sequence[str] = ()) -> np.ndarray:
        if name not in cells:
            return np.full(source.n_rows, np.nan)
        if classes:
            return _class_codes(cells[name], classes)
        values = encode(Coding(Column(name, "number"), lenient=True), cells[name]).values
        return np.where(np.abs(values) <= _LARGEST, values, np.nan)

    score = np.array([coded(name) for name in model.score]).reshape(-1, source.n_rows).T
    score = np.where(np.abs(score - 0.5) <= 0.5 + _ROUND_OFF, score.clip(0, 1), np.nan)
    score = _normalised(score) if len(model.score) > 1 else score
    if len(classes) == 2 and model.score:
        score = np.c_[1 - score[:, -1], score[:, -1]]
    if model.prediction is not None:
        chosen = coded(model.prediction, classes)
    else:
        chosen = score.argmax(axis=1) if model.threshold is None else score[:, 1] >= model.threshold
    target = coded(model.target, classes)
    is_unreadable = np.isnan(target) & (model.target in cells and cells[model.target].present)
    return Outputs(target, score, np.where(np.isnan(score).any(axis=1), np.nan, chosen)), is_unreadable


def _class_codes(cells: Cells, classes: Sequence[str]) -> np.ndarray:
    """Return each cell's class. One that has no name counts as `RARE_CLASS`, if there is such a class."""
    coding = with_levels(Coding(Column("", "category"), by_value=True, answers=tuple(classes)), [cells])
    plain = {_plain(name.replace(",", "")): k for k, name in enumerate(classes)}
    exact = {name: k for k, name in enumerate(classes)}
    other = exact.get(RARE_CLASS, np.nan)
    codes = [exact.get(n, plain.get(_plain(n.replace(",", "")), other)) for n in coding.column.levels]
    levels = encode(coding, cells).values if codes else np.full(len(cells.present), np.nan)
    return np.array([*codes, np.nan])[np.nan_to_num(levels, nan=-1).astype(int)]


def _refuse(cells: Cells, wrong: np.ndarray, why: str) -> None:
    if wrong.any():
        raise InputError(f"{cells.cite(wrong.argmax())}, {why}")


def _chances(cells: Cells) -> np.ndarray:
    values = encode(Coding(Column("score", "number"), lenient=True), cells).values
    _refuse(
        cells,
        cells.present & ~(np.abs(values - 0.5) <= 0.5 + _ROUND_OFF),
        "but a score is a probability from 0 to 1. Divide percentages by 100, pass margins through the "
        "logistic function, or name a predicted number with prediction= (--prediction).",
    )
    return np.clip(values, 0, 1)


def _normalised(chances: np.ndarray) -> np.ndarray:
    """Make each row's scores add up to 1, unless they nearly do, since dividing would break their ties."""
    total = chances.sum(axis=1, keepdims=True)
    return chances / np.where((total > 0) & (np.abs(total - 1) > 0.01), total, 1)


def _codes(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    order = np.argsort(classes)
    places = np.minimum(classes.searchsorted(values, sorter=order), len(classes) - 1)
    return np.where(np.isnan(values), np.nan, order[places])


@dataclass(frozen=True)
class _Labels:
    """The outcomes and the predictions of each table, in one coding. `cells` pairs each with its source."""

    column: Column
    target: list[np.ndarray]
    prediction: list[np.ndarray]
    cells: list[tuple[Cells, np.ndarray]]

    @classmethod
    def of(cls, tables: Sequence[dict[str, Cells]], target: str, prediction: str | None) -> Self:
        held: dict[tuple[int, str | None], Cells] = {
            (t, name): table[name]
            for name in (target, prediction)
            for t, table in enumerate(tables)
            if name in table and table[name].present.any()
        }
        for cells in held.values():
            if cells.vectors is not None:
                raise InputError(f"{cells.frame.where(0, cells.index)} holds a list, and not one value.")
        coding = decide(target, list(held.values()))[0] if held else Coding(Column(target, "number"))
        values = {key: encode(replace(coding, lenient=False), cells).values for key, cells in held.items()}
        blank = [np.full(len(next(iter(table.values())).present), np.nan) for table in tables]
        targets, predictions = (
            [values.get((t, name), blank[t]) for t in range(len(tables))] for name in (target, prediction)
        )
        return cls(coding.column, targets, predictions, [(held[key], values[key]) for key in held])

    def names(self, classes: np.ndarray) -> list[str]:
        return [show(self.column, value, 15) for value in classes]

    @property
    def known(self) -> np.ndarray:
        """The distinct outcomes of the reference."""
        return np.unique(self.target[0][~np.isnan(self.target[0])])

    def are_amounts(self) -> bool:
        """Whether the prediction is of a number. Probabilities of two classes are refused."""
        if self.column.kind == "category":
            return False
        known, predicted = self.known, self.prediction[0][~np.isnan(self.prediction[0])]
        between = (predicted > np.floor(predicted)) & ~np.isin(predicted, known)
        if len(known) == 2 and between.any() and predicted.min() >= 0 and predicted.max() <= 1:
            raise InputError(
                f"{quoted(self.column.name)} has two classes, and the prediction holds probabilities. Name "
                'that column with score= (--score), or give task="regression" (--task regression).'
            )
        return bool(between.any()) or len(known) > _MOST_NUMBERED_CLASSES

    def require_amounts(self) -> None:
        if self.column.kind == "category":
            raise InputError(f"A regression needs numbers in {quoted(self.column.name)} and the prediction.")
        for cells, values in self.cells:
            _refuse(cells, np.abs(values) > _LARGEST, "which is too large. Correct it, or leave it blank.")

    def classes(self, n_scores: int) -> np.ndarray:
        """Return the sorted values of the classes, if the scores fit them."""
        name, known = quoted(self.column.name), self.known
        if len(known) == 1:
            raise InputError(
                f"Every outcome of the reference is {listed(self.names(known))}, in {name}. "
                "Give a reference that has rows of each class."
            )
        # A word that only the current outcomes hold, such as "pending", is no class unless it has a score.
        named = np.concatenate([known, *self.prediction, *(self.target if n_scores else [])])
        classes = known if len(known) == max(n_scores, 2) else np.unique(named[~np.isnan(named)])
        for cells, values in self.cells:
            _refuse(
                cells,
                ~np.isnan(values) & ~np.isin(values, classes),
                f"but the reference's outcomes are {listed(self.names(known))}. Write the classes alike "
                "everywhere, and leave an outcome that has not come blank (or name it with --missing).",
            )
        if len(classes) > _MOST_CLASSES or n_scores not in (0, len(classes), 1 if len(classes) == 2 else 0):
            remedy = "Give one score column for each class, or name"
            if len(classes) > _MOST_CLASSES:
                remedy = f"The limit is {_MOST_CLASSES} classes. If it is a number, name"
            raise InputError(
                f"{name} has {len(classes):,} values ({listed(self.names(classes), 5)}), "
                f"and there {'is' if n_scores == 1 else 'are'} {count(n_scores, 'score')}. {remedy} the "
                "model's output with prediction= (--prediction) alone."
            )
        return classes

    def place(self, label: Any, classes: np.ndarray) -> int:
        """Return the place of the class that the user means."""
        names = self.names(classes)
        for spell in (str, _plain):
            if spell(label) in (spelt := list(map(spell, names))):
                return spelt.index(spell(label))
        raise InputError(f"{quoted(self.column.name)} has no class {quoted(label)}. It has {listed(names)}.")


def _plain(label: Any) -> str:
    """Spell a label so that True, "yes" and 1.0 are one."""
    text = re.sub(r"^(-?\d+)\.0+$", r"\1", str(label).strip().casefold())
    return "1" if text in TRUE else "0" if text in FALSE else text


def _positive(labels: _Labels, classes: np.ndarray, said: Any, score: np.ndarray | None) -> int:
    """Return the place of the positive class: the one named, scored, called true, or else the rarer."""
    members = [labels.target[0] == value for value in classes]
    scored, is_clear = None, False
    if score is not None:
        first, second = (score[rows & ~np.isnan(score)] for rows in members)
        if len(first) and len(second):
            lead = second.mean() - first.mean()
            error = np.r_[first, second].std() * (1 / len(first) + 1 / len(second)) ** 0.5
            scored, is_clear = int(lead > 0), abs(lead) > _CLEAR * error
    names = labels.names(classes)
    if said is not None:
        place = labels.place(said, classes)
        if is_clear and scored != place:
            raise InputError(
                f"The score rises with {quoted(names[1 - place])}, so it is not the probability of "
                f"{quoted(names[place])}. Give one minus the score, or leave out positive= (--positive)."
            )
        return place
    spelt = list(map(_plain, names))
    if set(spelt) in ({"0", "1"}, {"-1", "1"}) and not is_clear:
        return spelt.index("1")
    return int(members[1].sum() <= members[0].sum()) if scored is None else scored


def _score_order(
    labels: _Labels, classes: np.ndarray, scores: Sequence[str], said: Sequence[Any], chances: np.ndarray
) -> list[int]:
    """Return each class's score: as the user said, or by the end of its name, or by the rows it favours."""
    if said:
        places = [labels.place(label, classes) for label in said]
        if sorted(places) != list(range(len(classes))):
            raise InputError(f"score needs one column for each of {listed(labels.names(classes))}.")
        return np.argsort(places).tolist()
    endings = [re.compile(rf"(^|[\W_]){re.escape(name)}\W?$", re.I) for name in labels.names(classes)]
    named = [[j for j, score in enumerate(scores) if ending.search(score)] for ending in endings]
    if sorted(named) == [[j] for j in range(len(scores))]:
        return [places[0] for places in named]
    from scipy.optimize import linear_sum_assignment

    totals = np.array([np.nansum(chances[labels.target[0] == value], axis=0) for value in classes])
    # Set against what each class would get by its size alone, so that a common class cannot claim them all.
    by_chance = np.outer(totals.sum(axis=1), totals.sum(axis=0)) / max(totals.sum(), 1)
    excess = (totals - by_chance) / np.sqrt(by_chance + 1)
    return linear_sum_assignment(excess, maximize=True)[1].tolist()
