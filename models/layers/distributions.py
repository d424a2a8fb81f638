"""The distributions over z and y, with one row for each of N requests.

Every `sample` method takes standard normal `noise` of the same shape as the parameters.
"""

import math
from typing import NamedTuple, Self

import tensorflow as tf

LOG_VARIANCE_RANGE = (-4.0, 4.0)
_TEMPERATURE = 0.5


def soft_clip(value: tf.Tensor, low: float, high: float) -> tf.Tensor:
    """Equation 2 of Chang et al.: smoothly limits `value` to the range from `low` to `high`."""
    return value - tf.nn.softplus(value - high) + tf.nn.softplus(low - value)


class Gaussian(NamedTuple):
    """A Gaussian with a diagonal covariance. Both fields are float [N, width]."""

    mean: tf.Tensor
    log_variance: tf.Tensor

    @classmethod
    def from_outputs(cls, outputs: tf.Tensor) -> Self:
        """Splits `outputs` [N, 2 × width] into means and soft-clipped log-variances."""
        mean, log_variance = tf.split(outputs, 2, -1)
        return cls(mean, soft_clip(log_variance, *LOG_VARIANCE_RANGE))

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        return self.mean + tf.exp(self.log_variance / 2) * noise

    def relaxed_sample(self, noise: tf.Tensor) -> tf.Tensor:
        """Returns an ordinary sample, which for a Gaussian is already differentiable."""
        return self.sample(noise)

    def centred_mean(self) -> tf.Tensor:
        """Returns the mean, which training on `imbalance` keeps centred on 0."""
        return self.mean

    def log_density(self, value: tf.Tensor) -> tf.Tensor:
        """Returns [N]: the log density at `value` [N, width]."""
        squared = tf.square(value - self.mean) * tf.exp(-self.log_variance)
        return -0.5 * tf.reduce_sum(math.log(2 * math.pi) + self.log_variance + squared, -1)

    def imbalance(self) -> tf.Tensor:
        """Returns KL(a Gaussian fitted to all rows together ‖ N(0, I)), a scalar."""
        mean, spread = tf.nn.moments(self.mean, 0)
        whole = Gaussian(mean, tf.math.log(spread + tf.reduce_mean(tf.exp(self.log_variance), 0)))
        return whole.kl_divergence(Gaussian(0.0, 0.0))

    def kl_divergence(self, other: "Gaussian") -> tf.Tensor:
        """KL(self ‖ other), [N]."""
        log_ratio = self.log_variance - other.log_variance
        squared = tf.square(self.mean - other.mean) * tf.exp(-other.log_variance)
        return 0.5 * tf.reduce_sum(tf.exp(log_ratio) + squared - 1 - log_ratio, -1)

    def parameters(self) -> dict[str, tf.Tensor]:
        return {"mean": self.mean, "stddev": tf.exp(self.log_variance / 2)}


class Categorical(NamedTuple):
    """A distribution over discrete intents. `log_probabilities` is float [N, intents]."""

    log_probabilities: tf.Tensor

    @classmethod
    def from_outputs(cls, outputs: tf.Tensor) -> Self:
        """Treats `outputs` [N, intents] as logits."""
        return cls(tf.nn.log_softmax(outputs))

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        """Returns a one-hot sample, [N, intents]."""
        return tf.one_hot(tf.argmax(self._perturbed(noise), -1), self.log_probabilities.shape[-1])

    def relaxed_sample(self, noise: tf.Tensor) -> tf.Tensor:
        """Returns a Gumbel-softmax sample, [N, intents], which is differentiable."""
        return tf.nn.softmax(self._perturbed(noise) / _TEMPERATURE)

    def centred_mean(self) -> tf.Tensor:
        """Returns the probabilities, less an even share, on the scale of a Gaussian's mean."""
        return 2 * (tf.exp(self.log_probabilities) - 1 / self.log_probabilities.shape[-1])

    def _perturbed(self, noise: tf.Tensor) -> tf.Tensor:
        uniform = tf.clip_by_value(tf.math.erfc(noise / math.sqrt(2)) / 2, 1e-7, 1 - 1e-7)
        return self.log_probabilities - tf.math.log(-tf.math.log(uniform))

    def imbalance(self) -> tf.Tensor:
        """Returns KL(uniform ‖ the rows' mean), which grows without bound as an intent dies out."""
        shares = tf.nn.log_softmax(tf.reduce_logsumexp(self.log_probabilities, 0))
        return -tf.reduce_mean(shares) - math.log(shares.shape[0])

    def kl_divergence(self, other: "Categorical") -> tf.Tensor:
        """KL(self ‖ other), [N]."""
        log_ratio = self.log_probabilities - other.log_probabilities
        return tf.reduce_sum(tf.exp(self.log_probabilities) * log_ratio, -1)

    def parameters(self) -> dict[str, tf.Tensor]:
        return {"probabilities": tf.exp(self.log_probabilities)}


type Latent = Gaussian | Categorical
