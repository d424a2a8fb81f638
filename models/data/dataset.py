"""Streams example files as batches of similar length, with the newer examples more often."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from intentrec.schemas import features
from intentrec.schemas.split import TICKS

_WINDOW_EVENTS = 4_000_000  # Held in memory, to be shuffled and grouped by length.
_BLOCK = 2_048
_FILES_PER_SHARD = 8  # With fewer, whole files would not share out evenly.
_EVENTS_PER_REQUEST = 64  # Bounds a batch of long histories with few requests on them.
_SIZES = (features.LENGTH, features.MOMENTS, features.NEWEST)

type RawBatch = tuple[np.ndarray, np.ndarray, np.ndarray]  # The arguments of a `BatchMaker`.


@dataclass(frozen=True)
class _Window:
    records: np.ndarray
    length: np.ndarray
    moments: np.ndarray
    chance: np.ndarray  # Of being read in a pass.


class ExampleDataset:
    """The examples in `paths`. A pass reads each with the `recency` of its newest action.

    Of `shards` workers, this one reads only its `index`-th part.
    """

    def __init__(
        self,
        paths: Sequence[str],
        ticks: np.ndarray,
        recency: np.ndarray,
        shards: int = 1,
        index: int = 0,
    ) -> None:
        self._paths, self._ticks, self._recency = list(paths), ticks, recency
        self._shard = shards, index
        if len(paths) >= _FILES_PER_SHARD * shards:
            self._paths, self._shard = self._paths[index::shards], (1, 0)
        self._only_window: _Window | None = None
        self.requests_per_pass, windows = 0.0, 0
        for window in self._windows(self._paths):
            self.requests_per_pass += float(window.moments @ window.chance)
            windows += 1
        if windows == 1:
            self._only_window = window

    def one_pass(self, batch_size: int, random: np.random.Generator) -> Iterator[RawBatch]:
        paths = random.permutation(self._paths).tolist()
        for window in [self._only_window] if self._only_window else self._windows(paths):
            read = np.flatnonzero(random.random(len(window.chance)) < window.chance)
            # Jittered, so that batches differ from pass to pass.
            read = read[np.argsort(window.length[read] * random.uniform(1, 1.2, len(read)))]
            cost = np.maximum(window.moments[read], window.length[read] / _EVENTS_PER_REQUEST)
            count = max(round(cost.sum() / batch_size), 1)
            cuts = np.searchsorted(np.cumsum(cost), np.arange(1, count) * cost.sum() / count)
            batches = [rows for rows in np.split(read, cuts) if len(rows)]
            for rows in map(batches.__getitem__, random.permutation(len(batches))):
                yield (
                    window.records[rows],
                    (1 / window.chance[rows]).astype(np.float32),
                    random.random(2),
                )

    def endless(self, batch_size: int, random: np.random.Generator) -> Iterator[RawBatch]:
        return itertools.chain.from_iterable(
            self.one_pass(batch_size, random) for _ in itertools.count()
        )

    def _windows(self, paths: list[str]) -> Iterator[_Window]:
        spec = dict.fromkeys(_SIZES, tf.io.FixedLenFeature([], tf.int64))
        blocks, events = [], 0
        parts = (tf.data.TFRecordDataset(path).shard(*self._shard).batch(_BLOCK) for path in paths)
        for records in itertools.chain.from_iterable(parts):
            sizes = tf.io.parse_example(records, spec)
            blocks.append([records.numpy(), *(sizes[name].numpy() for name in _SIZES)])
            events += sizes[features.LENGTH].numpy().sum()
            if events >= _WINDOW_EVENTS:
                yield self._join(blocks)
                blocks, events = [], 0
        if blocks:
            yield self._join(blocks)

    def _join(self, blocks: list[list[np.ndarray]]) -> _Window:
        records, length, moments, newest = map(np.concatenate, zip(*blocks, strict=True))
        tick = np.minimum(np.searchsorted(self._ticks, newest), TICKS - 1)
        return _Window(records, length, moments, self._recency[tick])


RAW_BATCH = (
    tf.TensorSpec([None], tf.string),
    tf.TensorSpec([None], tf.float32),
    tf.TensorSpec([2], tf.float64),
)
