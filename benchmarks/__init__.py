"""Measures the product on public logs. docs/benchmarks.md has the method and the figures."""

import intentrec.components  # noqa: F401  Sets TensorFlow up as a round does, before its import.
