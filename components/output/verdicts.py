"""The figures about a round's data, and its verdict."""

from intentrec.components.logs.cache import FileCache
from intentrec.components.logs.items import Items
from intentrec.components.output.folder import OutputFolder
from intentrec.components.output.history import latest_round, record_round
from intentrec.components.output.pruning import prune
from intentrec.components.output.versions import why_held
from intentrec.components.runtime import files
from intentrec.schemas.config import Config
from intentrec.schemas.events import LogSummary, to_datetime
from intentrec.schemas.folder import Candidate
from intentrec.schemas.metrics import DataMetrics, Evaluation, GateResult, Metrics, TrainingSummary
from intentrec.schemas.split import SplitPlan


def describe_data(events: str, plan: SplitPlan) -> DataMetrics:
    """Returns a round's data figures, from its `events` artifact's folder and its split `plan`."""
    summary = files.read_record(events, LogSummary)
    return DataMetrics(
        **summary.model_dump(include=set(DataMetrics.model_fields)),
        new_events=plan.new_events,
        rows_used=summary.rows_kept - plan.rows_waiting,
        rows_rejected=sum(summary.rejected.values()),
        rows_waiting=plan.rows_waiting,
        rejected_because=summary.rejected,
        cutoff=to_datetime(plan.cutoff),
        newest_event=to_datetime(plan.before_end.stop - 1),
    )


def describe_round(
    config: Config,
    candidate: Candidate,
    training: dict[str, TrainingSummary],
    evaluation: Evaluation,
    gate: GateResult,
) -> Metrics:
    """Returns the figures of a round that trained a model, with the Gate's verdict.

    Args:
      config: the round's settings.
      candidate: the model that would ship, and what it was made from.
      training: the summaries of the Trainer and of CatchUp, under those names.
      evaluation: the Evaluator's result.
      gate: the Gate's result.
    """
    start = candidate.start
    cold = f"Started cold, since {start.reason}." if start.reason else ""
    return Metrics(
        verdict="published" if gate.passed else "refused",
        reason=" ".join(filter(None, [gate.reason, *gate.drift, cold])),
        settings=config.digest,
        data=describe_data(candidate.events, candidate.plan),
        model_id=training["CatchUp"].model_id,
        start="warm" if start.warm else "cold",
        training=training,
        evaluation=evaluation,
        gate=gate,
    )


def conclude(folder: OutputFolder, config: Config, metrics: Metrics) -> Metrics:
    """Records `metrics` and prunes `folder`. Every round that reaches a verdict ends here."""
    recorded = record_round(folder, metrics)
    prune(folder, config.output.keep_versions)
    return recorded


def record_unchanged(folder: OutputFolder, config: Config, data: DataMetrics) -> Metrics:
    reason = "The log has no new events. To train again all the same, use --cold."
    if data.refused:
        reason += " The events of refused rounds stay left out."
    metrics = Metrics(verdict="unchanged", reason=reason, settings=config.digest, data=data)
    return conclude(folder, config, metrics)


def quick_verdict(
    folder: OutputFolder, config: Config, paths: list[str], items: Items, cold: bool
) -> Metrics | None:
    """Records a verdict of `held` or `unchanged`, if that is clear without running any step.

    Args:
      folder: the output folder.
      config: the round's settings.
      paths: the log's files.
      items: the items table.
      cold: whether the user asked for a cold start, which rules out `unchanged`.

    Returns:
      The recorded figures, or None if the round has to run.
    """
    latest, serving = latest_round(folder), folder.now_serving().model_id
    if latest is None:
        return None
    data = latest.data.model_copy(update={"files_parsed": 0, "new_events": 0})
    if reason := why_held(folder):
        metrics = Metrics(verdict="held", reason=reason, settings=config.digest, data=data)
        return conclude(folder, config, metrics)
    is_as_before = (latest.settings, latest.serving.model_id) == (config.digest, serving)
    if cold or not serving or not is_as_before or latest.verdict == "held":
        return None
    if FileCache(folder.cache, config).known_contents(paths) != data.contents:
        return None
    if items.digest != data.items:
        return None
    return record_unchanged(folder, config, data)
