"""The contrast of many groups: all of them at once, and each against the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._errors import InputError
from ..._inference.designs.base import Design
from ..._inference.designs.tiered import tiered
from ..._inference.pvalues import log_mean_exp
from ..._inference.units import Units
from ..._pipeline.contrast import Contrast, Verdict, conclude
from ..._pipeline.given.covariates import Covariates
from ..._pipeline.run import Run
from ..._pipeline.sums import Sums
from ..._report.text import listed
from ..._table.dataset import Dataset
from ..._views.evidence import Evidence
from .apart import Round, weigh_groups

# For the evidence that any one group is odd, beside about 23 for all groups together.
_ONE_GROUP_WEIGHT = 15.0


@dataclass(frozen=True)
class GroupsVerdict(Verdict):
    first_round: Round  # each group against all the others


@dataclass(frozen=True)
class ManyGroups(Contrast[GroupsVerdict]):
    names: Sequence[str]

    def design(self, dataset: Dataset, covariates: Covariates | None, run: Run) -> Design:
        if dataset.groups or dataset.roles.ordered or dataset.correlation_time:
            return super().design(dataset, covariates, run)
        return tiered(dataset.sizes, run.resampling.n_resamples, run.permuting)

    def require_enough(self, design: Design, covariates: Covariates | None, run: Run) -> None:
        absent = np.setdiff1d(np.arange(len(self.names)), design.units.labels[:, 0])
        if covariates and len(absent):
            raise InputError(
                f"No other group has rows like those of {listed([self.names[g] for g in absent])} in "
                f"{listed(covariates.names)}. Remove those rows, or give fewer or coarser columns."
            )
        super().require_enough(design, covariates, run)

    def weigh(self, sums: Sums, units: Units, run: Run) -> GroupsVerdict:
        first = weigh_groups(sums, units, run.machine.threads)
        verdict = conclude(
            sums, first.together, [Evidence(_ONE_GROUP_WEIGHT, log_mean_exp(first.groups))], {}
        )
        return GroupsVerdict(**vars(verdict), first_round=first)

    def checked(self, dataset: Dataset) -> Sequence[int]:
        return range(len(self.names))
