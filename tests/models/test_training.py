import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from intentrec.models.data import dataset as dataset
from intentrec.models.layers.encoders import gru
from intentrec.models.training.loop import Training
from intentrec.schemas.registry import ENCODERS, resolve
from intentrec.schemas.split import TICKS


def new_training(shop, catalog=None):
    return Training(catalog or shop.catalog(), shop.config, shop.paths(), np.ones(TICKS))


def test_the_same_seed_gives_the_same_weights(shop, tmp_path):
    values = []
    for _ in range(2):
        training = new_training(shop)
        training.run(8, 600, str(tmp_path))
        values.append(training.checkpoint.values())
    np.testing.assert_equal(*values)


def test_early_stopping_keeps_the_best_weights_and_logs_its_curve(shop, tmp_path):
    training = new_training(shop)
    outcome = training.fit(shop.paths("examples/Split-eval"), 600, str(tmp_path))
    [path] = tmp_path.iterdir()
    curve = {
        event.step: float(tf.make_ndarray(value.tensor))
        for event in tf.compat.v1.train.summary_iterator(str(path))
        for value in event.summary.value
        if value.tag == "validation_loss"
    }
    assert outcome.stopped_by == "validation"
    assert outcome.steps == min(curve, key=curve.get) > min(curve)
    assert training.checkpoint.values()["steps-0"] == outcome.steps
    assert training.fit(shop.paths("examples/Split-eval"), 0, str(tmp_path)).steps == 1


def test_a_time_limit_counts_training_and_not_tracing(shop, tmp_path):
    outcome = new_training(shop).run(10_000, 0.5, str(tmp_path))
    assert outcome.stopped_by == "training.max_seconds"
    assert outcome.steps > 1


def test_weights_and_optimiser_state_follow_their_ids(shop, trained):
    old = shop.catalog()
    renamed = dataclasses.replace(
        old, items=["newcomer", *old.items[:0:-1]], contexts={"device": ["watch", "phone"]}
    )
    training = new_training(shop, renamed)
    initial = training.policy.items.ids.rows.numpy()
    training.checkpoint.restore(trained.checkpoint.saved())
    before, after = trained.checkpoint.values(), training.checkpoint.values()
    ids = "policy.items.ids.rows"
    for name in (ids, f"{ids}/accumulator"):
        np.testing.assert_array_equal(after[name][2:], before[name][:1:-1])
    np.testing.assert_array_equal(after[ids][1], initial[1])
    assert after["steps-0"] == before["steps-0"] > 0


def test_a_checkpoint_from_before_there_were_categories_is_restored(shop):
    plain = new_training(shop, dataclasses.replace(shop.catalog(), categories=[]))
    training = new_training(shop)
    before = training.checkpoint.values()
    training.checkpoint.restore(plain.checkpoint.saved())
    saved, after = plain.checkpoint.values(), training.checkpoint.values()
    assert "policy.items.categories.rows" in after.keys() - saved.keys()
    np.testing.assert_equal(after, before | saved)


@pytest.mark.parametrize("window", [500, 10**9])
def test_a_pass_reads_every_example_once(shop, monkeypatch, window):
    monkeypatch.setattr(dataset, "_WINDOW_EVENTS", window)
    monkeypatch.setattr(dataset, "_BLOCK", 16)
    examples = dataset.ExampleDataset(shop.paths(), shop.catalog().ticks, np.ones(TICKS))
    read = [
        record
        for records, *_ in examples.one_pass(200, np.random.default_rng(0))
        for record in records
    ]
    assert sorted(read) == sorted(tf.data.TFRecordDataset(shop.paths()).as_numpy_iterator())


@pytest.mark.parametrize("name", ENCODERS)
def test_encoders_are_causal(name):
    encoder, steps = resolve(ENCODERS[name])(16), tf.random.stateless_normal([2, 6, 16], [0, 0])
    whole = encoder(steps).numpy()
    np.testing.assert_allclose(encoder(steps[:, :4]), whole[:, :4], atol=1e-5)
    assert not np.allclose(encoder(steps[:, 1:])[:, -1], whole[:, -1])


def test_the_gru_is_one_that_a_gpu_would_run_with_cudnn():
    """Keras offers TensorFlow the fused kernel only for a GRU with the right settings."""
    traced = tf.function(gru(16), autograph=False).get_concrete_function(tf.TensorSpec([2, 6, 16]))
    functions = traced.graph.as_graph_def().library.function
    assert any(
        node.op.startswith("CudnnRNN") for function in functions for node in function.node_def
    )
