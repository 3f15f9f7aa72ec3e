"""Numbers, dates and missing values as people write them, on Polars series of stripped text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

PLAIN_MISSING = ("", "na", "n/a", "nan", "null", "<na>", "nat")
_WORDS = ("none", "nil", "missing", "(null)", "(blank)", "n.a.", "n.a", "\\n", "-nan")
_MARKS = ("?", ".", "..", "...", "-", "--", "\N{EN DASH}", "\N{EM DASH}")
_EXCEL_ERRORS = ("#n/a", "#na", "#nv", "#null!", "#div/0!", "#value!", "#num!", "#ref!", "#name?")
MISSING = (*PLAIN_MISSING, *_WORDS, *_MARKS, *_EXCEL_ERRORS)

_CURRENCY_CODES = (
    "usd|eur|gbp|chf|jpy|cny|inr|cad|aud|nzd|hkd|sgd|sek|nok|dkk|pln|czk|huf|rub|uah|brl|mxn|clp|zar|ngn|kes|"
    "egp|aed|krw|twd|thb|idr|myr|vnd|pkr"
)
_CURRENCY = rf"(?:(?:us|r|a|c|nz|hk)?\p{{Sc}}|{_CURRENCY_CODES}|kr\.?|zł)"
UNIT = r"[^\d\s.,]{1,10}"


def _number_pattern(decimal: str, group: str) -> str:
    whole = (
        rf"[0-9]+|[1-9][0-9]{{0,2}}(?:(?:{group}[0-9]{{3}})+|(?:[ '][0-9]{{3}})+)"
        rf"|[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"  # lakhs and crores
    )
    return rf"^[+-]?(?:(?:{whole})(?:{decimal}[0-9]*)?|{decimal}[0-9]+)(?:e[+-]?[0-9]+)?$"


_POINT, _COMMA = _number_pattern(r"\.", ","), _number_pattern(",", r"\.")
# Digits past the microsecond are read apart, by `nanoseconds`.
_CLOCK = (
    r"(?<h>[0-9]{1,2}):(?<min>[0-5][0-9])(?::(?<s>[0-6][0-9](?:[.,][0-9]{1,6})?)[0-9]{0,3})?"
    r" ?(?<half>[ap])?(?:\.?m\.?)?"
)
_TIME = rf"(?:(?:t|,? |_){_CLOCK} ?(?:z|utc|gmt)?(?:(?<sign>[+-])(?<zh>[0-9]{{2}}):?(?<zm>[0-9]{{2}})?)?)?$"
_SECONDS = r"(?<s>[0-9]+(?:[.,][0-9]+)?)"
_DURATIONS = (
    # As pandas and Python print them, as a spreadsheet does past 24 hours, and as ISO 8601 does.
    rf"^(?<d>-?[0-9]+) days?,? \+?(?<h>[0-9]{{1,2}}):(?<min>[0-9]{{2}}):{_SECONDS}$",
    rf"^(?<minus>-)?(?<h>[0-9]+):(?<min>[0-5][0-9]):{_SECONDS}$",
    rf"^(?<minus>-)?p(?:(?<d>-?[0-9]+)d)?t(?:(?<h>[0-9]+)h)?(?:(?<min>[0-9]+)m)?(?:{_SECONDS}s)?$",
)
_WEEKDAYS, _MONTHS = "mon|tue|wed|thu|fri|sat|sun", "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_WEEKDAY = rf"(?:(?:{_WEEKDAYS})[a-z]*,? )?"
_MONTH = rf"(?:{_MONTHS})[a-z]{{0,6}}"
_ORDINAL = r"(?:st|nd|rd|th)"
_DAY = (
    r"[0-9]{1,4}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]{1,4}"
    rf"|[0-9]{{1,4}}{_ORDINAL}?\.?[-/ ]?{_MONTH}\.?,?[-/ ]?[0-9]{{1,4}}"
    rf"|{_MONTH}\.?[-/ ][0-9]{{1,2}}{_ORDINAL}?,?[-/ ][0-9]{{2,4}}"
)
# Of the cells that open with a letter, only these can be numbers, durations or dates.
_OPENING = rf"^(?:[^a-z]|{_CURRENCY}|inf|p[-0-9t]|{_WEEKDAYS}|{_MONTHS})"
_DAY_FORMATS = ("%Y-%m-%d", "%Y-%B-%d", "%d-%B-%Y", "%B-%d-%Y")
_AMBIGUOUS_FORMATS = {"dmy": "%d-%m-%Y", "mdy": "%m-%d-%Y"}


def folded(text: pl.Series) -> pl.Series:
    """Return the text in lower case, with single spaces, and in one Unicode form."""
    # Most text is ASCII with single spaces, and checking that is several times quicker than normalising.
    if not text.str.contains("[^ -~]|  ").any():
        return text.str.to_lowercase()
    return text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")


def _mask(series: pl.Series) -> np.ndarray:
    return (series.fill_null(False) if series.has_nulls() else series).to_numpy()


def _floats(text: pl.Series) -> np.ndarray:
    return text.cast(pl.Float64, strict=False).to_numpy()


@dataclass(frozen=True)
class Readings:
    """Each cell under two conventions, with NaN where one cannot read it."""

    by: dict[str, np.ndarray]

    def shown(self) -> set[str]:
        """Return the conventions that are the only way to read some cell."""
        (first, a), (second, b) = self.by.items()
        needed = {first: np.isnan(b) & ~np.isnan(a), second: np.isnan(a) & ~np.isnan(b)}
        return {name for name, cells in needed.items() if cells.any()}

    def ambiguous(self) -> np.ndarray:
        a, b = self.by.values()
        return (a < b) | (a > b)

    def values(self, preferred: str | None = None) -> np.ndarray:
        """Return each cell under the `preferred` convention, or under the other where that fails."""
        a, b = sorted(self.by, key=lambda name: name != preferred)
        return np.where(np.isnan(self.by[a]), self.by[b], self.by[a])


def _are_labels(text: pl.Series) -> bool:
    """Whether no cell opens as a value does. Labels such as "store 12" then skip many slow patterns."""
    return not text.str.contains(_OPENING).any()


def read_numbers(text: pl.Series) -> Readings:
    """Read folded text as numbers with a decimal "point" or "comma". 12% is 12, and 1:30 is 5400 seconds."""
    if _are_labels(text):
        return Readings({name: np.full(len(text), np.nan) for name in ("point", "comma")})
    text = _with_colons(text)
    bare = (
        text.str.replace_many(
            ["\N{MINUS SIGN}", "\N{EN DASH}", "\N{RIGHT SINGLE QUOTATION MARK}"], ["-", "-", "'"]
        )
        .str.replace(r"""^'|^="(.*)"$""", "${1}")
        .str.replace(rf"^([(+-]?) ?{_CURRENCY} ?", "${1}")
        .str.replace(rf" ?(?:{_CURRENCY}|%)(\)?)$", "${1}")
        .str.replace(r"^\((.+)\)$|^([0-9.,]+)-$|^- (.+)$", "-${1}${2}${3}")
    )
    digits = bare.str.replace_all("[ ']", "")
    point = _floats(digits.str.replace_all(",", "", literal=True))
    comma = _floats(digits.str.replace_many([".", ","], ["", "."]))
    either = np.where(_mask(bare.str.contains(r"^[+-]?inf(?:inity)?$")), point, np.nan)
    if text.str.contains(":", literal=True).any():
        either = np.fmax(either, _seconds(text.str.extract_groups(f"^{_CLOCK}$").struct.unnest()))
    either = np.fmax(either, _durations(text))
    return Readings(
        {
            "point": np.where(_mask(bare.str.contains(_POINT)), point, either),
            "comma": np.where(_mask(bare.str.contains(_COMMA)), comma, either),
        }
    )


def _with_colons(text: pl.Series) -> pl.Series:
    """Rewrite 18.00.00 as 18:00:00, if all such cells can be times and some cannot be dates."""
    dotted = text.filter(text.str.contains(r"^[0-9]{1,2}\.[0-9]{2}\.[0-9]{2}$"))
    times = dotted.str.contains(r"^(?:[01]?[0-9]|2[0-3])\.[0-5][0-9]\.[0-5][0-9]$")
    no_dates = dotted.str.contains(r"^(?:0?0\.|[0-9]+\.00|(?:1[3-9]|2[0-3])\.(?:1[3-9]|[2-5]))")
    if not (times.all() and no_dates.any()):
        return text
    return text.str.replace(r"^([0-9]{1,2})\.([0-9]{2})\.([0-9]{2})$", "${1}:${2}:${3}")


def _durations(text: pl.Series) -> np.ndarray:
    """Return each duration in seconds, and NaN for other cells."""
    seconds = np.full(len(text), np.nan)
    for pattern in _DURATIONS:
        if (matches := text.str.contains(pattern)).any():
            rows = _mask(matches & text.str.contains("[0-9]"))
            parts = text.filter(rows).str.extract_groups(pattern).struct.unnest()
            lengths = {"d": 86400, "h": 3600, "min": 60, "s": 1}
            total = sum(
                length * np.nan_to_num(_floats(parts[name].str.replace(",", ".")))
                for name, length in lengths.items()
                if name in parts
            )
            negative = _mask(parts["minus"] == "-") if "minus" in parts else False
            seconds[rows] = np.round(np.where(negative, -total, total), 9)
    return seconds


def signs(text: pl.Series) -> pl.Series:
    """Return each cell's currency or percent sign."""
    return text.str.extract(f"(?i)({_CURRENCY}|%)")


def _seconds(parts: pl.DataFrame) -> np.ndarray:
    hours, afternoon = _floats(parts["h"]), _mask(parts["half"] == "p")
    hours = np.where(parts["half"].is_null().to_numpy(), hours, hours % 12 + 12 * afternoon)
    return (
        3600 * hours + 60 * _floats(parts["min"]) + np.nan_to_num(_floats(parts["s"].str.replace(",", ".")))
    )


def parse_days(text: pl.Series, formats: Sequence[str]) -> pl.Series:
    """Return seconds from 1970 to the start of each day, by the first format that fits, or else null."""
    days = pl.coalesce(text.str.to_date(format, strict=False) for format in formats)
    return pl.select(days.dt.epoch("d").cast(pl.Float64) * 86400).to_series()


def _standard_days(days: pl.Series) -> pl.Series:
    """Rewrite each day with hyphens between its three parts, and four digits in its year."""
    # With points, 1.2.10 is a version number.
    days = days.str.replace(r"^(?:[0-9]\.[0-9]+|[0-9]+\.[0-9])\.[0-9]{2}$", "")
    days = days.str.replace(rf"([0-9]){_ORDINAL}", "${1}").str.replace(r"sept\b", "sep")
    days = days.str.extract_all("[0-9]+|[a-z]+").list.join("-")
    day_and_month = r"^((?:[0-9]{1,2}|[a-z]+)-\w+-)"
    days = days.str.replace(rf"{day_and_month}(69|[7-9][0-9])$", "${1}19${2}")
    days = days.str.replace(rf"{day_and_month}([0-9]{{2}})$", "${1}20${2}")
    return days.set(~days.str.contains("[0-9]{4}"), None)


def _period_starts(text: pl.Series) -> pl.Series:
    """Rewrite the months, quarters and weeks that pandas writes as their first days."""
    if text.str.contains("^[0-9]{4}-?q[1-4]$").any():
        for quarter in range(4):
            text = text.str.replace(f"^([0-9]{{4}})-?q{quarter + 1}$", f"${{1}}-{3 * quarter + 1}-1")
    text = text.str.replace(r"^([0-9]{4}-[0-9]{2}-[0-9]{2})/[0-9]{4}-[0-9]{2}-[0-9]{2}$", "${1}")
    return text.str.replace(r"^((?:19|20)[0-9]{2}-(?:0[1-9]|1[0-2]))$", "${1}-01")


def nanoseconds(text: pl.Series) -> np.ndarray | None:
    """Return the seconds that each time has beyond whole microseconds, or None if none has such digits."""
    if not text.str.contains(r":[0-9]{2}[.,][0-9]{7}").any():
        return None
    digits = text.str.extract(r":[0-9]{2}[.,][0-9]{6}([0-9]{1,3})").str.pad_end(3, "0")
    return np.nan_to_num(_floats(digits)) / 1e9


def read_iso_dates(text: pl.Series) -> np.ndarray | None:
    """Return seconds since 1970 if all cells share one ISO layout. This is the fast path of `read_dates`."""
    if not text.str.contains(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:$|[ T][0-9]{2}:[0-9]{2}:[0-5][0-9])").all():
        return None
    for layout in ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f"):
        if text.drop_nulls().head(1).str.to_datetime(layout, strict=False).is_not_null().any():
            times = text.str.to_datetime(layout, time_unit="us", strict=False)
            return times.dt.epoch("us").to_numpy() / 1e6 if times.null_count() == text.null_count() else None
    return None


def written_offsets(text: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return the seconds by which each time says that it is ahead of UTC, or NaN, and which say Z or UTC."""
    zone = r"(?<utc>z|utc|gmt)?(?:(?<sign>[+-])(?<h>[0-9]{2}):?(?<m>[0-9]{2})?)?"
    parts = text.str.extract_groups(rf"(?i):[0-9.,]+ ?(?:[ap]\.?m?\.?)? ?{zone}\s*$").struct.unnest()
    seconds = 3600 * _floats(parts["h"]) + np.nan_to_num(60 * _floats(parts["m"]))
    is_utc = parts["utc"].is_not_null().to_numpy() & np.isnan(seconds)
    return np.where(is_utc, 0, np.where(_mask(parts["sign"] == "-"), -seconds, seconds)), is_utc


def read_dates(text: pl.Series) -> Readings:
    """Read folded text as seconds since 1970 in UTC, with the day ("dmy") or the month ("mdy") first."""
    none = Readings({order: np.full(len(text), np.nan) for order in _AMBIGUOUS_FORMATS})
    if _are_labels(text):
        return none
    text = _period_starts(text)
    text = text.str.replace(r"^([a-z]{3,9})[- ]([0-9]{4})$", "1 ${1} ${2}")
    parts = text.str.extract_groups(f"^{_WEEKDAY}(?<day>{_DAY}){_TIME}").struct.unnest()
    if parts["day"].null_count() == len(text):  # The rest takes a hundred calls, however few the cells are.
        return none
    zone = np.nan_to_num(3600 * _floats(parts["zh"])) + np.nan_to_num(60 * _floats(parts["zm"]))
    time = np.nan_to_num(_seconds(parts)) + np.where(_mask(parts["sign"] == "-"), zone, -zone)
    days = parts["day"].fill_null("")
    distinct = days.unique()
    standard, by = _standard_days(distinct), {}
    for order, format in _AMBIGUOUS_FORMATS.items():
        seconds = parse_days(standard, (*_DAY_FORMATS, format))
        by[order] = days.replace_strict(distinct, seconds, return_dtype=pl.Float64).to_numpy() + time
    return Readings(by)


def is_value(text: pl.Series) -> np.ndarray:
    """Return which cells hold a number or a date, under any convention."""
    readable = text.cast(pl.Float64, strict=False).is_not_nan().fill_null(False).to_numpy(writable=True)
    rest = np.flatnonzero(~readable & _mask(text.str.contains("[0-9]")))
    for read in (read_numbers, read_dates):
        if len(rest):
            readable[rest] = ~np.isnan(read(folded(text[rest])).values())
            rest = rest[~readable[rest]]
    return readable


def is_missing(text: pl.Series, extra: tuple[str, ...] = ()) -> np.ndarray:
    spellings = [*MISSING, *(word.strip().lower() for word in extra)]
    return text.str.to_lowercase().is_in(spellings).fill_null(True).to_numpy()
