import numpy as np
import pytest
import tensorflow as tf

from intentrec.models.data import batches
from intentrec.models.data.batches import BatchMaker
from intentrec.models.data.negatives import NegativeSampler
from intentrec.models.features.tastes import FOLDS
from intentrec.models.losses.objectives import objective_of
from intentrec.models.losses.reinforce import Reinforce
from intentrec.models.networks.policy import Policy
from intentrec.models.serving.recommender import Recommender
from intentrec.schemas.config import ModelConfig, ServingConfig
from intentrec.schemas.split import TICKS
from tests.support import events_of, request


def model_of(policy):
    return Reinforce(policy, objective_of(policy.settings, False))


def batch_of(maker, records):
    return maker(tf.constant(records), tf.ones(len(records)), tf.constant([0.5, 0.5], tf.float64))


@pytest.fixture(scope="module")
def records(shop):
    return list(tf.data.TFRecordDataset(shop.paths()).take(30).as_numpy_iterator())


def corrected(app):
    """An untrained model of a log of impressions, and a batch for it."""
    records = list(tf.data.TFRecordDataset(app.paths()).take(30).as_numpy_iterator())
    batch = batch_of(BatchMaker(app.catalog(), np.ones(TICKS), np.ones(TICKS), app.config), records)
    return Reinforce(Policy(app.catalog(), app.config), objective_of(app.config.model, True)), batch


def gradient_size(loss, tape, weights):
    found = tape.gradient(loss, weights)
    return [0 if part is None else float(tf.norm(tf.convert_to_tensor(part))) for part in found]


def test_each_loss_reaches_its_own_weights_only(trained, records):
    policy = trained.policy
    with tf.GradientTape(persistent=True) as tape:
        losses = model_of(policy).losses_of(batch_of(trained.batches, records), training=True)
    intent = policy.intent.trainable_weights
    others = [w for w in policy.trainable_weights if not any(w is own for own in intent)]
    assert not any(gradient_size(losses.recommendation, tape, intent))
    unused = [w for w in others if "aversion" in w.name]  # The log has no impressions or dislikes.
    assert gradient_size(losses.recommendation, tape, others).count(0) == len(unused) == 2
    assert all(gradient_size(losses.elbo, tape, intent))
    assert not any(gradient_size(losses.elbo, tape, others))


def test_the_loss_is_l_rec_minus_lambda_elbo(trained, records):
    model, batch = model_of(trained.policy), batch_of(trained.batches, records)
    tf.random.set_seed(1)
    parts = model.losses_of(batch, training=False)
    tf.random.set_seed(1)
    expected = parts.recommendation + trained.policy.settings.elbo_weight * parts.intent
    assert 0 < float(parts.intent + parts.elbo) < 1  # It is −ELBO, but for the imbalance.
    assert float(model.compute_loss(batch)) == pytest.approx(float(expected))
    assert np.mean(parts.kl) > 0.1


def test_an_unknown_y_is_not_read(trained, records):
    batch = batch_of(trained.batches, records)
    known = tf.cast(tf.range(len(batch.y)) % 2, tf.float32)
    values = []
    for y in (batch.y, batch.y + 9 * (1 - known[:, None]), batch.y + 9 * known[:, None]):
        tf.random.set_seed(1)
        values.append(
            float(
                model_of(trained.policy).losses_of(batch._replace(y=y, y_known=known), False).elbo
            )
        )
    assert values[0] == values[1] != values[2]


def test_the_behaviour_head_and_the_policy_do_not_train_each_other(app):
    model, batch = corrected(app)
    with tf.GradientTape(persistent=True) as tape:
        losses = model.losses_of(batch, training=True)
    head = model.policy.behaviour_head.trainable_weights
    others = [w for w in model.policy.trainable_weights if not any(w is own for own in head)]
    assert any(gradient_size(losses.behaviour, tape, head))
    assert not any(gradient_size(losses.behaviour, tape, others))
    assert any(gradient_size(losses.recommendation, tape, others))
    assert not any(gradient_size(losses.recommendation, tape, head))


@pytest.mark.parametrize(
    "settings",
    [
        {"intent": "none", "encoder": "gru"},
        {"intent": "raw", "encoder": "attention"},
        # Serving takes a slate's simultaneous clicks in another order, which covisits would show.
        {"intent": "none", "correction": "top_k", "without": ["neighbours"]},
        {"intent": "none", "without": ["categories", "trends", "repeats", "neighbours"]},
    ],
)
def test_training_and_serving_give_an_action_the_same_probability(shop, app, settings, monkeypatch):
    """Serving is sent only the earlier events, so this also shows that no target leaks."""
    shop = app if "correction" in settings else shop
    catalog = shop.catalog()
    catalog.log_worth[:] = 0  # It is added only in serving.
    config = shop.config.model_copy(
        update={"model": ModelConfig(**settings), "serving": ServingConfig(k=500)}
    )
    # Every item is a negative, and the counts are those that are exported.
    monkeypatch.setattr(
        NegativeSampler,
        "draw",
        lambda *_: (tf.range(len(catalog.items)) + 1, tf.zeros(len(catalog.items))),
    )
    monkeypatch.setattr(
        batches, "_choose_snapshots", lambda tick, *_: (tf.constant([TICKS]), 0 * tick)
    )
    maker = BatchMaker(catalog, np.ones(TICKS), np.ones(TICKS), config)
    records = tf.data.TFRecordDataset(shop.paths()).as_numpy_iterator()
    pairs = sorted(zip(records, shop.examples(), strict=True), key=lambda pair: pair[1]["length"])
    some = pairs[:: len(pairs) // 4] + pairs[-2:]
    batch = batch_of(maker, [record for record, _ in some])
    assert shop is app or max(batch.inputs.steps.seen) > 60  # The encoder reads only the last 40.
    batch = batch._replace(inputs=batch.inputs._replace(folds=0 * batch.inputs.folds + 1 / FOLDS))
    model = model_of(Policy(catalog, config))
    model.compute_loss(batch)
    random = np.random.default_rng(0)
    for weight in model.policy.trainable_weights:
        weight.assign_add(random.normal(0, 0.05, weight.shape))

    asked = [(example, time) for _, example in some for time in example["moment_times"]]
    recommender = Recommender(model.policy, maker.trends, catalog, config, "id", None)
    inputs = request(
        [events_of(example, before=time) for example, time in asked], [time for _, time in asked]
    )
    inputs["context_device"] = tf.constant([e.get("context_device", [""])[0] for e, _ in asked])
    reply = recommender.serve(inputs)
    served = tf.nn.log_softmax(tf.where(reply["item_ids"] == "", -np.inf, reply["scores"]))
    chosen = tf.gather(["", *catalog.items], batch.actions.item)
    (log_policy, _), decision, _ = model.run_policy(batch, training=False)
    row = batch.actions.request
    served = tf.gather(served, row)[tf.gather(reply["item_ids"], row) == chosen[:, None]]
    np.testing.assert_allclose(log_policy, served, atol=2e-4)
    inputs = {name: tf.gather(values, row) for name, values in inputs.items()}
    found = recommender.log_probabilities(inputs | {"action_ids": tf.stack([chosen] * 2, 1)})
    np.testing.assert_allclose(found["log_policy"][:, 0], log_policy, atol=2e-4)
    if model.policy.behaviour_head:
        batch = batch._replace(actions=batch.actions._replace(propensity=0 * log_policy))
        estimated = model.objective.logging_policy(model.policy, batch, decision)[0]
        np.testing.assert_allclose(found["log_behaviour"][:, 0], estimated, atol=2e-4)


def test_negatives_turn_up_as_often_as_their_correction_says():
    counts = np.append(0, 1e4 / np.arange(1, 3001) ** 1.5)
    sampler, drawn, stated = NegativeSampler(counts), np.zeros(3001), np.zeros(3001)
    for start in (np.arange(400) + 0.5) / 400:
        items, log_chance = sampler.draw(start)
        drawn[items] += 1 / 400
        stated[items] = np.exp(log_chance)
    assert stated[0] == 0 < stated[-1] < stated[1] == 1
    np.testing.assert_allclose(drawn, stated, atol=1 / 400)


def test_an_actions_baseline_does_not_depend_on_the_rest_of_its_batch(app):
    """Batches hold timelines of one length, which is itself an outcome."""
    model, batch = corrected(app)
    model.objective.mean_return = 0.5
    decision, weight = model.run_policy(batch, training=False)[1], batch.actions.weight
    luckier = batch._replace(
        actions=batch.actions._replace(weight=tf.concat([weight[:1], 9 * weight[1:]], 0))
    )
    found = [
        float(model.objective.logging_policy(model.policy, some, decision)[1][0])
        for some in (batch, luckier)
    ]
    assert found == pytest.approx([0.5] * 2)
