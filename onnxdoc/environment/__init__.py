"""Finds the NVIDIA software on this machine, and what in it does not fit. Imports none of it."""
