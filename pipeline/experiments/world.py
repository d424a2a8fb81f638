"""A made-up app whose users react to what they are shown. docs/experiments.md states its rules."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from intentrec.pipeline.experiments.simulator import BROWSING, HUNTING, RETURNING, START_MS, TOPICS
from intentrec.schemas.events import DAY_MS, IMPRESSION, SEARCH

INTENTS = (HUNTING, BROWSING, RETURNING)
SLATE, VISITS_PER_DAY, MOST_SLATES = 5, 2, 10
_ITEMS_PER_TOPIC = 12
_APPEAL, _BAIT_APPEAL = (0.02, 0.12), 0.25
_TOPIC_MATCH, _STYLE_MATCH = 2.0, 2.0  # These multiply the appeal of an item that is not bait.
# The chance of staying for another slate.
_AFTER_NO_CLICK, _AFTER_CLICK, _AFTER_BAIT = 0.85, 0.95, 0.2

# Takes requests (user_id, timestamp, device) and the log so far. Returns each one's SLATE item ids
# and their propensities.
type Policy = Callable[[pd.DataFrame, pd.DataFrame], tuple[np.ndarray, np.ndarray]]


class World:
    """An app with `users` users. One `seed` gives the same items and visits under any policy."""

    def __init__(self, users: int, seed: int) -> None:
        self._seed, random = seed, np.random.default_rng(seed)
        self.topic, number = np.divmod(np.arange(len(TOPICS) * _ITEMS_PER_TOPIC), _ITEMS_PER_TOPIC)
        self.items = pd.Index(
            [f"{TOPICS[t]}-{n + 1}" for t, n in zip(self.topic, number, strict=True)]
        )
        self.is_bait = number == 0
        self._appeal = random.uniform(*_APPEAL, len(self.items))
        self._style = random.integers(len(INTENTS), size=len(self.items))
        self._own_topic = random.integers(len(TOPICS), size=users)
        self._device = random.choice(["phone", "laptop"], users)

    def click_rates(self, item: np.ndarray, intent: np.ndarray, topic: np.ndarray) -> np.ndarray:
        """Returns the chance of a click on each item shown, [B, K].

        Args:
          item: the indices of the K items shown in each of B visits, [B, K].
          intent: each visit's index in INTENTS, [B].
          topic: the index in TOPICS of the topic that each visitor has in mind, [B].
        """
        appeal = self._appeal[item] * np.where(self.topic[item] == topic[:, None], _TOPIC_MATCH, 1)
        appeal *= np.where(self._style[item] == intent[:, None], _STYLE_MATCH, 1)
        return np.where(self.is_bait[item], _BAIT_APPEAL, appeal)

    def uniform_policy(self) -> Policy:
        random = np.random.default_rng([self._seed, 0])

        def show(requests: pd.DataFrame, log: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
            slates = random.random((len(requests), len(self.items))).argsort()[:, :SLATE]
            chances = 1 / (len(self.items) - np.arange(SLATE))
            return self.items.to_numpy()[slates], np.broadcast_to(chances, slates.shape)

        return show

    def live(self, day: int, policy: Policy, log: pd.DataFrame) -> pd.DataFrame:
        """Returns `log` extended by `day` (from 0), on which `policy` chooses what to show.

        Its columns `intent` and `topic_in_mind` are the hidden truth, which no step reads.
        """
        for visit in range(day * VISITS_PER_DAY, (day + 1) * VISITS_PER_DAY):
            log = self._visit(visit, policy, log)
        return log

    def _visit(self, visit: int, policy: Policy, log: pd.DataFrame) -> pd.DataFrame:
        """Adds one visit by every user to the log, each at a time of their own."""
        random, users = np.random.default_rng([self._seed, 1, visit]), len(self._own_topic)
        intent = random.integers(len(INTENTS), size=users)
        is_hunting = intent == INTENTS.index(HUNTING)
        topic = np.where(is_hunting, random.integers(len(TOPICS), size=users), self._own_topic)
        time = START_MS + (visit + random.uniform(0, 0.9, users)) * DAY_MS / VISITS_PER_DAY
        search_chance, pace = np.array([(i.search_chance, i.seconds_per_event) for i in INTENTS])[
            intent
        ].T
        people = pd.DataFrame(
            {
                "user_id": [f"user-{n}" for n in range(users)],
                "device": self._device,
                "intent": np.array([i.name for i in INTENTS])[intent],
                "topic_in_mind": topic,
            }
        )
        is_here = np.ones(users, bool)
        for _ in range(MOST_SLATES):
            searches, stays, *clicks = random.random((2 + SLATE, users))
            time += 10_000 + random.exponential(1000 * pace)
            people["timestamp"] = time.astype(np.int64)
            searched = people[is_here & (searches < search_chance)]
            searched = searched.assign(timestamp=searched.timestamp - 2000, event_type=SEARCH)
            log = pd.concat([log, searched.assign(item_id="", category="")], ignore_index=True)

            here = np.flatnonzero(is_here)
            names, propensities = policy(people.iloc[here], log)
            item = self.items.get_indexer(names.ravel()).reshape(names.shape)
            is_clicked = np.transpose(clicks)[here] < self.click_rates(
                item, intent[here], topic[here]
            )
            shown = people.iloc[here.repeat(SLATE)].assign(
                item_id=names.ravel(), category=np.array(TOPICS)[self.topic[item.ravel()]]
            )
            clicked = shown[is_clicked.ravel()]
            rows = [
                shown.assign(event_type=IMPRESSION, propensity=propensities.ravel()),
                clicked.assign(event_type="click", timestamp=clicked.timestamp + 3000),
            ]
            log = pd.concat([log, *rows], ignore_index=True)

            outcomes = [(is_clicked & self.is_bait[item]).any(1), is_clicked.any(1)]
            is_here[here] = stays[here] < np.select(
                outcomes, [_AFTER_BAIT, _AFTER_CLICK], _AFTER_NO_CLICK
            )
            if not is_here.any():
                break
        return log
