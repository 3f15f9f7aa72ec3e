"""Every kind of break, each in its own file."""

from .category import Category
from .duplicates import Duplicates
from .missing import Missing
from .ranges import Range
from .spelling import Spelling
from .stuck import FillValue, Stuck
from .types import Type

# Where two checks find the same rows, the earlier one names the break.
CHECKS = (Type(), Missing(), Spelling(), Category(), Range(), FillValue(), Stuck(), Duplicates())
CHECK_OF_KIND = {check.kind: check for check in CHECKS}
