"""The training objective, L = L_rec − λ · ELBO, plus the behaviour head's where there is one."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_recommenders as tfrs

from intentrec.models.batches import Actions, Batch
from intentrec.models.behaviour_head import Query
from intentrec.models.correction import importance_weight, reinforce_loss
from intentrec.models.intent import IntentLosses
from intentrec.models.pairwise import Rivals, log_preference
from intentrec.models.ranker import Decision, Ranker
from intentrec.models.softmax import Vectors, log_probability
from intentrec.models.surprise import KINDS
from intentrec.schemas.config import ModelConfig

FIGURES = ["policy_loss", "behaviour_loss", "elbo", "kl", *KINDS]
# The corrected gradient vanishes wherever π nears 0 or 1, so a noisy step could trap the policy
# there. This much of the uncorrected loss pulls it back.
_ANCHOR = 0.05
_PLAIN = ModelConfig(correction="none")


class Losses(NamedTuple):
    recommendation: tf.Tensor
    behaviour: tf.Tensor
    elbo: tf.Tensor
    kl: tf.Tensor  # [N]
    intent: tf.Tensor
    penalty: tf.Tensor


class Logged(NamedTuple):
    """What the behaviour head makes of a batch. The first two are [A]."""

    log_behaviour: tf.Tensor  # log β: as logged, or else as estimated.
    advantage: tf.Tensor  # R less its baseline, weighed as `Actions.weight` is.
    loss: tf.Tensor


class Reinforce(tfrs.Model):
    """Trains a `Ranker` on batches.

    A corrected one takes its scale from the log's `mean_return`, and never from a batch. A batch
    has timelines of one length, so its own mean would hide what makes users stay or leave.
    """

    def __init__(self, policy: Ranker, mean_return: float = 1) -> None:
        super().__init__()
        self.policy, self._mean_return = policy, mean_return
        self._tally = tf.Variable(
            tf.zeros([2, len(FIGURES)]),
            trainable=False,
            synchronization=tf.VariableSynchronization.ON_READ,
            aggregation=tf.VariableAggregation.SUM,
        )

    def compute_loss(self, inputs: Batch, training: bool = False) -> tf.Tensor:
        losses = self.losses_of(inputs, training)
        returns, actions, known = map(
            tf.reduce_sum, (inputs.actions.weight, inputs.actions.count, inputs.y_known)
        )
        kinds = tf.concat([inputs.y_known[:, None], inputs.y_known[:, None] * inputs.kinds], 1)
        sums = [losses.recommendation * returns, losses.behaviour * actions, losses.elbo * known]
        sums = tf.concat([sums, tf.linalg.matvec(kinds, losses.kl, transpose_a=True)], 0)
        weights = tf.concat([[returns, actions, known], tf.reduce_sum(kinds, 0)], 0)
        self._tally.assign_add(tf.stack([sums, weights]))
        latent = self.policy.settings.elbo_weight * losses.intent
        total = losses.recommendation + losses.behaviour + latent + losses.penalty
        return total / tf.distribute.get_strategy().num_replicas_in_sync  # They add up gradients.

    def take_tally(self) -> np.ndarray:
        """Each of FIGURES since the last call: a row of weighted sums, and one of their weights."""
        tally = self._tally.numpy()
        self._tally.assign(np.zeros_like(tally))
        return tally

    def losses_of(self, batch: Batch, training: bool) -> Losses:
        log_policy, decision, penalty = self.log_policy(batch, training)
        logged = self.logged(batch, decision)
        recommendation = reinforce_loss(
            log_policy, logged.log_behaviour, logged.advantage, self.policy.settings
        )
        if self.policy.settings.corrects:
            recommendation += _ANCHOR * reinforce_loss(log_policy, 0, batch.actions.weight, _PLAIN)
            recommendation /= 2 * self._mean_return * tf.reduce_sum(batch.actions.count)
        else:
            recommendation /= tf.reduce_sum(batch.actions.weight)
        intent, prior = self.policy.intent, decision.prior
        if intent is None or prior is None:
            latent = IntentLosses(tf.zeros([]), 0 * batch.y_known, tf.zeros([]))
        else:
            latent = intent.losses_of(batch.moments, prior)
        return Losses(recommendation, logged.loss, latent.elbo, latent.kl, latent.total, penalty)

    def log_policy(self, batch: Batch, training: bool) -> tuple[tf.Tensor, Decision, tf.Tensor]:
        """log π(a|s) of each action, or what the pairwise loss has in its place, and a penalty."""
        policy, negatives = self.policy, batch.negatives
        history, chosen, sampled = policy.items.look_up(
            batch.inputs.item, batch.actions.item, (batch.rivals or negatives).item
        )
        shape = [tf.size(negatives.snapshot), policy.noise_width]
        # Validation scores are compared with one another, so they all get the same draw.
        noise = tf.random.normal(shape) if training else tf.random.stateless_normal(shape, [0, 0])
        decision = policy(batch.inputs, history, noise, training=training)
        vectors = Vectors(chosen, sampled, policy.trends)
        penalty = policy.penalty(batch.inputs, chosen, sampled)
        if batch.rivals:
            return (
                _pairwise(batch.actions, batch.rivals, decision.query, vectors),
                decision,
                penalty,
            )
        return log_probability(batch, decision.query, vectors, decision), decision, penalty

    def logged(self, batch: Batch, decision: Decision) -> Logged:
        head, actions = self.policy.behaviour_head, batch.actions
        if head is None:
            return Logged(tf.zeros_like(actions.weight), actions.weight, tf.zeros([]))
        query, log_value = head(decision.state, batch.inputs.x)
        chosen, sampled = head.items.look_up(actions.item, batch.negatives.item)
        estimated = log_probability(batch, query, Vectors(chosen, sampled, head.trends))
        log_value = tf.gather(log_value, actions.request)
        baseline = self._mean_return * actions.count * tf.exp(log_value)
        misfit = (baseline - actions.weight * log_value) / self._mean_return  # Poisson's.
        loss = tf.reduce_sum(misfit - actions.count * estimated) / tf.reduce_sum(actions.count)
        return Logged(
            tf.where(actions.propensity > 0, tf.math.log(actions.propensity), estimated),
            actions.weight - baseline,
            loss,
        )

    def judge(self, batch: Batch) -> tf.Tensor:
        """Sums from which `stopping` scores held-out batches: [A, 4] of a numerator, its
        denominator, the baseline and the count."""
        log_policy, decision, _ = self.log_policy(batch, training=False)
        actions, settings = batch.actions, self.policy.settings
        ratio, logged = [actions.weight * log_policy, actions.weight], self.logged(batch, decision)
        if settings.corrects:
            weight = importance_weight(log_policy, logged.log_behaviour, settings.weight_cap)
            ratio = [weight * logged.advantage, weight * actions.count]
        return tf.stack([*ratio, actions.weight - logged.advantage, actions.count], 1)


def _pairwise(actions: Actions, rivals: Rivals, query: Query, vectors: Vectors) -> tf.Tensor:
    asking = tf.gather(query.vector, actions.request)
    chosen = tf.concat([vectors.chosen, vectors.trends(actions.trend)], 1)
    others = tf.concat([vectors.sampled, vectors.trends(rivals.trend)], 2)
    scores = tf.reduce_sum(asking * chosen, 1), tf.reduce_sum(asking[:, None] * others, 2)
    return log_preference(*scores, rivals.share)
