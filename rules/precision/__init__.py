"""FP16 and INT8 in the graph."""
