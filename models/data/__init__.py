"""Turns example files into training batches, with their negatives."""
