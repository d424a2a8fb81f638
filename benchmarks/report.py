"""The results as Markdown tables, and the plot of accuracy against training time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

from matplotlib.figure import Figure

Rows = Iterator[Sequence[str]]


def tables(results: dict[str, Any]) -> str:
    found = [_figures(results[part]) for part in ("ingest", "catalogue") if part in results]
    if "accuracy" in results:
        found += [_accuracy(results["accuracy"]), _steps(results["accuracy"])]
        found += [
            table(results)
            for part, table in (("ablation", _ablation), ("encoder", _encoder))
            if part in results
        ]
    if "speed" in results:
        found.append(_speed(results["speed"]))
    return "\n\n".join(map(_markdown, found))


def _markdown(rows: Rows) -> str:
    header = next(rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _mean(runs: list[dict[str, float]], name: str) -> float:
    return mean(run[name] for run in runs)


def _figures(figures: dict[str, float]) -> Rows:
    yield "figure", "value"
    for name, value in figures.items():
        yield name, f"{round(value, 1):,}"


def _accuracy(tasks: dict[str, Any]) -> Rows:
    yield "task", "NDCG@10", "range", "best rule", "novel NDCG@10", "best rule", "training", "round"
    for name, task in tasks.items():
        runs = task["runs"]
        scores = [run["ndcg"] for run in runs]
        best, novel = (
            max(rule[figure] for rule in task["rules"].values())
            for figure in ("ndcg", "novel_ndcg")
        )
        yield (
            name,
            f"{mean(scores):.4f}",
            f"{min(scores):.4f}–{max(scores):.4f}",
            f"{best:.4f}",
            f"{_mean(runs, 'novel_ndcg'):.4f}",
            f"{novel:.4f}",
            f"{_mean(runs, 'seconds'):.0f} s",
            f"{_mean(runs, 'wall_seconds'):.0f} s",
        )


def _steps(tasks: dict[str, Any]) -> Rows:
    yield "seconds", *tasks
    times = [[run["steps"] for run in task["runs"]] for task in tasks.values()]
    for step in times[0][0]:
        yield step, *(f"{_mean(runs, step):.1f}" for runs in times)


def _ablation(results: dict[str, Any]) -> Rows:
    tasks = results["ablation"]
    yield "NDCG@10 with", *tasks
    yield (
        "the defaults",
        *(f"{_mean(results['accuracy'][name]['runs'], 'ndcg'):.4f}" for name in tasks),
    )
    for setting in next(iter(tasks.values())):
        yield f"`{setting}`", *(f"{runs[setting]['ndcg']:.4f}" for runs in tasks.values())


def _encoder(results: dict[str, Any]) -> Rows:
    yield "task", "attention", "GRU"
    for name, gru in results["encoder"].items():
        both = (results["accuracy"][name]["runs"], [gru])
        yield (
            name,
            *(f"{_mean(runs, 'ndcg'):.4f} in {_mean(runs, 'seconds'):.0f} s" for runs in both),
        )


def _speed(tasks: dict[str, Any]) -> Rows:
    yield "task", "intentrec", "SASRec's best checkpoint", "SASRec trained for", "loss", "length"
    for name, task in tasks.items():
        best = max(task["peer"], key=lambda checkpoint: checkpoint["ndcg"])
        scores = (f"{run['ndcg']:.4f} in {run['seconds']:.0f} s" for run in (task["ours"], best))
        yield (
            name,
            *scores,
            f"{task['peer'][-1]['seconds']:.0f} s",
            task["loss"],
            str(task["length"]),
        )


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
