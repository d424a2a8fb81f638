"""Asks the version that serves about the users of a log."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from intentrec.components.logs.columns import Wanted
from intentrec.components.logs.find import find_log_files
from intentrec.components.logs.formats.read import first_chunk
from intentrec.components.logs.items import read_titles
from intentrec.components.output.folder import ASSETS, OutputFolder
from intentrec.components.runtime import files
from intentrec.schemas.config import Config, load_config
from intentrec.schemas.errors import InputError
from intentrec.schemas.folder import Start
from intentrec.schemas.ids import spell_id
from intentrec.schemas.signatures import CARD_FILE, MAX_K, ExportCard

_UNREAD = ("position", "category")
_IF_PRESENT = ("reward", "propensity", "anonymous_id", "event_id")
_SAMPLED_TIMES = 1_000_000


def recommend(
    out: str | os.PathLike[str],
    log: str | os.PathLike[str] | pd.DataFrame,
    k: int = 10,
    exclude_seen: bool = False,
) -> pd.DataFrame:
    """Loads the version that serves, and recommends to each user of a log.

    Args:
      out: the output folder.
      log: the users' histories, with the columns that the model's own log had. It may also be a
        YAML config, which says how to read another log.
      k: how many items for each user.
      exclude_seen: whether to leave out each user's history.

    Returns:
      The columns user_id, rank, item_id, score and model_id, with a row for each item. If the items
      table has titles, so does this.
    """
    if not 1 <= k <= MAX_K:
        raise InputError(f"k must be from 1 to {MAX_K}")
    config = Config.model_validate({"logs": log})
    with tempfile.TemporaryDirectory() as work:
        tables = Recommending(os.fspath(out), config.logs).run(None, k, exclude_seen, work)
        return pa.concat_tables(tables).to_pandas()


class Recommending:
    """Recommends from the version that serves in the output folder `out`, to the users of `log`.

    `log` is a log's path or a YAML config. The constructor checks the folder and the log's header,
    so that a mistake is reported before the slow import of TensorFlow.
    """

    def __init__(self, out: str, log: str) -> None:
        folder = OutputFolder(files.absolute(out))
        record, version = folder.read_record(), folder.now_serving().version
        model = folder.model_of(version) if version else None
        if not (record and version and model):
            raise InputError(f"{out} serves no model of ours. `intentrec run` publishes one.")
        self._record, self._export = record, folder.version_path(version)
        card = files.read_bytes(files.join(self._export, ASSETS, CARD_FILE))
        self._card = ExportCard.model_validate_json(card)
        given = load_config(log)
        settings = given if given.logs != log else model.settings
        self._config = self._reading(settings, given.logs)
        items = [files.absolute(settings.items)] if settings.items else []
        self._no_logs = (*folder.own_paths, *items)
        self.paths = find_log_files(self._config, self._no_logs).paths
        self.titles = read_titles(folder.state_path(model.model_id))
        absent = set(_IF_PRESENT) - set(
            first_chunk(self.paths[0], Wanted.of_log(self._config)).columns
        )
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

    def run(
        self,
        user: str | None,
        k: int,
        exclude_seen: bool,
        work: str,
        on_step: Callable[[str], None] = lambda step: None,
    ) -> Iterator[pa.Table]:
        """Returns the recommendations as tables, each with some of the users.

        Args:
          user: the id of the only user to recommend to, or None for every user.
          k: how many items for each user.
          exclude_seen: whether to leave out each user's history.
          work: a scratch folder, which must exist until all the tables have been read.
          on_step: called with each step's name as it starts.
        """
        from apache_beam.options.pipeline_options import PipelineOptions

        from intentrec.components.events.event_table import Shard
        from intentrec.components.events.ingestion import ingest
        from intentrec.components.events.log_end import log_end
        from intentrec.components.runtime.workers import Workers
        from intentrec.components.serving.recommendations import RecommendJob
        from intentrec.pipeline.runners.beam import LOCAL_ARGS

        on_step("Ingest")
        workers, events = (
            Workers(PipelineOptions(LOCAL_ARGS), work),
            files.join(work, "events"),
        )
        scratch = OutputFolder(work)
        # The record makes `ingest` read the same context columns as the model has.
        scratch.write_record(self._record)
        try:
            summary = ingest(
                self._config, scratch, Start(), workers, events, self._no_logs, as_history=True
            )
        except InputError as error:  # The rejected rows' folder will be gone when this is read.
            raise InputError(re.sub(r"\nThey are listed in .*", "", str(error))) from None
        stride = summary.rows_kept // _SAMPLED_TIMES + 1
        times = [Shard.read(events, n).time[::stride] for n in range(summary.shards)]
        shards = range(summary.shards)
        now = 1 + log_end(
            np.sort(np.concatenate(times)), lambda: (Shard.read(events, n) for n in shards)
        )
        user = user and spell_id(user, self._config.data.keep_point_zero)
        on_step("Recommend")
        job = RecommendJob(self._export, self._card, events, now, k, exclude_seen, user, work)
        paths = list(chain.from_iterable(workers.map(job.write_shard, range(summary.shards))))
        if not paths:
            raise InputError(f"the log has no user {user!r}")
        return map(self._with_titles, map(files.read_table, paths))

    def _with_titles(self, table: pa.Table) -> pa.Table:
        if self.titles is None:
            return table
        row = pc.index_in(table["item_id"], self.titles["item_id"].combine_chunks())
        return table.append_column("title", self.titles["title"].take(row).fill_null(""))
