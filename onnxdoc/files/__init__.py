"""Reads and writes models, with large weights left on disk."""
