"""Where the sums are computed: this machine's cores, its GPU, or a Dask cluster."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from .._arguments import one_of
from .._errors import InputError, require_extra
from .tiles import Tiles
from .workers import Threads, Workers, one_blas_thread


@dataclass(frozen=True)
class Hardware:
    threads: Threads  # for the small steps, which always run here
    workers: Workers  # for the passes over all rows
    gpu: Any = None
    most_jobs: int | None = None  # each job's result crosses the network, so a cluster wants few of them

    def place(self, tiles: Tiles) -> Tiles:
        """The same sums, on the GPU if there is one."""
        if self.gpu is None:
            return tiles
        from .gpu import device_tiles

        return device_tiles(tiles, self.gpu)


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
            from .gpu import find_gpu

            yield Hardware(threads, threads, find_gpu())
        else:
            yield Hardware(threads, threads)
