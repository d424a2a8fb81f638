"""The TFX components of a round. Import each from its own module: this one loads nothing."""

import os

# TensorFlow reads these only once, so they must be set before TFX imports it.
os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
# With oneDNN, two runs with one seed round differently and drift apart, and steps are slower.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
