"""The plots of docs/benchmarks.md."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.accuracy.retraining import RANKERS


def draw_speed(tasks: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(3.4 * len(tasks), 3.2), layout="constrained")
    panels = figure.subplots(1, len(tasks), squeeze=False)[0]
    for axes, (name, task) in zip(panels, tasks.items(), strict=True):
        ours, peer = task["ours"], task["peer"]
        axes.plot(ours["seconds"], ours["ndcg"], "*", markersize=14, label="intentrec")
        axes.plot(
            [c["seconds"] for c in peer], [c["ndcg"] for c in peer], "o-", label="RecTools SASRec"
        )
        axes.axhline(ours["ndcg"], linestyle=":", linewidth=1)
        axes.set(
            title=name, xlabel="seconds of training", xlim=(0, None), ylim=(0, ours["ndcg"] * 1.15)
        )
    panels[0].set_ylabel("NDCG@10")
    panels[0].legend(loc="center right")
    figure.savefig(path, dpi=110)


def draw_replay(hours: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(10.2, 3.4), layout="constrained")
    accuracy, seconds = figure.subplots(1, 2, width_ratios=(3, 2))
    for name, label in RANKERS.items():
        runs = {int(hour): scores[name] for hour, scores in hours.items()}
        accuracy.plot(list(runs), [run["ndcg"] for run in runs.values()], ".-", label=label)
        if name in ("warm", "cold"):
            seconds.plot(list(runs), [run["seconds"] for run in runs.values()], ".-")
    accuracy.set(xlabel="hours in the log", ylabel="NDCG@10 on the next hour", ylim=(0, None))
    seconds.set(xlabel="hours in the log", ylabel="seconds of training", ylim=(0, None))
    seconds.locator_params(axis="x", nbins=5, integer=True)
    figure.legend(loc="outside upper center", ncols=len(RANKERS))
    figure.savefig(path, dpi=110)


def draw_diversity(tasks: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(4.2 * len(tasks), 3.2), layout="constrained")
    panels = figure.subplots(1, len(tasks), squeeze=False)[0]
    for axes, (name, curves) in zip(panels, tasks.items(), strict=True):
        for label, points in curves.items():
            axes.plot(
                *([p[key] for p in points] for key in ("categories", "ndcg")), ".-", label=label
            )
        axes.set(title=name, xlabel="categories in the top ten", ylabel="NDCG@10")
    panels[0].legend()
    figure.savefig(path, dpi=110)
