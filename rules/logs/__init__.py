"""Log messages and their meanings."""

LOGS_ONLY = True  # so that checking a model does not import this package
