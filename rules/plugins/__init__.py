"""Plugins and detection heads."""
