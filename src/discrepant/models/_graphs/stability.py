"""How often each edge survives a bootstrap of the whole selection."""

from dataclasses import replace

import numpy as np

from ..._errors import InputError
from ..._progress import listening, track
from .._rows import ModelRows
from .network import GraphDensity
from .solver import support

MOST_RESAMPLES = 10_000
_SAMPLE_ROWS = 2000  # as many as eBIC looks at


def check_stability(penalty: float | str, count: int) -> None:
    if not penalty:
        raise InputError(
            "Without a penalty every edge is kept, and the p-values say which are real. "
            'For stability, fit with one, such as penalty="ebic" (--penalty ebic).'
        )
    if count > MOST_RESAMPLES:
        raise InputError(f"Stability takes at most {MOST_RESAMPLES:,} resamples. A hundred usually suffice.")


def selection_shares(
    graph: GraphDensity, rows: ModelRows, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each edge's share of the resamples. The scaling, ranks and adjustment stay those of the fit."""
    check_stability(graph.settings["penalty"], count)
    graph, selected = replace(graph, notes=()), np.zeros(graph.couplings.shape[:2])
    done = failed = 0
    for _ in track(range(count), "Resampling", count):
        resample = rows.resampled(rng)
        with listening(None):
            try:
                resample = graph.imputed(graph.settings, resample)
                z = graph.standardise(rng.permutation(resample.whole())[:_SAMPLE_ROWS])
                selected += support(graph.select(resample, z, assess=False).couplings)
                done += 1
            except InputError as error:
                failed += 1
                if failed > count // 10:
                    raise InputError(f"Over a tenth of the resamples cannot be fitted. {error}") from None
    np.fill_diagonal(selected, 0)
    return selected / done
