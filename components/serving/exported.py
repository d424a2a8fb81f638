"""Sends tables of requests through an export's signatures."""

import tempfile
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from intentrec.components.runtime import files
from intentrec.schemas.errors import InputError
from intentrec.schemas.metrics import AT

_MADE_UP = {tf.string: "warm-up", tf.bool: True}
_BATCH = 256
_CELLS = 200_000  # The most values that one input may have in a batch.
_LOGITS = 30_000_000  # The most logits in a batch that is scored over the whole catalogue.


class Export:
    """The SavedModel in `folder`, loaded into this process.

    Its methods take a table of requests, with a row for each request and a column for each input.
    Inputs of rank 2 are columns of lists, of any length.
    """

    def __init__(self, folder: str) -> None:
        with tempfile.TemporaryDirectory() as copy:
            if not files.is_local(folder):  # Beam reads more file systems than TensorFlow does.
                files.copy_tree(folder, copy)
            self._loaded = tf.saved_model.load(folder if files.is_local(folder) else copy)
        # The longest weight has a row for each item, so this is an upper bound on their number.
        self._items = max(weight.shape[0] for weight in self._loaded.weights)
        self.functions = dict(self._loaded.signatures)
        if hasattr(self._loaded, "attention"):
            self.functions["attention"] = self._loaded.attention
        self._has_finite_scores = True

    @cached_property
    def _has_finite_weights(self) -> bool:
        return all(
            np.isfinite(w.numpy()).all() for w in self._loaded.weights if w.dtype.is_floating
        )

    @property
    def is_finite(self) -> bool:
        """Whether all its weights, and all scores that `rank` has seen so far, are finite."""
        return self._has_finite_scores and self._has_finite_weights

    def warm_up(self, signatures: Iterable[str]) -> None:
        """Calls those of `signatures` that it has, since a first call takes a second or so."""
        for function in filter(None, map(self.functions.get, signatures)):
            specs = function.structured_input_signature[1]
            function(**{name: made_up(spec) for name, spec in specs.items()})

    def item_vectors(self) -> pa.Table:
        """The `item_id` and `vector` of each item that may be recommended."""
        if not hasattr(self._loaded, "items"):
            raise InputError("this version has no item vectors. The next model will have them.")
        names, vectors, is_live = (values.numpy() for values in self._loaded.items)
        lists = pa.FixedSizeListArray.from_arrays(vectors[is_live].ravel(), vectors.shape[1])
        return pa.table({"item_id": pa.array(names[is_live]).cast(pa.string()), "vector": lists})

    def rank(self, requests: pa.Table, length: int = AT) -> list[list[str]]:
        """Returns the first `length` item ids of `serving_default` for each of `requests`."""
        rankings: list[list[str]] = [[]] * len(requests)
        for rows, reply in self.batches("serving_default", requests):
            for row, items in zip(rows, reply["item_ids"][:, :length], strict=True):
                rankings[row] = [item.decode() for item in items]
            self._has_finite_scores &= bool(np.isfinite(reply["scores"]).all())
        return rankings

    def call(self, signature: str, requests: pa.Table) -> dict[str, np.ndarray]:
        """Returns each output of `signature` as [requests, ...], in the order of `requests`.

        The outputs must be equally wide in every batch.
        """
        rows, replies = zip(*self.batches(signature, requests), strict=True)
        back = np.argsort(np.concatenate(rows))
        return {name: np.concatenate([r[name] for r in replies])[back] for name in replies[0]}

    def batches(
        self, signature: str, requests: pa.Table
    ) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """Yields each batch's row numbers in `requests`, with the reply of `signature`."""
        function = self.functions[signature]
        specs = function.structured_input_signature[1]
        most = (
            _BATCH if signature != "log_probabilities" else min(_BATCH, _LOGITS // self._items + 1)
        )
        # Requests of a similar size share a batch, so that little of it is padding, and so that one
        # wide request does not make many others as costly.
        lists = [name for name, spec in specs.items() if spec.shape.rank == 2]
        sizes = [pc.list_value_length(requests[name]).to_numpy() for name in lists]
        lengths = np.max(sizes + [3 * requests[k].to_numpy() for k in {"k"} & specs.keys()], 0)
        order, start = np.argsort(-lengths, kind="stable"), 0
        requests = requests.select(list(specs)).combine_chunks()
        while start < len(order):
            rows = order[start : start + min(most, _CELLS // (lengths[order[start]] + 1) + 1)]
            batch, start = requests.take(rows), start + len(rows)
            reply = function(**{name: _tensor(batch[name].chunk(0), specs[name]) for name in specs})
            yield rows, {name: values.numpy() for name, values in reply.items()}


def made_up(spec: tf.TensorSpec) -> tf.Tensor:
    """A valid input of one row."""
    return tf.fill([1] * spec.shape.rank, tf.constant(_MADE_UP.get(spec.dtype, 1), spec.dtype))


def with_controls(requests: pa.Table, **controls: object) -> pa.Table:
    """Adds the `controls` of `recommend` to every row of `requests`. All but `k` default to off."""
    off = {"exclude_ids": [""], "exclude_seen": False, "categories": [""], "explore": 0, "seed": 0}
    for name, value in (off | controls).items():
        requests = requests.append_column(name, [pa.repeat(value, len(requests))])
    return requests


def _tensor(column: pa.Array, spec: tf.TensorSpec) -> tf.Tensor:
    """Lists are padded on the left."""
    if spec.shape.rank == 1:
        return tf.constant(column.to_numpy(zero_copy_only=False), spec.dtype)
    lengths = column.value_lengths().to_numpy()
    width = max(lengths.max(), 1)
    is_text = spec.dtype == tf.string
    padded = np.full((len(column), width), "" if is_text else 0, spec.dtype.as_numpy_dtype)
    padded[np.arange(width) >= width - lengths[:, None]] = column.flatten().to_numpy(False)
    return tf.constant(padded, spec.dtype)
