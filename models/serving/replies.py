"""From candidates and their logits to the places of a reply."""

import tensorflow as tf

from intentrec.models.serving.requests import uniform
from intentrec.models.serving.state import EXCLUDED
from intentrec.schemas.config import ServingConfig

EXPLORED = 500  # Sampling draws from the best k + EXPLORED eligible items.


def leave_room(
    seen_logits: tf.Tensor, unseen_logits: tf.Tensor, settings: ServingConfig
) -> tf.Tensor:
    """Excludes the weakest items of the history where they would crowd out everything new.

    Args:
      seen_logits: float [B, T], the logits of the history's items.
      unseen_logits: float [B, M], the logits of the other candidates.
      settings: gives k, and the share of places that is kept for unseen items.

    Returns:
      `seen_logits`, with −∞ for the excluded items.
    """
    unseen = tf.reduce_sum(tf.cast(unseen_logits > EXCLUDED, tf.int32), 1, keepdims=True)
    room = settings.k - tf.minimum(unseen, int(settings.k * settings.unseen_share))
    rank = tf.argsort(tf.argsort(seen_logits, direction="DESCENDING", stable=True))
    return tf.where(rank < room, seen_logits, EXCLUDED)


def best(names: tf.Tensor, logits: tf.Tensor, k: tf.Tensor | int) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the ids and logits [B, k] of each row's top items, padded with "" and −∞.

    Args:
      names: string [B, M], the candidates' ids.
      logits: float [B, M], which is −∞ for an excluded candidate.
      k: how many to return.
    """
    logits, places = tf.math.top_k(tf.pad(logits, [[0, 0], [0, k]], constant_values=EXCLUDED), k)
    names = tf.gather(names, tf.minimum(places, tf.shape(names)[1] - 1), batch_dims=1)
    return tf.where(logits > EXCLUDED, names, ""), logits


def falling_scores(logits: tf.Tensor, is_ranked: tf.Tensor) -> tf.Tensor:
    """Returns scores [B, K] in which each sampled or padded place is 1 below the one before it.

    Args:
      logits: float [B, K], in descending order.
      is_ranked: bool [B, K], the leading places, which keep their logit as their score.
    """
    first = tf.where(logits[:, :1] > EXCLUDED, logits[:, :1], 0.0)
    lowest = tf.reduce_min(tf.where(is_ranked, logits, first), 1, keepdims=True)
    return tf.where(is_ranked, logits, lowest - tf.cumsum(tf.cast(~is_ranked, tf.float32), 1))


def pool_size(k: tf.Tensor, explore: tf.Tensor) -> tf.Tensor:
    """Returns how many candidates [B] each row needs, which is more than `k` if it explores."""
    return k + EXPLORED * tf.cast(explore > 0, tf.int32)


def fill_places(
    names: tf.Tensor, logits: tf.Tensor, k: tf.Tensor, explore: tf.Tensor, key: tf.Tensor
) -> dict[str, tf.Tensor]:
    """Keeps each row's best k − explore, and samples the rest without replacement.

    Sorting by logit plus Gumbel noise is the same as drawing one place after another.

    Args:
      names: string [B, M], the candidates' ids.
      logits: float [B, M], which is −∞ for an excluded candidate.
      k: int32 [B], how many places to fill.
      explore: int32 [B], how many of the last places to sample.
      key: string [B], which seeds the draws.

    Returns:
      `item_ids`, `scores` and `propensities`, each [B, the largest k].
    """
    pool, width = pool_size(k, explore), tf.reduce_max(k)
    names, logits = best(names, logits, tf.maximum(tf.reduce_max(pool), 1))
    place = tf.range(tf.shape(names)[1])
    is_real = (logits > EXCLUDED) & (place < pool[:, None])
    is_fixed = is_real & (place < (k - explore)[:, None])
    drawable = tf.cast(tf.where(is_real & ~is_fixed, logits, EXCLUDED), tf.float64)
    perturbed = drawable - tf.math.log(-tf.math.log(uniform(key, names)))
    order = tf.math.top_k(tf.where(is_fixed, tf.float64.max, perturbed), tf.size(place)).indices
    names, drawable = (tf.gather(values, order, batch_dims=1) for values in (names, drawable))

    weight = tf.exp(drawable - tf.reduce_max(drawable, 1, keepdims=True))
    chance = tf.cast(weight / tf.cumsum(weight, 1, reverse=True), tf.float32)
    is_shown = is_real & (place < k[:, None])
    reply = {
        "item_ids": tf.where(is_shown, names, ""),
        "scores": falling_scores(logits, is_fixed),
        "propensities": tf.where(is_shown & ~is_fixed, chance, 0.0),
    }
    return {name: values[:, :width] for name, values in reply.items()}
