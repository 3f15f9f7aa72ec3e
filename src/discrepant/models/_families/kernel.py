"""A smooth density of any shape, in a few dimensions (Sriperumbudur and others 2017)."""

import math
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from .._arguments import whole_number
from .._engine.workers import one_blas_thread
from .._errors import InputError
from .._io.frame import listed
from .._progress import track
from ._base import Model
from ._quadratic import Sums, accumulate, total, without
from ._rows import N_FOLDS, Rows, Survey, base_precision, grid_steps, slices
from ._towers import Towers

_RIDGES = 10.0 ** np.arange(3, -8.1, -0.5)
_BANDWIDTH_RATIO, _WIDEST, _MOST_BANDWIDTHS = 2**-0.5, 4.0, 24
# The kernel matrix is nearly singular, so the coefficients get a little ridge of their own.
_JITTER = 1e-3
_COARSE_ROWS, _COARSE_BANDWIDTH = 100, 0.7
_MOST_LANDMARKS = 5000
# The settings are chosen on at most so many rows. The fit itself uses all.
_MOST_TRIAL_ROWS = 50_000


class KernelExponentialFamily(Model):
    """log q = f(z) - z' P z / 2 with f(z) = sum_m a_m exp(-|z - c_m|^2 / bandwidth^2).

    z is the standardised row.
    P is about the inverse correlation matrix, so f bends a Gaussian fit, and the density always integrates.
    The landmarks c are training rows, and a saved model holds them.

    Args:
        n_landmarks: The most rows to use as landmarks.
        bandwidth: In standard deviations, or "cv" to choose it by the loss on held-out rows.
        ridge: `ridge * |f|^2 / 2` is added to the loss, in the kernel's norm; or "cv".

    Attributes:
        bandwidth_, ridge_: The values used.
    """

    def __init__(
        self, *, n_landmarks: int = 200, bandwidth: float | str = "cv", ridge: float | str = "cv"
    ) -> None:
        self.n_landmarks = n_landmarks
        self.bandwidth = bandwidth
        self.ridge = ridge

    def _to_state(self) -> dict[str, Any]:
        return super()._to_state() | {
            "landmarks": self._landmarks,
            "coefficients": self._coefficients,
            "base_precision": self._base_precision,
            "bandwidth": self.bandwidth_,
            "ridge": self.ridge_,
        }

    def _from_state(self, state: dict[str, Any]) -> None:
        super()._from_state(state)
        self._landmarks = state["landmarks"]
        self._coefficients = state["coefficients"]
        self._base_precision = state["base_precision"]
        self.bandwidth_ = state["bandwidth"]
        self.ridge_ = state["ridge"]

    def _check_settings(self) -> None:
        if whole_number(self.n_landmarks, "n_landmarks", 2) > _MOST_LANDMARKS:
            raise InputError(
                f"n_landmarks can be at most {_MOST_LANDMARKS:,}. A few hundred usually suffice."
            )
        for name, value in (("bandwidth", self.bandwidth), ("ridge", self.ridge)):
            number = isinstance(value, Real) and 1e-30 < float(value) < 1e30
            if not number and not (isinstance(value, str) and value == "cv"):
                raise InputError(f'{name} must be a positive number or "cv", not {value!r}.')

    def _bumps(self, z: np.ndarray) -> np.ndarray:
        return np.exp(-cdist(z, self._landmarks, "sqeuclidean") / self.bandwidth_**2) * self._coefficients

    def _log_q(self, z: np.ndarray) -> np.ndarray:
        return self._log_qs(self.bandwidth_, self._coefficients[None], z)[:, 0]

    def _grad(self, z: np.ndarray) -> np.ndarray:
        bumps = self._bumps(z)
        pull = bumps @ self._landmarks - bumps.sum(axis=1, keepdims=True) * z
        return 2 * pull / self.bandwidth_**2 - z @ self._base_precision

    def _curvature(self, z: np.ndarray) -> np.ndarray:
        bumps, rate = self._bumps(z), 2 / self.bandwidth_**2
        height = bumps.sum(axis=1, keepdims=True)
        squares = height * z**2 - 2 * z * (bumps @ self._landmarks) + bumps @ self._landmarks**2
        return rate**2 * squares - rate * height - self._base_precision.diagonal()

    def _sums(self, z: np.ndarray, bandwidth: float) -> Sums:
        """The loss is summed over columns at once, so that the cost barely depends on their number."""
        c, rate = self._landmarks, 2 / bandwidth**2
        apart = cdist(c, c, "sqeuclidean")
        gamma, g = np.zeros_like(apart), np.zeros(len(c))
        base = -z @ self._base_precision
        for part in slices(len(z), 4 * len(c)):
            r2 = cdist(z[part], c, "sqeuclidean")
            k = np.exp(-np.minimum(r2 / bandwidth**2, 100))  # Smaller values would be slow denormals.
            # (z - a)'(z - b) = (|z - a|^2 + |z - b|^2 - |a - b|^2) / 2
            mixed = (k * r2).T @ k
            gamma += rate**2 * (mixed + mixed.T - apart * (k.T @ k)) / 2
            along = base[part] @ c.T - np.einsum("nj,nj->n", base[part], z[part])[:, None]
            g -= rate * np.einsum("nm,nm->m", k, along + rate * r2 - z.shape[1])
        constant = (base**2).sum() / 2 - len(z) * self._base_precision.trace()
        return Sums(len(z), gamma[None], g[None], np.array([constant]))

    def _solve(self, sums: Sums, bandwidth: float, ridges: np.ndarray, used: np.ndarray) -> np.ndarray:
        """The coefficients for each ridge, non-zero only at the `used` landmarks."""
        c = self._landmarks[used]
        norm = np.exp(-cdist(c, c, "sqeuclidean") / bandwidth**2) + _JITTER * np.eye(len(c))
        gamma, g = sums.gamma[0][np.ix_(used, used)] / sums.n, sums.g[0, used] / sums.n
        coefficients = np.zeros((len(ridges), len(used)))
        if len(c):
            values, vectors = linalg.eigh(gamma, norm, check_finite=False)
            coefficients[:, used] = (g @ vectors / (np.maximum(values, 0) + ridges[:, None])) @ vectors.T
        return coefficients

    def _learn(self, rows: Rows, found: Survey, validate: bool) -> None:
        z = self._standardise(found.sample)
        self._base_precision = base_precision(z)
        z = z[:_MOST_TRIAL_ROWS]
        _, first, copies = np.unique(z, axis=0, return_index=True, return_inverse=True)
        self._landmarks = z[np.sort(first)[: self.n_landmarks]]
        # Copies of a row share a fold, or a spike on them would seem to predict well.
        # On a coarse grid of values that would leave holes, so a wide kernel prevents the spikes instead.
        tied = 2 * len(first) <= len(z)
        coarse = tied and len(first) < _COARSE_ROWS
        folds = (np.arange(len(z)) if coarse else np.argsort(np.argsort(first))[copies.ravel()]) % N_FOLDS
        parts = [z[folds == k] for k in range(N_FOLDS)]

        if "cv" not in (self.bandwidth, self.ridge):
            self.bandwidth_, self.ridge_ = float(self.bandwidth), float(self.ridge)
        elif len(first) < N_FOLDS:
            raise InputError(
                f"Cross-validation needs {N_FOLDS} distinct rows, and the data have {len(first)}. "
                "Give bandwidth and ridge as numbers."
            )
        else:
            # Folds of rounded values differ widely by construction, and those differences cancel in the mean.
            caution = 0.25 if tied and not coarse else 1.0
            with one_blas_thread():  # On a busy machine, threads slow these small solves several times over.
                self._choose(parts, self._bandwidths(z, coarse), caution)
        if validate and len(first) >= N_FOLDS:
            self._validate(parts)
        self._learn_again(rows)

    def _learn_again(self, rows: Rows) -> None:
        (sums,) = accumulate(self, rows, lambda z: self._sums(z, self.bandwidth_), split=False)
        everywhere = np.ones(len(self._landmarks), bool)
        self._coefficients = self._solve(sums, self.bandwidth_, np.array([self.ridge_]), everywhere)[0]

    def _fold_fits(
        self, parts: list[np.ndarray], bandwidth: float, ridges: np.ndarray
    ) -> tuple[list[Sums], list[np.ndarray]]:
        folds = [self._sums(part, bandwidth) for part in parts]
        # A held-out row at the very peak of a bump would flatter it, so a fold is fitted without its own.
        homes = np.arange(len(self._landmarks)) % N_FOLDS
        return folds, [self._solve(without(folds, k), bandwidth, ridges, homes != k) for k in range(N_FOLDS)]

    def _bandwidths(self, z: np.ndarray, coarse: bool) -> list[float]:
        if self.bandwidth != "cv":
            return [float(self.bandwidth)]
        # A narrower kernel would put spikes on repeated values, where the loss falls without limit.
        steps = grid_steps(z)
        if rough := [name for name, step in zip(self._names, steps, strict=True) if step > 0.25]:
            self._note(
                f"Values repeat in column {listed(rough)}, so the bandwidth is kept above their spacing."
            )
        ladder = _WIDEST * math.sqrt(z.shape[1]) * _BANDWIDTH_RATIO ** np.arange(_MOST_BANDWIDTHS)
        return [
            float(ladder[0]),
            *map(float, ladder[1:][ladder[1:] >= max(2 * steps.max(), coarse * _COARSE_BANDWIDTH)]),
        ]

    def _choose(self, parts: list[np.ndarray], bandwidths: list[float], caution: float) -> None:
        ridges = _RIDGES if self.ridge == "cv" else np.array([float(self.ridge)])
        best, best_step, towers = np.inf, 0, Towers(np.concatenate(parts))
        for step, bandwidth in enumerate(track(bandwidths, "Choosing the bandwidth", len(bandwidths))):
            folds, fits = self._fold_fits(parts, bandwidth, ridges)
            changes = [
                np.einsum("rm,rm->r", a, a @ fold.gamma[0] / 2 - fold.g[0])
                for fold, a in zip(folds, fits, strict=True)
            ]
            # The loss of a rough fit is very noisy, and the least of many noisy values is mostly luck.
            error = np.std(changes, axis=0, ddof=1) / math.sqrt(N_FOLDS)
            cautious = np.mean(changes, axis=0) + caution * error
            if len(ridges) > 1:
                whole = self._solve(total(folds), bandwidth, ridges, np.ones(len(self._landmarks), bool))
                cautious[1:][towers.found(partial(self._log_qs, bandwidth, whole), bandwidth)[1:]] = np.inf
            if cautious.min() < best:
                best, best_step = cautious.min(), step
                self.bandwidth_, self.ridge_ = bandwidth, float(ridges[cautious.argmin()])
            # Wide kernels may see nothing of fine structure, so the search goes on at least this far.
            if step >= max(best_step + 3, 8):
                return
        if len(bandwidths) == _MOST_BANDWIDTHS and best_step == len(bandwidths) - 1:
            self._note(
                "The chosen bandwidth lies at the narrow end of the grid, as happens when many rows nearly "
                "coincide. The density may be spiky; set the bandwidth to a number.",
                doubt=True,
            )

    def _log_qs(self, bandwidth: float, fits: np.ndarray, z: np.ndarray) -> np.ndarray:
        """[row, fit], for several sets of coefficients."""
        bumps = np.exp(-np.minimum(cdist(z, self._landmarks, "sqeuclidean") / bandwidth**2, 100))
        return bumps @ fits.T - np.einsum("nj,nj->n", z @ self._base_precision, z)[:, None] / 2

    def _validate(self, parts: list[np.ndarray]) -> None:
        """Row by row, since the user's units need each column's part in the loss."""
        _, fits = self._fold_fits(parts, self.bandwidth_, np.array([self.ridge_]))
        losses = np.zeros((2, self.n_features_in_))
        for part, (fit,) in zip(parts, fits, strict=True):
            for loss, coefficients in zip(losses, (fit, 0 * fit), strict=True):
                self._coefficients = coefficients
                loss += self._column_losses(part) * len(part) / sum(map(len, parts))
        self._validation = (self._in_user_units(losses[0]), self._in_user_units(losses[1]))

    def _findings(self) -> dict[str, Any]:
        settings = {"n_landmarks": len(self._landmarks), "bandwidth": self.bandwidth_, "ridge": self.ridge_}
        return {"settings": settings, "baseline": "a Gaussian"}
