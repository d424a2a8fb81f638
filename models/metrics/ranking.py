"""Ranking metrics."""

from collections.abc import Sequence

import numpy as np

from intentrec.schemas.metrics import AT, Accuracy

type Rankings = Sequence[Sequence[str]]


def ranks(rankings: Rankings, chosen: Rankings) -> np.ndarray:
    """Finds where each chosen item was ranked.

    Args:
      rankings: each request's recommended item ids, best first.
      chosen: each request's chosen item ids.

    Returns:
      float [A], the ranks from 1 for all requests in order, with ∞ for an item outside the top AT.
    """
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
    """Computes the metrics over the first AT places.

    Args:
      rankings: each request's recommended item ids, best first.
      rank: float [A], each chosen item's rank, from `ranks`.
      reward: float [A], each chosen item's weight in the means.
      items: the catalogue's item ids, for the coverage.
    """
    shown = {item for ranking in rankings for item in ranking[:AT]}
    return Accuracy(
        ndcg=float(np.average(discounted_gain(rank), weights=reward)),
        hit_rate=float(np.average(rank <= AT, weights=reward)),
        mrr=float(np.average(1 / rank, weights=reward)),
        coverage=len(shown.intersection(items)) / len(items),
    )
