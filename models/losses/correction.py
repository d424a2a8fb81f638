"""L_rec: REINFORCE with the top-K off-policy correction of Chen et al. (2019)."""

import math

import tensorflow as tf

from intentrec.schemas.config import ModelConfig


def importance_weight(log_policy: tf.Tensor, log_behaviour: tf.Tensor, cap: float) -> tf.Tensor:
    """Returns the capped importance weight min(π/β, c), as float [A].

    Args:
      log_policy: float [A], log π of each action.
      log_behaviour: float [A], log β of each action.
      cap: c, the largest weight allowed.
    """
    return tf.exp(tf.minimum(log_policy - log_behaviour, math.log(cap)))


def top_k_multiplier(log_policy: tf.Tensor, k: int) -> tf.Tensor:
    """Returns λ_K = K(1 − π)^(K − 1), which nears 0 for an item that is sure to be in the slate.

    Args:
      log_policy: float [A], log π of each action.
      k: K, the number of items in a slate.
    """
    return k * tf.maximum(1 - tf.exp(log_policy), 0) ** (k - 1)


def reinforce_loss(
    log_policy: tf.Tensor, log_behaviour: tf.Tensor, returns: tf.Tensor, settings: ModelConfig
) -> tf.Tensor:
    """Returns a scalar whose gradient is −Σ min(π/β, c) · λ_K/K · R · ∇log π.

    Args:
      log_policy: float [A], log π of each action.
      log_behaviour: float [A], log β of each action. Only a correction reads it.
      returns: float [A], R, from which a baseline may have been subtracted.
      settings: the model's settings, which choose the correction factors that apply.
    """
    weight = returns
    if settings.correction == "top_k":
        weight *= top_k_multiplier(log_policy, settings.slate_size) / settings.slate_size
    if settings.corrects:
        weight *= importance_weight(log_policy, log_behaviour, settings.weight_cap)
    return -tf.reduce_sum(tf.stop_gradient(weight) * log_policy)
