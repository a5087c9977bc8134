"""The read-only index of a model: its nodes, values and scopes."""
