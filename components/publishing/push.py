"""Ends a round that trained a model: publishes it, or sets its events aside."""

from tfx.utils.path_utils import serving_model_dir

from intentrec.components.output.history import stamped
from intentrec.components.output.locks import serving_lock
from intentrec.components.output.pruning import forget_refused
from intentrec.components.output.verdicts import conclude
from intentrec.components.output.versions import publish, restore_last_judged, why_held
from intentrec.components.publishing.state import RoundState
from intentrec.components.report.page import with_verdict
from intentrec.components.runtime import files
from intentrec.schemas.folder import FolderRecord
from intentrec.schemas.metrics import Metrics


def push(state: RoundState, metrics: Metrics, page: str) -> Metrics:
    """Publishes the model or sets its events aside, and returns the round's recorded figures.

    Args:
      state: the round, with the model that the Gate judged.
      metrics: its figures, with the Gate's verdict. A hold overrules that.
      page: its report, as HTML.
    """
    folder, candidate, gate = state.folder, state.candidate, metrics.gate
    assert gate and metrics.model_id
    if gate.passed:
        # Save the training state before publishing, so that no version is ever without it.
        state.keep(metrics.model_id, metrics.training, gate)
    with serving_lock(folder.path):
        held = why_held(folder)
        if not held and folder.now_serving().version != candidate.start.version:
            held = "Another version began to serve while this round ran. The next starts from it."
        if held:
            metrics.verdict, metrics.reason = (
                "held",
                held + metrics.reason.removeprefix(gate.reason),
            )
        elif gate.passed:
            record = FolderRecord.of(state.config, state.summary)
            # A rollback may undo a turn, so the folder keeps what it began with.
            record.has_logging_policy &= not candidate.start.is_turned
            folder.write_record(record)
            publish(folder, serving_model_dir(candidate.model), metrics.model_id)
        elif candidate.start.is_trial:
            metrics.restored = candidate.start.version
        else:
            metrics.data.refused += state.set_aside(metrics.model_id, gate.blamed)
            if gate.has_collapsed and (version := restore_last_judged(folder)):
                metrics.restored = version
                metrics.reason += (
                    f" The rounds since version {version} were too small to judge, so it serves "
                    "again. The next round judges their events together."
                )
        # --cold brings refused events back for good only if its model ships.
        if not held and (gate.passed or not candidate.start.is_forced_cold):
            forget_refused(folder, metrics.data.refused)
        # The page comes first, so that no verdict is ever beside an earlier round's page.
        metrics = stamped(folder, metrics)
        files.replace_text(folder.report, with_verdict(page, metrics))
        return conclude(folder, state.config, metrics)
