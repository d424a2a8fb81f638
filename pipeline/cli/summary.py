"""A round's result as text for the terminal."""

import os

from intentrec.components.output.folder import REPORT
from intentrec.schemas.events import TIME_FORMAT
from intentrec.schemas.metrics import AT, Interval, Metrics, RewardEstimates


def round_as_text(metrics: Metrics, out: str) -> str:
    data, evaluation = metrics.data, metrics.evaluation
    newest = f"{data.newest_event:{TIME_FORMAT}}"
    lines = [f"Used {data.rows_used:,} of {data.rows_read:,} rows, up to {newest}."]
    if metrics.start == "warm":
        lines[0] += f" Started warm, with {data.new_events:,} new events."
    lines += [f"  {rows:,} {why}" for why, rows in data.left_out.items()]
    if data.rejected_in:
        lines.append(f"  The rejected rows are in {data.rejected_in}")
    if evaluation and evaluation.accuracy:
        title = f"After the cutoff, at {AT}"
        lines += ["", f"{title:<26}{'NDCG':>7}{'hit rate':>10}{'MRR':>8}{'coverage':>10}"]
        lines += [
            f"  {name:<24}{row.ndcg:7.4f}{row.hit_rate:10.4f}{row.mrr:8.4f}{row.coverage:10.1%}"
            for name, row in evaluation.accuracy.items()
        ]
    if evaluation and evaluation.reward.logged:
        lines += ["", *_describe_reward(evaluation.reward, evaluation.reward.logged)]
    version = metrics.serving.version
    serving = "nothing yet" if version is None else os.path.join(out, "serving", str(version))
    if metrics.serving.unavailable_items:
        serving += f", without {metrics.serving.unavailable_items:,} unavailable items"
    lines += [
        "",
        f"{metrics.verdict.capitalize()}. {metrics.reason}",
        *(
            f"Left out from now on: {r.events:,} events from {r.first:{TIME_FORMAT}} "
            f"to {r.last:{TIME_FORMAT}}."
            for r in data.refused
            if r.id == metrics.model_id
        ),
        f"Serving: {serving}",
        f"Figures: {os.path.join(out, 'metrics.json')}",
    ]
    if metrics.model_id:
        lines.append(f"Report:  {os.path.join(out, REPORT)}")
    return "\n".join(lines)


def _describe_reward(reward: RewardEstimates, logged: Interval) -> list[str]:
    def describe(found: Interval) -> str:
        return f"{found.mean:.4g} ({found.low:.4g} to {found.high:.4g})"

    return [
        f"Return of one action, by SNIPS with {reward.propensities} propensities",
        f"  {'the log itself':<24}{describe(logged)}",
        *(
            f"  {name:<24}{describe(found.snips) if found.snips else f'none: {found.why_none}'}"
            for name, found in reward.rankers.items()
        ),
    ]
