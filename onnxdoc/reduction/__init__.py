"""Finds the smallest part of a model that fails to build in the same way as the whole."""
