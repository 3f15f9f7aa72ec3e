"""`load`, which opens every kind of file that the package saves."""

import os
import zipfile
from collections.abc import Callable
from typing import Any

from ._errors import InputError


def _holds_monitor(path: str | os.PathLike[str]) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "monitor.json" in archive.namelist()
    except Exception:  # Whatever is wrong with the file, the reader of models says so.
        return False


def load(
    path: str | os.PathLike[str],
    *,
    log_q: Callable[..., Any] | None = None,
    statistics: Callable[..., Any] | None = None,
    base: Callable[..., Any] | None = None,
    weight: Callable[..., Any] | None = None,
    params: Any = None,
    embed: Any = None,
) -> Any:
    """Open a model or a monitor that `save`, `discrepant fit` or `discrepant monitor` wrote.

    A file holds no code, so a model built on your functions needs them again.

    Args:
        path: The file.
        log_q: For an `EnergyModel`, its function.
        statistics: For an `ExponentialFamily`, its function.
        base: Likewise, if it had one.
        weight: For either, if it had one.
        params: Needed only if the parameters were held in classes of your own. It gives their structure,
            and its values are ignored.
        embed: For a `Monitor` that embeds with a function, that function. For one with a model, where the
            same model is if it has moved.

    Returns:
        The fitted model, or the `Monitor`.

    Examples:
        >>> import tempfile
        >>> import discrepant as dt
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     dt.models.GaussianGraph().fit([1.0, 2.0, 6.0]).save(f"{folder}/my.model")
        ...     dt.load(f"{folder}/my.model").location_
        array([3.])
    """
    functions = {"log_q": log_q, "statistics": statistics, "base": base, "weight": weight}
    if not _holds_monitor(path):
        if embed is not None:
            raise InputError(
                f"{os.fspath(path)} holds a model, and only a monitor takes embed. Leave it out."
            )
        from .models import _storage

        return _storage.load(path, params, **functions)
    if any(argument is not None for argument in (*functions.values(), params)):
        raise InputError(
            f"{os.fspath(path)} holds a monitor, which takes no function. Call discrepant.load(path)."
        )
    from ._tasks.monitor.monitor import Monitor

    return Monitor._load(path, embed)
