"""Our data steps beside stock CsvExampleGen, on all of Globo's raw files."""

import gzip
import shutil
from pathlib import Path
from typing import Any

from tfx.components import CsvExampleGen
from tfx.dsl.components.base.base_node import BaseNode
from tfx.orchestration.pipeline import Pipeline

from intentrec.components.output.verdicts import describe_data
from intentrec.components.runtime import files
from intentrec.pipeline.graph import DataSteps
from intentrec.pipeline.runners.beam import LOCAL_ARGS
from intentrec.pipeline.runners.local import run_steps
from intentrec.schemas.config import Config
from intentrec.schemas.split import SplitPlan

COLUMNS = {"item_id": "click_article_id", "timestamp": "click_timestamp"}
STOCK_STRIDE = 8  # Stock TFX reads every eighth file. Its fixed cost is measured and taken off.


def _time(steps: list[BaseNode], root: Path) -> dict[str, float]:
    shutil.rmtree(root, ignore_errors=True)
    seconds: dict[str, float] = {}
    pipeline = Pipeline("ingest", str(root), components=steps, beam_pipeline_args=list(LOCAL_ARGS))
    run_steps(pipeline, str(root), seconds, lambda step: None)
    return seconds


def time_data_steps(config: Config, root: Path) -> dict[str, float]:
    """Runs a first round as far as Behaviour."""
    return _time(DataSteps(config, str(root / "out")).steps, root)


def _time_stock(paths: list[Path], work: Path) -> tuple[int, float]:
    """Rows and seconds. The files are unpacked for it first, untimed."""
    folder = work / "stock-input"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    rows = 0
    for path in paths:
        text = gzip.decompress(path.read_bytes())
        (folder / path.stem).write_bytes(text)
        rows += len(text.splitlines()) - 1
    return rows, _time([CsvExampleGen(input_base=str(folder))], work / "stock")["CsvExampleGen"]


def run_ingest(data: Path, work: Path) -> dict[str, Any]:
    paths = sorted((data / "globo").glob("*.csv.gz"))
    few_rows, fixed = _time_stock(
        [min(paths, key=lambda path: abs(path.stat().st_size - 500))], work
    )
    rows, seconds = _time_stock(paths[::STOCK_STRIDE], work)
    stock_rate = (rows - few_rows) / (seconds - fixed)

    config, root = Config(logs=str(data / "globo"), columns=COLUMNS), work / "ours"
    steps = time_data_steps(config, root)
    [events], [plan] = root.glob("Ingest/events/*"), root.glob("Split/plan/*")
    counts = describe_data(str(events), files.read_record(str(plan), SplitPlan))
    rate = counts.rows_read / sum(steps.values())
    return {
        "files": counts.files,
        **{name: value for name, value in counts if name.startswith("rows_")},
        **steps,
        "rows_per_second": rate,
        "stock_rows_per_second": stock_rate,
        "ratio": rate / stock_rate,
    }
