"""Keeps each file's parsed rows between rounds, under a key made of its bytes and the settings."""

import hashlib
import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from intentrec.components.logs.columns import Wanted, partitions
from intentrec.components.logs.find import is_served
from intentrec.components.logs.formats.read import named_faults
from intentrec.components.logs.parse import REJECTED, ParsedFile, parse_file
from intentrec.components.logs.values.times import settle_order
from intentrec.components.runtime import files
from intentrec.schemas.config import READING, Config, digest_of
from intentrec.schemas.records import Record

_PARSER = 4  # Increase this whenever a change makes the same file parse differently.
_OWN_FILE = rf"(?:parts|{REJECTED})/([0-9a-f]{{32}})-\d+\.(?:arrow|jsonl)"

type Map = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]


class ParsedFiles(Record):
    """The index of the cache."""

    FILE = "ParsedFiles.json"

    digests: dict[str, str] = {}  # The digest of each file's bytes, by its path and stamp.
    parsed: dict[str, ParsedFile] = {}  # What parsing each file gave, by its cache key.
    # Each part's size in bytes, so that one that is missing or cut short is made again.
    sizes: dict[str, int] = {}


class FileCache:
    """The cache of parsed log files.

    Args:
      folder: where the cache is kept.
      config: the settings that say how to read the log.
      is_trusted: whether to use what is already cached. If not, every file is parsed again.
    """

    def __init__(self, folder: str, config: Config, is_trusted: bool = True) -> None:
        self.folder, self._config = folder, config
        self.rejected = files.join(folder, REJECTED)
        self._index = (is_trusted and files.find_record(folder, ParsedFiles)) or ParsedFiles()

    def known_contents(self, paths: list[str]) -> str | None:
        """Returns the digest that `parse` would give for `paths`, or None if any file is new."""
        keys = []
        for path in paths:
            keys.append(self._key(path, self._index.digests.get(_stamped(path)) or _digest(path)))
            if keys[-1] not in self._index.parsed:
                return None
        return digest_of(sorted(keys))

    def parse(self, paths: list[str], map_tasks: Map) -> tuple[dict[str, ParsedFile], str, int]:
        """Parses the files that are not cached yet, and drops all other files from the cache.

        Args:
          paths: all the files of the log.
          map_tasks: applies a function to each of a list of tasks, as `Workers.map` does.

        Returns:
          Each file as parsed, by its path, a digest of them all, and how many had to be parsed.
        """
        stamped = {_stamped(path): path for path in paths}
        touched = [stamp for stamp in stamped if stamp not in self._index.digests]
        found = map_tasks(_digest, [stamped[stamp] for stamp in touched])
        known = self._index.digests | dict(zip(touched, found, strict=True))
        keys = {path: self._key(path, known[stamp]) for stamp, path in stamped.items()}

        sizes = files.file_sizes(self.folder)
        damaged = {
            _key_of(name) for name, size in self._index.sizes.items() if sizes.get(name) != size
        }
        wanted = set(keys.values()) - damaged
        parsed = {key: file for key, file in self._index.parsed.items() if key in wanted}
        stale = [name for name in sizes if _key_of(name) and _key_of(name) not in parsed]
        files.remove_files(self.folder, stale)
        missing = {key: path for path, key in keys.items() if key not in parsed}
        self._parse_into(parsed, [(key, path, False) for key, path in missing.items()], map_tasks)
        # A file that leaves open whether its days come first follows the files that do not.
        shown, again = {order for file in parsed.values() for order in file.orders}, {}
        for path, key in keys.items():
            if (file := parsed[key]).unsettled or len(file.orders) > 1:
                with named_faults(path):
                    is_day_first = settle_order(file.orders or shown, file.unsettled or "column")
                if is_day_first != file.is_day_first:
                    again[key] = key, path, is_day_first
        self._parse_into(parsed, list(again.values()), map_tasks)
        self._index = ParsedFiles(
            digests={stamp: known[stamp] for stamp in stamped},
            parsed=parsed,
            sizes={
                name: size for name, size in files.file_sizes(self.folder).items() if _key_of(name)
            },
        )
        files.write_record(self.folder, self._index)
        by_path = {path: parsed[key] for path, key in keys.items()}
        return by_path, digest_of(sorted(keys.values())), len(missing | again)

    def _parse_into(
        self, parsed: dict[str, ParsedFile], tasks: list[tuple[str, str, bool]], map_tasks: Map
    ) -> None:
        parse = partial(parse_file, config=self._config, cache=self.folder, others=len(tasks) - 1)
        for (key, *_), found in zip(tasks, map_tasks(parse, tasks), strict=True):
            parsed[key] = ParsedFile.model_validate(found)

    @cached_property
    def _reading(self) -> str:
        config = self._config
        settings = config.data.model_dump(include=set(READING))
        return digest_of(
            (_PARSER, config.log_columns, config.context, config.numeric_columns, settings)
        )

    def _key(self, path: str, digest: str) -> str:
        needs = Wanted.of_log(self._config).needs
        columns = {name: value for name, value in partitions(path).items() if needs(name)}
        return digest_of((self._reading, digest, columns, is_served(path)))


def _key_of(name: str) -> str | None:
    match = re.fullmatch(_OWN_FILE, name)
    return match[1] if match else None


def _stamped(path: str) -> str:
    with named_faults(path):
        return f"{path} {files.stamp(path)}"


def _digest(path: str) -> str:
    digest = hashlib.sha256()
    with named_faults(path), files.open_file(path) as file:
        while block := file.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()
