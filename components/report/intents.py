"""A discrete intent in words."""

import math
from dataclasses import dataclass

from intentrec.schemas.metrics import IntentProfile

_NAMES = {"distinct_items": "different items", "new_items": "items new to the user"}
_SHOWN = 6
_MARKED = 1.3  # The headline names a count that is this many times above or below the usual.
_RARE = 0.2  # This is added to both counts, so that counts near zero give no extreme ratio.


@dataclass(frozen=True)
class Description:
    share: float
    headline: str
    rows: list[tuple[str, float, float]]  # A behaviour, and its count before and after.
    session_minutes: float


def describe_intent(intent: IntentProfile, everyone: list[IntentProfile]) -> Description:
    """Describes an intent by how the behaviour that follows it differs from the usual.

    Args:
      intent: the intent to describe.
      everyone: all the model's intents, whose mean, weighted by share, is the usual behaviour.
    """
    columns = [name for name in intent.future if name.startswith("events:") or name in _NAMES]
    usual = {name: sum(other.share * other.future[name] for other in everyone) for name in columns}
    ratio = {name: (intent.future[name] + _RARE) / (usual[name] + _RARE) for name in columns}
    marked = sorted(columns, key=lambda name: -abs(math.log(ratio[name])))[:2]
    marks = [
        f"{intent.future[name]:.1f} {_label(name)}, against the usual {usual[name]:.1f}"
        for name in marked
        if not 1 / _MARKED < ratio[name] < _MARKED
    ]
    largest = sorted(columns, key=lambda name: -intent.future[name] - intent.past[name])[:_SHOWN]
    return Description(
        share=intent.share,
        headline=f"Goes on to {', and '.join(marks)}" if marks else "Close to the usual visit",
        rows=[
            (_label(name), intent.past[name], intent.future[name])
            for name in columns
            if name in largest
        ],
        session_minutes=intent.past["session_seconds"] / 60,
    )


def _label(column: str) -> str:
    event_type = column.removeprefix("events:")
    return _NAMES.get(column) or (f"“{event_type}” events" if event_type else "events")
