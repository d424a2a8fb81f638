"""The spec of the numeric features: what the policy reads of a request beside its items.

The examples, the model and the signatures all follow this table. CONTRIBUTING.md shows how to add
to it, and `data.numeric_context` adds columns.
A folder whose model read other features starts its next round cold.
"""

from typing import Literal

# A "column" feature is a number in the log. It travels as a context column, so callers send it as
# `context_NAME`. A "history" feature is computed by the function of the same name in
# `models.features.numeric`.
type Source = Literal["column", "history"]

NUMERIC_FEATURES: dict[str, Source] = {
    "has_history": "history",
    "idle_time": "history",
    "events": "history",
    "moments": "history",
    "age_of_counts": "history",
}
