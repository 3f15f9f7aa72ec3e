"""The errors and warnings that users see."""

from importlib.util import find_spec


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the remedy.

    Examples:
        >>> import discrepant as dt
        >>> try:
        ...     dt.mmd_test([1, 2, 3], [4, 5, 6], alpha=5)
        ... except dt.InputError as error:
        ...     print(error)
        alpha must lie strictly between 0 and 1, such as 0.05, not 5.
    """


class NoRowsError(InputError):
    """The input has no rows. A monitor reports that as a finding, rather than fail."""


class TooFewRowsError(InputError):
    """Too few rows can be compared for a test, which to a monitor is a finding."""


class DiscrepantWarning(UserWarning):
    """The result stands, but there is a reason to doubt it. The result's `notes` give the same reason.

    Examples:
        A few rows decide the edges between skewed columns.

        >>> import warnings
        >>> import numpy as np
        >>> import discrepant as dt
        >>> x = np.random.default_rng(0).lognormal(0, 2, (300, 3))
        >>> with warnings.catch_warnings(record=True) as caught:
        ...     warnings.simplefilter("always", dt.DiscrepantWarning)
        ...     model = dt.models.GaussianGraph(0.01).fit(x)
        >>> str(caught[0].message) in model.summary().notes
        True
    """


class MissingExtraError(ImportError):
    """An optional dependency is needed and absent."""


_EXTRAS = {
    "jax": ("jax", "optax", "blackjax"),
    "dask": ("distributed",),
    "torch": ("torch", "triton"),
    "embed": ("onnxruntime", "tokenizers", "huggingface_hub"),
    "postgres": ("adbc_driver_postgresql", "pyarrow"),
    "duckdb": ("duckdb", "pyarrow"),
    "cloud": ("obstore", "boto3"),
    "delta": ("deltalake",),
    "stats": ("pyreadstat",),
}


def require_extra(extra: str, purpose: str) -> None:
    """Raise an error with the install command unless `extra` is installed."""
    if any(find_spec(module) is None for module in _EXTRAS[extra]):
        raise MissingExtraError(
            f"{purpose} needs the '{extra}' extra. "
            f'Install it with: pip install "discrepant[{extra}]" (in a clone: pip install ".[{extra}]")'
        )
