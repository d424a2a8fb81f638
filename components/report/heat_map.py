"""Figure 6 of Zhu et al.: the attention that builds a user's category embeddings."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

_CATEGORIES, _ITEMS = 5, 8


class Cell(NamedTuple):
    """An item's attention weight, and the user's events on it before and in the current session."""

    item: str
    weight: float
    long_visits: int
    short_visits: int


def heat_map(case: dict[str, Any], attention: dict[str, np.ndarray]) -> dict[str, list[Cell]]:
    """The items with the most attention, in each of the categories that have the most items.

    Args:
      case: one held-out request, as a row of a `HeldOut` table.
      attention: the reply of the export's `attention` signature to that request.
    """
    since = attention["session_start"].max(initial=0)
    visits = Counter(zip(case["item_ids"], np.array(case["timestamps"]) >= since, strict=True))
    rows: dict[str, list[Cell]] = defaultdict(list)
    for entry in np.argsort(-attention["weight"], kind="stable"):
        item, weight = attention["item"][entry].decode(), float(attention["weight"][entry])
        cell = Cell(item, weight, visits[item, np.False_], visits[item, np.True_])
        rows[attention["category"][entry].decode()].append(cell)
    fullest = sorted(rows, key=lambda name: -len(rows[name]))[:_CATEGORIES]
    return {name: rows[name][:_ITEMS] for name in fullest}
