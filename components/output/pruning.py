"""Keeps an output folder from growing. It removes only what it can tell that we wrote."""

from contextlib import suppress
from datetime import UTC, datetime

from filelock import Timeout

from intentrec.components.output.folder import ASSETS, GRAPH, MODEL_ID, OutputFolder
from intentrec.components.output.history import round_numbers, round_path
from intentrec.components.output.locks import server_lock, serving_lock
from intentrec.components.output.versions import last_judged_version
from intentrec.components.runtime import files
from intentrec.schemas.events import RefusedEvents
from intentrec.schemas.folder import VersionRecord

ROUNDS_IN_HISTORY = 1_000


def prune(folder: OutputFolder, keep_versions: int) -> None:
    """Removes the old versions, unused training state and oldest history from `folder`.

    It keeps the newest `keep_versions` versions, and as many that no takedown has replaced. Since
    rounds may come seconds apart, it also keeps the last of each of as many hours, and the last
    version that the Gate could judge.
    """
    with serving_lock(folder.path):
        records = folder.version_records()
        ours = [record for version, record in records.items() if record.version == version]
        # A takedown publishes the same model again. Such copies must not push out the older models
        # that a rollback needs.
        replaced = {record.replaces for record in ours}
        models = [record for record in ours if record.version not in replaced][-keep_versions:]
        now, judged = datetime.now(UTC).timestamp() // 3600, last_judged_version(folder)
        hours = {r.published_at.timestamp() // 3600: r for r in ours if r.published_at}
        models += [record for hour, record in hours.items() if now - hour < keep_versions]
        models += [record for record in ours if record.version == judged]
        for record in (record for record in ours[:-keep_versions] if record not in models):
            _remove_version(folder, record)
            del records[record.version]
        needed = {record.model_id for record in records.values()}
        for model_id in set(files.children(folder.private("models"), MODEL_ID)) - needed:
            files.remove_tree(folder.state_path(model_id))
        files.remove_tree(folder.private("staged"))
        if files.is_local(folder.path) and files.exists(folder.histories):
            # A server that was killed left its copy of the log, which an erasure must reach.
            with suppress(Timeout), server_lock(folder.path).acquire(0):
                files.remove_tree(folder.histories)
        for number in round_numbers(folder)[:-ROUNDS_IN_HISTORY]:
            files.remove_file(round_path(folder, number))


def sweep_versions(folder: OutputFolder) -> None:
    """Removes the partial versions that killed rounds left, which a server would try to load."""
    with serving_lock(folder.path):
        for version in filter(folder.is_unfinished, files.numbered_children(folder.serving)):
            if record := folder.version_record(version):
                _remove_version(folder, record)


def _remove_version(folder: OutputFolder, record: VersionRecord) -> None:
    # Remove the record last, so that if we are killed here the next round can finish the job.
    last = files.record_path(ASSETS, VersionRecord)
    paths = [GRAPH, *(path for path in record.files if path != last), last]
    files.remove_files(folder.version_path(record.version), paths)


def forget_refused(folder: OutputFolder, still_left_out: list[RefusedEvents]) -> None:
    """Removes every record of refused events from `folder`, except for `still_left_out`."""
    kept = {record.id for record in still_left_out}
    for name in set(files.children(folder.private("refused"), MODEL_ID)) - kept:
        files.remove_file(files.record_path(folder.refused_path(name), RefusedEvents))
        files.remove_tree(folder.refused_path(name))


def clear_work(work: str) -> None:
    """Removes the TFX artifacts of earlier rounds, finished or not."""
    for number in files.numbered_children(work):
        files.remove_tree(files.join(work, str(number)))
