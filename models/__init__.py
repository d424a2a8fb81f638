"""The layers, losses, training loop and serving module. Nothing here imports TFX or Beam."""

import os

os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

import tensorflow as tf
import tf_keras

# TFRS needs Keras 2, and the variable above comes too late if TensorFlow was already imported.
tf.keras = tf_keras
