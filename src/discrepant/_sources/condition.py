"""The language of `where`: comparisons of columns with values, joined by and, or and not."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, NoReturn

import numpy as np
import polars as pl

from .._errors import InputError
from .._report.text import quoted
from .spelling import folded, read_dates, read_numbers

SIGNS = {"=": operator.eq, "<>": operator.ne, "<": operator.lt, "<=": operator.le}
SIGNS |= {">": operator.gt, ">=": operator.ge}
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_DAY = r"\d{4}-\d\d-\d\d"
_TOKEN = re.compile(rf"""'(?:[^']|'')*'|"(?:[^"]|"")*"|{_NUMBER}(?!\w)|[\w.]+|[<>=!]+|\S""")


class Comparison(NamedTuple):
    """`value` is a number, a boolean, a text or a time in UTC. With None, it asks for missing cells."""

    name: str
    sign: str
    value: Any


class Junction(NamedTuple):
    word: str  # "and", "or" or "not"
    parts: list["Condition"]


Condition = Comparison | Junction


def comparisons(condition: Condition) -> Iterator[Comparison]:
    if isinstance(condition, Comparison):
        yield condition
    else:
        for part in condition.parts:
            yield from comparisons(part)


def conjuncts(condition: Condition) -> list[Condition]:
    """Return the parts that a row must all meet."""
    if isinstance(condition, Junction) and condition.word == "or" and len(condition.parts) == 1:
        return conjuncts(condition.parts[0])
    if isinstance(condition, Junction) and condition.word == "and":
        return [each for part in condition.parts for each in conjuncts(part)]
    return [condition]


def translated(condition: Condition, leaf: Callable[[Comparison], Any], join: Mapping[str, Any]) -> Any:
    """Translate each comparison with `leaf`, and `join` the translations by each word."""
    if isinstance(condition, Comparison):
        return leaf(condition)
    return join[condition.word]([translated(part, leaf, join) for part in condition.parts])


def parse(text: str) -> Condition | None:
    """Return None for "true", which keeps every row."""
    if text.strip().lower() == "true":
        return None
    parser = _Parser(text)
    condition = parser.either()
    if parser.tokens:
        parser.refuse("'and' or 'or'")
    return condition


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens = _TOKEN.findall(text)[::-1]

    def refuse(self, expected: str) -> NoReturn:
        found = quoted(self.tokens[-1]) if self.tokens else "its end"
        raise InputError(
            f"where= or --where has {found} in place of {expected}. "
            """Write it as in: day >= '2024-01-31' and "unit price" < 5"""
        )

    def take(self, pattern: str) -> str:
        """Remove and return the next token if it matches."""
        matches = self.tokens and re.fullmatch(pattern, self.tokens[-1], re.IGNORECASE | re.DOTALL)
        return self.tokens.pop() if matches else ""

    def need(self, pattern: str, expected: str) -> str:
        return self.take(pattern) or self.refuse(expected)

    def several(self, read: Callable[[], Any], between: str) -> list[Any]:
        parts = [read()]
        while self.take(between):
            parts.append(read())
        return parts

    def either(self) -> Condition:
        return Junction("or", self.several(lambda: Junction("and", self.several(self.term, "and")), "or"))

    def term(self) -> Condition:
        if self.take("not"):
            return Junction("not", [self.term()])
        if self.take(r"\("):
            condition = self.either()
            self.need(r"\)", "')'")
            return condition
        name = _unquoted(self.need(r'".+"|[^\W\d][\w.]*', "a column's name"), '"')
        is_null, negated = self.take("is"), self.take("not")
        if is_null:
            self.need("null", "'null'")
            condition = Comparison(name, "=", None)
        elif self.take("between"):
            low, _, high = _bound(self.value()), self.need("and", "'and'"), _bound(self.value())
            condition = Junction("and", [Comparison(name, ">=", low), Comparison(name, "<=", high)])
        elif self.take("in"):
            _, values, _ = self.need(r"\(", "'('"), self.several(self.value, ","), self.need(r"\)", "')'")
            condition = Junction("or", [Comparison(name, "=", value) for value in values])
        else:
            sign = self.need("[<>=!]=|<>|[<>=]", "a sign such as = or <, 'in', 'between' or 'is null'")
            sign, value = {"==": "=", "!=": "<>"}.get(sign, sign), self.value()
            condition = Comparison(name, sign, value if sign in ("=", "<>") else _bound(value))
        return Junction("not", [condition]) if negated else condition

    def value(self) -> Any:
        if word := self.take("true|false"):
            return word.lower() == "true"
        if self.take("current_date"):
            sign = self.take("[-+]")
            days = int(sign + self.need(r"\d{1,5}", "a number of days")) if sign else 0
            return datetime.combine(datetime.now(UTC).date() + timedelta(days), datetime.min.time())
        if token := self.take("'.*'"):
            text = _unquoted(token, "'")
            with suppress(ValueError, OverflowError):
                if re.match(_DAY, text):
                    time = datetime.fromisoformat(text)
                    return time.replace(tzinfo=None) - (time.utcoffset() or timedelta())
            return text
        return _number(self.take("[-+]") + self.need(_NUMBER, "a number, or a text or date in single quotes"))


def _number(text: str) -> float:
    return int(text) if re.fullmatch(r"[-+]?\d{1,19}", text) and abs(int(text)) < 2**63 else float(text)


def _bound(value: Any) -> Any:
    """Read a quoted bound as a cell is read, since letter by letter '60' would lie above '500'."""
    if not isinstance(value, str):
        return value
    if re.fullmatch(rf"[-+]?{_NUMBER}", value):
        # Only text keeps every digit of a long code.
        return _number(value) if abs(float(value)) < 2**53 else value
    text = folded(pl.Series([value.strip()]))
    numbers, dates = read_numbers(text), read_dates(text)
    number, seconds = float(numbers.values()[0]), float(dates.values()[0])
    if numbers.ambiguous()[0] or dates.ambiguous()[0] or (np.isnan(seconds) and re.match(_DAY, value)):
        raise InputError(
            f"where= or --where has {quoted(value)}, which is not clearly one number or time. "
            "Write it as 1234.5, '2024-01-31' or '2024-01-31 18:00+01:00'."
        )
    if not np.isnan(seconds):
        return datetime(1970, 1, 1) + timedelta(seconds=seconds)
    return number / (100 if "%" in value else 1) if np.isfinite(number) else value


def _unquoted(token: str, mark: str) -> str:
    return token[1:-1].replace(2 * mark, mark) if token.startswith(mark) else token
