"""The paper's measures, from every item's score for each case."""

import numpy as np
from scipy import sparse

N = 20


def ranks(scores: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """From 1. A tie counts against the answer."""
    return (scores >= np.take_along_axis(scores, answers[:, None], 1)).sum(1)


def item_measures(scores: np.ndarray, answers: np.ndarray) -> dict[str, np.ndarray]:
    """For each case. An item that may not be recommended has the score −∞."""
    rank, rivals = ranks(scores, answers), np.isfinite(scores).sum(1) - 1
    return {"recall": rank <= N, "auc": 1 - (rank - 1) / rivals}


def category_measures(
    scores: np.ndarray, answers: np.ndarray, categories: sparse.csr_matrix
) -> dict[str, np.ndarray]:
    """Recall is of the answer's categories among those of the best N items. For AUC, a category
    scores the mean of its items. `categories` is [items, categories]."""
    is_right = categories[answers].toarray() > 0
    best = np.argpartition(-scores, N - 1, 1)[:, :N]
    is_shown = np.array([categories[items].getnnz(0) > 0 for items in best])
    is_scored = np.isfinite(scores)
    sizes = is_scored.astype(np.float32) @ categories
    means = (np.where(is_scored, scores, 0) @ categories) / np.maximum(sizes, 1)
    auc = [
        (mean[right][:, None] > mean[(size > 0) & ~right]).mean()
        for mean, right, size in zip(means, is_right, sizes, strict=True)
    ]
    recall = (is_shown & is_right).sum(1) / is_right.sum(1)
    return {"category_recall": recall, "category_auc": np.array(auc)}
