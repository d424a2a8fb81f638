"""What training optimises.

An objective owns its loss, the score that training stops on, and what the Gate compares.
"""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, override

import numpy as np
import tensorflow as tf
import tensorflow_recommenders as tfrs

from intentrec.models.data.batches import Batch
from intentrec.models.layers.rates import SHARPNESS
from intentrec.models.losses.correction import reinforce_loss
from intentrec.models.losses.softmax import Scores, Vectors, score_actions
from intentrec.models.networks.ranker import Decision, Ranker
from intentrec.schemas.config import ModelConfig

# Beside the reward model's loss. At ten times this, its noise cost accuracy on a real log.
_REINFORCE_WEIGHT = 0.01


class Terms(NamedTuple):
    """A batch's two scalar losses. The validation score is Σ `fit` / Σ `weight`, each [A]."""

    loss: tf.Tensor
    behaviour_loss: tf.Tensor
    fit: tf.Tensor
    weight: tf.Tensor


class Objective(tfrs.tasks.Task):
    """Imitates the log's choices, weighted by their return. It suits a log of what users chose.

    Args:
      settings: the model's settings, with `auto` resolved.
    """

    judged_by: Literal["accuracy", "return"] = "accuracy"  # What the Gate compares.
    learns_unrewarded = False  # Whether an action that returns nothing is a training target.
    validation_events = (4_000, 30_000)  # Validation takes 2% of the log, within these bounds.
    least_gain = 0.01  # In nats. A check that gains less is not worth its time.
    reported_loss = "policy_loss"

    def __init__(self, settings: ModelConfig) -> None:
        self.settings = settings

    def calibrate(
        self, batches: Iterable[Batch], mean_reward: float, pool: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        """Takes the scale of the log's rewards, if it needs one.

        Args:
          batches: a sample of the training batches.
          mean_reward: the catalogue's, for a sample that holds no reward.
          pool: averages an array over the training workers.
        """

    def terms(self, model: Ranker, batch: Batch, decision: Decision, scores: Scores) -> Terms:
        """Computes a batch's losses and validation terms.

        Args:
          model: the model being trained.
          batch: the requests and their A actions.
          decision: the model's output for the requests.
          scores: what that gives each action.
        """
        weight, log_policy = batch.actions.weight, scores.log_probability
        # An action with a negative return raises the chance of not taking it. Lowering log π
        # itself would have no limit.
        log_not = tf.math.log1p(-0.999 * tf.exp(tf.minimum(log_policy, 0)))
        fit, size = tf.where(weight > 0, weight * log_policy, -weight * log_not), tf.abs(weight)
        return Terms(-tf.reduce_sum(fit) / tf.reduce_sum(size), tf.zeros([]), fit, size)


class CorrectedObjective(Objective):
    """Maximises the policy's return, from what another policy showed.

    REINFORCE alone learns too slowly from such a log: most actions have no reward, and the
    importance weights add noise. So the policy's logits also predict each action's reward.
    """

    judged_by = "return"
    learns_unrewarded = True
    validation_events = (60_000, 60_000)  # The slice is large because few events have a reward.
    least_gain = 0.001
    reported_loss = "behaviour_loss"  # The policy's loss has a gradient, but no meaningful value.
    # Means over the whole log. A batch holds timelines of one length, so its own mean would hide
    # what makes users stay or leave.
    mean_reward = mean_return = 1.0

    @override
    def calibrate(
        self, batches: Iterable[Batch], mean_reward: float, pool: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        columns = [(a.reward, a.weight, a.count) for a in (batch.actions for batch in batches)]
        reward, returns, count = pool(np.concatenate(columns, 1).clip(0).sum(1))
        self.mean_reward = float(reward / count) or float(mean_reward) or 1
        self.mean_return = max(float(returns / count), self.mean_reward)

    @override
    def terms(self, model: Ranker, batch: Batch, decision: Decision, scores: Scores) -> Terms:
        actions, total = batch.actions, tf.reduce_sum(batch.actions.count)
        log_behaviour, baseline, behaviour_loss = self.logging_policy(model, batch, decision)
        advantage = (actions.weight - baseline) / self.mean_return
        loss = reinforce_loss(scores.log_probability, log_behaviour, advantage, self.settings)

        assert model.places
        log_rate = scores.logit / SHARPNESS + tf.gather(decision.level, actions.request)
        log_rate += model.places(actions.place)
        fit = poisson_fit(log_rate, actions.reward / self.mean_reward, actions.count)
        loss = (_REINFORCE_WEIGHT * loss - tf.reduce_sum(fit)) / total
        return Terms(loss, behaviour_loss, fit, actions.count)

    def logging_policy(
        self, model: Ranker, batch: Batch, decision: Decision
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Runs the behaviour head. The arguments are as in `terms`.

        Returns:
          log β [A], as logged or else estimated; the baseline [A]; and the head's scalar loss.
        """
        head, actions = model.behaviour_head, batch.actions
        assert head
        query, log_value = head(decision.state, batch.inputs.x)
        chosen, sampled = head.items.look_up(actions.item, batch.negatives.item)
        estimated = score_actions(batch, query, Vectors(chosen, sampled, head.trends))[0]
        log_value = tf.gather(log_value, actions.request)
        fit = poisson_fit(log_value, actions.weight / self.mean_return, actions.count)
        loss = -tf.reduce_sum(fit + actions.count * estimated) / tf.reduce_sum(actions.count)
        baseline = self.mean_return * actions.count * tf.exp(log_value)
        is_logged = actions.propensity > 0
        return tf.where(is_logged, tf.math.log(actions.propensity), estimated), baseline, loss


def poisson_fit(log_rate: tf.Tensor, reward: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """The log-likelihood of `reward` over `count` actions, but for a constant. Each is [A].

    Rewards are in units of their mean. A negative one counts as the further actions with no reward
    that it would take to lose as much.
    """
    # Far above the mean the rate grows linearly, so that one wild logit cannot swamp a step.
    capped = tf.minimum(log_rate, 6.0)
    rate = tf.exp(capped) * (1 + log_rate - capped)
    return tf.maximum(reward, 0) * log_rate - (count + tf.maximum(-reward, 0)) * rate


def objective_of(settings: ModelConfig, has_logging_policy: bool) -> Objective:
    """Returns the objective that the settings call for.

    Args:
      settings: the model's settings.
      has_logging_policy: whether the log records what was shown, which resolves `auto`.
    """
    settings = settings.settled(has_logging_policy)
    return (CorrectedObjective if settings.corrects else Objective)(settings)
