from collections import Counter

import numpy as np
import pytest

from intentrec.components.evaluator import Scored
from intentrec.components.gate import decide
from intentrec.components.rules import rank_by_rules
from intentrec.schemas.config import GateConfig
from intentrec.schemas.metrics import Accuracy, Evaluation


def scored(model_rate, popular_rate, users=200, is_finite=True):
    random = np.random.default_rng(0)
    gains = {
        "model": 1.0 * (random.random(users) < model_rate),
        "popular": 1.0 * (random.random(users) < popular_rate),
    }
    accuracy = {
        name: Accuracy(ndcg=gain.mean(), hit_rate=0, mrr=0, coverage=0)
        for name, gain in gains.items()
    }
    evaluation = Evaluation(users=users, requests=users, is_finite=is_finite, accuracy=accuracy)
    return Scored(evaluation, gains, np.ones(users), np.arange(users))


@pytest.mark.parametrize(
    ("result", "anomalies", "enabled", "passed", "words"),
    [
        (scored(0.5, 0.2), [], True, True, "beats popularity"),
        (scored(0.3, 0.3), [], True, True, "ties with popularity"),
        (scored(0.2, 0.5), [], True, False, "loses to popularity"),
        (scored(0.2, 0.5), [], False, True, "turned off"),
        (scored(0.0, 1.0, users=3), [], True, True, "too few"),
        (scored(0.5, 0.2, is_finite=False), [], False, False, "not finite"),
        (scored(0.5, 0.2), ["x: has NaN"], True, False, "x: has NaN"),
    ],
)
def test_verdicts(result, anomalies, enabled, passed, words):
    verdict = decide(result, anomalies, GateConfig(enabled=enabled))
    assert verdict.passed == passed
    assert words in verdict.reason


def test_the_rules_follow_the_log(shop):
    log = shop.log[(shop.log.timestamp < shop.plan.before_cutoff.stop) & (shop.log.item_id != "")]
    rules = rank_by_rules(shop.catalog(), [["x", "y", "y", "toys-1", ""], []])
    counts = log.item_id.value_counts()
    assert counts[rules["popular"][0]].tolist() == counts[:10].tolist()
    assert rules["own_history"][0][:3] == ["y", "toys-1", "x"]
    after = Counter(
        log.item_id[
            (log.groupby("user_id").item_id.shift() == "toys-1") & (log.item_id != "toys-1")
        ]
    )
    assert after[rules["follows_last_item"][0][0]] == max(after.values())
    assert rules["own_history"][1] == rules["follows_last_item"][1] == rules["trending"][1]
