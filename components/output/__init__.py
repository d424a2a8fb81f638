"""The output folder, which outlives a round. Nothing here imports TFX or TensorFlow."""
