"""Turns the many spellings of a time into ms since the epoch."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from intentrec.components.logs.values.cells import as_text
from intentrec.components.logs.values.dates import (
    INVALID,
    Shapes,
    format_pattern,
    pattern,
    to_millis,
    to_utc,
)
from intentrec.schemas.config import DataConfig
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import LATEST_MS

_UNITS = {"s": 1e-3, "ms": 1, "us": 1e3, "ns": 1e6}  # How many make a millisecond.
_MOST_STEPS = 10_000
_SPREADSHEET_DAYS = (36_526, 54_789)  # The years 2000 to 2049.
_CLOCK = r"(?:,?[T ]+%H:%M(?::%S(?:[.,]%f)?)? ?%p?)? ?%z?(?: UTC)?"
_DATES = [
    pattern(template)
    for template in (
        "%Y[-/.]%m[-/.]%d" + _CLOCK,
        "%Y%m%dT%H%M%S?(?:[.,]%f)?%z?",
        "(?:%a,? )?%d[- ]%b[- ,]+%Y" + _CLOCK,
        "(?:%a,? )?%b[ .]+%d,? %Y" + _CLOCK,
        "%a %b +%d %H:%M:%S (?:%z )?%Y",
    )
]
_YEAR_LAST = pattern("%m[-/.]%d[-/.]%Y" + _CLOCK)
_SHORT_YEAR = pattern(r"00?[-/.]\w{1,3}[-/.]00(\s.*)?")
_FRACTION = pattern(r"0+([.,]0*)?(e\+?0+)?")
_COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?$"


@dataclass
class DateOrder:
    """Whether dates like 03/04/2025 have their day first, as far as the rows so far tell.

    Args:
      assumed: whether to read the day first, in rows that do not show their own order.
      shown: the orders that rows have shown, where True is day first.
      unsettled: a date that needed the assumption.
    """

    assumed: bool = False
    shown: set[bool] = field(default_factory=set)
    unsettled: str = ""

    def is_day_first(self, first: np.ndarray, second: np.ndarray, text: pa.Array) -> bool:
        """Notes and returns the order of the dates in `text`, given their two numbers."""
        shown = {order for order, day in ((True, first), (False, second)) if (day > 12).any()}
        if len(shown) != 1 and (first != second).any():
            self.unsettled = text[int(np.argmax(first != second))].as_py()
        self.shown |= shown
        return shown.pop() if len(shown) == 1 else self.assumed


def settle_order(shown: Collection[bool], date: str) -> bool:
    """Returns the one order that was `shown`, or raises InputError with `date` as its example."""
    if len(set(shown)) != 1:
        raise InputError(
            f"the time {date} may have its day or its month first. "
            "Set data.time_format, for example to '%d/%m/%Y %H:%M:%S'."
        )
    return next(iter(shown))


def parse_times(
    column: pa.Array, settings: DataConfig, order: DateOrder | None = None
) -> np.ndarray:
    """Reads `column` as ms since the epoch [rows], with the format, unit and zone in `settings`.

    Anything that is not a time between 1970 and 2200 becomes INVALID. Without an `order` to note
    what is left open, the column must settle by itself whether days come first.
    """
    own = order or DateOrder()
    if pa.types.is_date(column.type) or pa.types.is_timestamp(column.type):
        zone = getattr(column.type, "tz", None)
        times = column.cast(pa.timestamp("ms", zone), safe=False).cast(pa.int64())
        millis = times.fill_null(INVALID).to_numpy()
        millis = millis if zone else to_utc(millis, settings.time_zone)
    else:
        millis = _from_text(pc.utf8_trim_whitespace(as_text("timestamp", column)), settings, own)
    if own.unsettled and not order:
        settle_order(own.shown, own.unsettled)
    return np.where((millis > 0) & (millis < LATEST_MS), millis, INVALID)


def _from_text(text: pa.Array, settings: DataConfig, order: DateOrder) -> np.ndarray:
    millis = np.full(len(text), INVALID, np.int64)
    is_whole = _mask(pc.and_(pc.ascii_is_decimal(text), pc.less(pc.binary_length(text), 20)))
    is_whole = is_whole & (not settings.time_format)
    millis[is_whole] = _from_whole_numbers(text.filter(pa.array(is_whole)), settings)
    if not is_whole.all():
        millis[~is_whole] = _from_shapes(text.filter(pa.array(~is_whole)), settings, order)
    return millis


def _from_shapes(text: pa.Array, settings: DataConfig, order: DateOrder) -> np.ndarray:
    millis, shapes = np.full(len(text), INVALID, np.int64), Shapes(text)
    given = settings.time_format
    for spelling in [format_pattern(given)] if given else [*_DATES, _YEAR_LAST]:
        rows, fields = shapes.take_dates(spelling)
        if len(rows):
            if spelling is _YEAR_LAST and order.is_day_first(
                fields["month"], fields["day"], text.take(rows)
            ):
                fields["day"], fields["month"] = fields["month"], fields["day"]
            millis[rows] = to_millis(fields, settings.time_zone)
    if given:
        return millis
    rows = shapes.take_rows(_FRACTION)
    millis[rows] = _from_fractions(text.take(rows), settings)
    if len(rows := shapes.take_rows(_SHORT_YEAR)):
        raise InputError(
            f"the time {text[rows[0]].as_py()[:40]!r} does not show which part is the year. "
            "Set data.time_format, for example to '%d/%m/%y %H:%M'."
        )
    return millis


def _mask(values: pa.Array) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)


def _per_millisecond(numbers: np.ndarray, settings: DataConfig) -> np.ndarray:
    """How many of each number's units make a ms. From 1973 to 2200, its size shows the unit."""
    if settings.time_unit:
        return np.full(len(numbers), _UNITS[settings.time_unit])
    if (
        len(numbers)
        and _SPREADSHEET_DAYS[0] <= numbers.min() <= numbers.max() < _SPREADSHEET_DAYS[1]
    ):
        raise InputError(
            f"the time {numbers[0]} may be a spreadsheet's count of days. Save the column as "
            "dates or, if it counts from 1970, set data.time_unit."
        )
    return np.array(list(_UNITS.values()))[np.searchsorted([1e11, 1e14, 1e17], numbers, "right")]


def _from_whole_numbers(text: pa.Array, settings: DataConfig) -> np.ndarray:
    # Test the first value alone, so that most logs need no pass over all of them.
    may_be_dates = len(text) and not settings.time_unit and re.match(_COMPACT_DATE, text[0].as_py())
    if may_be_dates and _mask(pc.match_substring_regex(text, _COMPACT_DATE)).all():
        raise InputError(
            f"the time {text[0]} may be a date or a number since the epoch. Set data.time_format, "
            "for example to '%Y%m%d', or data.time_unit."
        )
    numbers = text.cast(pa.uint64()).to_numpy()
    if len(numbers) and numbers.min() == 0 < numbers.max() < _MOST_STEPS:
        raise InputError(
            f"the times run from 0 to {numbers.max()}, so they are an order and not dates. To use "
            "them as one, add 1 with data.query: SELECT * REPLACE (timestamp + 1 AS timestamp) "
            "FROM log"
        )
    unit = _per_millisecond(numbers, settings)
    whole = np.minimum(numbers // np.maximum(unit, 1).astype(np.uint64), LATEST_MS).astype(np.int64)
    return np.where(unit < 1, whole * 1000, whole)


def _from_fractions(text: pa.Array, settings: DataConfig) -> np.ndarray:
    numbers = pc.replace_substring(text, ",", ".").cast(pa.float64()).to_numpy()
    # A double holds today's date to a quarter of a microsecond, so 1.001 s may arrive as 1.000999.
    millis = np.floor(numbers / _per_millisecond(numbers, settings) + 5e-4)
    return np.minimum(millis, LATEST_MS).astype(np.int64)
