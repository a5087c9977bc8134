"""Messages about the machine, the installation and the calling program, not about the graph."""
