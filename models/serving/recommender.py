"""A trained policy, with the catalogue's counts folded into an index, and its signatures."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from intentrec.models.features.trends import Trends
from intentrec.models.layers.behaviour_head import BehaviourHead
from intentrec.models.layers.trends import TREND_WIDTH
from intentrec.models.networks.ranker import Ranker
from intentrec.models.ops.arrays import stored
from intentrec.models.ops.groups import Groups, is_among
from intentrec.models.ops.log_sums import log_add
from intentrec.models.serving import replies, slates
from intentrec.models.serving.availability import Availability
from intentrec.models.serving.categories import Categories, Wanted
from intentrec.models.serving.index import ExactIndex, PartitionedIndex
from intentrec.models.serving.partitions import Partitions
from intentrec.models.serving.requests import (
    ACTIONS,
    CANDIDATES,
    CONTROLS,
    SIMILAR,
    SLATE,
    Request,
    Specs,
    checked,
    request_spec,
)
from intentrec.models.serving.similar import SimilarItems
from intentrec.models.serving.state import EXCLUDED, RequestState, StateEncoder
from intentrec.schemas.catalog import UNKNOWN, Catalog
from intentrec.schemas.config import Config
from intentrec.schemas.events import DAY_MS
from intentrec.schemas.metrics import IndexSummary
from intentrec.schemas.split import TICKS

LARGE_CATALOGUE = 100_000  # With this many live items or more, `auto` picks the approximate index.


class Recommender:
    """Answers requests with a trained policy, and exports itself as a SavedModel.

    Each signature maps named tensors with B rows to named tensors. docs/serving.md lists them.

    Args:
      policy: the trained model.
      trends: the items' counts, whose latest values go into the item vectors.
      catalog: the items to serve.
      config: the round's settings.
      model_id: the id that replies carry.
      queries: returns typical query vectors. It is called only for an approximate index.
      only: the signatures to have, where not all are needed. Each takes time to trace and to load.
    """

    def __init__(
        self,
        policy: Ranker,
        trends: Trends,
        catalog: Catalog,
        config: Config,
        model_id: str,
        queries: Callable[[], np.ndarray],
        only: Sequence[str] = (),
    ) -> None:
        self._settings, self._model_id = config.serving, model_id
        self._names = stored(["", *catalog.items])
        items = tf.range(len(catalog.items) + 1)
        counts = trends.at(items, TICKS)

        def vectors_of(head: Ranker | BehaviourHead) -> tf.Variable:
            trends = head.trends(counts)
            if head is policy and policy.bonus is not None:
                trends += policy.bonus[:, None] * tf.one_hot(TREND_WIDTH - 1, TREND_WIDTH)
            return stored(tf.concat([head.items(items), trends], 1))

        self.vectors = vectors_of(policy)
        self._logged_vectors = policy.behaviour_head and vectors_of(policy.behaviour_head)
        is_live = catalog.live_items(config.serving.max_idle_days * DAY_MS)
        self._stock = Availability(self._names, is_live, catalog.unavailable)
        self._is_live, self._categories = self._stock.is_live, Categories(catalog, is_live)
        self.index, self.index_summary = self._build_index(is_live, queries)

        self.state_encoder = StateEncoder(policy, self.vectors, catalog, config)
        self._spec = spec = request_spec(list(catalog.contexts))
        # The signatures share this function, so that the policy is traced and saved only once.
        self._encode = tf.function(self.state_encoder, input_signature=[spec], autograph=False)
        self.signatures: dict[str, tuple[Callable[[Request], Request], Specs]] = {
            "serving_default": (self.serve, spec),
            "recommend": (self.recommend, spec | CONTROLS),
            "slate": (self.slate, spec | CONTROLS | SLATE),
            "rank": (self.rank, spec | CANDIDATES),
            "similar": (self.similar, SIMILAR),
            "embed": (self.embed, spec),
            "log_probabilities": (self.log_probabilities, spec | ACTIONS),
        }
        if policy.intent:
            self.signatures["intent"] = (self.intent, spec)
        if only:
            self.signatures = {name: self.signatures[name] for name in only}
        if "similar" in self.signatures:
            tables = self.vectors, self._names, self._is_live
            self._similar = SimilarItems(
                catalog, self.state_encoder.reader, *tables, self.index, self._categories
            )
        if "slate" in self.signatures:
            tastes = self.vectors.numpy()[:, :-TREND_WIDTH]
            self._groups = stored(slates.diversity_groups(catalog, tastes))
        memory = policy.memory
        self._category_names = (
            memory and memory.hidden and stored(["", *memory.category_index.names])
        )

    def _build_index(
        self, is_live: np.ndarray, queries: Callable[[], np.ndarray]
    ) -> tuple[ExactIndex | PartitionedIndex, IndexSummary]:
        size, kind = int(is_live.sum()), self._settings.index
        if kind == "approximate" or (kind == "auto" and size >= LARGE_CATALOGUE):
            vectors, typical = self.vectors.numpy(), queries()
            # k-means needs finite values. A model without them gets the exact index, and the Gate
            # then refuses it.
            if np.isfinite(vectors).all() and np.isfinite(typical).all():
                partitions = Partitions.fit(vectors, is_live, typical, self._settings.recall)
                index = PartitionedIndex(self.vectors, partitions, self._categories, self._stock)
                return index, partitions.summary()
        exact = ExactIndex(self.vectors, self._is_live, self._categories)
        return exact, IndexSummary(items=size, scanned=size)

    def export(self, folder: str) -> None:
        """Writes the SavedModel to `folder`."""

        def trace(answer: Callable[[Request], Request], specs: Specs) -> Any:
            function = tf.function(lambda **inputs: answer(checked(inputs)), autograph=False)
            return function.get_concrete_function(**specs)

        signatures = {name: trace(*parts) for name, parts in self.signatures.items()}
        # Saving the variables without their Keras layers spares tracing each layer several times.
        module = tf.Module()
        used = [self._stock.weights, *(signature.variables for signature in signatures.values())]
        if self._category_names is not None:
            # The report reads this. It is not a signature, so that callers do not rely on it.
            module.attention = trace(self.attention, self._spec)
            used.append(module.attention.variables)
        module.weights = list({w.ref(): w for weights in used for w in weights}.values())
        module.items = [self._names, self.vectors, self._is_live]  # For `intentrec embeddings`.
        module.tables = [
            *self.state_encoder.reader.tables,
            self._categories.table,
            self._stock.table,
        ]
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, folder, signatures, options)

    def serve(self, request: Request) -> Request:
        """The default signature: returns each row's top `serving.k` item ids and scores, [B, k]."""
        state, k = self.state(request), self._settings.k
        unseen, unseen_logits = self._unseen(state, k, None)
        seen_logits = replies.leave_room(state.seen_logits, unseen_logits, self._settings)
        names, logits = replies.best(
            self._ids(unseen, state), tf.concat([unseen_logits, seen_logits], 1), k
        )
        # Unlike `>`, `!=` lets a NaN logit through, so that the Gate can detect it.
        scores = replies.falling_scores(logits, logits != EXCLUDED)
        return self._stamped({"item_ids": names, "scores": scores}, state)

    def recommend(self, request: Request) -> Request:
        """Ranks with the request's own k, filters and exploration, and adds propensities."""
        state, k, explore = self.state(request), request["k"], request["explore"]
        names, logits = self._candidates(request, state, replies.pool_size(k, explore))
        return self._filled(request, state, names, logits)

    def slate(self, request: Request) -> Request:
        """Does what `recommend` does, with boosts and diversity, and adds reasons."""
        state, boosts, factors = self.state(request), request["boost_ids"], request["boost_factors"]
        diversity, items = request["diversity"], self.state_encoder.reader.items
        pool = replies.pool_size(
            request["k"], request["explore"] + tf.cast(diversity > 0, tf.int32)
        )
        # A lowered item leaves room for another.
        count = pool + _count((boosts != "") & (factors < 1))
        names, logits = self._candidates(request, state, count, items.lookup(boosts))
        logits = slates.boosted(names, logits, boosts, factors)
        names, logits = replies.best(names, logits, tf.maximum(tf.reduce_max(pool), 1))
        logits = tf.where(tf.range(tf.shape(names)[1]) < pool[:, None], logits, EXCLUDED)
        groups = tf.gather(tf.convert_to_tensor(self._groups), items.lookup(names))
        reply = self._filled(request, state, names, slates.diversified(logits, groups, diversity))
        tables = map(tf.convert_to_tensor, (self.vectors, self._names))
        promoted, chosen = tf.where(factors > 1, boosts, ""), items.lookup(reply["item_ids"])
        return reply | {"reasons": slates.reasons(reply, chosen, promoted, state, *tables)}

    def rank(self, request: Request) -> Request:
        """Scores `candidate_ids` [B, C]. An unknown item scores as one with no events would."""
        state, ids = self.state(request), request["candidate_ids"]
        items = self.state_encoder.reader.items.lookup(ids)
        logits = tf.linalg.matvec(tf.gather(tf.convert_to_tensor(self.vectors), items), state.query)
        is_repeat = is_among(ids, tf.where(state.seen_logits > EXCLUDED, state.seen_ids, ""))
        others = self._beside_catalogue(state, ids, state.covisit_logits)
        scores = log_add(tf.where(is_repeat, EXCLUDED, logits), others)
        is_allowed = (ids != "") & self._stock.allows(ids)
        return self._stamped({"scores": tf.where(is_allowed, scores, tf.float32.min)}, state)

    def similar(self, request: Request) -> Request:
        """Returns the items that go with each `item_id`."""
        return self._similar(request) | {
            "model_id": tf.fill(tf.shape(request["k"]), self._model_id)
        }

    def embed(self, request: Request) -> Request:
        """Returns each row's query, whose products with the item vectors are catalogue logits."""
        state = self.state(request)
        return self._stamped({"vector": state.query}, state)

    def _candidates(
        self, request: Request, state: RequestState, count: tf.Tensor, more: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Ids and logits [B, M] that include the best `count` that pass the filters, and `more`."""
        is_seen = request["exclude_seen"][:, None] & (request["timestamps"] > 0)
        excluded = tf.concat(
            [request["exclude_ids"], tf.where(is_seen, request["item_ids"], "")], 1
        )
        wanted = self._categories.wanted(request["categories"])
        unseen, unseen_logits = self._unseen(state, count + _count(excluded != ""), wanted, more)
        names = self._ids(unseen, state)
        is_eligible = self._categories.allow(tf.concat([unseen, state.seen], 1), wanted)
        is_eligible &= ~is_among(names, excluded)
        logits = tf.concat([unseen_logits, state.seen_logits], 1)
        return names, tf.where(is_eligible, logits, EXCLUDED)

    def _filled(
        self, request: Request, state: RequestState, names: tf.Tensor, logits: tf.Tensor
    ) -> Request:
        key = state.key + " " + tf.strings.as_string(request["seed"])
        reply = replies.fill_places(names, logits, request["k"], request["explore"], key)
        return self._stamped(reply, state)

    def _beside_catalogue(
        self, state: RequestState, ids: tf.Tensor, covisits: tf.Tensor
    ) -> tf.Tensor:
        """The log of the weight that each of `ids` [B, A] has as a repeat and from `covisits`."""
        names, width = tf.concat([ids, self._ids(state.covisited, state)], 1), tf.shape(ids)[1]
        logits = _after(width, tf.concat([covisits, state.seen_logits], 1))
        return Groups.of(names).log_total(logits)[:, :width]

    def intent(self, request: Request) -> Request:
        """Returns the parameters of the prior p(z|x) for each row."""
        state = self.state(request)
        return self._stamped(state.intent, state)

    def attention(self, request: Request) -> Request:
        """Returns the attention α of each item in each bank category, with rows concatenated."""
        found = self.state(request).attention
        names = {"item": self._names, "category": self._category_names}
        return found | {k: tf.gather(tf.convert_to_tensor(v), found[k]) for k, v in names.items()}

    def log_probabilities(self, request: Request) -> Request:
        """Returns log π and log β of `action_ids` [B, A], normalised over the whole catalogue.

        log β is NaN if the model has no behaviour head.
        """
        state, ids = self.state(request), request["action_ids"]
        actions = self.state_encoder.reader.items.lookup(ids)
        is_live, rows = tf.convert_to_tensor(self._is_live), tf.shape(ids)[0]
        places = tf.range(rows)[:, None] * tf.size(is_live) + state.seen
        is_seen = tf.math.unsorted_segment_sum(
            tf.ones_like(places), places, rows * tf.size(is_live)
        )
        is_seen = tf.reshape(is_seen, [rows, -1]) > 0

        logits = tf.matmul(state.query, self.vectors, transpose_b=True)
        logits = tf.where(is_live & ~is_seen, logits, EXCLUDED)
        covisits = tf.where(tf.gather(is_live, state.covisited), state.covisit_logits, EXCLUDED)
        others = tf.concat([covisits, state.seen_logits], 1)
        own = self._beside_catalogue(state, ids, covisits)
        own = log_add(own, tf.gather(logits, actions, batch_dims=1))
        total = log_add(tf.reduce_logsumexp(logits, 1), tf.reduce_logsumexp(others, 1))
        log_policy = own - total[:, None]

        log_behaviour = tf.fill(tf.shape(ids), float("nan"))
        if state.behaviour:
            query, shift = state.behaviour
            logits = tf.matmul(query, self._logged_vectors, transpose_b=True)
            logits += tf.cast(is_seen, tf.float32) * shift[:, None]
            total = tf.reduce_logsumexp(logits[:, UNKNOWN + 1 :], 1, keepdims=True)
            log_behaviour = tf.gather(logits, actions, batch_dims=1) - total
        return {"log_policy": log_policy, "log_behaviour": log_behaviour}

    def state(self, request: Request) -> RequestState:
        """Encodes `request`, and excludes the history's items that have been taken down."""
        found = self._encode({name: request[name] for name in self._spec})
        is_allowed = self._stock.allows(found.seen_ids)
        return found._replace(seen_logits=tf.where(is_allowed, found.seen_logits, EXCLUDED))

    def _unseen(
        self,
        state: RequestState,
        count: tf.Tensor | int,
        wanted: Wanted | None,
        more: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns items [B, M] that include the best `count` unseen items, and their logits."""
        seen = state.seen
        found = self.index.search(state.query, count + _count(seen != UNKNOWN), wanted)
        found = found if more is None else tf.concat([found, more], 1)
        items = tf.concat([found, state.covisited], 1)
        vectors = tf.gather(tf.convert_to_tensor(self.vectors), items)
        groups, start = Groups.of(tf.concat([seen, items], 1)), tf.shape(seen)[1]
        is_first = groups.first_place()[:, start:] == start + tf.range(tf.shape(items)[1])
        # An item's weight is its catalogue entry, counted once, plus each of its covisits.
        covisits = _after(start + tf.shape(found)[1], state.covisit_logits)
        logits = log_add(
            tf.linalg.matvec(vectors, state.query), groups.log_total(covisits)[:, start:]
        )
        is_eligible = is_first & tf.gather(tf.convert_to_tensor(self._is_live), items)
        return items, tf.where(is_eligible, logits, EXCLUDED)

    def _ids(self, items: tf.Tensor, state: RequestState) -> tf.Tensor:
        """Returns the ids of `items`, followed by the ids of the history."""
        return tf.concat([tf.gather(tf.convert_to_tensor(self._names), items), state.seen_ids], 1)

    def _stamped(self, reply: Request, state: RequestState) -> Request:
        return reply | {"model_id": tf.fill(tf.shape(state.key), self._model_id)}


def _count(flags: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(flags, tf.int32), 1)


def _after(places: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    return tf.pad(logits, [[0, 0], [places, 0]], constant_values=EXCLUDED)
