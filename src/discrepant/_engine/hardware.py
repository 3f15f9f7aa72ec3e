"""Where the sums are computed: this machine's cores, its GPU, or a Dask cluster."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._arguments import one_of
from .._errors import InputError, require_extra
from .backends.numba import tiles_for
from .tiles import Kernel, KernelTiles, Tiles
from .workers import Threads, Workers, one_blas_thread


@dataclass(frozen=True)
class Hardware:
    threads: Threads  # for the small steps, which always run here
    workers: Workers  # for the passes over all rows
    gpu: Callable[[Kernel, np.ndarray, int], Tiles] | None = None
    most_jobs: int | None = None  # each job's result crosses the network, so a cluster wants few of them

    def place(self, tiles: KernelTiles) -> Tiles:
        """The same sums, on the GPU if there is one."""
        if self.gpu is None:
            return tiles
        return self.gpu(tiles.kernel, tiles.rows, tiles.count)

    def tiles(self, kernel: Kernel, rows: np.ndarray, slack: float) -> Tiles:
        """Sums of one kernel, on the GPU if there is one."""
        return tiles_for(kernel, rows, slack) if self.gpu is None else self.gpu(kernel, rows, 1)


def check_method(method: str, choices: tuple[str, ...], device: str) -> None:
    """Refuse an unknown method, or one that would leave the GPU idle."""
    one_of(method, "method", choices)
    if method == "linear" and device == "gpu":
        raise InputError("The GPU sums pairs of rows, which the linear method avoids. Choose one of the two.")


@contextmanager
def hardware(n_jobs: int | None, device: str = "cpu", client: Any = None) -> Iterator[Hardware]:
    """Check the user's choices and open them, with BLAS held to one thread."""
    threads = Threads(n_jobs)
    one_of(device, "device", ("cpu", "gpu"))
    if device == "gpu" and client is not None:
        raise InputError("A GPU and a Dask cluster cannot be used together. Choose one.")
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        if client is not None:
            require_extra("dask", "Running on a cluster")
            from .cluster import connect

            cluster = stack.enter_context(connect(client))
            yield Hardware(threads, cluster, most_jobs=4 * cluster.slots)
        elif device == "gpu":
            require_extra("jax", 'device="gpu"')
            from .backends.jax import JaxTiles, find_gpu

            yield Hardware(threads, threads, partial(JaxTiles, device=find_gpu()))
        else:
            yield Hardware(threads, threads)
