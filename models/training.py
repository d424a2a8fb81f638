"""The training loops: one that stops early on held-out events, and one of a set length."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
import tf_keras as keras

from intentrec.models.averaging import MovingAverage
from intentrec.models.batches import Batch, BatchMaker
from intentrec.models.checkpoint import Checkpoint
from intentrec.models.feed import RAW_BATCH, Feed
from intentrec.models.optimizer import make_optimizer
from intentrec.models.policy import Policy
from intentrec.models.reinforce import Reinforce
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.config import Config
from intentrec.schemas.split import TICKS

_STEPS_PER_PASS = 60  # A small log gets smaller batches, so that a pass has this many steps.
_SMALLEST_BATCH = 64
_STEPS_PER_CHECK = (20, 400)  # A pass, within these bounds.
# An hour's batches all push the same few items, whose vectors overshoot at the full rate.
_WARM_PACE = 0.5
_LEAST_GAIN = 0.01  # In nats. A check that gains less is not worth its time.

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    steps: int  # Up to the weights that were kept.
    stopped_by: str
    kl: float


class Training:
    """A new policy, ready to learn the examples in `paths` with the weights `recency` by tick.

    A warm round gives the `warm_batch_size` that its checkpoint was trained with. Smaller batches
    would make steps that the optimisers' state is not scaled for. Its examples were drawn by
    `recency`, and so all count the same.
    """

    def __init__(
        self,
        catalog: Catalog,
        config: Config,
        paths: Sequence[str],
        recency: np.ndarray,
        warm_batch_size: int = 0,
    ) -> None:
        keras.utils.set_random_seed(config.seed)
        self._settings, self._ticks = config.training, catalog.ticks
        weights = np.ones(TICKS) if warm_batch_size else recency
        feed = Feed(paths, catalog.ticks, weights)
        least = max(_SMALLEST_BATCH, warm_batch_size)
        wanted = max(int(feed.requests_per_pass // _STEPS_PER_PASS), least)
        self.batch_size = batch_size = min(wanted, self._settings.batch_size)
        self.steps_per_pass = math.ceil(feed.requests_per_pass / batch_size)
        self.batches = BatchMaker(catalog, recency, weights, config.model)
        self._prepare = tf.function(self.batches, input_signature=RAW_BATCH, autograph=False)
        raw = feed.endless(batch_size, np.random.default_rng(config.seed))
        self._stream = _prefetched(
            tf.data.Dataset.from_generator(lambda: raw, output_signature=RAW_BATCH), self._prepare
        )

        self.policy = Policy(catalog, config.model)
        self._model = Reinforce(self.policy)
        # Creates the weights now, or the step would be traced twice.
        self._model.compute_loss(next(self._stream))
        self._is_warm = bool(warm_batch_size)
        pace = _WARM_PACE if self._is_warm else 1
        self._model.optimizer, owners = make_optimizer(self.policy, self._settings, pace)
        self.checkpoint = Checkpoint(self.policy, self._model.optimizer.optimizers, owners)
        self._train_step, self._test_step = (
            tf.function(step, input_signature=[self._stream.element_spec], autograph=False)
            for step in (self._model.train_step, self._model.test_step)
        )

    def fit(self, held_out: Sequence[str], seconds: float, logs: str) -> Outcome:
        """Trains until L_rec on `held_out` stops falling, and keeps the best weights."""
        deadline = time.monotonic() + seconds
        feed = Feed(held_out, self._ticks, np.ones(TICKS))
        if not feed.requests_per_pass:
            return self.run(self.steps_per_pass * min(self._settings.max_passes, 3), seconds, logs)
        batches = [self._prepare(*raw) for raw in feed.one_pass(1024, np.random.default_rng(0))]
        per_check = int(np.clip(self.steps_per_pass, *_STEPS_PER_CHECK))
        average = MovingAverage(self.policy.trainable_weights, per_check)
        # A check that covers only part of a pass says less.
        patience = 1 if per_check >= self.steps_per_pass else 2
        writer = tf.summary.create_file_writer(logs)
        best_loss, best, steps, idle_checks, stopped_by = math.inf, None, 0, 0, ""
        while not stopped_by:
            taken, figures = self._take_steps(per_check, average, deadline)
            steps += taken
            with average.in_place():
                loss = self._validation_loss(batches)
                idle_checks = 0 if loss < best_loss - _LEAST_GAIN else idle_checks + 1
                if best is None or loss < best_loss:
                    best_loss, best = loss, (self.checkpoint.values(), steps, figures["kl"])
            _report(writer, steps, {**figures, "validation_loss": loss})
            if idle_checks >= patience and steps >= self.steps_per_pass:
                stopped_by = "validation"
            elif steps >= self._settings.max_passes * self.steps_per_pass:
                stopped_by = "training.max_passes"
            elif time.monotonic() >= deadline:
                stopped_by = "training.max_seconds"
        writer.close()
        assert best is not None
        self.checkpoint.assign(best[0])
        return Outcome(best[1], stopped_by, best[2])

    def run(self, steps: int, seconds: float, logs: str) -> Outcome:
        """Takes `steps` steps, and keeps the average of the later ones."""
        average = MovingAverage(self.policy.trainable_weights, steps, is_short=self._is_warm)
        taken, figures = self._take_steps(steps, average, time.monotonic() + seconds)
        average.assign()
        writer = tf.summary.create_file_writer(logs)
        _report(writer, taken, figures)
        writer.close()
        return Outcome(taken, "plan" if taken == steps else "training.max_seconds", figures["kl"])

    def _take_steps(
        self, most: int, average: MovingAverage, deadline: float
    ) -> tuple[int, dict[str, float]]:
        """Always takes one at least."""
        self._model.reset_metrics()
        taken = 0
        while not taken or (taken < most and time.monotonic() < deadline):
            self._train_step(next(self._stream))
            average.step()
            taken += 1
        return taken, {name: float(mean.result()) for name, mean in self._model.means.items()}

    def _validation_loss(self, batches: Sequence[Batch]) -> float:
        self._model.reset_metrics()
        for batch in batches:
            self._test_step(batch)
        return float(self._model.means["policy_loss"].result())


def _prefetched(raw: tf.data.Dataset, prepare: Callable[..., Batch]) -> tf.data.Iterator:
    options = tf.data.Options()  # Optimising so simple a pipeline takes longer than it saves.
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return iter(raw.map(prepare).prefetch(2).with_options(options))


def _report(writer: tf.summary.SummaryWriter, step: int, figures: dict[str, float]) -> None:
    _log.info("step %d: %s", step, {name: round(value, 4) for name, value in figures.items()})
    with writer.as_default(step):
        for name, value in figures.items():
            tf.summary.scalar(name, value)
