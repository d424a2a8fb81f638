"""The devices and workers that train one model together. By default there is only this one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import tensorflow as tf


@dataclass(frozen=True)
class Strategy:
    distribution: tf.distribute.Strategy = field(default_factory=tf.distribute.get_strategy)
    workers: int = 1
    index: int = 0  # Of this worker.

    @classmethod
    def of_workers(cls, addresses: Sequence[str], index: int) -> Self:
        """Waits for the others. It must be the first thing that a process asks of TensorFlow."""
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
        """One batch on each of this worker's devices."""
        own = self.distribution.experimental_distribute_values_from_function(
            lambda context: batches[context.replica_id_in_sync_group % len(batches)]
        )
        self.distribution.run(step, (own,))

    def mean(self, values: np.ndarray | float) -> np.ndarray:
        """Over the workers, which must all ask. What they decide by, they must decide alike."""
        if self.workers == 1:
            return np.asarray(values)
        own = self.distribution.experimental_distribute_values_from_function(
            lambda _: tf.constant(values, tf.float64)
        )
        return np.asarray(self.distribution.reduce("MEAN", own, axis=None))
