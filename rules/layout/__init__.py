"""Channels-last graphs, as TensorFlow exports them."""
