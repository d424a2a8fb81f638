"""The base of everything that is stored as JSON under a fixed name."""

from typing import ClassVar

from pydantic import BaseModel


class Record(BaseModel):
    """A JSON file named `FILE`. That name is part of the stored format, so it must not change."""

    FILE: ClassVar[str]
