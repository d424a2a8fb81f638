"""One round on this machine, from Python. The command line calls nothing else."""

import contextlib
import os
from collections.abc import Callable

from intentrec.components import files
from intentrec.components.logs.find import find_log_files
from intentrec.components.logs.formats import check_header
from intentrec.components.output import OutputFolder
from intentrec.schemas.config import Config
from intentrec.schemas.errors import Refused
from intentrec.schemas.metrics import Metrics


def run_round(
    config: Config, out: str | os.PathLike[str], on_step: Callable[[str], None] = lambda step: None
) -> Metrics:
    """Trains on `config.logs` and publishes to `out`, unless the gate refuses.

    Raises InputError for a log that cannot be used. A refusal is no error: see the `verdict`.
    """
    folder = OutputFolder(os.path.abspath(out))
    if record := folder.read_record():
        config = record.constrain(config)
    check_header(find_log_files(config.logs, folder.own_paths)[0], config)

    # Only now, since TFX takes ten seconds to import.
    from intentrec.pipeline.graph import build_pipeline
    from intentrec.pipeline.local import BEAM_ARGS, run_steps

    root = files.join(
        folder.rounds, str(max(files.numbered_children(folder.rounds), default=0) + 1)
    )
    seconds: dict[str, float] = {}
    with contextlib.suppress(Refused):
        run_steps(build_pipeline(config, folder.path, root, BEAM_ARGS), root, seconds, on_step)
    metrics = folder.read_metrics().model_copy(update={"seconds": seconds})
    folder.write_metrics(metrics)
    return metrics
