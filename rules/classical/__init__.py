"""Outputs of classical machine-learning models that an engine cannot return."""
