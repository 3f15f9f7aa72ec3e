import numpy as np
import polars as pl
import pytest
from scipy import stats

import discrepant as dt
from discrepant._tasks.gates.reading import read_rules

QUICK = {"n_resamples": 99, "rng": 0}


def day(number, n=150):
    rng = np.random.default_rng(number)
    return pl.DataFrame(
        {
            "at": np.datetime64("2024-01-01", "ms") + 1000 * (86400 * number + rng.integers(86400, size=n)),
            "row": n * number + np.arange(n),
            "email": [f"secret{number}x{i}@example.org" for i in range(n)],
            "steady": rng.normal(size=n),
            "moody": rng.normal(number % 3 / 2, size=n),
            "kind": rng.choice(["secret-a", "secret-b" if number != 2 else "secret-c"], n),
        }
    )


@pytest.fixture(scope="module")
def days():
    return [day(number) for number in range(8)]


@pytest.fixture(scope="module")
def rules(days):
    return dt.suggest_rules(days)


def test_a_limit_is_the_prediction_bound_of_left_out_batches(days, rules):
    rest = [pl.concat(days[:i] + days[i + 1 :]) for i in range(8)]
    roots = np.sqrt(
        [stats.ks_2samp(x["moody"], y["moody"]).statistic for x, y in zip(rest, days, strict=True)]
    )
    bound = stats.t.isf(0.05 / 3, 7, roots.mean(), roots.std(ddof=1) * np.sqrt(1 + 1 / 8)) ** 2
    assert bound <= rules.columns["moody"].max_distance <= bound + 0.001
    assert rules.columns["steady"].max_distance < bound / 2


def test_only_the_breaks_that_were_seen_are_allowed(days, rules):
    assert {name: rule.allowed_breaks for name, rule in rules.columns.items() if rule.allowed_breaks} == {
        "kind": ("category",)
    }
    blanks = day(9).with_columns(email=pl.when(pl.int_range(150) % 5 > 0).then("email"))
    shifted = day(9).with_columns(pl.col("steady") + 1)
    passed = [dt.compare(pl.concat(days), y, rules=rules, **QUICK).passed for y in (day(9), blanks, shifted)]
    assert passed == [True, False, False]


def test_one_table_cut_by_time_gives_the_same_file_with_no_value_in_it(days, rules, cli, tmp_path):
    pl.concat(days[::-1]).write_parquet(table := tmp_path / "days.parquet")
    run = cli("suggest-rules", table, "--time", "at", "--every", "day", "-o", path := tmp_path / "rules.toml")
    assert run.exit_code == 0 and read_rules(path) == rules
    text = path.read_text()
    assert "prediction bound" in text and not any(word in text for word in ("secret", "2024", "days.parquet"))


@pytest.mark.parametrize(
    "roles", [{"given": "steady", "ignore": "team"}, {"groups": "team"}, {"weights": "team"}]
)
def test_the_distances_are_those_of_compare(days, roles):
    batches = [rows.select("moody", "steady", team=1 + pl.col("row") // 3) for rows in days[3:6]]
    rest = [pl.concat(batches[:i] + batches[i + 1 :]) for i in range(3)]
    results = [dt.compare(x, y, **roles, **QUICK) for x, y in zip(rest, batches, strict=True)]
    seen = [column.distance for result in results for column in result.columns if column.name == "moody"]
    assert f"distances of {min(seen):.3f} to {max(seen):.3f}" in str(dt.suggest_rules(batches, **roles))


def test_too_few_batches_are_refused(days):
    for batches in (days[0], days[:2], [rows.head(3) for rows in days]):
        with pytest.raises(dt.InputError, match="batches"):
            dt.suggest_rules(batches)
