"""Every kind of break, each in its own file."""

from .absurd import Absurd
from .category import Category
from .duplicates import Duplicates
from .factor import Factor
from .missing import Missing
from .ranges import Range
from .repeated_rows import RepeatedRows
from .spelling import Spelling
from .stuck import FillValue, Stuck
from .types import Type

# Where two checks find the same rows, the earlier one names the break.
CHECKS = (
    Type(),
    Missing(),
    Spelling(),
    Category(),
    Factor(),
    Range(),
    Absurd(),
    FillValue(),
    Stuck(),
    Duplicates(),
    RepeatedRows(),
)
# Of several checks of one kind, the one with the most weight stands for it.
CHECK_OF_KIND = {check.kind: check for check in sorted(CHECKS, key=lambda check: check.weight)}
