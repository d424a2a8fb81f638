"""Measures how far KA-MemNN's attention is from uniform."""

import numpy as np
import pandas as pd

from intentrec.models.layers.memory import Attention


def largest_weights(attention: Attention) -> dict[str, float]:
    """Returns the mean of the largest weight in an array, over arrays of two items or more.

    `alpha` is equation 5's weight, and `long` and `short` are equation 11's in each bank.
    `uniform_alpha` and so on are what equal weights would give.

    Args:
      attention: a model's attention. Only one with two hops gets `long` and `short`.
    """
    entries = attention.entries
    long, short = (entries.at(b).numpy() for b in (entries.banks.in_long, entries.banks.in_short))
    parts = {"alpha": (attention.weight, long | short)}
    if len(attention.shares) == 2:
        parts |= {"long": (attention.shares[0], long), "short": (attention.shares[1], short)}
    found = {}
    for name, (weight, is_in) in parts.items():
        arrays = pd.Series(np.asarray(weight)[is_in]).groupby(entries.slot.numpy()[is_in])
        sizes = arrays.size()
        found[name] = float((arrays.max() / arrays.sum())[sizes > 1].mean())
        found[f"uniform_{name}"] = float((1 / sizes[sizes > 1]).mean())
    return found
