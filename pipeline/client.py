"""Turns a user's events into a request for TF Serving. Only `grpc_request` imports TensorFlow."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np

from intentrec.schemas.events import LATEST_MS, context_field, is_impression, to_millis
from intentrec.schemas.history import RESERVED_TYPES, Window, reserved_type, sign_of
from intentrec.schemas.ids import spell_id
from intentrec.schemas.signatures import CARD_FILE, ExportCard

type Instance = dict[str, Any]  # One row of a request.
type Time = datetime | int
_EARLIEST_MS = 10**11  # 1973. A smaller number is most likely in seconds.


@dataclass(frozen=True)
class Client:
    """Builds the rows of requests for one export.

    Every row has the same widths, so that a server can batch the requests of many callers.

    Args:
      card: the export's description of what a caller must send.
      exclude_width: the most `exclude_ids` in a row. Shorter lists are padded to this.
      category_width: the most `categories` in a row, likewise.
      boost_width: the most `boost_ids` in a row, likewise.
      candidate_width: the most `candidate_ids` in a row, likewise.
    """

    card: ExportCard
    exclude_width: int = 100
    category_width: int = 8
    boost_width: int = 20
    candidate_width: int = 200

    @classmethod
    def for_export(cls, version: str | os.PathLike[str], **widths: int) -> Self:
        """Makes a client from the card of a published version.

        Args:
          version: a local folder such as DIR/serving/1.
          **widths: any of the widths, to change their defaults.
        """
        card = Path(version, "assets.extra", CARD_FILE).read_bytes()
        return cls(ExportCard.model_validate_json(card), **widths)

    def instance(
        self,
        user_id: str | int,
        events: Iterable[Mapping[str, Any]],
        context: Mapping[str, str] | None = None,
        request_time: Time | None = None,
    ) -> Instance:
        """Builds one row of a request for `serving_default` or `intent`.

        A time is a datetime, which is in UTC if it has no zone, or else ms since the epoch.

        Args:
          user_id: the user's id, as in the log. A guest's is `anonymous:` and their anonymous_id.
          events: the user's history, in any order. Each event has a `timestamp`, and may have an
            `item_id`, an `event_type`, a `reward` and a `propensity`, as in the log. The newest
            `card.history_events` are kept, but impressions cannot crowd out the other events.
          context: values for the model's context columns, by name. Missing ones are left empty.
          request_time: the time to recommend for. The default is now.

        Returns:
          The inputs by name. `item_ids`, `event_types` and `timestamps` are lists of shape
            [card.history_events], oldest first and padded on the left.

        Raises:
          ValueError: if the model has no such context column, or a number is not a time in ms.
        """
        context, width = context or {}, self.card.history_events
        if unknown := context.keys() - set(self.card.context):
            raise ValueError(f"the model's context is {self.card.context}, not {sorted(unknown)}")
        rows = sorted(
            (_millis(event["timestamp"]), self._id(event.get("item_id")), history_type(event))
            for event in events
        )
        window = Window(np.array([sign_of(kind) != 0 for *_, kind in rows], bool), width)
        rows = [rows[row] for row in window.rows(np.array([0]), np.array([len(rows)]))[0]]
        times, items, types = map(list, zip(*([(0, "", "")] * width + rows)[-width:], strict=True))
        return {
            "user_id": self._id(user_id),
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
        """Builds the extra inputs of `recommend`: `client.instance(...) | client.controls(...)`.

        They are checked here, since a server fails the whole batch that holds a malformed row.

        Args:
          k: how many items to return, from 0 to `card.max_k`.
          exclude_ids: the items to leave out, `exclude_width` at most.
          exclude_seen: whether to leave out the items in the request's history.
          categories: if any are given, only their items are returned. `category_width` at most.
          explore: how many of the last places are sampled from the policy.
          seed: seeds that sampling, together with the user id and the request time.

        Returns:
          The inputs by name, with the lists padded to the client's widths.

        Raises:
          ValueError: if `k` or `explore` is out of range, or a list is too long or is a string.
        """
        if not 0 <= k <= self.card.max_k or explore < 0:
            raise ValueError(f"k must be from 0 to {self.card.max_k}, and explore 0 or more")
        return {
            "k": k,
            "exclude_ids": self._padded(exclude_ids, self.exclude_width, "exclude_width"),
            "exclude_seen": bool(exclude_seen),
            "categories": self._padded(categories, self.category_width, "category_width"),
            "explore": explore,
            "seed": seed,
        }

    def slate_controls(
        self, diversity: float = 0, boosts: Mapping[str | int, float] | None = None
    ) -> Instance:
        """Builds the inputs that `slate` takes beside those of `controls`.

        Args:
          diversity: from 0, the order of `recommend`, to 1.
          boosts: a factor on the probability of each of these items, `boost_width` at most.

        Raises:
          ValueError: if a number is out of range, or there are too many boosts.
        """
        factors = list(map(float, (boosts or {}).values()))
        if not 0 <= diversity <= 1 or not all(0 <= factor < 1e38 for factor in factors):
            raise ValueError("diversity must be from 0 to 1, and a boost finite and 0 or more")
        return {
            "diversity": float(diversity),
            "boost_ids": self._padded(list(boosts or {}), self.boost_width, "boost_width"),
            "boost_factors": factors + [1.0] * (self.boost_width - len(factors)),
        }

    def candidates(self, item_ids: Sequence[str | int]) -> Instance:
        """Builds the extra input of `rank`, from `candidate_width` of `item_ids` at most."""
        return {"candidate_ids": self._padded(item_ids, self.candidate_width, "candidate_width")}

    def _id(self, value: object) -> str:
        return spell_id(value, self.card.keep_point_zero)

    def _padded(self, values: Sequence[str | int], width: int, setting: str) -> list[str]:
        if isinstance(values, str):
            raise ValueError(f"give a list, not the text {values!r}")
        if len(values) > width:
            raise ValueError(f"{len(values)} values do not fit the client's {setting} of {width}")
        return [*map(self._id, values), *[""] * (width - len(values))]


def rest_request(instances: Sequence[Instance], signature: str = "serving_default") -> Instance:
    """Returns the JSON body to post to /v1/models/NAME:predict, in the row format.

    Args:
      instances: the rows, from `Client.instance`.
      signature: the name of the signature to call.
    """
    return {"signature_name": signature, "instances": list(instances)}


def grpc_request(
    instances: Sequence[Instance], signature: str = "serving_default", model: str = "intentrec"
) -> Any:
    """Returns a `PredictRequest` for TF Serving's gRPC API.

    Args:
      instances: one or more rows, from `Client.instance`.
      signature: the name of the signature to call.
      model: the name under which TF Serving serves the model.
    """
    import tensorflow as tf
    from tensorflow_serving.apis import predict_pb2

    dtypes = dict.fromkeys(("request_time", "timestamps", "seed"), tf.int64)
    request = predict_pb2.PredictRequest(model_spec={"name": model, "signature_name": signature})
    for name in instances[0]:
        values = [instance[name] for instance in instances]
        request.inputs[name].CopyFrom(tf.make_tensor_proto(values, dtypes.get(name)))
    return request


def history_type(event: Mapping[str, Any]) -> str:
    """The type that `event`, a row of the log, has in a history."""
    logged, numbers = _text(event.get("event_type")), [event.get("reward"), event.get("propensity")]
    if numbers[0] is None:
        return logged
    reserved = reserved_type(is_impression(logged), not logged, *np.array(numbers, float))
    return RESERVED_TYPES[reserved] if reserved >= 0 else logged


def _text(value: object) -> str:
    return spell_id(value, keep_point_zero=True)


def _millis(when: Time) -> int:
    if isinstance(when, datetime):
        return to_millis(when.replace(tzinfo=when.tzinfo or UTC))
    if not _EARLIEST_MS <= when <= LATEST_MS:
        raise ValueError(f"a time must be a datetime, or ms since the epoch, not {when}")
    return int(when)
