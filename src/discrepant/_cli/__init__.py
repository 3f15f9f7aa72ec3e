"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

from typing import Annotated

import typer

from .. import __version__
from . import check, compare, demo, fit, sample
from .options import with_flag_groups

app = typer.Typer(
    name="discrepant",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (compare.compare, fit.fit, check.check, sample.sample, demo.demo):
    app.command()(with_flag_groups(_command))


def _version(wanted: bool) -> None:
    if wanted:
        print(f"discrepant {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Do two samples differ? Which model explains a sample? Does that model fit?

    \b
    Examples:
      discrepant demo
      discrepant compare last_month.csv this_month.csv

    Exit status: 0 finished, whatever the verdict; 2 bad input; 3 a difference under
    --fail-if-different; 1 a bug.
    """


def main() -> None:
    app()
