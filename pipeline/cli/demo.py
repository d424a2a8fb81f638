"""The demo's log, and a look at what the model that was trained on it recommends."""

import argparse
from collections.abc import Callable

import pandas as pd
import pyarrow as pa

from intentrec.components.output.folder import OutputFolder
from intentrec.components.runtime import files
from intentrec.pipeline.cli.run import print_round
from intentrec.pipeline.cli.shared import progress_in
from intentrec.pipeline.experiments.simulator import simulate
from intentrec.pipeline.rounds import run_round
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.metrics import Metrics

_LOG = "simulated-log.csv"
_RECENT = 5


def demo_command(options: argparse.Namespace) -> int:
    with progress_in(options.out) as on_step:
        metrics, recommendations = run_demo(options.out, on_step)
    status = print_round(metrics, options.out)
    print(f"\n{recommendations}")
    return status


def run_demo(out: str, on_step: Callable[[str], None]) -> tuple[Metrics, str]:
    """Runs a round on a simulated log in `out`. Returns its figures and some recommendations."""
    folder, path, log = OutputFolder(out), files.join(out, _LOG), simulate()
    if folder.versions() and not files.exists(path):
        raise InputError(
            f"{out} serves a real model. Give the demo a folder of its own with --out."
        )
    files.write_text(path, log.to_csv(index=False))
    metrics = run_round(Config(logs=path), out, on_step)
    version = metrics.serving.version
    return metrics, _describe_recommendations(folder.version_path(version), log) if version else ""


def _describe_recommendations(export: str, log: pd.DataFrame) -> str:
    """Shows, for each hidden intent, the recommendations to a user midway through such a visit."""
    from intentrec.components.serving.exported import Export  # It loads TensorFlow.

    is_settled = log.groupby(["user_id", "intent"]).timestamp.diff(4) < 20 * 60_000
    latest = log[is_settled].groupby("intent").tail(1)
    histories = [
        log[(log.user_id == now.user_id) & (log.timestamp <= now.timestamp)]
        for now in latest.itertuples()
    ]
    requests = {
        "user_id": latest.user_id,
        "request_time": latest.timestamp + 30_000,
        "context_device": latest.device,
        "item_ids": [history.item_id.tolist() for history in histories],
        "event_types": [history.event_type.tolist() for history in histories],
        "timestamps": [history.timestamp.tolist() for history in histories],
    }
    rankings = Export(export).rank(pa.table(requests))
    return "\n\n".join(
        f"{now.user_id}, whose hidden intent is {now.intent}\n"
        f"  just did:     {', '.join(history.item_id.tail(_RECENT).replace('', '(search)'))}\n"
        f"  recommended:  {', '.join(ranking[:_RECENT])}"
        for now, history, ranking in zip(latest.itertuples(), histories, rankings, strict=True)
    )
