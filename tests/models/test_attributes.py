"""An item with no events gets its vector from the items table."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

from intentrec.components.events.attributes import attributes_of
from intentrec.models.data.recency import recency_weights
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
