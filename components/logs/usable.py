"""Decides whether enough of a log's rows can be used, and names the files whose rows cannot."""

from intentrec.components.logs.parse import ParsedFile
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError

NO_ID = "name no user. If a cookie or a session can stand in, set columns.anonymous_id."


def faulty_files(parsed: dict[str, ParsedFile], config: Config) -> list[str]:
    """The paths of the files with no usable row, or with more rejected rows than a log may have."""
    return [
        path
        for path, file in parsed.items()
        if _is_over_limit(file, config) or (not file.rows and (file.rejected or file.without_id))
    ]


def _is_over_limit(file: ParsedFile, config: Config) -> bool:
    rejected = file.rejected.total()
    return rejected > config.data.max_rejected_share * (file.rows + file.without_id + rejected)


def check_usable(
    parsed: dict[str, ParsedFile], config: Config, folder: str, is_first: bool
) -> None:
    """Raises InputError if the log has no usable row, or too many that are rejected.

    Args:
      parsed: each of the log's files, by its path.
      config: gives the share of rows that may be rejected.
      folder: where the rejected rows are listed.
      is_first: whether nothing serves yet. After that, a file with no usable row does not count,
        so that it cannot stop the sound files that follow it.
    """
    log, has_rows = ParsedFile(), any(file.rows for file in parsed.values())
    for file in (file for file in parsed.values() if file.rows or is_first or not has_rows):
        log.add(file)
    rejected, rows = log.rejected.total(), log.rows + log.without_id + log.rejected.total()
    if _is_over_limit(log, config) or (rejected and not log.rows and not log.without_id):
        reasons = [
            f"  {n:,} where {why}, as in {log.examples[why]}" for why, n in log.rejected.items()
        ]
        raise InputError(
            f"{rejected:,} of {rows:,} rows cannot be used, which is more than "
            f"data.max_rejected_share allows:\n"
            + "\n".join(reasons)
            + f"\nThey are listed in {folder}"
        )
    if not log.rows:
        after = " after data.query" if config.data.query else ""
        raise InputError(f"all {rows:,} rows {NO_ID}" if rows else f"the log has no rows{after}")
