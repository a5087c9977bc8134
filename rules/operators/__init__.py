"""Operators and plugins that the target lacks."""
