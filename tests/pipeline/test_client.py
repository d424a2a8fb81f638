import json
import subprocess
import sys
from datetime import datetime

import pytest

from intentrec.pipeline.client import Client, rest_request
from tests.support import export_card

NOW = 1_735_689_600_000
CARD = export_card(history_events=3)


def test_rows_have_fixed_widths_and_keep_the_newest_events():
    client = Client(CARD, exclude_width=2, category_width=1)
    many = [{"item_id": n, "event_type": "click", "timestamp": NOW + n} for n in (4, 0, 3, 2)]
    few = [{"event_type": "search", "timestamp": datetime(2025, 1, 1)}]
    rows = [
        client.instance(7, events, None, NOW) | client.controls(5, [9]) for events in (many, few)
    ]
    first, second = json.loads(json.dumps(rest_request(rows, "recommend")))["instances"]
    assert first["item_ids"] == ["2", "3", "4"]
    assert second == {
        "user_id": "7",
        "request_time": NOW,
        "item_ids": ["", "", ""],
        "event_types": ["", "", "search"],
        "timestamps": [0, 0, NOW],
        "context_device": "",
        "k": 5,
        "exclude_ids": ["9", ""],
        "exclude_seen": False,
        "categories": [""],
        "explore": 0,
        "seed": 0,
    }


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda client: client.controls(exclude_ids=range(101)), "exclude_width of 100"),
        (lambda client: client.controls(categories="toys"), "give a list"),
        (lambda client: client.controls(k=-1), "k must be"),
        (lambda client: client.instance("u", [{"timestamp": NOW // 1000}]), "ms since the epoch"),
        (lambda client: client.instance("u", [], {"country": "NO"}), "context is"),
    ],
)
def test_nothing_is_dropped_or_misread_in_silence(build, cause):
    with pytest.raises(ValueError, match=cause):
        build(Client(CARD))


def test_it_imports_neither_tensorflow_nor_beam():
    program = "import sys, intentrec.pipeline.client; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"tensorflow", "apache_beam", "tfx"} & set(modules)


def test_ids_are_spelled_as_training_read_them():
    client = Client(export_card(3).model_copy(update={"keep_point_zero": False}))
    events = [
        {"item_id": item, "timestamp": 10**12 + n}
        for n, item in enumerate([123.0, float("nan"), "7.0"])
    ]
    row = client.instance(17850.0, events)
    assert (row["user_id"], row["item_ids"]) == ("17850", ["123", "", "7"])
