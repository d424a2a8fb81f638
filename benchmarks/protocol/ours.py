"""The product's KA-MemNN layers and losses, on the protocol's observations."""

import math

import numpy as np
import tensorflow as tf
import tf_keras as keras

from benchmarks.protocol.fit import BATCH
from benchmarks.protocol.sessions import Sessions
from intentrec.models.data.negatives import NegativeSampler, places_among
from intentrec.models.data.pairs import PairSampler, pair_shares
from intentrec.models.features.banks import Banks
from intentrec.models.features.category_index import CategoryIndex
from intentrec.models.layers.memory import Attention
from intentrec.models.layers.tables import Table
from intentrec.models.losses.pairwise import log_preference
from intentrec.models.networks.ka_memnn import UserNetwork
from intentrec.models.ops.indexing import collect
from intentrec.models.training.optimizer import create_slots
from intentrec.schemas.catalog import UNKNOWN
from intentrec.schemas.config import ModelConfig

_BANKS = Banks(
    tf.TensorSpec([None, None], tf.int32),
    *(tf.TensorSpec([None] * rank, tf.bool) for rank in (2, 3, 3)),
)
_INDICES = tf.TensorSpec([None], tf.int32)


class Questions:
    """Fills the memory banks of observations.

    Args:
      sessions: the log.
    """

    def __init__(self, sessions: Sessions) -> None:
        self._sessions, visible = sessions, sessions.visible
        pairs = sessions.user[visible].astype(np.int64) * sessions.items + sessions.item[visible]
        distinct, first, which = np.unique(pairs, True, True)
        user, item = np.divmod(distinct, sessions.items)
        column = np.arange(len(user)) - np.searchsorted(user, user)
        self._sizes = np.bincount(user, minlength=sessions.users)
        # Each user has a row of their distinct items, and of the session in which each first came.
        self._item = np.zeros((sessions.users, self._sizes.max()), np.int32)
        self._first = np.full(self._item.shape, np.iinfo(np.int32).max)
        self._item[user, column], self._first[user, column] = item, sessions.session[visible][first]
        self._column = np.zeros(len(sessions.item), int)
        self._column[visible] = column[which]

    def batches(self, rows: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        """Each is sorted, and of users with banks of like sizes, so that little is padding."""
        jittered = self._sizes * random.uniform(1, 1.5, len(self._sizes))
        ordered = rows[np.argsort(jittered[self._sessions.user[rows]], kind="stable")]
        parts = np.array_split(ordered, math.ceil(len(rows) / BATCH))
        return [np.sort(parts[place]) for place in random.permutation(len(parts))]

    def __call__(self, rows: np.ndarray) -> tuple[Banks, tf.Tensor]:
        """Returns the banks and the users [N] of the sorted observations `rows` [N]."""
        user, session = self._sessions.user[rows], self._sessions.session[rows]
        # A user's observations share rows of the banks. At this length, little is padding.
        per_row = math.ceil(len(rows) / len(np.unique(user)))
        turn = (np.arange(len(rows)) - np.searchsorted(user, user)) % per_row
        row, length = np.cumsum(turn == 0) - 1, self._sizes[user].max()
        asked = np.zeros((row[-1] + 1, turn.max() + 1), bool)
        asked[row, turn] = True
        long, short = np.zeros((2, *asked.shape, length), bool)
        long[row, turn] = self._first[user, :length] < session[:, None]
        place, seen = self._sessions.known(rows, short_only=True)
        short[row[place], turn[place], self._column[seen]] = True
        items = self._item[user[turn == 0], :length]
        return Banks(*map(tf.constant, (items, asked, long, short))), tf.constant(user)


class Ours:
    """KA-MemNN, with what `settings.without` leaves of the product's additions to its score.

    The sessions have no times, so the bias from trends is a learned multiple of a log count.

    Args:
      sessions: the log.
      settings: the model's settings.
      rate: Adam's learning rate.
      seed: the seed of the initial weights, of dropout and of the negatives.
    """

    def __init__(self, sessions: Sessions, settings: ModelConfig, rate: float, seed: int) -> None:
        keras.utils.set_random_seed(seed)
        self._sessions, self._settings = sessions, settings
        self.questions = Questions(sessions)
        self.batches = self.questions.batches

        def names(count: int) -> list[str]:
            return list(map(str, range(1, count)))

        pairs = sessions.pair_item, sessions.pair_category
        index = CategoryIndex(names(sessions.categories.shape[1]), *pairs, sessions.items)
        self.network = UserNetwork(names(sessions.users), index, settings)
        self._ids = Table.embedding(names(sessions.items), settings.width)
        self._categories = Table.embedding(index.names, settings.width)
        self._category = tf.constant(np.append(0, index.matrix.indices))  # Each item has one.
        self._pairs = PairSampler(index)
        counts = np.bincount(sessions.item[sessions.visible], minlength=sessions.items) + 1.0
        self._negatives = NegativeSampler(counts)
        self._log_counts = tf.constant(np.log(counts), tf.float32)
        self._trend, self._seen = tf.Variable(0.75), tf.Variable(0.0)
        # Nothing trains the embedding of a user with no observation, so the unknown's stands in.
        trained = sessions.user[sessions.observations(np.random.default_rng(seed))]
        self._is_known = tf.constant(np.isin(np.arange(sessions.users), trained))
        self._optimizer = keras.optimizers.legacy.Adam(rate)
        self._score(*self.questions(sessions.test[:1]))
        added = {"categories": self._categories.rows, "trends": self._trend, "repeats": self._seen}
        self._weights = [*self.network.trainable_weights, self._ids.rows]
        self._weights += [weight for part, weight in added.items() if part not in settings.without]
        create_slots(self._optimizer, self._weights)
        self._step, self._ask = (
            tf.function(function, input_signature=[_BANKS, *[_INDICES] * count], autograph=False)
            for function, count in ((self._descend, 2), (self._score, 1))
        )

    def learn(self, rows: np.ndarray) -> None:
        self._step(*self.questions(rows), self._sessions.item[rows])

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self._ask(*self.questions(rows)).numpy()

    def attention(self, rows: np.ndarray) -> Attention | None:
        """Returns the memory's attention for the sorted observations `rows`, if it has any."""
        return self._read(*self.questions(rows))[1]

    def weights(self) -> list[np.ndarray]:
        return [weight.numpy() for weight in self._weights]

    def assign(self, weights: list[np.ndarray]) -> None:
        for weight, value in zip(self._weights, weights, strict=True):
            weight.assign(value)

    def vectors(self, items: tf.Tensor) -> tf.Tensor:
        """Returns the vectors, float [..., D], of the item indices `items`."""
        if "categories" in self._settings.without:
            return self._ids(items)
        return self._ids(items) + self._categories(tf.gather(self._category, items))

    def _bias(self, items: tf.Tensor) -> tf.Tensor:
        has_trends = float("trends" not in self._settings.without)
        return has_trends * self._trend * tf.gather(self._log_counts, items)

    def _logits(self, banks: Banks, vector: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
        """[N, M], for the sorted `items` [M]. The rest of a session is never its answer."""
        logits = tf.matmul(vector, self.vectors(items), transpose_b=True) + self._bias(items)
        place = tf.gather(places_among(items, banks.item), tf.where(banks.asked)[:, 0])

        def cells(is_in: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            held = tf.where(collect(is_in, banks.asked) & (place >= 0))
            found = tf.stack([tf.cast(held[:, 0], tf.int32), tf.gather_nd(place, held)], 1)
            return found, tf.ones(tf.shape(found)[:1])

        (long, each_long), (short, each_short) = cells(banks.in_long), cells(banks.in_short)
        shifts = tf.concat([self._shift * each_long, -math.inf * each_short], 0)
        return tf.tensor_scatter_nd_add(logits, tf.concat([long, short], 0), shifts)

    @property
    def _shift(self) -> tf.Tensor:
        return 10 * self._seen  # As in the product, so that it can grow quickly.

    def _score(self, banks: Banks, user: tf.Tensor) -> tf.Tensor:
        return self._logits(banks, self._read(banks, user)[0], tf.range(self._sessions.items))

    def _read(self, banks: Banks, user: tf.Tensor) -> tuple[tf.Tensor, Attention | None]:
        user = tf.where(tf.gather(self._is_known, user), user, UNKNOWN)
        return self.network(banks, user, self.vectors(banks.item))

    def _descend(self, banks: Banks, user: tf.Tensor, answer: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            vector = self.network(banks, user, self.vectors(banks.item), training=True)[0]
            chosen, is_seen = self.vectors(answer), _visited(banks, answer[:, None])[:, 0]
            score = tf.reduce_sum(vector * chosen, 1) + self._bias(answer)
            if self._settings.loss == "pairwise":
                drawn = self._pairs.draw(answer, tf.random.uniform([2], 0, 2**31, tf.int64))
                share = pair_shares(_visited(banks, drawn) | (drawn == answer[:, None]))
                # One negative for each answer, as the baselines have.
                drawn = tf.gather(drawn, tf.argmax(share, 1)[:, None], batch_dims=1)
                others = tf.reduce_sum(vector[:, None] * self.vectors(drawn), 2) + self._bias(drawn)
                fit = log_preference(score, others, tf.ones_like(others))
            else:
                score += tf.where(is_seen, self._shift, 0.0)
                drawn, log_chance = self._negatives.draw(tf.random.uniform([], dtype=tf.float64))
                logits = self._logits(banks, vector, drawn) - log_chance
                logits = tf.where(drawn == answer[:, None], -math.inf, logits)
                logits = tf.concat([score[:, None], logits], 1)
                fit = -tf.nn.sparse_softmax_cross_entropy_with_logits(0 * answer, logits)
            loss = self.network.penalty(user, chosen, self.vectors(drawn)) - tf.reduce_mean(fit)
        gradients = map(tf.convert_to_tensor, tape.gradient(loss, self._weights))
        self._optimizer.apply_gradients(zip(gradients, self._weights, strict=True))


def _visited(banks: Banks, items: tf.Tensor) -> tf.Tensor:
    """bool [N, R]: which of each request's `items` [N, R] are in one of its banks."""
    held = tf.where(banks.in_long | banks.in_short, banks.item[:, None], -1)
    return tf.reduce_any(collect(held, banks.asked)[:, None] == items[:, :, None], 2)
