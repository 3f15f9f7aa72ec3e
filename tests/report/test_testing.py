import numpy as np
import pytest

from discrepant import InputError
from discrepant.testing import assert_same_distribution


def sample(seed, shift=0.0):
    rng = np.random.default_rng(seed)
    return {"height": rng.normal(shift, size=100), "weight": rng.normal(size=100)}


def test_a_failure_explains_itself():
    with pytest.raises(AssertionError, match=r"(?s)The samples differ.*AUC.*height +p = .*->"):
        assert_same_distribution(sample(0), sample(1, 1.5))


def test_a_pass_is_repeatable():
    first, second = (assert_same_distribution(sample(0), sample(1)) for _ in range(2))
    assert first.to_dict() == second.to_dict()


def test_small_or_ignored_differences_pass():
    assert assert_same_distribution(sample(0), sample(1, 1.5), min_auc=0.99).reject
    assert not assert_same_distribution(sample(0), sample(1, 1.5), ignore="height").reject
    with pytest.raises(InputError, match="min_auc"):
        assert_same_distribution(sample(0), sample(1), min_auc=60)
