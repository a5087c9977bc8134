"""Bounds that no real model reaches, so that a small hostile file cannot exhaust time or memory."""

NODES = 1_000_000
"""In all subgraphs, with local functions expanded."""

SUBGRAPH_DEPTH = 30  # protobuf itself gives up soon after
FUNCTION_DEPTH = 64

SAMPLE_BYTES = 384 << 20
"""Of all made-up samples together."""

# Each of these three grows by four times the model's weights, which a small file does not have.
BOUNDARY_BYTES = 128 << 20
"""Of an input or output in verification, which holds several copies of it."""
TENSOR_BYTES = 512 << 20
"""Of any other tensor in verification."""
CONSTANT_BYTES = 128 << 20
"""Of a constant that a fix makes."""

TOML_BYTES = 4 << 20
"""Of onnxdoc's own config file."""

LOOP_SECONDS = 120.0
"""For one run of a model that holds a Loop."""

DEFAULT_TIMEOUT = 1800.0
"""For one call to TensorRT, in seconds."""

TRIAL_SECONDS = 300.0
"""By default, for all of repair by trial."""

REPLAY_BYTES = 2 << 30
"""Of the weights of a model that is replayed."""

REPLAY_STEPS = 200_000
"""Of evaluations of layers in one replayed run, after which a loop is given up."""

CONFIG_BYTES = 256 << 10
CONFIG_SETTINGS = 5_000
"""Of a server's config: its size, and its lines or settings."""

LABEL_BYTES = 4 << 20
"""Of a file of labels."""
