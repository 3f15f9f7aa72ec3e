"""A smooth density of any shape, in a few dimensions (Sriperumbudur and others 2017)."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from ..._arguments import whole_number
from ..._engine.workers import one_blas_thread
from ..._errors import InputError
from ..._progress import track
from ..._report.text import listed
from .._base import Model, density_of
from .._chunks import slices
from .._density import unset
from .._quadratic import QuadraticSums, accumulate, total, without
from .._rows import N_FOLDS, ColumnSurvey, ModelRows, base_precision, grid_steps
from .._sampling.chains import Chains
from .._sampling.hamiltonian import Hamiltonian, hmc
from .modes import ModalDensity, find_modes
from .peaks import SpuriousPeaks

_RIDGES = 10.0 ** np.arange(3, -8.1, -0.5)
_BANDWIDTH_RATIO, _WIDEST, _MOST_BANDWIDTHS = 2**-0.5, 4.0, 24
# The kernel matrix is nearly singular, so the coefficients get a little ridge of their own.
_JITTER = 1e-3
_COARSE_ROWS, _COARSE_BANDWIDTH = 100, 0.7
_MOST_LANDMARKS = 5000
# The settings are chosen on at most this many rows. The fit itself uses all.
_MOST_TRIAL_ROWS = 50_000


@dataclass(frozen=True, kw_only=True, eq=False)
class KernelDensity(ModalDensity):
    FAMILY = "KernelExponentialFamily"
    GIVEN = "adjust"
    SAVED = ("landmarks", "coefficients", "base_precision", "bandwidth", "ridge")
    HOLDS_ROWS = True

    landmarks: np.ndarray = field(default_factory=unset)
    coefficients: np.ndarray = field(default_factory=unset)
    base_precision: np.ndarray = field(default_factory=unset)
    bandwidth: float = 1.0
    ridge: float = 0.0

    def sampler(self, rng: np.random.Generator) -> Chains:
        return self.chains(Hamiltonian("hmc", hmc(self), self.domain.line), rng)

    def _base_derivatives(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and curvature of log q without its bumps."""
        if self.modes:
            return self.modes.weighed.derivatives(z)
        return -z @ self.base_precision, -self.base_precision.diagonal()

    def _bumps(self, z: np.ndarray) -> np.ndarray:
        return np.exp(-cdist(z, self.landmarks, "sqeuclidean") / self.bandwidth**2) * self.coefficients

    def log_q(self, z: np.ndarray) -> np.ndarray:
        return self._log_qs(self.bandwidth, self.coefficients[None], z)[:, 0]

    def grad(self, z: np.ndarray) -> np.ndarray:
        bumps = self._bumps(z)
        pull = bumps @ self.landmarks - bumps.sum(axis=1, keepdims=True) * z
        return 2 * pull / self.bandwidth**2 + self._base_derivatives(z)[0]

    def curvature(self, z: np.ndarray) -> np.ndarray:
        bumps, rate = self._bumps(z), 2 / self.bandwidth**2
        height = bumps.sum(axis=1, keepdims=True)
        squares = height * z**2 - 2 * z * (bumps @ self.landmarks) + bumps @ self.landmarks**2
        return rate**2 * squares - rate * height + self._base_derivatives(z)[1]

    def sums(self, z: np.ndarray, bandwidth: float) -> QuadraticSums:
        """The loss is summed over columns at once, so that the cost barely depends on their number."""
        c, rate = self.landmarks, 2 / bandwidth**2
        apart = cdist(c, c, "sqeuclidean")
        gamma, g = np.zeros_like(apart), np.zeros(len(c))
        constant = 0.0
        for part in slices(len(z), 4 * len(c)):
            base, curvature = self._base_derivatives(z[part])
            constant += (base**2 / 2 + curvature).sum()
            r2 = cdist(z[part], c, "sqeuclidean")
            k = np.exp(-np.minimum(r2 / bandwidth**2, 100))  # Smaller values would be slow denormals.
            # (z - a)'(z - b) = (|z - a|^2 + |z - b|^2 - |a - b|^2) / 2
            mixed = (k * r2).T @ k
            gamma += rate**2 * (mixed + mixed.T - apart * (k.T @ k)) / 2
            along = base @ c.T - np.einsum("nj,nj->n", base, z[part])[:, None]
            g -= rate * np.einsum("nm,nm->m", k, along + rate * r2 - z.shape[1])
        return QuadraticSums(len(z), gamma[None], g[None], np.array([constant]))

    def _solve(
        self, sums: QuadraticSums, bandwidth: float, ridges: np.ndarray, used: np.ndarray
    ) -> np.ndarray:
        """The coefficients for each ridge, non-zero only at the `used` landmarks."""
        c = self.landmarks[used]
        norm = np.exp(-cdist(c, c, "sqeuclidean") / bandwidth**2) + _JITTER * np.eye(len(c))
        gamma, g = sums.gamma[0][np.ix_(used, used)] / sums.n, sums.g[0, used] / sums.n
        coefficients = np.zeros((len(ridges), len(used)))
        if len(c):
            values, vectors = linalg.eigh(gamma, norm, check_finite=False)
            coefficients[:, used] = (g @ vectors / (np.maximum(values, 0) + ridges[:, None])) @ vectors.T
        return coefficients

    def learn(self, rows: ModelRows, survey: ColumnSurvey, validate: bool) -> Self:
        sample = self.standardise(survey.sample)
        z, wanted = sample[:_MOST_TRIAL_ROWS], (self.settings["bandwidth"], self.settings["ridge"])
        _, first, copies = np.unique(z, axis=0, return_index=True, return_inverse=True)
        chosen = np.sort(first)[: self.settings["n_landmarks"]]
        fit = replace(self, landmarks=z[chosen], base_precision=base_precision(sample))
        if modes := find_modes(sample, None if rows.groups is None else rows.groups[survey.numbers]):
            fit = replace(fit, modes=modes.as_base(sample)).noting(modes.remark())
        # Copies of a row share a fold, or a spike on them would seem to predict well.
        # On a coarse grid of values that would leave holes, so a wide kernel prevents the spikes instead.
        tied = 2 * len(first) <= len(z)
        coarse = tied and len(first) < _COARSE_ROWS
        folds = (np.arange(len(z)) if coarse else np.argsort(np.argsort(first))[copies.ravel()]) % N_FOLDS
        landmark_folds = np.arange(len(chosen)) % N_FOLDS
        if rows.units is not None:
            folds = rows.folds(survey.numbers[: len(z)])
            landmark_folds = folds[chosen]
        parts = [z[folds == k] for k in range(N_FOLDS)]
        splittable = len(first) >= N_FOLDS and all(map(len, parts))

        if "cv" not in wanted:
            fit = replace(fit, bandwidth=float(wanted[0]), ridge=float(wanted[1]))
        elif not splittable:
            raise InputError(
                f"Cross-validation needs {N_FOLDS} distinct rows, and as many of any groups. "
                "Give bandwidth and ridge as numbers."
            )
        else:
            # Folds of rounded values differ widely by construction, and those differences cancel in the mean.
            caution = 0.25 if tied and not coarse else 1.0
            steps = grid_steps(z)
            rough = [name for name, step in zip(self.names, steps, strict=True) if step > 0.25]
            if rough and wanted[0] == "cv":
                fit = fit.noting(
                    f"Values repeat in column {listed(rough)}, so the bandwidth is kept above their spacing."
                )
            with one_blas_thread():  # On a busy machine, threads slow these small solves several times over.
                fit = fit._choose(parts, landmark_folds, self._bandwidths(steps, coarse), caution)
        if validate and splittable:
            fit = fit._validate(parts, landmark_folds)
        return fit.relearn(rows)

    def relearn(self, rows: ModelRows) -> Self:
        (sums,) = accumulate(rows, self.standardise, lambda z: self.sums(z, self.bandwidth), split=False)
        everywhere = np.ones(len(self.landmarks), bool)
        (coefficients,) = self._solve(sums, self.bandwidth, np.array([self.ridge]), everywhere)
        fit = replace(self, coefficients=coefficients)
        if not self.modes:
            return fit
        chunks = (self.standardise(x) for _, x in rows.chunks("Weighing the modes"))
        return replace(fit, modes=self.modes.matched(fit, chunks))

    def _fold_fits(
        self, parts: list[np.ndarray], landmark_folds: np.ndarray, bandwidth: float, ridges: np.ndarray
    ) -> tuple[list[QuadraticSums], list[np.ndarray]]:
        folds = [self.sums(part, bandwidth) for part in parts]
        # A held-out row at the very peak of a bump would flatter it, so the fold's landmarks are unused.
        return folds, [
            self._solve(without(folds, k), bandwidth, ridges, landmark_folds != k) for k in range(N_FOLDS)
        ]

    def _bandwidths(self, steps: np.ndarray, coarse: bool) -> list[float]:
        if self.settings["bandwidth"] != "cv":
            return [float(self.settings["bandwidth"])]
        # A narrower kernel would put spikes on repeated values, where the loss falls without limit.
        narrowest = max(2 * steps.max(), _COARSE_BANDWIDTH if coarse else 0)
        ladder = _WIDEST * math.sqrt(len(steps)) * _BANDWIDTH_RATIO ** np.arange(_MOST_BANDWIDTHS)
        return [float(ladder[0]), *map(float, ladder[1:][ladder[1:] >= narrowest])]

    def _choose(
        self, parts: list[np.ndarray], landmark_folds: np.ndarray, bandwidths: list[float], caution: float
    ) -> Self:
        ridges = _RIDGES if self.settings["ridge"] == "cv" else np.array([float(self.settings["ridge"])])
        fit, best, best_step, peaks = self, np.inf, 0, SpuriousPeaks(np.concatenate(parts))
        for step, bandwidth in enumerate(track(bandwidths, "Choosing the bandwidth", len(bandwidths))):
            folds, fits = self._fold_fits(parts, landmark_folds, bandwidth, ridges)
            changes = [
                np.einsum("rm,rm->r", a, a @ fold.gamma[0] / 2 - fold.g[0])
                for fold, a in zip(folds, fits, strict=True)
            ]
            # The loss of a rough fit is very noisy, and the least of many noisy values is mostly luck.
            error = np.std(changes, axis=0, ddof=1) / math.sqrt(N_FOLDS)
            cautious = np.mean(changes, axis=0) + caution * error
            if len(ridges) > 1:
                whole = self._solve(total(folds), bandwidth, ridges, np.ones(len(self.landmarks), bool))
                cautious[1:][peaks.found(partial(self._log_qs, bandwidth, whole), bandwidth)[1:]] = np.inf
            if cautious.min() < best:
                best, best_step = cautious.min(), step
                fit = replace(self, bandwidth=bandwidth, ridge=float(ridges[cautious.argmin()]))
            # Wide kernels may see nothing of fine structure, so the search goes on at least this far.
            if step >= max(best_step + 3, 8):
                return fit
        if len(bandwidths) == _MOST_BANDWIDTHS and best_step == len(bandwidths) - 1:
            return fit.noting(
                "The chosen bandwidth lies at the narrow end of the grid, as happens when many rows nearly "
                "coincide. The density may be spiky; set the bandwidth to a number.",
                "doubt",
            )
        return fit

    def _log_qs(self, bandwidth: float, fits: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Return log q [row, fit] for several sets of coefficients."""
        bumps = np.exp(-np.minimum(cdist(z, self.landmarks, "sqeuclidean") / bandwidth**2, 100))
        if self.modes:
            return bumps @ fits.T + self.modes.weighed.log_density(z)[:, None]
        return bumps @ fits.T - np.einsum("nj,nj->n", z @ self.base_precision, z)[:, None] / 2

    def _validate(self, parts: list[np.ndarray], landmark_folds: np.ndarray) -> Self:
        """Find the held-out loss row by row, since the user's units need each column's part in it."""
        _, fits = self._fold_fits(parts, landmark_folds, self.bandwidth, np.array([self.ridge]))
        losses = np.zeros((2, len(self.names)))
        for part, (fit,) in zip(parts, fits, strict=True):
            for loss, coefficients in zip(losses, (fit, 0 * fit), strict=True):
                share = len(part) / sum(map(len, parts))
                loss += share * replace(self, coefficients=coefficients).column_losses(part)
        return replace(self, validation=(self.total_loss(losses[0]), self.total_loss(losses[1])))

    def findings(self) -> dict[str, Any]:
        settings = {"n_landmarks": len(self.landmarks), "bandwidth": self.bandwidth, "ridge": self.ridge}
        return {"settings": settings, "baseline": self.baseline}


@dataclass(eq=False, repr=False, kw_only=True)
class KernelExponentialFamily(Model[KernelDensity]):
    """log q = f(z) - z' P z / 2 with f(z) = sum_m a_m exp(-|z - c_m|^2 / bandwidth^2).

    z is the standardised row.
    P is about the inverse correlation matrix, so f bends a Gaussian fit, and the density always integrates.
    If the rows have separated modes, f bends a Gaussian mixture instead, and each mode gets its share of the
    rows. The landmarks c are training rows, and a saved model holds them.

    Args:
        n_landmarks: The most rows to use as landmarks.
        bandwidth: In standard deviations, or "cv" to choose it by the loss on held-out rows.
        ridge: `ridge * |f|^2 / 2` is added to the loss, in the kernel's norm; or "cv".
        incomplete: What to do with rows that have blanks: "error" or "drop".

    Examples:
        >>> import numpy as np
        >>> from discrepant.models import KernelExponentialFamily
        >>> x = np.random.default_rng(0).normal([-2, 2], size=(250, 2)).ravel()
        >>> left, middle, right = KernelExponentialFamily(n_landmarks=20).fit(x).log_q([-2, 0, 2])
        >>> bool(middle < min(left, right))
        True

    References:
        Sriperumbudur, Fukumizu, Gretton, Hyvärinen and Kumar (2017), Density estimation in infinite
        dimensional exponential families, JMLR 18.
    """

    _DENSITY = KernelDensity

    n_landmarks: int = 200
    bandwidth: float | str = "cv"
    ridge: float | str = "cv"
    incomplete: str = "error"

    @property
    def bandwidth_(self) -> float:
        """The bandwidth used."""
        return density_of(self).bandwidth

    @property
    def ridge_(self) -> float:
        """The ridge used."""
        return density_of(self).ridge

    def _check_settings(self) -> None:
        if whole_number(self.n_landmarks, "n_landmarks", 2) > _MOST_LANDMARKS:
            raise InputError(
                f"n_landmarks can be at most {_MOST_LANDMARKS:,}. A few hundred usually suffice."
            )
        for name, value in (("bandwidth", self.bandwidth), ("ridge", self.ridge)):
            number = isinstance(value, Real) and 1e-30 < float(value) < 1e30
            if not number and not (isinstance(value, str) and value == "cv"):
                raise InputError(f'{name} must be a positive number or "cv", not {value!r}.')
