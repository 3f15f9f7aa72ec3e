"""Where the sums are computed: this machine's cores, its GPU, or a Dask cluster."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from .. import kernels
from .._arguments import one_of
from .._errors import InputError, MissingExtraError, require_extra
from .backends import ONLY_BUILT_IN, has_triton, tensor_device, triton_runs_on
from .backends.numba import GaussianTiles, tiles_for
from .jit import new_job
from .tiles import Kernel, Tiles
from .workers import Threads, Workers, one_blas_thread

_NO_GPU = (
    "No GPU was found that Triton (NVIDIA, compute capability 8.0 or later) or JAX can use. "
    'Use device="cpu" (--device cpu) and rows on the CPU, or install a CUDA build: '
    'pip install "discrepant[torch]", or pip install "jax[cuda12]"'
)


@dataclass(frozen=True)
class Hardware:
    threads: Threads  # for the small steps, which always run here
    workers: Workers  # for the passes over all rows
    most_jobs: int | None = None  # A cluster needs few jobs, since each result crosses the network.
    torch_device: Any = None
    jax_device: Any = None

    @property
    def on_gpu(self) -> bool:
        return self.torch_device is not None or self.jax_device is not None

    def _gpu_tiles(self, kernel: Kernel, rows: np.ndarray, count: int, slack: float) -> Tiles:
        if not kernels._is_built_in(kernel):
            raise InputError(ONLY_BUILT_IN)
        if self.jax_device is not None:
            from .backends.jax import JaxTiles

            return JaxTiles(kernel, rows, count, self.jax_device)
        from .backends.triton.points import DevicePoints
        from .backends.triton.tiles import TritonTiles

        return TritonTiles(kernel, DevicePoints.from_host(rows, self.torch_device), count, slack)

    def place(self, tiles: GaussianTiles) -> Tiles:
        """Return tiles that give the same sums on the GPU, or else `tiles` themselves."""
        return self._gpu_tiles(tiles.kernel, tiles.rows, tiles.count, tiles.slack) if self.on_gpu else tiles

    def tiles(self, kernel: Kernel, rows: np.ndarray, slack: float = 0.0) -> Tiles:
        """Return tiles of one kernel, on the GPU if there is one."""
        if self.on_gpu:
            return self._gpu_tiles(kernel, rows, 1, slack)
        return tiles_for(kernel, rows, slack, self.threads)

    def require_triton(self, purpose: str) -> None:
        """Refuse a GPU that only JAX can use."""
        if self.jax_device is not None:
            raise InputError(
                f'On a GPU, {purpose} needs a CUDA build of PyTorch: pip install "discrepant[torch]". '
                'Or use device="cpu".'
            )


def check_method(method: str, choices: tuple[str, ...], device: str) -> None:
    """Refuse an unknown method, or one that would leave the GPU idle."""
    one_of(method, "method", choices)
    if method == "linear" and device == "gpu":
        raise InputError("The GPU sums pairs of rows, which the linear method avoids. Choose one of the two.")


def device_for(device: str, **samples: Any) -> str:
    """Return the `device` argument, or "gpu" if the samples are CUDA tensors."""
    one_of(device, "device", ("cpu", "gpu"))
    holder = tensor_device(**samples)
    return "gpu" if holder is not None and holder.type == "cuda" else device


def _triton_device(holder: Any) -> Any:
    """Return the device of the samples, or else the current GPU, or None if Triton cannot use it."""
    if holder is not None and holder.type == "cuda":
        require_extra("torch", "A CUDA tensor")
        if not triton_runs_on(holder):
            raise InputError(_NO_GPU)
        return holder
    if not has_triton():
        return None
    import torch

    device = torch.device("cpu")  # where Triton's interpreter runs
    if torch.cuda.is_available():
        device = torch.device("cuda", torch.cuda.current_device())
    return device if triton_runs_on(device) else None


def _jax_device() -> Any:
    if find_spec("jax") is None:
        raise InputError(_NO_GPU) if has_triton() else MissingExtraError(_NO_GPU)
    import jax

    try:
        return jax.devices("gpu")[0]
    except RuntimeError:
        raise InputError(_NO_GPU) from None


@contextmanager
def hardware(
    n_jobs: int | None, device: str = "cpu", client: Any = None, **samples: Any
) -> Iterator[Hardware]:
    """Yield the hardware that the arguments ask for, with BLAS on one thread. CUDA `samples` pick a GPU."""
    threads, device = Threads(n_jobs), device_for(device, **samples)
    if device == "gpu" and client is not None:
        raise InputError("A GPU and a Dask cluster cannot be used together. Choose one.")
    torch_device = _triton_device(tensor_device(**samples)) if device == "gpu" else None
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        stack.enter_context(new_job())
        if client is not None:
            require_extra("dask", "Running on a cluster")
            from .cluster import connect

            cluster = stack.enter_context(connect(client))
            yield Hardware(threads, cluster, most_jobs=4 * cluster.slots)
        elif torch_device is not None:
            from .backends.torch import using

            stack.enter_context(using(torch_device))
            yield Hardware(threads, threads, torch_device=torch_device)
        else:
            yield Hardware(threads, threads, jax_device=_jax_device() if device == "gpu" else None)
