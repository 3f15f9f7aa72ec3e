"""Reading and checking a rules file. Every release must read the files of every earlier one."""

import difflib
import os
from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any

from ..._checks.kinds import CHECK_OF_KIND
from ..._checks.whole_rows import WHOLE_ROWS
from ..._errors import InputError
from ..._ledger import note_input
from ..._report.text import listed, quoted
from ..._sources.names import lookup
from .rules import FORMAT, NO_RULES, ROLES_OF_ONE, ROLES_OF_SEVERAL, ROWS, ColumnRule, Rules

_KINDS = "gone", "new", *CHECK_OF_KIND, "empty", "rows"  # Only a monitor finds the last two.
_TABLE_KEYS = "format", "fail_if_different", "min_auc", "defaults", "columns"
_COLUMN_KEYS = tuple(field.name for field in fields(ColumnRule))


def read_rules(source: Any) -> Rules:
    """Take rules in any form that users may give: a file's path, its contents as a dict, or `Rules`."""
    if source is None or isinstance(source, Rules):
        return source or NO_RULES
    if not isinstance(source, Mapping | str | os.PathLike):
        raise InputError(f"rules must be the path of a TOML file, or a dict, not {type(source).__name__}.")
    try:
        return _checked({"format": FORMAT, **source} if isinstance(source, Mapping) else _parsed(source))
    except InputError as error:
        label = "the rules" if isinstance(source, Mapping) else os.fspath(source)
        raise InputError(f"Cannot use {label}. {error}") from None


def _parsed(path: str | os.PathLike[str]) -> dict[str, Any]:
    import tomllib

    note_input(path)
    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except OSError as error:
        raise InputError(f"{error.strerror}. Check the path.") from None
    except ValueError as error:
        raise InputError(f"It is not TOML in UTF-8: {error}. Correct it.") from None


def _checked(data: dict[str, Any]) -> Rules:
    number = _converted(data.get("format"), int | None, "format")
    if number is not None and number > FORMAT:
        raise InputError(
            f"It has format {number}, and this version reads up to {FORMAT}. Upgrade discrepant."
        )
    _require_among(data, _TABLE_KEYS, "key")
    if number != FORMAT:
        raise InputError(f"It must begin with the line: format = {FORMAT}")
    different = _converted(data.get("fail_if_different", False), bool, "fail_if_different")
    min_auc = _converted(data.get("min_auc"), float | None, "min_auc")
    if min_auc is not None and not (different and 0.5 <= min_auc <= 1):
        raise InputError("min_auc must lie between 0.5 and 1, and needs fail_if_different = true.")
    defaults = _rule(data.get("defaults", {}), "[defaults]")
    if defaults.role is not None:
        raise InputError("[defaults] cannot have a role. Give it to single columns.")
    tables = _converted(data.get("columns", {}), dict, "columns")
    columns = {str(name): _rule(table, f"the rule for {quoted(name)}") for name, table in tables.items()}
    for name, rule in columns.items():
        if rule.max_distance is not None and (rule.role == "ignore" or lookup(name, [WHOLE_ROWS, ROWS])):
            why = "is ignored" if rule.role == "ignore" else "is no column"
            raise InputError(f"{quoted(name)} {why}, so it has no distance. Remove its max_distance.")
    for role in ROLES_OF_ONE:
        if len(names := [name for name, rule in columns.items() if rule.role == role]) > 1:
            raise InputError(f"Only one column can have the role {role!r}. Choose among {listed(names)}.")
    return Rules(defaults, columns, different, min_auc)


def _rule(table: Any, where: str) -> ColumnRule:
    table = _converted(table, dict, where)
    _require_among(table, _COLUMN_KEYS, "key", where)
    for key, choices in ("role", (*ROLES_OF_SEVERAL, *ROLES_OF_ONE)), ("on_failure", ("stop", "warn")):
        _require_among([table[key]] if key in table else [], choices, key, where)
    if isinstance(kinds := table.get("allowed_breaks"), str) and kinds != "any":
        raise InputError(f'In {where}, allowed_breaks must be "any" or a list, such as ["missing"].')
    rule = _converted(table, ColumnRule, where)
    if rule.allowed_breaks != "any":
        _require_among(rule.allowed_breaks or (), _KINDS, "kind of break", where)
    if rule.max_distance is not None and not 0 <= rule.max_distance <= 1:
        raise InputError(f"In {where}, max_distance must lie between 0 and 1, not {rule.max_distance:g}.")
    return rule


def _converted(value: Any, kind: Any, where: str) -> Any:
    import msgspec

    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"Correct {where}: {str(error).replace('$.', '')}.") from None


def _require_among(words: Collection[Any], choices: Collection[str], noun: str, where: str = "") -> None:
    for word in words:
        if word not in choices:
            close = difflib.get_close_matches(str(word), choices, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Choose among {listed(list(choices), 20)}."
            raise InputError(f"There is no {noun} {quoted(word)}{where and ', in '}{where}. {hint}")
