"""Sample inputs, runners, and the comparison of results."""
