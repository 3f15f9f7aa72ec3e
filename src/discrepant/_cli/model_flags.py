"""The flags that choose a model's family and settings, and those that describe its rows."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from .._errors import InputError
from .options import Counts, Independent, Transform, Weights, option

if TYPE_CHECKING:
    from .._table.roles import Roles
    from ..models._base import Model

_GRAPH = ("--penalty", "--stability", "--impute")
# Each family's class, and the flags that apply to it.
_FAMILIES = {
    "gaussian": ("GaussianGraph", (*_GRAPH, "--transform")),
    "nonnegative": ("NonNegativeGraph", (*_GRAPH, "--kind")),
    "torus": ("TorusGraph", (*_GRAPH, "--degrees")),
    "mrf": ("PairwiseMRF", _GRAPH),
    "mixed": ("MixedGraph", _GRAPH),
    "counts": ("CountGraph", (*_GRAPH, "--exposure")),
    "simplex": ("SimplexGraph", ("--penalty", "--stability", "--powers", "--cap", "--reference")),
    "kernel": ("KernelExponentialFamily", ("--bandwidth", "--ridge")),
    "neural": ("NeuralEnergy", ()),
}


@dataclass(frozen=True)
class FamilyFlags:
    """The flags that only some families take. None stands for a flag that was not given."""

    penalty: Annotated[
        str | None, option("--penalty", "NUMBER|cv|ebic", "Keep fewer edges. [default: 0, which keeps all]")
    ] = None
    transform: Transform = None
    kind: Annotated[
        str | None, option("--kind", "gaussian|sqrt|gamma", "For nonnegative. [default: gaussian]")
    ] = None
    degrees: Annotated[bool | None, option("--degrees", None, "For torus: the angles are not radians.")] = (
        None
    )
    exposure: Annotated[
        str | None, option("--exposure", "COLUMN", "For counts: each row's size, such as its library size.")
    ] = None
    reference: Annotated[
        str | None,
        option("--reference", "COLUMN", "For simplex: the part without edges. [default: the last]"),
    ] = None
    powers: Annotated[
        str | None, option("--powers", "NUMBER,...", "For simplex: hold the powers. [default: fitted]")
    ] = None
    cap: Annotated[float | None, option("--cap", "NUMBER", "For simplex: Scealy and Wood's weight.")] = None
    bandwidth: Annotated[
        float | None, option("--bandwidth", "NUMBER", "For kernel, in standard deviations. [default: chosen]")
    ] = None
    ridge: Annotated[float | None, option("--ridge", "NUMBER", "For kernel. [default: chosen]")] = None
    stability: Annotated[
        int | None,
        option("--stability", "N", "With a penalty: each edge's share of N resamples that keep it."),
    ] = None
    impute: Annotated[
        str | None,
        option("--impute", "FILE.csv", "Also write the columns, with their blanks drawn from the fit."),
    ] = None

    def parsed_penalty(self) -> float | str:
        try:
            return float("0" if self.penalty is None else self.penalty)
        except ValueError:
            return str(self.penalty).lower()


@dataclass(frozen=True)
class RowFlags:
    groups: Annotated[
        str | None, option("--groups", "COLUMN", "Rows that share this column's value are not independent.")
    ] = None
    ordered: Annotated[bool, option("--ordered", None, "The rows are a time series.")] = False
    independent: Independent = False
    weights: Weights = None
    counts: Counts = None
    given: Annotated[
        list[str] | None, option("--given", "COLUMN", "Adjust for this covariate. Repeatable.")
    ] = None
    incomplete: Annotated[
        str,
        option(
            "--incomplete",
            "error|drop|model",
            "For rows with blanks; model needs a graph family. [default: error]",
        ),
    ] = "error"

    def roles(self, **others: Any) -> "Roles":
        from .._table.roles import Roles

        own = {name: value for name, value in asdict(self).items() if name != "incomplete"}
        return Roles.checked(**own, **others)


def refuse_beside_auto(flags: FamilyFlags, rows: RowFlags) -> None:
    for flag, value in (asdict(flags) | {"weights": rows.weights, "counts": rows.counts}).items():
        if value is not None and flag != "penalty":
            raise InputError(f"--{flag} does not apply to --family auto. Leave it out, or name a family.")


def build_model(family: str, flags: FamilyFlags, incomplete: str, seed: int | None) -> "Model":
    from .. import models

    wanted = family.lower().replace("-", "").replace("_", "")
    short = next((short for short, (name, _) in _FAMILIES.items() if wanted in (short, name.lower())), None)
    if short is None:
        raise InputError(f"There is no family {family!r}. Choose one of {', '.join(_FAMILIES)}, auto.")
    name, allowed = _FAMILIES[short]
    settings = {flag: value for flag, value in asdict(flags).items() if value is not None}
    for flag in settings:
        if f"--{flag}" not in allowed:
            homes = [home for home, (_, takes) in _FAMILIES.items() if f"--{flag}" in takes]
            raise InputError(f"--{flag} does not apply to --family {short}, only to {', '.join(homes)}.")

    for output in ("stability", "impute"):
        settings.pop(output, None)
    if settings.pop("degrees", None):
        settings["units"] = "degrees"
    if flags.penalty is not None:
        settings["penalty"] = flags.parsed_penalty()
    if flags.powers is not None:
        try:
            settings["powers"] = [float(power) for power in flags.powers.split(",")]
        except ValueError:
            raise InputError(f"--powers takes numbers with commas between, not {flags.powers!r}.") from None
    if short == "neural":
        settings |= {"rng": seed, "progress": False}
    return getattr(models, name)(**settings, incomplete=incomplete)
