"""The models with a memory, on the pipeline's own examples."""

import numpy as np
import pytest
import tensorflow as tf

from intentrec.models.losses.reinforce import Reinforce
from intentrec.models.training.loop import Training
from intentrec.pipeline.experiments.simulator import START_MS
from intentrec.schemas.config import ModelConfig
from intentrec.schemas.events import DAY_MS
from intentrec.schemas.split import TICKS
from tests.support import recommender_of, request

NOW = START_MS + 13 * DAY_MS


def training_of(shop, **settings):
    config = shop.config.model_copy(update={"model": ModelConfig(kind="ka_memnn", **settings)})
    return Training(shop.catalog(), config, shop.paths(), np.ones(TICKS))


def test_it_follows_the_session_and_knows_its_users_apart_from_strangers(shop, tmp_path):
    training = training_of(shop)
    training.run(100, 600, str(tmp_path))
    recommender = recommender_of(training, shop)
    assert "intent" not in recommender.signatures
    session = [(f"toys-{n}", "click", NOW - 9000 + n) for n in (2, 5, 9)]
    histories = [[("books-1", "click", NOW - DAY_MS), *session], [], [("new", "click", NOW - 1)]]
    one, other, known = (
        recommender.serve(request(histories, NOW, user=user)) for user in ("a", "b", "user-1")
    )
    assert sum(item.startswith(b"toys") for item in one["item_ids"][0, :5].numpy()) >= 4
    np.testing.assert_array_equal(one["scores"], other["scores"])
    assert not np.allclose(one["scores"], known["scores"])
    for row, history in enumerate(histories):
        alone = recommender.serve(request([history], NOW, width=50))
        np.testing.assert_allclose(alone["scores"][0], one["scores"][row], atol=1e-4)


def test_the_policy_trains_every_weight_of_its_memory(shop):
    config = shop.config.model_copy(update={"model": ModelConfig(encoder="memory")})
    training = Training(shop.catalog(), config, shop.paths(), np.ones(TICKS))
    weights = training.policy.memory.trainable_weights
    with tf.GradientTape() as tape:
        losses = Reinforce(training.policy, training.objective).losses_of(
            next(training.sample()), training=True
        )
    assert all(np.any(gradient) for gradient in tape.gradient(losses.recommendation, weights))
    assert {w.ref() for w in weights} < {w.ref() for w in training.policy.trainable_weights}


def test_the_pairwise_loss_falls_on_unvisited_items_of_the_same_category(shop, tmp_path):
    training = training_of(shop, loss="pairwise", readout="last_hop", without=["trends"])
    batch, topic = next(training.sample()), [""] + [i.split("-")[0] for i in shop.catalog().items]
    rows, alike = batch.inputs.steps.row.numpy(), []
    banks = (batch.inputs.banks.in_long | batch.inputs.banks.in_short)[batch.inputs.asked].numpy()
    columns = (*batch.actions[:2], *batch.pairs[:2])
    for asker, chosen, pairs, share in zip(*(c.numpy() for c in columns), strict=True):
        visited = {chosen, *batch.inputs.item.numpy()[rows[asker]][banks[asker]]}
        assert share.sum() == pytest.approx(1)
        assert visited.isdisjoint(pairs[share > 0])
        alike += [topic[rival] == topic[chosen] for rival in pairs[share > 0]]
    assert np.mean(alike) > 0.95
    assert training.run(60, 600, str(tmp_path)).figures["policy_loss"] < 0.9 * np.log(2)
