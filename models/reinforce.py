"""The training objective, L = L_rec − λ · ELBO."""

from typing import NamedTuple

import tensorflow as tf
import tensorflow_recommenders as tfrs
import tf_keras as keras

from intentrec.models.batches import Batch
from intentrec.models.history import pick
from intentrec.models.intent import INTENT_WIDTH, Gaussian, elbo, kl_divergence
from intentrec.models.log_sums import log_sum_exp, segment_log_sum_exp
from intentrec.models.negatives import Negatives
from intentrec.models.policy import Decision, Policy
from intentrec.models.trends import TREND_WIDTH


def reinforce_loss(log_policy: tf.Tensor, returns: tf.Tensor) -> tf.Tensor:
    """L_rec, whose gradient is −Σ R · ∇log π(a|s), divided by Σ R so that R's unit cancels."""
    return -tf.reduce_sum(returns * log_policy) / tf.reduce_sum(returns)


class Losses(NamedTuple):
    recommendation: tf.Tensor
    elbo: tf.Tensor
    kl: tf.Tensor


class Reinforce(tfrs.Model):
    """Trains a `Policy` on batches."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy
        self.means = {name: keras.metrics.Mean(name) for name in ("policy_loss", "elbo", "kl")}

    def compute_loss(self, inputs: Batch, training: bool = False) -> tf.Tensor:
        losses = self.losses_of(inputs, training)
        self.means["policy_loss"].update_state(
            losses.recommendation, tf.reduce_sum(inputs.actions.weight)
        )
        self.means["elbo"].update_state(losses.elbo, tf.reduce_sum(inputs.y_known))
        self.means["kl"].update_state(losses.kl, tf.reduce_sum(inputs.y_known))
        return losses.recommendation - self.policy.settings.elbo_weight * losses.elbo

    def losses_of(self, batch: Batch, training: bool) -> Losses:
        log_policy, prior = self.log_policy(batch, training)
        recommendation = reinforce_loss(log_policy, batch.actions.weight)
        intent, inputs = self.policy.intent, batch.inputs
        if intent is None or prior is None:
            return Losses(recommendation, tf.zeros([]), tf.zeros([]))
        posterior = intent.encoder(tf.concat([inputs.x, batch.y], 1), inputs.clock, inputs.context)
        likelihood = intent.decoder(posterior.sample(tf.random.normal(tf.shape(posterior.mean))))
        share = batch.y_known / tf.maximum(tf.reduce_sum(batch.y_known), 1)
        return Losses(
            recommendation,
            elbo=tf.reduce_sum(share * elbo(batch.y, likelihood, posterior, prior)),
            kl=tf.reduce_sum(share * kl_divergence(posterior, prior)),
        )

    def log_policy(self, batch: Batch, training: bool) -> tuple[tf.Tensor, Gaussian | None]:
        """log π(a|s) of each action, by a sampled softmax, and the prior over each request's z."""
        policy, actions, negatives = self.policy, batch.actions, batch.negatives
        history, chosen, sampled = policy.items.look_up(
            batch.inputs.item, actions.item, negatives.item
        )
        requests = tf.size(negatives.snapshot)
        shape = [requests, INTENT_WIDTH]
        # Validation scores are compared with one another, so they all get the same draw.
        noise = tf.random.normal(shape) if training else tf.random.stateless_normal(shape, [0, 0])
        decision = policy(batch.inputs, history, noise, training=training)

        sampled_logits = self._sampled_logits(decision, negatives, sampled)
        query = tf.gather(tf.concat([decision.user, decision.trend], 1), actions.request)
        chosen_logits = tf.reduce_sum(
            query * tf.concat([chosen, policy.trends(actions.trend)], 1), 1
        )
        is_unseen = actions.position < 0
        unseen = segment_log_sum_exp(
            chosen_logits, tf.where(is_unseen, actions.request, -1), requests
        )
        everything = [sampled_logits, unseen[:, None], decision.repeat_logits, decision.vote_logits]
        log_total = log_sum_exp(tf.concat(everything, 1))

        repeat_logits = pick(
            decision.repeat_logits, actions.request, tf.maximum(actions.position, 0)
        )
        voted, vote = actions.votes[:, 0], actions.votes[:, 1]
        vote_logits = pick(decision.vote_logits, tf.gather(actions.request, voted), vote)
        count = tf.size(actions.item)
        log_own = segment_log_sum_exp(
            tf.concat([tf.where(is_unseen, chosen_logits, repeat_logits), vote_logits], 0),
            tf.concat([tf.range(count), voted], 0),
            count,
        )
        return log_own - tf.gather(log_total, actions.request), decision.prior

    def _sampled_logits(
        self, decision: Decision, negatives: Negatives, vectors: tf.Tensor
    ) -> tf.Tensor:
        """[N, M]. Each snapshot's trends get dimensions of their own, so one product serves."""
        snapshots = tf.shape(negatives.trend)[0]
        by_item = tf.transpose(negatives.trend, [1, 0, 2])
        trends = self.policy.trends(tf.reshape(by_item, [-1, by_item.shape[2]]))
        own = tf.one_hot(negatives.snapshot, snapshots)[:, :, None] * decision.trend[:, None]
        query = tf.concat([decision.user, tf.reshape(own, [-1, snapshots * TREND_WIDTH])], 1)
        vectors = tf.concat([vectors, tf.reshape(trends, [-1, snapshots * TREND_WIDTH])], 1)
        return tf.matmul(query, vectors, transpose_b=True) + negatives.offset
