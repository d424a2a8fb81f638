"""Examples, catalogues and exports know a user by a hash, and never hold an id."""

import numpy as np
import tensorflow as tf


def user_keys(ids: tf.Tensor | np.ndarray) -> tf.Tensor:
    """int64. Checkpoints store these, and TensorFlow promises never to change this function."""
    return tf.strings.to_hash_bucket_fast(tf.convert_to_tensor(ids, tf.string), 2**62)
