"""The latent intent module of Chang et al. (2022): a conditional VAE from x through z to y."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf
import tf_keras as keras

from intentrec.models.tables import Table
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.features import x_names, y_names

INTENT_WIDTH = 4  # y has five columns or more, so z is always a bottleneck.
LOG_VARIANCE_RANGE = (-4.0, 4.0)
_HIDDEN = 32
_EPSILON = 0.05  # Weights start in U(−ε, ε), so that p and q start near N(0, I).


def soft_clip(value: tf.Tensor, low: float, high: float) -> tf.Tensor:
    """Equation 2."""
    return value - tf.nn.softplus(value - high) + tf.nn.softplus(low - value)


class Gaussian(NamedTuple):
    """With a diagonal covariance. Each is [N, width]."""

    mean: tf.Tensor
    log_variance: tf.Tensor

    @classmethod
    def from_outputs(cls, outputs: tf.Tensor) -> "Gaussian":
        mean, log_variance = tf.split(outputs, 2, -1)
        return cls(mean, soft_clip(log_variance, *LOG_VARIANCE_RANGE))

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        return self.mean + tf.exp(self.log_variance / 2) * noise

    def log_density(self, value: tf.Tensor) -> tf.Tensor:
        squared = tf.square(value - self.mean) * tf.exp(-self.log_variance)
        return -0.5 * tf.reduce_sum(math.log(2 * math.pi) + self.log_variance + squared, -1)


def kl_divergence(q: Gaussian, p: Gaussian) -> tf.Tensor:
    """KL(q ‖ p), [N]."""
    log_ratio = q.log_variance - p.log_variance
    squared = tf.square(q.mean - p.mean) * tf.exp(-p.log_variance)
    return 0.5 * tf.reduce_sum(tf.exp(log_ratio) + squared - 1 - log_ratio, -1)


def elbo(y: tf.Tensor, likelihood: Gaussian, posterior: Gaussian, prior: Gaussian) -> tf.Tensor:
    """Equation 1, [N]. `likelihood` is p(y|z) at one sample z of the posterior."""
    return likelihood.log_density(y) - kl_divergence(posterior, prior)


def _dense(width: int, activation: str | None = None) -> keras.layers.Dense:
    initializer = keras.initializers.RandomUniform(-_EPSILON, _EPSILON)
    return keras.layers.Dense(width, activation, kernel_initializer=initializer)


class _Recogniser(keras.layers.Layer):
    """An MLP from named behaviour columns and the context to a distribution over z."""

    def __init__(self, columns: Sequence[str], catalog: Catalog) -> None:
        super().__init__()
        self._columns = Table(columns, _HIDDEN, _EPSILON)
        self._contexts = [Table.embedding(values, _HIDDEN) for values in catalog.contexts.values()]
        self._clock, self._output = _dense(_HIDDEN), _dense(2 * INTENT_WIDTH)

    def call(self, behaviour: tf.Tensor, clock: tf.Tensor, context: tf.Tensor) -> Gaussian:
        hidden = behaviour @ self._columns.rows + self._clock(clock)
        for column, table in enumerate(self._contexts):
            hidden += table(context[:, column])
        return Gaussian.from_outputs(self._output(tf.nn.relu(hidden)))


class LatentIntent(keras.layers.Layer):
    """`prior` is p(z|x), `encoder` is q(z|x, y) and `decoder` is p(y|z)."""

    def __init__(self, catalog: Catalog) -> None:
        super().__init__()
        past, future = x_names(catalog.event_types), y_names(catalog.event_types)
        self.prior = _Recogniser(past, catalog)
        self.encoder = _Recogniser([*past, *(f"future {name}" for name in future)], catalog)
        self._hidden = _dense(_HIDDEN, "relu")
        outputs = [f"{part} {name}" for part in ("mean", "log variance") for name in future]
        self._outputs, self._biases = Table(outputs, _HIDDEN, _EPSILON), Table(outputs, 1, 0)

    def decoder(self, z: tf.Tensor) -> Gaussian:
        outputs = tf.matmul(self._hidden(z), self._outputs.rows, transpose_b=True)
        return Gaussian.from_outputs(outputs + self._biases.rows[:, 0])
