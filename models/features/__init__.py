"""Turns raw events into tensors, for both training and serving. Nothing here has weights."""
