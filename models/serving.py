"""The SavedModel: raw history in, ranked item ids out, in stock TensorFlow ops."""

import tensorflow as tf
import tensorflow_recommenders as tfrs

from intentrec.models.behaviour import Activity
from intentrec.models.history import NEVER, Events, History, pack
from intentrec.models.inputs import Reader
from intentrec.models.intent import INTENT_WIDTH
from intentrec.models.log_sums import segment_log_sum_exp
from intentrec.models.policy import Decision, Policy
from intentrec.models.trends import Trends
from intentrec.schemas.catalog import UNKNOWN, Catalog
from intentrec.schemas.config import Config, ServingConfig
from intentrec.schemas.events import DAY_MS, LATEST_MS, context_field
from intentrec.schemas.split import TICKS

Request = dict[str, tf.Tensor]
_EXCLUDED = float("-inf")


def request_spec(context: list[str]) -> dict[str, tf.TensorSpec]:
    specs = {
        "user_id": ([None], tf.string),
        "request_time": ([None], tf.int64),
        "item_ids": ([None, None], tf.string),
        "event_types": ([None, None], tf.string),
        "timestamps": ([None, None], tf.int64),
        **{context_field(name): ([None], tf.string) for name in context},
    }
    return {name: tf.TensorSpec(shape, dtype, name) for name, (shape, dtype) in specs.items()}


class Recommender:
    """A trained policy, with the catalogue's counts folded into an index."""

    def __init__(
        self, policy: Policy, trends: Trends, catalog: Catalog, config: Config, model_id: str
    ) -> None:
        self._policy, self._config, self._model_id = policy, config, model_id
        self._context, self._types = list(catalog.contexts), len(catalog.event_types)
        self._reader = Reader(catalog, config.model, serving=True)
        self._names = tf.constant(["", *catalog.items])
        items = tf.range(len(catalog.items) + 1)
        vectors = tf.concat([policy.items(items), policy.trends(trends.at(items, TICKS))], 1)
        self._vectors = tf.Variable(vectors, trainable=False)
        is_live = catalog.live_items(config.serving.max_idle_days * DAY_MS)
        self._is_live, self._live_items = tf.constant(is_live), int(is_live.sum())
        self._index = tfrs.layers.factorized_top_k.BruteForce().index(
            vectors[is_live], items[is_live]
        )

    def export(self, folder: str) -> None:
        # Saving the variables without their Keras layers spares tracing each layer several times.
        module = tf.Module()
        module.weights = [*self._policy.weights, self._vectors, *self._index.weights]
        module.tables = self._reader.tables
        serve = tf.function(lambda **request: self.serve(request), autograph=False)
        signature = serve.get_concrete_function(**request_spec(self._context))
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, folder, {"serving_default": signature}, options)

    def serve(self, request: Request) -> Request:
        item_ids, events, now = self.read_history(request)
        x = self.behaviour(events, now)
        kept = self._config.behaviour.history
        skipped = tf.maximum(tf.reduce_sum(tf.cast(events.time < NEVER, tf.int32), 1) - kept, 0)
        newest = skipped[:, None] + tf.range(tf.minimum(tf.shape(item_ids)[1], kept))
        item_ids, *columns = (
            tf.gather(values, newest, batch_dims=1) for values in (item_ids, *events)
        )

        history = self._reader.history(Events(*columns), now[:, None])
        context = [tf.strings.strip(request[context_field(name)]) for name in self._context]
        inputs = self._reader.inputs(history, tf.fill(tf.shape(now), TICKS), context, x)
        vectors = tf.gather(self._vectors, inputs.item)[..., : self._config.model.width]
        decision = self._policy(inputs, vectors, _noise(request["user_id"], now))

        unseen, unseen_logits = self._unseen(decision, history, inputs.votes.item)
        names = tf.concat(
            [tf.gather(self._names, unseen), item_ids[:, : tf.size(history.position)]], 1
        )
        repeat_logits = _leave_room(decision.repeat_logits, unseen_logits, self._config.serving)
        best, scores = _best(
            names, tf.concat([unseen_logits, repeat_logits], 1), self._config.serving.k
        )
        return {
            "item_ids": best,
            "scores": scores,
            "model_id": tf.fill(tf.shape(now), self._model_id),
        }

    def read_history(self, request: Request) -> tuple[tf.Tensor, Events, tf.Tensor]:
        """The item ids and events in one order, whatever the caller's, and the request's time."""
        times = tf.minimum(request["timestamps"], LATEST_MS)
        item_ids, event_types = request["item_ids"], tf.strings.strip(request["event_types"])
        # Orders simultaneous events, in the 19 bits that a time leaves free.
        tie_break = tf.strings.to_hash_bucket_fast(item_ids, 2**12) * 2**7
        if self._reader.has_types:
            tie_break += tf.strings.to_hash_bucket_fast(event_types, 2**7)
        order = tf.argsort(tf.where(times > 0, times, NEVER) * 2**19 + tie_break, stable=True)
        item_ids, event_types, times = (
            tf.gather(values, order, batch_dims=1) for values in (item_ids, event_types, times)
        )
        # Whatever the caller sent as history has happened, even if their clocks disagree.
        now = tf.maximum(
            tf.minimum(request["request_time"], LATEST_MS), tf.reduce_max(times, 1) + 1
        )
        return item_ids, self._reader.events(item_ids, event_types, times), tf.maximum(now, 1)

    def behaviour(self, events: Events, now: tf.Tensor) -> tf.Tensor:
        """x, by the function that Beam calls."""
        places = tf.where(events.time < NEVER)
        time, key, kind = (
            tf.gather_nd(values, places) for values in (events.time, events.key, events.kind)
        )
        activity = Activity(places[:, 0], time, key, kind, self._types, self._config.behaviour)
        return activity.past(tf.range(tf.size(now, tf.int64)), now)

    def _unseen(
        self, decision: Decision, history: History, votes: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The unseen items that could be among the best, and the log of each one's total weight."""
        query = tf.concat([decision.user, decision.trend], 1)
        seen = tf.reduce_sum(tf.cast(decision.repeat_logits > _EXCLUDED, tf.int32), 1)
        wanted = tf.minimum(self._config.serving.k + tf.reduce_max(seen), self._live_items)
        items = tf.concat([self._index(query, k=wanted)[1], votes], 1)
        catalogue_logits = tf.linalg.matvec(tf.gather(self._vectors, items), query)

        rows = tf.range(tf.shape(items)[0])[:, None]
        pairs = pack(rows, items)
        distinct, group = tf.unique(tf.reshape(pairs, [-1]))
        group = tf.reshape(group, tf.shape(items))
        place = tf.zeros_like(items) + tf.range(tf.shape(items)[1])
        first = tf.math.unsorted_segment_min(place, group, tf.size(distinct))
        is_first = tf.gather(first, group) == place
        # An item's catalogue logit counts once, and each of its votes besides.
        voted = tf.where(votes != UNKNOWN, group[:, wanted:], -1)
        totals = segment_log_sum_exp(
            tf.concat([catalogue_logits, decision.vote_logits], 1),
            tf.concat([tf.where(is_first, group, -1), voted], 1),
            tf.size(distinct),
        )
        is_eligible = (
            is_first & tf.gather(self._is_live, items) & (history.last_seen(rows, items) < 0)
        )
        return items, tf.where(is_eligible, tf.gather(totals, group), _EXCLUDED)


def _noise(user_id: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
    """N(0, I), drawn from each request alone, so that the same request gets the same z."""
    dimensions = tf.constant([f" {n}" for n in range(INTENT_WIDTH)])
    seeds = (user_id + " " + tf.strings.as_string(time))[:, None] + dimensions
    draws = tf.cast(tf.strings.to_hash_bucket_fast(seeds, 2**22), tf.float32)
    return tf.math.ndtri((draws + 0.5) / 2**22)


def _leave_room(
    repeat_logits: tf.Tensor, unseen_logits: tf.Tensor, settings: ServingConfig
) -> tf.Tensor:
    """Drops the weakest items of the history where they would crowd out everything new."""
    unseen = tf.reduce_sum(tf.cast(unseen_logits > _EXCLUDED, tf.int32), 1, keepdims=True)
    room = settings.k - tf.minimum(unseen, int(settings.k * settings.unseen_share))
    rank = tf.argsort(tf.argsort(repeat_logits, direction="DESCENDING", stable=True))
    return tf.where(rank < room, repeat_logits, _EXCLUDED)


def _best(names: tf.Tensor, logits: tf.Tensor, k: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The top `k` of each row, filled with "" below the lowest real score."""
    scores, places = tf.math.top_k(tf.pad(logits, [[0, 0], [0, k]], constant_values=_EXCLUDED), k)
    names = tf.gather(tf.pad(names, [[0, 0], [0, k]], constant_values=""), places, batch_dims=1)
    is_filler = scores == _EXCLUDED
    lowest = tf.reduce_min(tf.where(is_filler, scores[:, :1], scores), 1, keepdims=True)
    below = lowest - tf.cumsum(tf.cast(is_filler, tf.float32), 1)
    return tf.where(is_filler, "", names), tf.where(is_filler, below, scores)
