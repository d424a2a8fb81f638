"""Catalog: the vocabularies, and each item's counts and neighbours over time."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import TransformGraph

from intentrec.components import files
from intentrec.components.artifacts import Events, Plan
from intentrec.components.event_table import Bucket, encode, run_starts
from intentrec.components.logs.items import Items
from intentrec.components.logs.limits import check_context_count
from intentrec.components.workers import Workers
from intentrec.models.users import user_keys
from intentrec.schemas import catalog as layout
from intentrec.schemas.catalog import NEIGHBOUR_OFFSETS, UNKNOWN
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import CATEGORY_SEPARATOR, LogSummary, context_field
from intentrec.schemas.split import TICKS, Period, SplitPlan

_EMBEDDED_VALUES = 1_000  # Of a context column. Rarer ones share the embedding of the unknown.
_MOST_USERS = 500_000  # The most active. The others share the embedding of the unknown too.
_FOLDED_ROWS = 500_000
_FILE = "catalog.npz"
_GAP_SECONDS = (0.001, 30, 180, 1800, 6 * 3600, 2 * 86400, 14 * 86400)


@component(use_beam=True)
def Catalog(
    events: InputArtifact[Events],
    plan: InputArtifact[Plan],
    # The stock Trainer takes vocabularies only as this type of artifact.
    at_cutoff: OutputArtifact[TransformGraph],
    at_end: OutputArtifact[TransformGraph],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    workers = Workers(beam_pipeline.options, at_end.uri)
    split = files.read_record(plan.uri, SplitPlan)
    build_catalogs(events.uri, split, workers, at_cutoff.uri, at_end.uri)


def read_catalog(folder: str) -> layout.Catalog:
    with files.open_file(files.join(folder, _FILE)) as file:
        return layout.Catalog.load(file)


def is_withheld(bucket: Bucket, plan: SplitPlan) -> np.ndarray:
    return plan.is_tail(bucket.time, bucket.standing) & plan.gate.holds(
        bucket.user_hash, bucket.time
    )


def learnable(bucket: Bucket, plan: SplitPlan, period: Period) -> Bucket:
    """The events that a model may know at the end of `period`."""
    hidden = (
        is_withheld(bucket, plan) if period.has_tail else plan.is_tail(bucket.time, bucket.standing)
    )
    return bucket.where((bucket.time < period.stop) & ~hidden)


def build_catalogs(
    events: str, plan: SplitPlan, workers: Workers, at_cutoff: str, at_end: str
) -> None:
    summary = files.read_record(events, LogSummary)
    outputs = [(plan.before_cutoff, at_cutoff), (plan.before_end, at_end)]
    count = partial(_count_bucket, events=events, plan=plan, outputs=outputs, summary=summary)
    workers.map(count, range(summary.buckets))
    workers.map(
        partial(_merge, events=events, summary=summary, fresh_since=plan.validation.since), outputs
    )


def _part(folder: str, name: str, bucket: int) -> str:
    return files.join(folder, "parts", f"{name}-{bucket}.arrow")


def _count_bucket(
    number: int,
    events: str,
    plan: SplitPlan,
    outputs: list[tuple[Period, str]],
    summary: LogSummary,
) -> None:
    whole = Bucket.read(events, number)
    counted = ("event_type", *map(context_field, summary.context))
    for period, folder in outputs:
        bucket = learnable(whole, plan, period)
        tick = np.searchsorted(period.ticks, bucket.time).astype(np.int16)
        parts = {
            "items": _items(bucket, period.start),
            "counts": _counts(bucket, tick),
            "visits": _visits(bucket, tick),
            "users": _users(bucket, period.start, _MOST_USERS // summary.buckets),
            **{name: _values(bucket, name) for name in counted},
        }
        for name, table in parts.items():
            files.write_table(_part(folder, name, number), table)


def _values(bucket: Bucket, name: str) -> pa.Table:
    names, codes = bucket.names(name), bucket.codes(name)
    rows, reward = (np.bincount(codes, by, len(names)) for by in (None, bucket.reward))
    return pa.table({"name": names, "rows": rows, "reward": reward}).filter(rows > 0)


def _users(bucket: Bucket, start: int, most: int) -> pa.Table:
    """The keys of the `most` active users who have two events to learn from."""
    events = np.bincount(bucket.user[bucket.time >= start])
    active = np.argsort(-events, kind="stable")[: min(most, (events >= 2).sum())]
    keys = user_keys(bucket.names("user_id").take(active).to_numpy(False))
    return pa.table({"key": keys.numpy()})


def _items(bucket: Bucket, start: int) -> pa.Table:
    """Each item's code in this bucket, with the newest categories that it was given."""
    is_current = (
        np.bincount(
            bucket.item[bucket.time >= start] + 1, minlength=len(bucket.names("item_id")) + 1
        )[1:]
        > 0
    )
    category = bucket.codes("category")
    is_given = pc.binary_length(bucket.names("category")).to_numpy()[category] > 0
    rows = pd.DataFrame({"time": bucket.time * is_given, "category": category, "code": bucket.item})
    rows = rows[rows.code >= 0]
    newest = rows[rows.time == rows.groupby("code").time.transform("max")].groupby("code").max()
    return pa.table(
        {
            "code": newest.index.to_numpy(),
            "item": bucket.names("item_id").take(newest.index.to_numpy()),
            "is_current": is_current[newest.index],
            "time": newest.time.to_numpy(),
            "category": bucket.names("category").take(newest.category.to_numpy()),
        }
    )


def _sum_by_key(key: np.ndarray, events: np.ndarray, rewards: np.ndarray) -> pa.Table:
    group, keys = pd.factorize(key, sort=True)
    sums = {"events": np.bincount(group, events), "rewards": np.bincount(group, rewards)}
    return pa.table({"key": keys, **sums})


def _counts(bucket: Bucket, tick: np.ndarray) -> pa.Table:
    has_item = bucket.item >= 0
    key = (bucket.item.astype(np.int64) * TICKS + tick)[has_item]
    return _sum_by_key(key, np.ones(len(key)), bucket.reward[has_item])


def _visits(bucket: Bucket, tick: np.ndarray) -> pa.Table:
    """A visit is a run of one user's events on one item. Being shown an item is no visit."""
    rows = np.flatnonzero((bucket.item >= 0) & ~bucket.is_impression)
    rows = rows[run_starts(bucket.user[rows], bucket.item[rows])]
    rows = rows[tick[rows] > 0]
    user, item, time, tick = bucket.user[rows], bucket.item[rows], bucket.time[rows], tick[rows]
    is_rewarded = bucket.reward[rows] > 0
    columns = {"item": item, "tick": tick}
    for offset in NEIGHBOUR_OFFSETS:
        other = np.arange(len(rows)) + offset
        is_inside = (other >= 0) & (other < len(rows))
        other = np.where(is_inside, other, 0)
        is_linked = is_inside & (user[other] == user)
        gap = np.searchsorted(np.multiply(_GAP_SECONDS, 1000), np.abs(time[other] - time), "right")
        columns[f"item{offset}"] = np.where(is_linked, item[other], -1)
        columns[f"tick{offset}"] = np.where(is_linked, tick[other], 0).astype(np.int16)
        columns[f"link{offset}"] = np.where(is_linked, 2 * gap + is_rewarded[other], 0).astype(
            np.int8
        )
    return pa.table(columns)


def _merge(output: tuple[Period, str], events: str, summary: LogSummary, fresh_since: int) -> None:
    period, folder = output

    def parts(name: str) -> Iterable[pa.Table]:
        return (files.read_table(_part(folder, name, n)) for n in range(summary.buckets))

    table, newest = (
        Items.load(events),
        _fold((p.drop_columns("code") for p in parts("items")), _newest),
    )
    # Items that are not current have aged out.
    newest = _with_listed(newest.filter(newest["is_current"]).to_pandas(), table)
    items, visits = pd.Index(newest.item), list[dict[str, np.ndarray]]()

    def counts() -> Iterator[pa.Table]:
        """With the catalogue's indices for each bucket's codes. It gathers the visits too."""
        for known, count, visit in zip(*map(parts, ("items", "counts", "visits")), strict=True):
            codes = known["code"].to_numpy()
            index = np.zeros(codes.max(initial=0) + 2, np.int32)  # The code -1 finds UNKNOWN.
            index[codes] = items.get_indexer(known["item"].to_numpy()) + 1
            columns = zip(visit.column_names, (c.to_numpy() for c in visit.columns), strict=True)
            visits.append({k: index[v] if k.startswith("item") else v for k, v in columns})
            code, tick = np.divmod(count["key"].to_numpy(), TICKS)
            count = count.set_column(0, "key", [index[code].astype(np.int64) * TICKS + tick])
            yield count.filter(index[code] != UNKNOWN)

    total = _fold(counts(), lambda rows: _sum_by_key(*(c.to_numpy() for c in rows.columns)))
    count_item, count_tick = np.divmod(total["key"].to_numpy(), TICKS)
    types = _sum_values(parts("event_type"))
    catalog = layout.Catalog(
        items=items.tolist(),
        event_types=list(types.index),
        type_rewards=list(types.reward / types.rows),
        contexts={name: _commonest(name, parts(context_field(name))) for name in summary.context},
        has_logging_policy=summary.has_logging_policy,
        ticks=np.array(period.ticks),
        fresh_since=fresh_since,
        user_keys=np.unique(pa.concat_tables(parts("users"))["key"].to_numpy()),
        count_item=count_item.astype(np.int32),
        count_tick=count_tick.astype(np.int16),
        count_events=total["events"].to_numpy().astype(np.float32),
        count_rewards=total["rewards"].to_numpy().astype(np.float32),
        **_listed(newest.row.to_numpy(), table),
        **_categories(pa.array(newest.category, pa.string())),
        **_sorted_visits(visits),
    )
    with files.create_file(files.join(folder, _FILE)) as file:
        catalog.save(file)
    files.remove_tree(files.join(folder, "parts"))


def _fold(parts: Iterable[pa.Table], combine: Callable[[pa.Table], pa.Table]) -> pa.Table:
    """Combines whenever the rows have doubled, so memory follows the result and not the log."""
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
    """Adds the table's items, in order. Its categories win, and `row` is an item's row there."""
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
    return {"is_listed": row >= 0, "vectors": vectors[row], "unavailable": table.unavailable}


def _commonest(name: str, parts: Iterable[pa.Table]) -> list[str]:
    values = _sum_values(parts)
    check_context_count(name, len(values))
    return sorted(values.rows.nlargest(_EMBEDDED_VALUES).index)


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
    return {"visit_item": item[order], "visit_tick": tick[order], **neighbours}
