"""L_rec: REINFORCE with the top-K off-policy correction of Chen et al. (2019)."""

import math

import tensorflow as tf

from intentrec.schemas.config import ModelConfig


def importance_weight(log_policy: tf.Tensor, log_behaviour: tf.Tensor, cap: float) -> tf.Tensor:
    """min(π/β, c)."""
    return tf.exp(tf.minimum(log_policy - log_behaviour, math.log(cap)))


def top_k_multiplier(log_policy: tf.Tensor, k: int) -> tf.Tensor:
    """λ_K = K(1 − π)^(K − 1): an item that is sure to be in the slate gains nothing more."""
    return k * tf.maximum(1 - tf.exp(log_policy), 0) ** (k - 1)


def reinforce_loss(
    log_policy: tf.Tensor, log_behaviour: tf.Tensor, returns: tf.Tensor, settings: ModelConfig
) -> tf.Tensor:
    """Its gradient is −Σ min(π/β, c) · λ_K/K · R · ∇log π.

    Each tensor is [A]. `returns` may have had a baseline taken off.
    """
    weight = returns
    if settings.correction == "top_k":
        weight *= top_k_multiplier(log_policy, settings.slate_size) / settings.slate_size
    if settings.corrects:
        weight *= importance_weight(log_policy, log_behaviour, settings.weight_cap)
    return -tf.reduce_sum(tf.stop_gradient(weight) * log_policy)
