"""The product's L_rec, on ten items and no state."""

import numpy as np
import pytest
import tensorflow as tf

from intentrec.models.losses.correction import reinforce_loss
from intentrec.schemas.config import ModelConfig


def converged(rewards, behaviour, **settings):
    """π after gradient descent on a log that holds each item exactly as often as β says."""
    settings = ModelConfig(weight_cap=1e30, **settings)
    item = np.repeat(np.arange(10), behaviour)
    log_behaviour = np.log(behaviour / behaviour.sum()).astype(np.float32)[item]
    returns = np.float32(rewards)[item]

    def step(logits):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            log_policy = tf.gather(tf.nn.log_softmax(logits), item)
            loss = reinforce_loss(log_policy, log_behaviour, returns, settings) / returns.sum()
        return [logits - 0.5 * tf.convert_to_tensor(tape.gradient(loss, logits))]

    descend = tf.function(
        lambda: tf.while_loop(lambda _: True, step, [tf.zeros(10)], maximum_iterations=10_000),
        autograph=False,
    )
    return tf.nn.softmax(descend()[0]).numpy()


def test_without_a_correction_the_policy_copies_a_logger_that_favours_the_worst_items():
    rewards, behaviour = np.arange(1, 11), np.arange(10, 0, -1) ** 2
    expected = rewards * behaviour / (rewards @ behaviour)
    np.testing.assert_allclose(
        converged(rewards, behaviour, correction="none"), expected, atol=1e-3
    )
    assert converged(rewards, behaviour, correction="standard")[-1] > 0.99


def test_top_k_leaves_mass_for_the_second_best_item():
    rewards, behaviour = [10, 9] + [1] * 8, np.ones(10, int)
    assert converged(rewards, behaviour, correction="standard")[0] > 0.99
    policy = converged(rewards, behaviour, correction="top_k", slate_size=2)
    np.testing.assert_allclose(policy[:2], [10 / 19, 9 / 19], atol=0.005)


@pytest.mark.parametrize(
    ("correction", "weights"),
    [
        ("none", [3, 1]),
        ("standard", [3 * 2, 1 * 4]),  # π/β is 2 and 25, and the cap is 4.
        ("top_k", [3 * 2 * 0.5**2, 1 * 4 * 0.75**2]),  # λ_3, without its constant factor.
    ],
)
def test_the_weight_is_capped_and_is_a_constant_to_the_optimiser(correction, weights):
    settings = ModelConfig(correction=correction, weight_cap=4, slate_size=3)
    log_policy = tf.Variable(tf.math.log([0.5, 0.25]))
    with tf.GradientTape() as tape:
        loss = reinforce_loss(
            log_policy, tf.math.log([0.25, 0.01]), tf.constant([3.0, 1]), settings
        )
    np.testing.assert_allclose(tape.gradient(loss, log_policy), np.negative(weights), rtol=1e-5)
