"""Users' sessions with an item hidden from some, and the observations that they give."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Sessions:
    """One row for each item of a session, in order of user and time. Indices count from 1.

    An *observation* is a row. Its item is the answer, and its user's earlier sessions and the rest
    of its own are the question.
    """

    user: np.ndarray
    session: np.ndarray  # Numbered through, from 0.
    item: np.ndarray
    test: np.ndarray  # The hidden rows.
    validation: np.ndarray
    pair_item: np.ndarray  # Pairs of an item and one of its categories.
    pair_category: np.ndarray

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**np.load(path))

    @property
    def users(self) -> int:
        return int(self.user.max()) + 1

    @property
    def items(self) -> int:
        return int(self.item.max()) + 1

    @cached_property
    def categories(self) -> sparse.csr_matrix:
        pairs = self.pair_item, self.pair_category
        shape = self.items, self.pair_category.max() + 1
        return sparse.csr_matrix((np.ones(len(pairs[0]), np.float32), pairs), shape)

    @cached_property
    def visible(self) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.item)), np.append(self.test, self.validation))

    def observations(self, random: np.random.Generator) -> np.ndarray:
        """A pass: a random row of each session that has two visible ones."""
        _, first, size = np.unique(self.session[self.visible], True, return_counts=True)
        return self.visible[first + random.integers(size)][size > 1]

    def known(self, rows: np.ndarray, short_only: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The questions of `rows` end to end: a place in `rows`, and a row that it may see."""
        group = self.session if short_only else self.user
        start = np.searchsorted(group[self.visible], group[rows])
        size = np.searchsorted(self.session[self.visible], self.session[rows], "right") - start
        place = np.repeat(np.arange(len(rows)), size)
        seen = self.visible[np.arange(size.sum()) + (start - np.cumsum(size) + size)[place]]
        is_other = seen != rows[place]
        return place[is_other], seen[is_other]
