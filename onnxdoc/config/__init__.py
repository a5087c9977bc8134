"""The config file, and the options of a run."""
