"""The peer that wins contests: candidates from counts, ranked by boosted trees. It needs LightGBM.

    python trees_worker.py FOLDER [TARGET]

FOLDER has train.parquet, and practice.parquet and cases.parquet in the layout of `Split.cases`. The
trees learn on the practice cases, with counts from before them. It writes rankings.json.
"""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

BLOCK, PER_SOURCE, KEPT_WRONG = 400, 50, 50
MEMORIES = (1, 5, 60)  # How many moments back a history's weight has fallen to 1/e.
TREES = {
    **{"objective": "binary", "learning_rate": 0.05, "num_leaves": 31, "min_data_in_leaf": 80},
    **{"lambda_l2": 20, "feature_fraction": 0.5, "max_bin": 63, "num_threads": 1, "verbose": -1},
}


def _matrix(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, *shape: int
) -> sparse.csr_array:
    return sparse.csr_array((np.asarray(values, np.float32), (rows, columns)), shape)


class Statistics:
    """What `log` says of each of `items`, and of their likeness in several senses."""

    def __init__(self, log: pd.DataFrame, items: pd.Index, target: str) -> None:
        log = log[log.item_id != ""].assign(item=lambda rows: items.get_indexer(rows.item_id))
        chosen, size = log[log.event_type != "impression"], len(items)
        self.items, self.now = items, log.timestamp.max()
        self.types = log.event_type.value_counts().index[:6]
        age = np.linspace(1, 0, len(chosen))
        self.own = {
            f"demand {span}": np.bincount(chosen.item, np.exp(-age / span), size) / span / len(age)
            for span in (3, 0.2, 0.02, 0.002)
        }
        events, times = np.bincount(log.item, minlength=size), log.groupby("item").timestamp
        users = np.bincount(log.drop_duplicates(["user_id", "item"]).item, minlength=size)
        self.own["events for each user"] = events / (users + 1)
        self.own["rate"] = (np.bincount(log.item, log.event_type == target, size) + 0.5) / (
            events + 5
        )
        for name, moments in (("first", times.min()), ("last", times.max())):
            self.own[f"since {name}"] = self.now - moments.reindex(range(size)).to_numpy()

        user = pd.factorize(chosen.user_id)[0]
        order = np.argsort(user, kind="stable")
        user, item, fresh = user[order], chosen.item.to_numpy()[order], np.exp(-6 * age[order])
        damp = sparse.diags_array((np.bincount(item, minlength=size) + 3.0) ** -0.5, dtype="f")

        def follows(reach: int, weight: np.ndarray) -> sparse.csr_array:
            total = sparse.csr_array((size, size), dtype="f")
            for gap in range(1, reach + 1):
                at = np.flatnonzero((user[gap:] == user[:-gap]) & (item[gap:] != item[:-gap]))
                total += _matrix(item[at], item[at + gap], weight[at + gap] / gap**0.5, size, size)
            return total

        around = follows(8, np.ones(len(item)))
        self.links = {
            "next": damp**2 @ follows(1, np.ones(len(item))),
            "soon": damp**2 @ follows(3, fresh),
            "around": damp @ (around + around.T) @ damp,
        }
        has = _matrix(user, item, np.ones(len(item)), user.max() + 1, size).sign()
        self.users, self.damp = normalize(has) @ damp, damp
        self.factors = (
            randomized_svd(self.users, 64, random_state=0)[2].T / np.sqrt(damp.diagonal())[:, None]
        )
        labels = log.groupby("item").category.last() if "category" in log else pd.Series(dtype=str)
        labels = labels[labels != ""].str.split("|").explode()
        kind = pd.factorize(labels)[0]
        rarity = np.log(size / (1 + np.bincount(kind)))[kind]
        self.kinds = normalize(
            _matrix(labels.index.to_numpy(int), kind, rarity, size, kind.max(initial=0) + 1)
        )

    def likeness(self, history: sparse.csr_array, memory: int) -> Iterator[tuple[str, np.ndarray]]:
        """Yields dense scores [cases, items] for `history`, a weight for each case and item."""
        yield "own", history.toarray()
        history = normalize(history, "l1")
        for name in self.links if memory < MEMORIES[-1] else ["around"]:
            yield name, (history @ self.links[name]).toarray()
        yield "kind", (self.kinds @ (history @ self.kinds).T.toarray()).T
        if memory > MEMORIES[0]:
            yield "factors", history @ self.factors @ self.factors.T
            yield (
                "peers",
                (self.users.T @ (self.users @ (history @ self.damp).T).power(2).toarray()).T,
            )

    def describe(self, cases: pd.DataFrame) -> pd.DataFrame:
        """A row of features for each of `cases` and each of its candidates."""
        past = cases.reset_index(drop=True).explode(["item_ids", "event_types", "timestamps"])
        past = past.assign(case=past.index, item=self.items.get_indexer(past.item_ids)).query(
            "item >= 0"
        )
        past = past.assign(ago=(past.request_time - past.timestamps).astype(float)).reset_index(
            drop=True
        )
        past["back"] = past.groupby("case").ago.rank(method="dense") - 1
        liked, shape = past[past.event_types != "impression"], (len(cases), len(self.items))
        back, scores = (
            liked.groupby("case").ago.rank(method="dense").to_numpy() - 1,
            dict[str, np.ndarray](),
        )
        for memory in MEMORIES:
            near = back < 7 * memory
            history = _matrix(
                liked.case[near], liked.item[near], np.exp(-back[near] / memory), *shape
            )
            scores |= {f"{name} {memory}": own for name, own in self.likeness(history, memory)}
        demand = sum(self.own[f"demand {span}"] for span in (3, 0.02, 0.002))
        sources = ("own 60", "own 1", "soon 1", "next 5", "around 5", "peers 5", "factors 60")
        is_candidate = np.zeros(shape, bool)
        is_candidate[:, np.argsort(-demand)[: PER_SOURCE + 10]] = True
        for number, own in enumerate(
            [*map(scores.__getitem__, sources), scores["kind 5"] * demand]
        ):
            rank = min(PER_SOURCE * (1 if number else 2), shape[1] - 1)
            is_candidate |= own > np.maximum(-np.partition(-own, rank)[:, rank, None], 0)
        case, item = np.nonzero(is_candidate)
        columns = {"case": case, "item": item} | {name: own[item] for name, own in self.own.items()}
        for name, own in scores.items():
            columns |= {
                name: own[case, item],
                f"{name} of best": own[case, item] / (own.max(1)[case] + 1e-12),
            }
        pairs, whole = past.groupby(["case", "item"]), past.groupby("case")
        habit = pairs.agg(
            latest=("ago", "min"),
            earliest=("ago", "max"),
            back=("back", "min"),
            visits=("back", "nunique"),
        )
        for number, name in enumerate(self.types):
            habit[f"type {number}"] = (
                (past.event_types == name).groupby([past.case, past.item]).sum()
            )
        user = whole.agg(
            events=("ago", "size"),
            idle=("ago", "min"),
            items=("item", "nunique"),
            moments=("back", "max"),
        )
        rows = pd.DataFrame(columns).join(habit, on=["case", "item"]).join(user, on="case")
        return rows.assign(
            overdue=rows.latest * (rows.visits - 1) / (rows.earliest - rows.latest + 1),
            loyalty=rows.visits / (rows.moments + 1),
            variety=rows["items"] / rows.events,
            stale=cases.request_time.to_numpy()[case] - self.now,
        ).astype(np.float32)


def _blocks(cases: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (cases[start : start + BLOCK] for start in range(0, len(cases), BLOCK))


def main(folder: Path, target: str = "") -> None:
    log, practice, cases = (
        pd.read_parquet(folder / f"{n}.parquet") for n in ("train", "practice", "cases")
    )
    items = pd.Index(pd.concat([log.item_id, cases.item_ids.explode().dropna()]).unique()).drop(
        "", "ignore"
    )
    earlier = Statistics(log[log.timestamp < practice.request_time.min()], items, target)
    examples, random = [], np.random.default_rng(0)
    for block in _blocks(practice):
        rows = earlier.describe(block)
        rows["label"] = items.get_indexer(block.chosen)[rows.case.astype(int)] == rows.item
        is_kept = rows.label | (random.random(len(rows)) < KEPT_WRONG * len(block) / len(rows))
        examples.append(rows[is_kept & rows.groupby("case").label.transform("any")])
    table = pd.concat(examples)
    features = table.columns.drop(["case", "item", "label"])
    trees = lightgbm.train(TREES, lightgbm.Dataset(table[features].to_numpy(), table.label), 250)
    latest, rankings = Statistics(log, items, target), []
    for block in _blocks(cases):
        rows = latest.describe(block)
        rows["score"] = trees.predict(rows[features].to_numpy(), num_threads=1)
        ordered = rows.sort_values("score", ascending=False).groupby("case").item
        rankings += [items[own.astype(int)].tolist() for _, own in ordered]
    (folder / "rankings.json").write_text(json.dumps([rankings, time.process_time()]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
