"""The base of everything that is stored as JSON under a fixed name."""

from typing import ClassVar

from pydantic import BaseModel


class Record(BaseModel):
    """`FILE` is part of the stored format: a class can be renamed, and its file cannot."""

    FILE: ClassVar[str]
