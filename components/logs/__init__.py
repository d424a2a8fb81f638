"""From a team's log files to typed rows. Nothing here imports TFX or TensorFlow."""
