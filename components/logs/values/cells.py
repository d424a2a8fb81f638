"""Reads a column of any type as text, ids, categories or numbers."""

import re
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from intentrec.schemas.errors import InputError
from intentrec.schemas.events import CATEGORY_SEPARATOR
from intentrec.schemas.ids import POINT_ZERO, ROUNDED

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_SPACE = "[ '\u00a0\u202f]"
_GROUPED = (  # Numbers whose separators can only mark thousands, each with that separator.
    (r"^-?\d{1,3}(,\d{3})+(,\d{3}|\.\d+)$", ","),
    (r"^-?\d{1,3}(\.\d{3})+(\.\d{3}|,\d+)$", r"\."),
    (rf"^-?\d{{1,3}}({_SPACE}\d{{3}})+([.,]\d+)?$", _SPACE),
)
LIST_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^,\s][^,]*)""")


def has_byte(text: pa.Array, byte: bytes) -> bool:
    """Whether the buffer of `text` holds `byte`. This spares most columns a slower search."""
    return byte in (text.buffers()[2] or pa.py_buffer(b"")).to_pybytes()


def is_list(column: pa.Array) -> bool:
    return isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def as_text(name: str, column: pa.Array) -> pa.Array:
    """Casts `column` to text, with "" for nulls. If `name` ends in _id, floats must be exact."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if column.type == pa.binary(16) and not _is_printable(column):
        column = pa.array([v and str(uuid.UUID(bytes=v)) for v in column.to_pylist()], pa.string())
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.int64())
    if is_list(column):
        if name.endswith("_id"):
            raise InputError(f"{name} holds lists, and only item_id may")
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        offsets = np.append(0, lengths.cumsum()).astype(np.int32)
        texts = pa.ListArray.from_arrays(offsets, as_text(name, column.flatten()))
        column = pc.binary_join(texts, CATEGORY_SEPARATOR)
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        if name.endswith("_id"):  # pandas turns whole numbers into floats where one is missing.
            exact_below = 2**53 if pa.types.is_float64(column.type) else 2**24
            if (pc.max(pc.abs(column)).as_py() or 0) >= exact_below:
                raise InputError(f"{name} holds floats that are too large to be exact ids")
            if pc.all(pc.equal(column, pc.floor(column))).as_py():
                column = column.cast(pa.int64())
    try:
        return column.cast(pa.string()).fill_null("")
    except pa.ArrowException:
        raise InputError(
            f"{name} has the type {column.type}, which cannot be read as text"
        ) from None


def _is_printable(column: pa.Array) -> bool:
    return all(re.fullmatch(rb"[ -~]*", value) for value in column.drop_null()[:100].to_pylist())


def as_numbers(text: pa.Array) -> np.ndarray:
    """Parses `text` as float32 [rows]: NaN where it is empty, and −∞ where it is not a number."""
    distinct = text.dictionary_encode()
    values = pc.ascii_lower(pc.utf8_trim_whitespace(distinct.dictionary))
    for spelling, marks in _GROUPED:
        plain = pc.replace_substring_regex(values, marks, "")
        values = pc.if_else(pc.match_substring_regex(values, spelling), plain, values)
    # Read a comma as a decimal point, unless it could also mark thousands, as in 1,234.
    is_thousands = pc.match_substring_regex(values, r"^-?[1-9]\d{0,2},\d{3}$")
    values = pc.if_else(is_thousands, values, pc.replace_substring(values, ",", "."))
    for word, number in (("true", "1"), ("false", "0")):
        values = pc.if_else(pc.equal(values, word), number, values)
    is_empty = pc.is_in(values, pa.array(["", "na", "n/a", "nan", "null", "none", "\\n"]))
    other = pc.if_else(is_empty, "nan", "-inf")
    numbers = pc.if_else(pc.match_substring_regex(values, _NUMBER), values, other).cast(
        pa.float64()
    )
    return numbers.cast(pa.float32()).to_numpy()[distinct.indices.to_numpy()]


def as_categories(text: pa.Array, separator: str) -> pa.Array:
    """Returns each row's categories, joined by CATEGORY_SEPARATOR.

    A cell of `text` holds names split by `separator`, or a list as in Python, JSON or Postgres.
    """

    def join(value: str) -> str:
        if value[:1] + value[-1:] in ("[]", "{}") and not re.search(r"[]}]\s*[|,]", value):
            return CATEGORY_SEPARATOR.join(map("".join, LIST_ITEM.findall(value[1:-1])))
        return value.replace(separator, CATEGORY_SEPARATOR)

    distinct = pc.utf8_trim_whitespace(text).dictionary_encode()
    names = pa.array(list(map(join, distinct.dictionary.to_pylist())), pa.string())
    return names.take(distinct.indices)


class WholeNumbers:
    """Turns 123.0 back into 123. pandas adds the .0 wherever a column has a missing value."""

    def __init__(self) -> None:
        # For each column, "cut NAME" is a value that lost its .0, and "decimal NAME" is one like
        # 1.5.
        self.examples: dict[str, str] = {}

    def restore(self, name: str, text: pa.Array) -> pa.Array:
        """Returns `text` with no .0 on whole numbers, and notes examples for the column `name`."""
        if not has_byte(text, b"."):
            return text
        distinct = text.dictionary_encode()
        values = distinct.dictionary
        is_cut = pc.match_substring_regex(values, f"^{POINT_ZERO}$")
        is_decimal = pc.and_not(pc.match_substring_regex(values, r"^-?\d+\.\d+$"), is_cut)
        for kind, is_found in (("cut", is_cut), ("decimal", is_decimal)):
            if len(found := values.filter(is_found)):
                self.examples.setdefault(f"{kind} {name}", found[0].as_py()[:40])
        whole = pc.if_else(is_cut, pc.binary_replace_slice(values, -2, 2**30, ""), values)
        return whole.take(distinct.indices)


def check_whole_numbers(examples: dict[str, str]) -> None:
    """Refuses a column with both 1.0 and 1.5 in `examples`, since its .0 may be intended."""
    for key, cut in examples.items():
        name = key.removeprefix("cut ")
        if decimal := examples.get(f"decimal {name}"):
            raise InputError(
                f"{name} has both {cut} and {decimal}, so {cut} may or may not be {cut[:-2]}. "
                "Set data.keep_point_zero=true to keep it as written."
            )


def is_rounded(text: pa.Array) -> np.ndarray:
    """Marks the ids in `text` that lost digits to scientific notation, such as 1.23457E+12."""
    if not has_byte(text, b"+"):
        return np.zeros(len(text), bool)
    return pc.match_substring_regex(text, ROUNDED).to_numpy(False)
