"""`discrepant demo`."""

from pathlib import Path
from typing import Annotated

from .._errors import InputError
from .._files import atomic, reserve
from .._report.text import safe
from .options import option
from .running import running, show

_FOLDER = Path("discrepant-demo")
_FIGURES = ("kernel.png", "repartition.png", "distributions.png")


def demo(
    output: Annotated[Path, option("-o --output", "FOLDER", "Where to save the figures.")] = _FOLDER,
    seed: Annotated[int, option("--seed", None, "The seed of every random step.")] = 0,
) -> None:
    """Compare, fit and check on data that ship with scikit-learn, and save three figures.

    \b
    Example:
      discrepant demo -o figures
    """
    with running(notes_repeat_warnings=True):
        from .._arguments import resolve_seed

        seed = resolve_seed(seed)
        try:
            output.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot make the folder {output}: {error.strerror}. Choose another with -o."
            ) from None
        for name in _FIGURES:
            reserve(output / name)
        _digits(output, seed)
        _wine(seed)


def _digits(folder: Path, seed: int) -> None:
    import numpy as np
    from sklearn.datasets import load_digits

    from .. import mmd_test, plots
    from .._report.terminal import heading, render

    images, labels = load_digits(return_X_y=True)
    zeros, ones = images[labels == 0], images[labels == 1][:100]
    show(f"\n{heading('1. Do 100 handwritten zeros differ from 100 ones?')}\n")
    show(render(mmd_test(zeros[:100], ones, rng=seed).report(["zeros", "ones"])))

    show(f"\n{heading('2. Do zeros differ from other zeros?')}\n")
    # The file runs writer by writer, so its first and last zeros really do differ.
    half, other_half = np.array_split(np.random.default_rng(seed).permutation(zeros), 2)
    show(render(mmd_test(half, other_half, rng=seed).report(["zeros", "other zeros"])))

    figures = (
        plots.kernel_heatmap(zeros[:100], ones, names=("zeros", "ones"), rng=seed),
        plots.kernel_heatmap(zeros[:100], ones, repartition=True, rng=seed),
        plots.null_and_alternative(zeros[:100], ones, rng=seed),
    )
    for name, figure in zip(_FIGURES, figures, strict=True):
        with atomic(folder / name) as draft:
            figure.savefig(draft, dpi=120)
    show(f"\nSaved {', '.join(_FIGURES)} in {safe(str(folder))}")


def _wine(seed: int) -> None:
    import polars as pl
    from sklearn.datasets import load_wine

    from .. import check, models
    from .._report.terminal import heading, render

    wine = load_wine()
    # The file is sorted by cultivar, which `check` would take for a time series.
    table = pl.DataFrame(wine.data, schema=list(wine.feature_names)).sample(
        fraction=1, shuffle=True, seed=seed
    )
    show(f"\n{heading('3. Which measurements of 178 wines depend on each other?')}\n")
    model = models.GaussianGraph().fit(table)
    show(render(model.summary().report("the wines", top=5)))

    show(f"\n{heading('4. Does that Gaussian model fit? (The wines come from three cultivars.)')}\n")
    show(render(check(model, table, rng=seed).report()))
