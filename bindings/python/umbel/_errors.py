"""The exceptions."""


class Error(Exception):
    """A failure of Umbel's."""


class CompileError(Error):
    """A kernel has a mistake in it."""
