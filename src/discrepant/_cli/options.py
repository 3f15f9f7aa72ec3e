"""The options that several commands share, each declared once."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from .._errors import InputError

if TYPE_CHECKING:
    from .._arguments import Resampling

_MOST_THREADS = 4096  # More than any machine has cores, and about what a system lets one process start.


def option(name: str, metavar: str | None, text: str) -> Any:
    """Declare an option whose default, if it matters, is described in `text`."""
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


Json = Annotated[bool, option("--json", None, "Print the result as JSON.")]
SeedOption = Annotated[int | None, option("--seed", None, "Replay the run that reported this seed.")]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", max=_MOST_THREADS, help="The most threads to use; every core if not given."),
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
    alpha: Annotated[float, typer.Option("--alpha", help="The false-alarm rate to allow.")] = 0.05
    resamples: Annotated[
        int, typer.Option("--resamples", help="The number of resamples behind the p-value.")
    ] = 999
    seed: SeedOption = None

    def checked(self) -> "Resampling":
        from .._arguments import Resampling

        return Resampling.checked(self.alpha, self.resamples, self.seed)


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Expand each parameter that is a class into one option for each field, and rebuild it for `command`."""
    groups: dict[str, type] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(parameter.annotation, type):  # A single flag is `Annotated`.
            groups[name] = parameter.annotation
            parameters += inspect.signature(parameter.annotation).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def wrapper(**options: Any) -> None:
        for name, group in groups.items():
            options[name] = group(**{flag: options.pop(flag) for flag in inspect.signature(group).parameters})
        command(**options)

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    wrapper.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def check_max_distance(limit: float | None) -> None:
    if limit is not None and not 0 <= limit <= 1:
        raise InputError(f"--max-distance must lie between 0 and 1, such as 0.1, not {limit:g}.")
