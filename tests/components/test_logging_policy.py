"""When `auto` corrects, and what the examples then hold."""

import numpy as np
import pytest

from benchmarks.learning.click_rates import ClickWorld, in_own_rows
from intentrec.components.examples.actions import logged_propensities
from intentrec.components.logs.rewards import check_named_types
from intentrec.components.output.start import choose_start
from intentrec.pipeline.experiments.simulator import simulate
from intentrec.schemas.config import DataConfig
from intentrec.schemas.errors import InputError
from tests.site import Site, days
from tests.support import prepare

ORGANIC = simulate(users=60)


def test_a_slates_places_share_its_probability():
    # A slate with two fixed and two drawn places, a search beside them, and an organic click.
    time, is_action = np.array([1, 1, 1, 1, 1, 2]), np.array([1, 1, 1, 1, 0, 1], bool)
    found = logged_propensities(0 * time, time, is_action, np.array([0, 0, 0.1, 0.3, 0.5, 0]))
    np.testing.assert_allclose(found, [1 / 4, 1 / 4, 0.1 / 2, 0.3 / 2, 0, 0])


def test_clicks_in_rows_of_their_own_give_the_actions_that_joined_ones_do(tmp_path):
    log = ClickWorld.draw(20, seed=0).log(users=40, shown_to_each=10, seed=0)
    found = []
    for name, rows in (("joined", log), ("own", in_own_rows(log))):
        split = {"cutoff": int(log.timestamp.quantile(0.9))}
        data = prepare(rows, tmp_path / name, split=split, behaviour={"discount": 0})
        examples = data.examples() + data.examples("examples/Split-eval")
        columns = ("timestamps", "item_ids", "returns", "propensities")
        events = (event for e in examples for event in zip(*map(e.get, columns), strict=True))
        found.append(sorted(event for event in events if event[3] > 0))
    assert found[0] == found[1]
    assert len(found[0]) == (log.timestamp < split["cutoff"]).sum()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, False),
        ({"propensity": 0.0}, False),
        ({"propensity": 0.5}, True),
        ({"event_type": lambda log: log.event_type.mask(log.index % 3 == 0, "Impression")}, True),
        ({"event_type": lambda log: log.event_type.mask(log.index % 50 == 0, "impression")}, False),
        ({"event_type": lambda log: log.event_type.mask(log.index % 3 == 0, "view")}, False),
    ],
)
def test_auto_corrects_only_a_log_of_what_was_shown(tmp_path, changes, expected):
    data = prepare(ORGANIC.assign(**changes), tmp_path, rewards={"click": 1})
    assert data.catalog().has_logging_policy == expected


def test_auto_is_settled_by_the_first_round_and_a_change_starts_cold(tmp_path):
    site = Site(tmp_path)
    site.write("old", days(ORGANIC, 0, 7))
    site.round()
    site.write("new", days(ORGANIC, 7, 14).assign(propensity=0.5))
    assert not site.begin().summary.has_logging_policy
    assert site.begin(model={"correction": "none"}).start.warm
    start = site.begin(model={"correction": "top_k"}).start
    assert (start.reason, start.recent_ndcg) == (
        "behaviour.discount and model.correction changed",
        [],
    )
    with pytest.raises(InputError, match=r"data\.searches names \['query'\]"):
        check_named_types(DataConfig(searches=["query"]), site.summary.rewards)


def test_a_corrected_model_of_format_1_starts_cold_and_says_so(tmp_path):
    site = Site(tmp_path)
    site.write("log", ClickWorld.draw(20, seed=0).log(users=40, shown_to_each=10, seed=0))
    site.round()
    assert choose_start(site.out, site.config(), cold=False).warm
    [path] = site.path.glob("_intentrec/models/*/ModelRecord.json")
    path.write_text(path.read_text().replace('"format":2,', ""))
    start = choose_start(site.out, site.config(), cold=False)
    assert not start.warm and "a new form of the corrected policy" in start.reason
