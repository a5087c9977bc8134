"""Runs models, and parts of them, on the CPU."""
