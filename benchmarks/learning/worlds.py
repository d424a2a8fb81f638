"""Simulated apps whose users have hidden tastes, and the rankers that we are measured beside.

Each item is of one hidden genre, and each user likes one. An item's click rate is its appeal, times
BOOST for a user who likes its genre, times a factor for its place in the slate.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import optimize, sparse, special, stats

from intentrec.pipeline.experiments.simulator import START_MS
from intentrec.schemas.events import DAY_MS, MINUTE_MS
from intentrec.schemas.metrics import AT

BOOST = 6
_APPEAL_SPREAD = 0.4  # The standard deviation of its log.
_HIGHEST_RATE = 0.9
_SLATES_PER_VISIT = 5


@dataclass(frozen=True)
class Shape:
    items: int
    genres: int
    users: int
    slates: int  # For each user, on average.
    slate: int
    appeal: float  # The median click rate in the first place, outside a user's genre.
    position_bias: float = 0  # The p-th place is seen p ** -position_bias as often as the first.
    narrowness: float = 0.5  # The standard deviation of the logger's log-probabilities.
    perversity: float = 0  # The logger shows an item in proportion to appeal ** -perversity.


SHAPES = {
    "small": Shape(100, 4, 3_000, 30, 1, 0.05, perversity=1.5),
    "slates": Shape(400, 8, 2_500, 20, 5, 0.07, position_bias=0.7),
    "rare clicks": Shape(200, 5, 600, 60, 10, 0.008, position_bias=0.3),
    "narrow": Shape(1_500, 6, 4_000, 15, 4, 0.06, narrowness=1.5, perversity=-1),
}


class TasteWorld:
    """A world of that `shape`. The `seed` draws its items, its users and its log."""

    def __init__(self, shape: Shape, seed: int) -> None:
        self.shape, self._random = shape, np.random.default_rng(seed)
        self._appeal = shape.appeal * self._random.lognormal(0, _APPEAL_SPREAD, shape.items)
        self._genre = self._random.integers(shape.genres, size=shape.items)
        self._taste = self._random.integers(shape.genres, size=shape.users)
        self._seen = np.arange(1, shape.slate + 1.0) ** -shape.position_bias
        is_liked = self._taste[:, None] == self._genre
        self.rates = _rate(self._appeal, is_liked)  # [users, items], in the first place.

    @cached_property
    def shown(self) -> pd.DataFrame:
        """A row for each impression, with its click as its `reward`."""
        shape, random = self.shape, self._random
        logger = random.lognormal(0, shape.narrowness, shape.items)
        logger *= self._appeal**-shape.perversity
        logger /= logger.sum()
        visits = 1 + random.poisson(shape.slates / _SLATES_PER_VISIT - 1, shape.users)
        user = np.repeat(np.arange(shape.users), visits * _SLATES_PER_VISIT)
        visit, turn = np.divmod(np.arange(len(user)), _SLATES_PER_VISIT)
        time = START_MS + random.integers(14 * DAY_MS, size=visits.sum())[visit] + turn * MINUTE_MS
        item = np.array([random.choice(shape.items, shape.slate, False, logger) for _ in user])
        left = 1 - (np.cumsum(logger[item], 1) - logger[item])
        is_clicked = random.random(item.shape) < self.rates[user[:, None], item] * self._seen
        return pd.DataFrame(
            {
                "user_id": user.repeat(shape.slate),
                "item_id": item.ravel(),
                "timestamp": time.repeat(shape.slate),
                "event_type": "impression",
                "position": np.tile(np.arange(shape.slate), len(user)),
                "propensity": (logger[item] / left).ravel(),
                "reward": is_clicked.ravel().astype(int),
            }
        )

    def share(self, lists: np.ndarray) -> float:
        """The click rate of the first users' `lists` [users, AT], over that of their best."""
        rates = self.rates[: len(lists)]
        return float(np.take_along_axis(rates, lists, 1).mean() / np.sort(rates)[:, -AT:].mean())

    def share_by(self, scores: np.ndarray, users: int) -> float:
        """The `share` of a ranker that gives `scores`, which broadcast to [users, items]."""
        return self.share(np.argsort(-np.broadcast_to(scores, self.rates.shape)[:users])[:, :AT])

    def click_rate_table(self) -> np.ndarray:
        """Each item's clicks per impression, smoothed by five clicks at the mean rate."""
        item, clicks, size = self.shown.item_id, self.shown.reward, self.shape.items
        shown = np.bincount(item, minlength=size)
        return (np.bincount(item, clicks, size) + 5) / (shown + 5 / clicks.mean())

    def factorisation(self, penalty: float, rank: int = 8) -> np.ndarray:
        """Logistic matrix factorisation, with a bias for each item and each place."""
        columns = ("user_id", "item_id", "position", "reward")
        user, item, place, clicks = (self.shown[name].to_numpy() for name in columns)
        users, items = self.rates.shape
        bounds = np.cumsum([users * rank, items * rank, items])

        def unpack(flat: np.ndarray) -> list[np.ndarray]:
            u, v, bias, places = np.split(flat, bounds)
            return [u.reshape(-1, rank), v.reshape(-1, rank), bias, places]

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            u, v, bias, places = unpack(flat)
            logits = (u @ v.T + bias)[user, item] + places[place]
            error = special.expit(logits) - clicks
            errors = sparse.coo_matrix((error, (user, item)), (users, items))
            parts = (
                errors @ v,
                errors.T @ u,
                np.bincount(item, error, items),
                np.bincount(place, error),
            )
            decay = penalty * flat * (np.arange(len(flat)) < bounds[-1])
            value = (np.logaddexp(0, logits) - clicks * logits).sum() + decay @ flat / 2
            return value, np.concatenate([part.ravel() for part in parts]) + decay

        start = np.random.default_rng(0).normal(0, 0.1, bounds[-1] + self.shape.slate)
        found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 60})
        u, v, bias, _ = unpack(found.x)
        return u @ v.T + bias

    def true_model(self) -> np.ndarray:
        """The model that made the log, fitted by variational EM.

        It is told every prior and the position bias, and starts from the true tastes so that it
        cannot get stuck. It must infer each user's taste, and each item's genre and appeal.
        """
        shape, shown, genres = self.shape, self.shown, np.eye(self.shape.genres)
        quantiles = stats.norm.ppf((np.arange(32) + 0.5) / 32)
        appeal = shape.appeal * np.exp(_APPEAL_SPREAD * quantiles)
        rate = _rate(appeal, genres[:, :, None] > 0)  # [taste, genre, appeal]
        by_place = rate * self._seen[:, None, None, None]
        log_chance = np.log([1 - by_place, by_place])  # [click, place, taste, genre, appeal]
        cell = np.ravel_multi_index(
            (shown.item_id, shown.reward, shown.position), (shape.items, 2, shape.slate)
        )
        size = shape.users, shape.items * 2 * shape.slate
        counts = sparse.csr_matrix((np.ones(len(shown)), (shown.user_id, cell)), size)
        log_chance, taste = log_chance.reshape(-1, len(genres) * len(appeal)), genres[self._taste]
        for _ in range(30):
            kind = special.softmax((counts.T @ taste).reshape(shape.items, -1) @ log_chance, 1)
            taste = special.softmax(counts @ (kind @ log_chance.T).reshape(-1, len(genres)), 1)
        return taste @ rate.reshape(len(genres), -1) @ kind.T


def _rate(appeal: np.ndarray, is_liked: np.ndarray) -> np.ndarray:
    return np.minimum(appeal * np.where(is_liked, BOOST, 1), _HIGHEST_RATE)
