"""How KA-MemNN reads its banks: equations 4 to 15 of Zhu et al. (2020).

Category embeddings and pooled arrays are weighted sums of item vectors. The code therefore works on
the weights, one number for each entry, and touches the vectors only in matrix products. Entries,
slots, E and P are defined in `models.features.banks`.
"""

from typing import NamedTuple

import tensorflow as tf
import tf_keras as keras

from intentrec.models.features.banks import Banks, Entries
from intentrec.models.features.category_index import CategoryIndex
from intentrec.models.layers.tables import Table
from intentrec.models.ops.dense import Dense
from intentrec.models.ops.indexing import collect, spread
from intentrec.models.ops.log_sums import segment_softmax
from intentrec.schemas.config import ModelConfig


class Attention(NamedTuple):
    entries: Entries
    weight: tf.Tensor  # [E]: α, each entry's weight within its slot.
    # For each hop, [E]: β times γ, each entry's share of what the hop read. Max pooling has none.
    shares: tuple[tf.Tensor, ...] = ()


class Reading(NamedTuple):
    hops: list[tf.Tensor]  # Each is [N, D]: u^l and u^s, or one hop in ablations L, S and LS.
    attention: Attention | None  # None in the ablations GC and NC.


class Memory(keras.layers.Layer):
    """Reads the long-term bank and then the short-term bank, refining the user's vector.

    Args:
      category_index: groups the items of a bank by category.
      settings: gives the width, the pooling and the ablation.
      name: the layer's name.
    """

    def __init__(
        self, category_index: CategoryIndex, settings: ModelConfig, name: str | None = None
    ) -> None:
        super().__init__(name=name)
        self._pooling, self._ablation, width = settings.pooling, settings.ablation, settings.width
        self.category_index = category_index.merged() if self._ablation == "nc" else category_index
        self.hidden = self.general = None
        if self._ablation == "gc":
            self.general = Table.embedding(category_index.names, width, sparse=True, name="general")
        elif self._ablation != "nc":
            # This is equation 4, without the paper's second ReLU, which would change nothing.
            self.hidden = Dense(width, "relu", name="hidden")
        hops = 1 if self._ablation in ("l", "s", "ls") else 2
        self.time_units = [
            keras.layers.Dense(width, "relu", name=f"time_units_{hop}") for hop in range(hops)
        ]

    def call(self, banks: Banks, user: tf.Tensor, items: tf.Tensor) -> Reading:
        """Equation 15: reads the banks, one hop each.

        Args:
          banks: the items that each request holds.
          user: float [N, D], the query of the first hop.
          items: float [B, T, D], the vectors of `banks.item`.
        """
        entries = Entries.of(banks, self.category_index)
        attention = self.ann(entries, user, items)
        long, short = entries.at(banks.in_long), entries.at(banks.in_short)
        contents = {"l": [long], "s": [short], "ls": [long | short]}.get(self._ablation)
        hops, shares = [], []
        for time_unit, is_in in zip(self.time_units, contents or [long, short], strict=True):
            user, share = self.hwu(time_unit(user), entries, is_in, attention, items)
            hops.append(user)
            shares += [] if share is None else [share]
        return Reading(hops, attention and attention._replace(shares=tuple(shares)))

    def ann(self, entries: Entries, user: tf.Tensor, items: tf.Tensor) -> Attention | None:
        """Equation 5: weights each item among the user's items of the same category.

        Args:
          entries: the entries of both banks.
          user: float [N, D], the user's vector.
          items: float [B, T, D], the vectors of the history's items.

        Returns:
          The weights α, or None in the ablations GC and NC.
        """
        if self.hidden is None:
            return None
        logits = entries.dot(user, self.hidden(items))
        return Attention(entries, segment_softmax(logits, entries.slot, entries.slots))

    def hwu(
        self,
        query: tf.Tensor,
        entries: Entries,
        is_in: tf.Tensor,
        attention: Attention | None,
        items: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        """Equations 9 and 14: reads one bank.

        Args:
          query: float [N, D].
          entries: the entries of both banks.
          is_in: bool [E], true for the entries in the bank to read.
          attention: the result of `ann`.
          items: float [B, T, D], the vectors of the history's items.

        Returns:
          float [N, D], which is `query` where the bank is empty, and float [E], each entry's share
          of it, or None under max pooling.
        """
        slot, affinity = tf.where(is_in, entries.slot, -1), entries.dot(query, items)
        sizes = tf.math.unsorted_segment_sum(tf.ones_like(slot), slot, entries.slots)
        is_filled = tf.reshape(sizes > 0, [-1, entries.width])
        beta = key_addressing(self._key_logits(query, entries, affinity, attention), is_filled)
        if self._pooling == "max":
            hybrid, share = _max_pooling(beta, is_filled, slot, entries, items), None
        else:  # Equation 11. Average pooling, equation 10, is the case of equal affinities.
            logits = affinity if self._pooling == "weighted" else tf.zeros_like(affinity)
            gamma = segment_softmax(logits, slot, entries.slots)
            share = tf.gather(tf.reshape(beta, [-1]), entries.slot) * gamma
            hybrid = entries.mix(share, items)
        return tf.where(tf.reduce_any(is_filled, 1, keepdims=True), hybrid, query), share

    def _key_logits(
        self, query: tf.Tensor, entries: Entries, affinity: tf.Tensor, attention: Attention | None
    ) -> tf.Tensor:
        """[N, P]: each category's embedding times the query. By equation 6 that is Σ α (v·q)."""
        if self.general is not None:
            asked, keys = entries.banks.asked, self.general(entries.categories)
            return collect(tf.matmul(spread(query, asked), keys, transpose_b=True), asked)
        if attention is None:
            return tf.zeros([tf.shape(query)[0], 1])
        sums = tf.math.unsorted_segment_sum(
            attention.weight * affinity, entries.slot, entries.slots
        )
        return tf.reshape(sums, [-1, entries.width])


def key_addressing(logits: tf.Tensor, is_filled: tf.Tensor) -> tf.Tensor:
    """Equation 13: β [N, P], a softmax of `logits` over the slots that `is_filled` marks."""
    return tf.nn.softmax(tf.where(is_filled, logits, tf.float32.min))


def _max_pooling(
    beta: tf.Tensor, is_filled: tf.Tensor, slot: tf.Tensor, entries: Entries, items: tf.Tensor
) -> tf.Tensor:
    """Equations 12 and 14. A maximum is not a weighted sum, so this has to gather the vectors."""
    is_in, filled = slot >= 0, tf.cast(tf.where(tf.reshape(is_filled, [-1]))[:, 0], tf.int32)
    flat = tf.reshape(items, [-1, items.shape[2]])
    vectors = tf.gather(flat, tf.boolean_mask(entries.event, is_in))
    array = tf.searchsorted(filled, tf.boolean_mask(slot, is_in))
    pooled = tf.math.unsorted_segment_max(vectors, array, tf.size(filled))
    pooled *= tf.gather(tf.reshape(beta, [-1]), filled)[:, None]
    return tf.math.unsorted_segment_sum(pooled, filled // entries.width, tf.shape(beta)[0])
