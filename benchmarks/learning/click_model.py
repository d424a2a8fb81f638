"""Boosted trees that predict a click from counts, as a team would build them."""

import itertools

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

_PRIOR_IMPRESSIONS = 10


def click_rates(past: pd.DataFrame, rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """For each of `rows`, the smoothed click rate and count of the `past` rows that match it."""
    sums = past.groupby(by).clicked.agg(["sum", "size"])
    sums = rows[by].join(sums, on=by)[["sum", "size"]].fillna(0)
    prior = _PRIOR_IMPRESSIONS * past.clicked.mean()
    rate = (sums["sum"] + prior) / (sums["size"] + _PRIOR_IMPRESSIONS)
    return pd.DataFrame({"rate": rate, "count": sums["size"]})


def _features(past: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
    past, rows = (t.assign(topic=t.category.str.partition("|")[0]) for t in (past, rows))
    keys = (["item_id"], ["user_id"], ["topic"], ["user_id", "topic"], ["user_id", "item_id"])
    # An item's clicks beyond what its viewers' own rates would give.
    surprise = past.assign(clicked=past.clicked - click_rates(past, past, ["user_id"]).rate)
    columns = [click_rates(past, rows, by) for by in keys]
    columns += [click_rates(surprise, rows, by) for by in (["item_id"], ["user_id", "topic"])]
    return np.concatenate([*columns, click_rates(past[-len(past) // 8 :], rows, ["item_id"])], 1)


def boosted_scores(past: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
    """Scores `rows`, having learned to predict the last five tenths of `past`, one by one.

    Both have `user_id`, `item_id` and `category`. `past` is in time order, and has `clicked`.
    """
    cuts = np.linspace(len(past) // 2, len(past), 6, dtype=int)
    features = [_features(past[:a], past[a:b]) for a, b in itertools.pairwise(cuts)]
    model = HistGradientBoostingClassifier(learning_rate=0.05, max_iter=300, random_state=0)
    model.fit(np.concatenate(features), past.clicked[cuts[0] :])
    return model.predict_proba(_features(past, rows))[:, 1]
