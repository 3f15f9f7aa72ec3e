"""Kernels. `kernel(a, b)` gives the matrix of k(a[i], b[j]); r is the Euclidean distance |a - b|.

A zero MMD means equal distributions only under a *characteristic* kernel. All of these are,
except `Polynomial`. Any function of two 2-d arrays that returns such a matrix also serves as a kernel.
So does a subclass, which is always evaluated by calling it.

`bandwidth="median"` is the median of the non-zero distances between the pooled rows. For `mmd_loss`, a
bandwidth may also be a PyTorch tensor or JAX array, which gets a gradient, or a list, whose kernels add up.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from types import ModuleType
from typing import Any, ClassVar, TypeGuard, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import whole_number
from ._errors import InputError

__all__ = ["IMQ", "Energy", "Gaussian", "Laplace", "Matern", "Polynomial"]


def _check_positive(value: Any, name: str) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}.")


def _is_traceable(value: Any) -> bool:
    """Whether this is a tensor of one or more numbers, which may not be known until it is used."""
    if isinstance(value, (int, float, np.generic, np.ndarray)):
        return False
    shape = getattr(value, "shape", None)
    return shape is not None and len(shape) <= 1 and 0 not in shape


def _matrix(rows: ArrayLike) -> np.ndarray:
    array = np.atleast_1d(np.asarray(rows, dtype=np.float64))
    return array.reshape(len(array), -1)


class _Radial:
    """A function of distance."""

    characteristic: ClassVar[bool] = True
    # Names the formula to the back ends that compile it.
    _family: ClassVar[str]
    # Whether a small error in r^2 stays small near zero, where a square root would magnify it.
    _smooth: ClassVar[bool] = False

    def _length(self) -> float:
        """Return the unit in which `profile` takes distances."""
        return 1.0

    def _lengths(self) -> list[Any]:
        """Return the bandwidths that `mmd_loss` sums over: numbers and tensors, or none for the median."""
        return [1.0]

    def _settings(self) -> list[float]:
        """Return what `_rebuilt` needs beside the family."""
        return []

    def _slope(self, r2: Any, value: Any, xp: ModuleType) -> Any:
        """Return the derivative of `profile`, given its `value`. Unless it is smooth, r2 must be above 0."""
        raise NotImplementedError

    def profile(self, r2: Any, xp: ModuleType = np) -> Any:
        """Evaluate the kernel at squared distances.

        Args:
            r2: Squared distances, divided by the squared bandwidth if there is one.
            xp: The array library of `r2`: `numpy`, `jax.numpy` or `torch`.

        Returns:
            The kernel's values, shaped like `r2`.

        Examples:
            >>> import numpy as np
            >>> from discrepant.kernels import IMQ
            >>> IMQ().profile(np.array([0.0, 3.0]))
            array([1. , 0.5])
        """
        raise NotImplementedError

    def __call__(self, a: ArrayLike, b: ArrayLike) -> np.ndarray:
        from scipy.spatial.distance import cdist

        a, b = _matrix(a), _matrix(b)
        if a.shape[1] != b.shape[1]:
            raise InputError(f"The rows have {a.shape[1]} and {b.shape[1]} columns. Give both the same.")
        # A power of two divides exactly, so large values keep their differences and tiny ones their squares.
        fraction, exponent = math.frexp(self._length())
        r2 = cdist(np.ldexp(a, -exponent), np.ldexp(b, -exponent), "sqeuclidean")
        return self.profile(r2 / fraction**2)


@dataclass(frozen=True)
class _Scaled(_Radial):
    """A radial kernel with values in (0, 1] and a bandwidth. Each is a mixture of Gaussians exp(-t r^2)."""

    bandwidth: Any = "median"

    def __post_init__(self) -> None:
        if isinstance(self.bandwidth, (np.ndarray, list)):
            values = self.bandwidth.tolist() if isinstance(self.bandwidth, np.ndarray) else self.bandwidth
            object.__setattr__(self, "bandwidth", tuple(values) if isinstance(values, list) else values)
        if not self._wants_median():
            several = isinstance(self.bandwidth, tuple) and len(self.bandwidth) > 0
            for value in self.bandwidth if several else [self.bandwidth]:
                if not _is_traceable(value):
                    _check_positive(value, 'bandwidth, unless it is "median",')

    def _wants_median(self) -> bool:
        return isinstance(self.bandwidth, str) and self.bandwidth == "median"

    def _lengths(self) -> list[Any]:
        if self._wants_median():
            return []
        values = self.bandwidth if isinstance(self.bandwidth, tuple) else [self.bandwidth]
        return [value if _is_traceable(value) else float(value) for value in values]

    def _length(self) -> float:
        if isinstance(self.bandwidth, str):
            raise InputError(
                "A median bandwidth is only known inside a test. "
                "To call the kernel yourself, give it a number, such as a result's `bandwidth`."
            )
        if isinstance(self.bandwidth, tuple) or math.prod(getattr(self.bandwidth, "shape", ())) > 1:
            raise InputError(
                "Only mmd_loss takes several bandwidths. Give one, or use compare, which tries many."
            )
        length = self.bandwidth.item() if _is_traceable(self.bandwidth) else self.bandwidth
        _check_positive(length, "bandwidth")
        return float(length)

    def _rates(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw rates t of the Gaussians in the mixture."""
        raise NotImplementedError

    def spectrum(self, rng: np.random.Generator, columns: int = 1, count: int = 1024) -> np.ndarray:
        """Draw frequencies w such that k(a, b) is the mean of cos(w'(a - b)).

        Args:
            rng: A NumPy generator.
            columns: The width of the rows.
            count: The number of frequencies.

        Returns:
            An array of shape `(columns, count)`.

        Examples:
            >>> import numpy as np
            >>> from discrepant.kernels import IMQ
            >>> w = IMQ(1.0).spectrum(np.random.default_rng(0), count=100_000)
            >>> print(np.cos(w * 3**0.5).mean().round(1))
            0.5

        References:
            Rahimi and Recht (2007), Random features for large-scale kernel machines, NeurIPS.
        """
        rates = self._rates(rng, count)
        return rng.standard_normal((columns, count)) * np.sqrt(2 * rates) / self._length()


@dataclass(frozen=True)
class Gaussian(_Scaled):
    """k = exp(-r^2 / bandwidth^2). Characteristic. Note that there is no factor of 2.

    Args:
        bandwidth: A positive number, or "median".

    Examples:
        >>> from discrepant.kernels import Gaussian
        >>> Gaussian(2.0)([0.0], [0.0, 2.0]).round(3)
        array([[1.   , 0.368]])
    """

    _family, _smooth = "gaussian", True

    def profile(self, r2: Any, xp: ModuleType = np) -> Any:
        return xp.exp(-r2)

    def _slope(self, r2: Any, value: Any, xp: ModuleType) -> Any:
        return -value

    def _rates(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return np.ones(count)


@dataclass(frozen=True)
class Laplace(_Scaled):
    """k = exp(-r / bandwidth), with r Euclidean. Characteristic.

    Args:
        bandwidth: A positive number, or "median".

    Examples:
        >>> from discrepant.kernels import Laplace
        >>> Laplace(5.0)([[0, 0]], [[3, 4]]).round(3)
        array([[0.368]])
    """

    _family = "laplace"

    def profile(self, r2: Any, xp: ModuleType = np) -> Any:
        return xp.exp(-xp.sqrt(r2))

    def _slope(self, r2: Any, value: Any, xp: ModuleType) -> Any:
        return value / (-2 * xp.sqrt(r2))

    def _rates(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return 0.5 / rng.chisquare(1, count)


@dataclass(frozen=True)
class IMQ(_Scaled):
    """k = (1 + r^2 / bandwidth^2)^(-1/2), the inverse multiquadric. Characteristic.

    Args:
        bandwidth: A positive number, or "median".

    Examples:
        >>> from discrepant.kernels import IMQ
        >>> IMQ(3.0)([0.0], [4.0]).round(3)
        array([[0.6]])
    """

    _family, _smooth = "imq", True

    def profile(self, r2: Any, xp: ModuleType = np) -> Any:
        return 1 / xp.sqrt(1 + r2)

    def _slope(self, r2: Any, value: Any, xp: ModuleType) -> Any:
        return -0.5 * value**3

    def _rates(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.gamma(0.5, size=count)


@dataclass(frozen=True)
class Matern(_Scaled):
    """k = P(s) exp(-s), with s = sqrt(2 nu) r / bandwidth. Characteristic.

    P is 1 for nu = 0.5, 1 + s for nu = 1.5, and 1 + s + s^2 / 3 for nu = 2.5.

    Args:
        bandwidth: A positive number, or "median".
        nu: The smoothness: 0.5, 1.5 or 2.5.

    Examples:
        >>> from discrepant.kernels import Matern
        >>> Matern(1.0, nu=2.5)([0.0], [1.0]).round(3)
        array([[0.524]])

    References:
        Rasmussen and Williams (2006), Gaussian Processes for Machine Learning, section 4.2.
    """

    nu: float = 1.5

    _family = "matern"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu not in (0.5, 1.5, 2.5):
            raise InputError(f"nu must be 0.5, 1.5 or 2.5, not {self.nu!r}. For smoother, use Gaussian.")

    def profile(self, r2: Any, xp: ModuleType = np) -> Any:
        s = xp.sqrt(2 * float(self.nu) * r2)
        if self.nu == 0.5:
            return xp.exp(-s)
        return (1 + s if self.nu == 1.5 else 1 + s + s * s / 3) * xp.exp(-s)

    def _slope(self, r2: Any, value: Any, xp: ModuleType) -> Any:
        s = xp.sqrt(2 * float(self.nu) * r2)
        if self.nu == 0.5:
            return value / (-2 * s)
        return -self.nu * (1 if self.nu == 1.5 else (1 + s) / 3) * xp.exp(-s)

    def _settings(self) -> list[float]:
        return [float(self.nu)]

    def _rates(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self.nu / rng.chisquare(2 * self.nu, count)


@dataclass(frozen=True)
class Energy(_Radial):
    """k = -r, so that MMD^2 is the energy distance 2 E|X - Y| - E|X - X'| - E|Y - Y'|.

    Characteristic among distributions with a finite mean. It is positive definite only on weights
    that sum to zero, which is all that MMD needs.

    Examples:
        >>> from discrepant.kernels import Energy
        >>> Energy()([[0, 0]], [[3, 4]])
        array([[-5.]])

    References:
        Sejdinovic, Sriperumbudur, Gretton and Fukumizu (2013), Equivalence of distance-based and
        RKHS-based statistics in hypothesis testing, Annals of Statistics 41.
    """

    _family = "energy"

    def profile(self, r2: Any, xp: ModuleType = np) -> Any:
        return -xp.sqrt(r2)

    def _slope(self, r2: Any, value: Any, xp: ModuleType) -> Any:
        return 0.5 / value


@dataclass(frozen=True)
class Polynomial:
    """k = (scale a'b + offset)^degree.

    Not characteristic: it sees moments up to `degree` only. The defaults give the kernel
    inception distance.

    Args:
        degree: A whole number from 1.
        scale: A positive number, or None for 1 / columns.
        offset: Zero or more.

    Examples:
        >>> from discrepant.kernels import Polynomial
        >>> Polynomial()([[1, 1]], [[1, 1], [0, 0]])
        array([[8., 1.]])

    References:
        Binkowski, Sutherland, Arbel and Gretton (2018), Demystifying MMD GANs, ICLR.
    """

    degree: int = 3
    scale: float | None = None
    offset: float = 1.0

    characteristic: ClassVar[bool] = False
    _family: ClassVar[str] = "polynomial"

    def __post_init__(self) -> None:
        whole_number(self.degree, "degree", 1)
        if self.scale is not None:
            _check_positive(self.scale, "scale")
        if self.offset != 0:
            _check_positive(self.offset, "offset, unless it is 0,")

    def _lengths(self) -> list[Any]:
        return [1.0]

    def _settings(self) -> list[float]:
        return [float(self.degree), float(self.scale or 0), float(self.offset)]

    def _of_products(self, products: Any, columns: int) -> Any:
        base = products * (self.scale or 1 / columns) + self.offset
        # NumPy's general power is many times slower than repeated products.
        return math.prod([base] * (self.degree - 1), start=base)

    def __call__(self, a: ArrayLike, b: ArrayLike) -> np.ndarray:
        a, b = _matrix(a), _matrix(b)
        return self._of_products(a @ b.T, a.shape[1])


_BuiltIn = _Radial | Polynomial
_K = TypeVar("_K")


def _rebuilt(family: str, settings: Sequence[float]) -> _BuiltIn:
    """Rebuild a kernel of unit bandwidth from the strings and numbers that a compiler can pass on."""
    if family == Polynomial._family:
        degree, scale, offset = settings
        return Polynomial(int(degree), scale or None, offset)
    scaled = {kind._family: kind for kind in (Gaussian, Laplace, IMQ, Matern)}
    return scaled[family](1.0, *settings) if family in scaled else Energy()


def _with_median(kernel: _K, median: Callable[[], float]) -> _K:
    """Return `kernel` with a "median" bandwidth turned into a number."""
    if isinstance(kernel, _Scaled) and kernel._wants_median():
        return replace(kernel, bandwidth=median())
    return kernel


def _is_built_in(kernel: object) -> TypeGuard[_BuiltIn]:
    """Whether a back end may use `kernel`'s formula. A user's subclass may differ, so it must be called."""
    return type(kernel).__module__ == __name__


def _is_radial(kernel: object) -> TypeGuard[_Radial]:
    """Whether `kernel` is built in, and a function of distance."""
    return _is_built_in(kernel) and isinstance(kernel, _Radial)
