"""Measures the product on public logs. docs/benchmarks.md has the method and the figures."""
