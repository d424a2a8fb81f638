"""Turns raw ids and times into the policy's inputs. Training and serving share all of it."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from intentrec.models.features.banks import Banks, fill_banks
from intentrec.models.features.covisitation import Covisitation, Covisits
from intentrec.models.features.history import (
    NEVER,
    NO_ITEM,
    Events,
    History,
    log_count,
    log_seconds,
    phase,
)
from intentrec.models.features.numeric import Requests, numeric_features
from intentrec.models.features.repeats import Repeats, describe_repeats
from intentrec.models.features.tastes import FOLDS
from intentrec.models.ops.arrays import vocabulary
from intentrec.models.ops.indexing import earlier
from intentrec.schemas.catalog import UNKNOWN, Catalog
from intentrec.schemas.config import Config
from intentrec.schemas.events import DAY_MS, DISLIKE, IMPRESSION, MINUTE_MS

ENCODED_MOMENTS = 40  # The encoder reads this many before each request.


class Steps(NamedTuple):
    """The newest S moments of each history, which hold all that its requests' encoder reads."""

    of_event: tf.Tensor  # int32 [B, T]: each event's place in the flattened [B, S], or -1.
    scale: tf.Tensor  # float [B, S, 1]: the factor that pools the sum of a moment's vectors.
    timing: tf.Tensor  # float [B, S, 2]: the pause before the moment, and its size.
    row: tf.Tensor  # int32 [N]: each request's history.
    seen: tf.Tensor  # int32 [N]: how many steps it has seen.


class Inputs(NamedTuple):
    """Everything that a model reads about a batch of requests."""

    item: tf.Tensor  # int32 [B, T]
    kind: tf.Tensor  # int32 [B, T]
    sign: tf.Tensor  # int32 [B, T]
    asked: tf.Tensor  # bool [B, Q]
    seen: tf.Tensor  # int32 [B, Q]: how many events each request has seen.
    folds: tf.Tensor  # float [N, FOLDS]: the weight of each fit of the taste clusters.
    steps: Steps
    repeats: Repeats
    covisits: Covisits
    clock: tf.Tensor  # float [N, 4]: the hour and the weekday.
    numeric: tf.Tensor  # float [N, F], as `schemas.numeric` lists them.
    context: tf.Tensor  # int32 [N, context columns]
    x: tf.Tensor  # float [N, X]
    user: tf.Tensor  # int32 [N]
    banks: Banks | None  # None unless the model has memory banks.


class Reader:
    """Builds a model's inputs from the catalogue's lookup tables. It has no weights.

    Args:
      catalog: supplies the vocabularies, the ticks and the visits.
      config: the settings, which decide which inputs are needed.
      serving: whether this is for an export, which keeps only the newest visits and reads every
        fit of the taste clusters.
    """

    def __init__(self, catalog: Catalog, config: Config, serving: bool = False) -> None:
        settings = config.model.settled(catalog.has_logging_policy)
        self._without, self._has_memory = settings.without, settings.has_memory
        self.session_gap_ms = round(config.behaviour.session_gap_minutes * MINUTE_MS)
        # A lookup table cannot be empty, so without users it holds -1, which is never a real key.
        has_users = settings.traits.has_memory and len(catalog.user_keys)
        self._users = vocabulary(catalog.user_keys if has_users else np.array([-1]), tf.int64)
        self.items, self._types = vocabulary(catalog.items), vocabulary(catalog.event_types)
        self._contexts = {name: vocabulary(values) for name, values in catalog.contexts.items()}
        self.tables = [self.items, self._types, self._users, *self._contexts.values()]
        self._item_count = len(catalog.items)
        self._has_types = not set(catalog.event_types) <= {"", IMPRESSION, DISLIKE}
        rewards = np.array([0, *catalog.type_rewards], np.float32)
        self._type_reward = tf.constant(rewards / rewards.max(initial=1e-30))
        self._serving, self._numeric = serving, config.numeric_features
        self._knows_impressions = catalog.has_logging_policy or settings.corrects
        self._disliked = catalog.disliked_types
        self.ticks = tf.constant(catalog.ticks, tf.int64)
        self.covisitation = Covisitation(catalog, "categories" not in settings.without, serving)

    def events(self, item_ids: tf.Tensor, event_types: tf.Tensor, timestamps: tf.Tensor) -> Events:
        """Converts raw histories, oldest first and padded on the right, to indices.

        Args:
          item_ids: string [B, T], empty for an event with no item.
          event_types: string [B, T].
          timestamps: int64 [B, T], in milliseconds, and 0 for padding.
        """
        is_event = timestamps > 0
        item = self.items.lookup(item_ids)
        is_new = (item == UNKNOWN) & (item_ids != "") & is_event
        new_keys = self._item_count + 1 + tf.unique(tf.boolean_mask(item_ids, is_new)).idx
        key = tf.where(is_event & (item != UNKNOWN), item, NO_ITEM)
        event_types, sign = self.types(event_types)
        return Events(
            item=item,
            key=tf.tensor_scatter_nd_update(key, tf.where(is_new), new_keys),
            kind=self._types.lookup(event_types),
            time=tf.where(is_event, timestamps, NEVER),
            sign=sign,
        )

    def types(self, event_types: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns `event_types`, string [B, T], as the model knows them, and each one's sign."""
        for name in self._disliked:
            event_types = tf.where(event_types == name, DISLIKE, event_types)
        folded = tf.strings.lower(event_types)
        sign = tf.where(folded == IMPRESSION, 0, tf.where(folded == DISLIKE, -1, 1))
        return event_types if self._has_types else tf.where(sign > 0, "", folded), sign

    def history(self, events: Events, asked_at: tf.Tensor) -> History:
        """Returns the `History` of `events` for requests at `asked_at`, int64 [B, Q] in ms."""
        if not self._knows_impressions:
            # A model that has never learned from them would take an impression for a choice, and
            # show the same items ever after.
            item = tf.where(events.sign == 0, UNKNOWN, events.item)
            events = events._replace(item=item, key=tf.where(events.sign == 0, NO_ITEM, events.key))
        return History(events, asked_at, scores_repeats="repeats" not in self._without)

    def inputs(
        self,
        history: History,
        user_keys: tf.Tensor,
        tick: tf.Tensor,
        context: dict[str, tf.Tensor],
        x: tf.Tensor,
    ) -> Inputs:
        """Computes the model's inputs for every request.

        Args:
          history: the histories and their requests.
          user_keys: int64 [B], the hash of each history's user.
          tick: int32 [N]. A request may use only what was counted before its tick.
          context: string [N] for each context column, by name.
          x: float [N, X], the behaviour before each request, from `Activity.past`.
        """
        events, time = history.events, history.time
        repeats = describe_repeats(history, tf.gather(self._type_reward, events.kind))
        counted_at = tf.gather(self.ticks, tf.maximum(tick - 1, 0))
        indices = [table.lookup(context[name]) for name, table in self._contexts.items()]
        own_fold = tf.one_hot(tf.gather(user_keys % FOLDS, history.row), FOLDS)
        banks = None
        if self._has_memory:
            banks = fill_banks(history, repeats.is_latest, self.session_gap_ms)
        return Inputs(
            item=events.item,
            kind=events.kind,
            sign=events.sign,
            asked=history.asked,
            seen=history.seen_by_row,
            folds=tf.fill(tf.shape(own_fold), 1 / FOLDS) if self._serving else own_fold,
            steps=_steps(history),
            repeats=repeats,
            covisits=self.covisitation.covisits(
                history, repeats, "neighbours" not in self._without, tick
            ),
            clock=tf.stack(phase(time, DAY_MS) + phase(time, 7 * DAY_MS), 1),
            numeric=numeric_features(Requests(history, counted_at, context), self._numeric),
            context=tf.stack(indices, 1) if indices else tf.zeros([tf.size(time), 0], tf.int32),
            x=x,
            user=tf.gather(self._users.lookup(user_keys), history.row),
            banks=banks,
        )


def _steps(history: History) -> Steps:
    time = history.events.time
    newest = tf.reduce_max(history.moments_seen_by_row, 1, keepdims=True)
    oldest = tf.reduce_min(tf.where(history.asked, history.moments_seen_by_row, newest), 1, True)
    skipped = tf.maximum(oldest - ENCODED_MOMENTS, 0)
    rows, steps = tf.shape(time)[0], tf.maximum(tf.reduce_max(newest - skipped), 1)
    is_encoded = (history.moment > skipped) & (history.moment <= newest) & history.is_active
    place = tf.range(rows)[:, None] * steps + history.moment - skipped - 1
    place = tf.where(is_encoded, place, -1)
    pause = tf.where(history.position > 0, log_seconds(time - earlier(time)), 4.0)
    is_own = history.events.sign != 0
    sums = tf.math.unsorted_segment_sum(
        tf.stack([pause, tf.cast(is_own, tf.float32)], 2), place, rows * steps
    )
    pause, size = tf.split(tf.reshape(sums, [rows, steps, 2]), 2, 2)
    return Steps(
        of_event=tf.where(is_own, place, -1),
        scale=tf.maximum(size, 1) ** -0.75,
        timing=tf.concat([pause, log_count(size - 1)], 2),
        row=history.row,
        seen=tf.maximum(history.moments_seen - tf.gather(skipped[:, 0], history.row), 0),
    )
