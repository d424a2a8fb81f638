"""Runs `data.query` on one batch of rows at a time, in a DuckDB that can reach nothing else."""

import json
import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from intentrec.schemas.errors import InputError

_SANDBOX: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "memory_limit": "2GB",
    "threads": 1,
}
_MOST_GROWTH = 1_000  # A query may return this many rows for each that it reads.
_TABLE_FUNCTIONS = ("unnest", "range", "generate_series", "json_each")
# DuckDB counts the parts of a date as unstable too, since they follow the time zone. Ours is fixed.
_CLOCK = r"now|today|age|(get_)?current_\w+|localtime(stamp)?|transaction_timestamp"
_CLAUSES = {
    "group_expressions": "GROUP BY",
    "having": "HAVING",
    "qualify": "QUALIFY",
    "sample": "a sample",
}
_KINDS = {
    "WINDOW": "a window",
    "DISTINCT_MODIFIER": "DISTINCT",
    "LIMIT_MODIFIER": "LIMIT",
    "LIMIT_PERCENT_MODIFIER": "LIMIT",
    "FORCE_AGGREGATES": "GROUP BY",
    "RECURSIVE_CTE_NODE": "a recursive query",
    "PIVOT": "PIVOT",
    "POSITIONAL": "a positional join",
    "POSITIONAL_REFERENCE": "a column by its position",
    "FULL": "a full join",
    "RIGHT": "a right join",
    "SHOW_REF": "a description of the table",
}
# Text is given these types only where that loses nothing, so the id 007 stays text.
_TYPES = (
    (r"0|-?[1-9]\d{0,17}", pa.int64()),
    (r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE]-\d+)?", pa.float64()),
    (r"(?i:true|false)", pa.bool_()),
)


def run_query(
    query: str, columns: dict[str, pa.Array], as_text: Collection[str], rows: int
) -> Iterator[pa.RecordBatch]:
    """Yields the result of `query` on one batch, in at least one batch of at most `rows` rows.

    Args:
      query: a SELECT from `log`.
      columns: the batch. Text that holds only numbers is read as numbers.
      as_text: the columns that stay text whatever they hold.
      rows: the most rows to hold at once.
    """
    log = pa.table({k: v if k in as_text else _typed(v) for k, v in columns.items()})
    try:
        _check(query)
        with _database().cursor() as cursor:
            cursor.register("log", log)
            batches, total = cursor.sql(query).to_arrow_reader(rows), 0
            for batch in batches:
                if (total := total + len(batch)) > _MOST_GROWTH * max(len(log), 100):
                    raise InputError(f"data.query gives over {_MOST_GROWTH:,} rows for each row")
                yield batch
            if not total:
                yield pa.RecordBatch.from_pylist([], batches.schema)
    except (duckdb.Error, OSError, pa.ArrowException) as error:
        raise InputError(f"data.query failed: {str(error)[:1000]}") from None


@cache
def _database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config=_SANDBOX)
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET lock_configuration = true")
    return database


@cache
def _check(query: str) -> None:
    """Refuses whatever would depend on how the rows are cut into batches, or on the day."""
    with _database().cursor() as cursor:
        tree = json.loads(cursor.execute("SELECT json_serialize_sql(?)", [query]).fetchall()[0][0])
    if tree["error"] or len(tree["statements"]) != 1:
        why = tree.get("error_message", "it has more or fewer")
        raise InputError(f"data.query must be one SELECT: {why}")
    for what in _refused(tree):
        raise InputError(
            f"data.query cannot use {what}, since it runs on one batch of rows at a time, and must "
            "give the same result in every round"
        )
    if not _reads(tree["statements"][0]["node"], {"log"}):
        raise InputError("data.query must select FROM log")


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(child)


def _refused(tree: Any) -> Iterator[str]:
    for node in _nodes(tree):
        yield from (what for key, what in _CLAUSES.items() if node.get(key))
        yield from (_KINDS[v] for v in node.values() if str(v) in _KINDS and "text" not in node)
        if node.get("setop_type") and not (node["setop_all"] and "UNION" in node["setop_type"]):
            yield f"{node['setop_type']} without ALL" if "UNION" in node["setop_type"] else "a set"
        if node.get("type") == "TABLE_FUNCTION":
            name = node["function"]["function_name"].lower()
            yield from [] if name in _TABLE_FUNCTIONS else [f"the table function {name}"]
        name = node.get("function_name", ".".join(node.get("column_names", []))).lower()
        if "function_name" in node and name in _functions():
            yield f"the {_functions()[name]} function {name}"
        elif re.fullmatch(r"current_(date|time|timestamp)|localtime(stamp)?", name):
            yield f"the volatile function {name}"


@cache
def _functions() -> dict[str, str]:
    """The functions that are refused, each with its kind. A macro is as bad as what it calls."""
    with _database().cursor() as cursor:
        listed = cursor.execute(
            "SELECT function_name, function_type, stability, macro_definition "
            "FROM duckdb_functions()"
        ).fetchall()
    refused = {name: "aggregate" for name, kind, *_ in listed if kind == "aggregate"}
    for name, _, stability, _ in listed:
        if stability == "VOLATILE" or re.fullmatch(_CLOCK, name):
            refused[name] = "volatile"
    for name, _, _, definition in listed:
        for called in set(re.findall(r'(\w+)"?\(', definition or "")) & refused.keys() - {"error"}:
            refused.setdefault(name, refused[called])
    return refused


def _reads(node: dict[str, Any], tables: set[str]) -> bool:
    """Whether a SELECT reads the log, whose names are `tables`. Raises if it pairs its rows."""
    for named in node.get("cte_map", {}).get("map", []):
        inner = next(n for n in _nodes(named["value"]) if "cte_map" in n)
        tables = tables | {named["key"].lower()} if _reads(inner, tables) else tables

    def sources(tree: Any) -> int:
        if isinstance(tree, dict) and "cte_map" in tree:
            return _reads(tree, tables)
        if isinstance(tree, dict) and tree.get("type") == "BASE_TABLE":
            return tree["table_name"].lower() in tables
        children = tree.values() if isinstance(tree, dict) else tree
        return sum(map(sources, children)) if isinstance(tree, dict | list) else 0

    count = sources({key: value for key, value in node.items() if key != "cte_map"})
    if node["type"] == "SET_OPERATION_NODE":
        parts = node.get("children") or [node["left"], node["right"]]
        is_paired = 0 < count < len(parts)  # A constant row would be added to every batch.
    else:
        is_paired = count > min(sources(node.get("from_table")), 1)
    if is_paired:
        raise InputError(
            "data.query cannot use a self-join, a subquery on log or a constant row, since it runs "
            "on one batch of rows at a time"
        )
    return count > 0


def _typed(column: pa.Array) -> pa.Array:
    if pa.types.is_struct(column.type):
        fields = list(map(_typed, column.flatten()))
        return pa.StructArray.from_arrays(fields, column.type.names, mask=column.is_null())
    if pa.types.is_list(column.type) and not column.null_count:
        return pa.ListArray.from_arrays(column.offsets, _typed(column.values))
    if column.type != pa.string():
        return column
    column = pc.if_else(pc.equal(column, ""), None, column)
    numbers = pc.if_else(pc.is_in(column, pa.array(["NA", "NULL", "NaN", "nan"])), None, column)
    if not len(values := pc.unique(numbers).drop_null()):
        return pa.nulls(len(column))
    for pattern, kind in _TYPES:
        if pc.all(pc.match_substring_regex(values, f"^(?:{pattern})$")).as_py():
            return numbers.cast(kind)
    return column
