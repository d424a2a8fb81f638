import math

import numpy as np
import pytest
from scipy import stats

from intentrec.models.metrics.intervals import Ratio
from intentrec.models.metrics.ranking import accuracy, ranks


def test_accuracy_worked_out_by_hand():
    rankings = [["a", "b", "c"], [*"defghijklm", "a"]]
    found = accuracy(
        rankings, ranks(rankings, [["a", "c"], ["a"]]), np.array([1, 2, 1]), [*"abcdwxyz"]
    )
    assert found.ndcg == pytest.approx((1 + 2 / math.log2(4)) / 4)
    assert found.hit_rate == pytest.approx(3 / 4)
    assert found.mrr == pytest.approx((1 + 2 / 3) / 4)
    assert found.coverage == pytest.approx(4 / 8)


def test_the_interval_is_a_paired_t_tests_and_counts_users_not_actions():
    gain, rival = np.random.default_rng(0).random((2, 30))
    expected = stats.ttest_rel(gain, rival).confidence_interval()
    for copies in (1, 5):
        own, other, *rest = (
            np.repeat(column, copies) for column in (gain, rival, np.ones(30), np.arange(30))
        )
        found = (Ratio.of(own, *rest) - Ratio.of(other, *rest)).interval()
        assert (found.low, found.high) == pytest.approx(tuple(expected))
