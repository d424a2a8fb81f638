"""Changes what serves: publishing, rolling back, and the hold that follows a rollback."""

from datetime import UTC, datetime

from intentrec.components.output.folder import ASSETS, GRAPH, OutputFolder
from intentrec.components.output.history import latest_round, refresh_metrics
from intentrec.components.output.locks import serving_lock
from intentrec.components.runtime import files
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import TIME_FORMAT
from intentrec.schemas.folder import Hold, VersionRecord
from intentrec.schemas.signatures import UNAVAILABLE_FILE


def publish(folder: OutputFolder, export: str, model_id: str, replaces: int | None = None) -> int:
    """Publishes an export as the next version, and returns that version's number.

    It is copied aside and then moved, since TF Serving loads a version as soon as it appears.

    Args:
      folder: the output folder.
      export: the SavedModel's folder.
      model_id: the model's id.
      replaces: for a takedown, the version of the same model that this one replaces.
    """
    with serving_lock(folder.path):
        # TF Serving never loads a number again once it has failed on it or unloaded it. So none is
        # used twice, even if that version was deleted or never finished.
        latest, highest = latest_round(folder), folder.private("highest_version")
        used = [int(files.find_text(highest) or 0), (latest and latest.serving.version) or 0]
        version = 1 + max(*used, *files.numbered_children(folder.serving))
        staged = folder.private("staged")
        files.remove_tree(staged)
        files.copy_tree(export, staged)
        files.replace_text(files.join(staged, UNAVAILABLE_FILE), folder.unavailable())
        record = VersionRecord(
            version=version,
            model_id=model_id,
            files=files.list_files(staged),
            replaces=replaces,
            published_at=datetime.now(UTC),
        )
        files.write_record(files.join(staged, ASSETS), record)
        files.replace_text(highest, str(version))
        # The record goes first, to mark the version as ours. The graph goes last, because nothing
        # can be loaded without it.
        first = files.record_path(ASSETS, VersionRecord)
        files.move_tree(staged, folder.version_path(version), first, last=GRAPH)
    return version


def why_held(folder: OutputFolder) -> str | None:
    hold = folder.hold()
    if hold is None:
        return None
    return (
        f"Publishing is held since the rollback to version {hold.version} at "
        f"{hold.since:{TIME_FORMAT}}. `intentrec resume` lifts the hold."
    )


def restorable_versions(folder: OutputFolder) -> dict[int, str]:
    """Returns the model id of each version in `folder` that we published and that is whole."""
    return {
        version: record.model_id
        for version, record in folder.version_records().items()
        if set(record.files) <= set(files.list_files(folder.version_path(version)))
    }


def last_judged_version(folder: OutputFolder) -> int | None:
    """The version of the serving model's latest judged ancestor, if it was not judged itself."""
    serving = folder.now_serving().version
    model = folder.model_of(serving) if serving else None
    if not (model and model.last_judged):
        return None
    models = restorable_versions(folder)
    return max(
        (version for version in models if models[version] == model.last_judged), default=None
    )


def restore_last_judged(folder: OutputFolder) -> int | None:
    """Publishes `last_judged_version` again, with no hold, and returns it."""
    if version := last_judged_version(folder):
        publish(folder, folder.version_path(version), restorable_versions(folder)[version])
    return version


def rollback(folder: OutputFolder, version: int | None = None) -> tuple[int, int]:
    """Publishes an earlier version again as the highest, and holds further publishing.

    Args:
      folder: the output folder.
      version: the version to restore. The default is the model that the serving one replaced, so
        each rollback goes further back.

    Returns:
      The restored version's old number, and the number under which it now serves.
    """
    folder.require_rounds()
    with serving_lock(folder.path):
        models, serving = restorable_versions(folder), folder.now_serving()
        kept = f"The versions that are kept: {', '.join(map(str, models)) or 'none'}."
        if version is None:
            model = folder.model_of(serving.version) if serving.version else None
            version = min((v for v in models if model and models[v] == model.follows), default=None)
            if version is None:
                raise InputError(f"there is no earlier version to go back to. {kept}")
        if version not in models:
            raise InputError(f"there is no version {version} to go back to. {kept}")
        # The hold comes first: if we are killed after it, nothing new can replace what serves.
        earlier = folder.hold()
        files.write_record(folder.private(), Hold(since=datetime.now(UTC), version=version))
        if version == serving.version:
            return version, version
        try:
            restored = publish(folder, folder.version_path(version), models[version])
        except Exception:  # Nothing was rolled back, so the hold would only stop sound rounds.
            if earlier:
                files.write_record(folder.private(), earlier)
            else:
                resume(folder)
            raise
        refresh_metrics(folder)
    return version, restored


def resume(folder: OutputFolder) -> bool:
    """Lifts the hold. Returns whether there was one."""
    folder.require_rounds()
    with serving_lock(folder.path):
        was_held = folder.hold() is not None
        files.remove_file(files.record_path(folder.private(), Hold))
    return was_held
