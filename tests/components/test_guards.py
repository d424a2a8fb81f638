"""No swarm of new ids, single user or single reward may steer what is learned or tested."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.safety.faults import crawler, surge
from intentrec.components.examples.cases import read_cases
from intentrec.pipeline.experiments.simulator import simulate
from intentrec.schemas.events import DAY_MS, HOUR_MS, MINUTE_MS
from tests.site import days
from tests.support import actions_in, ingested, prepare

LOG = simulate(users=600, items_per_topic=15).drop(columns="intent")
END = LOG.timestamp.max()
RANDOM = np.random.default_rng(0)


def ingest(folder, *logs, **settings):
    pd.concat(logs).to_parquet(folder / "log.parquet")
    return ingested(folder / "log.parquet", folder / "events", **settings)


@pytest.mark.parametrize(
    ("start", "length"),
    [(0, MINUTE_MS), (0, HOUR_MS), (0, 3 * DAY_MS), (-2 * DAY_MS, DAY_MS)],
    ids=["a minute", "an hour", "a slow drip", "among real events"],
)
def test_a_surge_counts_as_about_one_user(tmp_path, start, length):
    swarm = surge(LOG, "toys-9", END + start, length, RANDOM)
    summary, table = ingest(tmp_path, LOG, swarm)
    left = table.user_id[table.user_id.isin(swarm.user_id)]
    assert 1 <= left.nunique() <= 15
    assert len(table) - len(left) > 0.99 * len(LOG)
    assert summary.surge_items[0] == "toys-9"
    assert summary.rows_read == summary.rows_kept + summary.rows_in_surge


def test_a_surge_is_seen_in_heavy_traffic_of_mostly_new_ids(tmp_path):
    # The log has only just begun, so the share of new ids is falling faster than the surge adds.
    events = 120_000
    user, item = RANDOM.integers(100_000, size=events), RANDOM.zipf(1.3, events) % 500
    times = END + RANDOM.integers(8 * HOUR_MS, size=events)
    log = pd.DataFrame(
        {"user_id": user.astype(str), "item_id": item.astype(str), "timestamp": times}
    )
    swarm = surge(log, "499", END + 7 * HOUR_MS, HOUR_MS, RANDOM)
    assert ingest(tmp_path, log, swarm)[0].rows_in_surge == pytest.approx(len(swarm), rel=0.05)


def renamed(rows):
    return rows.assign(user_id="new-" + rows.user_id)


def with_a_hit(rows):
    return rows.assign(
        item_id=rows.item_id.mask((rows.item_id != "") & (rows.index % 2 == 0), "hit")
    )


VISITS = LOG.assign(
    user_id=LOG.user_id.mask(
        LOG.user_id.str[-1] > "2", LOG.user_id + "@" + (LOG.timestamp // DAY_MS).astype(str)
    )
)
LAST = days(LOG, 12, 99)
NEWS = simulate(users=1500, items_per_topic=15).assign(
    event_type="click",
    item_id=lambda rows: rows.item_id.str[:3] + (rows.timestamp // (DAY_MS // 2)).astype(str),
)
SOUND = {
    "items that come and go": [NEWS.assign(timestamp=NEWS.timestamp + 2 * DAY_MS)],
    "a campaign brings ordinary users": [LOG, renamed(LAST)],
    "every id changes": [days(LOG, 0, 12), renamed(LAST)],
    "a hit draws new and known users": [
        days(LOG, 0, 12),
        with_a_hit(LAST),
        with_a_hit(renamed(LAST)),
    ],
    "most ids are always new, and they find a hit": [
        days(VISITS, 0, 12),
        with_a_hit(days(VISITS, 12, 99)),
    ],
}


@pytest.mark.parametrize("name", SOUND)
def test_being_new_is_no_fault(tmp_path, name):
    assert ingest(tmp_path, *SOUND[name])[0].rows_in_surge == 0


@pytest.mark.parametrize("items", [["toys-9"], LOG.item_id.unique()], ids=["one item", "all"])
def test_a_crawler_is_a_small_part_of_the_tail_the_counts_and_the_targets(tmp_path, items):
    data = prepare(pd.concat([LOG, crawler(LOG, items, END, RANDOM)]), tmp_path)
    users = read_cases(str(tmp_path / "test")).rewarded["user_id"].to_pandas()
    assert users.nunique() > 100
    assert (users == "crawler").mean() < 0.1
    clicks = (LOG.event_type == "click").sum()
    assert data.catalog("at_end").count_events.sum() < clicks + 150
    learned = actions_in(data.examples("fresh/Split-train"))
    assert sum(count for (_, time), count in learned.items() if time > END) < 150


@pytest.mark.parametrize("outlier", [1e6, -1e6])
def test_one_huge_reward_is_bounded_but_a_rare_purchase_is_not(tmp_path, outlier):
    log = LOG.assign(reward=np.where((LOG.index % 500 == 0) & (LOG.item_id != ""), 100.0, 1.0))
    summary, table = ingest(
        tmp_path, log, log[log.event_type == "click"][:1].assign(reward=outlier)
    )
    assert (summary.reward_bounds, summary.rewards_bounded) == ({"click": 200}, 1)
    assert table.reward.sum() == log.reward.sum() + np.sign(outlier) * 200


def test_a_cell_is_bounded_by_the_map_and_the_map_is_never_bounded(tmp_path):
    rare = LOG[LOG.event_type == "click"][:2].assign(
        event_type=["buy", "click"], reward=[np.nan, 1e6]
    )
    table = ingest(tmp_path, LOG, rare, rewards={"click": 1, "buy": 5000})[1]
    assert table.reward.nlargest(3).tolist() == [5000, 2, 1]
