"""Ranking metrics."""

from collections.abc import Sequence

import numpy as np

from intentrec.schemas.metrics import AT, Accuracy

type Rankings = Sequence[Sequence[str]]


def ranks(rankings: Rankings, chosen: Rankings) -> np.ndarray:
    """The rank from 1 of each request's chosen items, end to end, and ∞ below the first AT."""
    found = []
    for ranking, items in zip(rankings, chosen, strict=True):
        rank_of = {item: rank for rank, item in enumerate(ranking[:AT], 1)}
        found += [rank_of.get(item, np.inf) for item in items]
    return np.array(found, float)


def discounted_gain(rank: np.ndarray) -> np.ndarray:
    return 1 / np.log2(rank + 1)


def accuracy(
    rankings: Rankings, rank: np.ndarray, reward: np.ndarray, items: Sequence[str]
) -> Accuracy:
    """`rank` and `reward` have a value for each chosen item, and `items` is the catalogue."""
    shown = {item for ranking in rankings for item in ranking[:AT]}
    return Accuracy(
        ndcg=float(np.average(discounted_gain(rank), weights=reward)),
        hit_rate=float(np.average(rank <= AT, weights=reward)),
        mrr=float(np.average(1 / rank, weights=reward)),
        coverage=len(shown.intersection(items)) / len(items),
    )
