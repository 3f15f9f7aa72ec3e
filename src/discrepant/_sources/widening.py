"""One Polars type for a column whose parts were stored in several."""

from collections.abc import Iterable, Sequence
from typing import Any

from .arrays import as_text
from .forks import usable_polars


def common_type(parts: Iterable[Any]) -> Any:
    """Return a type that holds every part. Lists are text, unless all are numbers of one length."""
    pl, dtypes, lengths = usable_polars(), set(), set()
    # A writer has to guess the type of a column that has no values.
    for part in (part for part in parts if not _is_blank(part)):
        dtypes.add(part.dtype)
        if part.dtype in (pl.List, pl.Array):
            lengths.update((part.list if part.dtype == pl.List else part.arr).len().drop_nulls().unique())
    if dtypes and all(dtype in (pl.List, pl.Array) for dtype in dtypes):
        inner = [dtype.inner for dtype in dtypes]
        vectors = len(lengths) == 1 and 0 not in lengths and _are_numbers(inner)
        return pl.Array(_supertype(inner), *lengths) if vectors else pl.String
    if len(dtypes) < 2:
        return next(iter(dtypes), pl.Null)
    if all(dtype in (pl.Date, pl.Datetime) for dtype in dtypes):
        # Nanoseconds reach only from 1677 to 2262. Times with no zone are in UTC.
        zones = {getattr(dtype, "time_zone", None) for dtype in dtypes} - {None}
        return pl.Datetime("us", "UTC" if len(zones) > 1 else next(iter(zones), None))
    if any(dtype in (pl.Categorical, pl.Enum) for dtype in dtypes):
        return pl.Categorical
    # Polars would also mix dates with numbers, as counts since 1970.
    alike = _are_numbers(dtypes) or len({dtype.base_type() for dtype in dtypes}) == 1
    return _supertype(dtypes) if alike else pl.String


def _are_numbers(dtypes: Iterable[Any]) -> bool:
    return all(dtype.is_numeric() or dtype == usable_polars().Boolean for dtype in dtypes)


def _is_blank(part: Any) -> bool:
    return (part.fill_nan(None) if part.dtype.is_float() else part).null_count() == len(part)


def _supertype(dtypes: Iterable[Any]) -> Any:
    pl = usable_polars()
    empty = [pl.DataFrame(schema={"": dtype}) for dtype in sorted(dtypes, key=str)]
    return pl.concat(empty, how="vertical_relaxed").dtypes[0]


def widened(part: Any, dtype: Any) -> Any:
    """Convert one part of a column to the `common_type` of all."""
    pl = usable_polars()
    if part.dtype == dtype:
        return part
    if _is_blank(part):
        return pl.Series(part.name, dtype=dtype).extend_constant(None, len(part))
    if dtype in (pl.String, pl.Categorical):
        if part.dtype.is_nested() or part.dtype == pl.Duration:
            part = pl.Series(part.name, list(map(as_text, part.to_list())), pl.String)
        part = (part.fill_nan(None) if part.dtype.is_float() else part).cast(pl.String)
    # Only a lenient cast matches the fields of structures by name.
    return part.cast(dtype, strict=dtype != pl.Struct)


def stacked(parts: Sequence[Any]) -> Any:
    """Join the parts of one column."""
    dtype = parts[0].dtype if len({part.dtype for part in parts}) == 1 else common_type(parts)
    return usable_polars().concat([widened(part, dtype) for part in parts])
