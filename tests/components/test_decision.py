import numpy as np
import pandas as pd
import pytest

from intentrec.components.decision import Evidence, decide
from intentrec.components.evaluator import Scored
from intentrec.schemas.config import GateConfig
from intentrec.schemas.metrics import Evaluation

USUAL = [0.5, 0.6, 0.55]


def scored(model, popular=0.05, users=400, is_finite=True, fair_users=400, **rivals):
    """Each ranker hits at its own rate."""
    random = np.random.default_rng(0)
    rates = {"model": model, "popular": popular, "trending": popular, **rivals}
    gains = pd.DataFrame(
        {name: random.permutation(users) < rate * users for name, rate in rates.items()}
    )
    user = np.arange(users)
    chosen = pd.DataFrame(
        {"user": user, "request": user, "reward": 1.0, "is_fair": user < fair_users}
    )
    evaluation = Evaluation(users=users, requests=users, is_finite=is_finite, accuracy={})
    return Scored(evaluation, chosen, gains.astype(float))


@pytest.mark.parametrize(
    ("evidence", "passed", "words"),
    [
        (Evidence(scored(0.5)), True, "beats popularity"),
        (Evidence(scored(0.3, 0.3)), True, "ties with popularity"),
        (Evidence(scored(0.2, 0.5)), False, "loses to popularity"),
        (Evidence(scored(0.0, 1.0, users=3)), True, "too few"),
        (Evidence(scored(0.5), faults=["x: has NaN"]), False, "x: has NaN"),
        (Evidence(scored(0.5), missing_rewards=300), False, "No new event earns a reward"),
        (Evidence(scored(0.5), missing_rewards=2), True, "beats popularity"),
        (Evidence(scored(0.48, incumbent=0.5)), True, "ties with the serving model"),
        (Evidence(scored(0.3, incumbent=0.5)), False, "loses to the serving model"),
        (Evidence(scored(0.3, incumbent=0.9, fair_users=5)), True, "Too few users have events"),
        # Noise: every ranker ties near zero.
        (Evidence(scored(0.05, incumbent=0.05), recent_ndcg=USUAL), False, "collapsed"),
        # Shuffled items: the model learns to count, which beats the incumbent but not the counts.
        (
            Evidence(scored(0.2, 0.2, incumbent=0.05), recent_ndcg=USUAL, refusals=9),
            False,
            "collapsed",
        ),
        # A change of taste, half learned.
        (Evidence(scored(0.2, incumbent=0.05), recent_ndcg=USUAL), True, "beats the serving model"),
        # Users have become harder to predict, at first maybe by a fault, and then for good.
        (Evidence(scored(0.2, incumbent=0.2), recent_ndcg=USUAL), False, "collapsed"),
        (Evidence(scored(0.2, incumbent=0.2), recent_ndcg=USUAL, refusals=2), True, "ties with"),
        # Twenty misses in a row are no surprise where hits are rare.
        (Evidence(scored(0, 0, users=20, incumbent=0), recent_ndcg=[0.04]), True, "ties with"),
    ],
)
def test_verdicts(evidence, passed, words):
    verdict = decide(evidence, GateConfig())
    assert verdict.passed == passed
    assert words in verdict.reason


def test_a_gate_that_is_off_refuses_only_what_is_not_finite():
    off = GateConfig(enabled=False)
    assert decide(Evidence(scored(0.0, 0.5, incumbent=0.9), recent_ndcg=USUAL), off).passed
    assert not decide(Evidence(scored(0.5, is_finite=False)), off).passed


def test_the_usual_score_follows_recent_rounds_and_starts_again_after_a_collapse():
    def after(model, recent):
        return decide(Evidence(scored(model), recent_ndcg=recent), GateConfig()).recent_ndcg

    assert after(0.5, [0.1, 0.2, 0.3, 0.4, 0.45]) == [0.2, 0.3, 0.4, 0.45, 0.5]
    assert after(0.1, USUAL) == [0.1]
