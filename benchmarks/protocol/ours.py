"""The product's KA-MemNN layers and losses, on the protocol's observations."""

import math

import numpy as np
import tensorflow as tf
import tf_keras as keras

from benchmarks.protocol.fit import BATCH
from benchmarks.protocol.sessions import Sessions
from intentrec.models.data.negatives import NegativeSampler
from intentrec.models.data.pairs import PairSampler, pair_shares
from intentrec.models.features.banks import Banks
from intentrec.models.features.category_index import CategoryIndex
from intentrec.models.layers.tables import Table
from intentrec.models.losses.pairwise import log_preference
from intentrec.models.networks.ka_memnn import UserNetwork
from intentrec.models.training.optimizer import create_slots
from intentrec.schemas.config import ModelConfig

_PER_ROW = 32  # Observations of one user that share a row of the banks.
_BANKS = Banks(
    tf.TensorSpec([None, None], tf.int32),
    *(tf.TensorSpec([None] * rank, tf.bool) for rank in (2, 3, 3)),
)
_INDICES = tf.TensorSpec([None], tf.int32)


class Ours:
    """Items have their own embeddings alone, as in the paper: no trends, and no shift if seen."""

    def __init__(self, sessions: Sessions, settings: ModelConfig, rate: float, seed: int) -> None:
        keras.utils.set_random_seed(seed)
        self._sessions, self._settings = sessions, settings

        def names(count: int) -> list[str]:
            return list(map(str, range(1, count)))

        pairs = sessions.pair_item, sessions.pair_category
        categories = CategoryIndex(names(sessions.categories.shape[1]), *pairs, sessions.items)
        self._network = UserNetwork(names(sessions.users), categories, settings)
        self._items = Table.embedding(names(sessions.items), settings.width)
        self._pairs = PairSampler(categories)
        counts = np.bincount(sessions.item[sessions.visible], minlength=sessions.items)
        self._negatives = NegativeSampler(counts + 1.0)
        self._optimizer = keras.optimizers.legacy.Adam(rate)
        self._score(*self._question(sessions.test[:1]))
        self._weights = [*self._network.trainable_weights, self._items.rows]
        create_slots(self._optimizer, self._weights)
        self._step, self._ask = (
            tf.function(function, input_signature=[_BANKS, *[_INDICES] * count], autograph=False)
            for function, count in ((self._descend, 2), (self._score, 1))
        )

        pairs = sessions.user.astype(np.int64) * sessions.items + sessions.item
        self._sizes = np.bincount(sessions.user[np.unique(pairs, return_index=True)[1]])

    def batches(self, rows: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        """Each is sorted, and of users with banks of like sizes, so that little is padding."""
        jittered = self._sizes * random.uniform(1, 1.5, len(self._sizes))
        ordered = rows[np.argsort(jittered[self._sessions.user[rows]], kind="stable")]
        parts = np.array_split(ordered, math.ceil(len(rows) / BATCH))
        return [np.sort(parts[place]) for place in random.permutation(len(parts))]

    def learn(self, rows: np.ndarray) -> None:
        self._step(*self._question(rows), self._sessions.item[rows])

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self._ask(*self._question(rows)).numpy()

    def weights(self) -> list[np.ndarray]:
        return [weight.numpy() for weight in self._weights]

    def assign(self, weights: list[np.ndarray]) -> None:
        for weight, value in zip(self._weights, weights, strict=True):
            weight.assign(value)

    def _question(self, rows: np.ndarray) -> tuple[Banks, np.ndarray]:
        """Of sorted `rows`."""
        sessions = self._sessions
        user = sessions.user[rows]
        turn = (np.arange(len(rows)) - np.searchsorted(user, user)) % _PER_ROW
        row = np.cumsum(turn == 0) - 1
        place, seen = sessions.known(rows)
        held, which = np.unique(
            row[place] * sessions.items + sessions.item[seen], return_inverse=True
        )
        owner, item = np.divmod(held, sessions.items)
        column = np.arange(len(held)) - np.searchsorted(owner, owner)
        items = np.zeros((row[-1] + 1, column.max() + 1), np.int32)
        items[owner, column] = item
        asked = np.zeros((len(items), turn.max() + 1), bool)
        asked[row, turn] = True
        banks = np.zeros((2, *asked.shape, items.shape[1]), bool)
        is_short = sessions.session[seen] == sessions.session[rows][place]
        banks[is_short.astype(int), row[place], turn[place], column[which]] = True
        return Banks(*map(tf.constant, (items, asked, *banks))), tf.constant(user)

    def _score(self, banks: Banks, user: tf.Tensor) -> tf.Tensor:
        vector = self._network(banks, user, self._items(banks.item))[0]
        return tf.matmul(vector, self._items.rows, transpose_b=True)

    def _descend(self, banks: Banks, user: tf.Tensor, answer: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            vector = self._network(banks, user, self._items(banks.item), training=True)[0]
            chosen = self._items(answer)
            score = tf.reduce_sum(vector * chosen, 1)
            if self._settings.loss == "pairwise":
                drawn = self._pairs.draw(answer, tf.random.uniform([2], 0, 2**31, tf.int64))
                others, share = self._items(drawn), pair_shares(_visited(banks, answer, drawn))
                # One negative for each answer, as the baselines have.
                share = tf.one_hot(tf.argmax(share, 1), tf.shape(share)[1])
                fit = log_preference(score, tf.reduce_sum(vector[:, None] * others, 2), share)
            else:
                drawn, log_chance = self._negatives.draw(tf.random.uniform([], dtype=tf.float64))
                others = self._items(drawn)
                logits = tf.matmul(vector, others, transpose_b=True) - log_chance
                logits = tf.where(drawn == answer[:, None], -math.inf, logits)
                fit = tf.nn.log_softmax(tf.concat([score[:, None], logits], 1))[:, 0]
            loss = self._network.penalty(user, chosen, others) - tf.reduce_mean(fit)
        gradients = map(tf.convert_to_tensor, tape.gradient(loss, self._weights))
        self._optimizer.apply_gradients(zip(gradients, self._weights, strict=True))


def _visited(banks: Banks, answer: tf.Tensor, drawn: tf.Tensor) -> tf.Tensor:
    held = tf.where(banks.in_long | banks.in_short, banks.item[:, None], tf.int32.max)
    held = tf.sort(tf.concat([tf.boolean_mask(held, banks.asked), answer[:, None]], 1))
    return tf.searchsorted(held, drawn) != tf.searchsorted(held, drawn, "right")
