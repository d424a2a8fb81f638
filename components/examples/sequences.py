"""Cuts users' timelines into training examples, as `schemas.features` lays them out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import tensorflow as tf

from intentrec.components.events.event_table import Shard, lists, run_firsts, run_starts
from intentrec.components.examples.actions import Actions
from intentrec.components.examples.novelty import novelty
from intentrec.models.features.behaviour import Activity
from intentrec.models.features.users import user_keys
from intentrec.schemas import features
from intentrec.schemas.config import BehaviourConfig
from intentrec.schemas.events import context_field
from intentrec.schemas.history import Window, ranges

_EVENTS_PER_BATCH = 1_000_000


@dataclass(frozen=True)
class Layout:
    """What decides an example's columns.

    Args:
      event_types: the catalogue's event types, which x and y count.
      context: the names of the context columns.
      topics: a table of `item` and `topic`.
      settings: gives the length of the history, and the windows of x and y.
    """

    event_types: list[str]
    context: list[str]
    topics: pa.Table
    settings: BehaviourConfig


@dataclass(frozen=True)
class Timelines:
    """A shard's events before `stop`, and which of them can be training targets.

    Args:
      shard: the events.
      actions: their rewards, returns and propensities.
      is_target: [events], whether the event is an action that the objective can learn from.
      stop: the time from which events are unknown, in ms.
      layout: decides the examples' columns.
    """

    shard: Shard
    actions: Actions
    is_target: np.ndarray
    stop: int
    layout: Layout

    def examples(self, wanted: np.ndarray) -> Iterator[pa.RecordBatch]:
        """Yields batches of examples, with one row for each sequence.

        Args:
          wanted: [events], which events to train on. Those that are not targets are only history.
        """
        shard, wanted = self.shard, wanted & self.is_target
        actions = np.flatnonzero(wanted)
        if not len(actions):
            return
        is_new_moment = run_starts(shard.user, shard.time)
        sequence = _number_sequences(shard.user, is_new_moment, actions)
        bounds = np.append(np.flatnonzero(run_starts(sequence)), len(actions))
        first, last = actions[bounds[:-1]], actions[bounds[1:] - 1]
        user_first, moment_first = run_firsts(run_starts(shard.user)), run_firsts(is_new_moment)
        # Only a moment that is too large for one sequence loses some of its history.
        history_stop = np.maximum(moment_first[first], first - features.SEQUENCE_EVENTS)
        history = self.layout.settings.history
        window = Window(shard.sign != 0, history)
        length = np.minimum(history_stop - user_first[first], history) + last + 1 - history_stop

        moments = actions[run_starts(sequence, moment_first[actions])]
        moment_bounds = np.append(np.searchsorted(moments, first), len(moments))
        x, y, y_known = self._behaviour(moments)
        new_item, new_topic = novelty(shard, self.actions.reward, self.layout.topics, moments)
        returns = self.actions.returns.astype(np.float32)
        propensity = self.actions.propensity.astype(np.float32)
        keys = user_keys(shard.text("user_id", first).to_numpy(False)).numpy()

        batch_of = np.cumsum(length) // _EVENTS_PER_BATCH
        for some in np.split(np.arange(len(first)), np.flatnonzero(run_starts(batch_of))[1:]):
            rows, offsets = window.rows(user_first[first[some]], history_stop[some], last[some] + 1)
            is_own = wanted[rows] & (rows >= np.repeat(first[some], np.diff(offsets)))
            chosen, by_moment = ranges(moment_bounds[some], moment_bounds[some + 1])
            own, by_action = rows[is_own], np.append(0, np.cumsum(is_own))[offsets]
            each = np.arange(len(some) + 1)
            columns = {
                features.ITEM_IDS: lists(offsets, self._bytes("item_id", rows)),
                features.EVENT_TYPES: lists(offsets, self._bytes("event_type", rows)),
                features.TIMESTAMPS: lists(offsets, shard.time[rows]),
                features.RETURNS: lists(offsets, returns[rows] * is_own),
                features.PROPENSITIES: lists(
                    offsets, np.where(is_own, propensity[rows], features.NO_ACTION)
                ),
                features.REWARDS: lists(by_action, self.actions.reward[own].astype(np.float32)),
                features.PLACES: lists(by_action, self.actions.place[own]),
                features.MOMENT_TIMES: lists(by_moment, shard.time[moments[chosen]]),
                features.X: lists(by_moment * x.shape[1], x[chosen].ravel()),
                features.Y: lists(by_moment * y.shape[1], y[chosen].ravel()),
                features.Y_KNOWN: lists(by_moment, y_known[chosen]),
                features.NEW_ITEM: lists(by_moment, new_item[chosen]),
                features.NEW_TOPIC: lists(by_moment, new_topic[chosen]),
                features.LENGTH: lists(each, np.diff(offsets)),
                features.MOMENTS: lists(each, np.diff(by_moment)),
                features.NEWEST: lists(each, shard.time[last[some]]),
                features.USER_KEY: lists(each, keys[some]),
            }
            for field in map(context_field, self.layout.context):
                columns[field] = lists(by_moment, self._bytes(field, moments[chosen]))
            yield pa.RecordBatch.from_pydict(columns)

    def _bytes(self, name: str, rows: np.ndarray) -> pa.Array:
        return self.shard.text(name, rows).view(pa.binary())

    def _behaviour(self, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        # x and y count all the events of these moments' users, and need no other user's.
        is_needed = np.isin(self.shard.user, self.shard.user[moments])
        shard = self.shard.where(is_needed)
        types = self.layout.event_types
        kind = shard.indices_in("event_type", pa.array(types, pa.string()))
        chosen = np.where(shard.sign > 0, shard.item, -1)
        user, time, item, kind = map(tf.constant, (shard.user, shard.time, chosen, kind))
        activity = Activity(user, time, item, kind, len(types), self.layout.settings)
        user, time = self.shard.user[moments], self.shard.time[moments]
        y_known = time + activity.window <= self.stop
        y = activity.future(user, time).numpy() * y_known[:, None]
        return activity.past(user, time).numpy(), y, y_known.astype(np.int64)


def _number_sequences(
    user: np.ndarray, is_new_moment: np.ndarray, actions: np.ndarray
) -> np.ndarray:
    """Numbers the sequence that each action belongs to.

    It counts back from a user's last action, so that their newest sequence is the full one.
    """

    def back_from_last(position: np.ndarray, group_starts: np.ndarray) -> np.ndarray:
        group = np.cumsum(group_starts) - 1
        return position[np.append(group_starts[1:], True)][group] - position

    starts = run_starts(user[actions])
    moment = np.cumsum(is_new_moment)[actions]
    starts |= run_starts(back_from_last(moment, starts) // features.SEQUENCE_MOMENTS)
    starts |= run_starts(back_from_last(actions, starts) // features.SEQUENCE_EVENTS)
    return np.cumsum(starts)
