"""Builds the event table from a log's files, and accounts for every row."""

from collections import Counter
from functools import partial

from intentrec.components.events.shards import ShardCounts, ShardWriter, drop_repeated_ids
from intentrec.components.events.shuffle import shuffle
from intentrec.components.logs.cache import FileCache
from intentrec.components.logs.find import find_log_files
from intentrec.components.logs.items import read_items
from intentrec.components.logs.parse import ParsedFile
from intentrec.components.logs.rewards import settle_rewards
from intentrec.components.logs.values.cells import check_whole_numbers
from intentrec.components.output.folder import LEDGER, OutputFolder
from intentrec.components.runtime import files
from intentrec.components.runtime.workers import Workers
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import LogSummary
from intentrec.schemas.folder import Start

# A log has a logging policy if more than this share of its events with an item are impressions or
# have a propensity. Fewer are strays in a log of the users' own choices, where equal rewards would
# leave a corrected policy nothing to learn.
_LEAST_SHOWN = 0.1


def ingest(
    config: Config,
    out: OutputFolder,
    start: Start,
    workers: Workers,
    folder: str,
    leave_out: tuple[str, ...] = (),
) -> LogSummary:
    """Writes the event table and its summary. Only files that are not yet cached are parsed.

    Args:
      config: the settings.
      out: the output folder, which caches parsed files and remembers refused events.
      start: the incumbent, whose ledger tells which events are new.
      workers: runs the tasks.
      folder: where to write.
      leave_out: paths not to read as part of the log, besides the output folder's own.

    Returns:
      The summary, which accounts for every row.

    Raises:
      InputError: if the log or the items table cannot be used.
    """
    paths = find_log_files(config, leave_out + out.own_paths)
    cache = FileCache(out.cache, config, is_trusted=not start.is_forced_cold)
    parsed, contents, files_parsed = cache.parse(paths, workers.map)
    rejected = sum((Counter(file["rejected"]) for file in parsed), Counter[str]())
    good_rows = sum(rows for file in parsed for _, rows in file["parts"])
    _check_rejected(parsed, rejected, good_rows, config, cache.rejected)
    check_whole_numbers({k: v for file in parsed for k, v in file["decimals"].items()})

    columns = {name for file in parsed for name in file["columns"]}
    items = read_items(config)
    items.save(folder)
    context = _settle_context(config, out, columns | items.columns)
    distinct = list({file["fingerprint"]: file for file in parsed}.values())
    rows_with_item = Counter[str]()
    for file in distinct:
        rows_with_item.update(file["rows_with_item"])
    rewards = settle_rewards(config.rewards, rows_with_item, "reward" in columns)

    scratch = files.join(folder, "scratch")
    parts = [(files.join(cache.folder, name), n) for file in distinct for name, n in file["parts"]]
    if "event_id" in columns:
        groups = list(enumerate(shuffle(workers, parts, "event_id", scratch)))
        parts = workers.map(partial(drop_repeated_ids, folder=scratch), groups)
    distinct_rows = sum(rows for _, rows in parts)
    shards = list(enumerate(shuffle(workers, parts, "user_id", scratch)))
    learned = files.join(start.state, LEDGER) if start.state else None
    writer = ShardWriter(folder, len(shards), rewards, config.data.exclude, learned)
    may_leave_out = start.incumbent and not start.is_forced_cold
    refused = [r for r in out.refused() if may_leave_out and config.has_digest(r.settings)]
    write = partial(writer.write, refused=[out.refused_path(r.id) for r in refused])
    counts: list[ShardCounts] = workers.map(write, shards)
    files.remove_tree(scratch)
    kept, excluded = sum(n["kept"] for n in counts), sum(n["excluded"] for n in counts)
    new = sum(n["new"] for n in counts)
    # A cold round's settings may read the same rows as different events, which would all look new.
    # So it compares only the number of rows with the incumbent's.
    _check_loss(start, kept - new if start.warm else distinct_rows)

    # A refused round stays left out only while all its events are still there, unchanged. Otherwise
    # someone has edited its files, so they get another chance.
    refused = [r for i, r in enumerate(refused) if sum(n["refused"][i] for n in counts) == r.events]
    drop = partial(writer.leave_out, refused=[out.refused_path(r.id) for r in refused])
    left_out = sum(workers.map(drop, range(len(shards) if refused else 0)))
    summary = LogSummary(
        shards=len(shards),
        context=context,
        rewards=dict(sorted(rewards.items())),
        has_logging_policy=_has_logging_policy(out, counts),
        contents=contents,
        items=items.digest,
        files=len(paths),
        files_parsed=files_parsed,
        rows_read=good_rows + rejected.total(),
        rows_kept=kept - left_out,
        rows_new=new - left_out,
        rows_excluded=excluded,
        rows_refused=left_out,
        refused=refused,
        rows_duplicate=good_rows - distinct_rows,
        rows_over_user_limit=distinct_rows - excluded - kept,
        rejected=rejected,
        rejected_in=cache.rejected if rejected else None,
    )
    files.write_record(folder, summary)
    return summary


def _settle_context(config: Config, out: OutputFolder, columns: set[str]) -> list[str]:
    """A folder keeps its context columns, even if the log has since gained or lost one."""
    record = out.read_record()
    for name in (*config.columns, *(config.data.context or ())):
        if name not in columns and not (record and name in record.context):
            raise InputError(
                f"no file of the log has the column {config.columns.get(name, name)!r}"
            )
    return record.context if record else [name for name in config.context if name in columns]


def _has_logging_policy(out: OutputFolder, counts: list[ShardCounts]) -> bool:
    if record := out.read_record():
        return record.has_logging_policy
    return sum(n["shown"] for n in counts) > _LEAST_SHOWN * sum(n["with_item"] for n in counts)


def _check_loss(start: Start, found: int) -> None:
    if start.incumbent and not start.is_forced_cold and found < start.incumbent.events / 2:
        raise InputError(
            f"the log has lost most of its rows: version {start.version} learned from "
            f"{start.incumbent.events:,}, and {found:,} are left. The log must be everything that "
            "you retain, not just the newest files. If the loss is intended, run with --cold."
        )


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
