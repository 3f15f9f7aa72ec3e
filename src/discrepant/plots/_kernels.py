"""Figures that show how the MMD test works."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._arguments import Seed, resolve_seed
from .._engine.tiles import Kernel, evaluate
from .._engine.workers import Threads
from .._table.numeric import numeric_samples
from .._tasks.mmd.host import require_pairs, resolve_kernel
from .._tasks.mmd.mmd import mmd2, mmd_test
from ._figure import NEUTRAL, X_COLOUR, Y_COLOUR, literal, new_axes

_MOST_ROWS = 500
_DRAWS = 2000
_LIMIT_DRAWS = 100_000  # These are cheap, and make a smooth curve.
_MOST_EIGENVALUES = 100  # The rest add little to the variance.


def _prepare(
    x: Any, y: Any, kernel: Kernel | None, rng: np.random.Generator
) -> tuple[np.ndarray, int, Kernel]:
    """Return a pooled subsample, how many of its rows are from x, and the kernel for the whole samples."""
    x, y = numeric_samples(x=x, y=y)
    require_pairs(x, y)
    kernel = resolve_kernel(kernel, np.concatenate([x, y], dtype=float), Threads())
    x, y = (rows[np.sort(rng.permutation(len(rows))[:_MOST_ROWS])] for rows in (x, y))
    return np.concatenate([x, y], dtype=float), len(x), kernel


def kernel_heatmap(
    x: Any,
    y: Any,
    *,
    kernel: Kernel | None = None,
    repartition: bool = False,
    names: tuple[str, str] = ("x", "y"),
    rng: Seed = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw the kernel between all pooled rows. Samples that differ show two bright blocks on the diagonal.

    At most 500 random rows of each sample are drawn.

    Args:
        x: The first sample, as for `mmd_test`.
        y: The second sample.
        kernel: As for `mmd_test`.
        repartition: First deal the rows to the two samples at random, as one permutation of the test does.
            The blocks then vanish.
        names: What to call the samples.
        rng: A seed or a NumPy generator.
        ax: Matplotlib axes to draw on.

    Returns:
        The figure.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> x, y = np.random.default_rng(0).normal(size=(2, 40, 3))
        >>> figure = dt.plots.kernel_heatmap(x, y + 1, rng=0)
        >>> figure.axes[0].images[0].get_array().shape
        (80, 80)
    """
    generator = np.random.default_rng(resolve_seed(rng))
    pooled, m, kernel = _prepare(x, y, kernel, generator)
    if repartition:
        pooled, names = generator.permutation(pooled), ("random part 1", "random part 2")
    figure, ax = new_axes(ax, (5.6, 4.8))
    image = ax.imshow(evaluate(kernel, pooled, pooled), cmap="magma", interpolation="nearest")
    figure.colorbar(image, ax=ax, label="kernel value", shrink=0.85)
    ax.axhline(m - 0.5, color="white", linewidth=1)
    ax.axvline(m - 0.5, color="white", linewidth=1)
    middles, labels = [m / 2, (m + len(pooled)) / 2], [literal(name) for name in names]
    ax.set_xticks(middles, labels)
    ax.set_yticks(middles, labels, rotation=90, va="center")
    ax.tick_params(length=0)
    title = "After a random repartition" if repartition else "The two samples"
    ax.set_title(f"{title}: MMD² = {mmd2(pooled[:m], pooled[m:], kernel=kernel):.3g}")
    return figure


def _chi_square_mixture(gram: np.ndarray, m: int, rng: np.random.Generator) -> np.ndarray:
    """Draw from the null's limit: (1/m + 1/n) sum of w (z^2 - 1), over the centred kernel's eigenvalues."""
    centred = gram - gram.mean(axis=0) - gram.mean(axis=1, keepdims=True) + gram.mean()
    weights = (
        np.linalg.eigvalsh(centred)[::-1][:_MOST_EIGENVALUES] / len(gram) * (1 / m + 1 / (len(gram) - m))
    )
    return (rng.standard_normal((_LIMIT_DRAWS, len(weights)), np.float32) ** 2 - 1) @ weights


def _bootstrap(gram: np.ndarray, m: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the statistic under random row weights within each sample, never pairing a row with itself."""
    a, b = (rng.dirichlet(np.ones(size), _DRAWS) for size in (m, len(gram) - m))
    hollow = gram - np.diag(np.diag(gram))
    within = [
        ((w @ k) * w).sum(1) / (1 - (w * w).sum(1)) for w, k in ((a, hollow[:m, :m]), (b, hollow[m:, m:]))
    ]
    return within[0] + within[1] - 2 * ((a @ hollow[:m, m:]) * b).sum(1)


def null_and_alternative(x: Any, y: Any, *, kernel: Kernel | None = None, rng: Seed = None) -> Figure:
    """Draw the unbiased MMD^2 under the null beside its distribution for these samples.

    The first is from permutations, under its limit, a weighted sum of chi-squares. The second is from a
    bootstrap within each sample, under a normal curve, which is its limit when the distributions differ.
    At most 500 random rows of each sample are used.

    Args:
        x: The first sample, as for `mmd_test`.
        y: The second sample.
        kernel: As for `mmd_test`.
        rng: A seed or a NumPy generator.

    Returns:
        The figure.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> x, y = np.random.default_rng(0).normal(size=(2, 40, 3))
        >>> [ax.get_title() for ax in dt.plots.null_and_alternative(x, y + 1, rng=0).axes]
        ['Under the null', 'Under the alternative']

    References:
        Gretton, Borgwardt, Rasch, Schölkopf and Smola (2012). A kernel two-sample test. JMLR 13.
    """
    generator = np.random.default_rng(resolve_seed(rng))
    pooled, m, kernel = _prepare(x, y, kernel, generator)
    gram = evaluate(kernel, pooled, pooled)
    result = mmd_test(pooled[:m], pooled[m:], kernel=kernel, n_resamples=_DRAWS, rng=generator)
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)

    edges = left.hist(
        result.null_distribution, 45, density=True, color=X_COLOUR, alpha=0.55, label="permutations"
    )[1]
    limit = _chi_square_mixture(gram, m, generator)
    heights = np.histogram(limit, edges)[0] / len(limit) / np.diff(edges)
    left.plot((edges[1:] + edges[:-1]) / 2, heights, color="black", label="weighted chi-squares")
    left.axvline(result.critical_value, color=NEUTRAL, linestyle="--", label="5% critical value")
    left.set(title="Under the null", ylabel="density")

    draws = _bootstrap(gram, m, generator)
    edges = right.hist(draws, 45, density=True, color=Y_COLOUR, alpha=0.55, label="bootstrap")[1]
    spread = draws.std()
    if spread > 1e-12 * np.abs(gram).max():
        z = (edges - draws.mean()) / spread
        right.plot(edges, np.exp(-z * z / 2) / (spread * np.sqrt(2 * np.pi)), color="black", label="normal")
    right.axvline(result.statistic, color=NEUTRAL, linestyle="--", label="observed")
    right.set(title="Under the alternative")
    for ax in (left, right):
        ax.set_xlabel("unbiased MMD²")
        ax.legend(frameon=False, loc="upper right")
        ax.spines[["top", "right"]].set_visible(False)
        ax.locator_params(axis="x", nbins=6)
    return figure
