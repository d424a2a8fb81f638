"""Matches a file's column names to ours."""

import re
from collections.abc import Iterable

from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import REQUIRED_COLUMNS


def plain(name: str) -> str:
    """`User ID`, `userId` and `user_id` are one name."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def require_columns(header: Iterable[str], config: Config) -> dict[str, str]:
    """Maps each of our columns that the file has to the file's spelling of it."""
    header = list(header)
    matched = {}
    for name, wanted in config.log_columns.items():
        spellings = [found for found in header if found == wanted] or [
            found for found in header if plain(found) == plain(wanted)
        ]
        if len(spellings) > 1:
            raise InputError(f"several columns could be {name}: {spellings}")
        if spellings:
            matched[name] = spellings[0]
    missing = [name for name in REQUIRED_COLUMNS if name not in matched]
    if missing:
        wanted = " or ".join(repr(config.log_columns[name]) for name in missing)
        settings = " ".join(f"--set columns.{name}=NAME" for name in missing)
        raise InputError(
            f"no column {wanted}. The columns are {str(header)[:1000]}. Name yours with {settings}"
        )
    return matched
