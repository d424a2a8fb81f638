"""Merges the shards' counts and the items table into a catalogue."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from intentrec.components.events.attributes import attributes_of
from intentrec.components.events.companions import find_companions
from intentrec.components.events.counting import count_shard, part_path, sum_by_key
from intentrec.components.events.event_table import encode
from intentrec.components.events.worth import log_worth
from intentrec.components.logs.items import Items
from intentrec.components.runtime import files
from intentrec.components.runtime.workers import Workers
from intentrec.models.features.tastes import fit_tastes
from intentrec.schemas import catalog as layout
from intentrec.schemas.catalog import NEIGHBOUR_OFFSETS, UNKNOWN
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import CATEGORY_SEPARATOR, LogSummary, context_field
from intentrec.schemas.split import TICKS, Period, SplitPlan

# This many values of a context column get an embedding. Rarer ones share that of the unknown.
_EMBEDDED_VALUES = 1_000
_FOLDED_ROWS = 500_000
_FILE = "catalog.npz"


def read_catalog(folder: str) -> layout.Catalog:
    with files.open_file(files.join(folder, _FILE)) as file:
        return layout.Catalog.load(file)


def build_catalogs(
    events: str, plan: SplitPlan, config: Config, workers: Workers, at_cutoff: str, at_end: str
) -> None:
    """Counts every shard, and merges the counts into two catalogues.

    Args:
      events: the event table's folder.
      plan: says which events each catalogue may count.
      config: the settings.
      workers: runs the tasks.
      at_cutoff: the folder to write the catalogue as of the cutoff to.
      at_end: the folder to write the catalogue as of the log's end to.
    """
    summary = files.read_record(events, LogSummary)
    outputs = [(plan.before_cutoff, at_cutoff), (plan.before_end, at_end)]
    config = config.settled(summary.has_logging_policy)
    returns = config.behaviour if config.model.corrects else None
    count = partial(
        count_shard, events=events, plan=plan, outputs=outputs, summary=summary, returns=returns
    )
    workers.map(count, range(summary.shards))
    workers.map(
        partial(
            _merge,
            events=events,
            summary=summary,
            fresh_since=plan.validation.since,
            is_corrected=bool(returns),
            numeric=config.numeric_columns,
        ),
        outputs,
    )


def _merge(
    output: tuple[Period, str],
    events: str,
    summary: LogSummary,
    fresh_since: int,
    is_corrected: bool,
    numeric: list[str],
) -> None:
    period, folder = output

    def parts(name: str) -> Iterable[pa.Table]:
        return (files.read_table(part_path(folder, name, n)) for n in range(summary.shards))

    table, newest = (
        Items.load(events),
        _fold((p.drop_columns("code") for p in parts("items")), _newest),
    )
    # An item with no event in the period has aged out, unless the items table lists it.
    newest = _with_listed(newest.filter(newest["is_current"]).to_pandas(), table)
    items, visits = pd.Index(newest.item), list[dict[str, np.ndarray]]()

    def counts() -> Iterator[pa.Table]:
        """Yields each shard's counts by catalogue index, and fills `visits` along the way."""
        for known, count, visit in zip(*map(parts, ("items", "counts", "visits")), strict=True):
            codes = known["code"].to_numpy()
            index = np.zeros(codes.max(initial=0) + 2, np.int32)  # The code -1 finds UNKNOWN.
            index[codes] = items.get_indexer(known["item"].to_numpy()) + 1
            columns = zip(visit.column_names, (c.to_numpy() for c in visit.columns), strict=True)
            visits.append({k: index[v] if k.startswith("item") else v for k, v in columns})
            code, tick = np.divmod(count["key"].to_numpy(), TICKS)
            count = count.set_column(0, "key", [index[code].astype(np.int64) * TICKS + tick])
            yield count.filter(index[code] != UNKNOWN)

    total = _fold(counts(), lambda rows: sum_by_key(*(c.to_numpy() for c in rows.columns)))
    count_item, count_tick = np.divmod(total["key"].to_numpy(), TICKS)
    types = _sum_values(parts("event_type"))
    worth = log_worth(_sum_values(parts("sequels"))) if is_corrected else pd.Series()
    catalog = layout.Catalog(
        items=items.tolist(),
        event_types=list(types.index),
        type_rewards=list(types.reward / types.rows),
        disliked_types=[name for name, reward in summary.rewards.items() if reward < 0],
        rewarded_share=types.rewarded.sum() / types.with_item.sum(),
        log_worth=np.append(0, worth.reindex(items, fill_value=0)).astype(np.float32),
        # The embedding of a numeric column only says whether the number is missing.
        contexts={
            name: [""] if name in numeric else _commonest(parts(context_field(name)))
            for name in summary.context
        },
        has_logging_policy=summary.has_logging_policy,
        ticks=np.array(period.ticks),
        fresh_since=fresh_since,
        user_keys=np.unique(pa.concat_tables(parts("users"))["key"].to_numpy()),
        count_item=count_item.astype(np.int32),
        count_tick=count_tick.astype(np.int16),
        count_events=total["events"].to_numpy().astype(np.float32),
        count_rewards=total["rewards"].to_numpy().astype(np.float32),
        **_listed(newest.row.to_numpy(), table),
        **_tastes(parts("cells") if is_corrected else None, items),
        **_categories(pa.array(newest.category, pa.string())),
        **(in_order := _sorted_visits(visits)),
        **find_companions(in_order),
    )
    with files.create_file(files.join(folder, _FILE)) as file:
        catalog.save(file)
    files.remove_tree(files.join(folder, "parts"))


def _fold(parts: Iterable[pa.Table], combine: Callable[[pa.Table], pa.Table]) -> pa.Table:
    """Combines the parts whenever the pending rows have doubled.

    Memory use then grows with the size of the result, and not with the size of the log.
    """
    pending: list[pa.Table] = []
    for part in parts:
        if pending and sum(map(len, pending)) > 2 * max(len(pending[0]), _FOLDED_ROWS):
            pending = [combine(pa.concat_tables(pending))]
        pending.append(part)
    return combine(pa.concat_tables(pending))


def _newest(items: pa.Table) -> pa.Table:
    rows = items.to_pandas()
    rows["is_current"] = rows.groupby("item", sort=False).is_current.transform("max")
    rows = rows.sort_values(["time", "category"]).drop_duplicates("item", keep="last")
    return pa.Table.from_pandas(rows, items.schema, preserve_index=False).replace_schema_metadata()


def _with_listed(logged: pd.DataFrame, table: Items) -> pd.DataFrame:
    """Adds the items table's items to the logged ones, and sorts them by id.

    The table's categories override the log's. `row` is an item's row in the table, or -1.
    """
    listed = table.table.select(["item_id", "category"]).to_pandas()
    listed = listed.set_axis(["item", "listed"], axis=1).assign(row=np.arange(len(listed)))
    if len(listed) and not logged.item.isin(listed.item).any():
        raise InputError(
            f"no item of the items table, such as {listed.item[0][:80]!r}, is in the log, "
            f"whose items are like {logged.item.iloc[0][:80]!r}"
        )
    both = logged.merge(listed, how="outer", on="item").sort_values("item")
    category = both.listed.where(both.listed.fillna("") != "", both.category).fillna("")
    return both.assign(category=category, row=both.row.fillna(-1).astype(int))


def _listed(row: np.ndarray, table: Items) -> dict[str, Any]:
    row, vectors = np.append(-1, row), np.pad(table.vectors, [(0, 1), (0, 0)])
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    names, matrix = attributes_of(table.table)
    matrix = sparse.vstack([matrix, sparse.csr_matrix((1, len(names)))], "csr", np.float32)[row]
    return {
        "is_listed": row >= 0,
        "vectors": vectors[row],
        "unavailable": table.unavailable,
        "attributes": names,
        "attribute_starts": matrix.indptr.astype(np.int32),
        "attribute_indices": matrix.indices.astype(np.int32) + 1,
        "attribute_weights": matrix.data,
    }


def _tastes(parts: Iterable[pa.Table] | None, items: pd.Index) -> dict[str, Any]:
    if parts is None:
        return {"taste_vectors": np.zeros((0, 0)), "taste_shares": np.zeros((0, 0))}
    cells = pa.concat_tables(parts).to_pandas()
    vectors, shares = fit_tastes(
        cells.assign(item=items.get_indexer(cells.item) + 1), len(items) + 1
    )
    return {"taste_vectors": vectors, "taste_shares": shares}


def _commonest(parts: Iterable[pa.Table]) -> list[str]:
    return sorted(_sum_values(parts).rows.nlargest(_EMBEDDED_VALUES).index)


def _sum_values(parts: Iterable[pa.Table]) -> pd.DataFrame:
    return pa.concat_tables(parts).to_pandas().groupby("name").sum()


def _categories(written: pa.Array) -> dict[str, Any]:
    lists = pc.split_pattern(written, CATEGORY_SEPARATOR)
    names = pc.utf8_trim_whitespace(lists.flatten())
    is_named = pc.not_equal(names, "")
    encoded = encode(pa.chunked_array([names.filter(is_named)]))
    item = pc.list_parent_indices(lists).filter(is_named).to_numpy().astype(np.int64) + 1
    size = len(encoded.dictionary) + 1
    item, category = np.divmod(np.unique(item * size + encoded.indices.to_numpy() + 1), size)
    return {
        "categories": encoded.dictionary.to_pylist(),
        "category_starts": np.searchsorted(item, np.arange(len(written) + 2)).astype(np.int32),
        "category_indices": category.astype(np.int32),
    }


def _sorted_visits(parts: list[dict[str, np.ndarray]]) -> dict[str, Any]:
    def joined(name: str) -> np.ndarray:
        return np.concatenate([part[name] for part in parts])

    item, tick = joined("item"), joined("tick")
    order = np.argsort(item.astype(np.int64) * TICKS + tick, kind="stable")
    neighbours = {
        f"neighbour_{name}": np.stack([joined(f"{name}{o}") for o in NEIGHBOUR_OFFSETS], 1).take(
            order, 0
        )
        for name in ("item", "tick", "link")
    }
    own = {"visit_item": item, "visit_tick": tick, "visit_basket": joined("basket")}
    return {name: values[order] for name, values in own.items()} | neighbours
