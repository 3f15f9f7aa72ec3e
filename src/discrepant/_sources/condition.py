"""The language of `where`: comparisons of columns with values, joined by and, or and not."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, NoReturn

from .._errors import InputError
from .._report.text import quoted

SIGNS = {"=": operator.eq, "<>": operator.ne, "<": operator.lt, "<=": operator.le}
SIGNS |= {">": operator.gt, ">=": operator.ge}
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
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
            low, _, high = self.value(), self.need("and", "'and'"), self.value()
            condition = Junction("and", [Comparison(name, ">=", low), Comparison(name, "<=", high)])
        elif self.take("in"):
            _, values, _ = self.need(r"\(", "'('"), self.several(self.value, ","), self.need(r"\)", "')'")
            condition = Junction("or", [Comparison(name, "=", value) for value in values])
        else:
            sign = self.need("[<>=!]=|<>|[<>=]", "a sign such as = or <, 'in', 'between' or 'is null'")
            condition = Comparison(name, {"==": "=", "!=": "<>"}.get(sign, sign), self.value())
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
                if re.match(r"\d{4}-\d\d-\d\d", text):
                    time = datetime.fromisoformat(text)
                    return time.replace(tzinfo=None) - (time.utcoffset() or timedelta())
            return text
        number = self.take("[-+]") + self.need(_NUMBER, "a number, or a text or date in single quotes")
        return (
            int(number)
            if re.fullmatch(r"[-+]?\d{1,19}", number) and abs(int(number)) < 2**63
            else float(number)
        )


def _unquoted(token: str, mark: str) -> str:
    return token[1:-1].replace(2 * mark, mark) if token.startswith(mark) else token
