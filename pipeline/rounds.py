"""One round on this machine, from Python. `intentrec run` calls this too."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator

import pandas as pd

from intentrec.components.logs.find import find_log_files
from intentrec.components.logs.formats.read import check_header
from intentrec.components.output.folder import OutputFolder
from intentrec.components.output.history import next_round, read_round, record_round
from intentrec.components.output.locks import round_lock
from intentrec.components.output.pruning import clear_work, sweep_versions
from intentrec.components.output.takedowns import take_down
from intentrec.components.output.verdicts import quick_verdict
from intentrec.components.runtime import files
from intentrec.pipeline.runners.places import check_work_folder
from intentrec.schemas.config import Config, digest_of, load_config
from intentrec.schemas.errors import Refused, Unchanged
from intentrec.schemas.metrics import Metrics
from intentrec.schemas.registry import ENCODERS, MEMORY_ENCODER, resolve


def run_round(
    config: Config | str | os.PathLike[str] | pd.DataFrame,
    out: str | os.PathLike[str],
    on_step: Callable[[str], None] = lambda step: None,
    cold: bool = False,
) -> Metrics:
    """Runs one round: trains on a log, and publishes the model if the Gate lets it through.

    Args:
      config: the settings. In their place: a YAML file, a log's path, or a log as a DataFrame.
      out: the output folder.
      on_step: called with each step's name as it starts.
      cold: whether to train from scratch, and not continue from the version that serves.

    Returns:
      The round's figures. A refusal is no error: see their `verdict`.

    Raises:
      InputError: if the settings or the log cannot be used.
      Busy: if `out` has a round running.
    """
    if not isinstance(config, Config):
        is_frame = isinstance(config, pd.DataFrame)
        config = (
            Config.model_validate({"logs": config}) if is_frame else load_config(os.fspath(config))
        )
    folder = OutputFolder(files.absolute(out))
    with round_lock(folder.path):
        config, metrics = open_round(folder, config, cold)
        if metrics:
            return metrics

        # These are imported only when needed, since TFX takes ten seconds to import.
        from intentrec.pipeline.graph import build_pipeline
        from intentrec.pipeline.runners.local import run_steps

        number, seconds = next_round(folder), dict[str, float]()
        with work_folder(folder, config, number) as root, contextlib.suppress(Refused, Unchanged):
            run_steps(build_pipeline(config, folder.path, root, cold), root, seconds, on_step)
        return close_round(folder, number, seconds)


def open_round(folder: OutputFolder, config: Config, cold: bool) -> tuple[Config, Metrics | None]:
    """Does the checks and takedowns that begin a round, none of which needs TFX.

    Args:
      folder: the output folder, which the caller has locked.
      config: the settings as given.
      cold: whether to train from scratch.

    Returns:
      The settings to run with, and the round's figures if it has a verdict without any step.
    """
    if record := folder.read_record():
        config = record.constrain(config)
    sweep_versions(folder)
    if config.model.encoder not in (*ENCODERS, MEMORY_ENCODER):
        resolve(config.model.encoder)  # Report a mistyped import path now, long before the Trainer.
    items = take_down(folder, config)
    found = find_log_files(config, folder.own_paths)
    check_header(found.paths[-1], config)
    return config, quick_verdict(folder, config, found, items, cold)


def close_round(folder: OutputFolder, number: int, seconds: dict[str, float]) -> Metrics:
    """Adds each step's `seconds` to the figures of round `number`, and returns the figures."""
    return record_round(folder, read_round(folder, number).model_copy(update={"seconds": seconds}))


def shared_work_folder(folder: OutputFolder, config: Config, number: int) -> str:
    """Returns a folder for round `number`'s artifacts that other machines can reach.

    It first removes the artifacts of earlier rounds.
    """
    work = folder.private("rounds")
    if config.cluster.work:
        work = files.join(
            files.absolute(config.cluster.work), f"intentrec-{digest_of(folder.path)}"
        )
    check_work_folder(work)
    clear_work(work)
    return files.join(work, str(number))


@contextlib.contextmanager
def work_folder(folder: OutputFolder, config: Config, number: int) -> Iterator[str]:
    """Yields the folder for round `number`'s artifacts.

    If the output is in a bucket and no other machine needs the artifacts, this is a temporary local
    folder, which saves uploading and downloading them.
    """
    is_shared = config.cluster.work or config.training.workers or not config.beam.is_local
    if is_shared or files.is_local(folder.path):
        yield shared_work_folder(folder, config, number)
    else:
        with tempfile.TemporaryDirectory() as work:
            yield os.path.join(work, str(number))
