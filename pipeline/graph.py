"""The graph of a round. It knows nothing of the runner that will execute it."""

from collections.abc import Sequence

from tfx.components import ExampleValidator, StatisticsGen, Trainer
from tfx.components.distribution_validator.component import DistributionValidator
from tfx.dsl.components.base.base_node import BaseNode
from tfx.orchestration.pipeline import Pipeline
from tfx.proto import trainer_pb2

from intentrec.components.behaviour import Behaviour
from intentrec.components.catalog import Catalog
from intentrec.components.drift import EVENTS_SPLIT, validator_config
from intentrec.components.evaluator import Evaluator
from intentrec.components.gate import Gate
from intentrec.components.incumbent import Incumbent
from intentrec.components.ingest import Ingest
from intentrec.components.pusher import Pusher
from intentrec.components.split import Split
from intentrec.schemas.config import Config


def build_pipeline(
    config: Config, out: str, root: str, beam_args: Sequence[str] = (), cold: bool = False
) -> Pipeline:
    """One round that publishes to `out`, and keeps its artifacts under `root`."""
    return Pipeline(
        "intentrec",
        root,
        components=build_steps(config, out, cold),
        beam_pipeline_args=list(beam_args),
    )


def build_steps(config: Config, out: str, cold: bool = False) -> list[BaseNode]:
    settings = config.model_dump_json()
    incumbent = Incumbent(config=settings, out=out, cold=int(cold))
    start, baseline = incumbent.outputs["model"], incumbent.outputs["statistics"]
    ingest = Ingest(config=settings, out=out, incumbent=start)
    events = ingest.outputs["events"]
    split = Split(config=settings, out=out, incumbent=start, events=events)
    plan = split.outputs["plan"]
    catalog = Catalog(events=events, plan=plan)
    at_cutoff, at_end = catalog.outputs["at_cutoff"], catalog.outputs["at_end"]
    behaviour = Behaviour(
        config=settings, events=events, plan=plan, at_cutoff=at_cutoff, at_end=at_end
    )
    statistics = StatisticsGen(examples=behaviour.outputs["sample"])
    validator = ExampleValidator(
        statistics=statistics.outputs["statistics"],
        schema=behaviour.outputs["schema"],
        exclude_splits=[EVENTS_SPLIT],
    )
    drift = DistributionValidator(
        statistics.outputs["statistics"], baseline, validator_config(config.context)
    )
    trainer = Trainer(
        run_fn="intentrec.components.trainer.train",
        examples=behaviour.outputs["examples"],
        transform_graph=at_cutoff,
        base_model=start,
        custom_config={"config": settings},
    )
    trainer.add_upstream_nodes([validator, drift])  # Checks first, since they are quick.
    evaluator = Evaluator(
        incumbent=start,
        model=trainer.outputs["model"],
        cases=behaviour.outputs["test_cases"],
        catalog=at_cutoff,
    )
    catch_up = Trainer(
        run_fn="intentrec.components.trainer.catch_up",
        examples=behaviour.outputs["fresh_examples"],
        transform_graph=at_end,
        base_model=trainer.outputs["model"],
        eval_args=trainer_pb2.EvalArgs(splits=["train"]),  # Not read, but it must exist.
        custom_config={"config": settings},
    ).with_id("CatchUp")
    gate = Gate(
        config=settings,
        incumbent=start,
        events=events,
        plan=plan,
        model=catch_up.outputs["model"],
        cases=behaviour.outputs["gate_cases"],
        catalog=at_end,
        anomalies=validator.outputs["anomalies"],
        drift=drift.outputs["anomalies"],
        statistics=statistics.outputs["statistics"],
        baseline=baseline,
    )
    pusher = Pusher(
        config=settings,
        out=out,
        incumbent=start,
        events=events,
        plan=plan,
        statistics=statistics.outputs["statistics"],
        trained=trainer.outputs["model"],
        evaluation=evaluator.outputs["evaluation"],
        model=catch_up.outputs["model"],
        blessing=gate.outputs["blessing"],
    )
    return [
        incumbent,
        ingest,
        split,
        catalog,
        behaviour,
        statistics,
        validator,
        drift,
        trainer,
        evaluator,
        catch_up,
        gate,
        pusher,
    ]
