"""Streams example files as batches of similar length, reading newer examples more often."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from intentrec.schemas import features
from intentrec.schemas.split import TICKS

# About this many events are held in memory at once, to be shuffled and grouped by length.
_WINDOW_EVENTS = 4_000_000
_BLOCK = 2_048
# With fewer files per worker than this, whole files would not divide evenly, so the workers split
# each file's records instead.
_FILES_PER_SHARD = 8
# An example counts as at least one request per this many events, which limits the size of a batch
# of long histories with few requests.
_EVENTS_PER_REQUEST = 64
_SIZES = (features.LENGTH, features.MOMENTS, features.NEWEST)

type RawBatch = tuple[np.ndarray, np.ndarray, np.ndarray]  # The arguments of `BatchMaker.__call__`.


@dataclass(frozen=True)
class _Window:
    records: np.ndarray
    length: np.ndarray
    moments: np.ndarray
    chance: np.ndarray  # Each example's probability of being read in a pass.


class ExampleDataset:
    """Reads examples in shuffled batches, sampling them by recency.

    Args:
      paths: TFRecord files of examples.
      ticks: int64 times in milliseconds that bound the ticks, as in `Catalog.ticks`.
      recency: float [TICKS], an example's chance of being read in a pass, by the tick of its
        newest action.
      shards: the number of workers that share the examples.
      index: which worker this is, from 0. It reads only its own part.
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
        """Yields the batches of one pass over the examples.

        Args:
          batch_size: roughly how many requests a batch holds.
          random: the source of the sampling and shuffling.
        """
        paths = random.permutation(self._paths).tolist()
        for window in [self._only_window] if self._only_window else self._windows(paths):
            read = np.flatnonzero(random.random(len(window.chance)) < window.chance)
            # The lengths are jittered before sorting, so that batches differ from pass to pass.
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
        """Repeats `one_pass` forever, with the same arguments."""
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
