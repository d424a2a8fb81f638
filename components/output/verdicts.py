"""The figures about a round's data, and its verdict."""

import os
from collections.abc import Callable, Iterator

from intentrec.components.logs.cache import FileCache
from intentrec.components.logs.find import Found
from intentrec.components.logs.items import Items
from intentrec.components.logs.usable import NO_ID
from intentrec.components.output.folder import OutputFolder
from intentrec.components.output.history import latest_round, record_round
from intentrec.components.output.pruning import prune
from intentrec.components.output.versions import why_held
from intentrec.components.runtime import files
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import MAX_NAMED_FILES, LogSummary, to_datetime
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
    data = describe_data(candidate.events, candidate.plan)
    warnings = dict.fromkeys(summary.warning for summary in training.values())
    return Metrics(
        verdict="published" if gate.passed else "refused",
        reason=" ".join(filter(None, [gate.reason, *gate.drift, *_notes(data), cold, *warnings])),
        settings=config.digest,
        data=data,
        model_id=training["CatchUp"].model_id,
        start="warm" if start.warm else "cold",
        training=training,
        evaluation=evaluation,
        gate=gate,
    )


def _notes(data: DataMetrics) -> Iterator[str]:
    """What a verdict says of the rows and files that were not learned as they stand."""

    def some(names: list[str], show: Callable[[str], str] = os.path.basename) -> str:
        return ", ".join(repr(show(name)[:80]) for name in names[:3]) + " and more" * (
            len(names) > 3
        )

    if data.rows_in_surge:
        yield (
            f"A surge of {data.surge_ids:,} new ids on {some(data.surge_items, str)} counts as one "
            f"user, which leaves out {data.rows_in_surge:,} events."
        )
    if data.rewards_bounded:
        bounds = (
            f"±{bound:,g}" + f" for {name!r}" * bool(name)
            for name, bound in data.reward_bounds.items()
        )
        yield f"Rewards are bounded at {', '.join(bounds)}, which changes {data.rewards_bounded:,}."
    if data.rows_waiting:
        yield f"{data.rows_waiting:,} events are dated after the log thins out, and wait."
    if data.null_ids:
        yield f"{data.null_ids:,} ids are one of data.null_ids, such as NA, and are read as empty."
    if data.rows_without_id:
        yield f"{data.rows_without_id:,} rows {NO_ID}"
    if data.files_faulty:
        yield f"Many rows of {some(data.files_faulty[::-1])} cannot be used."
    if data.files_skipped:
        yield f"Not read, since not named like a table: {some(data.files_skipped)}."


def check_new_rows(folder: OutputFolder, data: DataMetrics) -> None:
    """Raises InputError if a log with no new events has gained rows that cannot be used."""
    if (latest := latest_round(folder)) is None:
        return
    before = latest.data
    causes = [
        f"{rows - before.rejected_because.get(why, 0):,} where {why}"
        for why, rows in data.rejected_because.items()
        if rows > before.rejected_because.get(why, 0)
    ]
    if data.rows_without_id > before.rows_without_id:
        causes.append(f"{data.rows_without_id - before.rows_without_id:,} {NO_ID}")
    faulty = [path for path in data.files_faulty if path not in before.files_faulty]
    # Rows that another release or other settings counted otherwise have not arrived.
    if data.rows_read != before.rows_read and (causes or faulty):
        where = [f"They are in {faulty[-1]}"] if faulty else []
        where += [f"Rejected rows are listed in {data.rejected_in}"] if data.rejected_in else []
        raise InputError("\n  ".join(["new rows arrived, and none can be used:", *causes, *where]))


def conclude(folder: OutputFolder, config: Config, metrics: Metrics) -> Metrics:
    """Records `metrics` and prunes `folder`. Every round that reaches a verdict ends here."""
    recorded = record_round(folder, metrics)
    prune(folder, config.output.keep_versions)
    return recorded


def record_unchanged(folder: OutputFolder, config: Config, data: DataMetrics) -> Metrics:
    reason = "The log has no new events. To train again all the same, use --cold."
    if data.refused:
        reason += " The events of refused rounds stay left out."
    reason = " ".join([reason, *_notes(data)])
    metrics = Metrics(verdict="unchanged", reason=reason, settings=config.digest, data=data)
    return conclude(folder, config, metrics)


def quick_verdict(
    folder: OutputFolder, config: Config, found: Found, items: Items, cold: bool
) -> Metrics | None:
    """Records a verdict of `held` or `unchanged`, if that is clear without running any step.

    Args:
      folder: the output folder.
      config: the round's settings.
      found: the log's files.
      items: the items table.
      cold: whether the user asked for a cold start, which rules out `unchanged`.

    Returns:
      The recorded figures, or None if the round has to run.
    """
    latest, serving = latest_round(folder), folder.now_serving().model_id
    if latest is None:
        return None
    now = {"files_parsed": 0, "new_events": 0, "files_skipped": found.skipped[:MAX_NAMED_FILES]}
    data = latest.data.model_copy(update=now)
    if reason := why_held(folder):
        metrics = Metrics(verdict="held", reason=reason, settings=config.digest, data=data)
        return conclude(folder, config, metrics)
    is_as_before = (latest.settings, latest.serving.model_id) == (config.digest, serving)
    if cold or latest.restored or not serving or not is_as_before or latest.verdict == "held":
        return None
    if FileCache(folder.cache, config).known_contents(found.paths) != data.contents:
        return None
    if items.digest != data.items:
        return None
    return record_unchanged(folder, config, data)
