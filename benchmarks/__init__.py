"""Measures the product on public logs. Each folder's README has the method and the figures."""

import intentrec.components  # noqa: F401  Sets TensorFlow up as a round does, before its import.
