"""A density of any shape, in many dimensions, from a smooth network."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from rich.console import Console
from rich.progress import Progress

from ..._arguments import Seed, resolve_seed, whole_number
from ..._engine.median import row_hashes
from ..._errors import InputError
from ..._progress import listening, track
from ..._report.text import listed
from .._base import Model, density_of
from .._density import unset
from .._rows import N_FOLDS, ColumnSurvey, ModelRows, base_precision, grid_steps
from .autodiff import CompiledFunctions, SeededDensity
from .loss import numpy_draws, row_losses
from .modes import find_modes
from .objective import check_method

_STEPS_PER_ROUND = 50
_AVERAGING = 0.02  # the share of each step in the running average of the weights
_MOST_EXACT_COLUMNS = 4
_MOST_VALIDATION_ROWS = 10_000


def _network(layers: list[tuple[Any, Any]], z: Any) -> Any:
    hidden = z
    for weights, bias in layers[:-1]:
        hidden = jax.nn.silu(hidden @ weights + bias)
    return (hidden @ layers[-1][0])[0]


def _by_content(x: np.ndarray) -> np.ndarray:
    """Mark a fifth of the rows by their hash, so that copies of a row are held out together."""
    return (row_hashes(x) >> np.uint64(32)) % np.uint64(N_FOLDS) == 0


@contextmanager
def _progress_bar(wanted: bool) -> Iterator[None]:
    if not (wanted and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        yield
        return
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Training")
        with listening(lambda _, done, total: bar.update(task, completed=done, total=total)):
            yield


@dataclass(frozen=True, kw_only=True, eq=False)
class NeuralDensity(SeededDensity):
    FAMILY = "NeuralEnergy"
    GIVEN = "adjust"
    SAVED = ("theta", "widths", "base_precision", "validation_losses", "seed")

    widths: tuple[int, ...] = ()
    base_precision: np.ndarray = field(default_factory=unset)
    validation_losses: np.ndarray = field(default_factory=unset)

    def _method(self) -> str:
        if self.settings["method"] != "auto":
            return self.settings["method"]
        return "exact" if len(self.names) <= _MOST_EXACT_COLUMNS else "sliced"

    def _standard_function(self) -> Callable[[Any, Any], Any]:
        """log q as a function of theta and one standardised row."""
        widths, precision, modes = self.widths, self.base_precision, self.modes

        def log_q(theta: Any, z: Any) -> Any:
            layers, start = [], 0
            for before, after in pairwise(widths):
                layer = theta[start : start + (before + 1) * after].reshape(before + 1, after)
                layers.append((layer[:-1], layer[-1]))
                start += layer.size
            if modes is None:
                return _network(layers, z) - z @ precision.astype(z.dtype) @ z / 2
            mixture = jax.tree.map(lambda array: array.astype(z.dtype), modes.weighed)
            return _network(layers, z) + mixture.log_density(z[None], jnp)[0]

        return log_q

    def row_function(self) -> Callable[[Any, Any], Any]:
        log_q, location, scale = self._standard_function(), self.location, self.scale
        return lambda theta, x: log_q(theta, (x - location) / scale)

    def require_integrable(self) -> None:
        """The Gaussian term always outgrows the network."""

    def held_out(self, x: np.ndarray) -> np.ndarray:
        """Mark no rows if whole groups or blocks were held out, since x alone does not show those."""
        if self.preparation.has_units:
            return super().held_out(x)
        return _by_content(x)

    def learn(self, rows: ModelRows, survey: ColumnSurvey, validate: bool) -> Self:
        widths = (len(self.names), *map(int, self.settings["hidden"]), 1)
        return replace(self, widths=widths, seed=resolve_seed(self.settings["rng"])).relearn(rows, validate)

    def relearn(self, rows: ModelRows, validate: bool = False) -> Self:
        x = rows.whole()
        held = _by_content(x) if rows.units is None else rows.folds(np.arange(rows.n)) == 0
        z, rng = self.standardise(x), np.random.default_rng(self.seed)
        if held.all() or not held.any():
            raise InputError(f"{rows.n} rows are too few, or too alike, to hold some out. Use more rows.")
        train, test = z[~held], rng.permutation(z[held])[:_MOST_VALIDATION_ROWS]
        layers = [rng.standard_normal((a + 1, b)) * math.sqrt(2 / (a + 1)) for a, b in pairwise(self.widths)]
        layers[-1][:] = 0
        start = np.concatenate([layer.ravel() for layer in layers])
        base = replace(
            self, theta=start, base_precision=base_precision(train), modes=None, compiled=CompiledFunctions()
        )
        # A held-out block may be a whole mode. Only without units does `check` need those rows unseen.
        seen = train if rows.units is None else z
        if modes := find_modes(seen, rows.groups):
            base = base._with_modes(modes.as_base(seen)).noting(modes.remark())

        # Spikes on repeated values would lower the loss without limit, so such values are spread out.
        steps = grid_steps(z[:100_000])
        if coarse := [name for name, step in zip(self.names, steps, strict=True) if step > 0.05]:
            note = f"Values repeat in {listed(coarse)}, so each was spread over the gap to the next."
            base = base.noting(note)
        with _progress_bar(self.settings["progress"]):
            fit = base._train(train, test, steps, rng)
        if fit.modes:
            fit = fit._with_modes(fit.modes.matched(fit, [seen]))
        if not validate:
            return fit
        loss, baseline = (self.total_loss(density.column_losses(test)) for density in (fit, base))
        return replace(fit, validation=(loss, baseline))

    def _train(self, train: np.ndarray, test: np.ndarray, gaps: np.ndarray, rng: np.random.Generator) -> Self:
        """Train in float32, and keep the averaged weights that did best on `test`."""
        log_q, method, noise = self._standard_function(), self._method(), float(self.settings["noise"])
        optimiser = optax.chain(optax.clip_by_global_norm(10.0), optax.adam(self.settings["learning_rate"]))

        def with_draws(z: np.ndarray, n_draws: int) -> tuple[np.ndarray, np.ndarray | None]:
            # NumPy draws the numbers, since JAX's generator would add seconds of compilation.
            # The spread is triangular, since a density with steps has no gradient to match.
            z = z + gaps * rng.triangular(-1, 0, 1, z.shape) if gaps.any() else z
            draws = numpy_draws(method, rng, (*z.shape[:-1], n_draws, z.shape[-1]))
            return z.astype(np.float32), None if draws is None else draws.astype(np.float32)

        def loss(theta: Any, z: Any, draws: Any) -> Any:
            h = jnp.ones_like(z)
            return row_losses(lambda row: log_q(theta, row), method, z, h, 0 * h, draws, noise).mean()

        def step(state: Any, batch: Any) -> Any:
            theta, average, moments = state
            change, moments = optimiser.update(jax.grad(loss)(theta, *batch), moments)
            return (theta + change, average + _AVERAGING * (theta + change - average), moments), None

        one_round = jax.jit(lambda state, batches: jax.lax.scan(step, state, batches)[0])
        # The same draws every time, so that rounds differ only in their weights.
        held_out_loss, held_out = jax.jit(loss), with_draws(test, 4)
        best = self.theta.astype(np.float32)
        state, losses = (best, best, jax.jit(optimiser.init)(best)), [float(held_out_loss(best, *held_out))]
        length = min(_STEPS_PER_ROUND, self.settings["max_steps"])
        shape, rounds = (
            (length, min(self.settings["batch_size"], len(train))),
            self.settings["max_steps"] // length,
        )
        for _ in track(range(rounds), "Training", rounds):
            state = one_round(state, with_draws(train[rng.integers(len(train), size=shape)], 1))
            losses.append(float(held_out_loss(state[1], *held_out)))
            if not math.isfinite(losses[-1]):
                problem = (
                    "Training diverged, and the best weights before that were kept. Lower learning_rate."
                )
                break
            if losses[-1] < min(losses[:-1]):
                best = state[1]
            elif (len(losses) - 1 - np.argmin(losses)) * length >= self.settings["patience"]:
                problem = ""
                break
        else:
            problem = "Training did not converge: the held-out loss may still be falling. Raise max_steps."
        fit = replace(
            self,
            theta=np.asarray(best, np.float64),
            validation_losses=np.array(losses),
            converged=not problem,
        )
        return fit.noting(problem, "doubt") if problem else fit

    def findings(self) -> dict[str, Any]:
        steps = (len(self.validation_losses) - 1) * min(_STEPS_PER_ROUND, self.settings["max_steps"])
        settings = {"hidden": self.widths[1:-1], "method": self._method(), "steps": steps}
        return {"settings": settings, "baseline": self.baseline, "seed": self.seed}


@dataclass(eq=False, repr=False)
class NeuralEnergy(Model[NeuralDensity]):
    """log q = network(z) - z' P z / 2, on standardised columns z.

    P is about the inverse correlation matrix, so training starts from a Gaussian fit. The network's SiLU
    units are smooth and grow at most linearly, so the density always integrates. A fifth of the rows are
    held out, and the weights with the least loss on them are kept. If the rows have separated modes, a
    Gaussian mixture takes the Gaussian's place, and each mode gets its share of the rows.

    Args:
        hidden: The width of each hidden layer.
        method: "exact", "sliced" or "denoising"; see `score_matching_loss`. "auto" is exact up to four
            columns, and sliced beyond.
        noise: For "denoising", the noise in standard deviations of each column.
        batch_size, learning_rate: For Adam.
        max_steps: The most minibatches.
        patience: Training stops after this many steps without a better held-out loss.
        progress: Whether to show a bar, on a terminal or in a notebook.
        rng: Seeds the starting weights and the minibatches.
        incomplete: What to do with rows that have blanks: "error" or "drop".

    Examples:
        >>> import numpy as np
        >>> from discrepant.models import NeuralEnergy
        >>> x = np.random.default_rng(0).normal(size=(300, 1))
        >>> NeuralEnergy((4,), patience=50).fit(x).grad_log_density(x).shape
        (300, 1)
    """

    _DENSITY = NeuralDensity

    hidden: tuple[int, ...] = (64, 64)
    _: KW_ONLY
    method: str = "auto"
    noise: float = 0.1
    batch_size: int = 128
    learning_rate: float = 0.005
    max_steps: int = 20_000
    patience: int = 1000
    progress: bool = True
    rng: Seed = 0
    incomplete: str = "error"

    @property
    def validation_losses_(self) -> np.ndarray:
        """The held-out loss on standardised columns, at the start and every 50 steps."""
        return density_of(self).validation_losses

    @property
    def seed_(self) -> int:
        """Pass it as `rng` to replay the fit."""
        return density_of(self).seed

    def _check_settings(self) -> None:
        check_method("exact" if self.method == "auto" else self.method, self.noise, 1, weighted=False)
        if not isinstance(self.hidden, tuple | list) or not self.hidden:
            raise InputError(f"hidden must list the layers' widths, such as (64, 64), not {self.hidden!r}.")
        for width in self.hidden:
            whole_number(width, "Each width in hidden", 1)
        for name in ("batch_size", "max_steps", "patience"):
            whole_number(getattr(self, name), name, 1)
        if not isinstance(self.learning_rate, Real) or not 0 < float(self.learning_rate) < math.inf:
            raise InputError(f"learning_rate must be a positive number, not {self.learning_rate!r}.")
