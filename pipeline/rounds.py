"""One round on this machine, from Python. The command line calls nothing else."""

import contextlib
import os
from collections.abc import Callable

from intentrec.components.logs.find import find_log_files
from intentrec.components.logs.formats import check_header
from intentrec.components.output.folder import OutputFolder
from intentrec.components.output.history import read_round, record_round, round_numbers
from intentrec.components.output.locks import round_lock
from intentrec.components.output.pruning import clear_work
from intentrec.components.output.takedowns import take_down
from intentrec.components.verdicts import quick_verdict
from intentrec.schemas.config import Config
from intentrec.schemas.errors import Refused, Unchanged
from intentrec.schemas.metrics import Metrics


def run_round(
    config: Config,
    out: str | os.PathLike[str],
    on_step: Callable[[str], None] = lambda step: None,
    cold: bool = False,
) -> Metrics:
    """Trains on `config.logs` and publishes to `out`. Continues from what serves, unless `cold`.

    Raises InputError for a log that cannot be used, and Busy if `out` has a round running.
    A refusal is no error: see the `verdict`.
    """
    folder = OutputFolder(os.path.abspath(out))
    with round_lock(folder.path):
        if record := folder.read_record():
            config = record.constrain(config)
        take_down(folder, config)
        paths = find_log_files(config, folder.own_paths)
        check_header(paths[0], config)
        if metrics := quick_verdict(folder, config, paths, cold):
            return metrics

        # Only now, since TFX takes ten seconds to import.
        from intentrec.pipeline.graph import build_pipeline
        from intentrec.pipeline.local import BEAM_ARGS, run_steps

        clear_work(folder)
        number = max(round_numbers(folder), default=0) + 1
        root = folder.private("rounds", str(number))
        seconds: dict[str, float] = {}
        with contextlib.suppress(Refused, Unchanged):
            pipeline = build_pipeline(config, folder.path, root, BEAM_ARGS, cold)
            run_steps(pipeline, root, seconds, on_step)
        return record_round(
            folder, read_round(folder, number).model_copy(update={"seconds": seconds})
        )
