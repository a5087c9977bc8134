"""onnxdoc's own rules: a folder for each family, a file for each rule."""

# These know only log messages, so checking a model does not import them.
LOG_ONLY = ("environment", "messages", "performance")
