"""Splits a task into a training log and test cases, and scores rankings of those cases."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy.tasks import TASKS, last_event_of_each_user

CASES = 5_000  # But every user, where each has one case.
HISTORY = 500
LIST_LENGTH = 100
_COLUMNS = ["user_id", "item_id", "timestamp", "event_type", "category", "device"]

type Rankings = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Split:
    """`cases` has the inputs of `serving_default` under their own names, and the `chosen` item."""

    name: str
    train_path: Path
    train: pd.DataFrame
    cases: pd.DataFrame

    def score(self, rankings: Rankings) -> dict[str, float]:
        """NDCG@10, and the same for the cases that are new to their user, among unseen items."""
        cases = self.cases
        is_novel = [item not in own for item, own in zip(cases.chosen, cases.item_ids, strict=True)]
        novel = self.gains(rankings, among_unseen=True)[is_novel]
        return {"ndcg": float(self.gains(rankings).mean()), "novel_ndcg": float(novel.mean())}

    def gains(self, rankings: Rankings, among_unseen: bool = False) -> np.ndarray:
        """Each case's NDCG@10. Some tasks always rank `among_unseen` items."""
        among_unseen |= TASKS[self.name].exclude_seen
        seen = (set(own) if among_unseen else set() for own in self.cases.item_ids)
        return np.array(
            [
                _gain(chosen, [item for item in ranking if item not in left_out])
                for chosen, ranking, left_out in zip(self.cases.chosen, rankings, seen, strict=True)
            ]
        )

    def most_frequent(self, newest_share: int = 1) -> list[str]:
        """The commonest items in the newest 1/`newest_share` of the training log."""
        items = self.train.item_id[self.train.item_id != ""]
        return (
            items.iloc[-(len(items) // newest_share) :].value_counts().index[:LIST_LENGTH].tolist()
        )

    def rules(self) -> dict[str, Rankings]:
        """Each rule's own items, then the trending ones."""
        visits = self.train[self.train.item_id != ""]
        steps = pd.DataFrame(
            {"before": visits.groupby("user_id").item_id.shift(), "after": visits.item_id}
        )
        commonest = steps.value_counts().index.to_frame(index=False)
        follows = (
            commonest.groupby("before")
            .head(LIST_LENGTH)
            .groupby("before")
            .after.agg(list)
            .to_dict()
        )
        histories = [list(filter(None, reversed(items))) for items in self.cases.item_ids]
        own: dict[str, list[list[str]]] = {
            "popular": [self.most_frequent()] * len(histories),
            "trending": [[]] * len(histories),
            "follows_last_item": [follows.get(next(iter(items), None), []) for items in histories],
            "own_history": [
                list(dict(Counter(items).most_common(LIST_LENGTH))) for items in histories
            ],
        }
        trending = self.most_frequent(newest_share=50)
        return {
            name: [list(dict.fromkeys(items + trending)) for items in lists]
            for name, lists in own.items()
        }


def _gain(chosen: str, ranking: Sequence[str]) -> float:
    return sum(1 / np.log2(rank + 1) for rank, item in enumerate(ranking[:10], 1) if item == chosen)


def make_split(name: str, data: Path, work: Path, validation: bool = False) -> Split:
    """With `validation`, the test events are dropped and as many again are held out."""
    task = TASKS[name]
    log = as_log(task.read(data))
    is_held_out, by_user = task.hold_out(log), task.hold_out is last_event_of_each_user
    if validation:
        count, log = is_held_out.sum(), log[~is_held_out]
        is_held_out = task.hold_out(log) if by_user else log.timestamp >= log.timestamp.iloc[-count]
    is_wanted = log.event_type == task.target if task.target else log.item_id != ""
    chosen = log[is_held_out & is_wanted & (log.item_id != "")]
    if len(chosen) > CASES and not by_user:
        chosen = chosen.sample(CASES, random_state=0)
    path = work / name / "train.parquet"
    path.parent.mkdir(parents=True, exist_ok=True)
    log[~is_held_out].to_parquet(path, index=False)
    return Split(name, path, log[~is_held_out], make_cases(log, chosen))


def as_log(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that the product reads, in time order."""
    log = table.filter(_COLUMNS).astype({"user_id": str, "item_id": str, "timestamp": np.int64})
    return log.sort_values("timestamp", kind="stable", ignore_index=True)


def make_cases(log: pd.DataFrame, chosen: pd.DataFrame) -> pd.DataFrame:
    """A case for each `chosen` event, with its user's strictly earlier events in `log`."""
    cases = pd.DataFrame(
        {"user_id": chosen.user_id, "request_time": chosen.timestamp, "chosen": chosen.item_id}
    )
    if "device" in chosen:
        cases["context_device"] = chosen.device
    timelines, times = log.groupby("user_id").indices, log.timestamp.to_numpy()
    histories = []
    for user, time in zip(cases.user_id, cases.request_time, strict=True):
        stop = np.searchsorted(times[timelines[user]], time)
        histories.append(timelines[user][max(stop - HISTORY, 0) : stop])
    for column in ("item_id", "event_type", "timestamp"):
        values = log[column].to_numpy()
        cases[f"{column}s"] = [values[rows].tolist() for rows in histories]
    return cases.reset_index(drop=True)
