"""Learning from outcomes on real logs: KuaiRand's impressions, and a shop's returns."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.accuracy.cases import as_log, make_split
from benchmarks.accuracy.tasks import TASKS
from benchmarks.learning.click_model import boosted_scores, click_rates
from benchmarks.product import run_and_score, run_command
from intentrec.components.evaluation.ordering import auc_by_user
from intentrec.components.serving.exported import Export
from intentrec.pipeline.experiments.closed_loop import with_histories
from intentrec.pipeline.recommend import recommend


def run_kuairand(data: Path, work: Path) -> dict[str, float]:
    """With no setting. Each user is asked once, at the cutoff, about all they were later shown."""
    split, out = make_split("kuairand", data, work), work / "kuairand/out"
    shutil.rmtree(out, ignore_errors=True)
    ndcg = run_and_score(split, out)["ndcg"]
    log = as_log(TASKS["kuairand"].read(data)).assign(clicked=lambda t: t.event_type == "click")
    past, later = log[: len(split.train)], log[len(split.train) :]
    later = later.sort_values("user_id", kind="stable")
    shown = later.groupby("user_id").item_id.agg(list)
    width = shown.map(len).max()
    users = pd.DataFrame({"user_id": shown.index, "timestamp": later.timestamp.min(), "device": ""})
    asked = pa.array([items + [""] * (width - len(items)) for items in shown])
    requests = with_histories(users, past).append_column("action_ids", asked)
    reply = Export(str(out / "serving/1")).call("log_probabilities", requests)["log_policy"]
    scores = {
        "intentrec": reply[np.arange(width) < shown.map(len).to_numpy()[:, None]],
        "click-rate table": click_rates(past, later, ["item_id"]).rate,
        "boosted trees": boosted_scores(past, later),
    }
    return {"NDCG@10 of intentrec": ndcg} | {
        f"AUC of {name}": auc_by_user(
            later.user_id, later.clicked, pd.Series(s, later.index)
        ).mean()
        for name, s in scores.items()
    }


def run_returns(data: Path, work: Path) -> dict[str, float]:
    """How many customers are offered an item that they sent back, and did not buy again."""
    lines = pd.read_parquet(data / "online_retail/invoices.parquet").dropna(subset="CustomerID")
    log = pd.DataFrame(
        {
            "user_id": lines.CustomerID.astype(int).astype(str),
            "item_id": lines.StockCode,
            "timestamp": lines.InvoiceDate,
            "reward": np.sign(lines.Quantity),
        }
    )
    shutil.rmtree(work / "returns", ignore_errors=True)
    (work / "returns").mkdir(parents=True)
    log.to_parquet(work / "returns/log.parquet")
    run_command(work / "returns/log.parquet", work / "returns/out")
    last = log.sort_values(["timestamp", "reward"]).drop_duplicates(
        ["user_id", "item_id"], keep="last"
    )
    returned = last[last.reward < 0]
    offered = returned.merge(recommend(work / "returns/out", work / "returns/log.parquet"))
    return {"customers": returned.user_id.nunique(), "offered it": offered.user_id.nunique()}
