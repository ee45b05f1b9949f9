"""The errors that a user can cause. Each message is one line that names the input and the cause."""


class CortivoxError(Exception):
    """The root of every error that a user can cause."""


class InputError(CortivoxError, ValueError):
    """An argument, array or text file is not what the call needs."""


class AudioError(CortivoxError):
    """A recording cannot be read."""


class ModelError(CortivoxError):
    """An acoustic model, dictionary or language model is missing, damaged or inconsistent."""


class GrammarError(CortivoxError):
    """A grammar or phrase list cannot be compiled."""


class OutputError(InputError):
    """An output is refused before any work, since writing it could lose something or is bound to fail."""
