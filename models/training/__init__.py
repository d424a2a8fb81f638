"""The training loops, their optimisers and their checkpoints."""
