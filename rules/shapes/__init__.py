"""Channels, dimensions and optimization profiles."""
