"""Turns log files into typed rows. Only reading `tf.Example` files imports TensorFlow."""
