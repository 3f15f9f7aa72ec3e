"""What a batch must meet. A rules file states it, and flags are laid over that."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from ..._checks.whole_rows import WHOLE_ROWS
from ..._errors import InputError
from ..._files import atomic
from ..._report.gates import Action
from ..._report.text import listed, quoted, safe
from ..._sources.names import lookup, names_of, unknown_column
from ..._table.roles import is_column_name

FORMAT = 1
ROWS = "(rows)"  # where a monitor finds a break in the number of rows
ROLES_OF_SEVERAL = "ignore", "include", "text", "given"
ROLES_OF_ONE = "groups", "weights", "counts"


@dataclass(frozen=True)
class ColumnRule:
    """What is asked of one column. None leaves the matter to the defaults.

    Attributes:
        role: The argument of `compare` that the column is given to, such as "ignore" or "given".
        max_distance: The furthest that it may move, from 0 to 1.
        allowed_breaks: The kinds of break that it may show, or "any".
        on_failure: "stop" or "warn".
    """

    role: str | None = None
    max_distance: float | None = None
    allowed_breaks: tuple[str, ...] | Literal["any"] | None = None
    on_failure: Action | None = None


@dataclass(frozen=True)
class Rules:
    """The rules for a table, which `compare` takes as `rules`. It prints as the text of its file.

    Attributes:
        defaults: The rule for whatever a column's own leaves open. Unless it says otherwise, a column may
            move any distance, may show no break, and stops the run if it fails.
        columns: The columns' own rules, by name.
        fail_if_different: Whether any difference between the tables fails, or any alarm of a monitor.
        min_auc: The AUC below which a difference does not fail.
    """

    defaults: ColumnRule = ColumnRule()
    columns: Mapping[str, ColumnRule] = field(default_factory=dict)
    fail_if_different: bool = False
    min_auc: float | None = None
    # What flags ask of every column, whatever its rule says, and whether they ask for `fail_if_different`.
    _flags: ColumnRule = field(default=ColumnRule(), repr=False)
    _is_difference_flagged: bool = field(default=False, repr=False)
    # Comments for the file, by column and key. That of the whole file has the key (None, None).
    _reasons: Mapping[tuple[str | None, str | None], str] = field(
        default_factory=dict, repr=False, compare=False
    )

    def with_flags(
        self,
        fail_if_different: bool = False,
        min_auc: float | None = None,
        fail_if_broken: bool = False,
        max_distance: float | None = None,
    ) -> Self:
        """Lay the flags over these rules. A flag holds for every column, and always stops the run."""
        if not (fail_if_different or fail_if_broken) and max_distance is None:
            return self
        return replace(
            self,
            fail_if_different=self.fail_if_different or fail_if_different,
            min_auc=min_auc if fail_if_different else self.min_auc,
            _flags=ColumnRule(None, max_distance, () if fail_if_broken else None),
            _is_difference_flagged=fail_if_different,
        )

    def setting(self, column: str, key: str) -> tuple[Any, Action]:
        """Return what holds for one key of a column's rule, and what its failure does."""
        if (flagged := getattr(self._flags, key)) is not None:
            return flagged, "stop"
        own = self.columns.get(column, self.defaults)
        value = getattr(self.defaults if getattr(own, key) is None else own, key)
        return value, own.on_failure or self.defaults.on_failure or "stop"

    @property
    def on_difference(self) -> Action:
        return "stop" if self._is_difference_flagged else self.defaults.on_failure or "stop"

    def with_roles(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Add the columns' roles to a task's arguments. A column that the arguments name keeps that role."""
        merged, named = dict(arguments), names_of(arguments.get("time"))
        for role in (*ROLES_OF_SEVERAL, *ROLES_OF_ONE):
            if role in ROLES_OF_SEVERAL or is_column_name(arguments.get(role)):
                entries = names_of(arguments.get(role))
                named += [*entries, *(name for entry in entries for name in entry.split(","))]
        for name, rule in self.columns.items():
            if rule.role is None or lookup(name, named):
                continue
            if rule.role not in arguments:
                raise InputError(f"The role {rule.role!r} of {quoted(name)} does not apply here. Remove it.")
            if rule.role in ROLES_OF_SEVERAL:
                merged[rule.role] = [*names_of(merged[rule.role]), name]
            elif arguments[rule.role] is None:
                merged[rule.role] = name
        return merged

    def for_columns(self, names: Sequence[str]) -> Self:
        """Spell the columns as the table does, and refuse a rule for one that it lacks."""
        known = [*names, WHOLE_ROWS, ROWS]
        columns: dict[str, ColumnRule] = {}
        exact = set(known)
        for name, rule in self.columns.items():
            meant = [name] if name in exact else [known[j] for j in lookup(name, known)]
            # A column that may be new has perhaps not come yet.
            if not meant and "new" not in (rule.allowed_breaks or ()):
                raise unknown_column(name, names, "for its rule to apply to")
            if twice := [each for each in meant if each in columns]:
                raise InputError(f"There are two rules for {listed(twice)}. Merge them.")
            columns |= dict.fromkeys(meant, rule)
        return replace(self, columns=columns)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rules as a TOML file. It holds the columns' names, and none of their values.

        Args:
            path: The file, which is replaced whole or not at all.

        Examples:
            >>> import numpy as np
            >>> import discrepant as dt
            >>> batches = list(np.random.default_rng(0).normal(size=(5, 100, 2)))
            >>> dt.suggest_rules(batches).save("rules.toml")
            >>> "format = 1" in open("rules.toml").read()
            True
        """
        with atomic(path) as draft:
            draft.write_text(str(self), encoding="utf-8")

    def __str__(self) -> str:
        import textwrap

        def comment(column: str | None, key: str | None) -> list[str]:
            return [f"# {line}" for line in textwrap.wrap(safe(self._reasons.get((column, key), "")), 88)]

        def entries(column: str | None, values: Mapping[str, Any]) -> list[str]:
            lines = []
            for key, value in values.items():
                lines += [*comment(column, key), *([] if value is None else [f"{key} = {_toml(value)}"])]
            return lines

        table = {
            "format": FORMAT,
            "fail_if_different": self.fail_if_different or None,
            "min_auc": self.min_auc,
        }
        lines = [*comment(None, None), *entries(None, table)]
        lines += ["", "[defaults]", *entries(None, vars(self.defaults))]
        for name, rule in self.columns.items():
            lines += ["", f"[columns.{_toml(name)}]", *entries(name, vars(rule))]
        return "\n".join(lines) + "\n"


# What flags alone are laid over.
NO_RULES = Rules(ColumnRule(allowed_breaks="any"))


def _toml(value: Any) -> str:
    if isinstance(value, str):
        escaped = (c if c.isprintable() else f"\\U{ord(c):08X}" for c in value.replace("\\", "\\\\"))
        return '"' + "".join(escaped).replace('"', '\\"') + '"'
    if isinstance(value, tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return str(value).lower()
