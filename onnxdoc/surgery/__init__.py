"""Builds new nodes, and splices them into a model."""
