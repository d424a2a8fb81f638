"""Ingest: from log files to the event table."""

from collections import Counter
from functools import partial

import apache_beam as beam
import numpy as np
import pyarrow as pa
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component

from intentrec.components import files
from intentrec.components.artifacts import Events
from intentrec.components.event_table import Bucket, bucket_path, encode, hash_text, run_starts
from intentrec.components.logs.find import find_log_files
from intentrec.components.logs.parse import ParsedFile, parse_file
from intentrec.components.logs.rewards import settle_rewards
from intentrec.components.output import OutputFolder
from intentrec.components.shuffle import ROWS_PER_BUCKET, Part, shuffle
from intentrec.components.workers import Workers
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import MAX_EVENTS_PER_USER, LogSummary


@component(use_beam=True)
def Ingest(
    config: Parameter[str],
    out: Parameter[str],
    events: OutputArtifact[Events],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    settings = Config.model_validate_json(config)
    paths = find_log_files(settings.logs, leave_out=OutputFolder(out).own_paths)
    ingest(paths, settings, Workers(beam_pipeline.options, events.uri), events.uri)


def ingest(paths: list[str], config: Config, workers: Workers, folder: str) -> LogSummary:
    """Writes the event table, its summary and the rejected rows to `folder`."""
    scratch, rejects = files.join(folder, "scratch"), files.join(folder, "rejected")
    parse = partial(parse_file, config=config, parts=scratch, rejects=rejects)
    parsed: list[ParsedFile] = workers.map(parse, list(enumerate(paths)))
    rejected = sum((Counter(file["rejected"]) for file in parsed), Counter[str]())
    good_rows = sum(rows for file in parsed for _, rows in file["parts"])
    _check_rejected(parsed, rejected, good_rows, config, rejects)

    columns = {name for file in parsed for name in file["columns"]}
    for name in (*config.columns, *(config.data.context or ())):
        if name not in columns:
            raise InputError(f"no file of the log has the column {config.log_columns[name]!r}")
    distinct = list({file["fingerprint"]: file for file in parsed}.values())
    rows_with_item = Counter[str]()
    for file in distinct:
        rows_with_item.update(file["rows_with_item"])
    rewards = settle_rewards(config.rewards, rows_with_item, "reward" in columns)

    parts = [part for file in distinct for part in file["parts"]]
    if "event_id" in columns:
        groups = list(enumerate(shuffle(workers, parts, "event_id", scratch)))
        parts = workers.map(partial(_drop_repeated_ids, folder=scratch), groups)
    distinct_rows = sum(rows for _, rows in parts)
    buckets = list(enumerate(shuffle(workers, parts, "user_id", scratch)))
    kept = sum(workers.map(partial(_write_bucket, rewards=rewards, folder=folder), buckets))
    files.remove_tree(scratch)

    summary = LogSummary(
        buckets=len(buckets),
        context=[name for name in config.context if name in columns],
        rewards=rewards,
        files=len(paths),
        rows_read=good_rows + rejected.total(),
        rows_kept=kept,
        rows_duplicate=good_rows - distinct_rows,
        rows_over_user_limit=distinct_rows - kept,
        rejected=rejected,
    )
    files.write_record(folder, summary)
    return summary


def _check_rejected(
    parsed: list[ParsedFile], rejected: Counter[str], good_rows: int, config: Config, folder: str
) -> None:
    rows = good_rows + rejected.total()
    if not rows:
        raise InputError("the log has no rows")
    if good_rows and rejected.total() <= config.data.max_rejected_share * rows:
        return
    examples = {reason: row for file in parsed[::-1] for reason, row in file["examples"].items()}
    reasons = [f"  {count:,} where {why}, as in {examples[why]}" for why, count in rejected.items()]
    raise InputError(
        f"{rejected.total():,} of {rows:,} rows cannot be used, which is more than "
        f"data.max_rejected_share allows:\n" + "\n".join(reasons) + f"\nThey are listed in {folder}"
    )


def _sort(table: pa.Table) -> pa.Table:
    """Encodes the text, and sorts by every column so that the input's order leaves no trace."""
    columns = {
        name: encode(column) if column.type == pa.string() else column.to_numpy()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    keys = [
        column.view(f"i{column.itemsize}")
        if isinstance(column, np.ndarray)
        else column.indices.to_numpy()
        for column in columns.values()
    ]
    varying = [key for key in keys if (key != key[:1]).any()] or keys
    return pa.table(columns).take(np.lexsort(varying[::-1]))


def _decode(table: pa.Table, schema: pa.Schema) -> pa.Table:
    return pa.table([table[field.name].cast(field.type) for field in schema], schema=schema)


def _drop_repeated_ids(group: tuple[int, list[str]], folder: str) -> Part:
    """Of the rows that share an event_id, keeps the one that sorts first."""
    number, paths = group
    table = pa.concat_tables(map(files.read_table, paths))
    ordered = Bucket(_sort(table))
    codes = ordered.codes("event_id")
    keep = codes == ordered.names("event_id").index("").as_py()
    keep[np.unique(codes, return_index=True)[1]] = True
    table = _decode(ordered.where(keep).table, table.schema)
    path = files.join(folder, f"distinct-{number}.arrow")
    files.write_table(path, table)
    return path, len(table)


def _newest_per_user(table: pa.Table) -> pa.Table:
    """Sorts, and cuts a robot's timeline short so that it cannot exhaust a worker."""
    table = _sort(table)
    user = Bucket(table).user
    last_of_user = np.flatnonzero(run_starts(user[::-1])[::-1])
    return table.filter(last_of_user[user] - np.arange(len(user)) < MAX_EVENTS_PER_USER)


def _write_bucket(task: tuple[int, list[str]], rewards: dict[str, float], folder: str) -> int:
    bucket, paths = task
    pieces: list[pa.Table] = []
    for path in paths:
        if sum(map(len, pieces)) > 3 * ROWS_PER_BUCKET:
            pieces = [_decode(_newest_per_user(pa.concat_tables(pieces)), pieces[0].schema)]
        pieces.append(files.read_table(path).drop(["event_id"]))
    table = pa.concat_tables(pieces)
    types = encode(table["event_type"])
    by_type = np.array([rewards.get(name, 0) for name in types.dictionary.to_pylist()], np.float32)
    own = table["reward"].to_numpy()
    reward = np.where(np.isnan(own), by_type[types.indices.to_numpy()], own)
    table = table.set_column(table.schema.get_field_index("reward"), "reward", pa.array(reward))
    table = _newest_per_user(table)
    users = Bucket(table)
    user_hash = hash_text(users.names("user_id"))[users.codes("user_id")]
    files.write_table(bucket_path(folder, bucket), table.append_column("user_hash", [user_hash]))
    return len(table)
