"""What `diversity` costs in accuracy, beside maximal marginal relevance."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.accuracy.cases import LIST_LENGTH, Rankings, Split, make_split
from benchmarks.product import run_product
from intentrec.components.serving.exported import Export, with_controls
from intentrec.schemas.metrics import AT

TASKS = ("gowalla", "groceries")
DIVERSITIES = (0, 0.1, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.7, 1)
PENALTIES = (0.1, 0.25, 0.5, 1, 2, 4, 8)

type Curves = dict[str, list[dict[str, float]]]


def run_diversity(data: Path, work: Path) -> Iterator[tuple[str, Curves]]:
    for name in TASKS:
        run_product(split := make_split(name, data, work))
        yield (
            name,
            curves_of(split, Export(str(split.train_path.with_name("defaults") / "serving/1"))),
        )


def curves_of(split: Split, export: Export) -> Curves:
    """NDCG@10 and the mean number of categories in the top ten, at each strength."""
    category = split.train.groupby("item_id").category.last().to_dict()
    requests = pa.Table.from_pandas(split.cases)

    def slates(k: int, diversity: float) -> dict[str, np.ndarray]:
        off = {"boost_ids": [""], "boost_factors": [1.0]}
        return export.call("slate", with_controls(requests, k=k, diversity=float(diversity), **off))

    def point(setting: float, lists: Rankings) -> dict[str, float]:
        counts = [len({category.get(item) for item in items[:AT]} - {None}) for items in lists]
        return {
            "setting": setting,
            "categories": float(np.mean(counts)),
            "ndcg": split.score(lists)["ndcg"],
        }

    plain = slates(LIST_LENGTH, 0)
    items = plain["item_ids"].astype(str)
    groups = np.vectorize(lambda item: category.get(item, item), [str])(items)
    return {
        "slate": [point(d, slates(AT, d)["item_ids"].astype(str).tolist()) for d in DIVERSITIES],
        "MMR": [
            point(p, np.take_along_axis(items, _mmr(plain["scores"], groups, p), 1).tolist())
            for p in PENALTIES
        ],
    }


def _mmr(scores: np.ndarray, groups: np.ndarray, penalty: float) -> np.ndarray:
    """Greedily picks AT places. Two items' similarity is 1 if they share a category, or else 0."""
    scores, is_alike, picks = scores.copy(), np.zeros(scores.shape, bool), []
    for _ in range(AT):
        picks.append(best := (scores - penalty * is_alike).argmax(1, keepdims=True))
        is_alike |= groups == np.take_along_axis(groups, best, 1)
        np.put_along_axis(scores, best, -np.inf, 1)
    return np.hstack(picks)
