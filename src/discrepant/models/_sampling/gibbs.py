"""Compiled Gibbs sampling for the graph families, with a slice sampler (Neal 2003) for each column.

Given the other columns, a column's log density is a combination of at most four functions: two edge
terms, t, and a square.
"""

import math

import numpy as np

from ..._engine.jit import compiled
from .chains import Mover

# What is sampled: an angle, the logarithm of y in a non-negative graph, a PairwiseMRF's column, or the
# log ratio of two shares.
ANGLE, LOGARITHM, BOUNDED, _LOG_RATIO = range(4)
_WIDTH = 3.0
_MOST_WIDTHS = 64
_REDRAWING_SWEEPS = 100
# A column with a power near -1 can underflow, and zero is outside its support.
_SMALLEST = 1e-300


@compiled
def _edge_terms(form: int, t: float) -> tuple[float, float]:
    if form == ANGLE:
        return math.cos(t), math.sin(t)
    if form == LOGARITHM:
        return math.exp(t), 0.0
    return 1 - 2 / (1 + math.exp(2 * t)), math.exp(-t * t / 2)


@compiled
def _log_density(form: int, t: float, c: np.ndarray) -> float:
    if form == _LOG_RATIO:
        log_share = min(t, 0.0) - math.log1p(math.exp(-abs(t)))
        share = math.exp(log_share)
        return c[0] * share + c[1] * share**2 + c[2] * log_share + c[3] * (log_share - t)
    first, second = _edge_terms(form, t)
    return c[0] * first + c[1] * second + c[2] * t + c[3] * (first if form == LOGARITHM else t) ** 2


@compiled
def _slice(form: int, t: float, c: np.ndarray, rng: np.random.Generator) -> float:
    level = _log_density(form, t, c) - rng.standard_exponential()
    width = 2 * math.pi if form == ANGLE else _WIDTH
    low = t - width * rng.random()
    high = low + width
    if form != ANGLE:
        # Splitting the limit at random between the two ends keeps the move reversible.
        down = int(_MOST_WIDTHS * rng.random())
        for _ in range(down):
            if not _log_density(form, low, c) > level:
                break
            low -= width
        for _ in range(_MOST_WIDTHS - 1 - down):
            if not _log_density(form, high, c) > level:
                break
            high += width
    for _ in range(100):
        new = low + (high - low) * rng.random()
        if _log_density(form, new, c) > level:
            return new
        low, high = (new, high) if new < t else (low, new)
    return t


@compiled
def _sweeps(
    form: int,
    nodes: np.ndarray,
    couplings: np.ndarray,
    state: np.ndarray,
    free: np.ndarray,
    thin: int,
    rng: np.random.Generator,
    out: np.ndarray,
) -> None:
    """Fill out[draw, chain, column]. `nodes` [column, 4] and `couplings` [column, 2, 2 d] give c.

    Only the `free` entries of `state` move.
    """
    d = len(nodes)
    terms, c = np.empty(2 * d), np.empty(4)
    for chain in range(len(state)):
        t = state[chain]
        for j in range(d):
            terms[2 * j], terms[2 * j + 1] = _edge_terms(form, t[j])
        for sweep in range(len(out) * thin):
            for j in range(d):
                if not free[chain, j]:
                    continue
                c[0], c[1], c[2], c[3] = nodes[j, 0], nodes[j, 1], nodes[j, 2], nodes[j, 3]
                for a in range(2):
                    field = 0.0
                    for k in range(2 * d):
                        field += couplings[j, a, k] * terms[k]
                    c[a] += field
                t[j] = _slice(form, t[j], c, rng)
                terms[2 * j], terms[2 * j + 1] = _edge_terms(form, t[j])
                out[sweep // thin, chain, j] = t[j]


@compiled
def _exchange(
    matrix: np.ndarray,
    powers: np.ndarray,
    hub: int,
    state: np.ndarray,
    thin: int,
    rng: np.random.Generator,
    out: np.ndarray,
) -> None:
    """Fill out[draw, chain, part]. Each part in turn divides its sum with a partner afresh."""
    d, c = len(powers), np.empty(4)
    for chain in range(len(state)):
        u = state[chain]
        for sweep in range(len(out) * thin):
            for j in range(d):
                # A large partner lets a part move far, and a random one follows their interaction.
                k = hub if j != hub and rng.random() < 0.5 else (j + 1 + int((d - 1) * rng.random())) % d
                t, both = math.log(u[j]) - math.log(u[k]), u[j] + u[k]
                u[j], u[k], field = 0.0, both, 0.0
                for other in range(d):
                    field += (matrix[j, other] - matrix[k, other]) * u[other]
                c[0], c[1] = 2 * both * field, both**2 * (matrix[j, j] - 2 * matrix[j, k] + matrix[k, k])
                c[2], c[3] = powers[j] + 1, powers[k] + 1
                t = _slice(_LOG_RATIO, t, c, rng)
                u[j] = max(both / (1 + math.exp(-t)), _SMALLEST)
                u[k] = max(both / (1 + math.exp(t)), _SMALLEST)
            for j in range(d):
                out[sweep // thin, chain, j] = u[j]


class Gibbs(Mover):
    """`nodes` is [column, function], and `couplings` joins edge terms. For LOGARITHM, z = exp(power t)."""

    def __init__(self, form: int, nodes: np.ndarray, couplings: np.ndarray, power: int = 1) -> None:
        d, _, k, _ = couplings.shape
        padded = np.zeros((d, 2, d, 2))
        padded[:, :k, :, :k] = couplings.transpose(0, 2, 1, 3)
        self.form, self.nodes, self.couplings, self.power = form, nodes, padded.reshape(d, 2, -1), power

    def redraw(self, z: np.ndarray, free: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the `free` entries of z given the rest."""
        with np.errstate(divide="ignore"):  # A value that is held may be zero.
            return np.where(free, self.advance(z, 1, _REDRAWING_SWEEPS, rng, free)[0], z)

    def advance(
        self, z: np.ndarray, count: int, thin: int, rng: np.random.Generator, free: np.ndarray | None = None
    ) -> np.ndarray:
        out, logarithmic = np.zeros((count, *z.shape)), self.form == LOGARITHM
        state = np.array(np.log(z) / self.power if logarithmic else z, order="C")
        free = np.ones(z.shape, bool) if free is None else np.ascontiguousarray(free)
        _sweeps(self.form, self.nodes, self.couplings, state, free, thin, rng, out)
        return np.maximum(np.exp(self.power * out), _SMALLEST) if logarithmic else out


class Exchanges(Mover):
    """For `u' matrix u + powers' log u` on the simplex. `hub` is a large part."""

    def __init__(self, matrix: np.ndarray, powers: np.ndarray, hub: int) -> None:
        self.matrix, self.powers, self.hub = matrix, np.ascontiguousarray(powers), hub

    def advance(self, z: np.ndarray, count: int, thin: int, rng: np.random.Generator) -> np.ndarray:
        out = np.empty((count, *z.shape))
        _exchange(self.matrix, self.powers, self.hub, np.array(z, order="C"), thin, rng, out)
        return out
