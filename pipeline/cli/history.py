"""An output folder's rounds and versions, for people and for scripts."""

import argparse
import json

import pandas as pd

from intentrec.components.output.folder import OutputFolder
from intentrec.components.output.history import read_round, round_numbers
from intentrec.components.output.versions import restorable_versions, why_held
from intentrec.pipeline.cli.shared import DONE, folder_of
from intentrec.schemas.events import TIME_FORMAT
from intentrec.schemas.metrics import AT, Metrics

_TIME = TIME_FORMAT.removesuffix(" UTC")


def history_command(options: argparse.Namespace) -> int:
    print((history_as_json if options.json else history_as_text)(folder_of(options)))
    return DONE


def history_as_json(folder: OutputFolder) -> str:
    hold = folder.hold()
    found = {
        "rounds": [metrics.model_dump(mode="json") for metrics in _rounds(folder)],
        "serving": folder.now_serving().model_dump(mode="json"),
        "hold": hold and hold.model_dump(mode="json"),
        "versions": [
            folder.describe_version(version).model_dump(mode="json")
            for version in restorable_versions(folder)
        ],
    }
    return json.dumps(found, indent=2)


def history_as_text(folder: OutputFolder) -> str:
    rounds, serving = _rounds(folder), folder.now_serving()
    lines = [pd.DataFrame(map(_row, rounds)).to_string(index=False), ""] if rounds else []
    refusals = [metrics for metrics in rounds if metrics.verdict == "refused"]
    lines += [f"Round {metrics.round} was refused. {metrics.reason}" for metrics in refusals[-3:]]
    trained_in = {metrics.model_id: metrics.round for metrics in rounds}
    models = restorable_versions(folder)
    named = {
        version: f"{version} (round {trained_in[model]})" if model in trained_in else str(version)
        for version, model in models.items()
    }
    if serving.version is None:
        lines.append("Nothing serves yet.")
    else:
        lines.append(f"Serving: version {named.pop(serving.version, serving.version)}")
    if named:
        lines.append(f"Also kept: {', '.join(named.values())}")
    if reason := why_held(folder):
        lines.append(reason)
    return "\n".join(lines)


def _rounds(folder: OutputFolder) -> list[Metrics]:
    folder.require_rounds()
    return [read_round(folder, number) for number in round_numbers(folder)]


def _row(metrics: Metrics) -> dict[str, object]:
    accuracy = metrics.gate.evaluation.accuracy if metrics.gate else {}
    ndcg = {name: f"{figures.ndcg:.4f}" for name, figures in accuracy.items()}
    return {
        "round": metrics.round,
        "finished (UTC)": f"{metrics.finished_at:{_TIME}}",
        "newest event": f"{metrics.data.newest_event:{_TIME}}",
        "new events": f"{metrics.data.new_events:,}",
        "start": metrics.start or "",
        f"NDCG@{AT}": ndcg.get("model", ""),
        "incumbent": ndcg.get("incumbent", ""),
        "verdict": metrics.verdict,
        "serving": metrics.serving.version or "",
    }
