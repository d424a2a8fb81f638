"""What the policy makes of a request, before any item is ranked. Every signature starts here."""

from typing import NamedTuple

import tensorflow as tf

from intentrec.models.features.banks import session_starts
from intentrec.models.features.behaviour import Activity
from intentrec.models.features.history import NEVER, NO_ITEM, Events, History, window
from intentrec.models.features.inputs import Reader
from intentrec.models.features.users import user_keys
from intentrec.models.layers.memory import Attention
from intentrec.models.layers.trends import TREND_WIDTH
from intentrec.models.networks.ranker import Ranker
from intentrec.models.ops.log_sums import log_add
from intentrec.models.serving.requests import Request, uniform
from intentrec.schemas.catalog import UNKNOWN, Catalog
from intentrec.schemas.config import Config
from intentrec.schemas.events import LATEST_MS, context_field
from intentrec.schemas.split import TICKS

EXCLUDED = float("-inf")
# Taken from the logit of an item whose user last disliked it. This is a rule and is not learned,
# since logs show that people do go back to what they disliked, and yet nobody wants it offered.
_DISLIKE_PENALTY = 20.0


class RequestState(NamedTuple):
    """The policy's output for B requests, each with a history of T events."""

    key: tf.Tensor  # string [B]: the user and the time, which seed every draw.
    query: tf.Tensor  # float [B, D + TREND_WIDTH]
    seen_ids: tf.Tensor  # string [B, T]
    seen: tf.Tensor  # int32 [B, T]: the items that `seen_logits` scores, and UNKNOWN elsewhere.
    seen_logits: tf.Tensor  # float [B, T]: an item's whole logit, placed at its newest event.
    covisited: tf.Tensor  # int32 [B, COVISITS]
    covisit_logits: tf.Tensor
    sources: tf.Tensor  # int32 [B, SOURCES]: the items that the covisits come from.
    liked: tf.Tensor  # int32 [B, T]: the items that the user chose, and UNKNOWN elsewhere.
    intent: dict[str, tf.Tensor]  # The prior's parameters.
    behaviour: tuple[tf.Tensor, ...]  # β's query and its shift for seen items, if it has a head.
    attention: dict[str, tf.Tensor]  # Each [E], if the model has category embeddings.


class StateEncoder:
    """Turns a raw request into a `RequestState`.

    Args:
      policy: the trained model.
      vectors: float [I, D + TREND_WIDTH], the vector of each item index.
      catalog: the vocabularies and co-visitation tables.
      config: the round's settings.
    """

    def __init__(
        self, policy: Ranker, vectors: tf.Variable, catalog: Catalog, config: Config
    ) -> None:
        self._policy, self._vectors, self._settings = policy, vectors, config.behaviour
        self._context, self._types = list(catalog.contexts), len(catalog.event_types)
        self.reader = Reader(catalog, config, serving=True)

    def __call__(self, request: Request) -> RequestState:
        item_ids, events, now = self.read_history(request)
        x, newest = self.behaviour(events, now), window(events, self._settings.history)
        item_ids, *columns = (
            tf.gather(values, newest, batch_dims=1) for values in (item_ids, *events)
        )

        history = self.reader.history(Events(*columns), now[:, None])
        context = {name: tf.strings.strip(request[context_field(name)]) for name in self._context}
        users, ticks = user_keys(request["user_id"]), tf.fill(tf.shape(now), TICKS)
        inputs = self.reader.inputs(history, users, ticks, context, x)
        policy, key = self._policy, request["user_id"] + " " + tf.strings.as_string(now)
        draws = uniform(key, tf.constant(list(map(str, range(policy.noise_width)))))
        vectors = tf.gather(tf.convert_to_tensor(self._vectors), inputs.item)
        decision = policy(
            inputs, vectors[..., :-TREND_WIDTH], tf.math.ndtri(tf.cast(draws, tf.float32))
        )

        query, logits = decision.query, decision.repeat_logits
        seen = tf.where(logits > EXCLUDED, inputs.item, UNKNOWN)
        if query.seen is not None:
            own = tf.linalg.matvec(vectors, query.vector) + query.seen[:, None]
            own += 0 if decision.shifts is None else decision.shifts
            logits = tf.where(seen != UNKNOWN, log_add(logits, own), logits)
        logits -= tf.where(inputs.repeats.opinion < 0, _DISLIKE_PENALTY, 0.0)
        behaviour: tuple[tf.Tensor, ...] = ()
        if policy.behaviour_head is not None:
            logged = policy.behaviour_head(decision.state, x)[0]
            behaviour = logged.vector, logged.seen
        return RequestState(
            key=key,
            query=query.vector,
            seen_ids=item_ids[:, : tf.size(history.position)],
            seen=seen,
            seen_logits=logits,
            covisited=inputs.covisits.item,
            covisit_logits=decision.covisit_logits,
            sources=inputs.covisits.source_item,
            liked=tf.where(
                inputs.repeats.is_latest[:, 0] & (inputs.repeats.opinion > 0), inputs.item, UNKNOWN
            ),
            intent=decision.prior.parameters() if decision.prior else {},
            behaviour=behaviour,
            attention=self._describe(decision.attention, history) if decision.attention else {},
        )

    def _describe(self, attention: Attention, history: History) -> dict[str, tf.Tensor]:
        entries, width = attention.entries, tf.size(history.position)
        starts = session_starts(history, self.reader.session_gap_ms)
        since = tf.gather(history.events.time, starts, batch_dims=1)[:, 0]
        return {
            "item": tf.gather(tf.reshape(history.events.item, [-1]), entries.event),
            "category": tf.gather(tf.reshape(entries.categories, [-1]), entries.slot),
            "weight": attention.weight,
            "session_start": tf.gather(since, entries.event // width),
        }

    def read_history(self, request: Request) -> tuple[tf.Tensor, Events, tf.Tensor]:
        """Sorts the history by time, so that the order in which the caller sent it has no effect.

        Returns:
          The item ids [B, T], the events [B, T], and each request's time [B] in ms since the epoch.
        """
        times = tf.minimum(request["timestamps"], LATEST_MS)
        item_ids, event_types = request["item_ids"], tf.strings.strip(request["event_types"])
        # This hash orders simultaneous events. It fits the 19 bits that a time leaves free.
        tie_break = tf.strings.to_hash_bucket_fast(item_ids, 2**12) * 2**7
        tie_break += tf.strings.to_hash_bucket_fast(self.reader.types(event_types)[0], 2**7)
        order = tf.argsort(tf.where(times > 0, times, NEVER) * 2**19 + tie_break, stable=True)
        item_ids, event_types, times = (
            tf.gather(values, order, batch_dims=1) for values in (item_ids, event_types, times)
        )
        # Everything in the history has already happened, so the request is dated after its newest
        # event even if the caller's clocks disagree.
        now = tf.maximum(
            tf.minimum(request["request_time"], LATEST_MS), tf.reduce_max(times, 1) + 1
        )
        return item_ids, self.reader.events(item_ids, event_types, times), tf.maximum(now, 1)

    def behaviour(self, events: Events, now: tf.Tensor) -> tf.Tensor:
        """Returns x [B, X], computed by the same code that Beam runs for training.

        Args:
          events: the sorted histories, [B, T].
          now: int64 [B], each request's time in ms since the epoch.
        """
        places = tf.where(events.time < NEVER)
        chosen = tf.where(events.sign > 0, events.key, NO_ITEM)
        time, key, kind = (
            tf.gather_nd(values, places) for values in (events.time, chosen, events.kind)
        )
        activity = Activity(places[:, 0], time, key, kind, self._types, self._settings)
        return activity.past(tf.range(tf.size(now, tf.int64)), now)
