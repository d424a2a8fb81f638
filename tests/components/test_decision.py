import dataclasses

import numpy as np
import pandas as pd
import pytest

from intentrec.components.evaluation.accuracy import Scored
from intentrec.components.evaluation.blame import unpredicted_run
from intentrec.components.evaluation.decision import Evidence, decide
from intentrec.components.evaluation.ordering import Ordered, auc_by_user
from intentrec.components.evaluation.reward_estimates import Estimated, summarise
from intentrec.components.evaluation.scoring import Findings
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
        {
            "user": user,
            "request": user,
            "reward": 1.0,
            "propensity": 0.0,
            "is_fair": user < fair_users,
        }
    )
    evaluation = Evaluation(users=users, requests=users, is_finite=is_finite, accuracy={})
    return Findings(evaluation, Scored(chosen, 1 / gains.astype(float)), None)


def corrected(model, incumbent=0, popular=0, actions=4000, ndcg=0.01, **evidence):
    """A uniform log of three items, with click rates that rise. Each ranker picks one of them."""
    random = np.random.default_rng(0)
    item = random.integers(3, size=actions)
    picks = {"model": model, "model_sampled": model, "incumbent": incumbent, "popular": popular}
    chances = pd.DataFrame({name: 1.0 * (item == pick) for name, pick in picks.items()})
    logged = pd.DataFrame(
        {"user": np.arange(actions), "returns": 1.0 * (random.random(actions) < 0.1 * (item + 1))}
    ).assign(propensity=1 / 3, predicted=0.0, usual=0.0, is_fair=True)
    estimated, found = Estimated(logged, chances, 0 * chances, "logged"), scored(ndcg, 0.5)
    found.evaluation.reward = summarise(estimated, ["model", "incumbent", "popular"])
    return Evidence(Findings(found.evaluation, found.scored, estimated), True, **evidence)


@pytest.mark.parametrize(
    ("evidence", "passed", "words"),
    [
        (Evidence(scored(0.5)), True, "beats popularity, the best baseline"),
        (Evidence(scored(0.3, 0.3)), True, "ties with popularity"),
        (Evidence(scored(0.2, 0.5)), False, "loses to popularity"),
        (Evidence(scored(0.0, 1.0, users=3)), True, "too few"),
        (Evidence(scored(0.5), faults=["x: has NaN"]), False, "x: has NaN"),
        (Evidence(scored(0.5), missing_rewards=300), False, "No new event earns a reward"),
        (Evidence(scored(0.5), missing_rewards=2), True, "beats popularity"),
        (Evidence(scored(0.48, incumbent=0.5)), True, "ties with the serving model"),
        (Evidence(scored(0.3, incumbent=0.5)), False, "loses to the serving model"),
        (Evidence(scored(0.3, incumbent=0.9, fair_users=5)), True, "Too few users have events"),
        (Evidence(scored(0.4, own_history=0.6)), True, "loses to own_history, the best baseline"),
        (Evidence(scored(0.4, own_history=0.6, incumbent=0.42)), False, "below both own_history"),
        (Evidence(scored(0.4, own_history=0.6, incumbent=0.38)), True, "95% interval"),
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
        # A corrected policy is judged by its reward, although its NDCG is far below popularity's.
        (corrected(2), True, "beats the serving model: an estimated return of 0.29"),
        (corrected(1, incumbent=2), False, "loses to the serving model"),
        (corrected(0, popular=1), False, "loses to popularity"),
        (corrected(0, incumbent=2, actions=60), True, "since the effective sample size is"),
        # Its NDCG may collapse only if it clearly earns more than the log did.
        (corrected(0, recent_ndcg=USUAL, refusals=9), False, "collapsed"),
        (corrected(2, recent_ndcg=USUAL), True, "beats"),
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


def by_order(model, table=1.0, **others):
    """A log whose propensities support no estimate. Each ranker knows so much of the rewards."""
    evidence, random = corrected(2, actions=20), np.random.default_rng(0)
    actions = pd.DataFrame({"user": np.arange(4000) // 10, "reward": random.integers(2, size=4000)})
    noise = random.normal(size=4000)
    skills = {"model": model, "click_rate": table, **others}
    scores = pd.DataFrame({name: skill * actions.reward + noise for name, skill in skills.items()})
    ordered = Ordered(actions.assign(is_fair=True), scores)
    evidence.findings = dataclasses.replace(evidence.findings, ordered=ordered)
    return decide(evidence, GateConfig())


def test_without_an_estimate_the_gate_compares_the_order_of_what_was_shown():
    result = by_order(1.5)
    assert result.passed and "beats the click-rate table: a per-user AUC" in result.reason
    assert result.reward_against["click_rate"].measure == "auc"
    assert "loses to the click-rate table" in by_order(-0.1).reason
    assert not by_order(-0.1).passed
    assert not by_order(1.5, incumbent=2.5).passed
    assert by_order(0.98).passed  # It is a little worse for sure, but not clearly.


def test_per_user_auc_worked_out_by_hand():
    user, is_rewarded = pd.Series([*"aaabbc"]), pd.Series([1, 0, 0, 1, 0, 1]) > 0
    assert auc_by_user(user, is_rewarded, pd.Series([2, 1, 2, 0, 5, 9])).tolist() == [0.75, 0]


def test_a_model_that_is_a_little_worse_in_every_round_is_refused_once_it_adds_up():
    def rounds_that_ship(factor):
        score, leads = 0.5, []
        for number in range(12):
            evidence = Evidence(scored(score * factor, incumbent=score), recent_leads=leads)
            if not (result := decide(evidence, GateConfig())).passed:
                assert "losses have added up" in result.reason
                return number
            score, leads = score * factor, result.recent_leads
        return 12

    assert 2 <= rounds_that_ship(0.95) <= 6
    assert rounds_that_ship(1) == 12


def test_one_user_or_one_reward_cannot_decide_the_verdict():
    found = scored(0.5, users=800)
    is_miss = np.isinf(found.scored.ranks.model).to_numpy()
    chosen = found.scored.chosen
    flooded = chosen.assign(user=chosen.user.mask(is_miss & (chosen.index % 4 > 0), -1))
    assert Scored(flooded, found.scored.ranks).ndcg > 0.75
    rich = chosen.assign(reward=np.where(chosen.index == is_miss.argmax(), 1500, 1.0))
    found = dataclasses.replace(found, scored=Scored(rich, found.scored.ranks))
    assert decide(Evidence(found, recent_ndcg=USUAL), GateConfig()).passed


@pytest.mark.parametrize("bad", [(0, 1500), (1000, 1500), (0, 600), (0, 0)])
def test_only_the_period_that_the_serving_model_cannot_predict_is_blamed(bad):
    gains = 1.0 * (np.random.default_rng(0).random(1500) < 0.3)
    gains[slice(*bad)] = 0
    first, last = unpredicted_run(gains, 0.3)
    expected = bad if bad[1] else (0, 1500)
    assert expected[0] - 40 < first <= expected[0] and expected[1] <= last < expected[1] + 40


def test_a_warm_round_with_little_to_test_on_is_not_judged_and_sets_no_standard():
    small, large = (
        decide(Evidence(scored(0.4, users=users), recent_ndcg=USUAL, is_warm=True), GateConfig())
        for users in (20, 60)
    )
    assert (small.passed, small.is_judged, small.recent_ndcg) == (True, False, USUAL)
    assert (large.is_judged, large.recent_ndcg) == (True, [*USUAL, 0.4])


@pytest.mark.parametrize(("model", "passed"), [(2, True), (0, False)])
def test_clicks_on_what_the_serving_model_showed_compare_by_reward(model, passed):
    found = scored(0.3, incumbent=0.6)
    found.scored.chosen["propensity"] = 0.2
    estimated = corrected(model, incumbent=1).findings.estimated
    result = decide(Evidence(dataclasses.replace(found, estimated=estimated)), GateConfig())
    assert result.passed == passed and "the serving model: an estimated return" in result.reason
