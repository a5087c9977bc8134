- id: onnxdoc
  name: onnxdoc
  description: Check ONNX models for what would stop or corrupt their conversion to TensorRT.
  entry: onnxdoc check --skip-lfs-pointers
  language: python
  files: \.onnx$
  require_serial: true
  verbose: true  # or warnings, and the notice of a skipped file, would not be shown
- id: onnxdoc-fix
  name: onnxdoc fix
  description: Repair ONNX models in place, and verify the results in onnxruntime.
  entry: onnxdoc fix --in-place --no-build --skip-lfs-pointers
  language: python
  files: \.onnx$
  require_serial: true
  verbose: true
- id: onnxdoc-config
  name: onnxdoc config
  description: Check configs of DeepStream's nvinfer and of Triton against their models.
  entry: onnxdoc check --configs --skip-lfs-pointers
  language: python
  files: (^|/)config\.pbtxt$|\.(txt|ya?ml)$  # those that are no config are passed over
  require_serial: true
  verbose: true
