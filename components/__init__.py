"""The TFX components of a round. Import each from its own module: this one loads nothing."""

import os

# TFX imports TensorFlow, which reads these only once.
os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
