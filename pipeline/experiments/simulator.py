"""A made-up shop, whose visitors come with a hidden intent.

The intent shows in how they search and click, and steers what they choose:

- hunting: searches often, and clicks quickly through one topic that is not their usual one
- browsing: seldom searches, and drifts through whatever is popular
- returning: never searches, and lingers on their own topic, often on items they already know
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from intentrec.schemas.events import DAY_MS

START_MS = 1_735_689_600_000  # The start of 2025.
TOPICS = ("books", "camping", "coffee", "cycling", "garden", "kitchen", "music", "toys")
_COLUMNS = ["user_id", "timestamp", "event_type", "item_id", "category", "device", "intent"]


@dataclass(frozen=True)
class Intent:
    name: str
    search_chance: float  # The chance of a search before each click.
    seconds_per_event: float
    mean_clicks: float


HUNTING = Intent("hunting", 0.6, 20, 5)
BROWSING = Intent("browsing", 0.05, 60, 6)
RETURNING = Intent("returning", 0.0, 180, 3)


def simulate(
    users: int = 1_000, items_per_topic: int = 40, days: int = 14, seed: int = 0
) -> pd.DataFrame:
    """Returns a log in time order. Its `intent` column is the hidden truth, which no step reads.

    Args:
      users: how many users to simulate.
      items_per_topic: how many items each of the TOPICS has.
      days: how long the log is.
      seed: the random seed.
    """
    random = np.random.default_rng(seed)
    rows = [
        (f"user-{user}", *event)
        for user in range(users)
        for event in _timeline(random, items_per_topic, days)
    ]
    log = pd.DataFrame(rows, columns=_COLUMNS).sort_values("timestamp", kind="stable")
    return log[log.timestamp < START_MS + days * DAY_MS].reset_index(drop=True)


def _timeline(random: np.random.Generator, items_per_topic: int, days: int) -> Iterator[tuple]:
    appeal = np.cumsum(1 / np.arange(1, items_per_topic + 1))
    own_topic, device = (
        TOPICS[random.integers(len(TOPICS))],
        str(random.choice(["phone", "laptop"])),
    )
    known: list[tuple[str, int]] = []

    def draw(among: int = items_per_topic) -> int:
        return int(
            np.searchsorted(appeal, random.random() * appeal[min(among, items_per_topic) - 1])
        )

    for start in np.sort(random.uniform(0, days * DAY_MS, 1 + random.poisson(days / 3))):
        intent = (HUNTING, BROWSING, RETURNING)[random.integers(3)]
        hunted, time = TOPICS[random.integers(len(TOPICS))], START_MS + start
        for _ in range(random.geometric(1 / intent.mean_clicks)):
            if random.random() < intent.search_chance:
                time += random.exponential(intent.seconds_per_event * 1000)
                yield int(time), "search", "", "", device, intent.name
            if intent is HUNTING:
                topic, number = hunted, draw()
            elif intent is BROWSING:
                topic, number = TOPICS[random.integers(len(TOPICS))], draw(among=3)
            elif known and random.random() < 0.6:
                topic, number = known[random.integers(len(known))]
            else:
                topic, number = own_topic, int(random.integers(items_per_topic))
                known.append((topic, number))
            time += random.exponential(intent.seconds_per_event * 1000)
            yield int(time), "click", f"{topic}-{number + 1}", topic, device, intent.name
