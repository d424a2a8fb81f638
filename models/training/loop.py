"""The training loops: one that stops early on held-out events, and one of a set length."""

import itertools
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import tensorflow as tf
import tf_keras as keras

from intentrec.models.data.batches import Batch, BatchMaker
from intentrec.models.data.dataset import RAW_BATCH, ExampleDataset, RawBatch
from intentrec.models.losses.objectives import objective_of
from intentrec.models.losses.reinforce import FIGURES, Reinforce
from intentrec.models.metrics.surprise import KINDS
from intentrec.models.networks.ranker import Ranker
from intentrec.models.training.averaging import MovingAverage
from intentrec.models.training.checkpoint import Checkpoint
from intentrec.models.training.curves import CurveWriter
from intentrec.models.training.optimizer import make_optimizer
from intentrec.models.training.stopping import EarlyStopping
from intentrec.models.training.strategy import Strategy
from intentrec.schemas.catalog import UNKNOWN, Catalog
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.metrics import Curves
from intentrec.schemas.records import Record
from intentrec.schemas.registry import resolve
from intentrec.schemas.split import TICKS

_STEPS_PER_PASS = 60  # A small log gets smaller batches, so that a pass has this many steps.
_SMALLEST_BATCH = 64
_STEPS_PER_CHECK = (20, 400)  # Validation runs once a pass, within these bounds on the steps.
# A warm round's batches all update the same few recent items, whose vectors would overshoot at the
# full learning rate. This scales the embeddings' rate down.
_WARM_PACE = 0.5
_SAMPLED_BATCHES = 20  # It takes many batches, since each has histories of only one length.
_QUERIES = 1_000
# The curves get at most this many points between two checks, at least this many steps apart.
_POINTS, _LEAST_STEPS_PER_POINT = 8, 20

_log = logging.getLogger(__name__)


class Outcome(Record):
    """How a training loop ended."""

    FILE = "outcome.json"

    steps: int  # The steps taken up to the weights that were kept.
    stopped_by: str
    figures: dict[str, float]  # Measured over the steps just before the kept weights.
    curves: Curves


class Training:
    """A new policy with its data and optimisers, ready to train.

    Args:
      catalog: the items and their counts.
      config: the round's settings.
      paths: the files of training examples.
      recency: float [TICKS], how much an event in each tick counts.
      warm_batch_size: in a warm round, the batch size of its checkpoint; otherwise 0. Smaller
        batches would make steps that the optimisers' state is not scaled for. A warm round's
        examples were already drawn by `recency`, so they all count the same.
      strategy: the devices and workers that share each batch. The default is one device.
    """

    def __init__(
        self,
        catalog: Catalog,
        config: Config,
        paths: Sequence[str],
        recency: np.ndarray,
        warm_batch_size: int = 0,
        strategy: Strategy | None = None,
    ) -> None:
        keras.utils.set_random_seed(config.seed)
        self._settings, self._ticks = config.training, catalog.ticks
        weights = np.ones(TICKS) if warm_batch_size else recency
        self._strategy = strategy = strategy or Strategy()
        dataset = ExampleDataset(paths, catalog.ticks, weights, strategy.workers, strategy.index)
        requests, idle = strategy.workers * strategy.mean(
            np.array([dataset.requests_per_pass, not dataset.requests_per_pass])
        )
        if idle and strategy.workers > 1:
            raise InputError("there are too few examples to share among training.workers")
        least = max(_SMALLEST_BATCH, warm_batch_size)
        wanted = max(int(requests // _STEPS_PER_PASS), least)
        self.batch_size = batch_size = min(wanted, self._settings.batch_size)
        self.steps_per_pass = math.ceil(requests / batch_size)
        self.objective = objective_of(config.model, catalog.has_logging_policy)
        with strategy.distribution.scope():
            self.policy: Ranker = resolve(config.model.traits.path)(catalog, config)
        self.batches = BatchMaker(catalog, recency, weights, config, self.policy.category_index)
        self._prepare = tf.function(self.batches, input_signature=RAW_BATCH, autograph=False)
        raw = dataset.endless(
            math.ceil(batch_size / strategy.replicas),
            np.random.default_rng(config.seed + strategy.index),
        )
        self._stream = _prefetched(raw, self._prepare)
        self._seconds_left = math.inf
        self.is_warm = bool(warm_batch_size)
        with strategy.distribution.scope():
            self.objective.calibrate(self.sample(), catalog.reward_rates()[UNKNOWN], strategy.mean)
            self._model = Reinforce(self.policy, self.objective)
            # This creates the weights now. Otherwise the training step would be traced twice.
            self._model.losses_of(next(self._stream), training=False)
            pace = self.policy.pace * (_WARM_PACE if self.is_warm else 1)
            self._model.optimizer, owners = make_optimizer(self.policy, self._settings, pace)
        self.checkpoint = Checkpoint(self.policy, self._model.optimizer.optimizers, owners)
        spec = self._stream.element_spec
        self._validate = tf.function(self._model.validate, input_signature=[spec], autograph=False)
        self._train_step = tf.function(
            lambda batches: strategy.run(self._model.train_step, batches),
            input_signature=[[spec] * strategy.own_replicas],
            autograph=False,
        )

    def sample(self) -> Iterator[Batch]:
        """Returns the next few training batches, for inspecting the policy."""
        return itertools.islice(self._stream, _SAMPLED_BATCHES)

    def queries(self) -> np.ndarray:
        """Returns typical query vectors [Q, D + TREND_WIDTH], for fitting the serving index.

        It takes one per history in a batch, since the queries of one history are much alike.
        """
        random, found = np.random.default_rng(0), []
        for batch in self.sample():
            vectors = self._model.run_policy(batch, training=False)[1].query.vector.numpy()
            order = random.permutation(len(vectors))
            history = batch.inputs.steps.row.numpy()[order]
            found.append(vectors[order[np.unique(history, return_index=True)[1]]])
        return random.permutation(np.concatenate(found))[:_QUERIES]

    def head_start(self) -> None:
        """Trains the intent module alone first, if it would otherwise be slow to settle.

        With several workers, they all start from the result of one such run.
        """
        is_slow = self.objective.judged_by == "return" or self.policy.settings.intent == "discrete"
        if self.policy.intent and is_slow:
            moments = [batch.moments for batch in self.sample()]
            self.policy.intent.head_start(moments, self._settings.learning_rate)

    def fit(self, held_out: Sequence[str], seconds: float, logs: str) -> Outcome:
        """Trains until the validation score stops rising, and keeps the best weights.

        Args:
          held_out: the files of validation examples. With no requests, it makes up to 3 passes.
          seconds: the time limit, which may be infinite.
          logs: the folder for TensorBoard's event files.
        """
        self._seconds_left = seconds
        dataset = ExampleDataset(held_out, self._ticks, np.ones(TICKS))
        if not dataset.requests_per_pass:
            return self.run(self.steps_per_pass * min(self._settings.max_passes, 3), seconds, logs)
        batches = [self._prepare(*raw) for raw in dataset.one_pass(1024, np.random.default_rng(0))]
        per_check = int(np.clip(self.steps_per_pass, *_STEPS_PER_CHECK))
        average = MovingAverage(self.policy.trainable_weights, per_check)
        stopping = EarlyStopping(self.objective.least_gain, per_check >= self.steps_per_pass)
        curves, best, stopped_by = CurveWriter(logs), None, ""
        while not stopped_by:
            figures = self._take_steps(per_check, average, curves)
            with average.in_place():
                judged = self._strategy.mean(np.concatenate(list(map(self._validate, batches))))
                score = float(np.divide(*judged.sum(0, float)))
                scores = {"validation_loss": -score}
                if stopping.check(score):
                    best = self.checkpoint.values(), curves.steps, figures
            curves.add(scores)
            _log.info("step %d: %s", curves.steps, figures | scores)
            if stopping.is_over and curves.steps >= self.steps_per_pass:
                stopped_by = "validation"
            elif curves.steps >= self._settings.max_passes * self.steps_per_pass:
                stopped_by = "training.max_passes"
            elif self._is_out_of_time():
                stopped_by = "training.max_seconds"
        assert best is not None
        self.checkpoint.assign(best[0])
        return Outcome(steps=best[1], stopped_by=stopped_by, figures=best[2], curves=curves.close())

    def run(self, steps: int, seconds: float, logs: str) -> Outcome:
        """Trains for a set length, and keeps the average of the later steps' weights.

        Args:
          steps: how many steps to take.
          seconds: the time limit, which may be infinite.
          logs: the folder for TensorBoard's event files.
        """
        average = MovingAverage(self.policy.trainable_weights, steps, is_short=self.is_warm)
        curves = CurveWriter(logs)
        self._seconds_left = seconds
        figures = self._take_steps(steps, average, curves)
        average.assign()
        _log.info("step %d: %s", curves.steps, figures)
        stopped_by = "plan" if curves.steps == steps else "training.max_seconds"
        return Outcome(
            steps=curves.steps, stopped_by=stopped_by, figures=figures, curves=curves.close()
        )

    def _take_steps(
        self, most: int, average: MovingAverage, curves: CurveWriter
    ) -> dict[str, float]:
        """Takes between one and `most` steps, and returns the figures over all of them."""
        tallies: list[np.ndarray] = []
        points = int(np.clip(most // _LEAST_STEPS_PER_POINT, 1, _POINTS))
        for taken in range(1, most + 1):
            started = time.monotonic()
            self._train_step(list(itertools.islice(self._stream, self._strategy.own_replicas)))
            average.step()
            if curves.steps:  # The first step's time goes on tracing, which is no training.
                self._seconds_left -= time.monotonic() - started
            curves.steps += 1
            is_last = taken == most or self._is_out_of_time()
            if is_last or taken * points // most > len(tallies):
                tallies.append(self._model.take_tally())
                curves.add(self._figures(tallies[-1]))
            if is_last:
                break
        return self._figures(np.sum(tallies, 0))

    def _is_out_of_time(self) -> bool:
        left = self._seconds_left
        return left < math.inf and bool(self._strategy.mean(float(left <= 0)))

    def _figures(self, tally: np.ndarray) -> dict[str, float]:
        """Returns the means of the figures that apply to this policy and were measured."""
        used = [self.objective.reported_loss, *(["elbo", "kl", *KINDS] * bool(self.policy.intent))]
        return {
            name: round(float(total / weight), 5)
            for name, total, weight in zip(FIGURES, *tally, strict=True)
            if name in used and weight > 0 and np.isfinite(total)
        }


@contextmanager
def unoptimised_graphs() -> Iterator[None]:
    """Turns Grappler off. It takes seconds over a training step, and leaves it no faster."""
    name = "disable_meta_optimizer"
    before = tf.config.optimizer.get_experimental_options().get(name, False)
    tf.config.optimizer.set_experimental_options({name: True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({name: before})


def _prefetched(raw: Iterator[RawBatch], prepare: Callable[..., Batch]) -> tf.data.Iterator:
    """It avoids `Dataset.from_generator`, which makes glibc hand every freed tensor back to the
    system from then on. The page faults that follow double the time of a step.
    """

    def next_batch(_: tf.Tensor) -> Batch:
        parts = tf.numpy_function(lambda: next(raw), [], [spec.dtype for spec in RAW_BATCH])
        return prepare(*map(tf.ensure_shape, parts, (spec.shape for spec in RAW_BATCH)))

    options = tf.data.Options()  # Optimising so simple a pipeline takes longer than it saves.
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return iter(tf.data.Dataset.counter().map(next_batch).prefetch(2).with_options(options))
