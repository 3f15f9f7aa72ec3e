"""The options that several commands share, each declared once."""

import inspect
from collections.abc import Callable, Iterator
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, get_args, get_origin

import click

from .._errors import InputError

if TYPE_CHECKING:
    from .._arguments import Resampling

_MOST_THREADS = 4096  # More than any machine has cores, and about what a system lets one process start.


def option(flags: str, metavar: str | None, text: str, values: click.ParamType | None = None) -> Any:
    """Declare an option, as in "-o --output". The help shows its default, unless `text` describes that."""

    def build(name: str, kind: type, repeated: bool, **given: Any) -> click.Option:
        given |= {"type": values or kind, "multiple": repeated, "is_flag": kind is bool or None}
        names = [*flags.split(), name]
        return click.Option(names, metavar=metavar, help=text, show_default="[default:" not in text, **given)

    return build


def argument(metavar: str, text: str) -> Any:
    def build(name: str, kind: type, repeated: bool, **given: Any) -> click.Argument:
        count = -1 if repeated else 1
        return click.Argument([name], metavar=metavar, help=text, type=kind, nargs=count, **given)

    return build


Json = Annotated[bool, option("--json", None, "Print the result as JSON.")]
SeedOption = Annotated[int | None, option("--seed", None, "Replay the run that reported this seed.")]
Jobs = Annotated[
    int | None,
    option(
        "--jobs", None, "The most threads to use; every core if not given.", click.IntRange(max=_MOST_THREADS)
    ),
]
Scheduler = Annotated[str | None, option("--scheduler", "ADDRESS", "Run on this Dask cluster.")]
Independent = Annotated[
    bool, option("--independent", None, "Take the rows as independent, whatever they look like.")
]
Weights = Annotated[str | None, option("--weights", "COLUMN", "This column holds survey weights.")]
Counts = Annotated[str | None, option("--counts", "COLUMN", "This column counts equal rows.")]
Ignore = Annotated[list[str] | None, option("--ignore", "COLUMN", "Leave a column out. Repeatable.")]
Include = Annotated[
    list[str] | None,
    option("--include", "COLUMN", "Keep a column that looks like an identifier. Repeatable."),
]
Text = Annotated[list[str] | None, option("--text", "COLUMN", "Compare a column as free text. Repeatable.")]
Embed = Annotated[
    str | None,
    option("--embed", "MODEL", "Embed texts with this ONNX model: a Hugging Face name or a folder."),
]
Transform = Annotated[
    str | None,
    option("--transform", "rank|log-ratio", "For gaussian: rank for skew and ratings, log-ratio for shares."),
]
Zone = Annotated[
    str | None, option("--zone", "ZONE", "Cut periods in this time zone, such as Europe/London.")
]
RulesFile = Annotated[
    str | None,
    option(
        "--rules", "FILE.toml", "Exit with status 3 unless these rules are met. Other flags override them."
    ),
]


class ItemFlags(NamedTuple):
    text: Text = None
    embed: Embed = None


class ResamplingFlags(NamedTuple):
    alpha: Annotated[float, option("--alpha", None, "The false-alarm rate to allow.")] = 0.05
    resamples: Annotated[int, option("--resamples", None, "The number of resamples behind the p-value.")] = (
        999
    )
    seed: SeedOption = None

    def checked(self) -> "Resampling":
        from .._arguments import Resampling

        return Resampling.checked(self.alpha, self.resamples, self.seed)


def parameters_of(command: Callable[..., Any]) -> Iterator[click.Parameter]:
    """Yield what the annotations declare. A class is a group of flags, with an option for each field."""
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(parameter.annotation, type):
            yield from parameters_of(parameter.annotation)
            continue
        kind, build = get_args(parameter.annotation)
        kind = get_args(kind)[0] if get_origin(kind) is UnionType else kind  # as in `str | None`
        repeated = get_origin(kind) is list
        given = {"required": True} if parameter.default is parameter.empty else {"default": parameter.default}
        yield build(name, get_args(kind)[0] if repeated else kind, repeated, **given)


def call_with(command: Callable[..., Any], /, **values: Any) -> Any:
    """Call `command` with the parsed values of its parameters, gathered into their groups."""
    arguments = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(parameter.annotation, type):
            arguments[name] = call_with(parameter.annotation, **values)
        else:
            arguments[name] = list(values[name]) or None if isinstance(values[name], tuple) else values[name]
    return command(**arguments)


def check_max_distance(limit: float | None) -> None:
    if limit is not None and not 0 <= limit <= 1:
        raise InputError(f"--max-distance must lie between 0 and 1, such as 0.1, not {limit:g}.")
