"""The ways in which a round ends without a new model, other than by a fault."""


class InputError(Exception):
    """The settings or the log cannot be used. The message names the cause."""


class Refused(Exception):
    """The gate did not let the model through. The message says why."""
