"""What is known about the items at one time, as plain arrays."""

import json
from dataclasses import dataclass, fields
from typing import IO, Self

import numpy as np
from scipy import sparse

UNKNOWN = 0  # In every vocabulary, the name at position i has the index i + 1.
NEIGHBOUR_OFFSETS = (1, 2, -1, -2)
COMPANIONS = 24
LINK_KINDS = 16  # Eight sizes of time gap, times whether the co-visited item was rewarded.
_PRIOR_REWARDS = 4


@dataclass(frozen=True)
class Catalog:
    """The vocabularies, counts and co-visitation tables of one period."""

    items: list[str]
    categories: list[str]
    event_types: list[str]
    type_rewards: list[float]  # The mean reward of each event type.
    disliked_types: list[str]  # Those of the log whose reward is negative. They mean `dislike`.
    rewarded_share: float  # Of the events with an item.
    contexts: dict[str, list[str]]
    has_logging_policy: bool  # As in `FolderRecord`.
    ticks: np.ndarray  # As in `Period`.
    # Events from this time on (ms since the epoch) were held back from the Trainer.
    fresh_since: int
    user_keys: np.ndarray  # The keys of the users who can have an embedding.

    # From the items table. The arrays have a row for each item index.
    is_listed: np.ndarray
    vectors: np.ndarray  # Unit vectors, or zeros for an item with none. There may be no columns.
    unavailable: list[str]
    # The words, labels and bands of numbers that describe the items. They are laid out like the
    # categories, and each item's weights have a length of 1.
    attributes: list[str]
    attribute_starts: np.ndarray
    attribute_indices: np.ndarray
    attribute_weights: np.ndarray

    # By item index: the log of a reward's long-term worth on this item, over its usual worth.
    log_worth: np.ndarray
    # As `fit_tastes` returns them. They are empty unless the policy is corrected.
    taste_vectors: np.ndarray
    taste_shares: np.ndarray

    # Item i's categories are category_indices[category_starts[i] : category_starts[i + 1]].
    category_starts: np.ndarray
    category_indices: np.ndarray

    # One row for each item and tick with an event, sorted by item and then by tick.
    count_item: np.ndarray
    count_tick: np.ndarray
    count_events: np.ndarray
    count_rewards: np.ndarray

    # One row for each visit to an item, sorted by item and then by tick. The `neighbour_` arrays
    # have a column for each of NEIGHBOUR_OFFSETS, which describes the item that the same user
    # visited that many visits later.
    visit_item: np.ndarray
    visit_tick: np.ndarray
    visit_basket: np.ndarray  # A hash, which is the same for one user's visits at one time.
    neighbour_item: np.ndarray
    neighbour_tick: np.ndarray
    neighbour_link: np.ndarray
    # One row for each list of an item's COMPANIONS, sorted by item × TICKS + tick. A companion has
    # five log counts: of its pairs with the item, of those right after it, of the recent ones, of
    # its own visits, and of all the item's pairs.
    companion_key: np.ndarray
    companion_item: np.ndarray
    companion_counts: np.ndarray

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sums one value per count row into one per item index, UNKNOWN included."""
        return np.bincount(self.count_item, values, minlength=len(self.items) + 1)

    @property
    def prior_events(self) -> float:
        """How many events at the mean rate smooth an item's rate of reward."""
        return _PRIOR_REWARDS / max(self.rewarded_share, 1e-6)

    def reward_rates(self) -> np.ndarray:
        """Each item index's smoothed reward per event."""
        events, rewards = self.totals(self.count_events), self.totals(self.count_rewards)
        prior = self.prior_events * rewards.sum() / events.sum()
        return (rewards + prior) / (events + self.prior_events)

    def category_matrix(self) -> sparse.csr_matrix:
        """bool [item indices, category indices]: which categories each item is in."""
        parts = np.ones(len(self.category_indices), bool), self.category_indices
        shape = len(self.items) + 1, max(len(self.categories), 1) + 1
        return sparse.csr_matrix((*parts, self.category_starts), shape)

    def attribute_matrix(self) -> sparse.csr_matrix:
        """float [item indices, attribute indices]: the weight of each attribute of each item."""
        parts = self.attribute_weights, self.attribute_indices, self.attribute_starts
        return sparse.csr_matrix(parts, (len(self.items) + 1, len(self.attributes) + 1))

    def live_items(self, max_idle_ms: float) -> np.ndarray:
        """Returns bool [item indices], which is true for each item that has not aged out.

        To age out, an item must also be absent from the newest third of the events, so that a
        sparse log of many years keeps its catalogue. An item in the items table never ages out.

        Args:
          max_idle_ms: how long an item may go without an event.
        """
        since = min(
            np.searchsorted(self.ticks, self.ticks[-1] - max_idle_ms), len(self.ticks) * 2 // 3
        )
        # Several ticks can start at the same time, and their events may then be counted in an
        # earlier one, so this steps back to include it.
        since = min(np.searchsorted(self.ticks, self.ticks[since]), self.count_tick.max())
        return (self.totals(self.count_tick >= since) > 0) | self.is_listed

    def save(self, file: IO[bytes]) -> None:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        names = json.dumps({name: value for name, value in values.items() if name not in arrays})
        np.savez(file, allow_pickle=False, names=np.frombuffer(names.encode(), np.uint8), **arrays)

    @classmethod
    def load(cls, file: IO[bytes]) -> Self:
        arrays = dict(np.load(file))
        return cls(**json.loads(arrays.pop("names").tobytes()), **arrays)
