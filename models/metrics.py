"""Ranking metrics, and the paired comparison of two rankers."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from intentrec.schemas.metrics import AT, Accuracy, Difference

Rankings = Sequence[Sequence[str]]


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
    rankings: Rankings, chosen: Rankings, reward: np.ndarray, items: Sequence[str]
) -> Accuracy:
    rank = ranks(rankings, chosen)
    shown = {item for ranking in rankings for item in ranking[:AT]}
    return Accuracy(
        ndcg=float(np.average(discounted_gain(rank), weights=reward)),
        hit_rate=float(np.average(rank <= AT, weights=reward)),
        mrr=float(np.average(1 / rank, weights=reward)),
        coverage=len(shown.intersection(items)) / len(items),
    )


def paired_difference(
    gain: np.ndarray, rival: np.ndarray, reward: np.ndarray, user: np.ndarray
) -> Difference:
    """One user's actions are not independent, so the interval counts users, two at least."""
    total, weight = np.bincount(user, reward * (gain - rival)), np.bincount(user, reward)
    mean, users = total.sum() / weight.sum(), len(weight)
    error = np.sqrt(np.square(total - mean * weight).sum() * users / (users - 1)) / weight.sum()
    margin = stats.t.ppf(0.975, users - 1) * error
    ndcg = np.average(gain, weights=reward)
    return Difference(
        users=users,
        ndcg=ndcg,
        rival_ndcg=np.average(rival, weights=reward),
        mean=mean,
        low=mean - margin,
        high=mean + margin,
    )
