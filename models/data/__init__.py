"""Example files to training batches, with their negatives."""
