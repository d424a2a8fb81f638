"""The inputs of the signatures, and the checks on them."""

import tensorflow as tf

from intentrec.schemas.events import context_field
from intentrec.schemas.signatures import MAX_K, MAX_WIDTHS

type Request = dict[str, tf.Tensor]
type Specs = dict[str, tf.TensorSpec]


def _specs(**inputs: tuple[int, tf.DType]) -> Specs:
    return {
        name: tf.TensorSpec([None] * rank, dtype, name) for name, (rank, dtype) in inputs.items()
    }


CONTROLS = _specs(
    k=(1, tf.int32),
    exclude_ids=(2, tf.string),
    exclude_seen=(1, tf.bool),
    categories=(2, tf.string),
    explore=(1, tf.int32),
    seed=(1, tf.int64),
)
ACTIONS = _specs(action_ids=(2, tf.string))


def request_spec(context: list[str]) -> Specs:
    """Returns the inputs that every signature takes, given the names of the `context` columns."""
    return _specs(
        user_id=(1, tf.string),
        request_time=(1, tf.int64),
        item_ids=(2, tf.string),
        event_types=(2, tf.string),
        timestamps=(2, tf.int64),
        **{context_field(name): (1, tf.string) for name in context},
    )


def checked(request: Request) -> Request:
    """Returns `request` behind an assertion, so that a malformed one fails before it is read."""
    shapes = {name: tf.unstack(tf.shape(values)) for name, values in request.items()}
    rows, width = shapes["item_ids"]
    rules = {
        f"{name} must have as many rows as item_ids": shape[0] == rows
        for name, shape in shapes.items()
        if name != "item_ids"
    }
    for name in ("event_types", "timestamps"):
        rules[f"{name} must be as wide as item_ids"] = shapes[name][1] == width
    rules["item_ids must have a row and a column; pad an empty history"] = rows * width != 0
    for name in sorted(MAX_WIDTHS.keys() & shapes.keys()):
        rules[f"{name} must be at most {MAX_WIDTHS[name]} wide"] = (
            shapes[name][1] <= MAX_WIDTHS[name]
        )
    if "k" in request:
        k = request["k"]
        rules[f"k must be from 0 to {MAX_K}"] = tf.reduce_all((k >= 0) & (k <= MAX_K))
        rules["explore must be 0 or more"] = tf.reduce_all(request["explore"] >= 0)
    with tf.control_dependencies([_require(rules)]):
        return dict(zip(request, tf.identity_n(list(request.values())), strict=True))


def _require(rules: dict[str, tf.Tensor]) -> tf.Operation:
    holds = tf.stack(list(rules.values()))
    broken = tf.gather(list(rules), tf.argmin(tf.cast(holds, tf.int32)))
    return tf.raw_ops.Assert(condition=tf.reduce_all(holds), data=["malformed request", broken])


def uniform(key: tf.Tensor, names: tf.Tensor) -> tf.Tensor:
    """Returns float64 [B, M] in (0, 1). The draws are hashes, so that replies can be reproduced.

    Args:
      key: string [B], each row's seed.
      names: string [B, M] or [M], a name for each draw.
    """
    draws = tf.strings.to_hash_bucket_fast((key + " ")[:, None] + names, 2**22)
    return (tf.cast(draws, tf.float64) + 0.5) / 2**22
