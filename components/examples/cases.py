"""Held-out requests: a moment of a user's timeline, its history, and the actions in it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from intentrec.components.events.event_table import Shard, lists, run_firsts, run_starts
from intentrec.components.examples.actions import Actions
from intentrec.components.examples.targets import TrainingTargets
from intentrec.components.runtime import files
from intentrec.schemas.events import EventStatus, context_field
from intentrec.schemas.history import Window, ranges

# These budgets are divided among the sample's users, so that scoring has a bounded cost.
_REWARDED_REQUESTS, _LOGGED_REQUESTS = 4_000, 10_000
_LEAST_PER_USER = 2


class HeldOut(NamedTuple):
    """Two tables of held-out requests, with one row for each request.

    Each has the inputs of `serving_default` under their own names. It also has lists with a value
    for each action: `chosen`, `rewards`, `returns`, `propensities`, and `is_fair`, which says
    whether the serving model, if there is one, can be compared on that action.

    Args:
      rewarded: the actions that earned a reward, for measuring accuracy.
      logged: the actions whose β is logged or can be estimated, for estimating reward.
    """

    rewarded: pa.Table
    logged: pa.Table


def read_cases(folder: str) -> HeldOut:
    def read(kind: str) -> pa.Table:
        paths = (
            files.join(folder, kind, name) for name in files.list_files(files.join(folder, kind))
        )
        return pa.concat_tables(map(files.read_table, paths))

    return HeldOut(*map(read, HeldOut._fields))


def write_cases(
    folder: str,
    number: int,
    shard: Shard,
    is_held_out: np.ndarray,
    users: int,
    late: TrainingTargets,
) -> None:
    """Writes one shard's part of both `HeldOut` tables.

    Args:
      folder: the folder of the cases.
      number: the shard's number.
      shard: all of the shard's events.
      is_held_out: [events], which of them become cases.
      users: about how many users all the shards hold out.
      late: CatchUp's training targets, for the plan, the layout and the unavailable items.
    """
    plan, stop = late.plan, late.period.stop
    is_needed = np.isin(shard.user, shard.user[is_held_out]) & (shard.time < stop)
    shard, is_held_out = shard.where(is_needed), is_held_out[is_needed]
    actions = Actions.of(shard, stop, late.layout.settings)
    # Withheld events can be old, which would count against a model that has learned newer ones. So
    # they are a fair test only when nothing is new.
    fair = EventStatus.NEW if plan.new_events else EventStatus.WITHHELD
    is_fair = (shard.status == fair) | plan.warm
    is_held_out &= actions.is_action & shard.is_counted
    # No ranker may return an unavailable item, so actions on those items are not tested.
    is_held_out &= shard.indices_in("item_id", pa.array(late.unavailable, pa.string())) == 0
    kinds = {
        "rewarded": (actions.reward > 0, _REWARDED_REQUESTS),
        "logged": ((actions.propensity > 0) | late.learns_unrewarded, _LOGGED_REQUESTS),
    }
    for kind, (is_wanted, requests) in kinds.items():
        per_user = max(requests // max(users, 1), _LEAST_PER_USER)
        rows, layout = np.flatnonzero(is_held_out & is_wanted), late.layout
        cases = requests_for(
            shard, rows, actions, is_fair, layout.context, layout.settings.history, per_user
        )
        files.write_table(files.join(folder, kind, f"{number:05d}.arrow"), cases)


def requests_for(
    shard: Shard,
    chosen: np.ndarray,
    actions: Actions,
    is_fair: np.ndarray,
    context: list[str],
    history: int,
    per_user: int = _REWARDED_REQUESTS,
) -> pa.Table:
    """Returns a table of requests, as in `HeldOut`.

    Args:
      shard: the events.
      chosen: the indices of the actions to ask about.
      actions: every event's reward, return and propensity.
      is_fair: [events], as in `HeldOut`.
      context: the names of the context columns.
      history: the most events in a request.
      per_user: the most requests for one user.
    """
    values = {
        "rewards": actions.reward,
        "returns": actions.returns,
        "propensities": actions.propensity,
        "is_fair": is_fair,
    }
    user, time = shard.user, shard.time
    bounds = np.append(np.flatnonzero(run_starts(user[chosen], time[chosen])), len(chosen))
    kept = np.flatnonzero(_evenly_spaced(user[chosen[bounds[:-1]]], per_user))

    first = run_firsts(run_starts(user, time))[chosen[bounds[kept]]]
    window = Window(shard.sign != 0, history)
    past, by_request = window.rows(run_firsts(run_starts(user))[first], first)
    picks, by_pick = ranges(bounds[kept], bounds[kept + 1])
    return pa.table(
        {
            "user_id": shard.text("user_id", first),
            "request_time": time[first],
            "item_ids": lists(by_request, shard.text("item_id", past)),
            "event_types": lists(by_request, shard.text("event_type", past)),
            "timestamps": lists(by_request, time[past]),
            **{field: shard.text(field, first) for field in map(context_field, context)},
            "chosen": lists(by_pick, shard.text("item_id", chosen[picks])),
            **{name: lists(by_pick, column[chosen[picks]]) for name, column in values.items()},
        }
    )


def _evenly_spaced(user: np.ndarray, most: int) -> np.ndarray:
    place = np.arange(len(user)) - run_firsts(run_starts(user))
    count = np.bincount(user)[user]
    before, after = ((2 * end * most + count) // (2 * count) for end in (place, place + 1))
    return after > before
