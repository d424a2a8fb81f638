"""Turns a user's events into a request for TF Serving. Only `grpc_request` imports TensorFlow."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from intentrec.schemas.events import LATEST_MS, context_field, to_millis
from intentrec.schemas.signatures import CARD_FILE, ExportCard

type Instance = dict[str, Any]  # One row of a request.
type Time = datetime | int
_EARLIEST_MS = 10**11  # 1973. A smaller number is most likely in seconds.


@dataclass(frozen=True)
class Client:
    """Every row has the same widths, so that a server can batch the requests of many callers."""

    card: ExportCard
    exclude_width: int = 100
    category_width: int = 8

    @classmethod
    def for_export(cls, version: str | os.PathLike[str], **widths: int) -> Self:
        """`version` is a folder such as DIR/serving/1."""
        card = Path(version, "assets.extra", CARD_FILE).read_bytes()
        return cls(ExportCard.model_validate_json(card), **widths)

    def instance(
        self,
        user_id: str | int,
        events: Iterable[Mapping[str, Any]],
        context: Mapping[str, str] | None = None,
        request_time: Time | None = None,
    ) -> Instance:
        """For `serving_default` and `intent`. Each event has a `timestamp`, and may have an
        `item_id` and an `event_type`. They may come in any order, and the newest are kept."""
        context, width = context or {}, self.card.history_events
        if unknown := context.keys() - set(self.card.context):
            raise ValueError(f"the model's context is {self.card.context}, not {sorted(unknown)}")
        rows = sorted(
            (
                _millis(event["timestamp"]),
                _text(event.get("item_id")),
                _text(event.get("event_type")),
            )
            for event in events
        )
        times, items, types = map(list, zip(*([(0, "", "")] * width + rows)[-width:], strict=True))
        return {
            "user_id": str(user_id),
            "request_time": _millis(
                round(time.time() * 1000) if request_time is None else request_time
            ),
            "item_ids": items,
            "event_types": types,
            "timestamps": times,
            **{context_field(name): _text(context.get(name)) for name in self.card.context},
        }

    def controls(
        self,
        k: int = 10,
        exclude_ids: Sequence[str | int] = (),
        exclude_seen: bool = False,
        categories: Sequence[str] = (),
        explore: int = 0,
        seed: int = 0,
    ) -> Instance:
        """What `recommend` takes besides: `client.instance(...) | client.controls(...)`.

        They are checked here, since a server fails the whole batch that holds a malformed row.
        """
        if not 0 <= k <= self.card.max_k or explore < 0:
            raise ValueError(f"k must be from 0 to {self.card.max_k}, and explore 0 or more")
        return {
            "k": k,
            "exclude_ids": _padded(exclude_ids, self.exclude_width, "exclude_width"),
            "exclude_seen": bool(exclude_seen),
            "categories": _padded(categories, self.category_width, "category_width"),
            "explore": explore,
            "seed": seed,
        }


def rest_request(instances: Sequence[Instance], signature: str = "serving_default") -> Instance:
    """The JSON body to post to /v1/models/NAME:predict, in the row format."""
    return {"signature_name": signature, "instances": list(instances)}


def grpc_request(
    instances: Sequence[Instance], signature: str = "serving_default", model: str = "intentrec"
) -> Any:
    """A `PredictRequest`."""
    import tensorflow as tf
    from tensorflow_serving.apis import predict_pb2

    dtypes = dict.fromkeys(("request_time", "timestamps", "seed"), tf.int64)
    request = predict_pb2.PredictRequest(model_spec={"name": model, "signature_name": signature})
    for name in instances[0]:
        values = [instance[name] for instance in instances]
        request.inputs[name].CopyFrom(tf.make_tensor_proto(values, dtypes.get(name)))
    return request


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _millis(when: Time) -> int:
    if isinstance(when, datetime):
        return to_millis(when.replace(tzinfo=when.tzinfo or UTC))
    if not _EARLIEST_MS <= when <= LATEST_MS:
        raise ValueError(f"a time must be a datetime, or ms since the epoch, not {when}")
    return int(when)


def _padded(values: Sequence[str | int], width: int, setting: str) -> list[str]:
    if isinstance(values, str):
        raise ValueError(f"give a list, not the text {values!r}")
    if len(values) > width:
        raise ValueError(f"{len(values)} values do not fit the client's {setting} of {width}")
    return [*map(str, values), *[""] * (width - len(values))]
