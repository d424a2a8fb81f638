import math

import numpy as np
import pytest
import tensorflow as tf

from intentrec.models.intent import (
    INTENT_WIDTH,
    LOG_VARIANCE_RANGE,
    Gaussian,
    LatentIntent,
    elbo,
    kl_divergence,
    soft_clip,
)
from intentrec.schemas.features import x_names, y_names


def gaussian(mean, variance):
    return Gaussian(
        tf.constant([mean], tf.float32), tf.math.log(tf.constant([variance], tf.float32))
    )


Q, P = gaussian([1, 0], [1, 4]), gaussian([0, 2], [2, 1])
# ½(ln 2 + (1 + 1)/2 − 1) + ½(ln ¼ + (4 + 4)/1 − 1)
KL = 3.5 - math.log(2) / 2


def test_kl_worked_out_by_hand():
    assert kl_divergence(Q, P).numpy() == pytest.approx([KL])
    assert kl_divergence(Q, Q).numpy() == pytest.approx([0])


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
    intent = LatentIntent(catalog)
    x, y = (tf.fill([3, len(names(catalog.event_types))], 2.0) for names in (x_names, y_names))
    context = (tf.ones([3, 4]), tf.ones([3, 1], tf.int32))
    standard = Gaussian(tf.zeros([3, INTENT_WIDTH]), tf.zeros([3, INTENT_WIDTH]))
    for found in (intent.prior(x, *context), intent.encoder(tf.concat([x, y], 1), *context)):
        assert max(kl_divergence(found, standard)) < 0.02


def test_z_is_narrower_than_y_for_a_log_with_one_event_type():
    assert len(y_names(["click"])) > INTENT_WIDTH
