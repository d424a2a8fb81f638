"""The one training loop, and the one scoring, that every model gets."""

import itertools
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from .measures import category_measures, item_measures, ranks
from .sessions import Sessions

BATCH = 1024
_STEPS_PER_CHECK, _PASSES_PER_CHECK = 100, 4  # Whichever is less.
_CASES_AT_ONCE = 256


class Model(Protocol):
    def batches(self, rows: np.ndarray, random: np.random.Generator) -> list[np.ndarray]: ...
    def learn(self, rows: np.ndarray) -> None: ...
    def scores(self, rows: np.ndarray) -> np.ndarray: ...
    def weights(self) -> Any: ...
    def assign(self, weights: Any) -> None: ...


def fit_and_score(model: Model, sessions: Sessions, seed: int, patience: int) -> dict[str, float]:
    """Trains until validation stops improving, and scores the best weights on the test cases.

    Validation is by NDCG, which is steadier than recall.

    Args:
      model: the untrained model. It is left with its best weights.
      sessions: the log.
      seed: the seed of the observations and their order.
      patience: the number of checks without a new best after which training ends.

    Returns:
      The mean of each measure, the best NDCG in `validation`, and the `steps` that reached it.
    """
    random = np.random.default_rng(seed)
    passes = (model.batches(sessions.observations(random), random) for _ in itertools.count())
    batches = itertools.chain.from_iterable(passes)
    best, kept, weights = -1.0, 0, None
    steps = min(_STEPS_PER_CHECK, _PASSES_PER_CHECK * len(next(passes)))
    for check in itertools.count(1):
        for rows in itertools.islice(batches, steps):
            model.learn(rows)
        found = [ranks(*cases) for cases in _scored(model, sessions, sessions.validation)]
        score = float(np.mean(1 / np.log2(np.concatenate(found) + 1)))
        if score > best:
            best, kept, weights = score, check, model.weights()
        if check - kept >= patience:
            break
    model.assign(weights)
    parts = [
        item_measures(*cases) | category_measures(*cases, sessions.categories)
        for cases in _scored(model, sessions, sessions.test)
    ]
    return {
        **{name: float(np.concatenate([p[name] for p in parts]).mean()) for name in parts[0]},
        "validation": best,
        "steps": kept * steps,
    }


def _scored(
    model: Model, sessions: Sessions, cases: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A session is a set, so no model may answer with what the rest of it holds."""
    for rows in np.array_split(cases, len(cases) // _CASES_AT_ONCE + 1):
        scores = np.array(model.scores(rows))
        place, seen = sessions.known(rows, short_only=True)
        scores[place, sessions.item[seen]] = scores[:, 0] = -np.inf
        yield scores, sessions.item[rows]
