"""A dense layer for inputs of any rank."""

import tensorflow as tf
import tf_keras as keras


class Dense(keras.layers.Dense):
    """A dense layer that flattens its input to a matrix, and takes Keras's arguments.

    Above rank 2, Keras's own layer spends a dozen ops on shapes. That matters because the latency
    of a single request depends mostly on the number of ops.
    """

    def call(self, values: tf.Tensor) -> tf.Tensor:
        flat = super().call(tf.reshape(values, [-1, values.shape[-1]]))
        shape = tf.concat([tf.shape(values)[:-1], [self.units]], 0)
        return tf.reshape(flat, shape)


def normalise(values: tf.Tensor) -> tf.Tensor:
    """Scales the last axis to a root mean square of 1, except that vectors near 0 stay small.

    This replaces Keras's layer normalisation, which is slow on a CPU.
    """
    return values * tf.math.rsqrt(tf.reduce_mean(tf.square(values), -1, keepdims=True) + 1e-3)
