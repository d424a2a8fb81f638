"""Asks the version that serves about the users of a log."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.options.pipeline_options import PipelineOptions
from pydantic import ValidationError

from intentrec.components.logs.columns import Wanted
from intentrec.components.logs.find import find_log_files, reading_of
from intentrec.components.logs.formats.read import first_chunk
from intentrec.components.logs.items import read_titles
from intentrec.components.output.folder import ASSETS, OutputFolder
from intentrec.components.runtime import files
from intentrec.components.runtime.workers import Workers
from intentrec.pipeline.runners.beam import LOCAL_ARGS
from intentrec.schemas.config import Config, load_config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import LogSummary
from intentrec.schemas.folder import Start
from intentrec.schemas.ids import spell_id
from intentrec.schemas.signatures import CARD_FILE, ExportCard

if TYPE_CHECKING:
    from intentrec.components.serving.recommendations import Controls

_UNREAD = ("position", "category")
_IF_PRESENT = ("reward", "propensity", "anonymous_id", "event_id")
_SAMPLED_TIMES = _ROWS_AT_ONCE = 1_000_000


def recommend(
    out: str | os.PathLike[str],
    log: str | os.PathLike[str] | pd.DataFrame,
    k: int = 10,
    exclude_seen: bool = False,
    **controls: Any,
) -> pd.DataFrame:
    """Loads the version that serves, and recommends to each user of a log.

    Args:
      out: the output folder.
      log: the users' histories, with the columns that the model's own log had. It may also be a
        YAML config, which says how to read another log.
      k: how many items for each user.
      exclude_seen: whether to leave out each user's history.
      **controls: any of `exclude_ids`, `categories`, `explore`, `seed` and `diversity`, as in the
        `slate` signature; `boosts`, a map from item to factor; and `reasons`, for such a column.

    Returns:
      The columns user_id, rank, item_id, score and model_id, with a row for each item. If the items
      table has titles, so does this.
    """
    config = Config.model_validate({"logs": log})
    with tempfile.TemporaryDirectory() as work:
        tables = Recommending(os.fspath(out), config.logs).run(
            controls | {"k": k, "exclude_seen": exclude_seen}, work
        )
        return pa.concat_tables(tables).to_pandas()


class Recommending:
    """Recommends from the version that serves in the output folder `out`, to the users of `log`.

    `log` is a log's path, a YAML config, or None where no history is needed. The constructor checks
    the folder and the log's header, so that a mistake is reported before TensorFlow's slow import.
    """

    def __init__(self, out: str, log: str | None) -> None:
        folder = OutputFolder(files.absolute(out))
        record, version = folder.read_record(), folder.now_serving().version
        model = folder.model_of(version) if version else None
        if not (record and version and model):
            raise InputError(f"{out} serves no model of ours. `intentrec run` publishes one.")
        self._record, self._export = record, folder.version_path(version)
        card = files.read_bytes(files.join(self._export, ASSETS, CARD_FILE))
        self._card = ExportCard.model_validate_json(card)
        self.titles = read_titles(folder.state_path(model.model_id))
        self.paths: list[str] = []
        if log is None:
            return
        given = load_config(log)
        settings = given if given.logs != log else model.settings
        self._config = self._reading(settings, given.logs)
        items = [files.absolute(settings.items)] if settings.items else []
        self._no_logs = (*folder.own_paths, *items)
        self.paths = find_log_files(self._config, self._no_logs).paths
        wanted = Wanted.of_log(reading_of(self.paths[-1], self._config))
        absent = set(_IF_PRESENT) - set(first_chunk(self.paths[-1], wanted).columns)
        columns = {name: own for name, own in self._config.columns.items() if name not in absent}
        self._config = self._config.model_copy(update={"columns": columns})

    def _reading(self, settings: Config, logs: str) -> Config:
        """Returns a config for `logs` with only the settings that say how to read a history."""
        context = self._card.context
        data = settings.data.model_copy(update={"context": context, "searches": None})
        config = Config(logs=logs, rewards={}, data=data)
        columns = {
            name: column
            for name, column in settings.columns.items()
            if name in config.log_columns and name not in _UNREAD
        }
        return config.model_copy(update={"columns": columns})

    def ingest(self, work: str) -> tuple[str, LogSummary]:
        """Writes the log's event table under the folder `work`. Returns its path and summary."""
        from intentrec.components.events.ingestion import ingest

        events, scratch = files.join(work, "events"), OutputFolder(work)
        # The record makes `ingest` read the same context columns as the model has.
        scratch.write_record(self._record)
        try:
            return events, ingest(
                self._config,
                scratch,
                Start(),
                _workers(work),
                events,
                self._no_logs,
                as_history=True,
            )
        except InputError as error:  # The rejected rows' folder will be gone when this is read.
            raise InputError(re.sub(r"\nThey are listed in .*", "", str(error))) from None

    def run(
        self,
        controls: dict[str, Any],
        work: str,
        user: str | None = None,
        item: str | None = None,
        on_step: Callable[[str], None] = lambda step: None,
    ) -> Iterator[pa.Table]:
        """Returns the recommendations as tables, each with some of the users.

        Args:
          controls: the fields of `Controls`.
          work: a scratch folder, which must exist until all the tables have been read.
          user: the id of the only user to recommend to.
          item: if given, the result is the k users who are likeliest to choose it.
          on_step: called with each step's name as it starts.
        """
        from intentrec.components.events.event_table import Shard
        from intentrec.components.events.log_end import log_end
        from intentrec.components.serving.recommendations import RecommendJob

        asked = self._controls(controls)
        self._require(asked.signature)
        on_step("Ingest")
        events, summary = self.ingest(work)
        shards, stride = range(summary.shards), summary.rows_kept // _SAMPLED_TIMES + 1
        times = np.sort(np.concatenate([Shard.read(events, n).time[::stride] for n in shards]))
        now = 1 + log_end(times, lambda: (Shard.read(events, n) for n in shards))
        user, item = user and self._id(user), item and self._id(item)
        on_step("Recommend")
        job = RecommendJob(self._export, self._card, events, now, asked, user, item, work)
        paths = list(chain.from_iterable(_workers(work).map(job.write_shard, shards)))
        if not paths:
            raise InputError(f"the log has no user {user!r}")
        tables: Iterable[pa.Table] = map(files.read_table, paths)
        if item is not None:
            order = [("score", "descending"), ("user_id", "ascending")]
            best = pa.concat_tables(t.sort_by(order)[: asked.k] for t in tables).sort_by(order)[
                : asked.k
            ]
            if not len(best):
                raise InputError(f"the model recommends the item {item!r} to nobody")
            tables = [best.set_column(1, "rank", [np.arange(len(best), dtype=np.int32) + 1])]
        return map(self._with_titles, tables)

    def similar(self, controls: dict[str, Any]) -> Iterator[pa.Table]:
        """Returns tables of the items that are similar to each, given the fields of `Controls`."""
        from intentrec.components.serving.exported import Export
        from intentrec.components.serving.recommendations import as_rows

        self._require("similar")
        export, asked = Export(self._export), self._controls(controls)
        items = export.item_vectors().select(["item_id"])
        size = _ROWS_AT_ONCE // asked.k
        parts = (items[start : start + size] for start in range(0, len(items), size))
        replies = (
            (part["item_id"], export.call("similar", asked.added_to(part))) for part in parts
        )
        return (self._with_titles(as_rows("similar_to", *reply, {})) for reply in replies)

    def embeddings(self) -> pa.Table:
        """The `item_id` and `vector` of each item that may be recommended."""
        from intentrec.components.serving.exported import Export

        table = Export(self._export).item_vectors()
        return table.replace_schema_metadata({"model_id": self._card.model_id})

    def _require(self, signature: str) -> None:
        if signature not in self._card.signatures:
            raise InputError(f"the version that serves has no {signature}. The next model will.")

    def _id(self, value: object) -> str:
        return spell_id(value, self._card.keep_point_zero)

    def _controls(self, given: dict[str, Any]) -> "Controls":
        from intentrec.components.serving.recommendations import Controls

        ids = {
            "exclude_ids": list(map(self._id, given.get("exclude_ids", ()))),
            "boosts": {self._id(item): factor for item, factor in given.get("boosts", {}).items()},
        }
        try:
            return Controls.model_validate(given | ids)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{first['loc'][0]}: {first['msg']}") from None

    def _with_titles(self, table: pa.Table) -> pa.Table:
        if self.titles is None:
            return table
        row = pc.index_in(table["item_id"], self.titles["item_id"].combine_chunks())
        return table.append_column("title", self.titles["title"].take(row).fill_null(""))


def _workers(work: str) -> Workers:
    return Workers(PipelineOptions(LOCAL_ARGS), work)
