"""A table or a query of PostgreSQL, DuckDB or SQLite, as batches. No connection can write."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from .._errors import InputError, require_extra
from .._report.text import listed, quoted
from .condition import Comparison, Condition, Junction, comparisons, conjuncts, translated
from .filters import column_of, expression, fits, missing_codes
from .frame import File
from .names import lookup
from .pieces import PIECE_VALUES
from .servers import CONNECT_SECONDS

Keep = Callable[[pl.DataFrame], None]
_WELL_FORMED = re.compile(r"[^:]*://([^@/?]*@)?[^@/?]*(/[^@?]*)?(\?\w+=[^&]*(&\w+=[^&]*)*)?")
_SQL_TYPES = {bool: "BOOLEAN", int: "BIGINT", float: "FLOAT8", datetime: "TIMESTAMP", str: "TEXT"}
_JOINS = {
    "and": lambda parts: f"({' AND '.join(parts)})",
    "or": lambda parts: f"({' OR '.join(parts)})",
    "not": lambda parts: f"(NOT {parts[0]})",
}
_LISTING = "SELECT table_schema, table_name FROM information_schema.tables WHERE table_schema NOT IN "
_LISTING += "('pg_catalog', 'information_schema') ORDER BY 1, 2"


class Selection(NamedTuple):
    table: str | None
    query: str | None
    condition: Condition | None


def _name(name: str) -> str:
    """All three databases quote a name as the SQL standard does."""
    return '"{}"'.format(name.replace('"', '""'))


def _relation(selection: Selection, tables: Callable[[], list[tuple[str, str]]], file: File) -> str:
    """Return what follows FROM. A query is nested, so that it can only be one that selects."""
    if selection.query is not None:
        return f"(\n{selection.query.strip().rstrip(';')}\n)"
    known = tables()
    full = [f"{schema}.{name}" for schema, name in known]
    places: Sequence[int] = range(len(known))
    if selection.table is not None:
        places = lookup(selection.table, full) or lookup(selection.table, [name for _, name in known])
    if len(places) == 1:
        return ".".join(map(_name, known[places[0]]))
    lack = "needs --table or --query"
    if selection.table is not None:
        lack = f"has {'several tables called' if places else 'no table'} {quoted(selection.table)}"
    choices = listed([full[j] for j in places] or full, 20) or "no tables at all"
    raise InputError(f"{file.path} {lack}. The choice is among {choices}.")


class _Column(NamedTuple):
    """The SQL that makes a column readable for Polars, and the type that it then has."""

    sql: str
    dtype: Any


def _statement(
    relation: str, columns: Mapping[str, _Column], condition: Condition | None, file: File, bind: Any
) -> tuple[str, Condition | None]:
    """Return the statement, and what is left of the condition, as when text must be read as times."""
    schema = {name: column.dtype for name, column in columns.items()}
    # An infinite time would arrive as a finite one.
    selected = (
        f"CASE WHEN isfinite({sql}) THEN {sql} END" if dtype in (pl.Date, pl.Datetime) else sql
        for sql, dtype in columns.values()
    )
    listing = ", ".join(f"{sql} AS {_name(name)}" for sql, name in zip(selected, columns, strict=True))
    statement = f"SELECT {listing} FROM {relation} AS t"
    if condition is None:
        return statement, None
    expression(condition, schema, file)  # which refuses what no source could compare
    named = {leaf.name: columns[column_of(leaf, list(columns), file)] for leaf in comparisons(condition)}
    clauses, left = [], []
    for part in conjuncts(condition):
        if all(fits(leaf.value, named[leaf.name].dtype) for leaf in comparisons(part)):
            clauses.append(
                translated(part, lambda leaf: _compared(leaf, *named[leaf.name], file, bind), _JOINS)
            )
        else:
            left.append(part)
    return f"{statement} WHERE {' AND '.join(clauses) or 'true'}", Junction("and", left) if left else None


def _compared(comparison: Comparison, column: str, dtype: Any, file: File, bind: Callable[[str], str]) -> str:
    _, sign, value = comparison
    column = f"NULLIF({column}, 'NaN')" if dtype.is_float() else column
    if codes := missing_codes(file, dtype):
        kind = _SQL_TYPES[type(codes[0])]
        listing = ", ".join(f"CAST({bind(str(code))} AS {kind})" for code in codes)
        column = f"(CASE WHEN CAST({column} AS {kind}) NOT IN ({listing}) THEN {column} END)"
    if value is None:
        return f"({column} IS NULL)"
    kind = _SQL_TYPES[type(value)]
    if getattr(dtype, "time_zone", None):
        kind, value = "TIMESTAMPTZ", f"{value}+00"
    elif dtype == pl.Float32:
        kind = "REAL"
    elif kind == "TEXT":  # Text is ordered by its bytes, as in a file.
        column = f"CAST({column} AS TEXT)" + ("" if sign in ("=", "<>") else ' COLLATE "C"')
    return f"({column} {sign} CAST({bind(str(value))} AS {kind}))"


def _filtered(table: pl.DataFrame, condition: Condition | None, file: File) -> pl.DataFrame:
    return table if condition is None else table.filter(expression(condition, table.schema, file))


def postgresql(address: str, selection: Selection, file: File, keep: Keep) -> None:
    require_extra("postgres", "Reading PostgreSQL")
    from adbc_driver_postgresql import dbapi

    # The driver would cut such a password in two, and repeat a part of it in an error.
    if not _WELL_FORMED.fullmatch(address):
        raise InputError(f"The address of {file} cannot be read. Percent-encode its password: @ is %40.")
    base, _, options = re.sub(r"^[^:]*", "postgresql", address).partition("?")
    # Of two settings the later holds, so the user's own win.
    wait = os.environ.get("PGCONNECT_TIMEOUT", CONNECT_SECONDS)
    uri = f"{base}?connect_timeout={wait}&fallback_application_name=discrepant&{options}".rstrip("&")
    with dbapi.connect(uri) as connection, connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION READ ONLY")
        # The standard listing lacks materialised views.
        listing = f"SELECT schemaname::text, matviewname::text FROM pg_matviews UNION {_LISTING}"
        relation = _relation(selection, lambda: cursor.execute(listing).fetchall(), file)
        fields = cursor.adbc_execute_schema(f"SELECT * FROM {relation} AS t")
        # The join gives one row of nulls, which have the columns' types.
        types = ", ".join(f"pg_typeof(t.{_name(field.name)})::text" for field in fields)
        cursor.execute(
            f"SELECT ARRAY[{types}] FROM (SELECT * FROM {relation} AS t LIMIT 0) AS t "
            "RIGHT JOIN (SELECT) AS one ON true"
        )
        columns = dict(
            zip(fields.names, map(_postgresql_column, fields, cursor.fetchall()[0][0]), strict=True)
        )
        settings = count()

        def bind(value: str) -> str:
            # The driver streams only a statement with no parameters, so each is bound to a setting first.
            setting = f"discrepant.v{next(settings)}"
            cursor.execute("SELECT set_config($1, $2, true)", (setting, value)).fetchall()
            return f"current_setting('{setting}')"

        statement, left = _statement(relation, columns, selection.condition, file, bind)
        for batch in cursor.execute(statement).fetch_record_batch():
            cells = (pl.Series(name, getattr(batch[name], "storage", batch[name])) for name in columns)
            table = pl.DataFrame([_decimals(c) if columns[c.name].dtype != c.dtype else c for c in cells])
            keep(_filtered(table, left, file))


def _postgresql_column(field: Any, declared: str) -> _Column:
    import pyarrow as pa

    column, kind = f"t.{_name(field.name)}", (field.metadata or {}).get(b"ADBC:postgresql:typname")
    if kind == b"numeric" or declared == "money":
        return _Column(f"{column}::numeric", pl.Float64())
    if pa.types.is_interval(field.type):
        return _Column(f"extract(epoch FROM {column})::float8", pl.Float64())
    if declared == "inet":  # A cast would add /32 to a single host.
        return _Column(f"abbrev({column})", pl.String())
    if declared == "numeric[]":
        return _Column(f"{column}::float8[]", pl.List(pl.Float64))
    if kind or _holds(field.type, pa.types.is_binary, pa.types.is_interval, _is_extension):
        return _Column(f"{column}::text", pl.String())
    return _Column(column, pl.Series(pa.array([], field.type)).dtype)


def _is_extension(kind: Any) -> bool:
    return hasattr(kind, "extension_name")


def _holds(kind: Any, *tests: Callable[[Any], bool]) -> bool:
    """Whether an Arrow type, or any type within it, passes one of the tests."""
    within = (_holds(kind.field(i).type, *tests) for i in range(kind.num_fields))
    return any(test(kind) for test in tests) or any(within)


def _decimals(text: pl.Series) -> pl.Series:
    """The driver gives decimals as text, which alone keeps the last digits of a long number."""
    floats = text.cast(pl.Float64)
    return text if (floats.is_finite() & (floats.abs() >= 2**53)).any() else floats


def duckdb(path: str, selection: Selection, file: File, keep: Keep) -> None:
    require_extra("duckdb", "Reading DuckDB")
    from duckdb import connect

    with connect(path, read_only=True, config={"autoinstall_known_extensions": False}) as connection:
        # Otherwise times would take this machine's zone.
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        relation = _relation(selection, lambda: connection.execute(_LISTING).fetchall(), file)
        # Nesting alone would let a query close the bracket and start another statement.
        if len(connection.extract_statements(empty := f"SELECT * FROM {relation} AS t LIMIT 0")) > 1:
            raise InputError(f"The query of {file} must be one statement.")
        fields = connection.sql(empty).to_arrow_table().schema
        columns, variables = {field.name: _duckdb_column(field) for field in fields}, count()

        def bind(value: str) -> str:
            variable = f"v{next(variables)}"
            connection.execute(f"SET VARIABLE {variable} = ?", [value])
            return f"getvariable('{variable}')"

        statement, left = _statement(relation, columns, selection.condition, file, bind)
        for batch in connection.sql(statement).to_arrow_reader(_batch_rows(columns)):
            keep(_filtered(pl.DataFrame(batch), left, file))


def _duckdb_column(field: Any) -> _Column:
    import pyarrow as pa

    column = f"t.{_name(field.name)}"
    if pa.types.is_interval(field.type):
        return _Column(f"epoch({column})", pl.Float64())
    if _holds(field.type, pa.types.is_interval, pa.types.is_union):
        return _Column(f"{column}::text", pl.String())
    return _Column(column, pl.Series(pa.array([], field.type)).dtype)


def sqlite(path: str, selection: Selection, file: File, keep: Keep) -> None:
    """Any cell of SQLite may have any type, and times are text. So the condition is applied here."""
    import sqlite3

    with closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True)) as connection:
        listing = "SELECT 'main', name FROM sqlite_master WHERE type IN ('table', 'view') "
        listing += "AND name NOT GLOB 'sqlite_*' ORDER BY name"
        relation = _relation(selection, lambda: connection.execute(listing).fetchall(), file)
        # Only a view shows the declared types of a query's columns.
        connection.execute(f"CREATE TEMP VIEW selected AS SELECT * FROM {relation}")
        declared = dict(connection.execute("SELECT name, type FROM pragma_table_info('selected', 'temp')"))
        cursor = connection.execute("SELECT * FROM temp.selected")
        while rows := cursor.fetchmany(_batch_rows(declared) // 8):
            cells = zip(declared.items(), zip(*rows, strict=True), strict=True)
            table = pl.DataFrame([_sqlite_column(name, kind, values) for (name, kind), values in cells])
            keep(_filtered(table, selection.condition, file))


def _sqlite_column(name: str, declared: str, cells: tuple[Any, ...]) -> pl.Series:
    if bytes in set(map(type, cells)):
        cells = tuple(cell.hex() if isinstance(cell, bytes) else cell for cell in cells)
    if declared.upper().startswith("BOOL") and set(cells) <= {0, 1, None}:
        return pl.Series(name, cells, pl.Float64).cast(pl.Boolean)
    return pl.Series(name, list(cells), strict=False)


def _batch_rows(columns: Mapping[str, Any]) -> int:
    return max(PIECE_VALUES // len(columns), 8)
