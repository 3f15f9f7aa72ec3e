"""The back ends that sum kernels. Each imports its library, so none is loaded until it is chosen."""

import os
import sys
from functools import cache
from importlib.util import find_spec
from typing import Any

from ..._errors import InputError
from ..tensors import is_tensor

ONLY_BUILT_IN = (
    'Only the kernels in discrepant.kernels run on a GPU. For this one, use device="cpu" and rows on the CPU.'
)


def is_torch_module(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def is_jax_array(value: Any) -> bool:
    """Whether `value` is a JAX array, traced or not."""
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].Array)


def tensor_device(**samples: Any) -> Any:
    """Return the one device of the tensors among `samples`, or None if there are none."""
    devices = {name: sample.device for name, sample in samples.items() if is_tensor(sample)}
    if len(set(devices.values())) > 1:
        where = " and ".join(f"{name} is on {device}" for name, device in devices.items())
        raise InputError(f"The tensors are on different devices: {where}. Move them to one with .to().")
    return next(iter(devices.values()), None)


@cache
def has_triton() -> bool:
    return find_spec("torch") is not None and find_spec("triton") is not None


@cache
def _has_tensor_cores(device: Any) -> bool:
    import torch

    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


def triton_runs_on(device: Any) -> bool:
    """Whether Triton supports this PyTorch device, or its interpreter is standing in for one."""
    return has_triton() and (os.environ.get("TRITON_INTERPRET") == "1" or _has_tensor_cores(device))
