"""The ways in which a round ends without a new model, other than by a fault."""


class InputError(Exception):
    """The settings or the log cannot be used. The message names the cause."""


class Busy(Exception):
    """Another round is running on the same output folder."""


class Refused(Exception):
    """The model was refused by the gate, or held. The message says why."""


class Unchanged(Exception):
    """The log has no event that is new to the serving model. The verdict is already recorded."""
