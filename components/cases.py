"""Held-out requests: a moment of a user's timeline, its history, and the actions in it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from intentrec.components import files
from intentrec.components.actions import Actions
from intentrec.components.event_table import Bucket, run_firsts, run_starts
from intentrec.components.lessons import Lesson
from intentrec.components.stretches import Layout, lists, ranges
from intentrec.schemas.events import Standing, context_field
from intentrec.schemas.split import UserSample

# Shared out among the sample's users, so that scoring has a bounded cost.
_REWARDED_REQUESTS, _LOGGED_REQUESTS = 4_000, 10_000
_LEAST_PER_USER = 2


class HeldOut(NamedTuple):
    """Each has the inputs of `serving_default` under their own names, and then lists with a value
    for each action: `chosen`, `rewards`, `returns`, `propensities`, and `is_fair`, which says
    whether the serving model, if there is one, can be compared on it."""

    rewarded: pa.Table  # For accuracy.
    logged: pa.Table  # For estimates of reward: every action whose β is logged or can be estimated.


def read_cases(folder: str) -> HeldOut:
    def read(kind: str) -> pa.Table:
        paths = (
            files.join(folder, kind, name) for name in files.list_files(files.join(folder, kind))
        )
        return pa.concat_tables(map(files.read_table, paths))

    return HeldOut(*map(read, HeldOut._fields))


def write_cases(folder: str, number: int, bucket: Bucket, sample: UserSample, late: Lesson) -> None:
    plan, stop = late.plan, late.period.stop
    bucket = bucket.where(sample.holds(bucket.user_hash, np.array(stop)) & (bucket.time < stop))
    actions = Actions.of(bucket, stop, late.layout.settings)
    # Withheld events can be old, which would count against a model with newer events than those.
    fair = Standing.NEW if plan.new_events else Standing.WITHHELD
    values = {
        "rewards": actions.reward,
        "returns": actions.returns,
        "propensities": actions.propensity,
        "is_fair": (bucket.standing == fair) | plan.warm,
    }
    is_held_out = actions.is_action & plan.is_tail(bucket.time, bucket.standing)
    # No ranker may return these, so missing them is no fault.
    is_held_out &= bucket.indices_in("item_id", pa.array(late.unavailable, pa.string())) == 0
    kinds = {
        "rewarded": (actions.reward > 0, _REWARDED_REQUESTS),
        "logged": ((actions.propensity > 0) | late.corrects, _LOGGED_REQUESTS),
    }
    for kind, (is_wanted, requests) in kinds.items():
        per_user = max(requests // max(sample.users, 1), _LEAST_PER_USER)
        cases = _cases(
            bucket, np.flatnonzero(is_held_out & is_wanted), values, per_user, late.layout
        )
        files.write_table(files.join(folder, kind, f"{number:05d}.arrow"), cases)


def _cases(
    bucket: Bucket, chosen: np.ndarray, values: dict[str, np.ndarray], per_user: int, layout: Layout
) -> pa.Table:
    user, time = bucket.user, bucket.time
    bounds = np.append(np.flatnonzero(run_starts(user[chosen], time[chosen])), len(chosen))
    kept = np.flatnonzero(_evenly_spaced(user[chosen[bounds[:-1]]], per_user))

    first = run_firsts(run_starts(user, time))[chosen[bounds[kept]]]
    start = np.maximum(run_firsts(run_starts(user))[first], first - layout.settings.history)
    past, by_request = ranges(start, first)
    picks, by_pick = ranges(bounds[kept], bounds[kept + 1])
    return pa.table(
        {
            "user_id": bucket.text("user_id", first),
            "request_time": time[first],
            "item_ids": lists(by_request, bucket.text("item_id", past)),
            "event_types": lists(by_request, bucket.text("event_type", past)),
            "timestamps": lists(by_request, time[past]),
            **{field: bucket.text(field, first) for field in map(context_field, layout.context)},
            "chosen": lists(by_pick, bucket.text("item_id", chosen[picks])),
            **{name: lists(by_pick, column[chosen[picks]]) for name, column in values.items()},
        }
    )


def _evenly_spaced(user: np.ndarray, most: int) -> np.ndarray:
    place = np.arange(len(user)) - run_firsts(run_starts(user))
    count = np.bincount(user)[user]
    before, after = ((2 * end * most + count) // (2 * count) for end in (place, place + 1))
    return after > before
