"""Describes how often and how lately a user has dealt with each item of their history."""

import math
from typing import NamedTuple

import tensorflow as tf

from intentrec.models.features.history import NO_ITEM, History, log_count, log_seconds, phase
from intentrec.models.ops.indexing import earlier
from intentrec.schemas.catalog import UNKNOWN
from intentrec.schemas.events import DAY_MS

_HALF_LIVES = (16, 64)  # In moments.


class Repeats(NamedTuple):
    """The features from which the items of a history are scored as repeats."""

    habit: tf.Tensor  # float [B, T, F]: the user's use of each event's item, up to that event.
    is_latest: tf.Tensor  # bool [B, Q, T]: the newest event on its item that the request has seen.
    seconds_ago: tf.Tensor  # float [B, Q, T]: the time from event to request, on a log scale.
    moments_ago: tf.Tensor  # float [B, Q, T]: the same distance in moments, on a log scale.
    # int32 [B, T]: the place of the user's newest like or dislike of each event's item, up to that
    # event, and its sign. The sign is 0 where the item has only been shown.
    judged_at: tf.Tensor
    opinion: tf.Tensor
    is_outcome: tf.Tensor  # bool [B, T]: the user chose an item whose last event was an impression.


def describe_repeats(history: History, type_reward: tf.Tensor) -> Repeats:
    """Computes the repeat features of every event.

    Args:
      history: the histories and their requests.
      type_reward: float [B, T], the mean reward of each event's type, relative to the largest.
    """
    events, order = history.events, history.by_key
    back = tf.argsort(order)

    def grouped(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(values, order, batch_dims=1)

    key, time, moment = grouped(events.key), grouped(events.time), grouped(history.moment)
    is_first = key != earlier(key, filler=NO_ITEM - 1)
    group = tf.cumsum(tf.cast(is_first, tf.int32), 1)
    first = tf.searchsorted(group, group)
    rank = history.position - first

    def running_sum(values: tf.Tensor) -> tf.Tensor:
        totals = tf.cumsum(tf.cast(values, tf.float64), 1, exclusive=True)
        return totals + tf.cast(values, tf.float64) - tf.gather(totals, first, batch_dims=1)

    sign = grouped(events.sign)
    judgements = tf.cumsum(tf.abs(sign), 1)
    judged = tf.searchsorted(judgements, judgements)
    opinion = tf.where(judged >= first, tf.gather(sign, judged, batch_dims=1), 0)
    # A visit is the first event in its moment in which the user chose the item.
    is_again = ~is_first & (moment == earlier(moment)) & (earlier(sign) > 0)
    is_visit = (sign > 0) & ~is_again
    visits = running_sum(is_visit)
    columns = [
        log_count(rank),
        log_count(visits),
        log_count(running_sum(grouped(type_reward))),
        log_count(moment),
        log_count(moment - tf.gather(moment, first, batch_dims=1)),
        log_seconds(time - tf.gather(time, first, batch_dims=1)),
        tf.cast(grouped(events.item) == UNKNOWN, tf.float32),
    ]
    for half_life in _HALF_LIVES:
        # Ages are capped, so that float64 does not lose the running sum's small terms to rounding.
        span = 32 * half_life
        newest = tf.reduce_max(history.moments_seen_by_row, 1, keepdims=True)
        age = tf.clip_by_value(newest - moment, 0, span)
        weight = tf.exp(tf.cast(age, tf.float64) * (-math.log(2) / half_life))
        columns.append(log_count(running_sum(tf.cast(is_visit, tf.float64) * weight) / weight))
    for places in (1, 3):
        has_one = tf.cast(rank >= places, tf.float32)
        columns.append(has_one)
        columns.append(has_one * log_seconds(time - earlier(time, places)))
        columns.append(has_one * log_count(moment - earlier(moment, places)))
    for wave in phase(time, DAY_MS) + phase(time, 7 * DAY_MS):
        usual = running_sum(tf.where(is_visit, wave, 0.0)) / (visits + 1)
        columns.append(tf.cast(usual, tf.float32))

    is_last = tf.pad(is_first[:, 1:], [[0, 0], [0, 1]], constant_values=True)
    following = tf.where(is_last, tf.size(history.position), tf.pad(order[:, 1:], [[0, 0], [0, 1]]))
    following = tf.where(events.key == NO_ITEM, 0, tf.gather(following, back, batch_dims=1))
    seen = history.seen_by_row[:, :, None]
    return Repeats(
        habit=tf.gather(tf.transpose(tf.stack(columns), [1, 2, 0]), back, batch_dims=1),
        is_latest=(history.position < seen) & (following[:, None] >= seen),
        seconds_ago=log_seconds(history.asked_at[:, :, None] - events.time[:, None]),
        moments_ago=log_count(history.moments_seen_by_row[:, :, None] - history.moment[:, None]),
        judged_at=tf.gather(tf.gather(order, judged, batch_dims=1), back, batch_dims=1),
        opinion=tf.gather(opinion, back, batch_dims=1),
        is_outcome=tf.gather(~is_first & (sign > 0) & (earlier(sign) == 0), back, batch_dims=1),
    )
