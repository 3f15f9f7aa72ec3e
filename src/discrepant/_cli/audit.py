"""`discrepant audit`."""

from typing import TYPE_CHECKING, Annotated

from .._errors import InputError
from .options import (
    Ignore,
    Include,
    Independent,
    ItemFlags,
    Jobs,
    ResamplingFlags,
    Scheduler,
    argument,
    option,
)
from .output import OutputFlags, short_names
from .reading import ReadingFlags
from .running import running

if TYPE_CHECKING:
    from .._report.gates import GateResult
    from .._tasks.audit.results import GeneratorResult


def audit(
    *,
    train: Annotated[str, argument("TRAIN", "The rows that the generators learned from.")],
    synthetic: Annotated[list[str], argument("SYNTHETIC...", "A table from each generator.")],
    holdout: Annotated[
        str, option("--holdout", "FILE", "Real rows that no generator saw, split off at random.")
    ],
    ignore: Ignore = None,
    include: Include = None,
    items: ItemFlags,
    groups: Annotated[
        str | None, option("--groups", "COLUMN", "Names each row's subject, if whole subjects were held out.")
    ] = None,
    independent: Independent = False,
    given: Annotated[
        list[str] | None, option("--given", "COLUMN", "A column that the generators were handed. Repeatable.")
    ] = None,
    output: OutputFlags,
    fail_if_leaks: Annotated[
        bool, option("--fail-if-leaks", None, "Exit with status 3 if a generator copies or cannot be judged.")
    ] = False,
    resampling: ResamplingFlags,
    scheduler: Scheduler = None,
    jobs: Jobs = None,
    reading: ReadingFlags,
) -> None:
    """Rank generators of synthetic data, and flag those that copy their training rows.

    Passing is no guarantee of privacy. A reading flag that is given once for each file goes in the order
    TRAIN, SYNTHETIC..., holdout.

    \b
    Examples:
      discrepant audit train.csv ctgan.csv copula.csv --holdout test.csv --report audit.html
      discrepant audit train.parquet release.parquet --holdout test.parquet --fail-if-leaks

    Exit status: 0 finished, whatever the verdict; 2 bad input; 3 not passed, under --fail-if-leaks.
    """
    with running(notes_repeat_warnings=True):
        from .._tasks.audit.audit import audit as run_audit

        level = resampling.checked()
        output.reserve()
        first, *generated, last = reading.files(train, *synthetic, holdout)
        sources = dict(zip(short_names(generated), generated, strict=True))
        if len(sources) < len(generated):
            raise InputError("A synthetic table is given twice. Give each once.")
        result = run_audit(
            first,
            sources,
            holdout=last,
            ignore=ignore,
            include=include,
            groups=groups,
            independent=independent,
            given=given,
            text=items.text,
            embed=items.embed,
            **level.keywords(),
            client=scheduler,
            n_jobs=jobs,
        )
        gates = list(map(_leak_gate, result.generators)) if fail_if_leaks else []
        output.deliver(result, result.report(short_names([first, last])), gates=gates)


def _leak_gate(generator: "GeneratorResult") -> "GateResult":
    from .._report.gates import GateResult

    name = generator.name
    if generator.leaks:
        return GateResult("leaks", "failed", f"{name} copies training rows.", part=name)
    if generator.rank is None:
        return GateResult("leaks", "unknown", f"{name} cannot be judged.", part=name)
    return GateResult("leaks", "passed", f"No copying was found in {name}.", part=name)
