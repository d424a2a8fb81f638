"""A dense layer for inputs of any rank."""

import tensorflow as tf
import tf_keras as keras


class Dense(keras.layers.Dense):
    """Keras's own spends a dozen ops on shapes, and ops are what a single request costs."""

    def call(self, values: tf.Tensor) -> tf.Tensor:
        flat = super().call(tf.reshape(values, [-1, values.shape[-1]]))
        shape = tf.concat([tf.shape(values)[:-1], [self.units]], 0)
        return tf.reshape(flat, shape)


def normalise(values: tf.Tensor) -> tf.Tensor:
    """To a root mean square of 1, but for vectors near 0. Keras's layer norm is slow on a CPU."""
    return values * tf.math.rsqrt(tf.reduce_mean(tf.square(values), -1, keepdims=True) + 1e-3)
