"""Nodes that build, and silently compute something else."""
