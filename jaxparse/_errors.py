"""Errors that a user can cause and correct."""


class JaxparseError(ValueError):
    """Base of the errors whose message is meant to be shown as it is."""


class RecipeError(JaxparseError):
    """An unknown recipe, setting or value."""


class CheckpointError(JaxparseError):
    """A checkpoint that cannot be read or written."""
