"""Renders results. Nothing here decides anything."""
