"""Hashes user ids, so that examples, catalogues and exports never hold the ids themselves."""

import numpy as np
import tensorflow as tf


def user_keys(ids: tf.Tensor | np.ndarray) -> tf.Tensor:
    """Returns an int64 hash of each string in `ids`.

    Checkpoints store these hashes, so this uses a function that TensorFlow promises not to change.
    """
    return tf.strings.to_hash_bucket_fast(tf.convert_to_tensor(ids, tf.string), 2**62)
