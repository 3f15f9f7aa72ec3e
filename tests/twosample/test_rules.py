"""The words for a rule."""

import numpy as np

from discrepant._explain.rules import Condition, Rule, describe, find_rule
from discrepant._table.table import Column


def test_bounds_are_short_and_pick_out_the_same_rows():
    values = np.array([[-3.0], [-2.5199999], [0.1], [0.404001126], [0.41]])
    rule = Rule((Condition(0, -2.5199999, 0.404001126),), 0)
    assert describe(rule, (Column("chest", "number"),), values) == "chest -2.52 to 0.405"


def test_a_combination_is_found_though_neither_column_differs_alone():
    rng = np.random.default_rng(0)
    columns = Column("side", "category", ("left", "right")), Column("size", "number")
    for _ in range(20):
        side = rng.integers(2, size=(2, 400))
        more, fewer = np.stack([side, rng.normal([2 * side[0], 2 - 2 * side[1]])], axis=2)
        rule = find_rule(columns, more[(more[:, 0] == 1) & (more[:, 1] > 2)], more, fewer)
        assert describe(rule, columns, np.r_[more, fewer]).startswith("side right and size ")
        assert rule.holds(more).sum() > 3 * rule.holds(fewer).sum()
