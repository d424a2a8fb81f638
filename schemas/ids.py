"""How an id is spelled. The log's reader, the client and the commands all follow this."""

import re

POINT_ZERO = r"-?\d+\.0"  # pandas writes whole numbers so, wherever a column has a missing value.
_ELEMENT = r"""\s*(?:-?\d+(?:\.0)?|'[^']*'|"[^"]*")"""
# What is no id: one that has lost digits to scientific notation, an object, and a list as JSON or
# pandas writes it into a cell. A title like [Untitled] is not such a list.
NO_ID_PATTERNS = ROUNDED, AN_OBJECT, A_LIST = (
    r"^\d(\.\d+)?[eE]\+\d\d$",
    r"""^(anonymous:)?(\x00\{|\{\s*["'].*:.*\}$)""",
    rf"^\[(?:{_ELEMENT}(?:(?:\s*,|\s){_ELEMENT})*)?\s*\]$",
)
GUEST = "anonymous:"  # It goes before an `anonymous_id`, to keep guests apart from users.


def spell_id(value: object, keep_point_zero: bool = False) -> str:
    """Returns `value` as training reads it: 123.0 is "123", and a missing value is "".

    Args:
      value: an id of any type, such as a cell of a DataFrame.
      keep_point_zero: the setting `data.keep_point_zero`, under which the text "123.0" stays.
    """
    text, is_text = str(value), isinstance(value, str)
    if not is_text and text in ("None", "nan", "<NA>", "NaT"):
        return ""
    is_cut = re.fullmatch(POINT_ZERO, text) and not (is_text and keep_point_zero)
    return text.removesuffix(".0") if is_cut else text
