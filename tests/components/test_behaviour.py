import dataclasses

import numpy as np
import pandas as pd

from intentrec.components.examples.cases import read_cases
from intentrec.pipeline.experiments.simulator import simulate
from intentrec.schemas import features
from intentrec.schemas.events import DAY_MS, MINUTE_MS, to_datetime
from tests.support import START, actions_in, clicks_in, events_of, prepare, recommender_of, request


def test_each_action_is_in_one_split_once(shop):
    train, held_out = (
        actions_in(shop.examples(f"examples/Split-{name}")) for name in ("train", "eval")
    )
    log, cutoff = shop.log, shop.plan.before_cutoff.stop
    assert train + held_out == clicks_in(log[log.timestamp < cutoff])
    assert max(time for _, time in train) < min(time for _, time in held_out)

    gate_users = read_cases(str(shop.folder / "gate")).rewarded["user_id"].to_pylist()
    withheld = log.user_id.isin(gate_users) & (log.timestamp >= cutoff)
    assert actions_in(shop.examples("fresh/Split-train")) == clicks_in(log[~withheld])


def test_nothing_after_the_cutoff_reaches_the_trainer(tmp_path):
    log = simulate(users=60)
    shown = log[log.item_id != ""].assign(
        event_type="impression", timestamp=lambda rows: rows.timestamp - 5000
    )
    log = pd.concat([log, shown], ignore_index=True)
    # Between an impression and its click, with a session, a window and a horizon all open.
    cutoff = int(shown.timestamp.iloc[-150]) + 1000
    is_late = log.timestamp >= cutoff
    changed = log.copy()
    changed.loc[is_late, ["category", "device"]] = ["changed", "watch"]
    changed.loc[is_late, "item_id"] = log.item_id[is_late].to_numpy()[::-1]
    changed.loc[is_late & (log.index % 3 == 0), ["event_type", "item_id"]] = ["share", "brand-new"]
    changed = changed.drop(changed.index[is_late][1::4])

    settings = {"split": {"cutoff": to_datetime(cutoff)}, "rewards": {"click": 1}}
    one, other = (
        prepare(log, tmp_path / "one", **settings),
        prepare(changed, tmp_path / "other", **settings),
    )
    for split in ("examples/Split-train", "examples/Split-eval"):
        assert one.examples(split) == other.examples(split) != []
    np.testing.assert_equal(dataclasses.asdict(one.catalog()), dataclasses.asdict(other.catalog()))
    assert one.examples("fresh/Split-train") != other.examples("fresh/Split-train")


def test_events_before_the_newest_are_only_history(tmp_path):
    prepared = prepare(simulate(users=100), tmp_path, split={"newest_events": 1000})
    examples = prepared.examples() + prepared.examples("examples/Split-eval")
    log = prepared.log[prepared.log.timestamp < prepared.plan.before_cutoff.stop]
    assert actions_in(examples) == clicks_in(log.tail(1000))
    assert min(example["timestamps"][0] for example in examples) < log.timestamp.iloc[-1000]


def test_y_is_masked_where_its_window_passes_the_cutoff(tmp_path):
    shop = prepare(simulate(users=60), tmp_path, behaviour={"window_minutes": 600})
    known = {
        time: flag
        for example in shop.examples("examples/Split-eval")
        for time, flag in zip(example["moment_times"], example["y_known"], strict=True)
    }
    assert set(known.values()) == {0, 1}
    assert known == {time: time + 600 * MINUTE_MS <= shop.plan.before_cutoff.stop for time in known}


def test_x_from_beam_is_x_in_the_serving_graph(shop, trained):
    recommender = recommender_of(trained, shop).state_encoder
    asked = [(example, time) for example in shop.examples() for time in example["moment_times"]]
    histories = [events_of(example, before=time) for example, time in asked]
    _, events, now = recommender.read_history(request(histories, [time for _, time in asked]))
    from_beam = np.concatenate([example["x"] for example in shop.examples()]).reshape(
        len(asked), -1
    )
    assert (from_beam.std(0) == 0).sum() == 2  # Those two count the events of unknown types.
    np.testing.assert_allclose(recommender.behaviour(events, now), from_beam, rtol=1e-6)


def test_long_timelines_and_huge_baskets_make_bounded_examples(tmp_path):
    times = START + np.repeat(np.arange(400), [1] * 200 + [900] + [1] * 199) * DAY_MS
    log = pd.DataFrame(
        {
            "user_id": "u",
            "item_id": np.arange(len(times)).astype(str),
            "timestamp": times,
            "event_type": "click",
        }
    )
    prepared = prepare(log, tmp_path, behaviour={"history": 50})
    examples = prepared.examples("fresh/Split-train")
    assert actions_in(examples) == clicks_in(log)
    for example in examples:
        assert len(example["moment_times"]) <= features.SEQUENCE_MOMENTS
        assert len(example["timestamps"]) <= 50 + 2 * features.SEQUENCE_EVENTS
        first = example["moment_times"][0]
        if first != times[200]:
            assert len(events_of(example, before=first)) == min(50, (times < first).sum())


def test_a_case_has_strictly_earlier_history_and_no_outcome_of_its_own(tmp_path):
    rows = []
    for day in range(30):
        for user in "uvw":
            time = START + day * DAY_MS
            rows += [(user, f"a{day}", time, "impression"), (user, f"b{day}", time, "impression")]
            rows += [(user, f"a{day}", time + 5000, "click")]
    prepared = prepare(
        pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp", "event_type"]), tmp_path
    )
    cases = read_cases(str(prepared.folder / "test")).rewarded.to_pylist()
    assert len(cases) == 9
    for case in cases:
        day, rest = divmod(case["request_time"] - START, DAY_MS)
        assert (rest, case["chosen"], case["rewards"]) == (0, [f"a{day}"], [1])
        assert len(case["timestamps"]) == 3 * day
