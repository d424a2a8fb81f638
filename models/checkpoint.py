"""Saves a policy with its optimisers' state, and restores it onto other vocabularies."""

import io
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
import tf_keras as keras

from intentrec.models.optimizer import Optimizer
from intentrec.models.ranker import Ranker
from intentrec.models.tables import Table


def _parts(layer: keras.layers.Layer, path: str = "policy") -> Iterator[tuple[str, Any]]:
    """Everything under `layer`, named by its attributes, so that a new part moves no other name."""
    for name, child in tf.train.TrackableView.children(layer).items():
        yield f"{path}.{name}", child
        if not isinstance(child, tf.Variable):
            yield from _parts(child, f"{path}.{name}")


class Checkpoint:
    """The state of `policy`. `optimizer_of` gives the optimiser of each of its variables."""

    def __init__(
        self, policy: Ranker, optimizers: list[Optimizer], optimizer_of: list[Optimizer]
    ) -> None:
        parts = dict(_parts(policy))
        names = {part.ref(): name for name, part in parts.items() if isinstance(part, tf.Variable)}
        self._tables = {
            names[part.rows.ref()]: part for part in parts.values() if isinstance(part, Table)
        }
        self._variables = {
            f"steps-{n}": optimizer.iterations for n, optimizer in enumerate(optimizers)
        }
        for weight, optimizer in zip(policy.trainable_weights, optimizer_of, strict=True):
            name = names[weight.ref()]
            self._variables[name] = weight
            for slot in optimizer.get_slot_names():
                self._variables[f"{name}/{slot}"] = optimizer.get_slot(weight, slot)

    def values(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self._variables.items()}

    def assign(self, values: dict[str, np.ndarray]) -> None:
        for name, variable in self._variables.items():
            variable.assign(values[name])

    def saved(self) -> bytes:
        names = json.dumps({name: table.names for name, table in self._tables.items()})
        buffer = io.BytesIO()
        arrays = {"names": np.frombuffer(names.encode(), np.uint8), **self.values()}
        np.savez(buffer, allow_pickle=False, **arrays)
        return buffer.getvalue()

    def restore(self, content: bytes) -> None:
        """A table's rows follow their names. Those that are new keep their initial values."""
        saved = dict(np.load(io.BytesIO(content)))
        names = json.loads(saved.pop("names").tobytes())
        old_rows = {
            name: pd.Index(names.get(name, [])).get_indexer(table.names)
            for name, table in self._tables.items()
        }
        for name, value in self.values().items():
            rows = old_rows.get(name.partition("/")[0])
            if rows is not None:
                # A whole table is new where the log had no categories before.
                value[rows >= 0] = saved.get(name, value)[rows[rows >= 0]]
                saved[name] = value
        self.assign(saved)
