"""Real tables split at random, with one column of the second half broken, or all rewritten harmlessly."""

import io
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

# A case is plain if this many rows or more hold what the fault wrote, and a random split could hardly put so
# many of the rows like them in one half. In halves of one size, 20 rows against none just qualify.
PLAIN_ROWS, PLAIN_PVALUE = 20, 1e-6


def tables(folder):
    """Each with a made-up unique key in front, since none has one of its own."""
    found = {
        "taxis": pd.read_csv(folder / "taxis/taxis.csv", parse_dates=["pickup", "dropoff"]),
        "wine": pd.read_csv(folder / "wine/winequality-white.csv", sep=";"),
        "bikes": pd.read_csv(folder / "bikes/hour.csv", parse_dates=["dteday"]).drop(columns="instant")[::4],
        "parkinsons": pd.read_csv(folder / "parkinsons/parkinsons_updrs.data").drop(columns="subject#"),
        "personality": pd.read_csv(folder / "personality/bfi.csv"),
        "penguins": pd.read_csv(folder / "penguins/penguins_raw.csv", parse_dates=["Date Egg"]).drop(
            columns=["Sample Number", "Individual ID", "Comments"]
        ),
    }
    rng = np.random.default_rng(0)
    for name, table in found.items():
        keys = [f"k{key:x}" for key in rng.integers(2**60, size=len(table))]
        found[name] = table.reset_index(drop=True).assign(key_id=keys)[["key_id", *table.columns]]
    return found


def split(table, rng, share=0.5):
    """The first sample, and a second with `share` of the rows."""
    order, size = rng.permutation(len(table)), int(len(table) * share)
    return [table.iloc[rows].reset_index(drop=True) for rows in (order[size:], order[:size])]


def _kind(table, name):
    if name == "key_id":
        return "identifier"
    return {"f": "number", "i": "number", "M": "date"}.get(table[name].dtype.kind, "category")


def _garbage(column, rng):
    return pd.Series([f"z{code}" for code in rng.integers(10**9, size=len(column))])


def _typical(column, rng):
    return column.dropna().iloc[rng.integers(column.count())]


# What each fault writes into its rows.
FAULTS = {
    ("number", "nulls"): lambda column, rng: np.nan,
    ("number", "-999"): lambda column, rng: -999,
    ("number", "9999"): lambda column, rng: 9999,
    ("number", "0 filled in"): lambda column, rng: 0,
    ("number", "mean filled in"): lambda column, rng: column.mean(),
    ("number", "stuck"): _typical,
    ("number", "times 100"): lambda column, rng: column * 100,
    ("number", "divided by 100"): lambda column, rng: column / 100,
    ("number", "sign flipped"): lambda column, rng: -column,
    ("number", "words"): lambda column, rng: "error",
    ("date", "nulls"): lambda column, rng: pd.NaT,
    ("date", "1970"): lambda column, rng: pd.Timestamp(0),
    ("date", "a century late"): lambda column, rng: column + pd.DateOffset(years=100),
    ("category", "nulls"): lambda column, rng: None,
    ("category", "default filled in"): lambda column, rng: "unknown",
    ("category", "stuck"): _typical,
    ("category", "case changed"): lambda column, rng: column.str.swapcase(),
    ("category", "garbage"): _garbage,
    ("identifier", "nulls"): lambda column, rng: None,
    ("identifier", "stuck"): _typical,
    ("identifier", "case changed"): lambda column, rng: column.str.upper(),
    ("identifier", "duplicated"): lambda column, rng: pd.Series(np.roll(column, 1)),
    ("any", "column gone"): None,
}


class Case(NamedTuple):
    table: str
    fault: str
    column: str
    x: pd.DataFrame
    y: pd.DataFrame
    untouched: pd.DataFrame  # y before the fault
    plain: bool


def _is_plain(x, before, after, rows):
    """Judged by the rows like the fault's: with its one value, or else with one that is unheard of."""
    written, known = after[rows], pd.concat([x, before])
    if written.nunique(dropna=False) == 1:
        like = [
            int(side.isna().sum() if written.isna().all() else side.isin(written).sum())
            for side in (x, after)
        ]
    elif after.dtype.kind in "fiM":
        like = [0, int(((after < known.min()) | (after > known.max())).sum())]
    elif x.is_unique and not after.is_unique:
        like = [0, int(after.duplicated().sum())]
    else:
        like = [0, int((after.notna() & ~after.isin(known)).sum())]
    pvalue = hypergeom.sf(like[1] - 1, len(x) + len(after), sum(like), len(after))
    return bool(like[1] >= PLAIN_ROWS and pvalue <= PLAIN_PVALUE)


def broken(found, repeats):
    """Every fault in a random column of each table: in 20 rows, in 5% of them if that is more, and in all."""
    for t, (name, table) in enumerate(found.items()):
        for f, ((kind, fault), write) in enumerate(FAULTS.items()):
            columns = [c for c in table.columns if kind in ("any", _kind(table, c))]
            half = len(table) // 2
            sizes = sorted(
                {PLAIN_ROWS, max(half // 20, PLAIN_ROWS), half // 2 if fault == "duplicated" else half}
            )
            for size in (sizes if write else [half]) if columns else []:
                for repeat in range(repeats):
                    rng = np.random.default_rng([t, f, size, repeat])
                    (x, y), column = split(table, rng), columns[rng.integers(len(columns))]
                    if write is None:
                        yield Case(name, fault, column, x, y.drop(columns=column), y, True)
                        continue
                    rows = np.isin(np.arange(half), rng.choice(half, size, replace=False))
                    after = y[column].astype(float) if kind == "number" else y[column]
                    after = after.mask(rows, write(after, rng))
                    plain = _is_plain(x[column], y[column], after, rows)
                    yield Case(name, f"{kind}: {fault}", column, x, y.assign(**{column: after}), y, plain)


def _numbers(table, change):
    return table.assign(**{name: change(table[name]) for name in table.select_dtypes("number")})


def _through_csv(table):
    """With pandas' index, and the dates left as text."""
    return pd.read_csv(io.StringIO(table.to_csv()))


REWRITES = {
    "untouched": lambda y: y,
    "a scaler's round trip": lambda y: _numbers(
        y, lambda c: (c - c.mean()) / (c.std() or 1) * (c.std() or 1) + c.mean()
    ),
    "through float32": lambda y: _numbers(y, lambda c: c.astype("float32")),
    "through CSV": _through_csv,
    "categorical types": lambda y: y.astype({c: "category" for c in y.columns if _kind(y, c) == "category"}),
    "columns reversed, in capitals": lambda y: y[y.columns[::-1]].rename(columns=str.upper),
}
