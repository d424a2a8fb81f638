"""The layers, losses, training loop and serving module. Nothing here imports TFX or Beam."""

import os

os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
# With oneDNN, two runs with one seed round differently and drift apart, and steps are slower.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
# TensorFlow's own pool reuses a step's large tensors. With malloc, each is paged in afresh.
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
os.environ.setdefault("TF_CPU_BFC_MEM_LIMIT_IN_MB", str(2**22))  # The default is 64 GB.

import tensorflow as tf
import tf_keras

# TFRS needs Keras 2. TF_USE_LEGACY_KERAS has no effect if TensorFlow was imported before this
# package, so Keras 2 is also assigned directly.
tf.keras = tf_keras
