"""The parts of a model that have weights."""
