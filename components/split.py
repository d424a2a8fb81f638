"""Split: chooses the log's end, the cutoff before it, and the users to hold out."""

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Model

from intentrec.components.events.splitting import split
from intentrec.components.output.folder import OutputFolder
from intentrec.components.output.history import latest_round
from intentrec.components.output.verdicts import check_new_rows, describe_data, record_unchanged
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
    """Plans which events are learned, and which are held out for testing.

    Args:
      config: the `Config`, as JSON.
      out: the output folder, in which the verdict is recorded if nothing is new.
      incumbent: input. Incumbent's `model`, which says how the round starts.
      events: input. The event table, from Ingest.
      plan: output. The `SplitPlan`.

    Raises:
      InputError: if the log is too small to split, `split.cutoff` lies outside it, no event
        before the cutoff earns a reward, or new rows arrived and none can be used.
      Unchanged: if a warm round has no new events and the items table has not changed.
    """
    settings, start = Config.model_validate_json(config), files.read_record(incumbent.uri, Start)
    chosen = split(events.uri, settings, start.warm, start.is_unjudged, start.is_trial)
    files.write_record(plan.uri, chosen)
    data = describe_data(events.uri, chosen)
    if start.warm and start.incumbent and not chosen.new_events:
        check_new_rows(OutputFolder(out), data)
        latest = latest_round(OutputFolder(out))
        # A surge counts as one user, whose few events may have to wait. It is news all the same.
        has_surge = latest and data.rows_in_surge > latest.data.rows_in_surge
        if start.incumbent.items == data.items and not has_surge:
            raise Unchanged(record_unchanged(OutputFolder(out), settings, data).reason)
