"""Turns the bodies of requests into events and into calls of the model."""

import random
import time
from functools import partial
from typing import Any

from intentrec.components.logs.rewards import reward_of
from intentrec.pipeline.client import Instance
from intentrec.pipeline.server import bodies
from intentrec.pipeline.server.batching import Batcher
from intentrec.pipeline.server.bodies import Refusal
from intentrec.pipeline.server.histories import History, user_of
from intentrec.pipeline.server.outbox import Row
from intentrec.pipeline.server.store import Store
from intentrec.schemas.events import DISLIKE, IMPRESSION, context_field, is_impression, to_millis
from intentrec.schemas.history import sign_of
from intentrec.schemas.ids import spell_id

type Reply = dict[str, Any]  # As `bodies.Items`.
# A signature's inputs; the user's columns of the log, if it takes a history; events to add to that
# history for this request alone; and whether to log the reply as shown.
type _Job = tuple[Instance, Row | None, History, bool]

_LOWEST = -3e38  # `rank` gives padding and unavailable items a lower score.
_SHOWN_EVENTS = 30


def _now() -> int:
    return time.time_ns() // 1_000_000


class Service:
    """Answers each kind of request from `store`. The methods take the bodies of `bodies`."""

    def __init__(self, store: Store) -> None:
        self._store, self._recorder = store, Batcher(self._record)
        signatures = ("slate", "rank", "similar")
        self._models = {name: Batcher(partial(self._answer, name)) for name in signatures}

    async def events(self, body: bodies.Events) -> None:
        await self._recorder(
            [self._row(event, f"events.{n}") for n, event in enumerate(body.events)]
        )

    async def recommend(self, body: bodies.Recommend, clicked: History | None = None) -> Reply:
        inputs = self._filters(body) | {
            "exclude_seen": body.exclude_seen,
            "explore": body.explore,
            "seed": random.getrandbits(63) if body.seed is None else body.seed,
            "diversity": body.diversity,
            "boost_ids": list(map(self._id, body.boost_ids)),
            "boost_factors": body.boost_factors,
        }
        return await self._models["slate"]((inputs, self._user(body), clicked or [], body.log))

    async def rank(self, body: bodies.Rank) -> Reply:
        inputs = {"candidate_ids": list(dict.fromkeys(map(self._id, body.candidate_ids)))}
        return await self._models["rank"]((inputs, self._user(body), [], False))

    async def similar(self, body: bodies.Similar) -> Reply:
        inputs = self._filters(body) | {"item_id": self._id(body.item_id)}
        return await self._models["similar"]((inputs, None, [], False))

    async def preview(self, body: bodies.Preview) -> Reply:
        """A user's history and list with titles, for the page. It logs nothing."""
        model, now = self._store.model, _now() - len(body.clicked)
        rewards = model.record.rewards
        liked = [
            name for name in model.card.event_types if rewards.get(name, 0) > 0 < sign_of(name)
        ]
        kind = min(liked, key=rewards.__getitem__, default="")
        clicked = [[now + n, self._id(item), kind] for n, item in enumerate(body.clicked)]
        asked = bodies.Recommend(
            user_id=body.user_id or " ", explore=0, diversity=body.diversity, log=False
        )
        reply = await self.recommend(asked.model_copy(update={"k": min(10, model.card.k)}), clicked)
        with self._store.lock:
            events = self._store.histories.of(self._id(body.user_id)) + clicked
            users = self._store.histories.some_users(body.user_id, 20)
        history = [event for event in events if sign_of(event[2])][-_SHOWN_EVENTS:]
        ids = {item for _, item, _ in events} | {item["item_id"] for item in reply["items"]}
        titles = {item: model.titles[item] for item in ids & model.titles.keys()}
        return reply | {"history": history, "users": users, "titles": titles}

    def _id(self, value: object) -> str:
        return spell_id(value, self._store.model.card.keep_point_zero)

    def _filters(self, body: bodies.Filters) -> Instance:
        most = self._store.model.card.max_k
        if body.k > most:
            raise Refusal("k", f"it must be {most} at most")
        return {
            "k": body.k,
            "exclude_ids": list(map(self._id, body.exclude_ids)),
            "categories": body.categories,
        }

    def _user(self, body: bodies.ForUser, place: str = "context") -> Row:
        known, context = self._store.model.card.context, body.context | (body.model_extra or {})
        for name in context.keys() - set(known):
            raise Refusal(
                f"{place}.{name[:80]!a}", f"there is no such column. The context is {known}."
            )
        ids = {"user_id": self._id(body.user_id), "anonymous_id": self._id(body.anonymous_id)}
        return {name: spell_id(context.get(name), True) for name in known} | ids

    def _row(self, event: bodies.Event, place: str) -> Row:
        """Refuses an event whose reward no round could tell."""
        record, item = self._store.model.record, self._id(event.item_id)
        data, kind, reward = record.settings.data, (event.event_type or "").strip(), event.reward
        kind = {k.casefold(): v for k, v in data.rename_types.items()}.get(kind.casefold(), kind)
        item = "" if kind.casefold() in map(str.casefold, data.itemless) else item
        # One spelling for each type keeps their number within the log's limit.
        types = {name.casefold(): name for name in (IMPRESSION, DISLIKE, *record.rewards)}
        if kind not in record.rewards:
            if kind.casefold() not in types:
                raise Refusal(f"{place}.event_type", f"it must be one of {sorted(types.values())}")
            kind = types[kind.casefold()]
        if reward is None and kind == DISLIKE and kind not in record.rewards:
            reward = -1
        is_mapped = record.settings.rewards is not None or reward_of(kind, record.rewards)
        if reward is None and item and not is_mapped and not is_impression(kind):
            raise Refusal(f"{place}.reward", "it is needed, since no reward is known for this type")
        if reward is None and item and record.settings.rewards is None and not is_impression(kind):
            # Only the team's own files imply this reward, and they may not be kept for ever.
            reward = reward_of(kind, record.rewards)
        return self._user(event, place) | {
            "item_id": item,
            "timestamp": to_millis(event.timestamp) if event.timestamp else _now(),
            "event_type": kind,
            "category": event.category,
            "reward": reward,
            "propensity": event.propensity,
            "position": event.position,
            "event_id": self._id(event.event_id),
        }

    def _record(self, batches: list[list[Row]]) -> list[None]:
        self._store.record([row for rows in batches for row in rows])
        return [None] * len(batches)

    def _answer(self, signature: str, jobs: list[_Job]) -> list[Reply]:
        store, now, rows, shown = self._store, _now(), [], list[Row]()
        model = store.model
        with store.lock:
            for inputs, user, clicked, _ in jobs:
                if user:
                    events = store.histories.trimmed(store.histories.of(user_of(user)) + clicked)
                    times, items, kinds = map(list, zip(*events or [[0, "", ""]], strict=True))
                    inputs = inputs | {
                        context_field(name): user[name] for name in model.card.context
                    }
                    inputs |= {"user_id": user_of(user), "request_time": now, "timestamps": times}
                    inputs |= {"item_ids": items, "event_types": kinds}
                rows.append(inputs)
        replies = list(map(_reply, rows, model.answer(signature, rows)))
        for (_, user, _, is_logged), reply in zip(jobs, replies, strict=True):
            if user and is_logged:
                slate = user | {"timestamp": now, "event_type": IMPRESSION}
                shown += [
                    slate
                    | {
                        "item_id": item["item_id"],
                        "propensity": item["propensity"],
                        "position": place,
                    }
                    for place, item in enumerate(reply["items"])
                ]
        store.record(shown)
        return replies


def _reply(inputs: Instance, outputs: dict[str, Any]) -> Reply:
    ids, scores = outputs.get("item_ids"), outputs["scores"]
    if ids is None:  # The candidates were padded on the left.
        ids = inputs["candidate_ids"]
        ranked = sorted(
            zip(scores[len(scores) - len(ids) :], ids, strict=True), key=lambda p: -p[0]
        )
        scores, ids = [score for score, _ in ranked], [item for _, item in ranked]
    chances, reasons = (
        outputs.get(name, [none] * len(ids))
        for name, none in (("propensities", 0.0), ("reasons", ""))
    )
    items = [
        {"item_id": item, "score": score, "propensity": chance, "reason": reason}
        for item, score, chance, reason in zip(ids, scores, chances, reasons, strict=True)
        if item and score > _LOWEST
    ]
    return {"model_id": outputs["model_id"], "items": items}
