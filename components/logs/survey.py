"""Looks at a sample of a log, and guesses how to read it."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from intentrec.components.logs.columns import Wanted, partitions, plain
from intentrec.components.logs.formats.read import first_chunk
from intentrec.components.logs.guesses import NAMES, OTHER_NAMES, named_like
from intentrec.components.logs.values.cells import as_text, is_list
from intentrec.components.logs.values.times import parse_times
from intentrec.schemas.config import DataConfig
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import IMPRESSION, MAX_EVENT_TYPES

_FAMILIES, _FILES, _ROWS = 12, 4, 25_000  # The most that are sampled, each within the one before.
_PLAUSIBLE_MS = 631_152_000_000, 4_102_444_800_000  # 1990 to 2100.


@dataclass
class Survey:
    """What a sample of a log suggests about how to read it.

    Args:
      sample: the sampled rows, as text.
      header: made-up column names, if the files have no header.
      log: one of the log's files.
      others: a file of each other table that lies beside the log.
      items: the one of those that lists the items.
      item_columns: our name for each of its columns that is worth reading.
      candidates: for each of our columns, the log's columns that could be it.
      times: for each column of times, a description, or a sentence that asks for a setting.
      renamed: the event type that each value of a "clicked" flag stands for.
    """

    sample: pd.DataFrame
    header: list[str] | None = None
    log: str = ""
    others: list[str] = field(default_factory=list)
    items: str | None = None
    item_columns: dict[str, str] = field(default_factory=dict)
    candidates: dict[str, list[str]] = field(default_factory=dict)
    times: dict[str, str] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)

    def column(self, name: str) -> str | None:
        """Returns the log's column for our column `name`, or None unless exactly one fits."""
        found = self.candidates.get(name, [])
        return found[0] if len(found) == 1 else None

    def type_counts(self) -> dict[str, int]:
        column = self.column("event_type")
        types = self.sample[column].str.strip() if column else pd.Series(dtype=str)
        return types[types != ""].value_counts().to_dict()

    def itemless_types(self) -> list[str]:
        """The event types whose item column holds words, in a log whose items are numbers."""
        kind, item = self.column("event_type"), self.column("item_id")
        if not kind or not item:
            return []
        rows = self.sample[self.sample[item] != ""]
        is_number = rows[item].str.fullmatch(r"\d+(\.0)?")
        shares = is_number.groupby(rows[kind].str.strip()).mean()
        return sorted(shares.index[shares < 0.1]) if is_number.mean() > 0.5 else []

    def has_comma_lists(self) -> bool:
        """Whether categories are lists like "12,39". Prose has a space after its commas."""
        values = self.sample[self.candidates["category"][0]]
        is_list = values.str.fullmatch(r"[\w-]+(,[\w-]+)+")
        return bool(is_list.any()) and not values.str.contains(r"\||, ").any()


def survey(paths: list[str]) -> Survey:
    """Samples the files at `paths`, and guesses which are the log and what its columns hold."""
    sampled, header = _sample_files(paths, Wanted()), None
    tables = {path: _with_times(columns) for path, columns in sampled.items()}
    logs = [path for path, times in tables.items() if times and _has_ids(sampled[path])]
    logs = logs or [path for path, times in tables.items() if times] or list(tables)
    if any(
        _describe_times(pa.array([name])) for name in sampled[logs[0]]
    ):  # Its first row is data.
        own = len(sampled[logs[0]]) - len(partitions(logs[0]))
        header = [f"column_{number}" for number in range(1, own + 1)]
        sampled |= _sample_files(logs, Wanted(header=header))
        tables |= {path: _with_times(sampled[path]) for path in logs}
    sample = pd.concat((_texts(sampled[path]) for path in logs), ignore_index=True).fillna("")
    found = Survey(sample, header)
    found.times = {name: about for path in logs for name, about in tables[path].items()}
    found.others = [path for path in tables if path not in logs]
    found.log = logs[0]
    _guess_columns(found)
    item = found.column("item_id") or "item_id"
    listings = [path for path in found.others if {item, "item_id"} & sampled[path].keys()]
    listings = [path for path in listings if not named_like("user_id", sampled[path])]
    if len(listings) == 1:
        found.items = listings[0]
        for ours in {"category", "title"} - {
            name for name in found.candidates if found.column(name)
        }:
            found.item_columns |= dict.fromkeys(named_like(ours, sampled[found.items])[:1], ours)
    return found


def _sample_files(paths: list[str], wanted: Wanted) -> dict[str, dict[str, pa.Array]]:
    """Samples a few files of each `family`, and one for each event type that a folder names."""
    families, by_type = defaultdict(list), dict[str, str]()
    for path in paths:
        families[family(path)].append(path)
        values = partitions(path)
        by_type |= {values[name]: path for name in named_like("event_type", values)}
    chosen = list(by_type.values())[:MAX_EVENT_TYPES]
    for own in sorted(families.values(), key=len, reverse=True)[:_FAMILIES]:
        chosen += [own[place] for place in np.linspace(0, len(own) - 1, _FILES, dtype=int)]
    found: dict[str, dict[str, pa.Array]] = {}
    for path in dict.fromkeys([*chosen, *paths]):
        if found and path not in chosen:  # Read other files only if the chosen ones are all empty.
            break
        if chunk := first_chunk(path, wanted, 8 * _ROWS):
            rows = np.arange(0, len(chunk), len(chunk) // _ROWS + 1)
            found[path] = {name: column.take(rows) for name, column in chunk.columns.items()}
    if not found:
        raise InputError("the log has no rows")
    return found


def family(path: str) -> str:
    """A glob for the names of a table's files, which differ only in their numbers."""
    return re.sub(r"\d[\da-f_-]*(?![a-z])|\d+", "*", os.path.basename(path))


def _has_ids(columns: dict[str, pa.Array]) -> bool:
    return bool(named_like("user_id", columns) and named_like("item_id", columns))


def _with_times(columns: dict[str, pa.Array]) -> dict[str, str]:
    flat = {name: own.flatten() if is_list(own) else own for name, own in columns.items()}
    # A long id can look like a time.
    flat = {name: own for name, own in flat.items() if not re.search("(id|code)$", plain(name))}
    return {name: about for name, column in flat.items() if (about := _describe_times(column))}


def _guess_columns(found: Survey) -> None:
    sample = found.sample
    filled = [name for name in sample if (sample[name] != "").any()]
    for ours in (*NAMES, *OTHER_NAMES):
        names = [name for name in filled if (name in found.times) == (ours == "timestamp")]
        if ours == "timestamp":
            names = _finest(sample[names]) or [n for n in sample if plain(n) == "timestamp"]
        elif ours in ("user_id", "anonymous_id", "item_id"):  # An id can look like a time.
            names = [name for name in filled if name != found.column("user_id")]
        elif ours == "event_type":
            names = [name for name in names if sample[name].nunique() <= MAX_EVENT_TYPES]
        found.candidates[ours] = named_like(ours, names)
    if found.header:
        _guess_by_place(found)
    user, guests = found.column("user_id"), found.candidates["anonymous_id"]
    has_gaps = user and sample[user].isin(["", *DataConfig().null_ids]).any()
    if not has_gaps and guests != named_like(
        "anonymous_id", (n for n in guests if "anon" in plain(n))
    ):
        found.candidates["anonymous_id"] = []
    flags = [name for name in sample if re.fullmatch("(is|has)?click(ed)?", plain(name))]
    if len(flags) == 1 and not found.candidates["event_type"]:
        values = sorted(set(sample[flags[0]]) - {""})
        if [value.lower() for value in values] in (["0", "1"], ["false", "true"]):
            found.candidates["event_type"] = flags
            found.renamed = dict(zip(values, (IMPRESSION, "click"), strict=True))
            sample[flags[0]] = sample[flags[0]].replace(found.renamed)


def _finest(times: pd.DataFrame) -> list[str]:
    """Drops the columns of dates, where a column that is named like a time has full times."""
    is_date = r"\d{8}|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|"
    full = [name for name in times if not times[name].str.fullmatch(is_date).all()]
    return (
        full if any(re.search("time|stamp|date|ts$|at$", plain(n)) for n in full) else list(times)
    )


def _guess_by_place(found: Survey) -> None:
    """Files with no header, as MovieLens's are, put the user first, then the item and a rating."""
    rest = found.sample.drop(columns=list(found.times))
    rest = rest.loc[:, [not rest[name].str.fullmatch(r"-?\d+\.\d{3,}").any() for name in rest]]
    if len(rest.columns) == 3 and rest.iloc[:, 2].str.fullmatch(r"(10|\d)(\.[05])?").all():
        found.candidates["rating"] = [rest.columns[2]]
    if len(rest.columns) - len(found.candidates["rating"]) == 2:
        found.candidates |= {"user_id": [rest.columns[0]], "item_id": [rest.columns[1]]}


def _texts(columns: dict[str, pa.Array]) -> pd.DataFrame:
    """A list stands for its first value."""
    texts = {}
    for name, column in columns.items():
        with suppress(InputError):  # Some types cannot be read as text.
            text = as_text("column", column).to_pandas()
            texts[name] = text.str.partition("|")[0] if is_list(column) and len(text) else text
    return pd.DataFrame(texts)


def _describe_times(column: pa.Array) -> str | None:
    """Describes the times in a column, or returns None if it holds none.

    A description that ends in a full stop is a request for a setting.
    """
    if pa.types.is_nested(column.type) or not len(column):
        return None
    try:
        millis = parse_times(column, DataConfig())
    except InputError as error:
        if "data.time_format" not in str(error):
            return None
        is_dated = as_text("column", column).to_pandas().str.fullmatch(r"[\d\W]+(\w{3}\W.*|[AP]M)?")
        return str(error) if is_dated.mean() > 0.5 else None
    is_plausible = (millis > _PLAUSIBLE_MS[0]) & (millis < _PLAUSIBLE_MS[1])
    if is_plausible.mean() < 0.5:
        return None
    first, last = np.quantile(millis[is_plausible], [0, 1]).astype("datetime64[ms]")
    example = str(column[int(is_plausible.argmax())].as_py()).strip()
    unit = ""
    if re.fullmatch(r"\d+(\.\d*)?", example):
        scale = 3 * round(np.log10(float(example) / millis[is_plausible][0]) / 3)
        unit = {-3: "seconds", 0: "milliseconds", 3: "microseconds", 6: "nanoseconds"}[scale]
    span = f"sampled from {first.astype('datetime64[D]')} to {last.astype('datetime64[D]')}"
    return f"{unit} since 1970, {span}" if unit else f"dates, {span}"
