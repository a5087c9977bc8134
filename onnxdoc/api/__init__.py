"""One module for each command. `onnxdoc` re-exports their functions."""
