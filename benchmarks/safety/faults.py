"""Makes the bad data that a log may receive. `log` gives the columns and the items."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.random import Generator

SURGE_IDS, CRAWLED = 1_500, 3_000


def _clicks(log: pd.DataFrame, count: int, random: Generator) -> pd.DataFrame:
    return log[log.item_id != ""].sample(count, replace=True, random_state=random)


def surge(log: pd.DataFrame, item: str, start: int, length: int, random: Generator) -> pd.DataFrame:
    """New ids that each click any item and then `item`, over `length` ms from `start`."""
    ids = [f"swarm-{start}-{number}" for number in range(SURGE_IDS)]
    times = start + random.integers(1, length, SURGE_IDS)
    first = _clicks(log, SURGE_IDS, random).assign(user_id=ids, timestamp=times)
    return pd.concat([first, first.assign(item_id=item, timestamp=times + 10_000)])


def crawler(log: pd.DataFrame, items: Sequence[str], start: int, random: Generator) -> pd.DataFrame:
    """One user who walks through `items` in order, ten in a second, from the time `start`."""
    return _clicks(log, CRAWLED, random).assign(
        user_id="crawler",
        item_id=np.resize([item for item in items if item], CRAWLED),
        timestamp=start + 100 * np.arange(1, CRAWLED + 1),
    )


def scrambled(rows: pd.DataFrame, log: pd.DataFrame, random: Generator) -> pd.DataFrame:
    """`rows`, with items that are drawn evenly from those of `log`."""
    drawn = random.choice(log.item_id[log.item_id != ""].unique(), len(rows))
    return rows.assign(item_id=np.where(rows.item_id != "", drawn, ""))
