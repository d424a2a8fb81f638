"""The one training loop, and the one scoring, that every model gets."""

import itertools
import math
import time
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from .measures import category_measures, item_measures, ranks
from .sessions import Sessions

BATCH = 1024
MOST_STEPS, PATIENCE = 600, 2
_STEPS_PER_CHECK, _PASSES_PER_CHECK = 50, 4  # Whichever is less.
_CASES_AT_ONCE = 256


class Model(Protocol):
    def batches(self, rows: np.ndarray, random: np.random.Generator) -> list[np.ndarray]: ...
    def learn(self, rows: np.ndarray) -> None: ...
    def scores(self, rows: np.ndarray) -> np.ndarray: ...
    def weights(self) -> Any: ...
    def assign(self, weights: Any) -> None: ...


def batches_by_size(
    rows: np.ndarray, user: np.ndarray, sizes: np.ndarray, random: np.random.Generator
) -> list[np.ndarray]:
    """Each is sorted, and of users whose `sizes` are alike, so that little of it is padding."""
    jittered = sizes * random.uniform(1, 1.5, len(sizes))
    ordered = rows[np.argsort(jittered[user[rows]], kind="stable")]
    parts = np.array_split(ordered, math.ceil(len(rows) / BATCH))
    return [np.sort(parts[place]) for place in random.permutation(len(parts))]


def fit_and_score(model: Model, sessions: Sessions, seed: int) -> dict[str, float]:
    """Keeps the weights with the best NDCG in validation, which is steadier than recall."""
    started, random = time.perf_counter(), np.random.default_rng(seed)
    passes = (model.batches(sessions.observations(random), random) for _ in itertools.count())
    batches = itertools.chain.from_iterable(passes)
    best, kept, weights = -1.0, 0, None
    steps = min(_STEPS_PER_CHECK, _PASSES_PER_CHECK * len(next(passes)))
    for check in range(1, MOST_STEPS // steps + 1):
        for rows in itertools.islice(batches, steps):
            model.learn(rows)
        found = [ranks(*cases) for cases in _scored(model, sessions, sessions.validation)]
        score = float(np.mean(1 / np.log2(np.concatenate(found) + 1)))
        if score > best:
            best, kept, weights = score, check, model.weights()
        if check - kept >= PATIENCE:
            break
    model.assign(weights)
    parts = [
        item_measures(*cases) | category_measures(*cases, sessions.shelves)
        for cases in _scored(model, sessions, sessions.test)
    ]
    return {
        **{name: float(np.concatenate([p[name] for p in parts]).mean()) for name in parts[0]},
        "validation": best,
        "steps": kept * steps,
        "seconds": time.perf_counter() - started,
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
