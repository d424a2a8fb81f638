"""The `items` table: what is known about the items apart from their events."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from intentrec.components.logs.columns import Wanted
from intentrec.components.logs.find import find_files
from intentrec.components.logs.formats.chunks import Chunk
from intentrec.components.logs.formats.read import read_chunks
from intentrec.components.logs.rows import item_faults
from intentrec.components.logs.values.cells import (
    WholeNumbers,
    as_categories,
    as_numbers,
    as_text,
    check_whole_numbers,
)
from intentrec.components.runtime import files
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import CATEGORY_SEPARATOR, MAX_VECTOR_WIDTH

_FILE, _TITLES = "items.arrow", "titles.arrow"
_SCHEMA = pa.schema(
    {
        "item_id": pa.string(),
        "category": pa.string(),
        "available": pa.bool_(),
        "title": pa.string(),
        "vector": pa.list_(pa.float32()),
    }
)
# The table's other columns have their names after one of these.
TEXT, NUMBER, LABEL = "text:", "number:", "label:"
_TEXT_LENGTH = 1_000
_WORDS = {"yes": "1", "y": "1", "t": "1", "no": "0", "n": "0", "f": "0"}


@dataclass(frozen=True)
class Items:
    """The items table, with one row for each item, sorted by id. It is empty if none is set."""

    table: pa.Table = field(default_factory=_SCHEMA.empty_table)
    columns: frozenset[str] = frozenset()  # The columns that the table's files had.

    @property
    def unavailable(self) -> list[str]:
        return self.table["item_id"].filter(pc.invert(self.table["available"])).to_pylist()

    @cached_property
    def vectors(self) -> np.ndarray:
        """The items' vectors, [items, vector width], with zeros for an item that has none."""
        widths = pc.list_value_length(self.table["vector"]).to_numpy()
        vectors = np.zeros((len(widths), widths.max(initial=0)), np.float32)
        values = pc.list_flatten(self.table["vector"]).to_numpy()
        vectors[widths > 0] = values.reshape(np.count_nonzero(widths), vectors.shape[1])
        return vectors

    @property
    def digest(self) -> str:
        """A digest of all but availability, which needs no training."""
        if not len(self.table):
            return ""
        text = self.table.drop_columns(["available", "vector"]).to_pandas()
        text = text if text.title.any() else text.drop(columns="title")
        rows = pd.util.hash_pandas_object(text, index=False).to_numpy()
        return hashlib.sha256(rows.tobytes() + self.vectors.tobytes()).hexdigest()[:32]

    def save(self, folder: str) -> None:
        files.write_table(files.join(folder, _FILE), self.table)

    def save_titles(self, folder: str) -> None:
        """Writes what `read_titles` reads, if any item has a title."""
        titled = self.table.select(["item_id", "title"]).filter(pc.field("title") != "")
        if len(titled):
            files.write_table(files.join(folder, _TITLES), titled)
            files.sync(files.join(folder, _TITLES))

    @classmethod
    def load(cls, folder: str) -> Self:
        return cls(files.read_table(files.join(folder, _FILE)))


def read_titles(folder: str) -> pa.Table | None:
    """The `item_id` and `title` of the items that have one, from a model's training state."""
    path = files.join(folder, _TITLES)
    return files.read_table(path) if files.exists(path) else None


def read_items(config: Config) -> Items:
    """Reads the table that `config.items` names.

    A bad row is an error and is not skipped, since it might be the one that takes an item down.
    """
    if config.items is None:
        return Items()
    tables, columns, whole = list[pa.Table](), set[str](), WholeNumbers()
    for path in find_files(config.items, what="items table").paths:
        with read_chunks(path, Wanted.of_items(config)) as chunks:
            for chunk in chunks:
                for reason, line in chunk.broken:
                    raise InputError(f"{reason}: {line[:200]!r}")
                columns.update(chunk.columns)
                tables += [_type_rows(chunk, config, whole)] if len(chunk) else []
    check_whole_numbers(whole.examples)
    if not tables:
        raise InputError(f"the items table {config.items} has no rows")
    table, data = pa.concat_tables(tables), config.data
    for name in {*data.item_text, *data.item_numbers, *data.item_labels} - columns:
        raise InputError(f"the items table has no column {name!r}")
    if "price" not in columns:
        table = table.drop_columns(f"{NUMBER}price")
    if not len(table):
        raise InputError(f"the items table {config.items} has no row with an item_id")
    widths = set(pc.unique(pc.list_value_length(table["vector"])).to_pylist()) - {0}
    if len(widths) > 1 or max(widths, default=0) > MAX_VECTOR_WIDTH:
        raise InputError(
            f"the items' vectors must be of one length, {MAX_VECTOR_WIDTH} at most, "
            f"and not {sorted(widths)[:5]}"
        )
    return Items(_one_row_each(table), frozenset(columns))


def _type_rows(chunk: Chunk, config: Config, whole: WholeNumbers) -> pa.Table:
    given = dict.fromkeys(_SCHEMA.names, pa.repeat("", len(chunk))) | chunk.columns
    item, category, available = (as_text(name, given[name]) for name in _SCHEMA.names[:3])
    category = as_categories(category, config.data.category_separator)
    if not config.data.keep_point_zero:
        item, category = whole.restore("item_id", item), whole.restore("category", category)
    words = pc.utf8_lower(pc.utf8_trim_whitespace(available)).to_pandas()
    flag = as_numbers(pa.array(words.replace(_WORDS), pa.string()))
    has_id = pc.binary_length(item).to_numpy() > 0
    faults = [
        ("item_id is empty", ~has_id & (flag == 0)),
        ("available is neither true nor false", ~np.isin(flag, (0, 1)) & ~np.isnan(flag)),
    ]
    for reason, is_bad in (*faults, *item_faults(item, category)):
        for row in np.flatnonzero(is_bad)[:1]:
            raise InputError(f"{reason}, for {item[row].as_py()[:80]!r}: {words[row][:40]!r}")

    def text(name: str) -> pa.Array:
        cells = as_text(name, given.get(name, pa.repeat("", len(chunk))))
        return pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(cells, 0, _TEXT_LENGTH))

    columns = [item, category, flag != 0, text("title"), _vectors(given["vector"])]
    table, data = pa.table(columns, schema=_SCHEMA), config.data
    for kind, names in ((TEXT, data.item_text), (LABEL, data.item_labels)):
        for name in dict.fromkeys(names):
            table = table.append_column(kind + name, text(name))
    for name in dict.fromkeys(["price", *data.item_numbers]):
        # A number only describes its item, so one that cannot be read is merely missing.
        numbers = as_numbers(pc.replace_substring_regex(text(name), r"\p{Sc}", ""))
        table = table.append_column(
            NUMBER + name, [np.where(np.isfinite(numbers), numbers, np.nan)]
        )
    return table.filter(has_id)


def _vectors(column: pa.Array) -> pa.Array:
    try:
        if not pa.types.is_nested(column.type):
            text = pc.replace_substring_regex(as_text("vector", column), r"[][{},;|\s]+", " ")
            text = pc.ascii_trim_whitespace(text)
            column = pc.ascii_split_whitespace(pc.if_else(pc.equal(text, ""), None, text))
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        values = pc.list_flatten(column).cast(pa.float32())
    except pa.ArrowException as error:
        raise InputError(f"vector must be a list of numbers: {str(error)[:200]!r}") from None
    if not np.isfinite(values.to_numpy(False)).all():
        raise InputError("a vector holds a value that is missing or not finite")
    return pa.ListArray.from_arrays(np.append(0, lengths.cumsum()).astype(np.int32), values)


def _one_row_each(table: pa.Table) -> pa.Table:
    """An item with several rows has the categories of all, and is unavailable if any says so."""
    rows = table.drop_columns("vector").to_pandas()
    # Keep an item's vector of greatest norm, so that the order of the rows does not decide.
    rows = rows.assign(length=np.square(Items(table).vectors).sum(1))
    kept = rows.sort_values(["item_id", "length", *rows.columns[3:-1]]).drop_duplicates(
        "item_id", keep="last"
    )
    repeated = rows[rows.duplicated("item_id", keep=False) & (rows.category != "")]
    joined = repeated.groupby("item_id").category.agg(
        lambda names: CATEGORY_SEPARATOR.join(sorted(set(names)))
    )
    table = table.take(kept.index.to_numpy())
    category = pa.array(kept.item_id.map(joined).fillna(kept.category), pa.string())
    is_available = pa.array(~kept.item_id.isin(rows.item_id[~rows.available]))
    return table.set_column(1, "category", category).set_column(2, "available", is_available)
