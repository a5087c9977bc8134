"""The exceptions that onnxdoc raises."""


class OnnxdocError(Exception):
    """Base of every error that onnxdoc raises on purpose."""


class InputError(OnnxdocError, ValueError):
    """Wrong usage or unreadable input. The command exits with status 2."""


class BlockedError(OnnxdocError):
    """An error is left in the model, or a rung of evidence failed."""


class CannotFixError(OnnxdocError):
    """Raised by a rewrite that finds, part-way, that it cannot be done. Give the reason."""
