"""The exact rewrites that repair by trial chooses among."""

ON_DEMAND = True  # so that checking a model does not import this package
