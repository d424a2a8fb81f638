"""The models and encoders that settings can name. To add one, write a class and list it here.

Classes are given by their import paths, so that a config can be checked without TensorFlow.
"""

import pkgutil
from typing import Any, NamedTuple

from intentrec.schemas.errors import InputError


class ModelKind(NamedTuple):
    """What the data steps must know of a model, without building it."""

    path: str  # The import path of a subclass of `Ranker`.
    is_policy: bool = False  # Only the policy has an intent, co-visitation and a correction.
    has_memory: bool = False  # It reads memory banks, and has an embedding for each user.


MODELS = {
    "intent": ModelKind("intentrec.models.networks.policy:Policy", is_policy=True),
    "ka_memnn": ModelKind("intentrec.models.networks.ka_memnn:KaMemNN", has_memory=True),
}
# Each takes the model's width, and gives a causal layer from [B, S, D] to [B, S, D].
ENCODERS = {
    "attention": "intentrec.models.layers.encoders:CausalAttention",
    "gru": "intentrec.models.layers.encoders:gru",
}
# This encoder reads banks and not a sequence, so the policy builds it itself.
MEMORY_ENCODER = "memory"


def resolve(path: str) -> Any:
    """Imports what `path` names, as in `package.module:Class`."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot import {path}: {error}. Is it on PYTHONPATH?") from None
