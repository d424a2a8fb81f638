"""Six public logs as one table layout, each with the events that are to be predicted."""

import gzip
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from intentrec.schemas.events import DAY_MS, HOUR_MS

KM_PER_DEGREE = 111.2


@dataclass(frozen=True)
class Task:
    read: Callable[[Path], pd.DataFrame]
    hold_out: Callable[[pd.DataFrame], pd.Series]  # Of a log in time order.
    target: str | None = None  # The type of event to predict, where there are several.
    exclude_seen: bool = False


def last_event_of_each_user(log: pd.DataFrame) -> pd.Series:
    return log.groupby("user_id").cumcount(ascending=False) == 0


def last_tenth(log: pd.DataFrame) -> pd.Series:
    return log.timestamp >= int(np.quantile(log.timestamp, 0.9))


def hour_after_sixty(log: pd.DataFrame) -> pd.Series:
    return log.timestamp - log.timestamp.min() >= 60 * HOUR_MS


def _millis(times: pd.Series) -> np.ndarray:
    return pd.to_datetime(times, utc=True).to_numpy("datetime64[ms]").astype(np.int64)


def _beauty(data: Path) -> pd.DataFrame:
    """The lists have an order but no times, so each ends on the same day and goes back daily."""
    with gzip.open(data / "beauty/attributes.json.gz") as file:
        categories = {item: "|".join(map(str, names)) for item, names in json.load(file).items()}
    with gzip.open(data / "beauty/sequences.txt.gz", "rt") as file:
        lists = {words[0]: words[1:] for words in map(str.split, file)}
    log = pd.Series(lists).explode().rename_axis("user_id").reset_index(name="item_id")
    days_back = log.groupby("user_id").cumcount(ascending=False) + 1
    return log.assign(
        timestamp=1_400_000_000_000 - days_back * DAY_MS,
        event_type="review",
        category=log.item_id.map(categories).fillna(""),
    )


def _trivago(data: Path) -> pd.DataFrame:
    log = pd.read_parquet(data / "trivago/events.parquet").sort_values(["timestamp", "step"])
    log = log.rename(
        columns={"reference": "item_id", "action_type": "event_type", "city": "category"}
    )
    names_no_item = ~log.event_type.str.contains("item") | (log.item_id == "unknown")
    log.loc[names_no_item, ["item_id", "category"]] = ""
    return log.assign(timestamp=log.timestamp * 1000)


def _gowalla(data: Path) -> pd.DataFrame:
    """A place's category is its square kilometre."""
    columns = ["user_id", "time", "latitude", "longitude", "item_id"]
    log = pd.read_table(data / "gowalla_nyc/checkins.tsv.gz", names=columns)
    north = np.floor(log.latitude * KM_PER_DEGREE)
    east = np.floor(log.longitude * KM_PER_DEGREE * np.cos(np.radians(north / KM_PER_DEGREE)))
    squares = [f"{row:.0f}:{column:.0f}" for row, column in zip(north, east, strict=True)]
    return log.assign(timestamp=_millis(log.time), event_type="checkin", category=squares)


def _kuairand(data: Path) -> pd.DataFrame:
    log = pd.read_parquet(data / "kuairand/impressions.parquet").drop_duplicates()
    tags = log.tag.astype(str)
    return log.rename(columns={"video_id": "item_id"}).assign(
        timestamp=log.time_ms,
        event_type=log.is_click.astype(int).map({1: "click", 0: "impression"}),
        category=tags.mask(tags == "unknown", "").str.replace(",", "|"),
    )


def _groceries(data: Path) -> pd.DataFrame:
    log = pd.read_parquet(data / "complete_journey/transactions.parquet")
    products = pd.read_parquet(data / "complete_journey/products.parquet")
    log = log.merge(products[["product_id", "product_category"]], how="left", on="product_id")
    return log.rename(columns={"household_id": "user_id", "product_id": "item_id"}).assign(
        timestamp=_millis(log.transaction_timestamp),
        event_type="purchase",
        category=log.product_category.fillna(""),
    )


def globo_file(data: Path, hour: int) -> Path:
    return data / f"globo/clicks_hour_{hour:03}.csv.gz"


def read_globo(data: Path, hours: int = 61) -> pd.DataFrame:
    """The first hours, by the events' own times."""
    log = pd.concat(pd.read_csv(globo_file(data, hour)) for hour in range(hours + 1))
    log = log.rename(columns={"click_article_id": "item_id", "click_timestamp": "timestamp"})
    log = log.assign(event_type="click", device=log.click_deviceGroup.astype(str))
    return log[log.timestamp - log.timestamp.min() < hours * HOUR_MS]


TASKS = {
    "beauty": Task(_beauty, last_event_of_each_user, exclude_seen=True),
    "trivago": Task(_trivago, last_tenth, target="clickout item"),
    "gowalla": Task(_gowalla, last_tenth),
    "kuairand": Task(_kuairand, last_tenth, target="click"),
    "groceries": Task(_groceries, last_tenth),
    "globo": Task(read_globo, hour_after_sixty),
}
