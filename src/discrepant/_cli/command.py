"""What every command does around its work: it leaves no verdict on disk that this run did not reach."""

import os
from collections import UserDict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any

import click
from click.exceptions import Exit

from .._errors import InputError
from .._files import atomic
from .options import call_with, parameters_of
from .reading import withheld
from .running import GATE_FAILED, INTERRUPTED

# The flags that write a verdict, each with the usual suffix of its file. Each is named for its renderer.
_VERDICTS = {"--junit": ".xml", "--markdown": ".md"}
_PATHS = "discrepant.verdicts"
# The commands in the order of the help, and the modules of those that are not named for theirs.
_NAMES = "compare suggest-rules monitor changes impact audit fit compare-networks check sample unusual demo"
_MODULES = {"suggest-rules": "suggest", "compare-networks": "networks"}


@cache
def _built(name: str, module: str) -> Any:
    work = getattr(import_module(f".{module}", __package__), name.replace("-", "_"))
    return Command(name, None, partial(call_with, work), list(parameters_of(work)), work.__doc__)


class _OnDemand(UserDict[str, Any]):
    """The commands by name. Each is imported and built when it is looked up, so a run pays for one."""

    def __getitem__(self, name: str) -> Any:
        return _built(name, self.data[name])


class Commands(click.Group):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _OnDemand({name: _MODULES.get(name, name) for name in _NAMES.split()})

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, withheld(args))

    def list_commands(self, ctx: Any) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # Click's own status would be 1, which stands for a bug.
            raise Exit(INTERRUPTED) from None


class Command(click.Command):
    """It withdraws the last run's verdicts before it parses, so that no error or signal keeps them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = [part for word in args for part in (word.split("=", 1) if word.startswith("--") else [word])]
        ctx.meta[_PATHS] = [(flag, Path(path)) for flag, path in pairwise(words) if flag in _VERDICTS]
        if not set(words) & set(ctx.help_option_names):
            earlier = [(flag, path) for flag, path in ctx.meta[_PATHS] if os.path.exists(path)]
            _withdraw(earlier, "The run did not finish. Its log says why.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exit as stop:
            if stop.exit_code not in (0, GATE_FAILED):
                _withdraw(ctx.meta[_PATHS], f"The run did not finish. {stop.__context__ or ''}")
            raise


def _withdraw(paths: Sequence[tuple[str, Path]], reason: str) -> None:
    for flag, path in paths:
        renderer = import_module(f".._report.{flag.removeprefix('--')}", __package__)
        # The run itself reports a path that cannot be written.
        with suppress(InputError, OSError):
            # Any other file may be an input, and holds no verdict of ours.
            is_new = path.suffix.lower() == _VERDICTS[flag] and not (path.exists() and path.stat().st_size)
            if is_new or _begins_with(path, renderer.OPENING):
                with atomic(path) as draft:
                    draft.write_text(renderer.unfinished(reason), encoding="utf-8")


def _begins_with(path: Path, opening: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(opening)) == opening.encode()
