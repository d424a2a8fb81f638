"""Split: chooses the log's end, the cutoff before it, and the users to hold out."""

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Model

from intentrec.components.events.splitting import split
from intentrec.components.output.folder import OutputFolder
from intentrec.components.output.verdicts import describe_data, record_unchanged
from intentrec.components.runtime import files
from intentrec.components.runtime.artifacts import Events, Plan
from intentrec.schemas.config import Config
from intentrec.schemas.errors import Unchanged
from intentrec.schemas.folder import Start


@component
def Split(
    config: Parameter[str],
    out: Parameter[str],
    incumbent: InputArtifact[Model],
    events: InputArtifact[Events],
    plan: OutputArtifact[Plan],
) -> None:
    settings, start = Config.model_validate_json(config), files.read_record(incumbent.uri, Start)
    chosen = split(events.uri, settings, start.warm)
    files.write_record(plan.uri, chosen)
    data = describe_data(events.uri, chosen)
    if (
        start.warm
        and start.incumbent
        and not chosen.new_events
        and start.incumbent.items == data.items
    ):
        raise Unchanged(record_unchanged(OutputFolder(out), settings, data).reason)
