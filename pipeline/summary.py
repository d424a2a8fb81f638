"""A round's result as text for the terminal."""

import os

from intentrec.schemas.metrics import AT, Metrics

_TIME = "%Y-%m-%d %H:%M UTC"


def describe_round(metrics: Metrics, out: str) -> str:
    data, evaluation = metrics.data, metrics.evaluation
    newest = f"{data.newest_event:{_TIME}}"
    lines = [f"Used {data.rows_used:,} of {data.rows_read:,} rows, up to {newest}."]
    if metrics.start == "warm":
        lines[0] += f" Started warm, with {data.new_events:,} new events."
    left_out = {
        **{f"rejected, since {reason}": rows for reason, rows in data.rejected_because.items()},
        "repeated a file or an event_id": data.rows_duplicate,
        "dated after the log thins out, and waiting": data.rows_waiting,
        "inside data.exclude": data.rows_excluded,
        "left out, since their round was refused": data.rows_refused,
        "past the limit of events for one user": data.rows_over_user_limit,
    }
    lines += [f"  {rows:,} {why}" for why, rows in left_out.items() if rows]
    if data.rejected_in:
        lines.append(f"  The rejected rows are in {data.rejected_in}")
    if evaluation and evaluation.accuracy:
        title = f"After the cutoff, at {AT}"
        lines += ["", f"{title:<26}{'NDCG':>7}{'hit rate':>10}{'MRR':>8}{'coverage':>10}"]
        lines += [
            f"  {name:<24}{row.ndcg:7.4f}{row.hit_rate:10.4f}{row.mrr:8.4f}{row.coverage:10.1%}"
            for name, row in evaluation.accuracy.items()
        ]
    version = metrics.serving.version
    serving = "nothing yet" if version is None else os.path.join(out, "serving", str(version))
    lines += [
        "",
        f"{metrics.verdict.capitalize()}. {metrics.reason}",
        *(
            f"Left out from now on: {r.events:,} events from {r.first:{_TIME}} to {r.last:{_TIME}}."
            for r in data.refused
            if r.id == metrics.model_id
        ),
        f"Serving: {serving}",
        f"Figures: {os.path.join(out, 'metrics.json')}",
    ]
    return "\n".join(lines)
