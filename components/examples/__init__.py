"""From the event table to training examples and held-out cases."""
