"""The order of the work: one module for each command, and the steps that they share."""
