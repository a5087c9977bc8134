"""What each TensorRT accepts, and which one is meant."""
