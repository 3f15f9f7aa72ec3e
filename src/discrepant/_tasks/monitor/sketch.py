"""A stand-in for a labelled reference, on which the estimator of `impact` runs, and which holds no row.

A tree cuts the reference into cells of rows whose outcomes are expected to be alike. Each row of the
reference, and later of a batch, takes its cell's inputs in place of those that it came with. So the two stay
comparable, and only the tree and what is shared by a cell's rows need be saved.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit
from scipy.stats import rankdata
from sklearn.tree import DecisionTreeRegressor

from ..impact.bins import Bins
from ..impact.estimator import Estimator
from ..impact.rows import Rows
from .coarse import blurred
from .contents import FEWEST_ROWS

_CELL_ROWS = 20
_BINS = 64
_MOST_INPUTS = 64  # of a cell: those that the tree relies on most
_MOST_ROTATED = 200  # inputs, whose principal axes are bounded too
_MARGIN = 0.1  # of a range, by which a row may pass it
_LARGEST = 1e100


def plain_rows(inputs: np.ndarray, score: np.ndarray, prediction: np.ndarray, target: np.ndarray) -> Rows:
    """Return independent rows of equal weight."""
    return Rows(inputs, score, prediction, target, np.ones(len(target)), np.arange(len(target)))


class Extent(NamedTuple):
    """The range of the reference, along each input and each principal axis, in standard deviations."""

    centre: np.ndarray
    scale: np.ndarray
    axes: np.ndarray  # [input, axis]
    bounds: np.ndarray  # [2, coordinate]

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        known = np.ma.masked_invalid(values).clip(-_LARGEST, _LARGEST)
        centre, scale = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
        scale = np.where(scale > 0, scale, 1)
        standard = ((known - centre) / scale).filled(0)[:, :_MOST_ROTATED]
        extent = cls(centre, scale, np.linalg.eigh(standard.T @ standard)[1], np.empty(0))
        coordinates = extent._coordinates(values)
        low, high = coordinates.min(axis=0), coordinates.max(axis=0)
        margin = _MARGIN * np.maximum(high - low, 1)
        return extent._replace(bounds=np.round([low - margin, high + margin], 1))

    def _coordinates(self, values: np.ndarray) -> np.ndarray:
        standard = (values.clip(-_LARGEST, _LARGEST) - self.centre) / self.scale
        standard = np.where(np.isfinite(values), standard, 0)
        return np.c_[standard, standard[:, :_MOST_ROTATED] @ self.axes, ~np.isfinite(values)]

    def excludes(self, values: np.ndarray) -> np.ndarray:
        coordinates = self._coordinates(values)
        return ((coordinates < self.bounds[0]) | (coordinates > self.bounds[1])).any(axis=1)


class Cells(NamedTuple):
    """A tree on binned features. A node sends a row to its second child if the code passes the threshold."""

    marks: np.ndarray  # [feature, mark], as in `Bins`, filled up with NaN
    is_category: np.ndarray
    column: np.ndarray  # [node], of the design
    threshold: np.ndarray
    children: np.ndarray  # [2, node], with -1 at a leaf

    def design(self, features: np.ndarray) -> np.ndarray:
        """Return [row, column]: the bin of each number, and an indicator of each category."""
        bins = Bins([marks[~np.isnan(marks)] for marks in self.marks], self.is_category)
        columns = [
            codes[:, None] == np.arange(len(marks) + 2) if is_category else codes[:, None]
            for codes, marks, is_category in zip(bins(features).T, *bins, strict=True)
        ]
        return np.hstack([column.astype(np.uint8) for column in columns])

    def leaves(self, design: np.ndarray) -> np.ndarray:
        node = np.zeros(len(design), np.int64)
        while len(rows := np.flatnonzero(self.children[0, node] >= 0)):
            at = node[rows]
            node[rows] = self.children[(design[rows, self.column[at]] > self.threshold[at]).astype(int), at]
        return node


@dataclass(frozen=True)
class Sketch:
    """The cells, and the outputs and outcomes in each.

    Attributes:
        inputs: [node, input]: the rank of each leaf's mean among the leaves'.
        leaf, score, prediction, target: An entry for each row of the reference, sorted. A score or a
            predicted number is blurred, and shared by several rows of the cell.
    """

    cells: Cells
    extent: Extent
    inputs: np.ndarray
    leaf: np.ndarray
    score: np.ndarray
    prediction: np.ndarray
    target: np.ndarray

    @classmethod
    def of(cls, estimator: Estimator, bounded: np.ndarray) -> Self:
        """`bounded` [row, column] holds the values whose range tells a row that is unlike the reference."""
        rows, problem = estimator.reference, estimator.problem
        features, is_category = rows.features, estimator.is_category
        for c in np.flatnonzero(~is_category):
            features[:, c] = _blurred(features[:, c])
        marks = np.full((len(is_category), _BINS), np.nan)
        for padded, of_feature in zip(marks, Bins.of(features, is_category, _BINS).marks, strict=True):
            padded[: len(of_feature)] = of_feature
        cells = Cells(marks, is_category, *[np.empty(0)] * 3)
        design, expected = cells.design(rows.features), estimator.expected
        if problem.classes:
            alike = np.c_[expected, expected - problem.leads(rows)]
        else:
            alike = np.c_[expected[:, 1], np.sqrt(expected[:, 2])] / (expected[:, 1].mean() or 1)
        fitted = DecisionTreeRegressor(min_samples_leaf=_CELL_ROWS, random_state=0).fit(design, alike)
        tree = fitted.tree_
        children = np.array([tree.children_left, tree.children_right])
        cells = Cells(marks, is_category, tree.feature.copy(), tree.threshold.copy(), children)

        leaf = cells.leaves(design)
        used = np.argsort(-fitted.feature_importances_, kind="stable")[:_MOST_INPUTS]
        sizes = np.bincount(leaf, minlength=tree.node_count)
        totals = np.array([np.bincount(leaf, design[:, c], len(sizes)) for c in used]).T
        inputs = rankdata(totals / np.maximum(sizes, 1)[:, None], "dense", axis=0).astype(np.int32)
        return cls(cells, Extent.of(bounded), inputs, *_shared_outputs(rows, leaf, bool(problem.classes)))

    @property
    def reference(self) -> Rows:
        inputs = np.c_[self.inputs[self.leaf], np.zeros(len(self.leaf))]
        return plain_rows(inputs, self.score, self.prediction, self.target)

    def recoded(self, batch: Rows, bounded: np.ndarray) -> Rows:
        """Give each row its cell's inputs, and one more that says whether it is outside the reference."""
        leaf = self.cells.leaves(self.cells.design(batch.features))
        return replace(batch, inputs=np.c_[self.inputs[leaf], self.extent.excludes(bounded).astype(float)])


def _blurred(values: np.ndarray) -> np.ndarray:
    return blurred(values, FEWEST_ROWS)[0]


def _shared_outputs(rows: Rows, leaf: np.ndarray, has_classes: bool) -> tuple[np.ndarray, ...]:
    """Give each few neighbours in a cell the output of the middle one, so that none leads to an outcome."""
    order = np.lexsort((rows.score.max(axis=1, initial=0), rows.prediction, leaf))
    rows, leaf = rows.take(order), leaf[order]
    first, size = leaf.searchsorted(leaf), np.bincount(leaf)[leaf]
    group = np.minimum((np.arange(len(leaf)) - first) // FEWEST_ROWS, size // FEWEST_ROWS - 1)
    middle = first + group * FEWEST_ROWS + FEWEST_ROWS // 2
    score = rows.score.copy()
    for chances in score.T:
        # Log odds keep apart the scores that crowd near 0 or 1.
        log_odds, rare = blurred(logit(chances), FEWEST_ROWS)
        chances[rare] = expit(log_odds[rare])
    prediction, target = rows.prediction, rows.target
    if not has_classes:
        prediction = _blurred(prediction)[middle]
        target = prediction + _blurred(np.abs(rows.target - rows.prediction))
    order = np.lexsort((target, prediction, middle))
    return leaf, score[middle], prediction[order], target[order]
