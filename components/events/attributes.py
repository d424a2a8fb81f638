"""Turns the items table's text, labels and numbers into weighted attributes.

An attribute is a word, a label or a band of a number. The model embeds each, so an item that has no
events gets its vector from what it shares with those that have.
"""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from intentrec.components.logs.items import LABEL, NUMBER, TEXT

_MOST_ATTRIBUTES = 50_000
_BANDS = (3, 10)  # A number is in one of so many quantiles, once coarsely and once finely.
# Chinese, Japanese and Thai put no spaces between words, so pairs of characters stand for them.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W_{_UNSPACED}]+)")


def attributes_of(table: pa.Table) -> tuple[list[str], sparse.csr_matrix]:
    """Returns the attributes that two items or more have, and TF-IDF weights [items, attributes].

    Args:
      table: as in `Items`.
    """
    columns = []
    for name in table.column_names:
        if name == "title" or name.startswith(TEXT):
            found = (_WORD.findall(text.casefold()) for text in table[name].to_pylist())
            columns.append([list(map("".join, words)) for words in found])
        elif name.startswith(LABEL):
            labels = (filter(None, text.split("|")) for text in table[name].to_pylist())
            columns.append([[f"{name}={label.strip()}" for label in own] for own in labels])
        elif name.startswith(NUMBER):
            rank = pd.Series(table[name].to_numpy()).rank(pct=True)
            columns.append(
                [[f"{name} {np.ceil(r * n):.0f}/{n}" for n in _BANDS if r > 0] for r in rank]
            )
    bags = [[name for own in row for name in own] for row in zip(*columns, strict=True)]
    counts = pd.Series([name for bag in bags for name in set(bag)], dtype=object).value_counts()
    if not (counts > 1).any():
        return [], sparse.csr_matrix((len(table), 0))
    from sklearn.feature_extraction.text import TfidfVectorizer  # It takes half a second to import.

    names = sorted(counts[counts > 1].sort_index().nlargest(_MOST_ATTRIBUTES).index)
    return names, TfidfVectorizer(analyzer=list, vocabulary=names, binary=True).fit_transform(bags)
