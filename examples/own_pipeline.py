"""Our components in a TFX pipeline of your own, behind a stock ExampleGen.

Usage: python examples/own_pipeline.py FOLDER_OF_CSV_FILES WORK
The model is published to WORK/out.
"""

import sys
from pathlib import Path

from tfx import v1 as tfx

from intentrec.pipeline.graph import build_steps
from intentrec.schemas.config import Config

logs, work = (Path(argument).resolve() for argument in sys.argv[1:])
example_gen = tfx.components.CsvExampleGen(input_base=str(logs))
steps = build_steps(
    Config(logs=str(logs)), str(work / "out"), examples=example_gen.outputs["examples"]
)

pipeline = tfx.dsl.Pipeline(
    "our-recommender",
    str(work / "artifacts"),
    components=[example_gen, *steps],
    metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
        str(work / "metadata.sqlite")
    ),
    beam_pipeline_args=["--runner=FnApiRunner"],  # Beam's default runner downloads a binary.
)
tfx.orchestration.LocalDagRunner().run(pipeline)
