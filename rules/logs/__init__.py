"""Log messages: what they mean, and what they say of the run."""

ON_DEMAND = True  # so that checking a model does not import this package
