"""Samples that must be finite numbers."""

from typing import Any

import numpy as np

from .._errors import InputError


def numeric_samples(**samples: Any) -> list[np.ndarray]:
    """Each sample as a 2-d float32 or float64 array, all of one width. Errors use the keywords as names."""
    arrays = []
    for name, sample in samples.items():
        array = np.asarray(sample)
        if array.dtype != np.float32:
            array = array.astype(np.float64, copy=False)
        if len(array) == 0:
            raise InputError(f"{name} has no rows.")
        array = array.reshape(len(array), -1)
        if not np.isfinite(array).all():
            row, column = np.argwhere(~np.isfinite(array))[0]
            raise InputError(f"{name} has {array[row, column]} in row {row}, column {column}.")
        arrays.append(array)
    if len({array.shape[1] for array in arrays}) > 1:
        raise InputError("The samples have different numbers of columns.")
    return arrays
