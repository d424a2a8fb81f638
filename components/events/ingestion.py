"""Builds the event table from a log's files, and accounts for every row."""

from collections import Counter
from functools import partial

from intentrec.components.events.guards.reward_bounds import find_bounds
from intentrec.components.events.guards.surges import find_surges
from intentrec.components.events.overlaps import without_overlaps
from intentrec.components.events.shards import ShardCounts, ShardWriter
from intentrec.components.events.shuffle import shuffle
from intentrec.components.logs.cache import FileCache
from intentrec.components.logs.find import find_log_files, is_served
from intentrec.components.logs.items import read_items
from intentrec.components.logs.parse import ParsedFile
from intentrec.components.logs.rewards import settle_rewards
from intentrec.components.logs.usable import check_usable, faulty_files
from intentrec.components.logs.values.cells import check_whole_numbers
from intentrec.components.output.folder import LEDGER, OutputFolder
from intentrec.components.runtime import files
from intentrec.components.runtime.workers import Workers
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import MAX_NAMED_FILES, LogSummary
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
    as_history: bool = False,
) -> LogSummary:
    """Writes the event table and its summary. Only files that are not yet cached are parsed.

    Args:
      config: the settings.
      out: the output folder, which caches parsed files and remembers refused events.
      start: the incumbent, whose ledger tells which events are new.
      workers: runs the tasks.
      folder: where to write.
      leave_out: paths not to read as part of the log, besides the output folder's own.
      as_history: whether the events are only to be sent in requests. A surge's ids then stay.

    Returns:
      The summary, which accounts for every row.

    Raises:
      InputError: if the log or the items table cannot be used.
    """
    paths, skipped = find_log_files(config, leave_out + out.own_paths)
    cache = FileCache(out.cache, config, is_trusted=not start.is_forced_cold)
    by_path, contents, files_parsed = cache.parse(paths, workers.map)
    log = ParsedFile()
    for file in by_path.values():
        log.add(file)
    check_usable(by_path, config, cache.rejected, is_first=start.incumbent is None)
    check_whole_numbers(log.decimals)
    items = read_items(config)
    items.save(folder)
    own = {name for path, file in by_path.items() if not is_served(path) for name in file.columns}
    context = _settle_context(config, out, (own or log.columns) | items.columns)
    earlier = start.incumbent if not start.is_forced_cold else None
    implied = earlier.rewards if earlier and earlier.settings.rewards is None else {}
    rewards = settle_rewards(config.rewards, list(by_path.values()), implied)

    scratch = files.join(folder, "scratch")
    parts = without_overlaps(list(by_path.values()), cache.folder, workers, scratch)
    rows = sum(rows for _, rows in parts)
    shards = list(enumerate(shuffle(workers, parts, "user_id", scratch)))
    learned = files.join(start.state, LEDGER) if start.state else None
    bounded_rows = rows * ("reward" in log.columns)
    writer = ShardWriter(
        folder, len(shards), rewards, config.data.exclude, learned, scratch, bounded_rows
    )
    refused = [r for r in out.refused() if earlier and config.has_digest(r.settings)]
    write = partial(writer.write, refused=[out.refused_path(r.id) for r in refused])
    counts: list[ShardCounts] = workers.map(write, shards)
    kept, excluded, new, repeated = (
        sum(n[name] for n in counts) for name in ("kept", "excluded", "new", "repeated")
    )
    # A cold round's settings may read the same rows as different events, which would all look new.
    # So it compares only the number of rows with the incumbent's.
    _check_loss(start, kept - new if start.warm else rows)

    # A refused round's events get another chance once most of them have been mended or removed.
    refused = [
        r for i, r in enumerate(refused) if sum(n["refused"][i] for n in counts) > r.events / 2
    ]
    surges = [] if as_history else find_surges(folder, len(shards), workers, scratch)
    bounds = find_bounds((n["sizes"] for n in counts), rewards)
    ledgers, changed = [out.refused_path(r.id) for r in refused], Counter[str]()
    revise = partial(writer.revise, refused=ledgers, surges=surges, bounds=bounds)
    for found in workers.map(revise, range(len(shards) if refused or surges or bounds else 0)):
        changed.update(found)
    files.remove_tree(scratch)
    record = out.read_record()
    shown = sum(n["shown"] for n in counts)
    is_shown = shown > _LEAST_SHOWN * sum(n["with_item"] for n in counts)
    summary = LogSummary(
        shards=len(shards),
        context=context,
        rewards=dict(sorted(rewards.items())),
        has_logging_policy=start.is_turned or (record.has_logging_policy if record else is_shown),
        shown=shown * is_shown,
        contents=contents,
        items=items.digest,
        files=len(paths),
        files_parsed=files_parsed,
        files_skipped=skipped[:MAX_NAMED_FILES],
        files_faulty=faulty_files(by_path, config)[-MAX_NAMED_FILES:],
        rows_read=log.rows + log.rejected.total() + log.without_id,
        rows_kept=kept - changed["refused"] - changed["surging"],
        rows_new=new - changed["new"],
        rows_excluded=excluded,
        rows_refused=changed["refused"],
        refused=refused,
        rows_duplicate=log.rows - rows + repeated,
        rows_over_user_limit=rows - repeated - excluded - kept,
        rows_without_id=log.without_id,
        rows_in_surge=changed["surging"],
        surge_ids=changed["surging_ids"],
        surge_items=list(dict.fromkeys(s.item for s in sorted(surges, key=lambda s: -s.stop)))[:3],
        null_ids=log.null_ids,
        reward_bounds=bounds,
        rewards_bounded=changed["bounded"],
        rejected=log.rejected,
        rejected_in=cache.rejected if log.rejected else None,
    )
    files.write_record(folder, summary)
    return summary


def _settle_context(config: Config, out: OutputFolder, columns: set[str]) -> list[str]:
    """A folder keeps its context columns, even if the log has since gained or lost one."""
    record = out.read_record()
    for name in (*config.columns, *(config.data.context or ()), *config.data.numeric_context):
        if name not in columns and not (record and name in record.context):
            raise InputError(
                f"no file of the log has the column {config.columns.get(name, name)!r}"
            )
    return record.context if record else [name for name in config.context if name in columns]


def _check_loss(start: Start, found: int) -> None:
    if start.incumbent and not start.is_forced_cold and found < start.incumbent.events / 2:
        raise InputError(
            f"the log has lost most of its rows: version {start.version} learned from "
            f"{start.incumbent.events:,}, and {found:,} are left. The log must be everything that "
            "you retain, not just the newest files. If the loss is intended, run with --cold."
        )
