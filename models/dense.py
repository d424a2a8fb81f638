"""A dense layer for inputs of any rank."""

import tensorflow as tf
import tf_keras as keras


class Dense(keras.layers.Dense):
    """Keras's own spends a dozen ops on shapes, and ops are what a single request costs."""

    def call(self, values: tf.Tensor) -> tf.Tensor:
        flat = super().call(tf.reshape(values, [-1, values.shape[-1]]))
        shape = tf.concat([tf.shape(values)[:-1], [self.units]], 0)
        return tf.reshape(flat, shape)
