import numpy as np
import pandas as pd
import pytest

from intentrec.components.events.event_table import Shard
from intentrec.components.events.log_end import find_end
from intentrec.components.events.splitting import split
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import DAY_MS, HOUR_MS
from tests.support import APP, START, ingested, prepare

WEEK = np.sort(np.random.default_rng(0).integers(START, START + 7 * DAY_MS, 20_000))


def plan_for(times, folder, **settings):
    pd.DataFrame(
        {"user_id": np.arange(len(times)) % 500, "item_id": "a", "timestamp": times}
    ).to_csv(folder / "log.csv")
    ingested(folder / "log.csv", folder / "events")
    return split(str(folder / "events"), Config(logs="", split=settings))


def test_a_trickle_of_events_dated_ahead_waits(tmp_path):
    ahead = [*(WEEK[-1] + np.arange(1, 30) * DAY_MS), *[4_070_908_800_000] * 200]
    plan = plan_for([*WEEK, *ahead], tmp_path)
    assert plan.rows_waiting == len(ahead)
    assert plan.before_end.stop == WEEK[-1] + 1
    assert plan.before_cutoff.stop == WEEK[18_000]


def test_a_quiet_night_or_a_pause_is_not_the_end():
    night = np.append(WEEK, WEEK[-1] + np.arange(1, 40) * 10 * 60_000)
    resumed = np.append(WEEK, WEEK[-1] + 2 * DAY_MS + np.arange(300) * 30_000)
    assert find_end(night) == night[-1]
    assert find_end(resumed) == resumed[-1]
    assert find_end(np.append([1000] * 20, WEEK)) == WEEK[-1]


def test_the_gate_gets_a_fifth_of_the_tails_users(shop):
    shard = Shard.read(str(shop.folder / "events"), 0)
    plan = shop.plan
    tail_users = len(set(shard.user[shard.time >= plan.before_cutoff.stop]))
    assert len(set(shard.user[plan.gate.holds(shard.user_hash, shard.time)])) == tail_users // 5 > 0
    assert plan.validation.since < plan.before_cutoff.stop


def test_simultaneous_events_stay_on_one_side(tmp_path):
    plan = plan_for([START] * 95 + [START + HOUR_MS] * 5, tmp_path)
    assert plan.before_cutoff.stop == START + HOUR_MS
    assert plan.before_cutoff.events == 95


@pytest.mark.parametrize("times", [WEEK[:5], [START] * 100])
def test_a_log_too_small_to_split_says_what_would_do(tmp_path, times):
    with pytest.raises(InputError, match="It needs 20 events and 2 times"):
        plan_for(times, tmp_path)


def test_a_cutoff_outside_the_log_is_refused(tmp_path):
    with pytest.raises(InputError, match="runs from 2023-11-14"):
        plan_for(WEEK[:100], tmp_path, cutoff="2020-01-01T00:00:00")


def plan_after_a_busy_week(folder, thin):
    """Every user has sessions of three events. `thin` is when the later sessions begin."""
    starts = np.append(WEEK[::2], thin)
    users, times = np.repeat(np.arange(len(starts)) % 4000, 3), starts[:, None] + [0, 9000, 20_000]
    log = pd.DataFrame({"user_id": users, "item_id": "a", "timestamp": times.ravel()})
    log.to_parquet(folder / "log.parquet")
    ingested(folder / "log.parquet", folder / "events")
    return split(str(folder / "events"), Config(logs=""))


def test_months_of_thin_traffic_are_learned(tmp_path):
    thin = WEEK[-1] + np.random.default_rng(0).integers(120 * DAY_MS, size=300)
    assert plan_after_a_busy_week(tmp_path, [*thin, 4_070_908_800_000]).rows_waiting == 3


@pytest.mark.parametrize("kind", ["fading", "far ahead"])
def test_sessions_that_fade_or_lie_far_ahead_still_wait(tmp_path, kind):
    draws = np.random.default_rng(0).random(300)
    days = 2 + draws**-1.5 if kind == "fading" else 3650 + 120 * draws
    assert (
        plan_after_a_busy_week(tmp_path, WEEK[-1] + (days * DAY_MS).astype(int)).rows_waiting > 300
    )


def test_the_newest_impressions_are_not_yet_missing_their_clicks(tmp_path):
    slate = APP.shown[:500].assign(timestamp=APP.shown.timestamp.max() + 120_000, reward=0)
    plan = prepare(pd.concat([APP.shown, slate]), tmp_path).plan
    assert plan.new_events - plan.new_rewardable == len(slate)
