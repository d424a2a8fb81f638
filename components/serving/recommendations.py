"""Recommendations for the users of a log, as a Beam job over the event table's shards."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat

from intentrec.components.events.event_table import Shard, lists, run_starts
from intentrec.components.runtime import files
from intentrec.components.serving.exported import Export, with_controls
from intentrec.schemas.events import IMPRESSION, context_field
from intentrec.schemas.history import Window
from intentrec.schemas.signatures import MAX_K, MAX_WIDTHS, ExportCard

_ROWS_PER_TABLE = 1_000_000


class Controls(BaseModel):
    """The inputs of `slate` that are the same for every user, and whether to give `reasons`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    k: int = Field(default=10, ge=1, le=MAX_K)
    exclude_seen: bool = False
    exclude_ids: list[str] = []
    categories: list[str] = []
    explore: int = Field(default=0, ge=0)
    seed: int = 0
    diversity: float = Field(default=0, ge=0, le=1)
    boosts: dict[str, NonNegativeFloat] = {}
    reasons: bool = False

    @property
    def signature(self) -> str:
        return "slate" if self.diversity or self.boosts or self.reasons else "recommend"

    def added_to(self, requests: pa.Table) -> pa.Table:
        lists = {"boost_ids": list(self.boosts), "boost_factors": list(self.boosts.values())}
        return with_controls(requests, **self.model_dump(exclude={"boosts", "reasons"}), **lists)


def as_rows(
    name: str, owners: pa.ChunkedArray, reply: dict[str, np.ndarray], extra: dict[str, str]
) -> pa.Table:
    """A row for each item of `reply`, with its owner under `name`, and any `extra` outputs."""
    row, place = np.nonzero(reply["item_ids"] != b"")
    columns = {name: owners.take(row), "rank": pa.array(place + 1, pa.int32())}
    for output, column in (
        {"item_ids": "item_id", "scores": "score", "model_id": "model_id"} | extra
    ).items():
        values = reply[output][(row, place)[: reply[output].ndim]]
        columns[column] = pa.array(values, pa.string() if values.dtype == object else pa.float32())
    return pa.table(columns)


@dataclass(frozen=True)
class RecommendJob:
    """Asks an export about each user, with their events and the context of their newest event.

    Args:
      export: the SavedModel's folder.
      card: the export's card.
      events: the event table's folder.
      now: the time of the requests, in ms since the epoch.
      controls: the same for every request.
      user: the id of the only user to recommend to.
      item: if given, each user gets only this item, scored by `expected_choices`.
      folder: where to write the results.
    """

    export: str
    card: ExportCard
    events: str
    now: int
    controls: Controls
    user: str | None  # None means every user.
    item: str | None
    folder: str

    def write_shard(self, number: int) -> list[str]:
        """Recommends to the users of shard `number`. Returns the paths of the tables."""
        shard = Shard.read(self.events, number)
        if self.user is not None:
            shard = shard.where(shard.indices_in("user_id", pa.array([self.user])) > 0)
        if not len(shard):
            return []
        requests, users, paths = self._requests(shard), _ROWS_PER_TABLE // self.controls.k, []
        for start in range(0, len(requests), users):
            paths.append(files.join(self.folder, f"{number}-{start}.arrow"))
            files.write_table(paths[-1], self._answer(requests.slice(start, users)))
        return paths

    def _answer(self, requests: pa.Table) -> pa.Table:
        export, controls = _load(self.export, self.card.model_id), self.controls
        if self.item is None:
            extra = {"propensities": "propensity"} if controls.explore else {}
            extra |= {"reasons": "reason"} if controls.reasons else {}
            reply = export.call(controls.signature, controls.added_to(requests))
            return as_rows("user_id", requests["user_id"], reply, extra)
        scores = expected_choices(export, requests, [self.item])
        if controls.exclude_seen:
            scores[[self.item in own for own in requests["item_ids"].to_pylist()]] = 0
        reply = {
            "item_ids": np.where(scores > 0, self.item.encode(), b"").astype(object),
            "scores": scores,
            "model_id": np.full(len(scores), self.card.model_id, object),
        }
        return as_rows("user_id", requests["user_id"], reply, {})

    def _requests(self, shard: Shard) -> pa.Table:
        first = np.flatnonzero(run_starts(shard.user))
        stop = np.append(first[1:], len(shard))
        most = MAX_WIDTHS["item_ids"] if self.controls.exclude_seen else self.card.history_events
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


def expected_choices(export: Export, requests: pa.Table, items: list[str]) -> np.ndarray:
    """How often each user would choose each item, if they made as many choices again.

    An item's probability is that of one choice, and some users make far more than others.

    Args:
      export: the model.
      requests: the inputs of `serving_default`, with a row for each user.
      items: the items' ids.

    Returns:
      float [requests, items].
    """
    reply = export.call("log_probabilities", with_controls(requests, action_ids=items))
    types = requests["event_types"].combine_chunks()
    is_choice = pc.not_equal(pc.utf8_lower(types.flatten()), IMPRESSION).to_numpy(False)
    choices = np.bincount(pc.list_parent_indices(types), is_choice, len(requests))
    return np.exp(reply["log_policy"]) * np.maximum(choices, 1, dtype=np.float32)[:, None]


@lru_cache(maxsize=1)
def _load(export: str, model_id: str) -> Export:
    """Loads an export once for all of a worker's shards.

    `model_id` is part of the cache's key, since the same path may later hold another model.
    """
    return Export(export)
