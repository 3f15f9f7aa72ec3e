"""`discrepant compare`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from .._errors import InputError
from .options import (
    Counts,
    Ignore,
    Include,
    Independent,
    ItemFlags,
    Jobs,
    ResamplingFlags,
    RulesFile,
    Scheduler,
    Weights,
    check_max_distance,
    option,
)
from .output import OutputFlags, short_names
from .reading import ReadingFlags
from .running import running
from .samples import By, Files, NamedSamples, open_files, two_samples

if TYPE_CHECKING:
    from .._arguments import Resampling
    from .._report.report import Report
    from .._table.split import Split
    from .._tasks.compare.results import CompareResult
    from .._tasks.gates.rules import Rules
    from .._tasks.groups.results import GroupsResult
    from .._tasks.mmd.results import MMDResult

_KERNELS = {name.lower(): name for name in ("Gaussian", "Laplace", "IMQ", "Matern", "Energy", "Polynomial")}
_KERNEL_NAMES = f"{', '.join(_KERNELS)} or deep"


class DesignFlags(NamedTuple):
    groups: Annotated[
        str | None, option("--groups", "COLUMN", "Rows that share this column's value are not independent.")
    ] = None
    paired: Annotated[bool, option("--paired", None, "The same groups, or rows, are in both samples.")] = (
        False
    )
    ordered: Annotated[bool, option("--ordered", None, "The rows are a time series.")] = False
    independent: Independent = False
    weights: Weights = None
    counts: Counts = None
    given: Annotated[
        list[str] | None, option("--given", "COLUMN", "Compare beyond the mix of this column. Repeatable.")
    ] = None


class GateFlags(NamedTuple):
    rules: RulesFile = None
    fail_if_different: Annotated[
        bool, option("--fail-if-different", None, "Exit with status 3 if the samples differ.")
    ] = False
    min_auc: Annotated[
        float | None, option("--min-auc", "AUC", "Fail only if the difference is also at least this large.")
    ] = None
    fail_if_broken: Annotated[
        bool, option("--fail-if-broken", None, "Exit with status 3 if a column is broken, gone or new.")
    ] = False
    max_distance: Annotated[
        float | None,
        option("--max-distance", "NUMBER", "Exit with status 3 if a column moved further, from 0 to 1."),
    ] = None

    def check(self) -> None:
        check_max_distance(self.max_distance)
        if self.min_auc is not None and not self.fail_if_different:
            raise InputError("--min-auc sets when --fail-if-different fails. Give that flag too.")
        if self.min_auc is not None and not 0.5 <= self.min_auc <= 1:
            raise InputError(f"--min-auc must lie between 0.5 and 1, such as 0.6, not {self.min_auc:g}.")

    def as_rules(self) -> "Rules":
        from .._tasks.gates.reading import read_rules

        flags = self.fail_if_different, self.min_auc, self.fail_if_broken, self.max_distance
        return read_rules(self.rules).with_flags(*flags)


class MethodFlags(NamedTuple):
    kernel: Annotated[
        str | None,
        option("--kernel", "NAME", f"Test the numbers as given, with one kernel: {_KERNEL_NAMES}."),
    ] = None
    bandwidth: Annotated[
        float | None, option("--bandwidth", "NUMBER", "For --kernel. [default: the median distance]")
    ] = None
    method: Annotated[str, option("--method", "auto|quadratic|linear", "All pairs, or linear time.")] = "auto"
    device: Annotated[str, option("--device", "cpu|gpu", "Where to sum the pairs.")] = "cpu"
    scheduler: Scheduler = None
    jobs: Jobs = None

    def keywords(self) -> dict[str, Any]:
        return {"method": self.method, "device": self.device, "client": self.scheduler, "n_jobs": self.jobs}

    def check(self, items: ItemFlags, design: DesignFlags, gate: GateFlags) -> None:
        name = (self.kernel or "").lower()
        if self.kernel is not None and name not in (*_KERNELS, "deep"):
            raise InputError(f"There is no kernel {self.kernel!r}. Choose {_KERNEL_NAMES}.")
        if self.bandwidth is not None and name not in ("gaussian", "laplace", "imq", "matern"):
            raise InputError("--bandwidth needs --kernel gaussian, laplace, imq or matern.")
        if design.weights and gate.min_auc is not None:
            raise InputError("Weighted rows get no AUC, so --min-auc does not apply. Use --max-distance.")
        if self.kernel is None:
            return
        unused = {
            "--groups": design.groups,
            "--paired": design.paired,
            "--ordered": design.ordered,
            "--given": design.given,
            "--weights": name == "deep" and design.weights,
            "--counts": name == "deep" and design.counts,
            "--text": items.text,
            "--embed": items.embed is not None,
            "--rules": gate.rules is not None,
            "--min-auc": gate.min_auc,
            "--fail-if-broken": gate.fail_if_broken,
            "--max-distance": gate.max_distance is not None,
            "--method": name == "deep" and self.method != "auto",
            "--device": name == "deep" and self.device != "cpu",
            "--scheduler": name == "deep" and self.scheduler,
        }
        for flag, given in unused.items():
            if given:
                raise InputError(f"{flag} does not apply to --kernel {self.kernel}. Leave one of them out.")

    def check_groups(self, design: DesignFlags, by: str) -> None:
        unused = {
            "--kernel": self.kernel,
            "--paired": design.paired,
            "--method": self.method not in ("auto", "linear"),
            "--device": self.device != "cpu",
        }
        for flag, given in unused.items():
            if given:
                raise InputError(
                    f"{flag} needs two samples, and column {by!r} has more values. Leave the flag out, or "
                    f"name two of them, as in --by {by!r} A B."
                )


def compare(
    *,
    files: Files,
    by: By = None,
    ignore: Ignore = None,
    include: Include = None,
    items: ItemFlags,
    design: DesignFlags,
    output: OutputFlags,
    gate: GateFlags,
    resampling: ResamplingFlags,
    how: MethodFlags,
    reading: ReadingFlags,
) -> None:
    """Test whether two tables differ, and say where and by how much.

    \b
    Examples:
      discrepant compare last_month.csv this_month.csv --report drift.html
      discrepant compare penguins.csv --by species Adelie Gentoo
      discrepant compare visits.csv --by site --given age
      discrepant compare real/ generated/ --report images.html
      discrepant compare train.parquet live.parquet --fail-if-broken --max-distance 0.1
      discrepant compare train.parquet live.parquet --rules rules.toml --junit gates.xml

    Exit status: 0 finished, whatever the verdict; 2 bad input; 3 a gate that was asked for has failed.
    """
    with running(notes_repeat_warnings=True):
        gate.check()
        how.check(items, design, gate)
        level, rules = resampling.checked(), gate.as_rules()
        opened = open_files(files, by, reading, output)

        roles: dict[str, Any] = {"ignore": ignore, "include": include, **items._asdict(), **design._asdict()}
        result: CompareResult | GroupsResult | MMDResult
        if not isinstance(opened, Sequence) and len(files) == 1 and len(opened.levels) > 2:
            how.check_groups(design, opened.name)
            result = _many_groups(opened, roles, rules, how, level)
            report = result.report(short_names(list(filter(None, [opened.source.head.file]))))
        elif how.kernel is None:
            from .._tasks.compare.compare import compare as compare_samples

            samples = two_samples(opened, files, ignore)
            arguments: dict[str, Any] = roles | {"ignore": samples.ignore} | how.keywords() | level.keywords()
            result = compare_samples(samples.x, samples.y, rules=rules, **arguments)
            report = result.report(samples.names)
        else:
            from .._tasks.gates.evidence import verdict_gate

            result, report = _one_kernel(two_samples(opened, files, ignore), roles, how, level)
            if gate.fail_if_different:
                sizes = result.effective_rows or (result.n_x, result.n_y)
                result = replace(
                    result, gates=(verdict_gate("difference", result, "The samples differ.", *sizes),)
                )
        output.deliver(result, report, gates=result.gates)


def _many_groups(
    split: "Split", arguments: dict[str, Any], rules: "Rules", how: MethodFlags, level: "Resampling"
) -> "GroupsResult":
    from .._engine.hardware import hardware
    from .._pipeline.run import Run
    from .._table.roles import Roles
    from .._tasks.groups.compare import compare_split

    roles = Roles.checked(**rules.with_roles(arguments), items=True, n_jobs=how.jobs)
    with hardware(how.jobs, client=how.scheduler) as machine:
        return compare_split(split, roles, rules, Run.of(level, machine))


def _one_kernel(
    samples: NamedSamples, roles: dict[str, Any], how: MethodFlags, level: "Resampling"
) -> tuple["MMDResult", "Report"]:
    from .. import kernels
    from .._table.numeric import numeric_pair
    from .._tasks.compare.report import columns_read
    from .._tasks.mmd.mmd import mmd_test
    from .._tasks.mmd.weighted import Weighted

    pair: Sequence[Any] = samples.x, samples.y
    weighting: dict[str, Any] = {}
    if roles["weights"] or roles["counts"]:
        given = Weighted.read(samples.x, samples.y, roles["weights"], roles["counts"])
        pair, weighting = given.samples, {"weights": given.weights or None, "counts": given.counts or None}
    x, y, table = numeric_pair(pair[0], pair[1], ignore=samples.ignore, include=roles["include"])
    independent = roles["independent"]
    name = str(how.kernel).lower()
    result: MMDResult
    if name == "deep":
        from .._tasks.deep.mmd import deep_mmd_test

        result = deep_mmd_test(x, y, n_jobs=how.jobs, independent=independent, **level.keywords())
    else:
        family = getattr(kernels, _KERNELS[name])
        kernel = family() if how.bandwidth is None else family(how.bandwidth)
        options: dict[str, Any] = how.keywords() | {
            "method": "quadratic" if how.method == "auto" else how.method
        }
        result = mmd_test(
            x, y, kernel=kernel, independent=independent, **options | weighting, **level.keywords()
        )
    result = replace(result, notes=(*table.notes, *result.notes))
    report = result.report(samples.names)
    compared, *others = report.facts
    return result, replace(report, facts=[compared, ("Columns", columns_read(table.types)), *others])
