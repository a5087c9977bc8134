"""Compares the results of two models, or of a model and an engine."""
