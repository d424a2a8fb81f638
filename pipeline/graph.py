"""The graph of a round. It knows nothing of the runner that will execute it."""

from collections.abc import Callable

from tfx.components import ExampleValidator, StatisticsGen, Trainer
from tfx.components.distribution_validator.component import DistributionValidator
from tfx.dsl.components.base.base_node import BaseNode
from tfx.orchestration.pipeline import Pipeline
from tfx.proto import trainer_pb2
from tfx.types.channel import BaseChannel

from intentrec.components.behaviour import Behaviour
from intentrec.components.catalog import Catalog
from intentrec.components.evaluation.drift import EVENTS_SPLIT, validator_config
from intentrec.components.evaluator import Evaluator
from intentrec.components.gate import Gate
from intentrec.components.incumbent import Incumbent
from intentrec.components.ingest import Ingest
from intentrec.components.pusher import Pusher
from intentrec.components.report.component import Report
from intentrec.components.split import Split
from intentrec.components.topics import Topics
from intentrec.components.trainer import catch_up, train
from intentrec.pipeline.runners.beam import LOCAL_ARGS, beam_args
from intentrec.schemas.config import Config


def build_pipeline(config: Config, out: str, root: str, cold: bool = False) -> Pipeline:
    """Returns one round as a TFX pipeline.

    Args:
      config: the settings.
      out: the output folder to publish to, as an absolute path or a URL.
      root: the folder for TFX's artifacts.
      cold: whether to train from scratch.
    """
    return Pipeline(
        "intentrec",
        root,
        components=build_steps(config, out, cold),
        beam_pipeline_args=beam_args(config.beam),
    )


class DataSteps:
    """The steps from the log to examples and held-out cases, which compared variants share.

    Args:
      config: the settings.
      out: the output folder, as an absolute path or a URL.
      cold: whether to train from scratch.
      examples: an ExampleGen's output, to read in place of `config.logs`.

    Attributes:
      steps: the components, in order.
      incumbent: the Incumbent component.
      behaviour: the Behaviour component.
      start: the channel of the model that the round starts from.
      events: the channel of the event table.
      plan: the channel of the split's plan.
      at_cutoff: the channel of the catalog as of the cutoff.
      at_end: the channel of the catalog as of the log's end.
    """

    def __init__(
        self, config: Config, out: str, cold: bool = False, examples: BaseChannel | None = None
    ) -> None:
        settings, self._out = config.model_dump_json(), out
        self.incumbent = Incumbent(config=settings, out=out, cold=int(cold))
        self.start = start = self.incumbent.outputs["model"]
        ingest = Ingest(config=settings, out=out, incumbent=start, examples=examples)
        self.events = ingest.outputs["events"]
        split = Split(config=settings, out=out, incumbent=start, events=self.events)
        self.plan = split.outputs["plan"]
        catalog, topics, self.behaviour = self.example_steps(config)
        self.at_cutoff, self.at_end = catalog.outputs["at_cutoff"], catalog.outputs["at_end"]
        self.steps = [self.incumbent, ingest, split, catalog, topics, self.behaviour]

    def example_steps(self, config: Config) -> tuple[BaseNode, BaseNode, BaseNode]:
        """Returns new Catalog, Topics and Behaviour steps, which read these events by `config`."""
        settings = config.model_dump_json()
        catalog = Catalog(config=settings, events=self.events, plan=self.plan)
        topics = Topics(config=settings, catalog=catalog.outputs["at_cutoff"])
        behaviour = Behaviour(
            config=settings,
            events=self.events,
            plan=self.plan,
            at_cutoff=catalog.outputs["at_cutoff"],
            at_end=catalog.outputs["at_end"],
            topics=topics.outputs["topics"],
        )
        return catalog, topics, behaviour

    def trainer(self, config: Config, behaviour: BaseNode) -> BaseNode:
        """Returns a Trainer with the settings `config`, for the `behaviour` step's examples."""
        return Trainer(
            run_fn=_path_of(train),
            examples=behaviour.outputs["examples"],
            base_model=self.start,
            custom_config={"config": config.model_dump_json(), "out": self._out},
        )

    def evaluator(self, trainer: BaseNode, behaviour: BaseNode) -> BaseNode:
        """Returns an Evaluator of the `trainer` step's model, on the `behaviour` step's cases."""
        return Evaluator(
            incumbent=self.start,
            model=trainer.outputs["model"],
            cases=behaviour.outputs["test_cases"],
            catalog=self.at_cutoff,
        )


def _path_of(run_fn: Callable[..., None]) -> str:
    return f"{run_fn.__module__}.{run_fn.__name__}"


def build_steps(
    config: Config, out: str, cold: bool = False, examples: BaseChannel | None = None
) -> list[BaseNode]:
    """A round's components, in order, for a TFX pipeline of your own.

    Args:
      config: the settings.
      out: the output folder, as an absolute path or a URL.
      cold: whether to train from scratch.
      examples: an ExampleGen's output, with one example for each event. All its splits are then
        the log, in place of `config.logs`.
    """
    data, settings = DataSteps(config, out, cold, examples), config.model_dump_json()
    start, events, plan, at_end = data.start, data.events, data.plan, data.at_end
    behaviour, baseline = data.behaviour, data.incumbent.outputs["statistics"]
    statistics = StatisticsGen(examples=behaviour.outputs["sample"])
    # The sample is small, so this step runs locally even if there is a cluster.
    statistics.with_beam_pipeline_args(LOCAL_ARGS)
    validator = ExampleValidator(
        statistics=statistics.outputs["statistics"],
        schema=behaviour.outputs["schema"],
        exclude_splits=[EVENTS_SPLIT],
    )
    drift = DistributionValidator(
        statistics.outputs["statistics"], baseline, validator_config(config.context)
    )
    trainer = data.trainer(config, behaviour)
    trainer.add_upstream_nodes([validator, drift])  # Run the checks first, since they are quick.
    evaluator = data.evaluator(trainer, behaviour)
    fresh = Trainer(
        run_fn=_path_of(catch_up),
        examples=behaviour.outputs["fresh_examples"],
        base_model=trainer.outputs["model"],
        # CatchUp evaluates nothing, but the stock Trainer requires a split that exists.
        eval_args=trainer_pb2.EvalArgs(splits=["train"]),
        custom_config={"config": settings, "out": out},
    ).with_id("CatchUp")
    gate = Gate(
        config=settings,
        incumbent=start,
        events=events,
        plan=plan,
        model=fresh.outputs["model"],
        cases=behaviour.outputs["gate_cases"],
        catalog=at_end,
        anomalies=validator.outputs["anomalies"],
        drift=drift.outputs["anomalies"],
        statistics=statistics.outputs["statistics"],
        baseline=baseline,
    )
    blessing = gate.outputs["blessing"]
    report = Report(
        config=settings,
        out=out,
        trained=trainer.outputs["model"],
        evaluation=evaluator.outputs["evaluation"],
        blessing=blessing,
    )
    pusher = Pusher(config=settings, out=out, blessing=blessing, report=report.outputs["page"])
    checks = [statistics, validator, drift]
    return [*data.steps, *checks, trainer, evaluator, fresh, gate, report, pusher]
