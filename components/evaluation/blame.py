"""After a refusal: which of the new events are to blame, so that the others are not left out."""

import math
from statistics import median

import numpy as np
import pyarrow as pa

from intentrec.components.evaluation.accuracy import Scored
from intentrec.components.events.event_table import Shard
from intentrec.components.examples.actions import Actions
from intentrec.components.examples.cases import requests_for
from intentrec.components.runtime import files
from intentrec.components.serving.exported import Export
from intentrec.models.metrics.ranking import discounted_gain
from intentrec.schemas.config import BehaviourConfig
from intentrec.schemas.events import EventStatus, LogSummary, to_millis
from intentrec.schemas.folder import Start
from intentrec.schemas.metrics import MODEL
from intentrec.schemas.split import SplitPlan

_REQUESTS = 4_000
_SOUND = 0.5  # In a sound period, the serving model scores at least this share of the usual.
_SIGNIFICANCE = 3  # In standard errors.


def blamed_span(
    events: str, plan: SplitPlan, start: Start, settings: BehaviourConfig
) -> tuple[int, int] | None:
    """Returns the first time of the new events to leave out, and the first time after them.

    Late events belong to a period that has passed the Gate, so they are blamed only where they are
    most of what is new. A period that the serving model still predicts is not blamed either.

    Args:
      events: the event table's folder.
      plan: the refused round's split.
      start: what it started from. With no incumbent, nothing is blamed.
      settings: gives the length of a history, and the window of an outcome.
    """
    if start.incumbent is None:
        return None
    summary, stop = files.read_record(events, LogSummary), plan.before_end.stop
    since, late, timely, cases = to_millis(start.incumbent.newest_event) + 1, 0, 0, []
    for shard in (Shard.read(events, number) for number in range(summary.shards)):
        is_new = (shard.status == EventStatus.NEW) & (shard.time < stop) & shard.is_counted
        late += int((is_new & (shard.time < since)).sum())
        timely += int((is_new := is_new & (shard.time >= since)).sum())
        actions = Actions.of(shard, stop, settings)
        rows = np.flatnonzero(is_new & actions.is_action & (actions.reward > 0))
        rows = rows[:: len(rows) * summary.shards // _REQUESTS + 1]
        is_fair = np.ones(len(shard), bool)
        cases.append(requests_for(shard, rows, actions, is_fair, summary.context, settings.history))
    # Changed settings can make the whole log look new, so a cold round never blames late events.
    if start.warm and late > timely:
        return 0, stop
    requests = pa.concat_tables(cases).sort_by("request_time")
    if not (start.export and start.recent_ndcg and len(requests)):
        return since, stop
    scored = Scored.of(requests, {MODEL: Export(start.export).rank(requests)})
    times = requests["request_time"].to_numpy()[scored.chosen.request]
    first, last = unpredicted_run(
        discounted_gain(scored.ranks[MODEL].to_numpy()), median(start.recent_ndcg)
    )
    return int(times[first]) if first else since, int(times[last]) + 1 if last < len(
        times
    ) else stop


def unpredicted_run(gains: np.ndarray, usual: float) -> tuple[int, int]:
    """Returns the bounds of the run of `gains` that falls furthest below `usual`, with a margin.

    It returns all of them where no run stands out, since then nothing tells the sound from the bad.
    """
    shortfall = np.append(0, np.cumsum(_SOUND * usual - gains))
    last = int(np.argmax(shortfall - np.minimum.accumulate(shortfall)))
    first = int(np.argmin(shortfall[: last + 1]))
    error = math.sqrt((last - first) * usual * (1 - usual))
    if (usual - gains[first:last]).sum() <= _SIGNIFICANCE * error:
        return 0, len(gains)
    margin = math.ceil(4 / usual)
    return max(first - margin, 0), min(last + margin, len(gains))
