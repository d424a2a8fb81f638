"""Adagrad for the large embedding tables, and Adam for everything else."""

import itertools
from collections.abc import Iterable

import tensorflow as tf
import tf_keras as keras
from tensorflow_recommenders.experimental.optimizers import CompositeOptimizer

from intentrec.models.layers.tables import Table
from intentrec.models.networks.ranker import Ranker
from intentrec.schemas.config import TrainingConfig

type Optimizer = keras.optimizers.legacy.Optimizer
type Gradient = tuple[tf.Tensor, tf.Variable]

# Adagrad starts with the squared gradient of about ten occurrences of an item, so that the first
# occurrence does not move the item far.
_FIRST_ACCUMULATOR = 1e-5


def _densify(pairs: Iterable[Gradient]) -> list[Gradient]:
    return [(tf.convert_to_tensor(gradient), weight) for gradient, weight in pairs]


def create_slots(optimizer: Optimizer, weights: Iterable[tf.Variable]) -> None:
    """Creates `optimizer`'s variables for `weights` now, so that a checkpoint can fill them."""
    starts = {"m": 0.0, "v": 0.0}
    if isinstance(optimizer, keras.optimizers.legacy.Adagrad):
        starts = {"accumulator": _FIRST_ACCUMULATOR}
    for weight, (slot, start) in itertools.product(weights, starts.items()):
        optimizer.add_slot(weight, slot, keras.initializers.Constant(start))
    _ = optimizer.iterations, optimizer.learning_rate  # Reading these creates them.


def make_optimizer(
    policy: Ranker, settings: TrainingConfig, pace: float
) -> tuple[CompositeOptimizer, list[Optimizer]]:
    """Builds the optimiser of a policy.

    Adagrad touches only the rows that a step read, so a step costs the same for any catalogue.

    Args:
      policy: the model, with its weights already created.
      settings: gives the learning rates.
      pace: a factor on Adagrad's learning rate.

    Returns:
      The combined optimiser, and the optimiser of each of `policy.trainable_weights`.
    """
    legacy = keras.optimizers.legacy  # Only these have fused kernels without XLA.
    dense = legacy.Adam(settings.learning_rate, beta_2=0.99, gradient_transformers=[_densify])
    sparse = legacy.Adagrad(
        pace * settings.embedding_learning_rate, _FIRST_ACCUMULATOR, epsilon=1e-12
    )
    tables = {t.rows.ref() for t in policy.submodules if isinstance(t, Table) and t.sparse}
    weights = policy.trainable_weights
    owners = [sparse if weight.ref() in tables else dense for weight in weights]
    groups = []
    for optimizer in (dense, sparse):
        own = [weight for weight, owner in zip(weights, owners, strict=True) if owner is optimizer]
        create_slots(optimizer, own)
        groups.append((optimizer, own.copy))
    return CompositeOptimizer(groups), owners
