"""Reads build logs. What their messages mean is data in the rules."""
