"""Notices a GPU that TensorFlow cannot use, since it would train on the CPU without a word."""

import logging
import os
from pathlib import Path

import tensorflow as tf

from intentrec.schemas.config import Config

_DEVICES = Path("/dev")
_WARNING = (
    "Training was given a GPU, but TensorFlow cannot use it, and ran on the CPU. "
    "It needs CUDA's libraries, as in the image built with --build-arg GPU=true, and a driver."
)
_log = logging.getLogger(__name__)


def unused_gpu(config: Config, step: str) -> str:
    """Returns a warning if a Trainer has a GPU that it cannot use, and otherwise "".

    Args:
      config: the round's settings.
      step: the Trainer's name in `cluster.resources`.
    """
    if config.training.workers:  # They do the training, and each warns in its own log.
        return ""
    return warn_of_unused_gpu(is_requested=config.cluster.resources_of(step).gpus > 0)


def warn_of_unused_gpu(is_requested: bool = False) -> str:
    """Logs and returns a warning if this process has a GPU that TensorFlow does not find.

    Args:
      is_requested: whether the settings ask for a GPU. If not, it takes a device file to warn.
    """
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    is_attached = not is_hidden and any(_DEVICES.glob("nvidia[0-9]*"))
    if not (is_requested or is_attached) or tf.config.list_physical_devices("GPU"):
        return ""
    _log.warning(_WARNING)
    return _WARNING
