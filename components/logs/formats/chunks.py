"""What the reader of any format gives."""

from dataclasses import dataclass, field

import pyarrow as pa

from intentrec.schemas.events import MAX_ROW_BYTES

ROW_TOO_LONG = f"a row is longer than the limit of {MAX_ROW_BYTES >> 20} MB"


@dataclass
class Chunk:
    """Some consecutive rows of a file.

    Args:
      columns: the values [rows] of each column, under our name for it.
      broken: the lines that could not be read as rows.
    """

    columns: dict[str, pa.Array]
    broken: list[tuple[str, str]] = field(default_factory=list)  # Each is (reason, line).

    def __len__(self) -> int:
        return max(map(len, self.columns.values()), default=0)
