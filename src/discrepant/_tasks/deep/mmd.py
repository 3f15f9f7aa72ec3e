"""The MMD test with a kernel learned from part of the data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

import numpy as np

from ... import kernels
from ..._arguments import Seed, check_level, resolve_seed, whole_number
from ..._engine.backends.numba import GaussianTiles
from ..._engine.hardware import Hardware
from ..._engine.median import median_distance
from ..._engine.spread import centre_and_scale
from ..._engine.tiles import Span, TiledKernel
from ..._engine.workers import Threads
from ..._errors import InputError, require_extra
from ..._inference.serial import dependence_in_arrays
from ..._report.report import Report
from ..compare.report import mmd_report
from ..mmd.host import HostSamples
from ..mmd.mmd import mmd_test
from ..mmd.results import MMDResult

_FEWEST_TRAINING_ROWS = 15
# Standardised values are clipped to this size, since one outlier would swamp a batch's gradient.
_CLIP = 30.0


@dataclass(frozen=True, kw_only=True, eq=False)
class DeepMMDResult(MMDResult):
    """The outcome of `deep_mmd_test`. `n_x` and `n_y` count the rows that were tested.

    Attributes:
        n_train_x, n_train_y: The other rows, from which the kernel was learned.
    """

    n_train_x: int
    n_train_y: int

    def report(self, names: Sequence[str] = ()) -> Report:
        return mmd_report(self, names or ("x", "y"), trained=(self.n_train_x, self.n_train_y))


@dataclass(frozen=True, eq=False)
class _Inputs:
    """Prepares rows twice: in their own shape for the network, and flat and standardised for q."""

    shape: tuple[int, ...]
    centre: np.ndarray
    scale: np.ndarray
    raw: bool  # The user's network takes the numbers as given.

    def __call__(self, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        rows = np.asarray(rows, dtype=np.float64).reshape(len(rows), -1)
        if rows.shape[1] != math.prod(self.shape):
            raise InputError(
                f"This kernel was learned on rows of {math.prod(self.shape)} values, and these have "
                f"{rows.shape[1]}. Give it the same columns."
            )
        with np.errstate(over="ignore"):
            flat = ((rows - self.centre) / self.scale).clip(-_CLIP, _CLIP)
            return (rows if self.raw else flat).astype(np.float32).reshape(-1, *self.shape), flat


class _MixedTiles:
    """Block sums of a weighted sum of unit Gaussian kernels, each on different points."""

    def __init__(self, parts: list[tuple[float, np.ndarray]], slack: float) -> None:
        self.parts = [(share, GaussianTiles(rows, 1.0, slack=slack)) for share, rows in parts]
        self.count, self.width, self.side = 1, 2 * self.parts[0][1].width, self.parts[0][1].side

    def sums(self, a: Span, b: Span) -> np.ndarray:
        return np.sum([share * tiles.sums(a, b) for share, tiles in self.parts], axis=0)


@dataclass(frozen=True, eq=False)
class DeepKernel(TiledKernel):
    """k(a, b) = ((1 - eps) kappa(phi(a), phi(b)) + eps) q(a, b), with Gaussian kappa and q."""

    _inputs: _Inputs = field(repr=False)
    _network: Callable[[Any, Any], Any] = field(repr=False)
    _weights: Any = field(repr=False)

    def _parts(self, rows: Any) -> list[tuple[float, np.ndarray]]:
        """Write k as a sum of two unit Gaussian kernels. Return the weight and the points of each."""
        from .training import features

        weights, (shaped, flat) = self._weights, self._inputs(rows)
        deep = features(self._network, weights, shaped) / math.exp(weights.kappa)
        plain, eps = flat / math.exp(weights.q), 1 / (1 + math.exp(-weights.eps))
        return [(1 - eps, np.hstack([deep, plain])), (eps, plain)]

    def _tiles(self, rows: np.ndarray, slack: float) -> _MixedTiles:
        return _MixedTiles(self._parts(rows), slack)

    def __call__(self, a: Any, b: Any) -> np.ndarray:
        pairs = zip(self._parts(a), self._parts(b), strict=True)
        return np.sum([share * kernels.Gaussian(1.0)(u, v) for (share, u), (_, v) in pairs], axis=0)


def _row_shape(sample: Any, width: int) -> tuple[int, ...]:
    shape = tuple(
        np.shape(sample[:1])[1:] if isinstance(sample, list | tuple) else getattr(sample, "shape", ())[1:]
    )
    return shape if len(shape) > 1 and math.prod(shape) == width else (width,)


def _split(
    rows: np.ndarray, name: str, fraction: float, in_order: bool, rng: np.random.Generator
) -> list[np.ndarray]:
    count = round(fraction * len(rows))
    if count < _FEWEST_TRAINING_ROWS or len(rows) - count < 2:
        raise InputError(
            f"The {len(rows)} rows of {name} leave {count} for training and {len(rows) - count} for testing, "
            f"and at least {_FEWEST_TRAINING_ROWS} and 2 are needed. For so few rows, use `compare`."
        )
    if in_order:
        # A series is tested on its later part, whose rows are no neighbours of the training rows.
        return [rng.permutation(rows[:count]), rows[count:]]
    return np.split(rows[rng.permutation(len(rows))], [count])


def deep_mmd_test(
    x: Any,
    y: Any,
    *,
    network: Callable[[Any, Any], Any] | None = None,
    params: Any = None,
    train_fraction: float = 0.5,
    max_steps: int = 2000,
    independent: bool = False,
    n_resamples: int = 999,
    alpha: float = 0.05,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> DeepMMDResult:
    """Learn a deep kernel (Liu et al. 2020) on part of each sample, and run `mmd_test` on the rest.

    The level is exact for independent rows, however well or badly the training goes. The result's `kernel`
    can be passed to `mmd_test` on fresh rows, but never on these. Needs the `jax` extra.

    Args:
        x, y: Rows of finite numbers. Images, shaped [row, height, width] with channels last or first, get
            a convolutional network, and other rows a dense one.
        network: Your own `network(params, row)`, in jax.numpy, from one row as given to its features.
            A learned linear layer follows it.
        params: Its starting parameters, as any pytree. They are trained too.
        train_fraction: The share of each sample from which the kernel is learned.
        max_steps: The most gradient steps on the classifier that starts the network. A tenth as many
            follow on the kernel. Both stop early when held-out rows show no gain.
        independent, n_resamples, alpha, rng, n_jobs: As for `mmd_test`. JAX chooses its own threads.

    Returns:
        The test on the held-out rows, with the learned kernel.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> x, y = np.random.default_rng(0).normal(size=(2, 100, 2))
        >>> result = dt.deep_mmd_test(x, y + 2, max_steps=20, rng=0)
        >>> result.reject, result.n_train_x
        (True, 50)

    References:
        Liu, Xu, Lu, Zhang, Gretton and Sutherland (2020), Learning deep kernels for non-parametric
        two-sample tests, ICML.
    """
    check_level(alpha, n_resamples)
    max_steps = whole_number(max_steps, "max_steps", 1)
    if not isinstance(train_fraction, Real) or not 0 < float(train_fraction) < 1:
        raise InputError(f"train_fraction must lie strictly between 0 and 1, not {train_fraction!r}.")
    if not (callable(network) or (network is None and params is None)):
        raise InputError("network must be a function of (params, row). Give it, or leave out params too.")
    require_extra("jax", "The deep kernel")
    from .networks import default_network
    from .training import TrainingRows, train

    seed, threads = resolve_seed(rng), Threads(n_jobs)
    generator = np.random.default_rng(seed)
    whole = HostSamples(Hardware(threads, threads), x=x, y=y)
    shape = _row_shape(x, whole.x.shape[1])
    in_order = not independent and dependence_in_arrays([whole.x, whole.y]) is not None
    train_x, test_x = _split(whole.x, "x", train_fraction, in_order, generator)
    train_y, test_y = _split(whole.y, "y", train_fraction, in_order, generator)

    pooled = np.concatenate([train_x, train_y], dtype=np.float64)
    # Pixels share one scale, or the noise in a blank corner would count as much as the subject.
    inputs = _Inputs(
        shape, *centre_and_scale(pooled.reshape(-1, 1) if len(shape) > 1 else pooled), network is not None
    )
    if network is None:
        network, params = default_network(shape, generator)
    samples = [
        TrainingRows(shaped, flat.astype(np.float32)) for shaped, flat in map(inputs, (train_x, train_y))
    ]
    median = median_distance(inputs(pooled)[1], threads)
    weights = train(network, params, samples[0], samples[1], median, max_steps, generator)

    kernel = DeepKernel(inputs, network, weights)
    options: dict[str, Any] = {"n_resamples": n_resamples, "alpha": alpha, "n_jobs": n_jobs}
    result = mmd_test(test_x, test_y, kernel=kernel, independent=not in_order, rng=generator, **options)
    values = {f.name: getattr(result, f.name) for f in fields(result)}
    values |= {"method": "deep-mmd", "kernel_name": "deep", "seed": seed}
    return DeepMMDResult(**values, n_train_x=len(train_x), n_train_y=len(train_y))
