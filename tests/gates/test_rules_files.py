import json
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import discrepant as dt
from discrepant._tasks.gates.reading import read_rules
from discrepant._tasks.gates.rules import ColumnRule, Rules
from discrepant.testing import assert_same_distribution

FROZEN = Path(__file__).with_name("format1") / "rules.toml"
QUICK = {"n_resamples": 99, "rng": 0}
FLAGS = "--resamples", 99, "--seed", 0, "--json"


def orders(seed, n=200, shift=0.0, blanks=0.0):
    rng = np.random.default_rng(seed)
    age = np.where(np.arange(n) % 100 < 100 * blanks, np.nan, rng.normal(40, 9, n))
    return pl.DataFrame({"price": rng.normal(shift, size=n), "age": age, 'shop "name"': [f"s{seed}"] * n})


def unmet(gates):
    return {(g["column"], g["gate"], g["status"], g["on_failure"]) for g in gates if g["status"] != "passed"}


def test_a_file_of_format_1_keeps_its_meaning():
    result = dt.compare(orders(0), orders(1, shift=0.6, blanks=0.15), rules=FROZEN, **QUICK)
    assert result.passed and result.reject and [found.kind for found in result.breaks] == ["missing"]
    assert unmet(result.to_dict()["gates"]) == {("price", "distance", "failed", "warn")}
    limits = {(gate.column, gate.gate): gate.limit for gate in result.gates}
    expected = {("price", "distance"): 0.1, ("age", "distance"): 0.3, (None, "difference"): 0.99}
    assert limits == expected | {("price", "breaks"): None, ("age", "breaks"): None}
    assert "Warning: The distance is above 0.1 in price" in str(result)
    worse = dt.compare(orders(0), orders(1, blanks=0.5), rules=FROZEN, **QUICK)
    assert not worse.passed and ("age", "distance", "failed", "stop") in unmet(worse.to_dict()["gates"])


@pytest.mark.parametrize(
    ("flags", "status", "expected"),
    [
        (["--max-distance", 0.9], 0, set()),
        (["--ignore", "Price", "--fail-if-broken"], 3, {("age", "breaks", "failed", "stop")}),
        (["--ignore", "age", "--max-distance", 0.1], 3, {("price", "distance", "failed", "stop")}),
        (["--ignore", "price", "--fail-if-different"], 3, {(None, "difference", "failed", "stop")}),
    ],
)
def test_flags_override_the_file(cli, tmp_path, flags, status, expected):
    orders(0).write_csv(x := tmp_path / "x.csv")
    orders(1, shift=0.6, blanks=0.15).write_csv(y := tmp_path / "y.csv")
    run = cli("compare", x, y, "--rules", FROZEN, *flags, *FLAGS)
    assert (run.exit_code, unmet(json.loads(run.stdout)["gates"])) == (status, expected)


def test_an_argument_overrides_a_role():
    result = dt.compare(orders(0), orders(1), rules=FROZEN, include='shop "name"', **QUICK)
    assert not result.passed and result.columns[0].name == 'shop "name"'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 2\nnovelty = 1", "format 2.*Upgrade"),
        ("[defaults]", "format = 1"),
        ("format = 1\n[default]", "Did you mean 'defaults'"),
        ("format = 1\n[columns.age]\nmax_distanse = 0.1", "'age'. Did you mean 'max_distance'"),
        ("format = 1\n[columns.prize]", "Did you mean 'price'"),
        ("format = 1\n[columns.age]\nrole = 'ignored'", "Did you mean 'ignore'"),
        ("format = 1\n[columns.age]\nallowed_breaks = ['mising']", "Did you mean 'missing'"),
        ("format = 1\n[columns.age]\nallowed_breaks = 'missing'", "a list"),
        ("format = 1\n[columns.age]\non_failure = 'warning'", "Did you mean 'warn'"),
        ("format = 1\n[columns.age]\nmax_distance = '0.1'", "'age'.*max_distance"),
        ("format = 1\n[columns.age]\n[columns.AGE]", "two rules"),
        ("format = 1\n[defaults]\nmax_distance = nan", "between 0 and 1"),
        ("format = 1\n[columns.age]\nrole = 'ignore'\nmax_distance = 0.1", "'age' is ignored"),
        ("format = 1\n[columns.'(rows)']\nmax_distance = 0.1", "has no distance"),
        ("format = 1\ncolumns = ['age']", "Correct columns"),
        ("format = 1\nmin_auc = 0.6", "fail_if_different"),
        ("format = ", "not TOML"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (path := tmp_path / "rules.toml").write_text(text)
    with pytest.raises(dt.InputError, match=message):
        read_rules(path).for_columns(["price", "age"])


def test_any_name_survives_the_file(tmp_path):
    names = [
        "",
        "a.b",
        'q"\\',
        "x\n[defaults]\r\n",
        "#",
        "\x00\x7f\x85\u2028",
        "é\U0001f600\U000e0001",
        "'''",
    ]
    columns = {name: ColumnRule("text", 1e-05, ("missing", "stuck"), "warn") for name in names}
    reasons = {(name, "role"): f"about {name}" for name in names}
    rules = Rules(ColumnRule(allowed_breaks="any"), columns, True, 0.6, _reasons=reasons)
    rules.save(path := tmp_path / "rules.toml")
    assert list(tomllib.loads(path.read_text(encoding="utf-8"))["columns"]) == names
    assert read_rules(path) == rules


def test_a_limit_does_not_lapse_with_its_column():
    rules = {"defaults": {"allowed_breaks": "any"}, "columns": {"price": {"max_distance": 0.5}}}
    (gate,) = dt.compare(orders(0), orders(1).drop("price"), rules=rules, **QUICK).gates
    assert (gate.column, gate.status) == ("price", "unknown")


def test_the_assertion_takes_rules():
    x, y = orders(0), orders(1, shift=0.6)
    with pytest.warns(dt.DiscrepantWarning, match="above 0.1 in price"):
        assert_same_distribution(x, y, rules=FROZEN, n_resamples=199)
    with pytest.raises(AssertionError, match=r"above 0\.1 in price"):
        assert_same_distribution(x, y, rules=FROZEN, max_distance=0.1, n_resamples=199)


def test_groups_take_rules():
    sites = pl.concat(orders(k, 100, shift=k == 2).with_columns(site=pl.lit(f"g{k}")) for k in range(3))
    lone = sites.head(1).with_columns(site=pl.lit("lone"))
    result = dt.compare_groups(pl.concat([sites, lone]), "site", rules=FROZEN, **QUICK)
    assert [(gate.column, gate.part) for gate in result.gates if gate.warns] == [("price", "g2")]
    assert {(gate.part, gate.status) for gate in result.gates if gate.stops} == {("lone", "unknown")}
    assert "price of g2" in str(result) and not result.passed


def test_a_monitor_takes_rules_and_saves_nothing_under_wrong_ones(cli, tmp_path):
    (rules := tmp_path / "rules.toml").write_text(
        FROZEN.read_text().replace("= true\nmin_auc = 0.99", "= false")
    )
    (wrong := tmp_path / "wrong.toml").write_text("format = 1\n[columns.prize]")

    def night(seed, path, **fault):
        orders(seed, **fault).write_csv(batch := tmp_path / "batch.csv")
        return cli("monitor", batch, "--state", tmp_path / "state", "--rules", path, "--json")

    orders(0).write_csv(normal := tmp_path / "normal.csv")
    assert (
        cli("monitor", "--reference", normal, "--state", tmp_path / "state", "--rules", rules).exit_code == 0
    )
    refused = night(1, wrong)
    assert refused.exit_code == 2 and "'price'" in refused.stderr and not dt.load(tmp_path / "state").history
    allowed = night(1, rules, blanks=0.15)
    assert allowed.exit_code == 0 and json.loads(allowed.stdout)["alarm"]
    stopped = night(2, rules, blanks=0.9)
    assert stopped.exit_code == 3 and ("age", "distance", "failed", "stop") in unmet(
        json.loads(stopped.stdout)["gates"]
    )
