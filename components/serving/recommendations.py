"""Recommendations for the users of a log, as a Beam job over the event table's shards."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from intentrec.components.events.event_table import Shard, lists, run_starts
from intentrec.components.runtime import files
from intentrec.components.serving.exported import Export, with_controls
from intentrec.schemas.events import context_field
from intentrec.schemas.history import Window
from intentrec.schemas.signatures import MAX_WIDTHS, ExportCard

SCHEMA = pa.schema(
    {
        "user_id": pa.string(),
        "rank": pa.int32(),
        "item_id": pa.string(),
        "score": pa.float32(),
        "model_id": pa.string(),
    }
)
_ROWS_PER_TABLE = 1_000_000


@dataclass(frozen=True)
class RecommendJob:
    """Asks an export about each user, with their events and the context of their newest event.

    Args:
      export: the SavedModel's folder.
      card: the export's card.
      events: the event table's folder.
      now: the time of the requests, in ms since the epoch.
      k: how many items for each user.
      exclude_seen: whether to leave out each user's history.
      user: the id of the only user to recommend to.
      folder: where to write the results.
    """

    export: str
    card: ExportCard
    events: str
    now: int
    k: int
    exclude_seen: bool
    user: str | None  # None means every user.
    folder: str

    def write_shard(self, number: int) -> list[str]:
        """Recommends to the users of shard `number`. Returns the paths of tables in SCHEMA."""
        shard = Shard.read(self.events, number)
        if self.user is not None:
            shard = shard.where(shard.indices_in("user_id", pa.array([self.user])) > 0)
        if not len(shard):
            return []
        requests, users, paths = self._requests(shard), _ROWS_PER_TABLE // self.k, []
        for start in range(0, len(requests), users):
            paths.append(files.join(self.folder, f"{number}-{start}.arrow"))
            files.write_table(paths[-1], self._answer(requests.slice(start, users)))
        return paths

    def _answer(self, requests: pa.Table) -> pa.Table:
        asked = with_controls(requests, k=self.k, exclude_seen=self.exclude_seen)
        reply = _load(self.export, self.card.model_id).call("recommend", asked)
        row, place = np.nonzero(reply["item_ids"] != b"")
        columns = (
            requests["user_id"].take(row),
            place + 1,
            reply["item_ids"][row, place],
            reply["scores"][row, place],
            pa.repeat(self.card.model_id, len(row)),
        )
        return pa.table(list(columns), schema=SCHEMA)

    def _requests(self, shard: Shard) -> pa.Table:
        first = np.flatnonzero(run_starts(shard.user))
        stop = np.append(first[1:], len(shard))
        most = MAX_WIDTHS["item_ids"] if self.exclude_seen else self.card.history_events
        past, offsets = Window(shard.sign != 0, most).rows(first, stop)
        return pa.table(
            {
                "user_id": shard.text("user_id", first),
                "item_ids": lists(offsets, shard.text("item_id", past)),
                "event_types": lists(offsets, shard.text("event_type", past)),
                "timestamps": lists(offsets, shard.time[past]),
                **{f: shard.text(f, stop - 1) for f in map(context_field, self.card.context)},
                "request_time": pa.repeat(self.now, len(first)),
            }
        )


@lru_cache(maxsize=1)
def _load(export: str, model_id: str) -> Export:
    """Loads an export once for all of a worker's shards.

    `model_id` is part of the cache's key, since the same path may later hold another model.
    """
    return Export(export)
