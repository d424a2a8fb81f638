"""The items table, from its files to the catalogue and to what serves."""

import re

import numpy as np
import pandas as pd
import pytest

from intentrec.components.evaluation.baselines import rank_by_baselines
from intentrec.components.examples.cases import read_cases
from intentrec.components.logs.items import read_items
from intentrec.components.output.takedowns import take_down
from intentrec.components.output.versions import rollback
from intentrec.models.layers.items import ItemVectors
from intentrec.pipeline.experiments.simulator import simulate
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.signatures import unavailable_as_text
from tests.site import Site, days

LOG = simulate(users=40, items_per_topic=5)


def read(path, content):
    path.write_bytes(content)
    return read_items(Config(logs="", items=str(path), columns={"item_id": "sku"}))


def test_any_spelling_gives_the_same_items(tmp_path):
    frame = pd.DataFrame(
        {
            "sku": [2, 1, 3],
            "category": [["a", "b"], [], None],
            "available": [False, True, None],
            "vector": [[1, -0.5], None, [0, 2]],
        }
    )
    text = (
        b'Item ID;Category;Available;Vector\n3;;;0 2\n2.0;b;yes;\n\n1;;TRUE;\n2;a;N;"[1, -0.5]"\n'
    )
    found = [
        read(tmp_path / "items.parquet", frame.to_parquet()),
        read(tmp_path / "items.jsonl", frame.to_json(orient="records", lines=True).encode()),
        read(tmp_path / "items.csv", text),
    ]
    for items in found:
        assert items.table["category"].to_pylist() == ["", "a|b", ""]
        assert items.unavailable == ["2"]
        assert items.vectors.tolist() == [[0, 0], [1, -0.5], [0, 2]]
    assert len({items.digest for items in found}) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"sku,available\n", "has no rows"),
        (b"name,available\na,1\n", "no column 'sku'"),
        (b"sku,available\na,soon\n", "neither true nor false, for 'a': 'soon'"),
        (b"sku,available\na,1\nb\n", "too few or too many fields"),
        (b"sku,vector\na,1 2\nb,1\n", "of one length"),
        (b"sku,vector\na,red\n", "list of numbers"),
    ],
)
def test_a_bad_table_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(tmp_path / "items.csv", content)


def test_the_table_reaches_the_catalogue_the_cases_and_the_rules(tmp_path):
    site, gone = Site(tmp_path), LOG.item_id[LOG.item_id != ""].mode()[0]
    site.write("log", LOG)
    table = site.logs / "items.csv"  # Beside the log.
    table.write_text(f"item_id,category,available,vector\nfresh,x,1,3 4\n{gone},x,0,\n")
    catalog = site.begin(items=str(table)).data.catalog()
    fresh, old = (catalog.items.index(item) + 1 for item in ("fresh", gone))
    category_index = catalog.category_indices[catalog.category_starts[[fresh, old]]]
    assert [catalog.categories[index - 1] for index in category_index] == ["x", "x"]
    assert catalog.live_items(0)[fresh]
    assert gone not in str(rank_by_baselines(catalog, [[gone]]))
    assert gone not in str(read_cases(str(site.work / "test")).rewarded["chosen"].to_pylist())
    vectors = ItemVectors(catalog, 8, use_categories=False)
    both = np.array([fresh, old])
    served = 1 - 0.3 / (1 + catalog.totals(catalog.count_events)[old] / 100)
    # An id with no events adds nothing.
    added = vectors(both) - vectors.ids(both) * [[0], [served]]
    np.testing.assert_allclose(added, [[0.6, 0.8], [0, 0]] @ vectors._map.rows.numpy(), atol=1e-6)

    table.write_text("item_id\nSKU-1\n")
    with pytest.raises(InputError, match="no item of the items table, such as 'SKU-1'"):
        site.begin(items=str(table))


def test_a_takedown_outlasts_a_refusal_a_rollback_and_a_hold(tmp_path):
    site, table = Site(tmp_path), tmp_path / "items.csv"

    def withdraw(*ids):
        table.write_text("item_id,available\ntoys-1,1\n" + "".join(f"{i},0\n" for i in ids))
        take_down(site.out, site.config(items=str(table)))
        return site.out.versions()[-1]

    def listed():
        return site.out.unavailable_in(site.out.versions()[-1])

    for day in (6, 7):
        site.write(day, days(LOG, 0 if day == 6 else day, day + 1))
        first = site.out.now_serving().model_id
        site.round()
    assert [withdraw(), withdraw("a"), withdraw("a"), withdraw("b")] == [2, 3, 3, 4]
    site.write(8, days(LOG, 8, 9))
    refused = site.round(passed=False, output={"keep_versions": 2})
    assert (refused.serving.unavailable_items, site.out.versions()) == (1, [1, 3, 4])
    rollback(site.out)
    assert (site.out.now_serving().model_id, listed()) == (first, unavailable_as_text(["b"]))
    withdraw("b", "c")
    assert (site.out.now_serving().model_id, listed()) == (first, unavailable_as_text(["b", "c"]))
