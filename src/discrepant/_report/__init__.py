"""Results as terminal text and as HTML."""

import re
from typing import Any


def describe(result: Any) -> str:
    """What the command prints for a test's result, without colours, since it may go to a log."""
    if hasattr(result, "n_x"):
        from .compare_terminal import render
    else:
        from .check_terminal import render  # type: ignore[assignment]
    return re.sub(r"\x1b\[[\d;]*m", "", render(result))
