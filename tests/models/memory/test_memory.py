"""KA-MemNN's equations against plain loops."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax

from benchmarks.protocol.measures import category_measures, item_measures
from intentrec.models.data.pairs import PairSampler, pair_shares
from intentrec.models.features.banks import fill_banks
from intentrec.models.features.category_index import CategoryIndex
from intentrec.models.features.history import NEVER, Events, History
from intentrec.models.features.repeats import describe_repeats
from intentrec.models.losses.pairwise import log_preference
from intentrec.models.networks.ka_memnn import UserNetwork
from intentrec.schemas.config import ModelConfig, TopicsConfig

GAP, WIDTH = 2, 8
CATEGORIES = {1: [1], 2: [1, 2], 3: [1], 4: [2], 5: [0], 6: [0], 7: [1, 2, 3], 8: [4]}
PAIRS = [(item, category) for item, own in CATEGORIES.items() for category in own if category]
SHELVES = CategoryIndex(list("abcd"), *np.transpose(PAIRS), 9)
VARIANTS = [
    *({"pooling": name} for name in ("weighted", "average", "max")),
    *({"ablation": name} for name in ("gc", "nc", "l", "s", "ls")),
]


def world(seed, **settings):
    """Three histories with ties, repeats and unknown items, and a request at every time."""
    random = np.random.default_rng(seed)
    item, time = random.integers(0, 9, (3, 12)), 1 + random.choice([0, 1, 1, 4], (3, 12)).cumsum(1)
    time[2, 3:] = NEVER
    vectors = random.normal(size=(9, WIDTH)).astype(np.float32)
    config = ModelConfig(kind="ka_memnn", readout="last_hop", width=WIDTH, **settings)
    network = UserNetwork(["u", "v"], SHELVES, config)
    ask(network, vectors, item, time, np.ones((3, 1)))
    for weight in network.trainable_weights:
        weight.assign(random.normal(scale=0.5, size=weight.shape))
    return network, vectors, item, time


def ask(network, vectors, item, time, asked_at):
    item = tf.constant(item, tf.int32)
    events = Events(item, item, tf.ones_like(item), tf.constant(time), tf.ones_like(item))
    history = History(events, tf.constant(asked_at, tf.int64))
    is_latest = describe_repeats(history, tf.ones_like(history.events.time, tf.float32)).is_latest
    banks = fill_banks(history, is_latest, GAP)
    return network(banks, history.row, tf.gather(vectors, banks.item))


def by_the_paper(network, vectors, user, events, pooling="weighted", ablation="none"):
    def dense(layer, values):
        return np.maximum(values @ layer.kernel.numpy() + layer.bias.numpy(), 0)

    def array(category, items):
        return vectors[[a for a in items if ablation == "nc" or category in CATEGORIES[a]]]

    def key(category):
        if ablation in ("gc", "nc"):
            return memory.general.rows.numpy()[category] if memory.general else 0 * u
        values = array(category, long | short)
        return softmax(dense(memory.hidden, values) @ u) @ values  # 4 to 6

    def hwu(query, items):
        categories = sorted({0 if ablation == "nc" else p for a in items for p in CATEGORIES[a]})
        if not categories:
            return query
        pool = {
            "average": lambda values: values.mean(0),  # 10
            "weighted": lambda values: softmax(values @ query) @ values,  # 11
            "max": lambda values: values.max(0),  # 12
        }[pooling]
        beta = softmax([key(p) @ query for p in categories])  # 13
        return beta @ [pool(array(p, items)) for p in categories]  # 14

    memory, u = network.memory, network.users.rows.numpy()[user]
    pauses = [j for j in range(1, len(events)) if events[j][1] - events[j - 1][1] > GAP]
    start = max(pauses, default=0)
    long, short = ({a for a, _ in part if a} for part in (events[:start], events[start:]))
    banks = {"l": [long], "s": [short], "ls": [long | short]}.get(ablation, [long, short])
    result = u
    for unit, bank in zip(memory.time_units, banks, strict=True):
        result = hwu(dense(unit, result), bank)  # 15
    return result


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
@pytest.mark.parametrize("seed", range(2))
def test_the_network_follows_the_papers_equations(seed, settings):
    network, vectors, item, time = world(seed, **settings)
    asked_at = np.tile(np.arange(1, 25), (3, 1)) * (np.arange(24) < [[24], [9], [15]])
    expected = [
        by_the_paper(
            network,
            vectors,
            row,
            [event for event in zip(item[row], time[row], strict=True) if event[1] < now],
            **settings,
        )
        for row in range(3)
        for now in asked_at[row][asked_at[row] > 0]
    ]
    found = ask(network, vectors, item, time, asked_at)[0]
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_nothing_at_or_after_the_target_reaches_the_banks_or_the_category_embeddings(seed):
    network, vectors, item, time = world(seed)
    item[:, :2] = 1, 2
    # The later request puts the target into the batch, and must notice the change.
    asked_at = np.stack([time[:, 6], time[:, -1] + 1], 1)[:2]
    other = np.where(time >= time[:, 6:7], item % 8 + 1, item)
    before, after = (
        ask(network, vectors, items[:2], time[:2], asked_at)[0].numpy() for items in (item, other)
    )
    np.testing.assert_allclose(before[::2], after[::2], atol=1e-6)
    assert np.abs(before[1::2] - after[1::2]).max() > 0.01


def test_the_pairwise_loss_and_its_penalty():
    network, vectors, *_ = world(0, embedding_l2=2, weight_l2=3)
    share = pair_shares(tf.constant([[True] * 4 + [False] * 4, [True] * 7 + [False], [True] * 8]))
    pairs = tf.tile(tf.range(8.0)[None], [3, 1])
    expected = [-(np.log1p(np.exp(3)) + np.log1p(np.exp(4))) / 2, -np.log1p(np.exp(6)), 0]
    np.testing.assert_allclose(log_preference(tf.ones(3), pairs, share), expected, rtol=1e-6)
    squares = [np.sum(np.square(w)) for w in network.memory.trainable_weights]
    rows = np.sum(network.users.rows[1] ** 2) + np.sum(vectors**2) / 9
    assert len(squares) == 6
    penalty = network.penalty(tf.constant([1]), vectors)
    assert penalty.numpy() == pytest.approx(2 * rows + 3 * sum(squares))


def test_negatives_share_a_category_with_the_positive():
    item = np.repeat(np.arange(9, dtype=np.int32), 20)
    drawn = PairSampler(SHELVES).draw(tf.constant(item), tf.constant([0, 0])).numpy()
    for chosen, own in CATEGORIES.items():
        alike = {a for a, categories in CATEGORIES.items() if set(categories) & set(own)}
        assert set(drawn[item == chosen, :6].ravel()) == alike
    assert set(drawn[:, 6:].ravel()) == set(CATEGORIES)


def test_a_log_without_categories_uses_its_topics(shop):
    catalog = dataclasses.replace(shop.catalog(), categories=[])
    category_index = CategoryIndex.of(catalog, TopicsConfig(clusters=8))
    names = [category_index.names[p - 1] for p in category_index.matrix.indices]
    pairs = zip(catalog.items, names, strict=True)
    assert np.mean([name.startswith(f"like {item.split('-')[0]}") for item, name in pairs]) > 0.6


def test_the_papers_measures(monkeypatch):
    monkeypatch.setattr("benchmarks.protocol.measures.N", 2)
    scores = np.array([[-np.inf, 5, 1, 4, 2, 9, 0, 3, 7]] * 2)
    found = item_measures(scores, np.array([8, 2]))
    np.testing.assert_allclose([found["recall"], found["auc"]], [[1, 0], [6 / 7, 1 / 7]])
    # The categories' means are 4.5, 3.25, 2, 3 and 7, and the best two items are in 0 and 4.
    found = category_measures(scores, np.array([8, 2]), SHELVES.matrix.astype(float))
    np.testing.assert_allclose(list(found.values()), [[1, 0], [1, 1 / 6]])
