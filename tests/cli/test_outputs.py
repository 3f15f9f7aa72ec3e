"""No output replaces an input or another output."""

import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from discrepant import InputError
from discrepant._files import atomic
from discrepant._ledger import keeping_ledger, note_input


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and not path.is_symlink()}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """The folder lake has a part of its own, a link to a part, and a link to a folder that links back."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name in ("a", "b", "c", "lake/0", "far", "cold/1", "plain/0"):
        Path(name).parent.mkdir(exist_ok=True)
        pl.DataFrame(rng.normal(size=(40, 2)), schema=["u", "v"]).write_parquet(f"{name}.parquet")
    links = {"lake/2.parquet": "far.parquet", "lake/old": "cold", "cold/up": "lake", "alias": "a.parquet"}
    for link, target in links.items():
        os.symlink(tmp_path / target, link)


@pytest.mark.parametrize(
    "words",
    [
        "compare a.parquet b.parquet --report alias",
        "compare alias --by u --report a.parquet",
        "compare-networks a.parquet lake --report lake/0.parquet",
        "changes lake --report far.parquet",
        "impact a.parquet lake --target u --prediction v --report cold/1.parquet",
        "audit a.parquet b.parquet --holdout c.parquet --report c.parquet",
        "check --draws a.parquet --gradients b.parquet --report b.parquet",
        "monitor a.parquet --reference lake --state lake/0.parquet",
        "monitor a.parquet --reference b.parquet --state new --report ./new",
        "monitor --state c.parquet --report c.parquet",
        "fit lake --incomplete model --impute lake/0.parquet",
        "fit lake --incomplete model --impute lake/new.parquet",
        "fit lake --edges cold/new.csv",
        "fit lake -o lake/2.parquet",
        "compare --junit a.parquet b.parquet c.parquet",
        "compare --markdown alias b.parquet c.parquet",
        "monitor --report a.parquet b.parquet --reference c.parquet",
        "suggest-rules -o a.parquet b.parquet c.parquet far.parquet",
        "fit a.parquet -o b.parquet",
        "fit a.parquet --edges new.csv --impute lake/../new.csv",
    ],
)
def test_a_clash_is_refused_before_anything_is_written(cli, words):
    before = contents()
    done = cli(*words.split())
    assert done.exit_code == 2
    assert "an input" in done.stderr or "two outputs" in done.stderr
    assert contents() == before


def test_a_table_may_replace_a_table(cli):
    Path("edges.csv").write_text("old")
    assert cli("fit", "a.parquet", "--edges", "edges.csv").exit_code == 0
    assert Path("edges.csv").read_text() != "old"


def test_a_page_and_a_model_may_lie_beside_the_parts_and_be_replaced(cli):
    for _ in range(2):
        assert cli("fit", "plain", "-o", "plain/a.model", "--report", "plain/a.html").exit_code == 0


@pytest.mark.parametrize(
    ("source", "output"),
    [("a.parquet", "alias"), ("l*/*.parquet", "far.parquet"), ("*.parquet", "new.parquet")],
)
def test_a_write_that_no_command_announced_is_refused_too(source, output):
    with keeping_ledger():
        note_input(source)
        with atomic("other.csv"):
            pass
        with pytest.raises(InputError, match="an input"), atomic(output):
            pass
        with pytest.raises(InputError, match="two outputs"), atomic("other.csv"):
            pass
