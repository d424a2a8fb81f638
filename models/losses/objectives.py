"""What training optimises.

An objective owns its loss, its stopping rule and what the Gate compares.
Everything that depends on whether a policy is corrected asks its objective.
"""

from typing import Literal, NamedTuple, override

import tensorflow as tf
import tensorflow_recommenders as tfrs

from intentrec.models.data.batches import Batch
from intentrec.models.losses.correction import importance_weight, reinforce_loss
from intentrec.models.losses.softmax import Vectors, log_probability
from intentrec.models.metrics.intervals import Ratio
from intentrec.models.networks.ranker import Decision, Ranker
from intentrec.schemas.config import ModelConfig

_LEAST_GAIN = 0.01  # In nats. A check that gains less is not worth its time.
# The corrected gradient vanishes wherever π nears 0 or 1, so a noisy step could trap the policy
# there. This much of the uncorrected loss pulls it back.
_ANCHOR = 0.05


class Terms(NamedTuple):
    """A batch's two scalar losses, and three [A] tensors that are summed for validation."""

    loss: tf.Tensor
    behaviour_loss: tf.Tensor
    numerator: tf.Tensor
    denominator: tf.Tensor
    baseline: tf.Tensor


class Objective(tfrs.tasks.Task):
    """Imitates the log's choices, weighted by their return. It suits a log of what users chose.

    Args:
      settings: the model's settings, with `auto` resolved.
    """

    judged_by: Literal["accuracy", "return"] = "accuracy"  # What the Gate compares.
    learns_unrewarded = False  # Whether an action that returns nothing is a training target.
    validation_events = (4_000, 30_000)  # Validation takes 2% of the log, within these bounds.
    patience = 1  # Training stops after this many whole-pass checks in a row without a gain.
    reported_loss = "policy_loss"

    def __init__(self, settings: ModelConfig) -> None:
        self.settings = settings
        self.mean_return = 1.0  # The mean return of the log's actions. `Training` sets it.

    def terms(
        self, model: Ranker, batch: Batch, decision: Decision, log_policy: tf.Tensor
    ) -> Terms:
        """Computes a batch's losses and validation terms.

        Args:
          model: the model being trained.
          batch: the requests and their A actions.
          decision: the model's output for the requests.
          log_policy: float [A], log π of each action.
        """
        weight = batch.actions.weight
        loss = reinforce_loss(log_policy, 0, weight, self.settings) / tf.reduce_sum(weight)
        return Terms(loss, tf.zeros([]), weight * log_policy, weight, tf.zeros_like(weight))

    def compare(self, gain: Ratio) -> tuple[bool, bool]:
        """Returns whether to keep the new weights, and whether they gained enough to train on.

        Args:
          gain: this check's validation score minus the best so far.
        """
        return gain.value > 0, gain.value > _LEAST_GAIN

    def validation_figure(self, score: float, baseline: float) -> dict[str, float]:
        """Returns a validation check's figure under the name that is reported.

        Args:
          score: the sum of the numerators over the sum of the denominators.
          baseline: the mean baseline per action, which a corrected score has had subtracted.
        """
        return {"validation_loss": -score}


class CorrectedObjective(Objective):
    """Maximises the policy's return, as estimated from what another policy showed."""

    judged_by = "return"
    learns_unrewarded = True
    # The slice is large because few events add anything to the estimate.
    validation_events = (60_000, 60_000)
    patience = 2
    reported_loss = "behaviour_loss"  # The policy's loss has a gradient, but no meaningful value.

    @override
    def terms(
        self, model: Ranker, batch: Batch, decision: Decision, log_policy: tf.Tensor
    ) -> Terms:
        actions, settings = batch.actions, self.settings
        log_behaviour, baseline, behaviour_loss = self.logging_policy(model, batch, decision)
        advantage = actions.weight - baseline
        loss = reinforce_loss(log_policy, log_behaviour, advantage, settings)
        loss -= _ANCHOR * tf.reduce_sum(actions.weight * log_policy)
        # The loss is scaled by the whole log's mean return. A batch holds timelines of one length,
        # so dividing by its own mean would hide what makes users stay or leave.
        loss /= 2 * self.mean_return * tf.reduce_sum(actions.count)
        weight = importance_weight(log_policy, log_behaviour, settings.weight_cap)
        return Terms(loss, behaviour_loss, weight * advantage, weight * actions.count, baseline)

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
        estimated = log_probability(batch, query, Vectors(chosen, sampled, head.trends))
        log_value = tf.gather(log_value, actions.request)
        baseline = self.mean_return * actions.count * tf.exp(log_value)
        misfit = (baseline - actions.weight * log_value) / self.mean_return  # A Poisson loss.
        loss = tf.reduce_sum(misfit - actions.count * estimated) / tf.reduce_sum(actions.count)
        is_logged = actions.propensity > 0
        return tf.where(is_logged, tf.math.log(actions.propensity), estimated), baseline, loss

    @override
    def compare(self, gain: Ratio) -> tuple[bool, bool]:
        """The estimate is noisy, so later weights must win by their standard error."""
        return gain.value > gain.error, gain.value > gain.error

    @override
    def validation_figure(self, score: float, baseline: float) -> dict[str, float]:
        return {"validation_return": score + baseline}


def objective_of(settings: ModelConfig, has_logging_policy: bool) -> Objective:
    """Returns the objective that the settings call for.

    Args:
      settings: the model's settings.
      has_logging_policy: whether the log records what was shown, which resolves `auto`.
    """
    settings = settings.settled(has_logging_policy)
    return (CorrectedObjective if settings.corrects else Objective)(settings)
