"""The errors that warpvdb raises. Each message says the cause and the way out."""


class Error(Exception):
    """Base of every error that warpvdb raises on purpose."""


class InputError(Error, ValueError):
    """An argument or a file is wrong."""


class LimitError(Error):
    """The work is past a stated limit, or past the memory at hand."""
