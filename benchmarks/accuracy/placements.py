"""`similar`, an item's likeliest users and `embed`, each on events that came later."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from benchmarks.accuracy.cases import HISTORY, as_log, make_cases
from benchmarks.accuracy.tasks import TASKS
from benchmarks.product import run_command
from intentrec.components.serving.exported import Export, with_controls
from intentrec.components.serving.recommendations import expected_choices
from intentrec.schemas.metrics import AT

PAIRS, ITEMS, USERS, REACHED, RETRIEVED = 10_000, 200, 6_000, 100, 500


def retail(data: Path) -> pd.DataFrame:
    """Its purchases. A guest is known by their invoice."""
    lines = pd.read_parquet(data / "online_retail/invoices.parquet").query("Quantity > 0")
    user = lines.CustomerID.astype("Int64").astype("string").fillna("guest " + lines.InvoiceNo)
    times = lines.InvoiceDate.to_numpy("datetime64[ms]").astype(np.int64)
    columns = {"user_id": user, "item_id": lines.StockCode, "timestamp": times}
    return as_log(pd.DataFrame(columns).assign(event_type="purchase"))


def run_placements(data: Path, work: Path) -> Iterator[tuple[str, dict[str, float]]]:
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    shop, beauty = retail(data), as_log(TASKS["beauty"].read(data))
    for name, log, is_later in (
        ("online_retail", shop, shop.timestamp >= shop.timestamp.quantile(0.95)),
        ("beauty", beauty, TASKS["beauty"].hold_out(beauty)),
    ):
        log[~is_later].to_parquet(work / f"{name}.parquet")
        run_command(work / f"{name}.parquet", work / name)
        export = Export(str(work / name / "serving/1"))
        yield name, similar_items(export, log, is_later) | for_users(export, log, is_later)


def later_pairs(log: pd.DataFrame, is_later: pd.Series) -> pd.DataFrame:
    """Later events as `right`, each with an `item_id` of the same basket or else the one before."""
    moment = log.groupby("user_id").timestamp.rank(method="dense")
    rows = log.assign(moment=moment)[["user_id", "item_id", "moment"]]
    later = rows[is_later].rename(columns={"item_id": "right"})
    is_alone = later.groupby(["user_id", "moment"]).right.transform("size") == 1
    later = later.assign(moment=later.moment - is_alone).sample(
        min(len(later), PAIRS), random_state=0
    )
    pairs = later.reset_index().merge(rows).query("item_id != right")
    return pairs.sample(frac=1, random_state=0).drop_duplicates("index")


def cosine_lists(past: pd.DataFrame, items: pd.Series, keys: list[str]) -> list[list[str]]:
    """The nearest items by the cosine of their co-occurrence in the groups that `keys` make."""
    column, names = pd.factorize(past.item_id)
    has = sparse.csr_array((np.ones(len(past), "f"), (column, past.groupby(keys).ngroup()))).sign()
    has = sparse.diags_array(has.sum(1) ** -0.5) @ has
    asked = names.get_indexer(items)
    scores = (has[asked] @ has.T).toarray()
    scores[np.arange(len(asked)), asked] = -1
    best = names.to_numpy()[np.argsort(-scores)[:, :AT]].tolist()
    return [own if row >= 0 else [] for own, row in zip(best, asked, strict=True)]


def ndcg_of(pairs: pd.DataFrame, items: pd.Series, lists: list[list[str]]) -> float:
    places = pd.Series(lists, items.rename("item_id")).explode().reset_index(name="right")
    places["gain"] = 1 / np.log2(places.groupby("item_id").cumcount() + 2)
    return float(pairs.merge(places).gain.sum() / len(pairs))


def similar_items(export: Export, log: pd.DataFrame, is_later: pd.Series) -> dict[str, float]:
    """Cosine gets the better of counting by basket and by user."""
    pairs = later_pairs(log, is_later)
    items = pairs.item_id.drop_duplicates()
    ours = export.call("similar", with_controls(pa.table({"item_id": items}), k=AT))["item_ids"]
    cosines = (
        cosine_lists(log[~is_later], items, k) for k in (["user_id"], ["user_id", "timestamp"])
    )
    return {
        "NDCG of similar": ndcg_of(pairs, items, ours.astype(str).tolist()),
        "NDCG of cosine": max(ndcg_of(pairs, items, lists) for lists in cosines),
    }


def for_users(export: Export, log: pd.DataFrame, is_later: pd.Series) -> dict[str, float]:
    past, later = log[~is_later], log[is_later]
    activity = past.user_id.value_counts()
    activity = activity.sample(min(len(activity), USERS), random_state=0)
    users = pd.DataFrame(
        {"user_id": activity.index, "timestamp": past.timestamp.max() + 1, "item_id": ""}
    )
    requests = pa.Table.from_pandas(make_cases(past, users))
    later = later[later.user_id.isin(users.user_id) & later.item_id.isin(past.item_id)]
    items = later.item_id.sample(ITEMS, random_state=0).unique()
    bought = (
        pd.crosstab(later.user_id, later.item_id)
        .reindex(users.user_id, fill_value=0)[items]
        .to_numpy()
        > 0
    )
    expected = expected_choices(export, requests, list(items))
    # Every event of these logs is a choice, so this is each item's probability.
    chances = expected / np.minimum(activity.to_numpy(), HISTORY)[:, None]

    def reached(scores: np.ndarray) -> float:
        best = np.argsort(-np.broadcast_to(scores, bought.shape), 0)[:REACHED]
        return float(np.take_along_axis(bought, best, 0).sum() / bought.sum())

    requests, vectors = requests[:1_000], export.item_vectors().to_pandas()
    queries, table = export.call("embed", requests)["vector"], np.stack(vectors.vector)
    retrieved = vectors.item_id.to_numpy()[np.argsort(-queries @ table.T)[:, :RETRIEVED]]
    found = [
        item in near
        for top, near, seen in zip(
            export.rank(requests),
            map(set, retrieved),
            requests["item_ids"].to_pylist(),
            strict=True,
        )
        for item in set(top) - set(seen)
    ]
    return {
        "buyers among the likeliest users": reached(expected),
        "by probability alone": reached(chances),
        "by activity alone": reached(activity.to_numpy()[:, None]),
        "unseen top ten that embed holds": float(np.mean(found)),
    }
