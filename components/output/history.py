"""Each round's figures. The latest are also in metrics.json."""

from datetime import UTC, datetime

from intentrec.components.output.folder import OutputFolder
from intentrec.components.output.locks import serving_lock
from intentrec.components.runtime import files
from intentrec.schemas.metrics import Metrics


def round_numbers(folder: OutputFolder) -> list[int]:
    names = files.children(folder.private("history"), r"[1-9][0-9]*\.json")
    return sorted(int(name.removesuffix(".json")) for name in names)


def round_path(folder: OutputFolder, number: int) -> str:
    return folder.private("history", f"{number}.json")


def read_round(folder: OutputFolder, number: int) -> Metrics:
    return Metrics.model_validate_json(files.read_bytes(round_path(folder, number)))


def latest_round(folder: OutputFolder) -> Metrics | None:
    numbers = round_numbers(folder)
    return read_round(folder, numbers[-1]) if numbers else None


def recent_rounds(folder: OutputFolder, count: int) -> list[Metrics]:
    return [read_round(folder, number) for number in round_numbers(folder)[-count:]]


def stamped(folder: OutputFolder, metrics: Metrics) -> Metrics:
    """Gives `metrics` the next round's number, the time, and the version that serves."""
    added = {
        "round": next_round(folder),
        "finished_at": datetime.now(UTC),
        "serving": folder.now_serving(),
    }
    return metrics.model_copy(update=added)


def record_round(folder: OutputFolder, metrics: Metrics) -> Metrics:
    """Adds `metrics` to the history of `folder`, or replaces their round if they have a number."""
    with serving_lock(folder.path):
        metrics = metrics if metrics.round else stamped(folder, metrics)
        files.replace_text(round_path(folder, metrics.round), metrics.model_dump_json())
        refresh_metrics(folder)
    return metrics


def refresh_metrics(folder: OutputFolder) -> None:
    """Rewrites metrics.json in `folder` to name what serves now, which a rollback can change."""
    if metrics := latest_round(folder):
        metrics = metrics.model_copy(update={"serving": folder.now_serving()})
        files.replace_text(folder.metrics, metrics.model_dump_json(indent=2) + "\n")


def next_round(folder: OutputFolder) -> int:
    return max(round_numbers(folder), default=0) + 1
