"""The latent intent module of Chang et al. (2022): a conditional VAE from x through z to y."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf
import tf_keras as keras

from intentrec.models.layers.distributions import Categorical, Gaussian, Latent
from intentrec.models.layers.tables import Table, context_tables
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.config import ModelConfig
from intentrec.schemas.features import x_names, y_names
from intentrec.schemas.signatures import INTENT_WIDTH

_HIDDEN = 32
_EPSILON = 0.05  # Weights start in U(−ε, ε), so that p and q start near N(0, I).
# A wider start for the decoder, because discrete intents that start alike would stay alike.
_DISCRETE_EPSILON = 0.5
# The weight of the imbalance penalty. Without it, the first discrete intent that fits would take
# every request, and a Gaussian z would drift to any centre and scale.
_BALANCE = 0.5
_HEAD_START_STEPS, _HEAD_START_BATCH = 400, 256


class Moments(NamedTuple):
    """The part of a batch that the intent module reads, with one row per request."""

    x: tf.Tensor  # float [N, X]: the behaviour before the request.
    clock: tf.Tensor  # float [N, 4]: the hour and the weekday.
    context: tf.Tensor  # int32 [N, context columns]
    y: tf.Tensor  # float [N, Y]: the behaviour from the request on.
    y_known: tf.Tensor  # float [N]: 0 where y's window passes the cutoff or the log's end, else 1.


class IntentLosses(NamedTuple):
    elbo: tf.Tensor  # A scalar: the mean over the requests whose y is known.
    kl: tf.Tensor  # [N]
    total: tf.Tensor  # −ELBO, plus the imbalance but in the paper's variant.


def elbo(y: tf.Tensor, likelihood: Gaussian, posterior: Any, prior: Latent) -> tf.Tensor:
    """Equation 1: the evidence lower bound of each request, float [N].

    Args:
      y: float [N, Y], the behaviour that followed.
      likelihood: p(y|z) at one sample z of the posterior.
      posterior: q(z|x, y), a `Latent` of the same kind as `prior`.
      prior: p(z|x).
    """
    return likelihood.log_density(y) - posterior.kl_divergence(prior)


def _dense(
    width: int, limit: float, activation: str | None = None, *, name: str
) -> keras.layers.Dense:
    initializer = keras.initializers.RandomUniform(-limit, limit)
    return keras.layers.Dense(width, activation, kernel_initializer=initializer, name=name)


class _Recogniser(keras.layers.Layer):
    """An MLP from named behaviour columns and the context to a distribution over z."""

    def __init__(
        self,
        columns: Sequence[str],
        catalog: Catalog,
        settings: ModelConfig,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self._is_discrete = settings.intent == "discrete"
        self._columns = Table(columns, _HIDDEN, _EPSILON, name="columns")
        self._contexts = context_tables(catalog, _HIDDEN)
        self._clock = _dense(_HIDDEN, _EPSILON, name="clock")
        self._output = _dense(
            settings.intents if self._is_discrete else 2 * INTENT_WIDTH, _EPSILON, name="output"
        )

    def call(self, behaviour: tf.Tensor, clock: tf.Tensor, context: tf.Tensor) -> Latent:
        hidden = behaviour @ self._columns.rows + self._clock(clock)
        for column, table in enumerate(self._contexts):
            hidden += table(context[:, column])
        outputs = self._output(tf.nn.relu(hidden))
        return (Categorical if self._is_discrete else Gaussian).from_outputs(outputs)


class LatentIntent(keras.layers.Layer):
    """The three networks: `prior` is p(z|x), `encoder` is q(z|x, y) and `decoder` is p(y|z).

    Args:
      catalog: supplies the event types and the context columns.
      settings: says whether z is Gaussian or discrete, and how many discrete intents there are.
      name: the layer's name.
    """

    def __init__(self, catalog: Catalog, settings: ModelConfig, name: str | None = None) -> None:
        super().__init__(name=name)
        self._balance = 0 if settings.intent == "paper" else _BALANCE
        past, future = x_names(catalog.event_types), y_names(catalog.event_types)
        self.prior = _Recogniser(past, catalog, settings, name="prior")
        both = [*past, *(f"future {name}" for name in future)]
        self.encoder = _Recogniser(both, catalog, settings, name="encoder")
        limit = _DISCRETE_EPSILON if settings.intent == "discrete" else _EPSILON
        self._hidden = _dense(_HIDDEN, limit, "relu", name="hidden")
        outputs = [f"{part} {name}" for part in ("mean", "log variance") for name in future]
        self._outputs = Table(outputs, _HIDDEN, _EPSILON, name="outputs")
        self._biases = Table(outputs, 1, 0, name="biases")

    def posterior(self, moments: Moments) -> Any:
        """Returns q(z|x, y) for `moments`, as a `Latent` of the same kind as the prior."""
        return self.encoder(tf.concat([moments.x, moments.y], 1), moments.clock, moments.context)

    def decoder(self, z: tf.Tensor) -> Gaussian:
        """Returns p(y|z), over [N, Y], for `z` [N, width of z]."""
        outputs = tf.matmul(self._hidden(z), self._outputs.rows, transpose_b=True)
        return Gaussian.from_outputs(outputs + self._biases.rows[:, 0])

    def losses_of(self, moments: Moments, prior: Latent) -> IntentLosses:
        """Returns the losses on `moments`, given `prior`, which is p(z|x) for the same requests."""
        posterior = self.posterior(moments)
        z = posterior.relaxed_sample(tf.random.normal(tf.shape(posterior[0])))
        share = moments.y_known / tf.maximum(tf.reduce_sum(moments.y_known), 1)
        bound = tf.reduce_sum(share * elbo(moments.y, self.decoder(z), posterior, prior))
        total = self._balance * posterior.imbalance() - bound
        return IntentLosses(bound, posterior.kl_divergence(prior), total)

    def head_start(self, batches: Sequence[Moments], learning_rate: float) -> None:
        """Trains the module alone first, for when the policy may stop long before z has settled.

        Args:
          batches: the requests from which each step's batch is sampled.
          learning_rate: Adam's learning rate.
        """
        columns = [tf.concat(column, 0) for column in zip(*batches, strict=True)]
        optimizer = keras.optimizers.legacy.Adam(learning_rate, beta_2=0.99)

        def step() -> None:
            rows = tf.random.uniform([_HEAD_START_BATCH], 0, len(columns[0]), tf.int32)
            some = Moments(*(tf.gather(column, rows) for column in columns))
            with tf.GradientTape() as tape:
                loss = self.losses_of(some, self.prior(some.x, some.clock, some.context)).total
            gradients = map(tf.convert_to_tensor, tape.gradient(loss, self.trainable_weights))
            optimizer.apply_gradients(zip(gradients, self.trainable_weights, strict=True))

        step()  # An eager first step creates the layers' and the optimiser's variables.
        traced = tf.function(step, autograph=False)
        for _ in range(_HEAD_START_STEPS):
            traced()
