"""How a monitor is written to an archive, and rebuilt from one."""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_type_hints

import numpy as np

from ..._archive import MONITOR, ArchiveWriter, from_json, opened, read_array, read_bytes
from ..._checks.gaps import Gap
from ..._checks.profile import Profile, Thinning
from ..._checks.tallies import Tallies
from ..._errors import InputError
from ..._files import atomic, check_writable
from ..._notes import Note
from ..._sources.frame import File, Frame
from ..._table.items.embedder import Embedder
from ..._table.items.sentence_model import Pin
from ..._table.schema import Schema
from ..._table.tally import Tally
from .appraisal import Expectation
from .batches import Feed
from .contents import Axes
from .drift import Binning, Drift
from .fixed import Fixed
from .follower import Follower
from .following import Following
from .forgetting import Remnant, without_rows
from .history import History
from .old_digests import marked
from .periods import PeriodBaseline
from .redaction import Redactor
from .reference import ReferencePeriods
from .rows import RowBaseline
from .settings import RAREST_ALARM, Settings
from .steps import Step
from .summaries import Key, Summariser
from .unlinked import UnlinkedColumns

if TYPE_CHECKING:
    from .performance import Performance

_HISTORY = "history.json"
_PATIENCE = 600  # seconds to wait for another job
_FRAME_KEYS = "label", "names", "n_rows", "named", "origin", "guessed_encoding", "separator"
_COLUMN_KEYS = "name", "pvalue", "reject", "summary", "distance", "low", "high"
_STEP_KEYS = "number", "when", "n_rows", "alarm", "pvalue", "since", "source", "notes"
_MODEL_STEP_KEYS = "basis", "uncovered", "doubts", "n_outcomes", "_outcomes", "_brought_by"
_UNLINKED_ARRAYS = "values", "written", "unreadable"
_DRIFT_ARRAYS = "reference", "usual", "window"
_HIDDEN_STEP_KEYS = {"shades": "_column_pvalues", "digest": "_digest", "batch": "_batch"}

StatePath = str | os.PathLike[str]


@contextmanager
def locked(path: StatePath) -> Iterator[None]:
    """Keep other jobs from the file. The system releases the lock if this one is killed."""
    from filelock import FileLock, Timeout

    check_writable(path)
    # One object for each path lets `save` take the lock again inside `Monitor.open`.
    # The lock is empty, and whoever shares the state must be able to open it for writing.
    lock = FileLock(f"{os.path.realpath(path)}.lock", mode=0o666, is_singleton=True)
    try:
        lock.acquire(_PATIENCE)
    except Timeout:
        raise InputError(
            f"Another job has held {path} for {_PATIENCE} seconds. Try again when it ends."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot lock {path} with {lock.lock_file}: {error.strerror}. If that file is another user's, "
            "delete it while no job runs. Otherwise choose another path."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _version(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write(
    path: StatePath,
    baseline: PeriodBaseline | RowBaseline,
    history: History,
    known: str | None,
    performance: "Performance | None",
) -> str:
    """Replace the file, unless it is no longer the `known` version. Returns its new version."""
    content, notes, steps = io.BytesIO(), baseline.notes, history.steps
    if isinstance(baseline, PeriodBaseline):
        redactor = Redactor(baseline, steps)
        notes, steps = tuple(map(redactor.note, notes)), list(map(redactor.step, steps))
    with _Writer(content, "w") as writer:
        embedder = baseline.settings.embedder
        state = writer.rows(baseline) if isinstance(baseline, RowBaseline) else writer.periods(baseline)
        header = {
            "baseline": "rows" if isinstance(baseline, RowBaseline) else "periods",
            "settings": asdict(replace(baseline.settings, embedder=None))
            | {"embedder": embedder and _embedder_state(embedder)},
            "schema": asdict(baseline.schema),
            "notes": [(note, note.kind) for note in notes],
            "accepted": history.accepted,
            "state": state,
        }
        if performance:
            header |= {"model": asdict(performance.model), "sketch": writer.nested(performance.sketch)}
        writer.add_header(MONITOR, header)
        writer.add_json(_HISTORY, list(map(_step_state, steps)))
    with locked(path), atomic(path, private=True) as draft:
        if known is not None and os.path.exists(path) and _version(Path(path).read_bytes()) != known:
            raise InputError(
                f"Another job has changed {path} since this monitor was loaded, and saving would lose its "
                "steps. Update it inside `with discrepant.Monitor.open(path)`, which waits its turn."
            )
        draft.write_bytes(content.getvalue())
    return _version(content.getvalue())


def _embedder_state(embedder: Embedder) -> dict[str, Any]:
    pin = embedder.pinned()
    return {"name": embedder.name, "pin": pin and asdict(pin)}


def _step_state(step: Step) -> dict[str, Any]:
    of_model = {key: getattr(step, key) for key in _MODEL_STEP_KEYS}
    of_model["metrics"] = {name: vars(metric) for name, metric in step.metrics.items()}
    return {
        **(of_model if step.metrics else {}),
        **{key: getattr(step, key) for key in _STEP_KEYS},
        **{key: getattr(step, name) for key, name in _HIDDEN_STEP_KEYS.items()},
        "columns": [{key: getattr(column, key) for key in _COLUMN_KEYS} for column in step.columns],
        "breaks": [vars(found) for found in step.breaks],
        "drifted": [vars(column) for column in step.drifted],
        "_is_drift_known": step._is_drift_known,
        "_traces": [vars(trace) for trace in step._traces],
    }


class _Writer(ArchiveWriter):
    """Each method returns JSON data, in which a string names a member of the archive."""

    def held(self, held: Feed) -> dict[str, Any]:
        frame, texts = held.frame, {}
        by_type: dict[str, list[int]] = {}
        for j, column in enumerate(frame.columns):
            if isinstance(column, np.ndarray):
                by_type.setdefault(column.dtype.str, []).append(j)
            else:
                texts[str(j)] = column
        state = {key: getattr(frame, key) for key in _FRAME_KEYS}
        state["file"] = frame.file and {k: v for k, v in asdict(frame.file).items() if k != "members"}
        state["conventions"] = {key: sorted(values) for key, values in frame.conventions.items()}
        state["arrays"] = [
            (js, self.add_array(np.array([frame.columns[j] for j in js]))) for js in by_type.values()
        ]
        if texts:
            import polars as pl

            content = io.BytesIO()
            # A categorical column is written without the categories that these rows lack.
            plain = {
                j: cells if cells.dtype.is_nested() else cells.cast(pl.String) for j, cells in texts.items()
            }
            pl.DataFrame(plain).write_parquet(content)
            state["text"] = self.add(f"{len(self.filelist)}.parquet", content.getvalue())
            state["categorical"] = [j for j, column in texts.items() if column.dtype != plain[j].dtype]
        return state

    def rows(self, baseline: RowBaseline) -> dict[str, Any]:
        return {
            "reference": list(map(self.held, baseline.reference)),
            "recent": [(number, self.held(held)) for number, held in baseline.recent.items()],
            "given": baseline.given,
            "first_step": baseline.first_step,
            "recovered": baseline.recovered,
            "tallies": baseline.tallies and self.tallies(baseline.tallies),
        }

    def tallies(self, tallies: Tallies) -> dict[str, Any]:
        """Write all columns in three arrays, since a wide table would otherwise take thousands of members."""
        profiles = [tallies.profiles[0, name] for name in tallies.thinnings]
        knots = [thinning.knots if thinning else None for thinning in tallies.thinnings.values()]
        columns = [
            (name, len(p.values.values), None if cuts is None else len(cuts), p.values.missing, p.unreadable)
            for name, p, cuts in zip(tallies.thinnings, profiles, knots, strict=True)
        ]
        return {
            "columns": columns,
            "values": self.add_array(np.concatenate([p.values.values for p in profiles])),
            "counts": self.add_array(np.concatenate([p.values.counts for p in profiles])),
            "knots": self.add_array(
                np.concatenate([np.empty(0), *(cuts for cuts in knots if cuts is not None)])
            ),
        }

    def unlinked(self, columns: UnlinkedColumns) -> dict[str, Any]:
        return vars(columns) | {key: self.add_array(getattr(columns, key)) for key in _UNLINKED_ARRAYS}

    def nested(self, value: Any) -> Any:
        """Write a record whose fields are arrays, plain values and other records."""
        if isinstance(value, np.ndarray):
            return self.add_array(value)
        if isinstance(value, tuple) and not hasattr(value, "_fields"):
            return list(map(self.nested, value))
        if isinstance(value, str | int | float):
            return value
        return {name: self.nested(getattr(value, name)) for name in get_type_hints(type(value))}

    def expectation(self, expectation: Expectation) -> dict[str, Any]:
        """Write the settled follower alone, since the later ones follow from it and the recent periods."""
        state: dict[str, Any] = {
            "recent": [(period, self.add_array(summary)) for period, summary in expectation.recent.items()]
        }
        if isinstance(expectation, Following):
            state |= {
                "follower": self.nested(expectation.settled),
                "broken": list(expectation.broken.values()),
            }
        return state

    def drift(self, drift: Drift) -> dict[str, Any]:
        arrays = {key: self.add_array(getattr(drift, key)) for key in _DRIFT_ARRAYS}
        return {"binning": asdict(drift.binning), "last": drift.last, **arrays}

    def periods(self, baseline: PeriodBaseline) -> dict[str, Any]:
        reference, latest = baseline.reference, baseline.latest
        return {
            "keys": reference.summariser.keys,
            "seen": reference.summariser.seen,
            "time": reference.summariser.time,
            "axes": {
                name: list(map(self.add_array, arrays)) for name, arrays in reference.summariser.axes.items()
            },
            "summaries": self.add_array(reference.summaries),
            "periods": self.add_array(reference.periods),
            "gaps": list(map(asdict, reference.summariser.gaps)),
            "cycles": reference.cycles,
            "usual_end": reference.usual_end,
            "columns": self.unlinked(baseline.columns),
            "end": baseline.end,
            "last": baseline.last,
            "first_step": baseline.first_step,
            **self.expectation(baseline.expectation),
            "drift": baseline.drift and self.drift(baseline.drift),
            "latest": latest and latest._asdict() | {"columns": self.unlinked(latest.columns)},
        }


def _embedder(path: StatePath, saved: dict[str, Any] | None, embed: Any) -> Embedder | None:
    if saved is None:
        if embed is not None:
            raise InputError(f"{path} was started without embed=, which cannot change. Leave it out.")
        return None
    if embed is None and saved["name"] is None:
        raise InputError(
            f"{path} embeds with a function of yours, and a file holds no code. "
            "Give the function again in Python: discrepant.load(path, embed=function)."
        )
    pin = from_json(saved.get("pin", {}), Pin) if saved["name"] else None  # Format 1 has none.
    if pin and embed not in (None, saved["name"]):
        pin = replace(pin, revision=None)  # A copy has commits of its own, and is known by its checksum.
    return Embedder.of(saved["name"] if embed is None else embed, pin=pin).remembering()


def read(
    path: StatePath, embed: Any = None
) -> tuple[PeriodBaseline | RowBaseline, History, "Performance | None", str]:
    """Return the baseline, the history, what follows a model's metrics, and the version of the file."""
    content = read_bytes(path, MONITOR)
    with opened(content, os.fspath(path), MONITOR) as (archive, header):
        reader = _Reader(archive, header, _embedder(path, header["settings"].get("embedder"), embed))
        baseline = reader.rows() if header["baseline"] == "rows" else reader.periods()
        steps = list(map(_step_from, json.loads(archive.read(_HISTORY))))
        _require_consistent(baseline, steps)
        if header["format"] == 1:
            steps = marked(steps, baseline.schema)
        return baseline, History(steps, header["accepted"]), reader.performance(header), _version(content)


def _require_consistent(baseline: PeriodBaseline | RowBaseline, steps: list[Step]) -> None:
    """Fail now, as a damaged file does, on what would otherwise fail in the middle of an update."""
    if isinstance(baseline, PeriodBaseline):
        is_whole = len(steps) == baseline.first_step + baseline.last - baseline.end
        reference = baseline.reference
        baseline.expectation.appraise(reference, baseline.reach, baseline.last + 1, reference.summaries[-1])
    else:
        is_whole = len(steps) >= max([baseline.first_step, *(number + 1 for number in baseline.recent)])
    if not is_whole or [step.number for step in steps] != list(range(len(steps))):
        raise ValueError("The history does not match the baseline.")


def _step_from(state: dict[str, Any]) -> Step:
    return from_json(state | {name: state[key] for key, name in _HIDDEN_STEP_KEYS.items()}, Step)


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, header: dict[str, Any], embedder: Embedder | None) -> None:
        self.archive, self.array, self.state = archive, partial(read_array, archive), header["state"]
        settings = from_json(header["settings"] | {"embedder": None}, Settings)
        if not 2 <= settings.false_alarm_every <= RAREST_ALARM:
            raise ValueError("The rate is out of range.")
        self.settings = replace(settings, embedder=embedder)
        self.schema = from_json(header["schema"], Schema)
        self.notes = tuple(Note(text, kind) for text, kind in header["notes"])

    def held(self, state: dict[str, Any]) -> Feed:
        columns: dict[int, Any] = {}
        for places, name in state["arrays"]:
            columns.update(zip(places, self.array(name), strict=True))
        if "text" in state:
            import polars as pl

            for column in pl.read_parquet(self.archive.read(state["text"])):
                columns[int(column.name)] = (
                    column.cast(pl.Categorical) if column.name in state["categorical"] else column
                )
        frame = Frame(
            **{key: state[key] for key in _FRAME_KEYS},
            columns=[columns[j] for j in range(len(state["names"]))],
            file=state["file"] and from_json(state["file"], File),
            conventions={key: set(values) for key, values in state["conventions"].items()},
        )
        return Feed.of(frame, self.schema)

    def rows(self) -> RowBaseline:
        state = self.state
        reference = tuple(map(self.held, state["reference"]))
        recent = {number: self.held(held) for number, held in state["recent"]}
        given, first_step, recovered = tuple(state["given"]), state["first_step"], state["recovered"]
        tallies = self.tallies(state["tallies"]) if state.get("tallies") else None  # Format 1 has none.
        return RowBaseline(
            self.settings, self.schema, given, reference, self.notes, first_step, recent, recovered, tallies
        )

    def tallies(self, state: dict[str, Any]) -> Tallies:
        values, counts, knots = (self.array(state[key]) for key in ("values", "counts", "knots"))
        tallies = Tallies({})
        for name, n_values, n_knots, missing, unreadable in state["columns"]:
            tallies.profiles[0, name] = Profile(
                Tally(values[:n_values], counts[:n_values], missing), unreadable
            )
            tallies.thinnings[name] = None if n_knots is None else Thinning(knots[:n_knots], 0.0)
            values, counts, knots = values[n_values:], counts[n_values:], knots[n_knots or 0 :]
        return tallies

    def unlinked(self, state: dict[str, Any]) -> UnlinkedColumns:
        arrays = (self.array(state[key]) for key in _UNLINKED_ARRAYS)
        return UnlinkedColumns(state["stored"], state["levels"], state["spellings"], *arrays)

    def nested(self, state: Any, kind: Any) -> Any:
        if kind is np.ndarray:
            return self.array(state)
        if not isinstance(state, dict):
            return from_json(state, kind)
        return kind(**{name: self.nested(state[name], each) for name, each in get_type_hints(kind).items()})

    def performance(self, header: dict[str, Any]) -> "Performance | None":
        if "model" not in header:
            return None
        from .performance import Performance, WatchedModel  # These import scikit-learn, which is slow.
        from .sketch import Sketch

        return Performance(from_json(header["model"], WatchedModel), self.nested(header["sketch"], Sketch))

    def expectation(self, reference: ReferencePeriods, recent: dict[int, np.ndarray]) -> Expectation:
        if not self.settings.follow:
            return Fixed(recent)
        following = Following.at(self.nested(self.state["follower"], Follower))
        broken, rate = dict(zip(recent, self.state["broken"], strict=True)), self.settings.false_alarm_every
        return following.taught(reference, rate, recent, broken)

    def drift(self, state: dict[str, Any]) -> Drift:
        reference, usual, window = (self.array(state[key]) for key in _DRIFT_ARRAYS)
        drift = Drift(from_json(state["binning"], Binning), reference, usual, window, state["last"])
        drift.drifted()  # Arrays that do not fit together fail here, as a damaged file.
        return drift

    def periods(self) -> PeriodBaseline:
        state, every = self.state, self.settings.every
        assert every is not None
        axes = {name: Axes(*map(self.array, members)) for name, members in state.get("axes", {}).items()}
        keys = tuple(Key(*key) for key in state["keys"])
        gaps = tuple(from_json(gap, Gap) for gap in state.get("gaps", ()))  # Format 1 has none.
        summariser = Summariser(keys, state["seen"], state["time"], axes, self.settings.embedder, gaps)
        summaries, periods = self.array(state["summaries"]), self.array(state["periods"])
        cycles, schema, notes, latest = tuple(state["cycles"]), self.schema, self.notes, state["latest"]
        reference = ReferencePeriods(summariser, summaries, periods, every, cycles, state["usual_end"])
        recent = {period: self.array(name) for period, name in state["recent"]}
        if "rows" in state:  # Format 1 kept whole rows.
            rows = self.held(state["rows"])
            schema, reference, columns, recent, more = without_rows(rows, reference, recent, self.settings)
            notes += tuple(more)
            latest = latest and Remnant.of(Feed(self.held(latest).source, schema).table, reference.summariser)
        else:
            columns = self.unlinked(state["columns"])
            latest = latest and Remnant(**latest | {"columns": self.unlinked(latest["columns"])})
        end, last, first_step = state["end"], state["last"], state["first_step"]
        expectation = self.expectation(reference, recent)
        drift = self.drift(state["drift"]) if state.get("drift") else None  # Format 1 has none.
        return PeriodBaseline(
            self.settings,
            schema,
            reference,
            columns,
            end,
            last,
            first_step,
            notes,
            expectation,
            latest,
            drift,
        )
