"""Recognises the files that people mistake for an ONNX model."""

import re

HEAD_BYTES = 1 << 16
LFS_POINTER = b"version https://git-lfs"
_ENGINE = "is a TensorRT engine, not an ONNX model; give the .onnx file that it was built from"
_CHECKPOINT = "is a PyTorch checkpoint, not an ONNX model; export it with torch.onnx.export"


def is_engine(head: bytes) -> bool:
    return head[:4] in (b"ftrt", b"ptrt", b"vtrt")  # 10 and later, 8 and earlier, RTX


def engine_start(head: bytes) -> int | None:
    """Where the engine begins, if there is one. Ultralytics puts a length and JSON ahead of it."""
    if is_engine(head):
        return 0
    start = 4 + int.from_bytes(head[:4], "little")
    return start if head[4:5] == b"{" and is_engine(head[start:]) else None


def impostor(head: bytes) -> str | None:
    """Finish the sentence 'FILE ...' when the file's first bytes show it to be something else."""
    if not head:
        return "is empty"
    if head.startswith(LFS_POINTER):
        return "is a Git LFS pointer, not the model itself; run 'git lfs pull'"
    if engine_start(head) is not None:
        return _ENGINE
    if head.startswith(b"PK\x03\x04"):
        if b".pkl" in head or b"/data/" in head:
            return _CHECKPOINT
        return "is a zip archive, such as a PyTorch checkpoint, not an ONNX model"
    if re.match(rb"\x80[\x02-\x05]", head):
        return "is a Python pickle, such as a PyTorch checkpoint, not an ONNX model"
    if head.startswith(b"\x89HDF"):
        return "is an HDF5 (Keras) file, not an ONNX model; convert it with tf2onnx"
    if head[4:8] == b"TFL3":
        return "is a TensorFlow Lite model, not an ONNX model; convert it with tf2onnx"
    if head[4:8] == b"ORTM":
        return "is in onnxruntime's .ort format; give the .onnx file that it was made from"
    if head[4:10] == b'\0\0\0\0{"':
        return "is a safetensors file, which holds weights but no graph"
    if head.startswith(b"\x1f\x8b"):
        return "is compressed with gzip; unpack it first"
    if re.match(rb"\s*<(!doctype|html)", head, re.IGNORECASE):
        return "is a web page, not an ONNX model; the download probably failed"
    return None
