"""Kernels. `kernel(a, b)` gives the matrix of k(a[i], b[j]); r is the Euclidean distance |a - b|.

A zero MMD means equal distributions only under a *characteristic* kernel. All of these are,
except `Polynomial`. Any function of two 2-d arrays that returns such a matrix also serves as a kernel.

`bandwidth="median"` is the median of the non-zero distances between the pooled rows.
"""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import whole_number
from ._errors import InputError

__all__ = ["IMQ", "Energy", "Gaussian", "Laplace", "Matern", "Polynomial"]


def _check_positive(value: Any, name: str) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}.")


def _matrix(rows: ArrayLike) -> np.ndarray:
    array = np.atleast_1d(np.asarray(rows, dtype=np.float64))
    return array.reshape(len(array), -1)


class _Radial:
    """A function of distance. `xp` is NumPy or jax.numpy, so one formula serves every device."""

    characteristic: ClassVar[bool] = True

    def _length(self) -> float:
        """The unit in which `_profile` takes distances."""
        return 1.0

    def _profile(self, r2: Any, xp: Any = np) -> Any:
        raise NotImplementedError

    def __call__(self, a: ArrayLike, b: ArrayLike) -> np.ndarray:
        from scipy.spatial.distance import cdist

        a, b = _matrix(a), _matrix(b)
        if a.shape[1] != b.shape[1]:
            raise InputError(f"The rows have {a.shape[1]} and {b.shape[1]} columns. Give both the same.")
        # A power of two divides exactly, so large values keep their differences and tiny ones their squares.
        fraction, exponent = math.frexp(self._length())
        r2 = cdist(np.ldexp(a, -exponent), np.ldexp(b, -exponent), "sqeuclidean")
        return self._profile(r2 / fraction**2)


@dataclass(frozen=True)
class _Scaled(_Radial):
    """A radial kernel with values in (0, 1] and a bandwidth."""

    bandwidth: float | str = "median"

    def __post_init__(self) -> None:
        if not (isinstance(self.bandwidth, str) and self.bandwidth == "median"):
            _check_positive(self.bandwidth, 'bandwidth, unless it is "median",')

    def _length(self) -> float:
        if isinstance(self.bandwidth, str):
            raise InputError(
                "A median bandwidth is only known inside a test. "
                "To call the kernel yourself, give it a number, such as a result's `bandwidth`."
            )
        return float(self.bandwidth)


@dataclass(frozen=True)
class Gaussian(_Scaled):
    """k = exp(-r^2 / bandwidth^2). Characteristic. Note that there is no factor of 2."""

    def _profile(self, r2: Any, xp: Any = np) -> Any:
        return xp.exp(-r2)


@dataclass(frozen=True)
class Laplace(_Scaled):
    """k = exp(-r / bandwidth), with r Euclidean. Characteristic."""

    def _profile(self, r2: Any, xp: Any = np) -> Any:
        return xp.exp(-xp.sqrt(r2))


@dataclass(frozen=True)
class IMQ(_Scaled):
    """k = (1 + r^2 / bandwidth^2)^(-1/2), the inverse multiquadric. Characteristic."""

    def _profile(self, r2: Any, xp: Any = np) -> Any:
        return 1 / xp.sqrt(1 + r2)


@dataclass(frozen=True)
class Matern(_Scaled):
    """k = P(s) exp(-s), with s = sqrt(2 nu) r / bandwidth. Characteristic.

    P is 1 for nu = 0.5, 1 + s for nu = 1.5, and 1 + s + s^2 / 3 for nu = 2.5.
    """

    nu: float = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu not in (0.5, 1.5, 2.5):
            raise InputError(f"nu must be 0.5, 1.5 or 2.5, not {self.nu!r}. For smoother, use Gaussian.")

    def _profile(self, r2: Any, xp: Any = np) -> Any:
        s = xp.sqrt(2 * float(self.nu) * r2)
        factor = 1 if self.nu == 0.5 else 1 + s if self.nu == 1.5 else 1 + s + s * s / 3
        return factor * xp.exp(-s)


@dataclass(frozen=True)
class Energy(_Radial):
    """k = -r, so that MMD^2 is the energy distance 2 E|X - Y| - E|X - X'| - E|Y - Y'|.

    Characteristic among distributions with a finite mean. It is positive definite only on weights
    that sum to zero, which is all that MMD needs.
    """

    def _profile(self, r2: Any, xp: Any = np) -> Any:
        return -xp.sqrt(r2)


@dataclass(frozen=True)
class Polynomial:
    """k = (scale a'b + offset)^degree, where `scale=None` means 1 / columns.

    Not characteristic: it sees moments up to `degree` only. The defaults give the kernel
    inception distance.
    """

    degree: int = 3
    scale: float | None = None
    offset: float = 1.0

    characteristic: ClassVar[bool] = False

    def __post_init__(self) -> None:
        whole_number(self.degree, "degree", 1)
        if self.scale is not None:
            _check_positive(self.scale, "scale")
        if self.offset != 0:
            _check_positive(self.offset, "offset, unless it is 0,")

    def _of_products(self, products: Any, columns: int) -> Any:
        base = products * (self.scale or 1 / columns) + self.offset
        # NumPy's general power is many times slower than repeated products.
        return math.prod([base] * (self.degree - 1), start=base)

    def __call__(self, a: ArrayLike, b: ArrayLike) -> np.ndarray:
        a, b = _matrix(a), _matrix(b)
        return self._of_products(a @ b.T, a.shape[1])
