"""Saves a policy with its optimisers' state, and restores it onto other vocabularies."""

import io
import json

import numpy as np
import pandas as pd
import tensorflow as tf

from intentrec.models.optimizer import Optimizer
from intentrec.models.policy import Policy
from intentrec.models.tables import Table


class Checkpoint:
    """The state of `policy`. `optimizer_of` gives the optimiser of each of its variables."""

    def __init__(
        self, policy: Policy, optimizers: list[Optimizer], optimizer_of: list[Optimizer]
    ) -> None:
        tables = {
            layer.rows.ref(): layer for layer in policy.submodules if isinstance(layer, Table)
        }
        self._variables = {
            f"steps-{n}": optimizer.iterations for n, optimizer in enumerate(optimizers)
        }
        self._tables: dict[str, Table] = {}
        for number, (weight, optimizer) in enumerate(
            zip(policy.trainable_weights, optimizer_of, strict=True)
        ):
            self._variables[f"{number}"] = weight
            for slot in optimizer.get_slot_names():
                self._variables[f"{number}/{slot}"] = optimizer.get_slot(weight, slot)
            if weight.ref() in tables:
                self._tables[f"{number}"] = tables[weight.ref()]

    def values(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self._variables.items()}

    def assign(self, values: dict[str, np.ndarray]) -> None:
        for name, variable in self._variables.items():
            variable.assign(values[name])

    def save(self, path: str) -> None:
        names = json.dumps({number: table.names for number, table in self._tables.items()})
        buffer = io.BytesIO()
        np.savez(buffer, names=np.frombuffer(names.encode(), np.uint8), **self.values())
        with tf.io.gfile.GFile(path, "wb") as file:
            file.write(buffer.getvalue())

    def restore(self, path: str) -> None:
        """A table's rows follow their names. Those that are new keep their initial values."""
        with tf.io.gfile.GFile(path, "rb") as file:
            saved = dict(np.load(io.BytesIO(file.read())))
        names = json.loads(saved.pop("names").tobytes())
        old_rows = {
            number: pd.Index(names[number]).get_indexer(table.names)
            for number, table in self._tables.items()
        }
        for name, value in self.values().items():
            rows = old_rows.get(name.partition("/")[0])
            if rows is not None:
                value[rows >= 0] = saved[name][rows[rows >= 0]]
                saved[name] = value
        self.assign(saved)
