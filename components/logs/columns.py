"""Matches a file's column names to ours."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self
from urllib.parse import unquote

from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import ITEM_COLUMNS, REQUIRED_COLUMNS

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@lru_cache(4096)
def plain(name: str) -> str:
    """Drops the case and separators of `name`, so that `User ID` and `user_id` match."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def partitions(path: str) -> dict[str, str]:
    """The columns that Spark and Hive keep in folders' names, as in event_type=click/."""
    found = re.findall(r"(?:^|/)([^/=]+)=([^/]*)(?=/)", path)
    return {unquote(name): "" if value == _HIVE_NULL else unquote(value) for name, value in found}


@dataclass(frozen=True)
class Wanted:
    """What to read from a file.

    Args:
      names: for each of our columns, the names that it may have in the file, likeliest first. If
        this is empty, every column is read under its own name.
      required: the columns whose absence is an error.
      header: the column names, for delimited files with no header.
      query: the SQL to apply before the columns are matched.
      null_ids: the spellings of an empty id, in delimited files.
      rows: about how many rows to read at a time.
    """

    names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    header: list[str] | None = None
    query: str | None = None
    null_ids: Sequence[str] = ()
    rows: int = 200_000

    @classmethod
    def of_log(cls, config: Config) -> Self:
        names, data = {name: (column,) for name, column in config.log_columns.items()}, config.data
        return cls(dict(names), REQUIRED_COLUMNS, data.header, data.query, data.null_ids)

    @classmethod
    def of_items(cls, config: Config) -> Self:
        names = {name: (config.columns.get(name, name), name) for name in ITEM_COLUMNS}
        data = config.data
        more = {name: (name,) for name in (*data.item_text, *data.item_numbers, *data.item_labels)}
        return cls({**more, **names}, ("item_id",), null_ids=data.null_ids)

    def needs(self, path: str) -> bool:
        """Whether to read the column at the dotted `path`, or anything that is nested in it."""
        if not self.names or plain(path.partition(".")[0]) in plain(self.query or "") != "":
            return True
        own = plain(path) + "."
        asked = (plain(name) + "." for names in self.names.values() for name in names)
        return any(name.startswith(own) or own.startswith(name) for name in asked)

    def count_in(self, cells: Iterable[str]) -> int:
        """Counts the wanted columns that `cells`, a possible header row, names."""
        found = set(map(plain, cells))
        return sum(not found.isdisjoint(map(plain, names)) for names in self.names.values())

    def find(self, header: Iterable[str]) -> dict[str, str]:
        """Maps each of our columns that `header` has to its spelling there."""
        header, matched = list(header), {}
        for name, choices in self.names.items():
            for wanted in reversed(choices):
                spellings = [found for found in header if found == wanted] or [
                    found for found in header if plain(found) == plain(wanted)
                ]
                if len(spellings) > 1:
                    raise InputError(f"several columns could be {name}: {spellings}")
                if spellings:
                    matched[name] = spellings[0]
        return matched if self.names else {name: name for name in header}

    def require(self, header: Iterable[str]) -> dict[str, str]:
        """Does what `find` does, but raises InputError if `header` lacks a required column."""
        header = list(header)
        matched = self.find(header)
        found = {*matched, *["user_id"] * ("anonymous_id" in matched)}
        missing = [name for name in self.required if name not in found]
        if missing:
            wanted = " or ".join(repr(self.names[name][0]) for name in missing)
            settings = " ".join(f"--set columns.{name}=NAME" for name in missing)
            raise InputError(
                f"no column {wanted}. The columns are {str(header)[:1000]}. Name yours with "
                f"{settings}, or let `intentrec init` write a config."
            )
        return matched
