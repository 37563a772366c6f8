"""The two failures that reach a user as a message instead of a traceback."""


class InputError(ValueError):
    """The input was refused. The message names the cause and the fix."""


class WorkError(RuntimeError):
    """The input was fine, but the work could not be finished."""
