"""The training objective, L = L_rec − λ · ELBO, plus the behaviour head's where there is one."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_recommenders as tfrs

from intentrec.models.data.batches import Batch
from intentrec.models.layers.intent import IntentLosses
from intentrec.models.losses.objectives import Objective
from intentrec.models.losses.pairwise import pairwise_log_likelihood
from intentrec.models.losses.softmax import Scores, Vectors, score_actions
from intentrec.models.metrics.surprise import KINDS
from intentrec.models.networks.ranker import Decision, Ranker

FIGURES = ["policy_loss", "behaviour_loss", "elbo", "kl", *KINDS]


class Losses(NamedTuple):
    """The parts of a batch's loss. All but `kl` are scalars."""

    recommendation: tf.Tensor
    behaviour: tf.Tensor
    elbo: tf.Tensor
    kl: tf.Tensor  # [N]
    intent: tf.Tensor
    penalty: tf.Tensor


class Reinforce(tfrs.Model):
    """Trains a model on batches, and keeps a tally of its losses.

    Args:
      policy: the model.
      objective: gives its recommendation loss.
    """

    def __init__(self, policy: Ranker, objective: Objective) -> None:
        super().__init__()
        self.policy, self.objective = policy, objective
        self._tally = tf.Variable(
            tf.zeros([2, len(FIGURES)]),
            trainable=False,
            synchronization=tf.VariableSynchronization.ON_READ,
            aggregation=tf.VariableAggregation.SUM,
        )

    def compute_loss(self, inputs: Batch, training: bool = False) -> tf.Tensor:
        losses = self.losses_of(inputs, training)
        returns, actions, known = map(
            tf.reduce_sum, (tf.abs(inputs.actions.weight), inputs.actions.count, inputs.y_known)
        )
        kinds = tf.concat([inputs.y_known[:, None], inputs.y_known[:, None] * inputs.kinds], 1)
        sums = [losses.recommendation * returns, losses.behaviour * actions, losses.elbo * known]
        sums = tf.concat([sums, tf.linalg.matvec(kinds, losses.kl, transpose_a=True)], 0)
        weights = tf.concat([[returns, actions, known], tf.reduce_sum(kinds, 0)], 0)
        self._tally.assign_add(tf.stack([sums, weights]))
        latent = self.policy.settings.elbo_weight * losses.intent
        total = losses.recommendation + losses.behaviour + latent + losses.penalty
        # The replicas' gradients are summed, so dividing here makes that a mean.
        return total / tf.distribute.get_strategy().num_replicas_in_sync

    def take_tally(self) -> np.ndarray:
        """Returns and resets the tally [2, FIGURES]: a row of weighted sums, then their weights."""
        tally = self._tally.numpy()
        self._tally.assign(np.zeros_like(tally))
        return tally

    def losses_of(self, batch: Batch, training: bool) -> Losses:
        """Returns the parts of the loss on `batch`. `training` turns on dropout and fresh noise."""
        scores, decision, penalty = self.run_policy(batch, training)
        terms = self.objective.terms(self.policy, batch, decision, scores)
        intent, prior = self.policy.intent, decision.prior
        if intent is None or prior is None:
            latent = IntentLosses(tf.zeros([]), 0 * batch.y_known, tf.zeros([]))
        else:
            latent = intent.losses_of(batch.moments, prior)
        return Losses(
            terms.loss, terms.behaviour_loss, latent.elbo, latent.kl, latent.total, penalty
        )

    def run_policy(self, batch: Batch, training: bool) -> tuple[Scores, Decision, tf.Tensor]:
        """Runs the model on a batch.

        Args:
          batch: the requests and their A actions.
          training: whether to apply dropout and draw fresh noise.

        Returns:
          The actions' scores, the decision, and the model's penalty. Under the pairwise loss, the
          scores are its log-likelihood.
        """
        policy, negatives = self.policy, batch.negatives
        history, chosen, sampled = policy.items.look_up(
            batch.inputs.item,
            batch.actions.item,
            (batch.pairs or negatives).item,
            training=training,
        )
        shape = [tf.size(negatives.snapshot), policy.noise_width]
        # Validation scores are compared with one another, so they all get the same draw.
        noise = tf.random.normal(shape) if training else tf.random.stateless_normal(shape, [0, 0])
        decision = policy(batch.inputs, history, noise, training=training)
        vectors = Vectors(chosen, sampled, policy.trends)
        penalty = policy.penalty(batch.inputs, batch.actions.item, chosen, sampled)
        if batch.pairs:
            fit = pairwise_log_likelihood(batch.actions, batch.pairs, decision.query, vectors)
            scores = Scores(fit, fit)
        else:
            scores = score_actions(batch, decision.query, vectors, decision)
        return scores, decision, penalty

    def validate(self, batch: Batch) -> tf.Tensor:
        """Returns [A, 2]: each action's part in the validation score, and its weight there."""
        scores, decision, _ = self.run_policy(batch, training=False)
        terms = self.objective.terms(self.policy, batch, decision, scores)
        return tf.stack([terms.fit, terms.weight], 1)
