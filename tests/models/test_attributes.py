"""An item with no events gets its vector from the items table."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

from intentrec.components.events.attributes import attributes_of
from intentrec.models.data.recency import recency_weights
from intentrec.models.layers.items import ItemVectors
from intentrec.models.training.loop import Training
from intentrec.pipeline.experiments.simulator import TOPICS
from intentrec.schemas.errors import InputError
from tests.support import ingested, prepare, recommender_of, request


def test_words_labels_and_bands_that_items_share():
    columns = {
        "title": ["Red MUG, 東京都", "red mug 東京", "alone"],
        "label:brand": ["a|b", "b", ""],
        "number:price": [1.0, 1.0, np.nan],
    }
    names, weights = attributes_of(pa.table(columns))
    assert names == ["label:brand=b", "mug", "number:price 3/3", "number:price 8/10", "red", "東京"]
    np.testing.assert_allclose(weights.toarray(), [[6**-0.5] * 6] * 2 + [[0] * 6])


def test_a_new_item_is_ranked_by_its_title_and_an_unavailable_one_last(shop, tmp_path):
    log = shop.log.drop(columns="category")
    new = [f"{topic}-new" for topic in TOPICS]
    ids = pd.Series([*log.item_id[log.item_id != ""].unique(), *new])
    items = pd.DataFrame(
        {"item_id": ids, "title": "Our best " + ids.str.partition("-")[0], "price": "£5"}
    )
    items.assign(available=ids != "toys-3").to_csv(tmp_path / "items.csv")
    data = prepare(log, tmp_path, items=str(tmp_path / "items.csv"))
    catalog = data.catalog()
    training = Training(catalog, data.config, data.paths(), recency_weights(catalog))
    training.run(150, 600, str(tmp_path / "logs"))
    now = int(log.timestamp.max())
    histories = [[(f"{topic}-{n}", "click", now - 9000 * n) for n in (4, 2, 1)] for topic in TOPICS]
    inputs = request(histories, now) | {"candidate_ids": tf.constant([[*new, "toys-3"]] * len(new))}
    scores = recommender_of(training, data).rank(inputs)["scores"].numpy()
    assert scores.argmax(1).tolist() == list(range(len(new)))
    assert (scores[:, -1] == tf.float32.min).all()


def test_a_setting_that_names_no_column_of_the_table_is_an_error(shop, tmp_path):
    (tmp_path / "items.csv").write_text("item_id,brand\ntoys-1,a\n")
    with pytest.raises(InputError, match="no column 'maker'"):
        ingested(
            shop.folder / "log.parquet",
            tmp_path,
            items=str(tmp_path / "items.csv"),
            data={"item_labels": ["maker"]},
        )


def test_the_sketch_of_categories_approximates_their_likeness(shop):
    catalog = shop.catalog()
    vectors = ItemVectors(catalog, 8, use_categories=True, is_sketched=True)
    sketches = vectors(tf.range(1, len(catalog.items) + 1)).numpy()[:, 8:]
    topic = np.array([item.partition("-")[0] for item in catalog.items])
    products, is_alike = sketches @ sketches.T, topic[:, None] == topic
    np.testing.assert_allclose(products[is_alike], 1, atol=1e-5)
    assert np.abs(products[~is_alike]).mean() < 0.2


def test_training_hides_the_ids_of_rare_items_most_and_none_without_categories(shop):
    catalog = shop.catalog()
    events = catalog.totals(catalog.count_events)[1:]
    items = tf.repeat([events.argmin() + 1, events.argmax() + 1], 2000)

    def hidden_shares(use_categories):
        tf.random.set_seed(0)
        vectors = ItemVectors(catalog, 8, use_categories, hides_ids=True)
        vectors.ids.rows.assign(tf.fill(vectors.ids.rows.shape, 100.0))
        return (vectors(items, training=True).numpy()[:, 0] < 50).reshape(2, -1).mean(1)

    expected = 0.5 / (1 + np.array([events.min(), events.max()]) / 100)
    np.testing.assert_allclose(hidden_shares(True), expected, atol=0.04)
    assert not hidden_shares(False).any()
