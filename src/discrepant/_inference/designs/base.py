"""The `Design` that every module here returns."""

from dataclasses import dataclass

from ..._errors import InputError
from ..._notes import Note
from ..units import Assign, Units

# Up to twice this many rows are permuted singly. More are put in this many bins, which loses no power.
MOST_UNITS = 256


@dataclass(frozen=True)
class Design:
    """The units and their labellings."""

    units: Units
    unit: str  # the word for a unit in reports, such as "row" or "block"
    size: int | None = None  # the number of rows in a unit, if that is fixed
    clusters: Assign | None = None  # the sets of rows that are independent of each other, if not single rows
    exact: bool = True
    notes: tuple[Note, ...] = ()

    def require_reach(self, alpha: float) -> None:
        """Refuse a design in which no outcome could be significant."""
        if self.units.arrangements * alpha < 1:
            raise InputError(
                f"Too few {self.unit}s to reach alpha = {alpha}: the smallest possible p-value is "
                f"{1 / self.units.arrangements:.2g}. Add more {self.unit}s, or use a larger alpha."
            )
