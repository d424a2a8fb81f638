"""Quotes in delimited text: where they end a row, and where they are only text."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from intentrec.components.logs.values.cells import has_byte
from intentrec.schemas.errors import InputError

TAB = "\t"


def whole_rows(block: bytes, separator: str) -> int:
    """How many bytes of `block` are whole rows. A quoted cell may hold line breaks."""

    def line_start(place: int) -> int:
        return max(block.rfind(b"\n", 0, place), block.rfind(b"\r", 0, place)) + 1

    end = lines_end = line_start(len(block))
    if block.count(b'"', 0, end) % 2:  # Only then is the slow search worth its time.
        quoted = re.compile(rf'"(?<![^{separator}\n\r]")(?:[^"]++|"")*+"?'.encode())
        for cell in reversed(list(quoted.finditer(block, 0, end))):
            if cell.start() < end <= cell.end():
                end = line_start(cell.start())
    return end or (lines_end if separator in (TAB, "::") else 0)


def check_closed(columns: list[pa.Array], separator: str, width: int, time: int | None) -> None:
    """Refuses a stray quote that a later one closes, which would swallow the rows between them.

    Args:
      columns: the cells, as bytes.
      separator: what parts the cells.
      width: the number of cells in a row.
      time: the place of the column of times, if known. It tells rows from lines of prose.
    """
    cell = rf"[^\n{separator}]*"
    cells = [rf"{cell}\d{cell}" if place == time else cell for place in range(width)]
    row = r"\n" + f"[{separator}]".join(cells)
    pattern = rf"(?:{row}){{2}}|{row}\n$" + ("" if time is None else f"|{row}$")
    for values in (values for values in columns if has_byte(values, b"\n")):
        if len(swallowed := values.filter(pc.match_substring_regex(values, pattern))):
            start = swallowed[0].as_py()[:60].decode(errors="replace")
            raise InputError(f"a quote is not closed, and takes in the rows after it, at {start!r}")


def unquoted(cells: pa.Array) -> pa.Array:
    """Strips the quotes that a writer of TSV added, and keeps those that are part of a title.

    A writer quotes either a whole column, or the cells that hold a quote or a comma.
    """
    if not has_byte(cells, b'"'):
        return cells
    is_quoted = pc.match_substring_regex(cells, r'^"([^"]|"")*"$')
    if not pc.all(pc.or_(is_quoted, pc.is_in(cells, pa.array(["", "NA"])))).as_py():
        is_quoted = pc.and_(is_quoted, pc.match_substring_regex(cells, '""|,'))
    inside = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
    return pc.if_else(is_quoted, inside, cells)
