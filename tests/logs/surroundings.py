"""Ways to dress a log up that must not change its first cause. The runs are written here."""

# ruff: noqa: E501

from collections.abc import Callable
from functools import partial

_STAMP = "[03/09/2025-14:02:11]"
_COMMAND = "TensorRT.trtexec # trtexec --onnx=net.onnx --saveEngine=net.engine --fp16"
_OPTIONS = """\
[I] === Model Options ===
[I] Format: ONNX
[I] Model: net.onnx
[I] === Build Options ===
[I] Memory Pools: workspace: default, dlaSRAM: default, dlaLocalDRAM: default, dlaGlobalDRAM: default
[I] Precision: FP32+FP16
[I] Calibration:
[I] Refit: Disabled
[I] Sparsity: Disabled
[I] Safe mode: Disabled
[I] Allow GPU fallback for DLA: Disabled
[I] Tactic sources: Using default tactic sources
[I] errorOnTimingCacheMiss: Disabled
[I] Input build shapes: model
[I] === System Options ===
[I] DLACore:
[I] Plugins:
[I] ignoreParsedPluginLibs: 0
[I] === Inference Options ===
[I] CUDA Graph: Disabled
[I] === Device Information ===
[I] Selected Device: NVIDIA RTX A4000
[I] Compute Capability: 8.6
[I] Note: The application clock rates do not reflect the actual clock rates that the GPU is currently running at.
[I] [TRT] [MemUsageChange] Init CUDA: CPU +14, GPU +0, now: CPU 19, GPU 310 (MiB)
"""
_WARNINGS = """\
[W] [TRT] CUDA lazy loading is not enabled. Enabling it can significantly reduce device memory usage and speed up TensorRT initialization.
[W] [TRT] onnx2trt_utils.cpp:374: Your ONNX model has been generated with INT64 weights, while TensorRT does not natively support INT64. Attempting to cast down to INT32.
[W] [TRT] onnx2trt_utils.cpp:400: One or more weights outside the range of INT32 was clamped
[W] [TRT] TensorRT was linked against cuDNN 8.9.0 but loaded cuDNN 8.5.0
[W] [TRT] TensorRT was linked against cuBLAS/cuBLAS LT 11.6.5 but loaded cuBLAS/cuBLAS LT 11.5.1
[I] [TRT] BuilderFlag::kTF32 is set but hardware does not support TF32. Disabling TF32.
[W] [TRT] - 61 weights are affected by this issue: Detected subnormal FP16 values.
[W] [TRT] - 2 weights are affected by this issue: Detected values less than smallest positive FP16 subnormal value and converted them to the FP16 minimum subnormalized value.
"""
_TACTICS = """\
[W] [TRT] Tactic Device request: 4226MB Available: 2281MB. Device memory is insufficient to use tactic.
[W] [TRT] Skipping tactic 3 due to insufficient memory on requested size of 4226 detected for tactic 0x0000000000000004.
[I] [TRT] Some tactics do not have sufficient workspace memory to run. Increasing workspace size will enable more tactics, please check verbose output for requested sizes.
"""
_CLOSINGS = {
    "start": "[E] Builder creation failed\n[E] Engine set up failed\n",
    "parse": "[E] Failed to parse onnx file\n[E] Parsing model failed\n[E] Engine set up failed\n",
    "load": "[E] Engine deserialization failed\n[E] Got invalid engine!\n[E] Inference set up failed\n",
    "exit": "",
    "run": "[E] Error occurred during inference\n",
}
_NOT_BUILT = """\
[E] Error[2]: [builder.cpp::buildSerializedNetwork::751] Error Code 2: Internal Error (Assertion engine != nullptr failed. )
[E] Engine could not be created from network
[E] Building engine failed
[E] Failed to create engine from model or file.
[E] Engine set up failed
"""
_SCRIPT = """\
2025-03-09 14:02:10.100200: E external/local_xla/xla/stream_executor/cuda/cuda_dnn.cc:9261] Unable to register cuDNN factory: Attempting to register factory for plugin cuDNN when one has already been registered
2025-03-09 14:02:10.100300: W tensorflow/compiler/tf2tensorrt/utils/py_utils.cc:38] TF-TRT Warning: Could not find TensorRT
/env/lib/torchvision/io/image.py:13: UserWarning: No video reader: libavcodec.so.58: cannot open shared object file: No such file or directory
  warn(f"No video reader, or CUDA out of memory: {e}")
/app/net.py:41: TracerWarning: Converting a tensor to a Python boolean might cause the trace to be incorrect. We can't record the data flow of Python values.
  assert x.shape[1] == 3, "the input must have 3 channels"
======================= 0 NONE 0 NOTE 0 WARNING 0 ERROR ========================
"""
_NONE = """\
Traceback (most recent call last):
  File "/app/main.py", line 88, in <module>
    main()
  File "/app/main.py", line 52, in main
    context = engine.create_execution_context()
AttributeError: 'NoneType' object has no attribute 'create_execution_context'
"""
_DEEPSTREAM = """\
(gst-plugin-scanner:41): GStreamer-WARNING **: 14:02:09.100: Failed to load plugin '/usr/lib/gstreamer-1.0/deepstream/libnvdsgst_udp.so': librivermax.so.0: cannot open shared object file: No such file or directory
Unknown or legacy key specified 'is-classifier' for group [property]
gstnvtracker: Loading low-level lib at /opt/nvidia/deepstream/deepstream/lib/libnvds_nvmultiobjecttracker.so
ERROR: ../nvdsinfer/nvdsinfer_model_builder.cpp:1487 Deserialize engine failed because file path: /app/net.engine open error
0:00:02.100200300 41 0x55d0c0 WARN nvinfer gstnvinfer.cpp:677:gst_nvinfer_logger:<primary_gie> NvDsInferContext[UID 1]: Warning from NvDsInferContextImpl::deserializeEngineAndBackend() <nvdsinfer_context_impl.cpp:1976> [UID = 1]: deserialize engine from file :/app/net.engine failed
0:00:02.100200400 41 0x55d0c0 INFO nvinfer gstnvinfer.cpp:680:gst_nvinfer_logger:<primary_gie> NvDsInferContext[UID 1]: Info from NvDsInferContextImpl::buildModel() <nvdsinfer_context_impl.cpp:2002> [UID = 1]: Trying to create engine from model files
"""
_NO_PIPELINE = """\
0:00:04.100200300 41 0x55d0c0 ERROR nvinfer gstnvinfer.cpp:674:gst_nvinfer_logger:<primary_gie> NvDsInferContext[UID 1]: Error in NvDsInferContextImpl::buildModel() <nvdsinfer_context_impl.cpp:2022> [UID = 1]: build engine file failed
** ERROR: <main:716>: Failed to set pipeline to PAUSED
Quitting
ERROR from primary_gie: Failed to create NvDsInferContext instance
Config file path: /app/config_infer.txt, NvDsInfer Error: NVDSINFER_CONFIG_FAILED
App run failed
"""
_TRITON = """\
WARNING: CUDA Forward Compatibility mode ENABLED.
I0309 14:02:10.100200 1 pinned_memory_manager.cc:240] Pinned memory pool is created at '0x7f0000000000' with size 268435456
W0309 14:02:10.100300 1 metrics.cc:324] Unable to get power limit for GPU 0. Status:Success, value:0.000000
E0309 14:02:10.100350 1 metrics.cc:830] error, the fan's sensor gives no reading
I0309 14:02:10.100400 1 model_lifecycle.cc:462] loading: net:1
I0309 14:02:10.100500 1 tensorrt.cc:65] TRITONBACKEND_Initialize: tensorrt
I0309 14:02:10.100600 1 tensorrt.cc:222] TRITONBACKEND_ModelInitialize: net (version 1)
"""
_NO_SERVER = """\
E0309 14:02:12.100200 1 model_lifecycle.cc:638] failed to load 'net' version 1: Internal: unable to create TensorRT engine
| net | 1 | UNAVAILABLE: Internal: unable to create TensorRT engine |
I0309 14:02:12.100300 1 server.cc:307] Waiting for in-flight requests to complete.
error: creating server: Internal - failed to load all models
"""


def _stamped(text: str) -> str:
    return "".join(f"{_STAMP} {line}\n" for line in text.splitlines())


def in_trtexec(log: str, stage: str | None) -> str:
    tactics = _TACTICS if stage in ("build", "calibrate", "run") else ""
    before, after = _OPTIONS + _WARNINGS + tactics, _CLOSINGS.get(stage or "", _NOT_BUILT)
    return (
        f"&&&& RUNNING {_COMMAND}\n{_stamped(before)}{log}{_stamped(after)}&&&& FAILED {_COMMAND}\n"
    )


RUNS: dict[str, Callable[[str, str | None], str]] = {
    "trtexec": in_trtexec,
    "script": lambda log, _: f"{_SCRIPT}{_stamped(_WARNINGS)}{log}{_NONE}",
    "deepstream": lambda log, _: f"{_DEEPSTREAM}{log}{_NO_PIPELINE}",
    "triton": lambda log, _: f"{_TRITON}{log}{_NO_SERVER}",
}

PREFIXES = {
    "ci": "2025-03-09T14:02:11.1234567Z ",
    "compose": "detector-1  | ",
    "docker build": "#12 4.207 ",
    "journal": "Mar 09 14:02:11 orin python3[4120]: ",
    "ros": "[detector_node-2] ",
    "rank": "[rank0]: ",
    "ray": "(Worker pid=4120) ",
    "clock": "[2025-03-09 14:02:11] ",
    "quoted": "> ",
}


def prefixed(prefix: str, log: str) -> str:
    return "".join(f"{prefix}{line}\n" for line in log.splitlines())


def wrapped(width: int, log: str) -> str:
    """As copied from a terminal, which drops a space at the end of a row."""
    rows = (line[at : at + width] for line in log.splitlines() for at in range(0, len(line), width))
    return "".join(f"{row.rstrip()}\n" for row in rows)


WIDTHS = (80, 100, 120, 133)
FORMS: dict[str, Callable[[str], str]] = {
    **{name: partial(prefixed, prefix) for name, prefix in PREFIXES.items()},
    **{f"{width} columns": partial(wrapped, width) for width in WIDTHS},
}
