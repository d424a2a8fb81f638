"""Held-out requests: a moment of a user's timeline, its history, and the rewarded items in it."""

import numpy as np
import pyarrow as pa

from intentrec.components.actions import join_outcomes
from intentrec.components.event_table import Bucket, run_firsts, run_starts
from intentrec.components.stretches import lists, ranges
from intentrec.schemas.config import BehaviourConfig
from intentrec.schemas.events import MINUTE_MS, Standing, context_field
from intentrec.schemas.split import SplitPlan, UserSample

_REQUESTS = 4_000  # Shared out among the sample's users, so that scoring has a bounded cost.
_LEAST_PER_USER = 2


def held_out_cases(
    bucket: Bucket,
    sample: UserSample,
    plan: SplitPlan,
    context: list[str],
    settings: BehaviourConfig,
) -> pa.Table:
    """Has the inputs of `serving_default` under their own names, then `chosen`, `rewards`, and
    `is_fair`: whether the serving model, if there is one, can be compared on each chosen item."""
    stop = plan.before_end.stop
    bucket = bucket.where(sample.holds(bucket.user_hash, np.array(stop)) & (bucket.time < stop))
    user, time = bucket.user, bucket.time
    window = settings.outcome_minutes * MINUTE_MS
    is_action, reward = join_outcomes(
        user, time, bucket.item, bucket.is_impression, bucket.reward, window
    )
    chosen = np.flatnonzero(is_action & (reward > 0) & plan.is_tail(time, bucket.standing))
    # Withheld events can be old, which would count against a model with newer events than those.
    fair = Standing.NEW if plan.new_events else Standing.WITHHELD
    is_fair = (bucket.standing == fair) | plan.warm
    bounds = np.append(np.flatnonzero(run_starts(user[chosen], time[chosen])), len(chosen))
    per_user = max(_REQUESTS // max(sample.users, 1), _LEAST_PER_USER)
    kept = np.flatnonzero(_evenly_spaced(user[chosen[bounds[:-1]]], per_user))

    first = run_firsts(run_starts(user, time))[chosen[bounds[kept]]]
    start = np.maximum(run_firsts(run_starts(user))[first], first - settings.history)
    past, by_request = ranges(start, first)
    picks, by_pick = ranges(bounds[kept], bounds[kept + 1])
    return pa.table(
        {
            "user_id": bucket.text("user_id", first),
            "request_time": time[first],
            "item_ids": lists(by_request, bucket.text("item_id", past)),
            "event_types": lists(by_request, bucket.text("event_type", past)),
            "timestamps": lists(by_request, time[past]),
            **{field: bucket.text(field, first) for field in map(context_field, context)},
            "chosen": lists(by_pick, bucket.text("item_id", chosen[picks])),
            "rewards": lists(by_pick, reward[chosen[picks]]),
            "is_fair": lists(by_pick, is_fair[chosen[picks]]),
        }
    )


def _evenly_spaced(user: np.ndarray, most: int) -> np.ndarray:
    place = np.arange(len(user)) - run_firsts(run_starts(user))
    count = np.bincount(user)[user]
    before, after = ((2 * end * most + count) // (2 * count) for end in (place, place + 1))
    return after > before
