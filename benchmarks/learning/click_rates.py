"""A world with known click rates, logged by a policy that favours its poor items."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from intentrec.components.serving.exported import Export
from intentrec.pipeline.experiments.closed_loop import with_histories
from intentrec.pipeline.experiments.simulator import START_MS
from intentrec.schemas.events import DAY_MS, MINUTE_MS
from intentrec.schemas.metrics import AT

DEVICES = np.array(["phone", "laptop"])


@dataclass(frozen=True)
class ClickWorld:
    """An item's click rate is its own, times a factor of its own for each device."""

    rates: np.ndarray  # [devices, items]
    logging: np.ndarray  # β, [items]

    @classmethod
    def draw(cls, items: int, seed: int) -> Self:
        random = np.random.default_rng(seed)
        own = 0.01 + random.beta(1.2, 8, items) * 0.6
        rates = own * random.uniform(0.7, 1.3, (len(DEVICES), items))
        logging = (own + 0.05) ** -1.5
        return cls(rates, logging / logging.sum())

    def log(self, users: int, shown_to_each: int, seed: int) -> pd.DataFrame:
        """One item at a time, in visits of five. Has a row for each impression."""
        random, rows = np.random.default_rng(seed), users * shown_to_each
        user = np.arange(rows) // shown_to_each
        visits = START_MS + random.integers(0, 14 * DAY_MS, rows // 5 + 1)
        item = random.choice(len(self.logging), rows, p=self.logging)
        return pd.DataFrame(
            {
                "user_id": user.astype(str),
                "item_id": item.astype(str),
                "timestamp": visits[np.arange(rows) // 5] + np.arange(rows) % 5 * MINUTE_MS,
                "event_type": "impression",
                "device": DEVICES[user % 2],
                "propensity": self.logging[item],
                "reward": (random.random(rows) < self.rates[user % 2, item]).astype(int),
            }
        )

    def share_of_best(self, export: Export, log: pd.DataFrame, users: int = 400) -> float:
        """The click rate of the export's top ten over the best top ten's, after the log's end."""
        requests = log.drop_duplicates("user_id")[:users].assign(timestamp=log.timestamp.max() + 1)
        table: pa.Table = with_histories(requests, log)
        rates = self.rates[pd.Index(DEVICES).get_indexer(requests.device)]
        served = np.take_along_axis(rates, np.array(export.rank(table), int), 1)
        return float(served.mean() / np.sort(rates)[:, -AT:].mean())


def in_own_rows(log: pd.DataFrame) -> pd.DataFrame:
    clicks = log[log.reward > 0].drop(columns="propensity", errors="ignore")
    clicks = clicks.assign(event_type="click", timestamp=clicks.timestamp + 5_000)
    return pd.concat([log, clicks], ignore_index=True).drop(columns="reward")
