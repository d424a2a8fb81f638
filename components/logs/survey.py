"""Looks at a sample of a log, and guesses how to read it."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from intentrec.components.logs.columns import Wanted, partitions, plain
from intentrec.components.logs.formats.read import read_chunks
from intentrec.components.logs.values.cells import as_text
from intentrec.components.logs.values.times import parse_times
from intentrec.schemas.config import DataConfig
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import IMPRESSION, MAX_EVENT_TYPES

_FILES, _ROWS = 4, 25_000  # How many files to sample, and the most rows to take from each.
_PLAUSIBLE_MS = 631_152_000_000, 4_102_444_800_000  # 1990 to 2100.
_ID = "(?:(?:pseudo)?id|key|uuid|no|number|code)"
_USERS = "user|customer|visitor|household|member|client|account|shopper|buyer|reviewer|person"
_ITEMS = "item|product|article|video|movie|song|track|content|place|venue|listing|book|hotel|stock"
# Each pattern must match a whole name, as `plain` spells it. Earlier patterns win.
_NAMES = {
    "user_id": ("userid", f"(?:{_USERS}){_ID}?|uid", f".*(?:{_USERS}){_ID}"),
    "item_id": ("itemid", f"(?:{_ITEMS}){_ID}?|sku|asin", f".*(?:{_ITEMS}){_ID}|reference"),
    "timestamp": (
        "timestamp",
        ".*timestamp.*|ts",
        ".*(?:time|date).*|(?:created|occurred)at",
        ".*",
    ),
    "event_type": ("eventtype", "(?:event|action|behaviou?r|interaction)(?:type|name)?|type"),
    "category": (
        "category",
        "(?:item|product)?(?:categor(?:y|ies)|genres?|tags?)(?:id|code|name)?",
    ),
    "device": ("device", ".*device(?:type|group|category)"),
    "reward": ("reward",),
    "propensity": ("propensity", "propensityscore"),
    "position": ("position", "slot|(?:slate|list|display)(?:position|rank)"),
    "event_id": ("eventid",),
}


@dataclass
class Survey:
    """What a sample of a log suggests about how to read it.

    Args:
      sample: the sampled rows, as text.
      header: made-up column names, if the files have no header.
      items: the likely items table, which is the only sampled file that has no times.
      candidates: for each of our columns, the log's columns that could be it.
      times: for each column of times, a description, or a sentence that asks for a setting.
      renamed: the event type that each value of a "clicked" flag stands for.
    """

    sample: pd.DataFrame  # As text.
    header: list[str] | None = None  # Made up, for files that have none.
    items: str | None = None  # A file with no times, beside those that have them.
    candidates: dict[str, list[str]] = field(default_factory=dict)  # For each of our columns.
    times: dict[str, str] = field(default_factory=dict)  # What each such column is, or a question.
    renamed: dict[str, str] = field(default_factory=dict)  # The values of a flag, as event types.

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
    """Samples the log files at `paths`, and guesses what their columns hold."""
    columns, header = _sample(paths, Wanted()), None
    path, first = next(iter(columns.items()))
    if any(_describe_times(pa.array([name])) for name in first):  # Its first row is data.
        own = len(first) - len(partitions(path))
        header = [f"column_{number}" for number in range(1, own + 1)]
        columns = _sample(paths, Wanted(header=header))
    sample = pd.concat(pd.DataFrame(_texts(file)) for file in columns.values()).fillna("")
    found = Survey(sample.reset_index(drop=True), header)
    for file in columns.values():
        for name in file.keys() - found.times.keys():
            if description := _describe_times(file[name]):
                found.times[name] = description
    undated = [path for path, file in columns.items() if found.times.keys().isdisjoint(file)]
    found.items = undated[0] if len(undated) == 1 < len(columns) else None
    for ours, patterns in _NAMES.items():
        names = [name for name in sample if (name in found.times) == (ours == "timestamp")]
        if ours == "timestamp":  # If no values look like times, go by the column's name.
            names = names or [name for name in sample if plain(name) == "timestamp"]
        elif ours in ("user_id", "item_id"):  # An id can look like a time.
            names = list(sample)
        elif ours == "event_type":
            names = [name for name in names if sample[name].nunique() <= MAX_EVENT_TYPES]
        matches = ([n for n in names if re.fullmatch(pattern, plain(n))] for pattern in patterns)
        found.candidates[ours] = next(filter(None, matches), [])
    flags = [name for name in sample if re.fullmatch("(is|has)?click(ed)?", plain(name))]
    if len(flags) == 1 and not found.candidates["event_type"]:
        values = sorted(set(sample[flags[0]]) - {""})
        if [value.lower() for value in values] in (["0", "1"], ["false", "true"]):
            found.candidates["event_type"] = flags
            found.renamed = dict(zip(values, (IMPRESSION, "click"), strict=True))
            found.sample[flags[0]] = found.sample[flags[0]].replace(found.renamed)
    return found


def _sample(paths: list[str], wanted: Wanted) -> dict[str, dict[str, pa.Array]]:
    """Samples a few files, and one more for each event type that a partition folder names."""
    chosen = dict.fromkeys(
        paths[place] for place in np.linspace(0, len(paths) - 1, _FILES, dtype=int)
    )
    by_value: dict[str, dict[str, str]] = {}
    for path in paths:
        for name, value in partitions(path).items():
            by_value.setdefault(name, {})[value] = path
    for name, examples in by_value.items():
        if any(re.fullmatch(pattern, plain(name)) for pattern in _NAMES["event_type"]):
            chosen.update(dict.fromkeys(list(examples.values())[:MAX_EVENT_TYPES]))
    found: dict[str, dict[str, pa.Array]] = {}
    for path in {**chosen, **dict.fromkeys(paths)}:
        if found and path not in chosen:  # Read other files only if the chosen ones are all empty.
            break
        with read_chunks(path, wanted) as chunks:
            if chunk := next(chunks, None):
                rows = np.arange(0, len(chunk), len(chunk) // _ROWS + 1)
                found[path] = {name: column.take(rows) for name, column in chunk.columns.items()}
    if not found:
        raise InputError("the log has no rows")
    return found


def _texts(columns: dict[str, pa.Array]) -> dict[str, pd.Series]:
    texts = {}
    for name, column in columns.items():
        with suppress(InputError):  # Skip nested columns, which cannot be read as text.
            texts[name] = as_text("column", column).to_pandas()
    return texts


def _describe_times(column: pa.Array) -> str | None:
    """Describes the times in a column, or returns None if it holds none.

    A description that ends in a full stop is a request for a setting.
    """
    try:
        millis = parse_times(column, DataConfig())
    except InputError as error:
        is_dated = pd.Series(column.to_pylist(), dtype=str).str.fullmatch(
            r"[\d\W]+(\w{3}\W.*|[AP]M)?"
        )
        return str(error) if "data.time_format" in str(error) and is_dated.mean() > 0.5 else None
    is_plausible = (millis > _PLAUSIBLE_MS[0]) & (millis < _PLAUSIBLE_MS[1])
    if is_plausible.mean() < 0.5:
        return None
    first, last = np.quantile(millis[is_plausible], [0, 1]).astype("datetime64[ms]")
    example = str(column[int(is_plausible.argmax())].as_py()).strip()
    unit = ""
    if re.fullmatch(r"\d+(\.\d*)?", example):
        scale = round(np.log10(float(example) / millis[is_plausible][0]))
        unit = {-3: "seconds", 0: "milliseconds", 3: "microseconds", 6: "nanoseconds"}[scale]
    span = f"sampled from {first.astype('datetime64[D]')} to {last.astype('datetime64[D]')}"
    return f"{unit} since 1970, {span}" if unit else f"dates, {span}"
