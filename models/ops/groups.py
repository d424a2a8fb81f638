"""Finds the equal values within each row of a matrix."""

from typing import NamedTuple, Self

import tensorflow as tf

from intentrec.models.ops.indexing import pack
from intentrec.models.ops.log_sums import segment_log_sum_exp


class Groups(NamedTuple):
    """Assigns one group to each distinct value of each row."""

    number: tf.Tensor  # int32 [B, M], the same for a row's equal values.
    size: tf.Tensor  # int32 scalar: the number of groups in all rows together.

    @classmethod
    def of(cls, values: tf.Tensor) -> Self:
        """Groups `values` [B, M], which are strings or non-negative indices."""
        shape = tf.shape(values)
        if values.dtype == tf.string:
            values = tf.reshape(tf.unique(tf.reshape(values, [-1])).idx, shape)
        distinct, number = tf.unique(tf.reshape(pack(tf.range(shape[0])[:, None], values), [-1]))
        return cls(tf.reshape(number, shape), tf.size(distinct))

    def first_place(self) -> tf.Tensor:
        """Returns int32 [B, M]: the column at which each value first occurs in its row."""
        place = tf.zeros_like(self.number) + tf.range(tf.shape(self.number)[1])
        return tf.gather(tf.math.unsorted_segment_min(place, self.number, self.size), self.number)

    def log_total(self, logits: tf.Tensor) -> tf.Tensor:
        """Returns [B, M]: log Σ exp of `logits` [B, M] over each value's group. −∞ is allowed."""
        counted = tf.where(logits > float("-inf"), self.number, -1)
        return tf.gather(segment_log_sum_exp(logits, counted, self.size), self.number)


def is_among(values: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    """bool [B, M]: which of a row's `values` are in that row of `others` [B, E]."""
    width = tf.shape(others)[1]
    return Groups.of(tf.concat([others, values], 1)).first_place()[:, width:] < width
