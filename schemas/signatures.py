"""What a caller must know of an export. It needs no TensorFlow, so that clients can import it."""

import base64
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

from intentrec.schemas.config import ModelConfig

CARD_FILE = "intentrec.json"
UNAVAILABLE_FILE = "assets/unavailable_items"
INTENT_WIDTH = 4  # y has five columns or more, so z is always a bottleneck.
MAX_K = 10_000
MAX_WIDTHS = {
    "item_ids": 100_000,
    "exclude_ids": 100_000,
    "categories": 1_000,
    "candidate_ids": 100_000,
    "boost_ids": 10_000,
}


class ExportCard(BaseModel):
    """`assets.extra/intentrec.json`. docs/serving.md explains the keys."""

    format: Literal[1] = 1
    model_id: str
    signatures: list[str]
    event_types: list[str]
    context: list[str]
    history_events: int
    reach_back_ms: int
    k: int
    keep_point_zero: bool = True  # As the setting. A card that does not say leaves text as it is.
    max_k: int = MAX_K
    max_widths: dict[str, int] = MAX_WIDTHS


def unavailable_as_text(ids: Iterable[str]) -> str:
    """Returns `ids` one to a line, in base64 because an id can hold a line break."""
    return "".join(f"{base64.urlsafe_b64encode(item.encode()).decode()}\n" for item in sorted(ids))


def intent_outputs(settings: ModelConfig) -> dict[str, int]:
    """The width of each output of `intent`. A model with no latent intent lacks that signature."""
    if not settings.traits.is_policy:
        return {}
    if settings.intent in ("gaussian", "paper"):
        return {"mean": INTENT_WIDTH, "stddev": INTENT_WIDTH}
    return {"probabilities": settings.intents} if settings.intent == "discrete" else {}
