"""Whether the model's output still follows from its inputs, as it does not after a join to the wrong rows."""

import numpy as np

from ..._pipeline.run import Run
from ..._table.show import percent
from .estimator import FEWEST_ROWS, Estimator
from .fits import output_misses, reweight
from .rows import Rows
from .variance import Variance, design_effect

_MOST_OUTPUTS = 3  # of many classes, since each costs a fit
# A row is astray if its output's rank is missed by more than in all but this share of the reference,
# and by at least this part of the range of ranks.
_USUAL_SHARE, _LEAST_MISS = 0.02, 0.2
# The weights are coarse, so a shift alone can leave a small excess of such rows.
_LEAST_EXCESS, _LEAST_RATIO = 0.02, 2


def loosened_output(estimator: Estimator, batch: Rows, run: Run) -> list[str]:
    """Return a doubt if far more rows are astray than among like rows of the reference."""
    reference, n_inputs, threads = estimator.reference, batch.inputs.shape[1], run.machine.threads
    if not n_inputs or len(batch) < FEWEST_ROWS:
        return []
    is_category = estimator.is_category[:n_inputs]
    misses = output_misses(
        reference, batch, _output_ranks(estimator, batch), is_category, run.fitting, threads
    )
    bound = max(np.quantile(misses[: len(reference)], 1 - _USUAL_SHARE), _LEAST_MISS)
    astray_before, astray_now = np.split(misses > bound, [len(reference)])

    def exceeds(before: np.ndarray, now: np.ndarray) -> bool:
        """Compare the shares of rows astray under these weights of the reference and of the batch."""
        if not (before.any() and now.any()):
            return False
        before, now = before / before.sum(), now / now.sum()
        usual, share = before @ astray_before, now @ astray_now
        terms = before * (astray_before - usual)
        luck = Variance.of(now * (astray_now - share), np.arange(len(batch)))
        variance = Variance.of(terms, reference.cluster)
        variance += luck * design_effect(terms, reference.cluster, batch.cluster)
        is_large = share >= max(usual + _LEAST_EXCESS, _LEAST_RATIO * usual)
        return bool(is_large and variance.pvalue(share - usual) <= run.resampling.alpha / 5)

    if not exceeds(reference.shares, batch.shares):
        return []
    # The rows may only have moved to where the output is hard to learn. The forecast's weights cannot tell,
    # since they match the outputs too.
    inputs = np.r_[reference.inputs, batch.inputs]
    weights = reweight(reference, batch, inputs, is_category, run.fitting, threads)
    if not exceeds(weights.carried, batch.shares * (weights.uncovered == 0)):
        return []
    return [
        f"In {percent(batch.shares @ astray_now)} of the rows the model's output is far from what their "
        f"inputs gave in the reference, against {percent(reference.shares @ astray_before)} there. Check "
        "that the outputs are joined to the right rows, and come from the same model."
    ]


def _output_ranks(estimator: Estimator, batch: Rows) -> np.ndarray:
    """Return [row, output] the mid-ranks from 0 to 1 among the reference, for its rows and the batch's."""
    problem, reference = estimator.problem, estimator.reference
    parts = np.array([1])
    if len(problem.classes) > 2:
        parts = np.argsort(-np.bincount(reference.prediction.astype(np.int64)), kind="stable")[:_MOST_OUTPUTS]
    ranks = []
    for output in np.r_[problem.leads(reference), problem.leads(batch)].T[parts]:
        ordered = np.sort(output[: len(reference)])
        ranks.append(ordered.searchsorted(output, "left") + ordered.searchsorted(output, "right"))
    return np.transpose(ranks) / (2 * len(reference))
