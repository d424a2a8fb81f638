"""The distributions over z and y. Each has N rows, and is sampled from N(0, I) noise."""

import math
from typing import NamedTuple, Self

import tensorflow as tf

LOG_VARIANCE_RANGE = (-4.0, 4.0)
_TEMPERATURE = 0.5


def soft_clip(value: tf.Tensor, low: float, high: float) -> tf.Tensor:
    """Equation 2."""
    return value - tf.nn.softplus(value - high) + tf.nn.softplus(low - value)


class Gaussian(NamedTuple):
    """With a diagonal covariance. Each is [N, width]."""

    mean: tf.Tensor
    log_variance: tf.Tensor

    @classmethod
    def from_outputs(cls, outputs: tf.Tensor) -> Self:
        mean, log_variance = tf.split(outputs, 2, -1)
        return cls(mean, soft_clip(log_variance, *LOG_VARIANCE_RANGE))

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        return self.mean + tf.exp(self.log_variance / 2) * noise

    def relaxed_sample(self, noise: tf.Tensor) -> tf.Tensor:
        """A plain one already has a gradient."""
        return self.sample(noise)

    def log_density(self, value: tf.Tensor) -> tf.Tensor:
        squared = tf.square(value - self.mean) * tf.exp(-self.log_variance)
        return -0.5 * tf.reduce_sum(math.log(2 * math.pi) + self.log_variance + squared, -1)

    def kl_divergence(self, other: "Gaussian") -> tf.Tensor:
        """KL(self ‖ other), [N]."""
        log_ratio = self.log_variance - other.log_variance
        squared = tf.square(self.mean - other.mean) * tf.exp(-other.log_variance)
        return 0.5 * tf.reduce_sum(tf.exp(log_ratio) + squared - 1 - log_ratio, -1)

    def parameters(self) -> dict[str, tf.Tensor]:
        return {"mean": self.mean, "stddev": tf.exp(self.log_variance / 2)}


class Categorical(NamedTuple):
    """Over [N, intents]."""

    log_probabilities: tf.Tensor

    @classmethod
    def from_outputs(cls, outputs: tf.Tensor) -> Self:
        return cls(tf.nn.log_softmax(outputs))

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        """One-hot."""
        return tf.one_hot(tf.argmax(self._perturbed(noise), -1), self.log_probabilities.shape[-1])

    def relaxed_sample(self, noise: tf.Tensor) -> tf.Tensor:
        """Gumbel-softmax."""
        return tf.nn.softmax(self._perturbed(noise) / _TEMPERATURE)

    def _perturbed(self, noise: tf.Tensor) -> tf.Tensor:
        uniform = tf.clip_by_value(tf.math.erfc(noise / math.sqrt(2)) / 2, 1e-7, 1 - 1e-7)
        return self.log_probabilities - tf.math.log(-tf.math.log(uniform))

    def imbalance(self) -> tf.Tensor:
        """KL(uniform ‖ the rows' mean), which grows without end as an intent falls out of use."""
        shares = tf.nn.log_softmax(tf.reduce_logsumexp(self.log_probabilities, 0))
        return -tf.reduce_mean(shares) - math.log(shares.shape[0])

    def kl_divergence(self, other: "Categorical") -> tf.Tensor:
        log_ratio = self.log_probabilities - other.log_probabilities
        return tf.reduce_sum(tf.exp(self.log_probabilities) * log_ratio, -1)

    def parameters(self) -> dict[str, tf.Tensor]:
        return {"probabilities": tf.exp(self.log_probabilities)}


type Latent = Gaussian | Categorical
