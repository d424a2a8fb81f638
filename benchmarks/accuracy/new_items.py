"""How well items with no events are ordered, beside TF-IDF matching of their text."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.accuracy.cases import make_split
from benchmarks.product import run_command
from intentrec.components.serving.exported import Export

DECAYS = (1, 0.8, 0.6)  # Of a history's older items. TF-IDF gets the best of them on the test.


def run_new_items(data: Path, work: Path, validation: bool = False) -> dict[str, float]:
    """A tenth of beauty's items lose their events. Each test case on one ranks all of them."""
    shutil.rmtree(work, ignore_errors=True)
    split = make_split("beauty", data, work, validation)
    items = pd.read_csv(data / "beauty/titles.csv.gz", dtype=str).fillna("")
    items["category"] = items.item_id.map(split.train.groupby("item_id").category.last()).fillna("")
    new = pd.Index(items.item_id.sample(frac=0.1, random_state=0))
    split.train[~split.train.item_id.isin(new)].to_parquet(work / "log.parquet")
    items.to_parquet(work / "items.parquet")
    run_command(work / "log.parquet", work / "out", [f"items={work / 'items.parquet'}"])

    cases = split.cases[split.cases.chosen.isin(new)].reset_index(drop=True)
    kept = [~pd.Index(history).isin(new) for history in cases.item_ids]
    for name in ("item_ids", "event_types", "timestamps"):
        cases[name] = [
            np.array(own)[keep].tolist() for own, keep in zip(cases[name], kept, strict=True)
        ]
    requests = pa.Table.from_pandas(cases.assign(candidate_ids=[list(new)] * len(cases)))
    ours = Export(str(work / "out/serving/1")).call("rank", requests)["scores"]

    labels = items.category.str.replace(r"(\w+)\|?", r" category_\1", regex=True)
    text, index = TfidfVectorizer().fit_transform(items.title + labels), pd.Index(items.item_id)
    likeness = (text @ text[index.get_indexer(new)].T).toarray()
    rows = [likeness[index.get_indexer(history[::-1])] for history in cases.item_ids]

    def ndcg(scores: np.ndarray) -> float:
        right = scores[np.arange(len(cases)), new.get_indexer(cases.chosen), None]
        rank = (scores > right).sum(1) + ((scores == right).sum(1) + 1) / 2
        return float(((rank <= 10) / np.log2(rank + 1)).mean())

    matched = (np.array([decay ** np.arange(len(own)) @ own for own in rows]) for decay in DECAYS)
    return {"cases": len(cases), "intentrec": ndcg(ours), "TF-IDF": max(map(ndcg, matched))}
