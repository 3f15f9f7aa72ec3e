"""The shell that the graph families share."""

import math
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from ..._errors import InputError
from .._base import Model, density_of
from .._rows import open_rows
from .._summary import Edge, PenaltyPath
from .network import Network

N = TypeVar("N", bound=Network)


class Graph(Model[N]):
    """A model in which two columns are independent, given the rest, unless an edge joins them."""

    penalty: float | str

    @property
    def edges_(self) -> tuple[Edge, ...]:
        """The edges with a non-zero weight, strongest first."""
        return density_of(self).edges

    @property
    def strength_(self) -> np.ndarray:
        """The size of each edge's weight, as a symmetric matrix with a zero diagonal."""
        return np.abs(density_of(self).weights()) * ~np.eye(self.n_features_in_, dtype=bool)

    @property
    def standard_errors_(self) -> np.ndarray | None:
        """Of the entries of `precision_` or `interactions_`, or None where none are valid."""
        graph = density_of(self)
        return None if graph.errors is None else np.abs(graph.reported(graph.errors))

    @property
    def penalty_(self) -> float:
        """The penalty used."""
        return density_of(self).penalty

    @property
    def path_(self) -> PenaltyPath | None:
        """The penalties that "cv" or "ebic" tried, with their criterion; otherwise None."""
        return density_of(self).path

    def path(self, x: Any, penalties: Iterable[float]) -> np.ndarray:
        """Fit at several penalties, each fit starting from the one before. This model is left as it is.

        Args:
            x: An array, a data frame or the path of a file.
            penalties: Numbers from 0 up.

        Returns:
            `precision_` or `interactions_` at each penalty, stacked in the order given.

        Examples:
            >>> import numpy as np
            >>> from discrepant.models import GaussianGraph
            >>> x = np.random.default_rng(0).normal(size=(100, 3))
            >>> GaussianGraph().path(x, [0.4, 0.1]).shape
            (2, 3, 3)
        """
        penalties = list(penalties) if isinstance(penalties, Iterable) else []
        if not penalties or not all(map(_is_penalty, penalties)):
            raise InputError("penalties must be a list of numbers from 0 up, such as [0.4, 0.2, 0.1].")
        result = None
        for i, fitted in walk(self, x, penalties):
            matrix = fitted.matrix()
            result = np.empty((len(penalties), *matrix.shape)) if result is None else result
            result[i] = matrix
            del matrix
        assert result is not None
        return result

    def _check_settings(self) -> None:
        named = isinstance(self.penalty, str) and self.penalty in ("cv", "ebic")
        if not named and not _is_penalty(self.penalty):
            raise InputError(f'penalty must be a number from 0 up, "cv" or "ebic", not {self.penalty!r}.')


class InteractionGraph(Graph[N]):
    @property
    def interactions_(self) -> np.ndarray:
        """The coefficients of each pair of columns, as the family's formula defines them."""
        return density_of(self).matrix()


def walk(model: Graph[N], source: Any, penalties: list[float] | None = None) -> Iterator[tuple[int, N]]:
    """Fits from the largest penalty down, each after its place in `penalties`, by default a grid."""
    settings = model.get_params(deep=False) | {"penalty": 0.0}
    type(model)(**settings)._check_settings()
    return model._DENSITY.walk(settings, open_rows(source, may_stream=True), penalties)


def _is_penalty(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf
