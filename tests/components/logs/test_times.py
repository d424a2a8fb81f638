from datetime import date, datetime, timedelta, timezone

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from intentrec.components.logs.values.dates import INVALID
from intentrec.components.logs.values.times import parse_times
from intentrec.schemas.config import DataConfig
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import to_datetime

NOON = 1_738_324_800_000  # 2025-01-31 12:00 UTC


def parse(*values, **settings):
    return parse_times(pa.array(values), DataConfig(**settings)).tolist()


@pytest.mark.parametrize(
    "value",
    [
        "2025-01-31T12:00:00Z",
        "2025-01-31 12:00:00 UTC",
        "2025/1/31 12:00",
        "2025-01-31T13:30:00+01:30",
        "2025-01-31 07:00:00-05",
        "31.01.2025 12:00:00",
        "1/31/2025 12:00:00 PM",
        "Fri, 31 Jan 2025 12:00:00 GMT",
        "January 31, 2025 12:00",
        "20250131T120000Z",
        " 1738324800 ",
        "1738324800.0",
        "1.7383248e12",
        NOON // 1000,
        NOON,
        NOON * 1000,
        NOON * 1_000_000,
        NOON / 1000,
        datetime(2025, 1, 31, 12),
        datetime(2025, 1, 31, 14, tzinfo=timezone(timedelta(hours=2))),
    ],
)
def test_spellings_of_one_time(value):
    assert parse(value) == [NOON]


def test_a_date_is_its_midnight():
    assert parse("2025-01-31") == parse(date(2025, 1, 31)) == [NOON - 12 * 3_600_000]


@given(st.integers(10**11, 4 * 10**12), st.integers(-12 * 60, 14 * 60))
def test_spellings_agree_to_the_millisecond(millis, offset):
    time = to_datetime(millis).astimezone(timezone(timedelta(minutes=offset)))
    assert (
        parse(time.isoformat(), str(millis), f"{millis // 1000}.{millis % 1000:03}") == [millis] * 3
    )


def test_what_is_no_time_spoils_no_other_row():
    bad = [
        "",
        None,
        "soon",
        "2025-02-30",
        "2025-01-31 25:00",
        "-5",
        "0",
        "9" * 30,
        "may",
        "1 Jan 2025 9:00 XYZ",
    ]
    assert parse(*bad, str(NOON)) == [INVALID] * len(bad) + [NOON]


@pytest.mark.parametrize("value", ["03/04/2025", "03/04/25 10:00", "20250403"])
def test_an_ambiguous_time_asks_for_a_format(value):
    with pytest.raises(InputError, match=r"data\.time_format"):
        parse(value)


def test_a_spreadsheets_count_of_days_is_not_read_as_seconds():
    with pytest.raises(InputError, match="count of days"):
        parse("45688.5", "45689.25")


def test_another_row_or_a_setting_settles_the_ambiguity():
    april = parse("2025-04-03")
    assert parse("03/04/2025", "13/04/2025")[:1] == april
    assert parse("03/04/2025", time_format="%d/%m/%Y") == april
    assert parse(20250403, time_format="%Y%m%d") == april
    assert parse("5000", time_unit="ms") == [5000]
