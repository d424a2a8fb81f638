"""Comparisons of settings, and the simulated users that some of them run on."""
