"""Gate: scores the model that would ship on events that it has not learned, and decides."""

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import (
    ExampleAnomalies,
    ExampleStatistics,
    Model,
    ModelBlessing,
)
from tfx.utils.path_utils import serving_model_dir

from intentrec.components.evaluation.blame import blamed_span
from intentrec.components.evaluation.decision import Evidence, decide
from intentrec.components.evaluation.drift import (
    describe_drift,
    describe_new_types,
    read_anomalies,
    statistics_path,
)
from intentrec.components.evaluation.scoring import score
from intentrec.components.events.catalogs import read_catalog
from intentrec.components.examples.cases import read_cases
from intentrec.components.runtime import files
from intentrec.components.runtime.artifacts import Cases, Events, ItemCatalog, Plan
from intentrec.models.losses.objectives import objective_of
from intentrec.schemas.config import Config
from intentrec.schemas.events import LogSummary
from intentrec.schemas.folder import Candidate, Start
from intentrec.schemas.split import SplitPlan


@component
def Gate(
    config: Parameter[str],
    incumbent: InputArtifact[Model],
    events: InputArtifact[Events],
    plan: InputArtifact[Plan],
    model: InputArtifact[Model],
    cases: InputArtifact[Cases],
    catalog: InputArtifact[ItemCatalog],
    anomalies: InputArtifact[ExampleAnomalies],
    drift: InputArtifact[ExampleAnomalies],
    statistics: InputArtifact[ExampleStatistics],
    baseline: InputArtifact[ExampleStatistics],
    blessing: OutputArtifact[ModelBlessing],
) -> None:
    """Decides whether CatchUp's model may be published.

    A refusal raises nothing here. It is recorded in `blessing`, and the Pusher acts on it.

    Args:
      config: the `Config`, as JSON.
      incumbent: input. Incumbent's `model`, which says how the round starts.
      events: input. The event table, from Ingest.
      plan: input. The `SplitPlan`, from Split.
      model: input. CatchUp's model, which is the one that would ship.
      cases: input. Behaviour's `gate_cases`.
      catalog: input. The catalogue as of the log's end, from which the baselines rank.
      anomalies: input. ExampleValidator's findings. Any in the `train` split refuse the model,
        unless the Gate is turned off.
      drift: input. DistributionValidator's findings, which are reported but refuse nothing.
      statistics: input. StatisticsGen's statistics of this round.
      baseline: input. The same statistics of the incumbent's round, from Incumbent.
      blessing: output. A `GateResult` and the `Candidate` that it judges. Its custom property
        `blessed` is 1 or 0.
    """
    start, summary = (
        files.read_record(incumbent.uri, Start),
        files.read_record(events.uri, LogSummary),
    )
    split, settings = files.read_record(plan.uri, SplitPlan), Config.model_validate_json(config)
    objective = objective_of(settings.model, summary.has_logging_policy)
    faults = read_anomalies(anomalies.uri, "Split-train").anomaly_info
    evidence = Evidence(
        by_return=objective.judged_by == "return",
        findings=score(
            serving_model_dir(model.uri),
            read_cases(cases.uri),
            read_catalog(catalog.uri),
            start.export,
        ),
        faults=[f"{name}: {fault.description}" for name, fault in sorted(faults.items())],
        recent_ndcg=start.recent_ndcg,
        recent_leads=start.recent_leads,
        is_warm=start.warm,
        is_trial=start.is_trial,
        missing_rewards=0
        if split.new_rewarded
        else split.new_rewardable * split.old_rewarded_share,
    )
    if start.incumbent:
        evidence.refusals = sum(r.incumbent == start.incumbent.model_id for r in summary.refused)
        evidence.drift = describe_drift(drift.uri, statistics.uri, baseline.uri)
        evidence.drift += describe_new_types(summary.rewards, start.incumbent.rewards)
    result = decide(evidence, settings.gate)
    if not result.passed:
        result.blamed = blamed_span(events.uri, split, start, settings.behaviour)
    files.write_record(blessing.uri, result)
    candidate = Candidate(
        model=model.uri,
        events=events.uri,
        cases=cases.uri,
        statistics=statistics_path(statistics.uri),
        start=start,
        plan=split,
    )
    files.write_record(blessing.uri, candidate)
    # Stock TFX components read this property.
    blessing.set_int_custom_property("blessed", int(result.passed))
