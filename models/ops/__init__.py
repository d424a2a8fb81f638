"""Tensor helpers that know nothing of recommending."""
