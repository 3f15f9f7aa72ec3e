"""The errors and warnings that users see."""

from importlib.util import find_spec


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the remedy."""


class DiscrepantWarning(UserWarning):
    """The result stands, but there is a reason to doubt it."""


class MissingExtraError(ImportError):
    """An optional dependency is needed and absent."""


_EXTRAS = {"jax": ("jax", "optax", "blackjax"), "dask": ("distributed",)}


def require_extra(extra: str, purpose: str) -> None:
    """Raise an error with the install command unless `extra` is installed."""
    if any(find_spec(module) is None for module in _EXTRAS[extra]):
        raise MissingExtraError(
            f"{purpose} needs the '{extra}' extra. "
            f'Install it with: pip install "discrepant[{extra}]" (in a clone: pip install ".[{extra}]")'
        )
