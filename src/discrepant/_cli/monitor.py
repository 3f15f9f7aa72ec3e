"""`discrepant monitor`."""

import os
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from .._errors import InputError
from .._files import reserve
from .._ledger import note_input
from .impact import ModelFlags
from .options import (
    Embed,
    Ignore,
    RulesFile,
    Scheduler,
    SeedOption,
    Text,
    argument,
    check_max_distance,
    option,
)
from .output import OutputFlags, short_names
from .reading import ReadingFlags
from .running import running

if TYPE_CHECKING:
    from .._sources.frame import File
    from .._tasks.gates.rules import Rules
    from .._tasks.monitor.monitor import Monitor


@dataclass(frozen=True)
class SettingsFlags:
    """What is fixed when a monitor starts."""

    time: Annotated[str | None, option("--time", "COLUMN", "The column that holds each row's date.")] = None
    every: Annotated[
        str | None,
        option(
            "--every",
            "PERIOD",
            "hour, day, week, month, or a multiple such as 6h. Without --time, a number of rows.",
        ),
    ] = None
    zone: Annotated[
        str | None,
        option("--zone", "ZONE", "Whose days to use, such as Europe/London. [default: that of the times]"),
    ] = None
    given: Annotated[
        list[str] | None,
        option(
            "--given",
            "COLUMN",
            "Compare like with like: a column or, with --no-follow, weekday, hour or month. Repeatable.",
        ),
    ] = None
    false_alarm_every: Annotated[
        float | None,
        option("--false-alarm-every", "N", "Allow one false alarm in so many steps. [default: 100]"),
    ] = None
    follow: Annotated[
        bool | None,
        option("--follow/--no-follow", None, "With --time, follow growth and seasons. [default: follow]"),
    ] = None
    ignore: Ignore = None
    include: Annotated[
        list[str] | None,
        option("--include", "COLUMN", "Watch a column of dates or identifiers too. Repeatable."),
    ] = None
    text: Text = None
    embed: Embed = None
    seed: SeedOption = None

    def arguments(self) -> dict[str, Any]:
        arguments = {name: value for name, value in vars(self).items() if name != "seed"} | {"rng": self.seed}
        defaults = {"false_alarm_every": 100, "follow": True}
        return arguments | {name: value for name, value in defaults.items() if arguments[name] is None}

    def with_roles(self, rules: "Rules") -> "SettingsFlags":
        return replace(self, **rules.with_roles(vars(self)))

    def require_same(self, monitor: "Monitor", state: str, rules: "Rules") -> None:
        """A daily job may repeat the flags and roles that it began with, but they cannot change anything."""
        from .._tasks.gates.rules import ROLES_OF_SEVERAL
        from .._tasks.monitor.settings import Settings

        saved = monitor._baseline.settings
        roles = {role: getattr(self, role) or getattr(saved, role) for role in ROLES_OF_SEVERAL}
        flags = replace(self, time=self.time or saved.time, **roles).with_roles(rules)
        own = flags.arguments()
        own.update(every=self.every or (saved.every and str(saved.every)))
        asked = Settings.checked(**own)
        for name, value in vars(flags).items():
            if value is not None and str(getattr(asked, name)) != str(getattr(saved, name)):
                raise _cannot_change(state, name)


@dataclass(frozen=True)
class WatchedModelFlags(ModelFlags):
    target: Annotated[
        str | None,
        option("--target", "COLUMN", "A model's outcome, to follow its metrics. It may come late."),
    ] = None  # type: ignore[assignment]

    def require_same(self, monitor: "Monitor", state: str) -> None:
        model = monitor._performance.model if monitor._performance else None
        saved = vars(model.roles) | {"metric": model.main, "score": list(model.roles.score)} if model else {}
        for name, value in vars(self).items():
            if value is not None and value != saved.get(name):
                raise _cannot_change(state, name)


def _cannot_change(state: str, name: str) -> InputError:
    return InputError(
        f"{state} was started with another --{name.replace('_', '-')}, which cannot change. "
        "Leave it out of the flags and the rules, or start a new --state."
    )


def monitor(
    *,
    tables: Annotated[list[str] | None, argument("[TABLE]...", "The rows to judge, oldest first.")] = None,
    reference: Annotated[
        str | None, option("--reference", "FILE", "What is normal. [default: the early part of TABLE]")
    ] = None,
    start: Annotated[
        str | None,
        option("--start", "DATE", "Where the early part ends and judging starts. [default: halfway]"),
    ] = None,
    until: Annotated[
        str | None,
        option("--until", "DATE", "Judge every period that is over by then, even if it has no rows."),
    ] = None,
    state: Annotated[
        str | None,
        option(
            "--state",
            "FILE",
            "Keep the monitor here between runs. Without --time, it holds some of your rows.",
        ),
    ] = None,
    accept: Annotated[
        bool, option("--accept", None, "Take the latest change, or --reference, as the new normal.")
    ] = False,
    settings: SettingsFlags,
    model: WatchedModelFlags,
    output: OutputFlags,
    rules_file: RulesFile = None,
    fail_on_alarm: Annotated[
        bool, option("--fail-on-alarm", None, "Exit with status 3 if any step of this run raises an alarm.")
    ] = False,
    max_distance: Annotated[
        float | None,
        option(
            "--max-distance", "NUMBER", "Exit with status 3 if a column has drifted further, from 0 to 1."
        ),
    ] = None,
    max_drop: Annotated[
        str | None,
        option(
            "--max-drop",
            "NUMBER[%]",
            "Exit with status 3 if a step's main metric is worse by more, or unknown.",
        ),
    ] = None,
    scheduler: Scheduler = None,
    reading: ReadingFlags,
) -> None:
    """Watch a table over time, and say when to act, since when, and what broke.

    \b
    Examples:
      discrepant monitor rides.csv --time pickup --every day --report rides.html
      discrepant monitor --state rides.monitor --reference 2023.csv --time pickup --every day
      discrepant monitor today.csv --state rides.monitor --json --fail-on-alarm
      discrepant monitor --state rides.monitor --accept

    Exit status: 0 finished, whatever the verdict; 2 bad input; 3 a gate that was asked for has failed.
    """
    with running(notes_repeat_warnings=True):
        from .._tasks.gates.reading import read_rules
        from .._tasks.impact.gate import MaxDrop
        from .._tasks.monitor import storage
        from .._tasks.monitor.gates import judge_run
        from .._tasks.monitor.monitor import Monitor

        paths = [*([] if reference is None else [reference]), *(tables or ())]
        if accept and (state is None or tables or until):
            raise InputError(
                "--accept goes with --state, and with no TABLE. To give new rows, use --reference."
            )
        if not tables and state is None:
            raise InputError("Give a TABLE to judge, or a --state to start or to show.")
        if start is not None and reference is not None:
            raise InputError("--start cuts the reference from TABLE. Give it or --reference, not both.")
        check_max_distance(max_distance)
        drop = None if max_drop is None else MaxDrop.parsed(max_drop)
        rules = read_rules(rules_file).with_flags(fail_on_alarm, max_distance=max_distance)
        output.reserve()
        files = reading.files(*paths)
        normal, batches = (None, files) if reference is None else (files[0], files[1:])
        writes = bool(paths or accept or until)
        if state is not None:
            (reserve if writes else note_input)(state)
        remarks = []
        with storage.locked(state) if state is not None and writes else nullcontext():
            if state is not None and (os.path.exists(state) or accept or not paths):
                watcher = Monitor._load(state)
                watcher.client = scheduler
                settings.require_same(watcher, state, rules)
                model.require_same(watcher, state)
                if accept:
                    watcher.accept(normal)
                elif normal is not None:
                    remarks.append(f"{state} keeps the reference that it has. To replace it, add --accept.")
                sources: list[Any] = list(batches)
            elif normal is not None:
                watcher = Monitor(
                    normal, **settings.with_roles(rules).arguments(), **vars(model), client=scheduler
                )
                sources = list(batches)
            else:
                watcher, rest = _from_early_part(
                    batches[0], start, settings.with_roles(rules), model, state, scheduler
                )
                sources = [rest, *batches[1:]]
            outcomes = [watcher._performance.model.roles.target] if watcher._performance else []
            rules = rules.for_columns(
                [*(column.name for column in watcher._baseline.schema.types), *outcomes]
            )
            if drop:
                if watcher._performance is None:
                    raise InputError("--max-drop needs a monitor that was started with a --target.")
                drop.require_reachable(watcher._performance.model.main)
            fed = watcher._run_all(sources, until)
            if state is not None and writes:
                watcher.save(state)
                remarks.append(f"Wrote {state}")
        outcome = watcher._outcome(fed or None)
        gates = [
            *judge_run(outcome, rules),
            *(outcome.course.judged_by(drop) if drop and outcome.course else ()),
        ]
        report = outcome.report(", ".join(short_names(batches)[-1:]) or str(state))
        output.deliver(outcome, report, remarks, gates)


def _from_early_part(
    file: "File",
    start: str | None,
    flags: SettingsFlags,
    model: ModelFlags,
    state: str | None,
    scheduler: str | None,
) -> tuple["Monitor", Any]:
    """A monitor whose reference is the table's periods before `start`, and the table."""
    import numpy as np

    from .._engine.jit import declare_size, new_job
    from .._engine.workers import Threads
    from .._sources.keeping import keeping_column
    from .._sources.names import one_column
    from .._sources.source import Source
    from .._tasks.monitor.monitor import Monitor
    from .._tasks.monitor.settings import Settings
    from .._tasks.monitor.timing import placed_rows

    if flags.time is None:
        missing = "" if state is None else f"{state} does not exist yet. "
        raise InputError(
            f"{missing}Say what is normal: give --reference FILE, or --time COLUMN and --every PERIOD."
        )
    settings = Settings.checked(**flags.arguments())
    source = Source.of(file, "the table", Threads())
    if scheduler is None:  # The times are read three times: to cut the table, and for each of its parts.
        source = keeping_column(source, one_column(settings.time, source.head, "to take the time from"))
    with new_job():
        declare_size(source.n_rows, len(source.head.names))
        clock, placed = placed_rows(source, settings)
    periods = placed.period
    low, high = int(periods.min()), int(periods.max())
    first = (low + high + 1) // 2 if start is None else clock.period_of(start, "--start")
    if not low < first <= high:
        name = clock.every.name
        raise InputError(
            f"The rows of {file} run from {name(low)} to {name(high)}, which leaves no periods "
            f"{'to judge' if first > high else 'for the reference'}. "
            + ("Give a --start between those." if low < high else "Give a --reference, or a shorter --every.")
        )
    early = source.take(np.flatnonzero(periods < first)).for_job()
    del placed, periods  # They take memory for every row.
    return Monitor(early, **flags.arguments(), **vars(model), client=scheduler), source
