- id: onnxdoc
  name: onnxdoc
  description: Check ONNX models for what would stop or corrupt their conversion to TensorRT.
  entry: onnxdoc check
  language: python
  files: \.onnx$
  require_serial: true
