"""What a round makes of the files that came, changed or went since the last."""

import os
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from intentrec.components.events import shuffle, splitting
from intentrec.components.events.ledger import hash_events, status_of
from intentrec.components.examples import replay
from intentrec.components.examples.cases import read_cases
from intentrec.components.logs.find import find_files
from intentrec.components.logs.items import Items
from intentrec.components.output import start, verdicts
from intentrec.components.output.history import latest_round
from intentrec.components.output.verdicts import check_new_rows, describe_data, quick_verdict
from intentrec.pipeline.experiments.simulator import START_MS, simulate
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import DAY_MS, EventStatus, to_datetime
from tests.site import Site, contents, days
from tests.support import actions_in, clicks_in

LOG = simulate(users=120, items_per_topic=10)
OLD, NEW, LATER = days(LOG, 0, 9), days(LOG, 9, 11), days(LOG, 11, 14)


@pytest.fixture(scope="module")
def first_round(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("first"))
    site.write("old", OLD)
    site.round()
    return site


@pytest.fixture
def site(first_round, tmp_path):
    """Serves a model of OLD. It is a copy, as a restored backup would be."""
    return Site(shutil.copytree(first_round.path.parent, tmp_path / "site"))


def new_times(site):
    events = site.events()
    return sorted(events.timestamp[events.status == EventStatus.NEW])


def is_plainly_unchanged(site, **settings):
    found = find_files(str(site.logs))
    return quick_verdict(site.out, site.config(**settings), found, Items(), cold=False) is not None


def test_only_new_files_are_parsed(site):
    assert is_plainly_unchanged(site)
    site.write("new", NEW)
    assert not is_plainly_unchanged(site)
    metrics = site.round()
    assert (metrics.start, metrics.data.files_parsed, metrics.data.new_events) == (
        "warm",
        1,
        len(NEW),
    )
    assert metrics.data.rows_read == metrics.data.rows_used == len(OLD) + len(NEW)
    assert is_plainly_unchanged(site)
    assert site.begin(cold=True).summary.files_parsed == 2


def test_a_file_is_read_again_even_with_its_old_size_and_time(site):
    path = site.logs / "old.csv"
    site.begin()
    before = path.stat()
    path.write_text(path.read_text().replace("toys-1,", "toys-x,"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not is_plainly_unchanged(site)
    assert new_times(site.begin()) == sorted(OLD.timestamp[OLD.item_id == "toys-1"]) != []


def test_events_are_known_in_whatever_file_they_come(site, monkeypatch):
    """One file that grows, then its compaction beside a copy, while the buckets split and merge."""
    monkeypatch.setattr(shuffle, "ROWS_PER_SHARD", 400)
    site.write("old", OLD, NEW)
    assert site.round().data.new_events == len(NEW)
    monkeypatch.setattr(shuffle, "ROWS_PER_SHARD", 2000)
    (site.logs / "old.csv").unlink()
    pd.concat([LATER, NEW, OLD]).to_parquet(site.logs / "all.parquet")
    site.write("copy", LOG)
    assert new_times(site.begin()) == sorted(LATER.timestamp)
    assert site.summary.rows_duplicate == len(LOG)


def test_a_repeated_event_id_in_a_later_file_is_not_new(tmp_path):
    site, log = Site(tmp_path), LOG.assign(event_id=LOG.index)
    site.write("old", days(log, 0, 9))
    site.round()
    site.write("overlapping", days(log, 8, 11))
    assert new_times(site.begin()) == sorted(NEW.timestamp)


def test_a_removed_file_leaves_the_tables_and_a_damaged_cache_is_made_again(site):
    site.write("new", NEW, NEW[:3].assign(timestamp="never-a-time"))
    site.round()
    assert any(b"never-a-time" in text for text in contents(site.path).values())
    (site.logs / "new.csv").unlink()
    for part in site.path.glob("_intentrec/parsed/parts/*"):
        part.write_bytes(b"")
    assert sorted(site.begin().events().timestamp) == sorted(OLD.timestamp)
    assert len(list(site.path.glob("_intentrec/parsed/parts/*"))) == 1
    assert not any(b"never-a-time" in text for text in contents(site.path).values())


def test_a_log_that_lost_most_of_its_rows_needs_cold_even_if_it_is_as_long(site):
    site.write("old", LOG.assign(timestamp=LOG.timestamp + 20 * DAY_MS))
    with pytest.raises(InputError, match=r"lost most of its rows.*--cold"):
        site.begin()
    assert site.round(cold=True).verdict == "published"


def test_a_warm_round_learns_what_is_new_and_tests_on_what_nobody_has_learned(site, monkeypatch):
    monkeypatch.setattr(replay, "_LEAST_REWARDED", 10)
    late = days(OLD, 2, 3).assign(
        user_id=lambda rows: "late-" + rows.user_id, timestamp=lambda rows: rows.timestamp + 1
    )
    site.write("new", NEW, late)
    data, events = site.begin().data, site.events()
    cutoff, tail = data.plan.cutoff, NEW[NEW.timestamp >= data.plan.cutoff]
    withheld = events[events.status == EventStatus.WITHHELD]
    gate = read_cases(str(data.folder / "gate")).rewarded.to_pandas()
    assert gate.request_time.min() >= cutoff > OLD.timestamp.max()
    assert all(np.concatenate(gate.is_fair))

    trained, caught_up = actions_in(data.examples()), actions_in(data.examples("fresh/Split-train"))
    unlearned = clicks_in(pd.concat([NEW[NEW.timestamp < cutoff], late, withheld]))
    assert len(withheld)
    assert unlearned <= trained
    assert not trained & clicks_in(tail)
    is_gate = tail.user_id.isin(gate.user_id)
    assert caught_up & clicks_in(tail) == clicks_in(tail[~is_gate])
    assert 0 < (trained - unlearned).total() < clicks_in(pd.concat([NEW, late])).total()


def test_slightly_late_events_are_tested_on_without_hiding_what_was_learned(site):
    late = days(OLD, 7, 9).assign(user_id=lambda rows: "late-" + rows.user_id)
    site.write("late", late)
    data = site.begin().data
    users = read_cases(str(data.folder / "test")).rewarded["user_id"].to_pylist()
    assert {user.partition("-")[0] for user in users} == {"late"}
    known = pd.concat([OLD, late[late.timestamp < data.plan.cutoff]])
    assert data.catalog().count_events.sum() == clicks_in(known).total()


def test_events_from_long_ago_are_learned_and_the_last_gates_sample_is_the_test(site, monkeypatch):
    monkeypatch.setattr(splitting, "WARM_TAIL_EVENTS", 300)
    late = days(OLD, 2, 4).assign(
        user_id=lambda rows: "late-" + rows.user_id, timestamp=lambda rows: rows.timestamp + 1
    )
    site.write("late", late)
    data, events = site.begin().data, site.events()
    withheld = events[events.status == EventStatus.WITHHELD]
    gate = read_cases(str(data.folder / "gate")).rewarded.to_pandas()
    assert sorted(gate.request_time) == sorted(withheld.timestamp[withheld.reward > 0]) != []
    learned = actions_in(data.examples() + data.examples("fresh/Split-train"))
    assert clicks_in(late) <= learned
    assert not clicks_in(withheld) & learned
    site.finish()
    assert (site.begin().events().status == EventStatus.WITHHELD).sum() == len(withheld)


def test_a_click_that_arrives_after_its_impression_is_learned(tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "_LEAST_REWARDED", 0)
    monkeypatch.setattr(replay, "REPLAY_RATIO", 0)
    site, shown = (
        Site(tmp_path),
        OLD[-1:].assign(user_id="slow", item_id="x", event_type="impression"),
    )
    shown["timestamp"] -= DAY_MS
    site.write("old", OLD, shown)
    site.round()
    site.write("new", NEW, shown.assign(event_type="click", timestamp=shown.timestamp + 5000))
    assert actions_in(site.begin().data.examples())["x", shown.timestamp.iloc[0]] == 1


def test_a_revised_event_is_learned_again_but_is_no_test(site):
    site.write("old", days(OLD, 0, 8), days(OLD, 8, 9).assign(device="watch"))
    data = site.begin().data
    assert data.plan.new_events == len(days(OLD, 8, 9))
    revised = site.events().query(f"status == {EventStatus.REVISED:d}")
    assert clicks_in(revised) <= actions_in(data.examples())
    assert 0 < len(revised) == data.plan.new_events - site.summary.rows_new
    assert not set(
        read_cases(str(data.folder / "test")).rewarded["request_time"].to_pylist()
    ) & set(revised.timestamp)


def test_refused_events_stay_out_until_they_change(site):
    site.write("new", NEW)
    refused = site.round(passed=False)
    [record] = refused.data.refused
    assert (refused.verdict, refused.serving.version, record.events) == ("refused", 1, len(NEW))
    assert (record.first, record.last) == tuple(
        map(to_datetime, NEW.timestamp.iloc[[0, -1]].tolist())
    )
    assert is_plainly_unchanged(site)

    site.write("new", NEW, LATER)  # The file grows, but the refused rows are as they were.
    data = site.round().data
    assert (data.new_events, data.rows_refused, data.rows_used) == (
        len(LATER),
        len(NEW),
        len(LOG) - len(NEW),
    )
    assert site.round(passed=False, cold=True).data.rows_refused == 0
    assert site.begin().summary.rows_refused == len(NEW)
    assert not is_plainly_unchanged(site, seed=1)
    assert new_times(site.begin(seed=1)) == sorted(NEW.timestamp)

    site.write("new", NEW[1:], LATER)
    assert site.begin().summary.rows_refused == len(NEW) - 1
    site.write("new", NEW[:5], NEW[5:].assign(device="mended"), LATER)
    assert site.round().data.new_events == len(NEW)
    assert not list(site.path.glob("_intentrec/refused/*"))


def test_a_refusal_spares_the_late_events_of_a_sound_period(site):
    late = days(OLD, 8, 9).assign(user_id=lambda rows: "late-" + rows.user_id)
    site.write("new", NEW, late)
    assert site.round(passed=False).data.refused[0].events == len(NEW)
    assert new_times(site.begin()) == sorted(late.timestamp)
    assert site.finish(passed=False).data.refused[-1].events == len(late)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"timestamp": "soon"}, "timestamp is not a time"), ({"user_id": ""}, "no user")],
)
def test_new_rows_that_cannot_be_used_fail_the_round_until_sound_ones_follow(site, change, cause):
    def check():
        check_new_rows(site.out, describe_data(str(site.work / "events"), site.begin().data.plan))

    site.write("header", NEW[:0])
    check()
    site.write("broken", LOG.assign(**change))
    with pytest.raises(InputError, match=rf"(?s)none can be used.*{cause}.*broken\.csv"):
        check()
    site.write("new", NEW)
    (site.logs / "new.csv.bak").write_text("")
    reason = site.round().reason
    assert "rows of 'broken.csv' cannot be used" in reason and "'new.csv.bak'" in reason


def test_a_kill_before_the_verdict_never_leaves_it_beside_an_earlier_page(site, monkeypatch):
    site.write("new", NEW)
    monkeypatch.setattr(verdicts, "prune", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        site.round()
    assert latest_round(site.out).model_id in (site.path / "report.html").read_text()


def test_small_rounds_pool_their_withheld_events_and_a_collapse_undoes_them(site):
    def gate_users():
        return set(read_cases(str(site.work / "gate")).rewarded["user_id"].to_pylist())

    pool, parts = set(), np.array_split(np.arange(len(NEW)), 4)
    for number, rows in enumerate(parts[:3]):
        site.write(f"small-{number}", NEW.iloc[rows])
        data = site.begin(output={"keep_versions": 1}).data
        assert gate_users() > pool
        if pool:
            withheld = site.events().query(f"status == {EventStatus.WITHHELD:d}")
            learned = actions_in(data.examples() + data.examples("fresh/Split-train"))
            assert clicks_in(withheld) and not clicks_in(withheld) & learned
        pool = gate_users()
        site.finish(is_judged=False)
    assert site.out.versions() == [1, 4]
    site.write("last", NEW.iloc[parts[3]])
    metrics = site.begin().finish(passed=False, has_collapsed=True)
    assert (metrics.restored, metrics.serving.model_id) == (1, site.out.model_of(1).model_id)
    assert not site.out.hold() and not is_plainly_unchanged(site)
    assert site.begin().data.plan.new_events == len(NEW) - len(parts[3])


@pytest.mark.parametrize("wins", [True, False])
def test_a_folder_that_gains_impressions_tries_a_corrected_policy(site, monkeypatch, wins):
    monkeypatch.setattr(start, "TRIAL_EVENTS", 100)
    shown = NEW[NEW.item_id != ""].assign(event_type="impression", propensity=0.1)
    site.write("new", NEW, shown, shown.assign(timestamp=shown.timestamp - 1))
    assert not site.begin().summary.has_logging_policy
    site.finish()
    site.write("later", LATER)
    assert site.begin().start.is_trial and site.summary.has_logging_policy
    assert "try a corrected policy" in site.finish(passed=wins).reason
    assert not site.out.refused() and is_plainly_unchanged(site) == wins
    assert site.begin().start.warm and site.summary.has_logging_policy == wins


def test_with_nothing_serving_a_refusal_leaves_nothing_out(tmp_path):
    site = Site(tmp_path)
    site.write("old", OLD)
    assert site.round(passed=False).data.refused == []
    assert not is_plainly_unchanged(site)


def test_excluded_times_are_counted_and_are_unlearned_by_a_cold_start(site):
    def exclude(first, stop):
        return {"data": {"exclude": [[START_MS + day * DAY_MS for day in (first, stop)]]}}

    site.write("new", NEW, LATER)
    data = site.round(**exclude(9, 11)).data
    assert (data.rows_excluded, data.new_events) == (len(NEW), len(LATER))
    assert site.begin(**exclude(9, 11)).start.warm
    metrics = site.round(**exclude(0, 11))
    assert metrics.data.rows_used == len(LATER)
    assert "Started cold, since data.exclude covers" in metrics.reason


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"model": {"width": 32}}, "model.width changed"),
        ({"rewards": {"click": 1, "search": 1}}, "rewards changed"),
        ({"cold": True}, "--cold was given"),
        ({"rewards": {"click": 1, "buy": 5}, "seed": 3, "training": {"max_seconds": 9}}, ""),
    ],
)
def test_only_some_settings_rule_out_a_warm_start(site, settings, reason):
    site.write("new", NEW, NEW[:1].assign(event_type="buy", item_id=""))
    start = site.begin(**settings).start
    assert (start.warm, start.reason) == (not reason, reason)


def test_a_cold_round_compares_with_the_incumbent_only_on_what_is_new(site):
    site.write("new", days(LOG, 9, 9.5))
    cases = read_cases(str(site.begin(cold=True).data.folder / "test")).rewarded.to_pandas()
    is_fair = cases.is_fair.map(all)
    assert is_fair.nunique() == 2
    assert (is_fair == (cases.request_time > OLD.timestamp.max())).all()


def test_the_context_stays_as_it_was_when_the_log_loses_or_gains_a_column(site, tmp_path):
    site.write("old", LOG.drop(columns="device"))
    assert site.begin().summary.context == ["device"]
    other = Site(tmp_path / "other")
    other.write("old", OLD.drop(columns="device"))
    other.round()
    other.write("new", NEW)
    assert (other.begin().summary.context, other.summary.files_parsed) == ([], 1)


def hashed(rows):
    names = ("user_id", "timestamp", "item_id", "event_type", "category")
    columns = {name: [row[place] for row in sorted(rows)] for place, name in enumerate(names)}
    return pa.table(hash_events(pa.table(columns)))


EVENTS = st.lists(
    st.tuples(*(st.sampled_from(values) for values in ("uv", (1, 2), "uv", "uv", "c"))), min_size=1
)


@given(EVENTS, EVENTS)
def test_the_new_events_are_the_difference_of_two_multisets(before, now):
    ledger = hashed(before).append_column("learned", [[True] * len(before)])
    status = status_of(hashed(now), ledger)
    new = Counter(
        row for row, found in zip(sorted(now), status, strict=True) if found == EventStatus.NEW
    )
    assert new == Counter(now) - Counter(before)


def test_the_hashes_that_folders_store_never_change():
    assert hashed([("u", 1, "a", "click", "c")]).to_pylist() == [
        {"identity": 7567506613919186421, "content": 17524863361368007128}
    ]
