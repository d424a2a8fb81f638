"""KA-MemNN on a made-up log in which only one old item of a category predicts the next."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from benchmarks.protocol.ours import Ours
from benchmarks.protocol.phones import OWNED, PHONES, phone_sessions
from benchmarks.protocol.selection import largest_weights
from intentrec.models.features.banks import Banks, Entries
from intentrec.models.features.category_index import CategoryIndex
from intentrec.models.layers.memory import Attention
from intentrec.schemas.config import ModelConfig

LOG = phone_sessions(seed=0)


def trained(steps, **settings):
    model = Ours(LOG, ModelConfig(kind="ka_memnn", width=16, **settings), rate=0.03, seed=0)
    random = np.random.default_rng(0)
    passes = (model.batches(LOG.observations(random), random) for _ in itertools.count())
    for rows in itertools.islice(itertools.chain.from_iterable(passes), steps):
        model.learn(rows[::2])  # Half a batch is enough, and quicker.
    return model


def accuracy(model):
    return np.mean(model.scores(LOG.test).argmax(1) == LOG.item[LOG.test])


def test_the_attention_finds_the_one_old_item_that_predicts_the_next():
    full = trained(120)
    entries, _, (long_term, _) = full.attention(LOG.test)
    item = entries.banks.item.numpy().ravel()[entries.event]
    newest_phone = LOG.item[LOG.test][entries.slot // entries.width] - PHONES
    share = long_term.numpy()[item == newest_phone].mean()
    assert share > 4 / OWNED
    # Average pooling learns more slowly, so it gets longer.
    ablations = trained(360, pooling="average"), trained(120, ablation="s")
    assert accuracy(full) > max(map(accuracy, ablations)) + 0.15


def test_the_largest_weights_are_within_arrays_of_two_items_or_more():
    # Items 1 to 3 share a category. Item 4 is alone in its own, and so does not count.
    index = CategoryIndex(["a", "b"], np.arange(1, 5), np.array([1, 1, 1, 2]), 5)
    long, short = [[[True, True, False, True]]], [[[False, True, True, False]]]
    banks = Banks(*map(tf.constant, ([[1, 2, 3, 4]], [[True]], long, short)))
    alpha, *shares = tf.constant([[0.5, 0.3, 0.2, 1], [0.1, 0.4, 0, 0.5], [0, 0.3, 0.7, 0]])
    found = largest_weights(Attention(Entries.of(banks, index), alpha, tuple(shares)))
    uniform = {"uniform_alpha": 1 / 3, "uniform_long": 0.5, "uniform_short": 0.5}
    assert found == pytest.approx({"alpha": 0.5, "long": 0.8, "short": 0.7} | uniform)
