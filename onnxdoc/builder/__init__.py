"""TensorRT or TensorRT-RTX, driven through Polygraphy in a child process."""
