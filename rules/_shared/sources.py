"""Where claims about classic TensorRT come from."""

PARSER = "the importers and checkers of onnx-tensorrt"
TABLES = "the operator tables of onnx-tensorrt"
HEADERS = "NvInfer.h"
