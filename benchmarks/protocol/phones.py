"""A made-up log in which only one old item of a category predicts the next.

Each user has bought eight phones and four books, and now buys a snack and a case. The case fits the
newest model among those phones. A phone is the one that matters for some users and a distraction
for others, so a model cannot simply learn to ignore some items.
"""

import numpy as np

from benchmarks.protocol.sessions import Sessions

PHONES, OWNED = 200, 8  # The items 1 to PHONES, oldest model first. Their cases follow in order.
_SNACKS, _BOOKS, _READ, _USERS, _HIDDEN = 10, 50, 4, 6_000, 500


def phone_sessions(seed: int) -> Sessions:
    """Returns the log that `seed` draws. Every hidden item is a case."""
    random = np.random.default_rng(seed)
    phones = 1 + random.random((_USERS, PHONES)).argsort(1)[:, :OWNED]
    snack = 1 + 2 * PHONES + random.integers(_SNACKS, size=_USERS)
    books = 1 + 2 * PHONES + _SNACKS + random.random((_USERS, _BOOKS)).argsort(1)[:, :_READ]
    item = np.column_stack([phones, books, snack, PHONES + phones.max(1)]).astype(np.int32)
    user, place = np.indices(item.shape, np.int32)
    old = OWNED + _READ
    session = user * (old + 1) + np.minimum(place, old)  # Each old item was bought alone.
    cases = np.flatnonzero(place == old + 1)
    category = np.repeat([1, 2, 3, 4], [PHONES, PHONES, _SNACKS, _BOOKS])
    return Sessions(
        user=1 + user.ravel(),
        session=session.ravel(),
        item=item.ravel(),
        test=cases[:_HIDDEN],
        validation=cases[_HIDDEN : 2 * _HIDDEN],
        pair_item=1 + np.arange(len(category)),
        pair_category=category,
    )
