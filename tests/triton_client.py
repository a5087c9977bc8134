"""Triton's own schema of a config."""

import importlib.util
from functools import cache
from pathlib import Path

import pytest
from google.protobuf import text_format

_SPEC = importlib.util.find_spec("tritonclient")
needs_tritonclient = pytest.mark.skipif(not _SPEC, reason="tritonclient is not installed")


@cache
def model_config():
    """By its path, since importing tritonclient.grpc needs gRPC."""
    path = Path(_SPEC.submodule_search_locations[0], "grpc", "model_config_pb2.py")
    spec = importlib.util.spec_from_file_location("model_config_pb2", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.ModelConfig


def parsed(text):
    return text_format.Parse(text, model_config()())
