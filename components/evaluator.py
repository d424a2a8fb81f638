"""Evaluator: scores an export on held-out cases, through its signatures, beside the baselines."""

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Model, ModelEvaluation
from tfx.utils.path_utils import serving_model_dir

from intentrec.components.evaluation.scoring import score
from intentrec.components.events.catalogs import read_catalog
from intentrec.components.examples.cases import read_cases
from intentrec.components.runtime import files
from intentrec.components.runtime.artifacts import Cases, ItemCatalog
from intentrec.schemas.folder import Start


@component
def Evaluator(
    incumbent: InputArtifact[Model],
    model: InputArtifact[Model],
    cases: InputArtifact[Cases],
    catalog: InputArtifact[ItemCatalog],
    evaluation: OutputArtifact[ModelEvaluation],
) -> None:
    """Measures the Trainer's model for the report. It decides nothing: that is the Gate's job.

    Args:
      incumbent: input. Incumbent's `model`. In a warm round the serving version is scored too.
      model: input. The Trainer's model, which has learned nothing of the tail.
      cases: input. Behaviour's `test_cases`.
      catalog: input. The catalogue as of the cutoff, from which the baselines rank.
      evaluation: output. An `Evaluation`, and the `PerUser` figures that comparisons pair.
    """
    start = files.read_record(incumbent.uri, Start)
    # The incumbent has already learned most of a cold round's tail, so it is left out there.
    baseline = start.export if start.warm else None
    found = score(
        serving_model_dir(model.uri), read_cases(cases.uri), read_catalog(catalog.uri), baseline
    )
    files.write_record(evaluation.uri, found.evaluation)
    files.write_record(evaluation.uri, found.per_user())
