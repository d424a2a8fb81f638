"""Saves a policy with its optimisers' state, and restores it onto other vocabularies."""

import io
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
import tf_keras as keras

from intentrec.models.layers.tables import Table
from intentrec.models.networks.ranker import Ranker
from intentrec.models.training.optimizer import Optimizer
from intentrec.schemas.folder import FORMAT

# Format 1 named weights after attributes. Applied in order, these give the current names.
_FROM_FORMAT_1 = {
    r"^policy\._encoder\.": "policy.encoder.0.",
    r"\._sublayers\.": ".",
    r"\.cell\.": ".0.",
    r"\._": ".",
    r"\.(contexts|time_units)\.": r".\1_",
    r"\.votes\.": ".covisits.",
    r"\.memory\.": ".memory_banks.",
    r"\.behaviour_head\.": ".beta.",
}


def _children(parent: Any) -> Iterator[Any]:
    """The layers and variables that `parent` holds, also inside lists and dicts."""
    for child in tf.train.TrackableView.children(parent).values():
        is_part = isinstance(child, keras.layers.Layer | tf.Variable)
        yield from [child] if is_part else _children(child)


def _parts(layer: keras.layers.Layer, path: str = "policy") -> Iterator[tuple[str, Any]]:
    """Yields every layer and variable under `layer` with its dotted path.

    Unnamed layers are numbered, because the names that Keras makes up differ between processes.
    """
    numbers = itertools.count()
    for child in _children(layer):
        if isinstance(child, tf.Variable):
            yield f"{path}.{re.split('[/:]', child.name)[-2]}", child
            continue
        is_made_up = re.sub(r"_\d+$|_", "", child.name) == type(child).__name__.lower().strip("_")
        name = f"{path}.{next(numbers) if is_made_up else child.name}"
        yield name, child
        yield from _parts(child, name)


def upgraded(name: str) -> str:
    """Returns the current name of the weight that format 1 called `name`."""
    for old, new in _FROM_FORMAT_1.items():
        name = re.sub(old, new, name)
    return name


class Checkpoint:
    """A policy's weights and its optimisers' state, by name.

    Args:
      policy: the model, with its weights already created.
      optimizers: the optimisers whose step counts are saved.
      optimizer_of: the optimiser of each of `policy.trainable_weights`, in order.
    """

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
        """Returns the state and the tables' row names as the bytes of an .npz file."""
        names = json.dumps({name: table.names for name, table in self._tables.items()})
        buffer = io.BytesIO()
        arrays = {"names": np.frombuffer(names.encode(), np.uint8), **self.values()}
        np.savez(buffer, allow_pickle=False, format=FORMAT, **arrays)
        return buffer.getvalue()

    def restore(self, content: bytes) -> None:
        """Loads `content`, as returned by `saved`.

        Table rows are matched by name, and rows with new names keep their initial values.
        """
        saved = dict(np.load(io.BytesIO(content)))
        names = json.loads(saved.pop("names").tobytes())
        if saved.pop("format", 1) == 1:
            saved, names = ({upgraded(k): v for k, v in old.items()} for old in (saved, names))
        old_rows = {
            name: pd.Index(names.get(name, [])).get_indexer(table.names)
            for name, table in self._tables.items()
        }
        for name, value in self.values().items():
            rows = old_rows.get(name.partition("/")[0])
            # A layer that is newer than the checkpoint starts at zero, and so changes no answer.
            saved.setdefault(name, np.zeros_like(value) if rows is None else value)
            if rows is not None:
                # The checkpoint lacks a whole table if the earlier log had no categories.
                value[rows >= 0] = saved[name][rows[rows >= 0]]
                saved[name] = value
        self.assign(saved)
