"""Turns the many spellings of a time into ms since the epoch. A time with no zone is in UTC."""

import re
import warnings
from datetime import datetime, timezone

import dateutil.parser
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from intentrec.schemas.config import DataConfig
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import DAY_MS, HOUR_MS, LATEST_MS, MINUTE_MS

INVALID = 0

_UNITS = {"s": 1e-3, "ms": 1, "us": 1e3, "ns": 1e6}  # How many make a millisecond.
_SPREADSHEET_DAYS = (36_526, 54_789)  # The years 2000 to 2049.
_CLOCK = (
    r"(?:,?[T ]+(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[AP]M)?)? ?(?:Z|UTC|GMT)?"
    r"(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?$"
)
_YEAR_FIRST = r"(?i)^(?P<year>\d{4})[-/.](?P<month>\d{1,2})[-/.](?P<day>\d{1,2})" + _CLOCK
_YEAR_LAST = r"(?i)^(?P<month>\d{1,2})[-/.](?P<day>\d{1,2})[-/.](?P<year>\d{4})" + _CLOCK
_SHORT_YEAR = r"^\d{1,2}[-/.]\w{1,3}[-/.]\d\d(\s|$)"
_MONTH_NAME = r"(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?$"


def parse_times(column: pa.Array, settings: DataConfig) -> np.ndarray:
    """INVALID stands for whatever is not a time between 1970 and 2200."""
    if pa.types.is_date(column.type) or pa.types.is_timestamp(column.type):
        zone = getattr(column.type, "tz", None)
        times = column.cast(pa.timestamp("ms", zone), safe=False).cast(pa.int64())
        millis = times.fill_null(INVALID).to_numpy()
    else:
        text = pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))
        millis = _from_text(text, settings)
    return np.where((millis > 0) & (millis < LATEST_MS), millis, INVALID)


def _from_text(text: pa.Array, settings: DataConfig) -> np.ndarray:
    if settings.time_format:
        return _by_format(text, settings.time_format)
    millis = np.full(len(text), INVALID, np.int64)
    is_whole = _mask(pc.and_(pc.ascii_is_decimal(text), pc.less(pc.binary_length(text), 20)))
    millis[is_whole] = _from_whole_numbers(text.filter(pa.array(is_whole)), settings)
    rest = np.flatnonzero(~is_whole)
    spellings = (
        (_YEAR_FIRST, lambda found: _from_fields(pc.extract_regex(found, _YEAR_FIRST))),
        (r"^\d+([.,]\d*)?([eE]\+?\d+)?$", lambda found: _from_fractions(found, settings)),
        (_YEAR_LAST, _from_year_last),
        (_SHORT_YEAR, _refuse_short_year),
        (_MONTH_NAME + r"|^\d{8}T\d", _from_words),
    )
    for pattern, parse in spellings:
        if not len(rest):
            break
        matches = _mask(pc.match_substring_regex(text.take(rest), pattern))
        if matches.any():
            millis[rest[matches]] = parse(text.take(rest[matches]))
        rest = rest[~matches]
    return millis


def _mask(values: pa.Array) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)


def _per_millisecond(numbers: np.ndarray, settings: DataConfig) -> np.ndarray:
    """From 1973 to 2200, the size of a number settles its unit."""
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
    # The first value spares most logs the pass over the others.
    may_be_dates = len(text) and not settings.time_unit and re.match(_COMPACT_DATE, text[0].as_py())
    if may_be_dates and _mask(pc.match_substring_regex(text, _COMPACT_DATE)).all():
        raise InputError(
            f"the time {text[0]} may be a date or a number since the epoch. Set data.time_format, "
            "for example to '%Y%m%d', or data.time_unit."
        )
    numbers = text.cast(pa.uint64()).to_numpy()
    unit = _per_millisecond(numbers, settings)
    whole = np.minimum(numbers // np.maximum(unit, 1).astype(np.uint64), LATEST_MS).astype(np.int64)
    return np.where(unit < 1, whole * 1000, whole)


def _from_fractions(text: pa.Array, settings: DataConfig) -> np.ndarray:
    numbers = pc.replace_substring(text, ",", ".").cast(pa.float64()).to_numpy()
    # A double holds today's date to a quarter of a microsecond, so 1.001 s may arrive as 1.000999.
    millis = np.floor(numbers / _per_millisecond(numbers, settings) + 5e-4)
    return np.minimum(millis, LATEST_MS).astype(np.int64)


def _number(digits: pa.Array) -> np.ndarray:
    return pc.utf8_lpad(digits, 1, "0").cast(pa.int64()).to_numpy()


def _from_fields(fields: pa.StructArray, day_first: bool = False) -> np.ndarray:
    names = ("year", "month", "day", "hour", "minute", "second", "zone_hour", "zone_minute")
    year, month, day, hour, minute, second, zone_hour, zone_minute = (
        _number(fields.field(name)) for name in names
    )
    if day_first:
        month, day = day, month
    half = pc.ascii_upper(fields.field("half"))
    hour = np.where(_mask(pc.equal(half, "")), hour, hour % 12 + 12 * _mask(pc.equal(half, "PM")))
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    is_real = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    is_real &= (hour < 24) & (minute < 60) & (second <= 60)
    fraction = pc.utf8_slice_codeunits(pc.utf8_rpad(fields.field("fraction"), 3, "0"), 0, 3)
    clock = hour * HOUR_MS + minute * MINUTE_MS + second * 1000 + _number(fraction)
    sign = np.where(_mask(pc.equal(fields.field("sign"), "-")), -1, 1)
    zone = sign * (zone_hour * HOUR_MS + zone_minute * MINUTE_MS)
    return np.where(is_real, days.astype(np.int64) * DAY_MS + clock - zone, INVALID)


def _from_year_last(text: pa.Array) -> np.ndarray:
    fields = pc.extract_regex(text, _YEAR_LAST)
    first, second = _number(fields.field("month")), _number(fields.field("day"))
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if day_first == month_first and (first != second).any():
        example = text[int(np.argmax(first != second))]
        raise InputError(
            f"the time {example} may have its day or its month first. "
            "Set data.time_format, for example to '%d/%m/%Y %H:%M:%S'."
        )
    return _from_fields(fields, bool(day_first))


def _refuse_short_year(text: pa.Array) -> np.ndarray:
    raise InputError(
        f"the time {text[0]} does not show which part is the year. "
        "Set data.time_format, for example to '%d/%m/%y %H:%M'."
    )


def _from_words(text: pa.Array) -> np.ndarray:
    def parse(value: str) -> int:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", dateutil.parser.UnknownTimezoneWarning)
                # A time with no year falls outside the range, where today's would be made up.
                time = dateutil.parser.parse(
                    value, default=datetime(1904, 1, 1, tzinfo=timezone.utc)
                )
            return round(time.timestamp() * 1e6) // 1000
        except (ValueError, OverflowError, dateutil.parser.UnknownTimezoneWarning):
            return INVALID

    distinct = text.dictionary_encode()
    return np.array(list(map(parse, distinct.dictionary.to_pylist())))[distinct.indices.to_numpy()]


def _by_format(text: pa.Array, time_format: str) -> np.ndarray:
    try:
        times = pd.to_datetime(text.to_pandas(), format=time_format, utc=True, errors="coerce")
    except ValueError as error:
        raise InputError(f"data.time_format: {error}") from None
    return times.to_numpy("datetime64[ms]").astype(np.int64)
