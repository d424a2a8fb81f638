import numpy as np
import pytest

from intentrec.models.metrics.off_policy import Weighted

RATES = np.linspace(0.05, 0.4, 20)
TARGET, LOGGING = RATES**2 / (RATES**2).sum(), RATES**-1 / (RATES**-1).sum()


def logged(random, actions=4000, target=TARGET, behaviour=LOGGING):
    """Users differ in how much they click, so one user's actions are not independent."""
    user, item = np.arange(actions) // 8, random.choice(20, actions, p=LOGGING)
    keenness = random.choice([0.2, 1.8], actions)[user]
    guess = RATES[::-1] / 3 + 0.1  # A wrong model of the return must do no harm.
    returns = 1.0 * (random.random(actions) < RATES[item] * keenness)
    expected = np.full(actions, target @ guess)
    return Weighted(user, returns, (target / behaviour)[item], guess[item], expected)


def test_intervals_cover_the_true_value_in_about_95_of_100_repeats():
    random, truth = np.random.default_rng(0), TARGET @ RATES
    found = [logged(random).estimate() for _ in range(500)]
    for name in ("ips", "snips", "doubly_robust"):
        intervals = [getattr(estimate, name) for estimate in found]
        assert 0.92 < np.mean([i.low < truth < i.high for i in intervals]) < 0.98


def test_estimates_worked_out_by_hand():
    columns = ([1, 0, 2], [2, 1, 0.5], [0.5, 0.5, 1], [0.6, 0.6, 0.9])
    found = Weighted(np.arange(3), *map(np.array, columns))
    assert found.ips().value == pytest.approx(3 / 3)
    assert found.snips().value == pytest.approx(3 / 3.5)
    assert found.doubly_robust().value == pytest.approx((2.1 + 1 - 0.5 + 0.5) / 3)
    assert found.effective_sample_size == pytest.approx(3.5**2 / 5.25)


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"actions": 40}, "fewer than 10 users"),
        ({"actions": 100}, "effective sample size"),
        ({"target": TARGET / 4}, "covers only 2"),
        ({"behaviour": LOGGING / 10}, "propensities must be too low"),
    ],
)
def test_a_log_that_cannot_support_an_estimate_gives_none(changes, why):
    found = logged(np.random.default_rng(0), **changes).estimate()
    assert (found.ips, found.snips, found.doubly_robust) == (None, None, None)
    assert why in found.why_none
