"""Log messages: what they mean, and what they say of the run."""

LOGS_ONLY = True  # so that checking a model does not import this package
