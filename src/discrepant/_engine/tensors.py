"""What lets one piece of code take NumPy arrays and PyTorch tensors, without importing PyTorch."""

import sys
from typing import Any

import numpy as np


def is_tensor(value: Any) -> bool:
    """Whether `value` is a PyTorch tensor. There can be none until PyTorch is imported."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def namespace(array: Any) -> Any:
    """Return PyTorch for a tensor and NumPy otherwise, for code that keeps to the functions of both."""
    return sys.modules["torch"] if is_tensor(array) else np


def on_host(array: Any) -> np.ndarray:
    return array.detach().cpu().numpy() if is_tensor(array) else array


def beside(like: Any, array: np.ndarray) -> Any:
    """Return `array` on the device that holds `like`."""
    return namespace(like).asarray(array, device=like.device)


def sorted_along(array: Any, axis: int) -> Any:
    return array.sort(dim=axis).values if is_tensor(array) else np.sort(array, axis=axis)


def is_plain_tensor(sample: Any) -> bool:
    """Whether this is a dense tensor of floats with rows and columns."""
    dense = is_tensor(sample) and sample.layout == sys.modules["torch"].strided
    return dense and sample.is_floating_point() and sample.ndim > 0 and sample.numel() > 0
