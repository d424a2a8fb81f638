"""Taste clusters: a mixture model of which users reward which items, fitted to counts by EM.

A user belongs to one cluster, and a cluster multiplies each item's rate of reward by a *lift*. On a
log of impressions this finds tastes from far fewer clicks than embeddings need.

The model is fitted FOLDS times, each time without one fold of the users. Training gives a user the
fit that never saw them, so the policy learns how far the clusters deserve to be trusted. Serving
averages all the fits.
"""

import numpy as np
import pandas as pd
from scipy import sparse, special

from intentrec.schemas.catalog import UNKNOWN

FOLDS, CLUSTERS = 4, 12
# Users also differ in how much they click at all. That level has a gamma prior of this shape.
LEVEL_PRIOR = 20.0
_RATE_PRIOR = 4  # An item's rate is smoothed by this many rewards at the mean rate.
# In the first iterations, a lift is smoothed towards 1 by this many rewards. It starts high, so
# that the first clusters to form are the real ones and not those that noise suggests.
_LIFT_PRIORS = np.linspace(3, 1.9, 30, dtype=np.float32)
# The last iterations learn how common each of these lifts is, from so many items, as their prior.
_LIFTS, _LAST_ITERATIONS, _SAMPLED_ITEMS = np.geomspace(0.1, 10, 15, dtype=np.float32), 10, 2_000


def fit_tastes(cells: pd.DataFrame, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Fits the clusters of every fold.

    Args:
      cells: a row for each pair of a `user` key and an `item` index, with how many `events` it has
        and how many of those were `rewarded`.
      size: the number of item indices.

    Returns:
      The taste vectors, float [size, FOLDS × CLUSTERS + 1], each with an item's log lifts and
      then its rate. Also the log of each cluster's share of the users, float [FOLDS, CLUSTERS].
    """
    cells = cells[cells.item != UNKNOWN]
    events, got = (
        np.bincount(cells.item, values, size) for values in (cells.events, cells.rewarded)
    )
    rates = (got + _RATE_PRIOR) / (events + _RATE_PRIOR * (events.sum() + 1) / (got.sum() + 1))
    user, keys = pd.factorize(cells.user, sort=True)
    item, shown = pd.factorize(cells.item, sort=True)
    rewarded, expected = (
        sparse.csr_matrix((values, (user, item)), (len(keys), len(shown)), np.float32)
        for values in (cells.rewarded, cells.events * rates[cells.item])
    )
    rewarded.eliminate_zeros()
    lifts = np.zeros((size, FOLDS, CLUSTERS), np.float32)
    shares = np.zeros((FOLDS, CLUSTERS), np.float32)
    for fold in range(FOLDS):
        others = np.asarray(keys) % FOLDS != fold
        lifts[shown, fold], shares[fold] = _fit(rewarded[others], expected[others], fold)
    return np.column_stack([lifts.reshape(size, -1), rates.astype(np.float32)]), shares


def _fit(
    rewarded: sparse.csr_matrix, expected: sparse.csr_matrix, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """EM on counts [users, items]. Returns the log lifts [items, CLUSTERS], and the log shares."""
    total = np.asarray(rewarded.sum(1)) + LEVEL_PRIOR
    member = np.random.default_rng(seed).dirichlet(np.ones(CLUSTERS), len(total)).astype(np.float32)
    level = total / (np.asarray(expected.sum(1)) + LEVEL_PRIOR)
    commonness = np.full(len(_LIFTS), 1 / len(_LIFTS), np.float32)
    for prior in [*_LIFT_PRIORS, *[None] * _LAST_ITERATIONS]:
        got, due = rewarded.T @ member, expected.T @ (member * level)
        if prior:
            lifts = (got + prior) / (due + prior)
        else:
            lifts, commonness = _empirical_bayes(got, due, commonness)
        shares = np.log((member.sum(0) + 1) / (len(total) + CLUSTERS))
        exposure = expected @ lifts + LEVEL_PRIOR
        fit = rewarded @ np.log(lifts) - total * np.log(exposure)
        member, level = special.softmax(fit + shares, 1), total / exposure
    return np.log(lifts), shares


def _empirical_bayes(
    got: np.ndarray, due: np.ndarray, commonness: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean lifts [items, CLUSTERS], and the prior over _LIFTS, fitted a little further.

    Args:
      got: [items, CLUSTERS], the rewards that each cluster gave each item.
      due: the same layout, with the rewards expected at a lift of 1.
      commonness: the prior so far.
    """
    likelihood = special.softmax(got[..., None] * np.log(_LIFTS) - due[..., None] * _LIFTS, 2)
    sample = likelihood[:: len(got) // _SAMPLED_ITEMS + 1].reshape(-1, len(_LIFTS))
    for _ in range(5):
        commonness = commonness * (sample / (sample @ commonness)[:, None]).mean(0) + 1e-4
    return likelihood @ (commonness * _LIFTS) / (likelihood @ commonness), commonness
