import dataclasses
import io
import math

import numpy as np
import pytest
import tensorflow as tf

from benchmarks.learning.experiments import beside_blind
from intentrec.models.layers.distributions import (
    LOG_VARIANCE_RANGE,
    Categorical,
    Gaussian,
    soft_clip,
)
from intentrec.models.layers.intent import LatentIntent, Moments, elbo
from intentrec.models.metrics.surprise import KINDS, MomentKinds
from intentrec.models.networks.policy import Policy
from intentrec.models.training.loop import Training
from intentrec.schemas.config import ModelConfig
from intentrec.schemas.features import x_names, y_names
from intentrec.schemas.signatures import INTENT_WIDTH
from intentrec.schemas.split import TICKS


def gaussian(mean, variance):
    return Gaussian(
        tf.constant([mean], tf.float32), tf.math.log(tf.constant([variance], tf.float32))
    )


Q, P = gaussian([1, 0], [1, 4]), gaussian([0, 2], [2, 1])
# ½(ln 2 + (1 + 1)/2 − 1) + ½(ln ¼ + (4 + 4)/1 − 1)
KL = 3.5 - math.log(2) / 2


def test_kl_worked_out_by_hand():
    assert Q.kl_divergence(P).numpy() == pytest.approx([KL])
    assert Q.kl_divergence(Q).numpy() == pytest.approx([0])


def test_elbo_worked_out_by_hand():
    # ln N(3; 1, 4) + ln N(0; 0, 1)
    log_likelihood = (-math.log(8 * math.pi) / 2 - 0.5) - math.log(2 * math.pi) / 2
    value = elbo(tf.constant([[3.0, 0.0]]), gaussian([1, 0], [4, 1]), Q, P)
    assert value.numpy() == pytest.approx([log_likelihood - KL])


def test_a_sample_scales_the_noise_by_the_standard_deviation():
    np.testing.assert_allclose(Q.sample(tf.constant([[1.0, -1.0]])), [[2, -2]], rtol=1e-6)


def test_log_variances_are_clipped_softly():
    expected = 1 - math.log(1 + math.exp(1 - 2)) + math.log(1 + math.exp(-3 - 1))
    assert float(soft_clip(tf.constant(1.0), -3, 2)) == pytest.approx(expected)
    clipped = Gaussian.from_outputs(tf.constant([[0.0, 0.0, -100.0, 100.0]])).log_variance
    np.testing.assert_allclose(clipped[0], LOG_VARIANCE_RANGE, atol=1e-4)


def test_prior_and_posterior_start_near_the_standard_normal(shop):
    catalog = shop.catalog()
    intent = LatentIntent(catalog, ModelConfig())
    x, y = (tf.fill([3, len(names(catalog.event_types))], 2.0) for names in (x_names, y_names))
    context = (tf.ones([3, 4]), tf.ones([3, 1], tf.int32))
    standard = Gaussian(tf.zeros([3, INTENT_WIDTH]), tf.zeros([3, INTENT_WIDTH]))
    for found in (intent.prior(x, *context), intent.encoder(tf.concat([x, y], 1), *context)):
        assert max(found.kl_divergence(standard)) < 0.02


def test_z_is_narrower_than_y_for_a_log_with_one_event_type(shop):
    intent = LatentIntent(dataclasses.replace(shop.catalog(), event_types=[""]), ModelConfig())
    prior = intent.prior(
        tf.ones([1, len(x_names([""]))]), tf.ones([1, 4]), tf.ones([1, 1], tf.int32)
    )
    assert prior.mean.shape[1] < intent.decoder(prior.mean).mean.shape[1]


def test_a_discrete_sample_is_one_hot_as_often_as_it_should_be_and_has_a_gradient():
    logits = tf.Variable(np.log([[0.7, 0.2, 0.1]]), dtype=tf.float32)
    with tf.GradientTape() as tape:
        noise, intents = (
            tf.random.stateless_normal([20_000, 3], [0, 0]),
            Categorical.from_outputs(logits),
        )
        drawn, relaxed = intents.sample(noise), intents.relaxed_sample(noise)
        first = relaxed[:, 0]
    np.testing.assert_equal(np.argmax(relaxed, 1), np.argmax(drawn, 1))
    assert set(np.unique(drawn)) == {0, 1}
    np.testing.assert_allclose(np.mean(drawn, 0), [0.7, 0.2, 0.1], atol=0.01)
    assert np.sign(tape.gradient(first, logits)[0]).tolist() == [1, -1, -1]


def test_the_discrete_kl_worked_out_by_hand():
    q, p = (Categorical(tf.math.log([chances])) for chances in ([0.5, 0.5], [0.25, 0.75]))
    assert q.kl_divergence(p).numpy() == pytest.approx([math.log(4 / 3) / 2])


def test_moments_are_sorted_into_the_papers_kinds():
    types = ["click", "Query"]
    column = y_names(types).index("events:Query")
    x, y = np.ones((3, len(x_names(types)))), np.ones((3, len(y_names(types))))
    x[:, column], y[:, column] = [0, 2, 2], [0, 0, 1]
    flags = tf.constant([1, 0, -1], tf.int64), tf.constant([0, -1, 1], tf.int64)

    def kinds(searches):
        found = MomentKinds(types, searches)(*flags, x, y).numpy()
        return [[kind for kind, is_so in zip(KINDS, row, strict=True) if is_so] for row in found]

    assert kinds({"query"}) == [
        ["new item", "old topic", "search unchanged"],
        ["old item", "search changed"],
        ["new topic", "search unchanged"],
    ]
    assert kinds({"search"}) == [["new item", "old topic"], ["old item"], ["new topic"]]


def test_the_module_predicts_held_out_y_better_than_one_that_ignores_x(shop):
    catalog, random = shop.catalog(), np.random.default_rng(0)

    def moments(count):
        pace = random.choice([1, 8], (count, 1))  # The hidden intent.
        x, y = (
            np.log1p(random.poisson(pace, (count, len(names(catalog.event_types)))), dtype="f")
            for names in (x_names, y_names)
        )
        return Moments(x, tf.zeros([count, 4]), tf.zeros([count, 1], tf.int32), y, tf.ones(count))

    intent, learned = LatentIntent(catalog, ModelConfig()), [moments(5000)]
    intent.head_start(learned, learning_rate=0.005)
    found = beside_blind(intent, catalog, learned, moments(1000))
    assert found["ELBO of y, with x"] > found["ELBO of y, without x"] + 0.3
    assert found["squared error on y, with x"] < found["squared error on y, without x"] / 2


def test_the_imbalance_of_gaussians_is_that_of_their_mixture():
    # Together they have a mean of 1, and a variance of 1 within and 1 between.
    two = Gaussian(tf.constant([[0.0], [2.0]]), tf.zeros([2, 1]))
    assert float(two.imbalance()) == pytest.approx((2 + 1 - 1 - math.log(2)) / 2)


@pytest.mark.parametrize(("kind", "is_plain"), [("paper", True), ("gaussian", False)])
def test_only_the_papers_variant_has_the_elbo_alone_and_no_steering(shop, trained, kind, is_plain):
    config = shop.config.model_copy(update={"model": ModelConfig(intent=kind)})
    policy, batch = Policy(shop.catalog(), config), next(trained.sample())
    [items] = policy.items.look_up(batch.inputs.item)
    prior = policy(batch.inputs, items, tf.zeros([len(batch.y), INTENT_WIDTH])).prior
    losses = policy.intent.losses_of(batch.moments, prior)
    assert (float(losses.total) == -float(losses.elbo)) == is_plain
    assert any("steer/z" in weight.name for weight in policy.weights) != is_plain


def test_a_checkpoint_from_before_the_steering_restores_with_none(shop, trained):
    old = {
        k: v for k, v in np.load(io.BytesIO(trained.checkpoint.saved())).items() if ".z." not in k
    }
    np.savez(content := io.BytesIO(), **old)
    checkpoint = Training(shop.catalog(), shop.config, shop.paths(), np.ones(TICKS)).checkpoint
    assert checkpoint.values()["policy.steer.z.kernel"].any()
    checkpoint.restore(content.getvalue())
    assert not checkpoint.values()["policy.steer.z.kernel"].any()
