"""The sets on which a density can live. Everything here is in standardised coordinates z."""

from typing import Protocol, runtime_checkable

import numpy as np

from .line import Line


@runtime_checkable
class Domain(Protocol):
    """What samplers, checks and figures need to know of a set. `low` and `high` bound each column."""

    @property
    def kind(self) -> str: ...

    @property
    def low(self) -> np.ndarray: ...

    @property
    def high(self) -> np.ndarray: ...

    @property
    def line(self) -> Line:
        """A map of each column onto the real line."""

    def outside(self, z: np.ndarray) -> np.ndarray:
        """[row, column]: which values are impossible."""

    def fold(self, z: np.ndarray) -> np.ndarray:
        """Bring rows that have strayed a little back into the set."""

    def embed(self, z: np.ndarray) -> np.ndarray:
        """Coordinates, along the last axis, in which near points have near values."""

    def from_unit_cube(self, u: np.ndarray) -> np.ndarray:
        """Spread points of the unit cube more widely than any data."""

    def to_state(self) -> dict[str, list]:
        """For a model file: one key, which names the type."""
