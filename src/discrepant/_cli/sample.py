"""`discrepant sample`."""

import sys
from typing import Annotated

from .._errors import InputError
from .._report.text import count, safe
from .options import Json, SeedOption, argument, option
from .output import print_json
from .running import running, show

_METHODS = {"gibbs": "Gibbs sampling", "hmc": "Hamiltonian Monte Carlo", "nuts": "the No-U-Turn sampler"}


def sample(
    model: Annotated[str, argument("MODEL", "A model that `discrepant fit` saved.")],
    n: Annotated[int, option("-n --rows", "N", "The number of rows to draw.")] = 1000,
    output: Annotated[
        str,
        option("-o --output", "FILE", "A .csv, .tsv, .parquet or .npy file. - is standard output."),
    ] = "-",
    as_json: Json = False,
    seed: SeedOption = None,
) -> None:
    """Draw rows from a fitted model, and say how far they can be trusted.

    \b
    Example:
      discrepant sample wine.model -n 5000 -o synthetic.csv

    Exit status: 0 finished; 2 bad input, or a model that does not integrate.
    """
    with running():
        from .._arguments import resolve_seed
        from .._results import SCHEMA, plain
        from .._sources.write import by_column, check_table_path, write_table
        from ..models._base import density_of
        from ..models._storage import load

        if output != "-":
            check_table_path(output)
        elif as_json:
            raise InputError(
                "--json and the rows cannot share standard output. Give the rows a file with -o."
            )
        fitted, seed = load(model), resolve_seed(seed)
        names = density_of(fitted).names
        rows, diagnostics = fitted.sample(n, seed, return_diagnostics=True)
        write_table(output, by_column(names, rows))
        if as_json:
            print_json({"schema": SCHEMA, "model": type(fitted).__name__, **plain(diagnostics), "seed": seed})
            return
        how = "exactly"
        if diagnostics.r_hat is not None:
            how = f"by {_METHODS[diagnostics.method]}: R-hat {diagnostics.r_hat:.3f}, "
            how += f"worth {diagnostics.effective_size:,.0f} independent draws"
        line = f"Drew {count(n, 'row')} from {type(fitted).__name__} {how}; seed {seed}."
        if output == "-":
            print(line, file=sys.stderr)
        else:
            show(f"{line}\nWrote {safe(output)}")
