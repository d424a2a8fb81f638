"""`intentrec recommend`: asks the version that serves about the users of a log."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from intentrec.components import files
from intentrec.components.logs.find import find_log_files
from intentrec.components.logs.formats import check_header
from intentrec.components.output.folder import ASSETS, OutputFolder
from intentrec.schemas.config import Config, load_config
from intentrec.schemas.errors import InputError
from intentrec.schemas.folder import Start
from intentrec.schemas.signatures import CARD_FILE, ExportCard

_UNREAD = ("reward", "propensity", "category")
_SAMPLED_TIMES = 1_000_000


class Recommending:
    """Checks what it is asked at once. The log is read as the model's own was."""

    def __init__(self, out: str, log: str, file: str | None) -> None:
        folder = OutputFolder(files.absolute(out))
        self._record, version = folder.read_record(), folder.now_serving().version
        model = folder.model_of(version) if version else None
        if not (self._record and version and model):
            raise InputError(f"{out} serves no model of ours. `intentrec run` publishes one.")
        self._export = folder.version_path(version)
        card = files.join(self._export, ASSETS, CARD_FILE)
        if not files.exists(card):
            raise InputError(f"version {version} has no {CARD_FILE}. The next round writes one.")
        self._card = ExportCard.model_validate_json(files.read_bytes(card))
        given = load_config(log)
        settings = given if given.logs != log else model.settings
        self._config = self._reading(settings, given.logs)
        items = [files.absolute(settings.items)] if settings.items else []
        self._no_logs = (*folder.own_paths, *items)
        paths = find_log_files(self._config, self._no_logs)
        check_header(paths[0], self._config)
        if file:
            _check_target(file, paths)

    def _reading(self, settings: Config, logs: str) -> Config:
        """Only what says how to read a history."""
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
        on_step: Callable[[str], None],
    ) -> Iterator[pa.Table]:
        """The recommendations, some users at a time. They lie in the folder `work`."""
        from apache_beam.options.pipeline_options import PipelineOptions

        from intentrec.components.event_table import Bucket
        from intentrec.components.ingest import ingest
        from intentrec.components.log_end import find_end
        from intentrec.components.recommendations import RecommendJob
        from intentrec.components.workers import Workers
        from intentrec.pipeline.beam import LOCAL_ARGS

        on_step("Ingest")
        workers, events = (
            Workers(PipelineOptions(LOCAL_ARGS), work),
            files.join(work, "events"),
        )
        scratch = OutputFolder(work)
        assert self._record
        scratch.write_record(self._record)  # So that it reads the context that the model has.
        summary = ingest(self._config, scratch, Start(), workers, events, self._no_logs)
        stride = summary.rows_kept // _SAMPLED_TIMES + 1
        times = [Bucket.read(events, n).time[::stride] for n in range(summary.buckets)]
        now = int(find_end(np.sort(np.concatenate(times)))) + 1

        on_step("Recommend")
        job = RecommendJob(self._export, self._card, events, now, k, exclude_seen, user, work)
        paths = list(chain.from_iterable(workers.map(job.write_bucket, range(summary.buckets))))
        if not paths:
            raise InputError(f"the log has no user {user!r}")
        return map(files.read_table, paths)


def _check_target(file: str, logs: list[str]) -> None:
    if not file.lower().endswith((".parquet", ".csv")):
        raise InputError(f"-o {file}: its name must end in .parquet or .csv")
    if not os.path.isdir(os.path.dirname(os.path.abspath(file))):
        raise InputError(f"-o {file}: there is no such folder")
    if os.path.realpath(file) in map(os.path.realpath, logs):
        raise InputError(f"-o {file} is part of the log, which it would overwrite")


def save(tables: Iterable[pa.Table], file: str) -> None:
    """The file appears whole, or not at all."""
    folder, name = os.path.split(os.path.abspath(file))
    staged = os.path.join(folder, f".{name}.staged")
    with open(staged, "wb") as sink:
        write(tables, sink, as_csv=file.lower().endswith(".csv"))
    os.replace(staged, file)


def write(tables: Iterable[pa.Table], sink: IO[bytes], as_csv: bool) -> None:
    from intentrec.components.recommendations import SCHEMA

    with (pyarrow.csv.CSVWriter if as_csv else pyarrow.parquet.ParquetWriter)(
        sink, SCHEMA
    ) as writer:
        for table in tables:
            writer.write_table(_without_formulas(table) if as_csv else table)


def _without_formulas(table: pa.Table) -> pa.Table:
    """An apostrophe goes before an id that a spreadsheet would run."""
    for name in ("user_id", "item_id"):
        ids = table[name]
        is_formula = pc.and_not(
            pc.match_substring_regex(ids, r"^([\t\r]|\s*[=+\-@])"),
            pc.match_substring_regex(ids, r"^[+-]\d+$"),
        )
        safe = pc.if_else(is_formula, pc.binary_join_element_wise("'", ids, ""), ids)
        table = table.set_column(table.schema.get_field_index(name), name, safe)
    return table


def as_text(table: pa.Table) -> str:
    """One user's. Characters that would steer a terminal are spelled out."""
    lines = [f"{'rank':>4}  {'score':>8}  item"]
    for row in table.to_pylist():
        item = row["item_id"] if row["item_id"].isprintable() else repr(row["item_id"])
        lines.append(f"{row['rank']:>4}  {row['score']:>8.3f}  {item}")
    return "\n".join(lines)
