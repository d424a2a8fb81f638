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
SLATE = _specs(diversity=(1, tf.float32), boost_ids=(2, tf.string), boost_factors=(2, tf.float32))
SIMILAR = _specs(item_id=(1, tf.string)) | {
    name: CONTROLS[name] for name in ("k", "exclude_ids", "categories")
}
CANDIDATES = _specs(candidate_ids=(2, tf.string))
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
    first = "item_ids" if "item_ids" in request else "item_id"
    rules = {
        f"{name} must have as many rows as {first}": shape[0] == shapes[first][0]
        for name, shape in shapes.items()
        if name != first
    }
    for name in sorted({"event_types", "timestamps"} & shapes.keys()):
        rules[f"{name} must be as wide as item_ids"] = shapes[name][1] == shapes[first][1]
    rules[f"{first} must have a row and a column; pad an empty history"] = (
        tf.size(request[first]) != 0
    )
    for name in sorted(MAX_WIDTHS.keys() & shapes.keys()):
        rules[f"{name} must be at most {MAX_WIDTHS[name]} wide"] = (
            shapes[name][1] <= MAX_WIDTHS[name]
        )
    if "k" in request:
        k = request["k"]
        rules[f"k must be from 0 to {MAX_K}"] = tf.reduce_all((k >= 0) & (k <= MAX_K))
    if "explore" in request:
        rules["explore must be 0 or more"] = tf.reduce_all(request["explore"] >= 0)
    if "diversity" in request:
        share, factors = request["diversity"], request["boost_factors"]
        rules["diversity must be from 0 to 1"] = tf.reduce_all((share >= 0) & (share <= 1))
        rules["boost_factors must be as wide as boost_ids"] = (
            shapes["boost_factors"][1] == shapes["boost_ids"][1]
        )
        rules["boost_factors must be finite, and 0 or more"] = tf.reduce_all(
            (factors >= 0) & tf.math.is_finite(factors)
        )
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
