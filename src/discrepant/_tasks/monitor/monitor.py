"""`Monitor`."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

from ..._arguments import Seed, require_two_rows
from ..._engine.hardware import hardware
from ..._engine.jit import declare_size
from ..._errors import InputError, NoRowsError
from ..._notes import warn_of_doubts
from ..._report.report import Report
from ..._sources.source import Source
from ..impact.outputs import ModelRoles
from . import old_digests, storage
from .history import History
from .metric_course import MetricCourse
from .outcome import Outcome
from .periods import PeriodBaseline
from .rows import NO_UNTIL, RowBaseline
from .settings import Settings
from .steps import Step, headline

if TYPE_CHECKING:
    from .performance import Performance

Judged = tuple[PeriodBaseline | RowBaseline, list[Step]]


def model_roles(target: Any, metric: Any, **outputs: Any) -> ModelRoles | None:
    """Check the roles of a model's columns, and spell its classes as text, which a state can hold."""
    if target is None:
        if given := [name for name, value in (outputs | {"metric": metric}).items() if value is not None]:
            raise InputError(f"{given[0]} needs the column of outcomes. Name it with target= (--target).")
        return None
    roles = ModelRoles.checked(target=target, **outputs)
    positive = None if roles.positive is None else str(roles.positive)
    return replace(roles, positive=positive, score_classes=tuple(map(str, roles.score_classes)))


def _without_target(source: Source, roles: ModelRoles | None) -> Source:
    return source.without(roles.target) if roles else source


def _performance(
    source: Source, roles: ModelRoles | None, metric: Any, baseline: PeriodBaseline | RowBaseline
) -> "Performance | None":
    if roles is None:
        return None
    from .performance import Performance  # That module imports scikit-learn, which is slow.

    return Performance.start(source, roles, metric, baseline)


class Monitor:
    """Watch batches or periods of a table for drift and breaks, at a false-alarm rate that you state.

    With `time` and `every`, each new period is forecast from those before it, so growth, seasons, weekends
    and the ordinary differences between days raise no alarm. Without them, the rows are taken as independent,
    and the latest 1, 2, 4 and 8 batches are tested against the reference with the kernels of `compare`.

    Args:
        reference: What is normal: a data frame, an array or the path of a file.
        time: The column that holds each row's date, or a number that counts time.
        every: The length of a period: "hour", "day", "week", "month", "quarter", "year", a multiple such as
            "6h", or a number if `time` holds numbers. Without `time`, the rows in each batch of `run`.
        zone: The time zone whose days and hours are the periods, such as "Europe/London" or "+05:30". By
            default it is that of the reference's times. Times without a zone are taken as local.
        given: Columns whose mix may change without an alarm. With `time`, also "weekday", "weekend", "hour"
            and "month", which only a monitor that does not `follow` needs to be told.
        false_alarm_every: At most one step in so many should alarm when nothing has changed.
        follow: With `time`, whether to go on learning from periods that raise no alarm. If False, each period
            is ranked among the reference's own. A monitor of rows always keeps its reference.
        ignore: Names of columns to leave out. Their values are never saved.
        include: Names of columns to watch although they are dates, or look like identifiers.
        text, embed: As for `compare`. A saved monitor pins a model's version, and needs a function again.
        target, score, prediction, positive, threshold, task, metric: A model's columns, as for `impact`. Each
            step then has `metrics`. Only the reference needs its outcomes: feed a batch again when its own
            have come.
        rng: A seed or a NumPy generator.
        client: A Dask client or a scheduler's address, to read large files on a cluster. It is not saved, so
            set the attribute `client` again after loading.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> rng = np.random.default_rng(0)
        >>> monitor = dt.Monitor(rng.normal(size=(500, 3)), rng=0)
        >>> monitor.update(rng.normal(size=(100, 3))).alarm
        False
        >>> step = monitor.update(rng.normal(size=(100, 3)) + [0, 1, 0])
        >>> step.alarm, step.since, [column.name for column in step.columns]
        (True, 1, ['1'])

    References:
        Vovk, Gammerman and Shafer (2005), Algorithmic Learning in a Random World, for the ranks of periods.
    """

    def __init__(
        self,
        reference: Any,
        *,
        time: Any = None,
        every: Any = None,
        zone: Any = None,
        given: Any = (),
        false_alarm_every: float = 100,
        follow: bool = True,
        ignore: Any = (),
        include: Any = (),
        text: Any = (),
        embed: Any = None,
        target: str | int | None = None,
        score: Any = None,
        prediction: str | int | None = None,
        positive: Any = None,
        threshold: float | None = None,
        task: str | None = None,
        metric: str | None = None,
        rng: Seed = None,
        client: Any = None,
    ) -> None:
        settings = Settings.checked(
            time, every, given, ignore, include, false_alarm_every, rng, text, embed, zone, follow
        )
        roles = model_roles(
            target,
            metric,
            score=score,
            prediction=prediction,
            positive=positive,
            threshold=threshold,
            task=task,
        )
        self.client = client
        with self._opened_reference(reference, settings) as source:
            kind = RowBaseline if time is None else PeriodBaseline
            self._baseline: PeriodBaseline | RowBaseline = kind.start(
                _without_target(source, roles), settings
            )
            self._performance = _performance(source, roles, metric, self._baseline)
        self._late: set[int] = set()  # the earlier steps whose outcomes have come since it was made or loaded
        self._history = History()
        self._old_steps: list[int] = []  # those whose digests are of format 1
        self._files: dict[str, str] = {}  # what each file held when this monitor last read or wrote it
        warn_of_doubts(self._baseline.notes)

    @property
    def baseline(self) -> Literal["rows", "periods"]:
        """What a new batch is judged against."""
        return "rows" if isinstance(self._baseline, RowBaseline) else "periods"

    @property
    def false_alarm_every(self) -> float:
        """The rate that holds: the stated one, or what a fixed reference can reach if it is too short."""
        return self._baseline.reach

    @property
    def history(self) -> tuple[Step, ...]:
        """Every step so far, oldest first."""
        return tuple(self._history.steps)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of any step should know about the reference."""
        return self._baseline.notes

    @property
    def seed(self) -> int:
        """Pass it as `rng` to replay the run."""
        return self._baseline.settings.seed

    def update(self, batch: Any, *, until: Any = None) -> Step:
        """Judge one batch. Rows that were fed before count once. An error leaves the monitor as it was.

        Args:
            batch: The new rows, in any form that the reference may take. It may be empty.
            until: With a time column, the present. Every period that is over by then is judged, even if it
                has no rows, and later rows wait. Rows that skip far ahead are refused without it.

        Returns:
            The batch's step. If it spans several periods, the latest with an alarm, or else the latest.

        Examples:
            >>> import numpy as np
            >>> import discrepant as dt
            >>> rows = np.random.default_rng(0).normal(size=(400, 2))
            >>> monitor = dt.Monitor(rows[:300], rng=0)
            >>> [found.kind for found in monitor.update(rows[300:] * [1, np.nan]).breaks]
            ['missing']
        """
        with self._opened(batch) as source:
            return headline(self._judged(self._baseline.judge, source, until))

    def run(self, table: Any, *, until: Any = None) -> list[Step]:
        """Cut a table by `time` and `every`, and judge each part that is new.

        Args:
            table: Later rows. It may repeat earlier periods, as a table that grows does.
            until: As in `update`.

        Returns:
            The steps, oldest first. A period that has no rows gets one too.

        Examples:
            >>> import numpy as np
            >>> import discrepant as dt
            >>> days = np.datetime64("2024-01-01") + np.arange(35).repeat(50)
            >>> table = {"day": days, "fare": np.random.default_rng(0).normal(20, 5, len(days))}
            >>> table["fare"][days == np.datetime64("2024-02-03")] *= 100
            >>> january = {name: values[: 31 * 50] for name, values in table.items()}
            >>> monitor = dt.Monitor(january, time="day", every="day", false_alarm_every=30)
            >>> [step.when for step in monitor.run(table) if step.alarm]
            ['2024-02-03']
        """
        with self._opened(table) as source:
            baseline = self._baseline
            if source and baseline.settings.every and isinstance(baseline, RowBaseline):
                parts: Iterable[Source | None] = baseline.cut(source)
            else:
                parts = [source]
            judged = (self._judged(self._baseline.judge, part, until) for part in parts)
            return [step for steps in judged for step in steps]

    @contextmanager
    def _opened_reference(self, reference: Any, settings: Settings) -> Iterator[Source]:
        with hardware(None, client=self.client) as machine:
            source = Source.of(reference, "the reference", machine.workers)
            require_two_rows(source.title, source.n_rows)
            declare_size(source.n_rows, len(source.head.names))
            yield source if source.streamed else Source.of(settings.roles.prepared([source.frame()])[0], "")

    @contextmanager
    def _opened(self, batch: Any) -> Iterator[Source | None]:
        """Give the batch with its images embedded, or None if it has no rows."""
        with hardware(None, client=self.client) as machine:
            try:
                source = Source.of(batch, "the batch", machine.workers)
            except NoRowsError:
                source = None
            # How the rows were split must not matter. So this job only sorts, counts and hashes, which both
            # ways do alike, and each step's test and breaks are jobs of their own.
            declare_size(*((source.n_rows, len(source.head.names)) if source else (0, 0)))
            if source and not source.streamed:
                frame, baseline = source.frame(), self._baseline
                source = Source.of(
                    baseline.settings.roles.with_vectors(frame, baseline.schema.vectors(frame)), ""
                )
            yield source

    def _judged(self, judge: Callable[..., Judged], source: Source | None, until: Any) -> list[Step]:
        roles = self._performance.model.roles if self._performance else None
        if source and self._old_steps:
            old_digests.renew(self._history, self._old_steps, self._baseline, source)
        return self._recorded(judge(source and _without_target(source, roles), self._history, until), source)

    def _recorded(self, judged: Judged, source: Source | None = None) -> list[Step]:
        baseline, steps = judged
        if self._performance is None:
            self._history.record(steps)
        else:
            assessed = self._performance.assessed(source, baseline, steps, self._history)
            self._late |= {step.number for step in assessed} - {s.number for s in steps if not s.repeated}
            self._history.record(assessed)
            steps = [replace(self._history[s.number], repeated=s.repeated, notes=s.notes) for s in steps]
        self._baseline = baseline
        return steps

    def _run_all(self, tables: Sequence[Any], until: Any) -> list[Step]:
        """Judge tables, oldest first. `until` bounds them all, and closes its periods after the last."""
        fed: list[Step] = []
        for table in tables[:-1]:
            if isinstance(self._baseline, PeriodBaseline):
                with self._opened(table) as source:
                    fed += self._judged(self._baseline.judge_part, source, until)
            else:
                fed += self.run(table, until=until)
        if tables:
            return fed + self.run(tables[-1], until=until)
        if until is None:
            return []
        if isinstance(self._baseline, RowBaseline):
            raise InputError(NO_UNTIL)
        return self._recorded(self._baseline.close(self._history, until))

    def accept(self, reference: Any = None) -> None:
        """Take a change as the new normal. The history stays.

        Args:
            reference: A new reference. Without one, the latest step must have raised an alarm. The batches
                since that change become the reference, or the reference's periods are moved to fit the
                columns that are still changed in the latest one. A model's metrics are measured against a new
                reference only if it is given here, with its outcomes.

        Examples:
            >>> import numpy as np
            >>> import discrepant as dt
            >>> rng = np.random.default_rng(0)
            >>> monitor = dt.Monitor(rng.normal(size=300), rng=0)
            >>> monitor.update(rng.normal(2, size=300)).alarm
            True
            >>> monitor.accept()
            >>> monitor.update(rng.normal(2, size=300)).alarm, len(monitor.history)
            (False, 2)
        """
        baseline, history = self._baseline, self._history
        if reference is not None:
            with self._opened_reference(reference, baseline.settings) as source:
                model = self._performance and self._performance.model
                roles, metric = (model.roles, model.metric) if model else (None, None)
                inputs = _without_target(source, roles)
                names = baseline.schema.gathered(inputs.head).names
                baseline = baseline.restarted(inputs, baseline.settings.for_columns(names), history)
                self._baseline, self._performance = baseline, _performance(source, roles, metric, baseline)
        elif change := history.change():
            self._baseline = baseline.accepted(change, history)
        else:
            raise InputError(
                "There is no change to accept: the latest step raised no alarm, or was accepted already. "
                "To replace the reference, give a new one."
            )
        history.accepted.append(len(history))
        warn_of_doubts(self._baseline.notes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state, which `discrepant.load` opens. A new file is readable by its owner alone.

        A monitor of rows saves a sample of your rows. One of periods saves no row, identifier or text.

        The file is replaced whole or not at all. If another job has changed it since this monitor was
        loaded from it, nothing is written and an `InputError` says so.

        Args:
            path: The file.

        Examples:
            >>> import discrepant as dt
            >>> dt.Monitor([1.5, 2.5, 0.5, 3.0], rng=7).save("orders.monitor")
            >>> dt.load("orders.monitor").seed
            7
        """
        place = os.path.realpath(path)
        known = self._files.get(place)
        self._files[place] = storage.write(path, self._baseline, self._history, known, self._performance)

    @classmethod
    @contextmanager
    def open(cls, path: str | os.PathLike[str], *, embed: Any = None) -> Iterator["Monitor"]:
        """Lock a saved monitor and load it. It is saved again if the block succeeds. Other jobs wait.

        Args:
            path: A file that `save` or `discrepant monitor --state` wrote.
            embed: As for `discrepant.load`.

        Returns:
            A context manager that gives the monitor.

        Examples:
            >>> import numpy as np
            >>> import discrepant as dt
            >>> rows = np.random.default_rng(0).normal(size=(250, 2))
            >>> dt.Monitor(rows[:200], rng=0).save("orders.monitor")
            >>> with dt.Monitor.open("orders.monitor") as monitor:
            ...     step = monitor.update(rows[200:])
            >>> dt.load("orders.monitor").history == (step,)
            True
        """
        with storage.locked(path):
            monitor = cls._load(path, embed)
            yield monitor
            monitor.save(path)

    @classmethod
    def _load(cls, path: str | os.PathLike[str], embed: Any = None) -> Self:
        monitor = cls.__new__(cls)
        monitor._baseline, monitor._history, monitor._performance, version = storage.read(path, embed)
        monitor.client, monitor._late = None, set()
        monitor._old_steps = old_digests.marked_steps(monitor._history)
        monitor._files = {os.path.realpath(path): version}
        return monitor

    def _outcome(self, steps: list[Step] | None = None) -> Outcome:
        outcome = Outcome(self._baseline, self._history, steps)
        if self._performance is None:
            return outcome
        late = sorted(self._late) if steps else []
        return replace(outcome, course=MetricCourse(self._performance.model.main, self._history, steps, late))

    def to_dict(self) -> dict[str, Any]:
        """Convert the monitor to the data that `--json` prints.

        Returns:
            JSON-ready data: the settings, the latest step's findings, and every step.

        Examples:
            >>> import discrepant as dt
            >>> data = dt.Monitor([1.5, 2.5, 0.5, 3.0]).to_dict()
            >>> data["baseline"], data["alarm"], data["steps"]
            ('rows', None, [])
        """
        return self._outcome().to_dict()

    def report(self) -> Report:
        """Put the latest step and the history in words and figures.

        Returns:
            A report, which prints as the command's text and has `to_html()` for the command's page.

        Examples:
            >>> import discrepant as dt
            >>> dt.Monitor([1.5, 2.5, 0.5, 3.0]).report().verdict.title
            'Nothing has been judged yet'
        """
        return self._outcome().report()

    def __repr__(self) -> str:
        return f"<Monitor of {self.baseline}: {self._baseline.describe()}; {len(self._history):,} steps>"

    def __str__(self) -> str:
        return str(self.report())

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()
