"""The words for a rule."""

import numpy as np

from discrepant._explain.rules import Condition, Rule, describe
from discrepant._table.table import Column


def test_bounds_are_short_and_pick_out_the_same_rows():
    values = np.array([[-3.0], [-2.5199999], [0.1], [0.404001126], [0.41]])
    rule = Rule((Condition(0, -2.5199999, 0.404001126),), 0)
    assert describe(rule, (Column("chest", "number"),), values) == "chest -2.52 to 0.405"
