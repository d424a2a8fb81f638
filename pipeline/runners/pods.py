"""`intentrec step`: one step of a round, as the process that Kubeflow starts for it.

The steps share the work folder, with TFX's database in it, and not Kubeflow's artifacts. Those
would be copied into and out of every pod, where Beam's workers could not reach them. outputs.py
tells Kubeflow where the files are.
"""

from intentrec.components.output.folder import OutputFolder
from intentrec.components.output.history import next_round
from intentrec.components.output.leases import Lease
from intentrec.components.output.locks import claim_round
from intentrec.components.runtime import files
from intentrec.pipeline.rounds import close_round, open_round, shared_work_folder
from intentrec.schemas.config import Config, digest_of
from intentrec.schemas.errors import InputError, Refused, Unchanged
from intentrec.schemas.metrics import Metrics
from intentrec.schemas.records import Record


class Run(Record):
    """What one pod tells the next."""

    FILE = "Run.json"

    id: str
    config: Config
    cold: bool
    number: int
    root: str
    seconds: dict[str, float] = {}
    is_over: bool = False  # Once it has a verdict, the steps that remain do nothing.


def run_first_step(step: str, out: str, run_id: str, config: Config, cold: bool) -> Metrics | None:
    """Opens a round and runs its first step. Returns its figures if it reached a verdict.

    Args:
      step: the step's name.
      out: the output folder.
      run_id: Kubeflow's id for the run, which all its steps share.
      config: the settings.
      cold: whether to train from scratch.
    """
    if "{{" in run_id:  # Every run would have the same id, and could take another's lock.
        raise InputError("this server gave the run no id. Use Kubeflow Pipelines 2.5 or later.")
    folder = OutputFolder(files.absolute(out))
    seconds = config.cluster.lease_minutes * 60
    with claim_round(folder.path, digest_of(run_id), seconds, is_new=True).kept() as lease:
        number = next_round(folder)
        config, metrics = open_round(folder, config, cold)
        root = "" if metrics else shared_work_folder(folder, config, number)
        run = Run(id=run_id, config=config, cold=cold, number=number, root=root)
        return _hand_over(folder, run, lease, metrics or _execute(step, folder, run))


def run_later_step(step: str, out: str, run_id: str) -> Metrics | None:
    """Runs `step` of the run `run_id` on `out`. Returns the figures if it reached the verdict."""
    folder = OutputFolder(files.absolute(out))
    run = files.find_record(folder.private(), Run)
    if run is not None and run.id == run_id and run.is_over:
        return None
    # Any other round advances the round number, even one that did not run on Kubeflow.
    if run is None or (run.id, run.number) != (run_id, next_round(folder)):
        raise InputError(f"a later round has taken the place of this one on {out}")
    seconds = run.config.cluster.lease_minutes * 60
    with claim_round(folder.path, digest_of(run_id), seconds, is_new=False).kept() as lease:
        return _hand_over(folder, run, lease, _execute(step, folder, run))


def _execute(step: str, folder: OutputFolder, run: Run) -> Metrics | None:
    from intentrec.pipeline.graph import build_pipeline
    from intentrec.pipeline.runners.local import run_steps

    pipeline = build_pipeline(run.config, folder.path, run.root, run.cold)
    if step not in (node.id for node in pipeline.components):
        raise InputError(f"there is no step {step}. Compile again with this image's release.")
    try:
        run_steps(pipeline, run.root, run.seconds, lambda step: None, only=step)
        if step != pipeline.components[-1].id:
            return None
    except (Refused, Unchanged):
        pass
    return close_round(folder, run.number, run.seconds)


def _hand_over(
    folder: OutputFolder, run: Run, lease: Lease, metrics: Metrics | None
) -> Metrics | None:
    """Leaves the round's state and its lease to the next pod, unless the round is over."""
    run.is_over = metrics is not None
    files.write_record(folder.private(), run)
    lease.outlasts = not run.is_over
    return metrics
