"""What the reader of any format gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from intentrec.schemas.events import MAX_ROW_BYTES

ROW_TOO_LONG = f"a row is longer than the limit of {MAX_ROW_BYTES >> 20} MB"
OBJECT = "\0{...}"  # The text of a JSON object that stands where other rows have plain values.


@dataclass
class Chunk:
    """Some consecutive rows of a file.

    Args:
      columns: the values [rows] of each column.
      broken: each line that could not be read as a row, as (reason, line).
      null_ids: how many ids were one of `data.null_ids`, and are now empty.
      unread: the names of the file's other columns, for a message that lists them.
    """

    columns: dict[str, pa.Array]
    broken: list[tuple[str, str]] = field(default_factory=list)
    null_ids: int = 0
    unread: Sequence[str] = ()

    def __len__(self) -> int:
        return max(map(len, self.columns.values()), default=0)
