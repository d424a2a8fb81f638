"""The training examples: each is one sequence from a user's timeline, as parallel lists.

A *moment* is a user's events at one timestamp. An example lists events, oldest first: up to
`behaviour.history` earlier events, and then the sequence. It also lists the sequence's moments that
have an action, and those actions. Without a correction, actions with no return are left out. It
holds a hash of the user's id, and never the id.
"""

from collections.abc import Sequence

from tensorflow_metadata.proto.v0 import schema_pb2

from intentrec.schemas.events import LATEST_MS, context_field

SEQUENCE_MOMENTS = 32
SEQUENCE_EVENTS = 256

# Per event.
ITEM_IDS = "item_ids"
EVENT_TYPES = "event_types"
TIMESTAMPS = "timestamps"
RETURNS = "returns"  # 0 for an event that is only history here.
# An action's β, or 0 if it is unknown. An event that is no action has NO_ACTION.
PROPENSITIES = "propensities"
NO_ACTION = -1
# These have one value for each action.
REWARDS = "rewards"
PLACES = "places"  # From 1, or 0 if the log does not say.
MOST_PLACES = 32  # Lower places count as this one.
# Per moment with an action, like the context columns. x and y are flattened.
MOMENT_TIMES = "moment_times"
X = "x"
Y = "y"
Y_KNOWN = "y_known"
# 1 if the user consumed an item or topic for the first time, 0 if again, and -1 for neither.
NEW_ITEM, NEW_TOPIC = "new_item", "new_topic"
# Per example, so that batches can be formed without parsing the rest.
LENGTH = "length"
MOMENTS = "moments"
NEWEST = "newest"
USER_KEY = "user_key"  # Kept out of the statistics, and so out of the schema.

_WINDOW_COUNTS = ("distinct_items", "new_items", "moments")
_SESSION_MEASURES = ("session_events", "session_seconds", "idle_seconds")


def y_names(event_types: Sequence[str]) -> list[str]:
    """Returns the names of y's columns, which count behaviour from a request on."""
    kinds = ["other_events", *(f"events:{name}" for name in event_types)]
    return [*kinds, *_WINDOW_COUNTS, *(f"{name} per moment" for name in kinds), "pause_seconds"]


def x_names(event_types: Sequence[str]) -> list[str]:
    """Returns the names of x's columns, which count behaviour before a request."""
    return [*y_names(event_types), *_SESSION_MEASURES]


def example_schema(context: Sequence[str]) -> schema_pb2.Schema:
    """Returns the schema that validates and parses examples with these `context` columns."""
    schema = schema_pb2.Schema()

    def add(name: str, kind: int, **limits: object) -> None:
        schema.feature.add(
            name=name, type=kind, presence={"min_fraction": 1}, value_count={"min": 1}, **limits
        )

    for name in (ITEM_IDS, EVENT_TYPES, *map(context_field, context)):
        add(name, schema_pb2.BYTES)
    for name in (TIMESTAMPS, MOMENT_TIMES, NEWEST):
        add(name, schema_pb2.INT, int_domain={"min": 1, "max": LATEST_MS})
    finite = {"disallow_nan": True, "disallow_inf": True}
    for name in (RETURNS, REWARDS):
        add(name, schema_pb2.FLOAT, float_domain=finite)
    for name in (X, Y):
        add(name, schema_pb2.FLOAT, float_domain=finite | {"min": 0})
    add(PLACES, schema_pb2.INT, int_domain={"min": 0, "max": MOST_PLACES})
    add(Y_KNOWN, schema_pb2.INT, int_domain={"min": 0, "max": 1})
    add(PROPENSITIES, schema_pb2.FLOAT, float_domain={"min": NO_ACTION, "max": 1})
    for name in (NEW_ITEM, NEW_TOPIC):
        add(name, schema_pb2.INT, int_domain={"min": -1, "max": 1})
    for name in (LENGTH, MOMENTS):
        add(name, schema_pb2.INT, int_domain={"min": 1})
    return schema
