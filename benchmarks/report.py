"""The results as Markdown tables."""

from collections.abc import Callable
from statistics import mean
from typing import Any

from benchmarks.accuracy.retraining import RANKERS
from benchmarks.report_parts import (
    Rows,
    ceiling_table,
    intent_table,
    loop_table,
    off_policy_tables,
    protocol_table,
    rows_of,
    serving_tables,
    surprise_table,
)


def tables(results: dict[str, Any]) -> str:
    found = [_figures(results[part]) for part in ("ingest", "catalogue") if part in results]
    if "accuracy" in results:
        found += [_accuracy(results["accuracy"]), _steps(results["accuracy"])]
        if "ablation" in results:
            found.append(_ablation(results))
    others: list[tuple[str, Callable[[Any], Rows]]] = [
        *(("speed", _speed), ("replay", _replay), ("replay", _replay_cost), ("growth", _growth)),
        *(("scale", _columns), ("formats", _formats), ("memory_accuracy", _by_setting)),
        *(("ceiling", ceiling_table), ("intents", intent_table)),
    ]
    for part, table in others:
        if part in results:
            found.append(table(results[part]))
    found += [
        rows_of(results[p])
        for p in ("tastes", "boosted", "new_items", "placements")
        if p in results
    ]
    found += [rows_of({name: own}) for name, own in results.get("server", {}).items()]
    if "totals" in results.get("soak", {}):
        found.append(rows_of({"soak": results["soak"]["totals"]}))
    found += [rows_of({name: own}) for name, own in results.get("feedback", {}).items()]
    if "enjoyment" in results:
        found.append(loop_table(results["enjoyment"]["variants"]))
    if "off_policy" in results:
        found += off_policy_tables(results["off_policy"])
    if latents := results.get("latents"):
        found += [rows_of({"probe": latents["probe"]}), surprise_table(latents["surprise"])]
    if "serving" in results:
        found += serving_tables(results["serving"])
    found += [protocol_table(*log) for log in results.get("protocol", {}).items()]
    if "memory_speed" in results:
        rates = dict(results["memory_speed"])
        found += [_columns(rates.pop("robot")), _columns(rates)]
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
    defaults = (f"{_mean(results['accuracy'][name]['runs'], 'ndcg'):.4f}" for name in tasks)
    return _by_setting(tasks, ("the defaults", *defaults))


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


def _replay(hours: dict[str, Any]) -> Rows:
    yield "beside", "hours", "its NDCG@10", "warm rounds'", "hours won by warm rounds"
    for name, label in list(RANKERS.items())[1:]:
        warm, rival = _pairs(hours, name)
        won = sum(one["ndcg"] > other["ndcg"] for one, other in zip(warm, rival, strict=True))
        scores = (f"{_mean(runs, 'ndcg'):.4f}" for runs in (rival, warm))
        yield label, str(len(warm)), *scores, str(won)


def _replay_cost(hours: dict[str, Any]) -> Rows:
    yield "", "training", "round"
    for name, runs in zip(("warm", "cold"), _pairs(hours, "cold"), strict=True):
        yield RANKERS[name], *(f"{_mean(runs, time):.1f} s" for time in ("seconds", "wall_seconds"))


def _pairs(hours: dict[str, Any], rival: str) -> list[list[dict[str, float]]]:
    return [[hour[name] for hour in hours.values()] for name in ("warm", rival)]


def _growth(logs: dict[str, Any]) -> Rows:
    yield "one more hour after", *logs
    rounds = [log["rounds"] for log in logs.values()]
    yield "rows before", *(f"{log['rows']:,}" for log in logs.values())
    yield "published", *(str(sum(run["verdict"] == "published" for run in runs)) for runs in rounds)
    for step in rounds[0][0]["seconds"]:
        yield step, *(f"{_mean([run['seconds'] for run in runs], step):.1f} s" for runs in rounds)
    yield "the whole command", *(f"{_mean(runs, 'wall_seconds'):.1f} s" for runs in rounds)
    yield "with nothing new", *(f"{log['unchanged_seconds']:.1f} s" for log in logs.values())


def _columns(columns: dict[str, dict[str, float]]) -> Rows:
    yield "", *columns
    for name in next(iter(columns.values())):
        yield name, *(f"{column[name]:,.1f}" for column in columns.values())


def _formats(seconds: dict[str, float]) -> Rows:
    yield "a million rows of", "seconds", "times the first"
    for name, taken in seconds.items():
        yield name, f"{taken:.2f}", f"{taken / next(iter(seconds.values())):.1f}"


def _by_setting(tasks: dict[str, Any], *first: tuple[str, ...]) -> Rows:
    yield "NDCG@10 with", *tasks
    yield from first
    for setting in next(iter(tasks.values())):
        yield f"`{setting}`", *(f"{runs[setting]['ndcg']:.4f}" for runs in tasks.values())
