"""Incumbent: finds the version that serves. It takes the place of a Resolver."""

import json

from tensorflow_metadata.proto.v0 import statistics_pb2
from tfx.dsl.component.experimental.annotations import OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import ExampleStatistics, Model

from intentrec.components.evaluation.drift import EVENTS_SPLIT, statistics_path
from intentrec.components.output.folder import STATISTICS, OutputFolder
from intentrec.components.output.start import choose_start
from intentrec.components.runtime import files
from intentrec.schemas.config import Config


@component
def Incumbent(
    config: Parameter[str],
    out: Parameter[str],
    cold: Parameter[int],
    model: OutputArtifact[Model],
    statistics: OutputArtifact[ExampleStatistics],
) -> None:
    """Finds the version that serves, and decides whether the round can start warm from it.

    Args:
      config: the `Config`, as JSON.
      out: the output folder, as an absolute path or a URL.
      cold: 1 to train from scratch, or 0 to start warm where that is possible.
      model: output. A `Start` record, which holds no weights but points into the output folder.
      statistics: output. The statistics of the incumbent's newest events, against which drift is
        measured. They are empty if there is no incumbent.

    Raises:
      InputError: if a later release of intentrec wrote the output folder.
    """
    folder, settings = OutputFolder(out), Config.model_validate_json(config)
    start = choose_start(folder, settings, bool(cold))
    files.write_record(model.uri, start)
    statistics.split_names = json.dumps([EVENTS_SPLIT])
    if start.state:
        files.copy_file(files.join(start.state, STATISTICS), statistics_path(statistics.uri))
    else:  # DistributionValidator runs in a first round too, and needs statistics to read.
        empty = statistics_pb2.DatasetFeatureStatisticsList(datasets=[{}])
        files.write_bytes(statistics_path(statistics.uri), empty.SerializeToString())
