"""Patches, their splicing into a model, and the fix loop."""
