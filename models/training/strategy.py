"""The devices and workers that train one model together. The default is a single device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

import numpy as np
import tensorflow as tf


@dataclass(frozen=True)
class Strategy:
    """A TensorFlow distribution strategy, and this process's place among the workers."""

    distribution: tf.distribute.Strategy = field(default_factory=tf.distribute.get_strategy)
    workers: int = 1
    index: int = 0  # This worker's number, from 0.

    @classmethod
    def of_workers(cls, addresses: Sequence[str], index: int) -> Self:
        """Joins the other workers and waits for them. Call it before any other TensorFlow op.

        Args:
          addresses: every worker's HOST:PORT.
          index: this worker's position in `addresses`.
        """
        cluster = tf.train.ClusterSpec({"worker": list(addresses)})
        resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
            cluster,
            task_type="worker",
            task_id=index,
            num_accelerators={"GPU": len(tf.config.list_physical_devices("GPU"))},
            rpc_layer="grpc",
        )
        return cls(tf.distribute.MultiWorkerMirroredStrategy(resolver), len(addresses), index)

    @property
    def replicas(self) -> int:
        return self.distribution.num_replicas_in_sync

    @property
    def own_replicas(self) -> int:
        return self.replicas // self.workers

    def run(self, step: Callable[[Any], Any], batches: Sequence[Any]) -> None:
        """Runs `step` on each of this worker's devices, giving each one of `batches`."""
        own = self.distribution.experimental_distribute_values_from_function(
            lambda context: batches[context.replica_id_in_sync_group % len(batches)]
        )
        self.distribution.run(step, (own,))

    def mean(self, values: np.ndarray | float) -> np.ndarray:
        """Averages `values` over the workers, all of which must call this.

        Workers base their decisions on this mean so that they all decide alike.
        """
        if self.workers == 1:
            return np.asarray(values)
        own = self.distribution.experimental_distribute_values_from_function(
            lambda _: tf.constant(values, tf.float64)
        )
        return np.asarray(self.distribution.reduce("MEAN", own, axis=None))


@cache
def mirrored_strategy() -> Strategy | None:
    """Returns the strategy over this process's GPUs, or else its logical CPUs. None if it has one.

    A process must keep to one: a second would number its collective ops from the start again, and
    they would clash with those of the first.
    """
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return Strategy(tf.distribute.MirroredStrategy(devices)) if len(devices) > 1 else None
