"""The rows of the tables about corrections, experiments and serving."""

from collections.abc import Iterator, Sequence
from typing import Any

from scipy import stats

from intentrec.models.metrics.surprise import COMPARISONS

type Rows = Iterator[Sequence[str]]


def _interval(values: Sequence[float], style: str) -> str:
    mean, low, high = (format(value, style) for value in values)
    return f"{mean} ({low} to {high})"


def _cell(figure: dict[str, Any] | None, mean: str, difference: str) -> str:
    if figure is None:
        return ""
    found = figure["difference"]
    return _interval(list(found.values()), difference) if found else format(figure["mean"], mean)


def off_policy_tables(found: dict[str, Any]) -> list[Rows]:
    coverage = found["coverage"]
    beside = [
        (name, *(_interval(values, ".5f") for values in both.values()))
        for name, both in found["obd"].items()
    ]
    return [
        iter([("", *coverage), ("covered", *(f"{share:.1%}" for share in coverage.values()))]),
        iter([("estimate", "intentrec", "Open Bandit Pipeline"), *beside]),
    ]


def loop_table(variants: list[dict[str, Any]]) -> Rows:
    yield "per user", *(f"`{variant['name']}`" for variant in variants)
    for name in variants[0]["figures"]:
        if not name.endswith("all days"):
            yield name, *(_cell(v["figures"][name], ".2f", "+.1%") for v in variants)


def rows_of(found: dict[str, dict[str, float]]) -> Rows:
    """A row for each name in `found`, with its figures as the columns."""
    yield "", *next(iter(found.values()))
    for name, figures in found.items():
        yield name, *(f"{value:.4g}" for value in figures.values())


def ceiling_table(found: dict[str, Any]) -> Rows:
    """`found` has every variant's figures, once for each control."""
    yield "", "click rate", *(f"beside `{control}`" for control in found)
    cells = [{v["name"]: v["figures"]["click rate"] for v in own} for own in found.values()]
    for name, figure in cells[0].items():
        differences = (
            _cell(own[name] if own[name]["difference"] else None, "", "+.1%") for own in cells
        )
        yield name, f"{figure['mean']:.4f}", *differences


def intent_table(tasks: dict[str, Any]) -> Rows:
    yield "NDCG@10", "slice", "`none`", "the default's gain"
    for task, variants in tasks.items():
        for name in variants[0]["figures"]:
            yield task, name, *(_cell(v["figures"][name], ".4f", "+.4f") for v in variants)


def surprise_table(variants: list[dict[str, Any]]) -> Rows:
    yield "KL on trivago", *(f"`{variant['name']}`" for variant in variants)
    for kinds in COMPARISONS.values():
        cells = []
        for variant in variants:
            one, other = (variant["figures"][f"KL, {kind}"] for kind in kinds)
            low, high = stats.ttest_rel(one["by_seed"], other["by_seed"]).confidence_interval()
            means = f"{one['mean']:.2f} against {other['mean']:.2f}"
            cells.append(f"{means} ({low:+.2f} to {high:+.2f})")
        yield " against ".join(kinds), *cells


def serving_tables(sizes: dict[str, Any]) -> list[Rows]:
    def speed() -> Rows:
        yield "items", "system", "p50 ms", "p99 ms", "per s, batch 1", "batch 64", "load s", "MB"
        styles = {"p50_ms": ".2f", "p99_ms": ".1f", "per_second_1": ",.0f", "per_second_64": ",.0f"}
        styles |= {"load_seconds": ".1f", "megabytes": ",.0f"}
        for items, found in sizes.items():
            for system, figures in found["systems"].items():
                cells = [format(figures[name], style) for name, style in styles.items()]
                if system == "ScaNN":  # It loads into memory that its building has freed.
                    cells[-1] = ""
                yield items, system, *cells

    def recall() -> Rows:
        yield "items", "partitions", "scanned", "index recall", "reply recall", "ScaNN's recall"
        for items, found in sizes.items():
            index = found["index"]
            recalls = (
                index["index recall"],
                index["reply recall"],
                found["systems"]["ScaNN"]["recall"],
            )
            yield (
                items,
                f"{index['partitions']:,}",
                f"{index['scanned']:,}",
                *(f"{r:.3f}" for r in recalls),
            )

    return [speed(), recall()]


def protocol_table(log: str, models: dict[str, Any]) -> Rows:
    yield log, "Recall@20", "range", "AUC", "category Recall@20", "category AUC"
    for name, model in models.items():
        recall = [run["recall"] for run in model["runs"]]
        means = [
            f"{sum(run[figure] for run in model['runs']) / len(recall):.3f}"
            for figure in ("recall", "auc", "category_recall", "category_auc")
        ]
        yield name, means[0], f"{min(recall):.3f}–{max(recall):.3f}", *means[1:]
