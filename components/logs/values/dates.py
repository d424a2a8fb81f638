"""Reads written dates. A column's values have few *shapes*, which are their text with every digit
made 0. A pattern is matched against each shape once, and NumPy then reads the digits in place."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from intentrec.schemas.errors import InputError
from intentrec.schemas.events import DAY_MS, HOUR_MS, LATEST_MS, MINUTE_MS

INVALID = 0

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NUMBERS = ("year", "month", "day", "hour", "minute", "second", "zone_hour", "zone_minute")
_DIRECTIVES = {
    "Y": "(?P<year>0000)",
    "y": "(?P<year>00)",
    "m": "(?P<month>00?)",
    "d": "(?P<day>00?)",
    "M": "(?P<minute>00)",
    "S": "(?P<second>00)",
    "f": "(?P<fraction>0+)",
    "p": "(?P<half>[AP]M)",
    "z": "(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?(?P<sign>[+-])(?P<zone_hour>00):?(?P<zone_minute>00)?)",
    "Z": "(?P<utc>Z|UTC|GMT)",
    **dict.fromkeys("HI", "(?P<hour>00?)"),
    **dict.fromkeys("bB", f"(?P<month_name>{'|'.join(_MONTHS)})[a-z]*"),
    **dict.fromkeys("aA", "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"),
}
_ZEROED = np.frombuffer(bytes.maketrans(b"123456789", b"0" * 9), np.uint8)


def pattern(template: str) -> re.Pattern[bytes]:
    """Compiles `template`, a regular expression with strptime's directives, to match shapes."""
    try:
        return re.compile(re.sub("%(.)", lambda m: _DIRECTIVES[m[1]], template).encode(), re.I)
    except (KeyError, re.error):
        known = " ".join(f"%{name}" for name in _DIRECTIVES)
        raise InputError(f"data.time_format takes each of {known} once at most") from None


def format_pattern(time_format: str) -> re.Pattern[bytes]:
    """Compiles the strptime format `time_format` to match shapes."""
    spelled = time_format.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")
    return pattern(re.sub(r"(?:\\ )+", " +", re.sub(r"\d", "0", re.escape(spelled))))


class Shapes:
    """Groups the rows of `text`, which must have no nulls, by their shape.

    The `take` methods remove the rows that they match, so each row goes to the first pattern that
    fits it.
    """

    def __init__(self, text: pa.Array) -> None:
        _, offsets, data = text.buffers()
        self.data = np.frombuffer(data or b"", np.uint8)
        self.starts = np.frombuffer(offsets, np.int32)[text.offset :]
        buffers = [None, offsets, pa.py_buffer(_ZEROED[self.data])]
        shapes = pa.Array.from_buffers(pa.binary(), len(text), buffers, offset=text.offset)
        shapes = shapes.dictionary_encode()
        self._rows = pd.Series(shapes.indices).groupby(shapes.indices.to_numpy()).indices
        self._left = dict(enumerate(shapes.dictionary.to_pylist()))

    def take(self, spelling: re.Pattern[bytes]) -> Iterator[tuple[np.ndarray, re.Match[bytes]]]:
        """Yields the row numbers and the match of each remaining shape that `spelling` fits."""
        for number, shape in list(self._left.items()):
            if match := spelling.fullmatch(shape):
                del self._left[number]
                yield self._rows[number], match

    def take_rows(self, spelling: re.Pattern[bytes]) -> np.ndarray:
        return np.concatenate([np.zeros(0, int), *(rows for rows, _ in self.take(spelling))])

    def take_dates(self, spelling: re.Pattern[bytes]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Returns the numbers of the rows that fit `spelling`, and their date fields by name."""
        found, parts = [np.zeros(0, int)], defaultdict(list)
        for rows, match in self.take(spelling):
            found.append(rows)
            for name, values in self._fields(self.starts[rows], match).items():
                parts[name].append(np.broadcast_to(values, len(rows)))
        return np.concatenate(found), {name: np.concatenate(part) for name, part in parts.items()}

    def _fields(self, starts: np.ndarray, match: re.Match[bytes]) -> dict[str, np.ndarray]:
        words = {name: text.decode().lower() for name, text in match.groupdict(b"").items() if text}

        def number(name: str, most: int = 4) -> np.ndarray:
            value = np.zeros(len(starts), np.int64)
            for place in range(*match.span(name))[:most] if name in words else ():
                value = value * 10 + (self.data[starts + place] - ord("0"))
            return value

        fields = {name: number(name) for name in _NUMBERS}
        if len(words.get("year", "")) == 2:
            fields["year"] += np.where(fields["year"] < 69, 2000, 1900)
        if "month_name" in words:
            fields["month"] += _MONTHS.index(words["month_name"]) + 1
        if "half" in words:
            fields["hour"] = fields["hour"] % 12 + 12 * (words["half"] == "pm")
        zone = fields.pop("zone_hour") * HOUR_MS + fields.pop("zone_minute") * MINUTE_MS
        return fields | {
            "milli": number("fraction", 3) * 10 ** max(3 - len(words.get("fraction", "")), 0),
            "zone": -zone if words.get("sign") == "-" else zone,
            "has_zone": np.array("zone" in words or "utc" in words),
        }


def to_millis(fields: dict[str, np.ndarray], time_zone: str) -> np.ndarray:
    """Turns date `fields` into ms since the epoch. Those with no zone are in `time_zone`."""
    year, month, day, hour, minute, second = (fields[name] for name in _NUMBERS[:6])
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    is_real = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    is_real &= (hour < 24) & (minute < 60) & (second <= 60)
    clock = hour * HOUR_MS + minute * MINUTE_MS + second * 1000 + fields["milli"]
    local = np.where(is_real, days.astype(np.int64) * DAY_MS + clock, INVALID)
    return np.where(fields["has_zone"] & is_real, local - fields["zone"], to_utc(local, time_zone))


def to_utc(local: np.ndarray, time_zone: str) -> np.ndarray:
    """Converts `local`, clock times in `time_zone` as ms since 1970, to UTC.

    When the clocks change, a repeated hour is read as its first occurrence, and a skipped hour as
    the hour after it.
    """
    if time_zone == "UTC":
        return local
    is_real = (local > 0) & (local < LATEST_MS)
    times = pd.DatetimeIndex((local * is_real).astype("datetime64[ms]"))
    times = times.tz_localize(time_zone, np.ones(len(local), bool), pd.Timedelta(hours=1))
    return np.where(is_real, times.as_unit("ms").asi8, INVALID)
