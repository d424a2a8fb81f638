"""A Trainer's figures over its steps, for TensorBoard and for the report."""

import math

import tensorflow as tf

from intentrec.schemas.metrics import Curves


class CurveWriter:
    """Records figures at the step in `steps`, which the caller advances.

    Args:
      logs: the folder for TensorBoard's event files.
    """

    def __init__(self, logs: str) -> None:
        self.steps = 0
        self._writer, self._curves = tf.summary.create_file_writer(logs), Curves()

    def add(self, figures: dict[str, float]) -> None:
        with self._writer.as_default(self.steps):
            for name, value in figures.items():
                tf.summary.scalar(name, value)
                if math.isfinite(value):
                    self._curves.points.setdefault(name, []).append((self.steps, value))

    def close(self) -> Curves:
        self._writer.close()
        return self._curves
